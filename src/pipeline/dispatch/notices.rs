//! What the dispatcher hands to engines and to interpreters. `C` is a model's configuration, which
//! the dispatcher only passes on.

use std::sync::Arc;

use super::crops::Crop;
use super::order::Ticket;
use crate::backend::Outputs;
use crate::camera::{Captured, Stamp};
use crate::schedule::{CameraId, RateChange, Seconds, Turn};
use crate::vision::{RawTensor, Sampling, Transform};

pub struct Grant<C> {
    pub turn: Turn,
    /// For the first slice. The later ones go on with the same input.
    pub start: Option<Start<C>>,
    /// The same, for a client's request.
    pub tensors: Option<Arc<[RawTensor]>>,
}

pub struct Start<C> {
    pub captured: Arc<Captured>,
    /// For a cascade.
    pub crop: Option<Crop>,
    /// The one that its result will be decoded with.
    pub threshold: Option<f32>,
    pub configuration: C,
}

/// What an engine has made of an input.
pub struct Made {
    pub outputs: Outputs,
    /// How the input was made of the frame. `None` for a model that is only a cost.
    pub sampling: Option<Sampling>,
    /// For a crop: from its pixels to the camera's.
    pub to_camera: Option<Transform>,
}

/// Whose result something is, and of what.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub ticket: Ticket,
    pub camera: CameraId,
    pub device: usize,
    pub frame: u64,
}

pub struct RawResult {
    pub receipt: Receipt,
    pub stamp: Stamp,
    pub crop: Option<Crop>,
    pub threshold: Option<f32>,
    /// The sum of its turns.
    pub device_time: Seconds,
    pub made: Made,
}

/// For one model's interpreter. Results, `Blind`, `Reconfigure` and `Retire` keep their order.
pub enum Notice<C> {
    /// To be answered with `handle_interpreted`.
    Result(Box<RawResult>),
    /// The model has stopped seeing through that camera, so its tracks there end.
    Blind(CameraId),
    /// Results from here on were begun under this. To be answered with `handle_reconfigured`.
    Reconfigure(C),
    /// Nothing follows.
    Retire,

    /// The engine has read that frame. Its camera needs it back, so it must be copied if it is wanted.
    Pixels(Receipt, Arc<Captured>),
    Turn {
        turn: Turn,
        start: Seconds,
        end: Seconds,
    },
    /// With the rate of the task and its copies together.
    RateChanged {
        change: RateChange,
        fps: f64,
        target_fps: f64,
    },
    Failed(String),
    WorksAgain,
    /// The result for that frame came too late, and is lost.
    Overtaken(u64),
}

impl<C> Notice<C> {
    /// For those that can lead to a camera's results and events.
    pub fn camera(&self) -> Option<CameraId> {
        match self {
            Self::Result(result) => Some(result.receipt.camera),
            Self::Blind(camera) => Some(*camera),
            _ => None,
        }
    }
}
