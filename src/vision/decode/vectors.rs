//! Models whose one output is a vector: a score for each class, or an embedding.

use super::activation::Scorer;
use super::assessment::{Assessment, Misfit};
use super::naming::Naming;
use super::settings::{DecodeSettings, Hints};
use crate::vision::TensorInfo;
use crate::vision::findings::Class;

const BEST_CLASSES: usize = 5;

/// The one output, if it is a vector.
pub fn only_vector(outputs: &[TensorInfo]) -> Option<&TensorInfo> {
    let [only] = outputs else { return None };
    let length = only.elements();
    (length == 1 || length > 0 && only.shape.contains(&length)).then_some(only)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Classifier {
    length: usize,
    /// This is 2 for one value that chooses between two labels.
    pub classes: usize,
    pub scorer: Scorer,
    pub may_be_embedding: bool,
}

impl Classifier {
    pub fn new(output: &TensorInfo, settings: &DecodeSettings, hints: &Hints) -> Self {
        let length = output.elements();
        let labels = settings.labels.as_ref().or(hints.labels.as_ref());
        let is_binary = length == 1 && labels.is_some_and(|labels| labels.count() == 2);
        let scorer = Scorer::new(length, output, settings, hints);
        // Embeddings have lengths such as 128 and 512, and end in no activation.
        let gives_scores = scorer.ends_in_activation() || settings.output.activation.is_some();
        let may_be_embedding = !gives_scores && length >= 64 && length.is_multiple_of(32);
        Self { length, classes: if is_binary { 2 } else { length }, scorer, may_be_embedding }
    }

    pub fn check(&self, values: &[f32]) -> Result<(), Misfit> {
        if values.len() != self.length {
            let observation = format!("the output has {} values, where it had {}", values.len(), self.length);
            return Err(Misfit::impossible(observation, "Set `decoder` to the model's own kind"));
        }
        self.scorer.check(values)
    }

    pub fn assess(&self, values: &[f32]) -> Assessment {
        Assessment::of_one(self.check(values).err().or_else(|| self.scorer.doubt()))
    }

    pub fn scores(&self, values: &[f32]) -> Vec<f32> {
        let scores = self.scorer.probabilities(values);
        match scores[..] {
            [second] if self.classes == 2 => vec![1.0 - second, second],
            _ => scores,
        }
    }

    pub fn best(&self, values: &[f32], naming: &Naming, threshold: f32) -> Vec<Class> {
        let scores = self.scores(values);
        let mut kept: Vec<usize> =
            (0..scores.len()).filter(|class| scores[*class] >= threshold && naming.is_wanted(*class)).collect();
        kept.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        kept.into_iter().take(BEST_CLASSES).map(|class| naming.class(class, scores[class])).collect()
    }
}

fn norm(values: &[f32]) -> Result<f64, Misfit> {
    let norm = values.iter().map(|value| f64::from(*value).powi(2)).sum::<f64>().sqrt();
    if norm.is_finite() { Ok(norm) } else { Err(Misfit::not_numbers()) }
}

pub fn assess_embedding(values: &[f32]) -> Assessment {
    Assessment::of_one(match norm(values) {
        Ok(0.0) => Some(Misfit::unusual("the embedding is all zeros", "Check `mean` and `std`")),
        norm => norm.err(),
    })
}

pub fn unit_vector(values: &[f32]) -> Result<Vec<f32>, Misfit> {
    let norm = norm(values)?.max(f64::MIN_POSITIVE);
    Ok(values.iter().map(|value| (f64::from(*value) / norm) as f32).collect())
}
