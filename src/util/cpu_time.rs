//! Time on a core. Unlike the time on a clock, it leaves out the time for which others had the core.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub fn of_this_thread() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The sum over all of its threads.
pub fn of_this_process() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
