//! Inference for other programs, whatever protocol they speak.

mod board;
mod denial;
mod places;
mod visit;
mod workers;

pub(super) use board::ClientBoard;
pub use denial::{Denial, Reason};
pub use places::Place;
pub use visit::{ServedModel, ServedModels, Visit};
pub(super) use workers::Workers;

pub use crate::pipeline::dispatch::Host;
