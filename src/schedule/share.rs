//! How the device's time is divided when not everything fits (rule 7).

use std::collections::BTreeSet;

use super::ids::TaskId;
use super::workload::{CAPACITY, Lane, Priority, Seconds, Task, Workload};

/// Nobody is lowered below this while that is possible.
const FLOOR_FPS: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub task: TaskId,
    pub fps: f64,
    pub cost: Seconds,
    class: Class,
    weight: Option<f64>,
}

/// Ordered as they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    /// The express lane, which comes first, is never lowered while it runs.
    takes_turns: bool,
    /// Clients give way to every camera, whatever its priority.
    is_for_clients: bool,
    priority: Priority,
    /// Within a priority, cascades come last: a crowd must take no time from a camera's models.
    on_queue: bool,
}

impl Demand {
    pub fn new(task: &Task, fps: f64, cost: Seconds) -> Self {
        let class = Class {
            takes_turns: task.lane != Lane::Express,
            is_for_clients: task.id.is_for_clients(),
            priority: task.priority,
            on_queue: task.id.input.is_queue(),
        };
        Self { task: task.id, fps, cost, class, weight: task.weight }
    }

    fn floor(&self) -> f64 {
        self.fps.min(FLOOR_FPS)
    }
}

/// The rate that each demand gets.
pub fn share(demands: &[Demand]) -> Vec<f64> {
    let mut rates: Vec<f64> = demands.iter().map(Demand::floor).collect();
    let floors: f64 = demands.iter().map(|demand| demand.floor() * demand.cost).sum();
    if floors > CAPACITY {
        return rates.iter().map(|rate| rate * CAPACITY / floors).collect();
    }
    let mut spare = CAPACITY - floors;
    for served in demands.iter().map(|demand| demand.class).collect::<BTreeSet<_>>() {
        let class = || demands.iter().enumerate().filter(move |(_, demand)| demand.class == served && demand.fps > 0.0);
        let weighted = class().any(|(_, demand)| demand.weight.is_some());
        // Every rate of the class rises with one level, between its floor and what it asked.
        let slope = |demand: &Demand| if weighted { demand.weight.unwrap_or(1.0) / demand.cost } else { demand.fps };
        let rate_at = |level: f64, demand: &Demand| (level * slope(demand)).clamp(demand.floor(), demand.fps);
        let spent_at = |level: f64| -> f64 {
            class().map(|(_, demand)| (rate_at(level, demand) - demand.floor()) * demand.cost).sum()
        };
        let all_served = class().map(|(_, demand)| 2.0 * demand.fps / slope(demand)).fold(0.0, f64::max);
        let level = highest_level(all_served, |level| spent_at(level) <= spare);
        spare = (spare - spent_at(level)).max(0.0);
        for (index, demand) in class() {
            rates[index] = rate_at(level, demand);
        }
    }
    rates
}

/// The workload at the rates that will really run: within its cameras' rates and its devices' time.
pub fn as_granted(workload: &Workload) -> Workload {
    let mut granted = workload.within_cameras();
    for device in workload.devices() {
        let mut rated: Vec<&mut Task> =
            granted.tasks.iter_mut().filter(|task| task.id.device == device && task.fps.is_some()).collect();
        let demand = |task: &&mut Task| Demand::new(task, task.fps.unwrap_or(0.0), task.cost());
        let rates = share(&rated.iter().map(demand).collect::<Vec<_>>());
        for (task, fps) in rated.iter_mut().zip(rates) {
            task.fps = Some(fps);
        }
    }
    granted
}

fn highest_level(limit: f64, affordable: impl Fn(f64) -> bool) -> f64 {
    if affordable(limit) {
        return limit;
    }
    let mut low = 0.0;
    let mut high = limit;
    for _ in 0..48 {
        let middle = f64::midpoint(low, high);
        if affordable(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;
    use Priority::*;

    fn assert_rates(demands: &[(f64, f64, Priority)], expected: &[f64]) {
        let demands: Vec<_> = demands
            .iter()
            .map(|&(ms, fps, priority)| Demand::new(&Task { priority, ..Task::default() }, fps, ms / 1e3))
            .collect();
        let rates = share(&demands);
        assert!(rates.iter().zip(expected).all(|(rate, expected)| (rate - expected).abs() < 1e-6), "{rates:?}");
    }

    #[test]
    fn without_weights_all_shrink_by_one_factor() {
        assert_rates(&[(100.0, 10.0, Normal), (30.0, 30.0, Normal)], &[5.0, 15.0]);
    }

    #[test]
    fn priorities_are_served_in_order_but_leave_the_floor() {
        assert_rates(&[(100.0, 10.0, Low), (50.0, 10.0, High), (100.0, 10.0, Normal)], &[0.5, 10.0, 4.0]);
        assert_rates(&[(100.0, 10.0, High), (100.0, 0.2, Low)], &[9.3, 0.2]);
    }

    #[test]
    fn floors_that_do_not_fit_shrink_too() {
        assert_rates(&[(1900.0, 1.0, High), (1900.0, 1.0, Low)], &[0.25, 0.25]);
    }
}
