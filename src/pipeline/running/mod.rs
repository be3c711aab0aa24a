//! The threads, and the real clock. A frame goes one way: from its camera's thread through the submitter to an
//! engine's thread, from there through the submitter to its model's interpreter, and from there to the sink.

mod boards;
mod cameras;
pub mod clients;
mod control;
mod deployer;
mod engines;
mod events;
mod frame_input;
mod impairments;
mod interpreter_thread;
mod pipeline;
mod planner;
mod privacy_masks;
mod shared;
mod statistics;
mod status;
mod status_reader;
mod submitter;
mod switched_off;
mod totals;
mod view;
mod watchdog;

pub use control::Command;
pub use deployer::Change;
pub use frame_input::FrameInput;
pub use pipeline::{Ending, Handles, Pipeline};
pub use statistics::Histogram;
pub use status::{
    AlertStatus, CameraFigures, ConfigDigests, DayCounts, FrigateStatus, ModelStatus, ServeStatus, Status,
};
pub use status_reader::StatusReader;
pub use view::View;
