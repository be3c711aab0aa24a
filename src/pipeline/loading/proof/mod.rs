//! Whether an engine gives the answers that its ONNX file gives on the CPU. FP16 can overflow and a parser can
//! misread, and an engine then finds nothing, or the wrong things, with no error.
//!
//! `reference` has the CPU's answers for `pictures` that make the model respond. An engine's are compared with those
//! twice: as `tensors`, which sees every class, and as `findings`, which sees what users get.

mod boxes;
mod fallback;
mod findings;
mod pictures;
mod reference;
mod tensors;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use fallback::{Arithmetic, Fallback};
pub use pictures::{CameraFrames, MAX_CAMERAS};
pub use reference::{ProofOutcome, Reference};

/// How an engine computes, and whether it has been compared. The status shows this.
#[derive(Clone, Debug, Serialize)]
pub struct Proof {
    /// `fp16`, `int8`, `mixed` or `fp32`. A ready engine does not say.
    pub precision: Option<&'static str>,
    /// What was wrong in the precision that the configuration asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision_reason: Option<String>,
    #[serde(flatten)]
    pub state: ProofState,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "proof", content = "proof_reason", rename_all = "lowercase")]
pub enum ProofState {
    Proved,
    /// With the reason why it could not be compared.
    Unchecked(String),
}

impl ProofState {
    pub fn name(&self) -> &'static str {
        if *self == Self::Proved { "proved" } else { "unchecked" }
    }
}

/// What one comparison has shown.
#[derive(Clone, Debug, PartialEq)]
enum Agreement {
    Same,
    /// There was nothing to compare, or nothing by which a wrong engine could be told from a right one.
    Unknown,
    /// With the difference, in words that follow the name of a picture.
    Different(String),
}

impl Agreement {
    /// One difference outweighs any amount of agreement.
    fn of_all(agreements: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::Unknown;
        for agreement in agreements {
            match agreement {
                Self::Different(_) => return agreement,
                Self::Same => all = Self::Same,
                Self::Unknown => {}
            }
        }
        all
    }
}

/// How far a right engine's values may be from the CPU's.
#[derive(Clone, Copy, Debug)]
struct Tolerance {
    /// A box or a class with this score has been found, whatever the user's threshold.
    confident_score: f32,
    /// Whether a difference in weaker boxes shows a fault.
    are_weak_boxes_stable: bool,
    /// For a score, whichever of these two is less: an amount, and a share of the score.
    score: f32,
    share_of_score: f32,
    /// For the edge of a box or a point in it: a share of the box's size, plus some of the input's pixels.
    share_of_box: f32,
    pixels: f32,
    /// For the root mean square error in one channel of a tensor, as a share of its standard deviation.
    /// With `None`, a tensor is wrong only if it is all zeros or has NaN.
    share_of_spread: Option<f32>,
    /// The same where the tensor is also decoded. Findings have limits of their own, so the tensor need show only a
    /// gross fault, such as a lost class that no picture has. The faint scores of such a class are noisy.
    share_of_spread_behind_findings: Option<f32>,
    /// For an embedding: 1 less the cosine.
    embedding_distance: f32,
    /// No smaller error counts anywhere.
    smallest_error: f32,
}

impl Tolerance {
    /// `tests.rs` holds real models to this with eight times the rounding of FP16, since a TX2 also sums in FP16.
    const FLOATS: Self = Self {
        confident_score: 0.3,
        are_weak_boxes_stable: true,
        score: 0.12,
        share_of_score: 0.4,
        share_of_box: 0.03,
        pixels: 2.0,
        share_of_spread: Some(0.3),
        share_of_spread_behind_findings: Some(0.75),
        embedding_distance: 0.01,
        // A sigmoid in FP16 can be this far off near 0.
        smallest_error: 5e-4,
    };

    /// A quantised network rounds to 256 levels at every layer, and no two runtimes round alike.
    const QUANTISED: Self = Self {
        confident_score: 0.55,
        are_weak_boxes_stable: false,
        score: 0.25,
        share_of_score: 0.7,
        share_of_box: 0.05,
        pixels: 4.0,
        share_of_spread: Some(0.7),
        share_of_spread_behind_findings: None,
        embedding_distance: 0.05,
        smallest_error: 0.01,
    };

    fn for_score(&self, score: f32) -> f32 {
        self.score.min(self.share_of_score * score) + self.smallest_error
    }

    fn are_scores_alike(&self, a: f32, b: f32) -> bool {
        (a - b).abs() <= self.for_score(a.max(b))
    }

    /// Below this, an engine that gave 0 could pass.
    fn smallest_telling_value(&self) -> f32 {
        6.0 * self.smallest_error
    }
}
