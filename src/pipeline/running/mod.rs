//! The threads, and the real clock. A frame goes one way: from its camera's thread through the
//! submitter to an engine's thread, and from there through the submitter to its model's interpreter.

mod appliance;
mod cameras;
mod commands;
mod deployer;
mod ended;
mod engines;
mod events;
mod figures;
mod interpreter;
mod observer;
mod planner;
mod roster;
pub mod serving;
mod statistics;
mod status;
mod submitter;
mod totals;
mod view;
mod watchdog;

pub use appliance::{Ending, Handles, Pipeline};
pub use commands::{Command, Control};
pub use deployer::Change;
pub use observer::StatusReader;
pub use statistics::Histogram;
pub use status::{CameraFigures, ModelStatus, ServeStatus, Status};
pub use view::View;
pub use watchdog::Watchdog;
