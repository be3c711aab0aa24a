//! A job while the dispatcher has it: from its first turn to its last. `C` is a model's configuration, which
//! the dispatcher only passes on.

use std::collections::VecDeque;
use std::sync::Arc;

use super::crops::TrackedBox;
use super::order::Ticket;
use super::requests::RequestId;
use crate::camera::{Captured, Stamp};
use crate::error::Result;
use crate::pipeline::item::{EngineOutput, Item};
use crate::schedule::{CameraId, EngineId, Seconds, TaskId, Turn};
use crate::vision::Thumbnail;

pub struct Job<C> {
    pub recipient: Recipient,
    pub engine: EngineId,
    /// The model's configuration and threshold as they were when the job began.
    pub configuration: C,
    pub threshold: Option<f32>,
    /// The items that have not had a turn yet.
    pub items: VecDeque<Item>,
    /// The outputs of the items that have had all their turns.
    pub outputs: Vec<EngineOutput>,
    /// The sum of its turns so far.
    pub device_time: Seconds,
    /// A reload has changed how its items would be cut or read, so it is given up when its turn ends.
    pub is_outdated: bool,
    /// The turn in progress, and the time at which it was granted.
    pub turn: Option<(Turn, Seconds)>,
}

/// Who gets a job's outputs.
pub enum Recipient {
    /// The model's interpreter gets them in the order in which the jobs began.
    Interpreter {
        id: ResultId,
        stamp: Stamp,
        thumbnail: Option<Arc<Thumbnail>>,
        /// The frame is held only until the engine has read it, since the camera needs its buffer back.
        captured: Option<Arc<Captured>>,
        /// A cascade's job is about this box.
        subject: Option<Box<TrackedBox>>,
    },
    /// A client gets them at once. They have no place in the model's order, and a failure on them is not the model's.
    Client {
        request: RequestId,
        /// The time from the request's arrival to its first turn.
        waited: Seconds,
    },
}

/// Says which of a model's results is meant, and what it was made from.
#[derive(Clone, Copy, Debug)]
pub struct ResultId {
    pub ticket: Ticket,
    pub camera: CameraId,
    pub device: usize,
    pub frame: u64,
    pub is_lent: bool,
    /// The gate of `max_fps` had seen nothing happen in the frame.
    pub was_quiet: bool,
}

/// An engine's permission to run one slice.
pub struct Grant<C> {
    pub turn: Turn,
    /// This comes with an item's first slice. The later slices go on with the same item.
    pub start: Option<ItemStart<C>>,
}

pub struct ItemStart<C> {
    pub item: Item,
    /// The outputs will be decoded with this threshold.
    pub threshold: Option<f32>,
    pub configuration: C,
}

/// What an engine reports after a turn.
pub struct TurnEnd {
    pub task: TaskId,
    pub start: Seconds,
    pub end: Seconds,
    /// Only an item's last slice has outputs. The error says why the slice failed.
    pub output: Result<EngineOutput>,
}
