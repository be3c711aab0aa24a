//! The scheduler with its inputs, the order of results, and faults. Like the scheduler it has no
//! clock, thread or I/O, and never calls out, so its races are tested on a virtual clock.

mod crops;
mod dispatcher;
mod model;
mod notices;
mod order;
#[cfg(test)]
mod request_tests;
mod requests;
#[cfg(test)]
mod tests;

pub use crops::Crop;
pub use dispatcher::{Dispatcher, Interpreted, ModelPlan, ModelReading};
pub use notices::{Grant, Made, Notice, RawResult, Receipt, Start};
pub use order::{MAX_WAITING, Ticket};
pub use requests::{Answer, Host, Request, RequestId, Served, Unserved};
