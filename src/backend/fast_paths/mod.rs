//! The optional ways on the GPU. Each is tried on the machine itself before it is used: it must
//! give the plain way's outputs, and be quicker.

mod frames;
mod race;
mod sizes;
mod thinning;

use std::fmt;

use serde::{Deserialize, Serialize};

pub(super) use frames::{Preprocessor, try_mapped_frames};
pub(super) use race::{Contest, Way, race};
pub(super) use sizes::{PictureSize, TableShape, TrialSizes};
pub(super) use thinning::try_thinning;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FastPath {
    MappedFrames,
    NvmmFrames,
    Thinning,
    CudaGraphs,
}

impl FastPath {
    pub fn title(self) -> &'static str {
        match self {
            Self::MappedFrames => "mapped frames",
            Self::NvmmFrames => "NVMM frames",
            Self::Thinning => "thinning",
            Self::CudaGraphs => "CUDA graphs",
        }
    }

    fn plain_way(self) -> &'static str {
        match self {
            Self::MappedFrames => "frames are uploaded",
            Self::NvmmFrames => "frames pass through RAM",
            Self::Thinning => "whole outputs come back",
            Self::CudaGraphs => "each layer is launched by itself",
        }
    }
}

/// The milliseconds that each way takes for the same work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Times {
    pub plain_ms: f64,
    pub fast_ms: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TrialOutcome {
    Quicker(Times),
    Slower(Times),
    /// It is no slower in all, but it moves work into the turn, where every other model waits for it.
    SlowerInTurn(Times),
    /// It gave other outputs than the plain way.
    WrongValues,
    /// It is switched off, or this machine has no such thing.
    Absent(String),
    /// It gave an error, crashed, or hung.
    Failed(String),
    /// The trial could not be held, for lack of memory perhaps.
    Untried(String),
}

impl TrialOutcome {
    /// Both ways gave the same outputs, and so their times decided.
    pub fn is_timing(&self) -> bool {
        matches!(self, Self::Quicker(_) | Self::Slower(_) | Self::SlowerInTurn(_))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialResult {
    pub path: FastPath,
    /// Graphs are tried for each model, and the others once for the GPU.
    pub model: Option<String>,
    /// The sizes at which it is tried, in words. Graphs are tried on a model's own engines.
    pub sizes: Option<String>,
    pub outcome: TrialOutcome,
}

impl TrialResult {
    pub fn is_about(&self, path: FastPath, model: Option<&str>) -> bool {
        self.path == path && self.model.as_deref() == model
    }

    pub fn is_used(&self) -> bool {
        matches!(self.outcome, TrialOutcome::Quicker(_))
    }

    /// Something is amiss, rather than merely absent or of no gain here.
    pub fn is_fault(&self) -> bool {
        matches!(self.outcome, TrialOutcome::WrongValues | TrialOutcome::Failed(_) | TrialOutcome::Untried(_))
    }

    /// Whether it is used, and why.
    pub fn explanation(&self) -> String {
        let at_sizes = self.sizes.as_ref().map_or(String::new(), |sizes| format!(", for {sizes}"));
        let cause = match &self.outcome {
            TrialOutcome::Quicker(Times { plain_ms, fast_ms }) => {
                return format!("in use: {fast_ms:.2} ms in place of {plain_ms:.2}, with the same outputs{at_sizes}");
            }
            TrialOutcome::Slower(Times { plain_ms, fast_ms }) => {
                format!("{fast_ms:.2} ms is no gain on {plain_ms:.2}{at_sizes}")
            }
            TrialOutcome::SlowerInTurn(Times { plain_ms, fast_ms }) => {
                format!("within a turn, {fast_ms:.2} ms is no gain on {plain_ms:.2}{at_sizes}")
            }
            TrialOutcome::WrongValues => format!("in its trial it gave other values than the plain way{at_sizes}"),
            TrialOutcome::Absent(cause) | TrialOutcome::Failed(cause) => cause.clone(),
            TrialOutcome::Untried(cause) => format!("the trial could not be held: {cause}"),
        };
        format!("not in use, so {}: {cause}", self.path.plain_way())
    }
}

impl fmt::Display for TrialResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of_model = self.model.as_ref().map_or(String::new(), |model| format!(" for {model}"));
        write!(f, "{}{of_model}: {}", self.path.title(), self.explanation())
    }
}
