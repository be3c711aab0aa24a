//! The scheduler together with its inputs, the order of results, and faults. Like the scheduler, the dispatcher
//! has no clock, thread or I/O, and never calls out, so its races are tested on a virtual clock.

mod attention;
mod crops;
mod dispatcher;
mod job;
#[cfg(test)]
mod lending_tests;
mod model;
mod notice;
mod order;
#[cfg(test)]
mod request_tests;
mod requests;
#[cfg(test)]
mod tests;

pub use attention::{Activity, CameraPlan};
pub use crops::TrackedBox;
pub use dispatcher::{Dispatcher, ModelPlan, ModelSnapshot};
pub use job::{Grant, ItemStart, ResultId, TurnEnd};
pub use notice::{CascadeBoxes, FinishedJob, Notice, ResultOutcome, ResultReview};
pub use order::{MAX_WAITING, Ticket};
pub use requests::{ClientAnswer, ClientRequest, Host, RequestId, Served, Unserved};
