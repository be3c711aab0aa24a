//! Whose turn it is. Nothing here has a thread, a lock, a clock or I/O: time is an argument, so
//! the appliance and the simulator run the same code. `docs/scheduling.md` numbers the rules.

mod admission;
mod arrivals;
mod cost;
mod driver_model;
mod governor;
mod measures;
mod offsets;
mod runner;
mod scheduler;
mod share;
mod simulator;
mod slicing;
#[cfg(test)]
mod tests;
mod ticks;
mod workload;

pub use admission::{Verdict, admit};
pub use driver_model::{PROCESS_TIME_SLICE, kernel_length};
pub use governor::RateChange;
pub use measures::{Measures, Sample, WARM_UP, measure, percentile};
pub use offsets::choose_offsets;
pub use scheduler::{Scheduler, Turn};
pub use simulator::{Conditions, Outcome, simulate};
pub use slicing::choose_slices;
pub use workload::{CAPACITY, Cuts, MAX_SLICES, Policy, Priority, Seconds, Task, Workload, round_rate_within};
