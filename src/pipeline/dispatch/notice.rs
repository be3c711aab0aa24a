//! What the dispatcher tells the thread of a model's interpreter, and what that thread answers.

use std::sync::Arc;

use super::attention::Activity;
use super::crops::TrackedBox;
use super::job::ResultId;
use crate::camera::{Captured, Stamp};
use crate::pipeline::interpreter::CascadeVote;
use crate::pipeline::item::EngineOutput;
use crate::schedule::{CameraId, ModelId, RateChange, Seconds, Turn};
use crate::vision::Thumbnail;

/// The notices up to `Retire` keep their order. The others do not wait for jobs under way.
pub enum Notice<C> {
    /// The answer to this is `handle_review`.
    Finished(Box<FinishedJob>),
    /// The model has stopped seeing through that camera, perhaps only for a while.
    Interrupted(CameraId),
    /// That camera is a file, and has given its last frame.
    FileEnded(CameraId),
    /// The jobs from here on began under this configuration. The answer is `handle_reconfigured`.
    Reconfigure(C),
    /// A reload has removed the model. `Retire` follows.
    Removed,
    /// Nothing follows this.
    Retire,

    /// The engine has read the frame, and its result is still some way off. The camera needs the buffer back
    /// before then, so the frame must be copied if it may be wanted.
    FrameRead(ResultId, Arc<Captured>),
    /// A cascade has answered for one of the model's tracks.
    Vote(CameraId, CascadeVote),
    Turn {
        turn: Turn,
        start: Seconds,
        end: Seconds,
    },
    /// The rates are those of the task and its copies together.
    RateChanged {
        change: RateChange,
        fps: f64,
        target_fps: f64,
    },
    Failed(String),
    WorksAgain,
    /// This result came too late, and is lost.
    Overtaken(ResultId),
}

impl<C> Notice<C> {
    /// Returns the camera for which this notice can lead to results or events.
    pub fn camera(&self) -> Option<CameraId> {
        match self {
            Self::Finished(job) => Some(job.id.camera),
            Self::Interrupted(camera) | Self::FileEnded(camera) | Self::Vote(camera, _) => Some(*camera),
            _ => None,
        }
    }
}

pub struct FinishedJob {
    pub id: ResultId,
    pub stamp: Stamp,
    pub thumbnail: Option<Arc<Thumbnail>>,
    /// The camera's own frame, unless `FrameRead` has brought it before.
    pub captured: Option<Arc<Captured>>,
    pub subject: Option<Box<TrackedBox>>,
    pub threshold: Option<f32>,
    pub device_time: Seconds,
    /// There is one for each item.
    pub outputs: Vec<EngineOutput>,
}

/// What the interpreter has made of a finished job.
pub struct ResultReview {
    pub id: ResultId,
    /// The CPU time that it took for each of the job's items.
    pub cpu_time: Seconds,
    pub outcome: ResultOutcome,
}

pub enum ResultOutcome {
    Published {
        for_cascades: Vec<CascadeBoxes>,
        activity: Activity,
        vote: Option<CascadeVote>,
    },
    /// The outputs had impossible values. That affects no other result.
    Dropped,
    /// The outputs have had impossible values for a while, on all of the model's cameras.
    ModelFailed(String),
}

/// The boxes of one result that a cascade is to run on.
pub struct CascadeBoxes {
    pub cascade: ModelId,
    pub boxes: Vec<TrackedBox>,
}
