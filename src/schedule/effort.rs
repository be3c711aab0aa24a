//! Bounds the time that planning takes, however many tasks there are and however fast they tick.

use super::measures::WARM_UP;
use super::workload::{Seconds, Task, Workload};

/// Effort is counted in looks at one task: the scheduler looks at every task at every event.
/// A look takes some tens of nanoseconds.
const FOR_A_FORECAST: f64 = 4e6;
const FOR_A_TRIAL: f64 = 1e6;
const FOR_A_SEARCH: f64 = 1e7;
/// What an event takes besides its looks.
const EVENT_OVERHEAD: f64 = 6.0;
const MIN_RUN: Seconds = 2.0;

fn per_second(workload: &Workload) -> f64 {
    let frames: f64 = workload.cameras.values().map(|camera| camera.fps).sum();
    let turns = |task: &Task| {
        let supply = workload.camera_of(task.id).map_or(f64::INFINITY, |camera| camera.fps);
        let highest = supply.min(task.cost().recip());
        task.fps.unwrap_or(0.0) + task.fps.unwrap_or(highest).min(highest) * (task.items() * task.slices.len()) as f64
    };
    (frames + workload.tasks.iter().map(turns).sum::<f64>()) * (workload.tasks.len() as f64 + EVENT_OVERHEAD)
}

/// Long enough to see `rounds` results of the slowest model, as far as the bounds allow.
fn duration(workload: &Workload, rounds: f64, at_least: Seconds, effort: f64) -> Seconds {
    let longest_period = workload.tasks.iter().filter_map(Task::period).fold(0.0, f64::max);
    (rounds * longest_period).max(at_least).min(effort / per_second(workload)).clamp(MIN_RUN, 3600.0)
}

/// How long to simulate for the figures of `plan`.
pub fn forecast_duration(workload: &Workload) -> Seconds {
    duration(workload, 20.0, 60.0, FOR_A_FORECAST)
}

/// How long to simulate to compare two choices.
pub fn trial_duration(workload: &Workload, rounds: f64, at_least: Seconds) -> Seconds {
    duration(workload, rounds, at_least, FOR_A_TRIAL).min(120.0)
}

/// What one search may still spend.
pub struct Budget(f64);

impl Budget {
    pub fn new() -> Self {
        Self(FOR_A_SEARCH)
    }

    pub fn spend(&mut self, workload: &Workload, duration: Seconds) {
        self.0 -= per_second(workload) * (WARM_UP + duration);
    }

    pub fn is_spent(&self) -> bool {
        self.0 <= 0.0
    }
}
