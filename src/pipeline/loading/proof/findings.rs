//! Compares two results as users would get them.

use super::boxes::{self, BoxOrder};
use super::{Agreement, Tolerance};
use crate::vision::{Decoder, Findings, Sampling, Tensor};

/// A letter that is hard to read may come out either way, so this share of a text may differ.
const MAX_TEXT_DISTANCE: f64 = 0.25;
/// A text with a lower score is a guess, which rounding can change altogether.
const CONFIDENT_TEXT: f32 = 0.7;

/// How the outputs for one picture are read.
#[derive(Clone, Copy)]
pub(super) struct Decoding<'a> {
    pub decoder: &'a Decoder,
    pub sampling: &'a Sampling,
    pub order: BoxOrder,
    pub tolerance: &'a Tolerance,
}

impl Decoding<'_> {
    /// What a user's threshold would hide is compared too.
    pub fn everything_in(&self, outputs: &[Tensor]) -> Findings {
        self.decoder.with_threshold(0.0).read(outputs, self.sampling)
    }

    /// Whether the picture has made the model say something that a user would get.
    pub fn finds_something(&self, outputs: &[Tensor]) -> bool {
        if self.decoder.finds_boxes() {
            return boxes::has_confident_box(self, outputs);
        }
        if let Some(scores) = self.decoder.class_scores(outputs) {
            return scores.iter().any(|score| *score >= self.tolerance.confident_score);
        }
        match self.everything_in(outputs) {
            Findings::Text { score, .. } => score >= CONFIDENT_TEXT,
            _ => {
                let mut values = outputs.iter().flat_map(|output| &output.values);
                values.any(|value| value.abs() >= self.tolerance.smallest_telling_value())
            }
        }
    }

    /// `None` for a decoder that hands the tensors on as they are.
    pub fn compare(&self, actual: &[Tensor], expected: &[Tensor]) -> Option<Agreement> {
        if self.decoder.finds_boxes() {
            return Some(boxes::compare(self, actual, expected));
        }
        if let Some((actual, expected)) = self.decoder.class_scores(actual).zip(self.decoder.class_scores(expected)) {
            return Some(self.compare_classes(&actual, &expected));
        }
        Some(match (self.everything_in(actual), self.everything_in(expected)) {
            (_, Findings::Outputs(_)) => return None,
            (_, expected) if expected.is_empty() => Agreement::Unknown,
            (Findings::Embedding(actual), Findings::Embedding(expected)) => self.compare_embeddings(&actual, &expected),
            (Findings::Text { text, score }, Findings::Text { text: wanted, score: wanted_score })
                if 1.0 - strsim::normalized_levenshtein(&text, &wanted) <= MAX_TEXT_DISTANCE
                    && self.tolerance.are_scores_alike(score, wanted_score) =>
            {
                Agreement::Same
            }
            (_, Findings::Text { score, .. }) if score < CONFIDENT_TEXT => Agreement::Unknown,
            (actual, expected) => {
                Agreement::Different(format!("it gives {}, and the CPU gives {}", actual.summary(), expected.summary()))
            }
        })
    }

    fn compare_classes(&self, actual: &[f32], expected: &[f32]) -> Agreement {
        for (class, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            if expected.is_finite() && !self.tolerance.are_scores_alike(*actual, *expected) {
                let label = self.decoder.labels().0.name(class);
                return Agreement::Different(format!("it scores {label:?} {actual:.3}, and the CPU {expected:.3}"));
            }
        }
        let is_telling = expected.iter().any(|score| *score >= self.tolerance.smallest_telling_value());
        if is_telling { Agreement::Same } else { Agreement::Unknown }
    }

    fn compare_embeddings(&self, actual: &[f32], expected: &[f32]) -> Agreement {
        if expected.iter().all(|value| *value == 0.0) {
            return Agreement::Unknown;
        }
        let cosine: f32 = actual.iter().zip(expected).map(|(actual, expected)| actual * expected).sum();
        if 1.0 - cosine <= self.tolerance.embedding_distance {
            Agreement::Same
        } else {
            Agreement::Different(format!("its embedding has a cosine of {cosine:.3} with the CPU's"))
        }
    }
}
