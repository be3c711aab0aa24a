//! Inference for other programs, whatever protocol they speak.

mod board;
mod call;
mod denial;
mod model;
mod slots;
mod workers;

pub(super) use board::ClientBoard;
pub use call::ClientCall;
pub use denial::{Denial, Reason};
pub use model::{ServedModel, ServedModels};
pub use slots::QueueSlot;
pub(super) use slots::QueueSlots;
pub(super) use workers::Workers;

pub use crate::pipeline::dispatch::Host;
