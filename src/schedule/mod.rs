//! Whose turn it is. Nothing here has a thread, a lock, a clock or I/O: time is an argument, so
//! the appliance and the simulator run the same code. `docs/scheduling.md` numbers the rules.

mod admission;
mod arrivals;
mod blocking;
mod busy_rates;
mod cost;
mod cuts;
mod driver_model;
mod effort;
mod governor;
mod ids;
mod lending;
mod measures;
mod offsets;
mod playout;
mod recut;
mod scheduler;
mod share;
mod shortfall;
mod simulator;
mod slicing;
mod state;
mod suggestion;
#[cfg(test)]
mod tests;
mod ticks;
mod trial;
mod urgency;
mod workload;

pub use admission::{Verdict, admit};
pub use busy_rates::{BusyRates, busy_rates};
pub use cuts::{CutTable, Cuts, MAX_SLICES};
pub use driver_model::{PROCESS_TIME_SLICE, kernel_length};
pub use effort::forecast_duration;
pub use governor::RateChange;
pub use ids::{CameraId, EngineId, ModelId, TaskId, TaskInput};
pub use lending::Busy;
pub use measures::{Measures, Sample, WARM_UP, measure, percentile};
pub use offsets::choose_offsets;
pub use recut::RecutTimer;
pub use scheduler::{Scheduler, Turn};
pub use shortfall::{Account, Cause, RATE_TOLERANCE, RateNews, ShortfallWatch};
pub use simulator::{Outcome, Scenario, simulate};
pub use slicing::{choose_slices, improve_slices, is_worth_improving};
pub use state::Hold;
pub use suggestion::rounded_down;
pub use trial::TrialTurn;
pub use workload::{CAPACITY, Camera, Lane, Policy, Priority, Seconds, Task, Workload, round_rate_within};
