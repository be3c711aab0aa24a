//! Models whose one output is a vector: a score for each class, or an embedding.

use super::description::Activation;
use super::naming::Naming;
use super::scores::{is_distribution, is_probability, sigmoid, softmax};
use super::settings::{DecodeSettings, Hints};
use super::verdict::{Misfit, Verdict};
use crate::vision::TensorInfo;
use crate::vision::findings::Class;

const BEST_CLASSES: usize = 5;
/// So many logits are never all within 0 to 1 by chance.
const MANY_CLASSES: usize = 10;
const SET_ACTIVATION: &str = "Set `activation` in the model's `output` table to \"none\", \"sigmoid\" or \"softmax\"";

/// The length of the one output, if it is a vector.
pub fn length(outputs: &[TensorInfo]) -> Option<usize> {
    let [only] = outputs else { return None };
    Some(only.elements()).filter(|length| *length == 1 || *length > 0 && only.shape.contains(length))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Classifier {
    outputs: usize,
    /// Two for one output that chooses between two labels.
    pub classes: usize,
    /// `None` where only the values can tell.
    activation: Option<Activation>,
}

impl Classifier {
    pub fn new(outputs: usize, settings: &DecodeSettings, hints: &Hints) -> Self {
        let labels = settings.labels.as_ref().or(hints.labels.as_ref());
        let from_graph = match (hints.last_operator.as_deref(), outputs) {
            (Some("Sigmoid" | "Softmax"), _) => Some(Activation::None),
            (Some("Gemm" | "MatMul" | "Add" | "Conv"), 1) => Some(Activation::Sigmoid),
            _ => None,
        };
        let is_either_or = outputs == 1 && labels.is_some_and(|labels| labels.count() == 2);
        Self {
            outputs,
            classes: if is_either_or { 2 } else { outputs },
            activation: settings.output.activation.or(from_graph),
        }
    }

    fn activation_for(&self, values: &[f32]) -> Activation {
        let are_probabilities = values.iter().all(|value| is_probability(*value));
        self.activation.unwrap_or(match self.outputs {
            1 | MANY_CLASSES.. if are_probabilities => Activation::None,
            1 => Activation::Sigmoid,
            _ if is_distribution(values) => Activation::None,
            _ => Activation::Softmax,
        })
    }

    pub fn judge(&self, values: &[f32]) -> Verdict {
        let odd = values.iter().find(|value| !is_probability(**value));
        Verdict::of_one(match (self.activation, odd) {
            _ if values.len() != self.outputs => Some(Misfit::impossible(
                format!("the output has {} values, where it had {}", values.len(), self.outputs),
                "Set `decoder` to the model's own kind",
            )),
            _ if values.iter().any(|value| value.is_nan() || *value == f32::INFINITY) => Some(Misfit::not_numbers()),
            (Some(Activation::None), Some(odd)) => {
                Some(Misfit::impossible(format!("a score is {odd}, outside 0 to 1"), SET_ACTIVATION))
            }
            (None, None) if self.outputs == 1 || self.outputs >= MANY_CLASSES && !is_distribution(values) => {
                Some(Misfit::unusual(
                    "the values lie within 0 to 1, and are taken as scores though they could be logits",
                    SET_ACTIVATION,
                ))
            }
            _ => None,
        })
    }

    pub fn best(&self, values: &[f32], naming: &Naming, threshold: f32) -> Vec<Class> {
        let mut scores = match self.activation_for(values) {
            Activation::None => values.to_vec(),
            Activation::Sigmoid => values.iter().copied().map(sigmoid).collect(),
            Activation::Softmax => softmax(values),
        };
        if let ([second], 2) = (&scores[..], self.classes) {
            scores = vec![1.0 - second, *second];
        }
        let is_kept =
            |(class, score): &(usize, f32)| *score >= threshold && score.is_finite() && naming.is_wanted(*class);
        let mut ranked: Vec<_> = scores.into_iter().enumerate().filter(is_kept).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.into_iter().take(BEST_CLASSES).map(|(class, score)| naming.class(class, score)).collect()
    }

    /// Embeddings have lengths such as 128 and 512, and end in no activation.
    pub fn may_be_embedding(&self) -> bool {
        self.activation.is_none() && self.outputs >= 64 && self.outputs.is_multiple_of(32)
    }
}

fn norm(values: &[f32]) -> f64 {
    values.iter().map(|value| f64::from(*value).powi(2)).sum::<f64>().sqrt()
}

pub fn judge_embedding(values: &[f32]) -> Verdict {
    Verdict::of_one(match norm(values) {
        0.0 => Some(Misfit::unusual("the embedding is all zeros", "Check `mean` and `std`")),
        norm if norm.is_finite() => None,
        _ => Some(Misfit::not_numbers()),
    })
}

pub fn unit_vector(values: &[f32]) -> Vec<f32> {
    let norm = norm(values).max(f64::MIN_POSITIVE);
    values.iter().map(|value| (f64::from(*value) / norm) as f32).collect()
}
