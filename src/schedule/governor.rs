//! When rates are lowered, and when they return (rule 7).

use std::collections::{BTreeMap, VecDeque};

use super::ids::TaskId;
use super::share::{Demand, share};
use super::workload::{CAPACITY, Seconds};

/// Keeps a set that was admitted just under the limit from being lowered by noise alone.
const ONSET_MARGIN: f64 = 0.005;
/// A lowered rate follows its cost within this factor of the rate last announced.
const TRIM: f64 = 1.05;
const ROOM_BEFORE_RISING: Seconds = 1.0;

#[derive(Clone, Copy, Debug)]
pub struct RateChange {
    pub task: TaskId,
    pub previous_fps: f64,
    pub fps: f64,
    pub asked_fps: f64,
    /// What the asked rates would need of the device.
    pub load: f64,
}

#[derive(Debug, Default)]
pub struct Governor {
    /// The rate last announced, for each task that is lowered.
    announced: BTreeMap<TaskId, f64>,
    room_since: Option<Seconds>,
    pub changes: VecDeque<RateChange>,
}

impl Governor {
    /// The task starts again from the rate that it asks for. Without a rate, nothing is announced.
    pub fn restore(&mut self, task: TaskId, fps: Option<f64>, load: f64) {
        if let Some((previous_fps, fps)) = self.announced.remove(&task).zip(fps) {
            self.changes.push_back(RateChange { task, previous_fps, fps, asked_fps: fps, load });
        }
    }

    pub fn needs_review(&self, confirmed_load: f64) -> bool {
        confirmed_load > CAPACITY + ONSET_MARGIN || !self.announced.is_empty()
    }

    /// The rate that each demand gets from now on. A task with no demand, such as a paused one,
    /// stays as it was announced.
    pub fn review(&mut self, demands: &[Demand], now: Seconds) -> Vec<f64> {
        let mut rates = share(demands);
        let wants_to_rise = |demand: &Demand, rate: f64, announced: Option<f64>| {
            announced.is_some_and(|announced| rate > announced * TRIM || rate == demand.fps)
        };
        let has_room = std::iter::zip(demands, &rates)
            .any(|(demand, rate)| wants_to_rise(demand, *rate, self.announced.get(&demand.task).copied()));
        self.room_since = has_room.then(|| self.room_since.unwrap_or(now));
        let may_rise = self.room_since.is_some_and(|since| now - since >= ROOM_BEFORE_RISING);

        let load = demands.iter().map(|demand| demand.fps * demand.cost).sum();
        for (demand, rate) in demands.iter().zip(&mut rates) {
            let task = demand.task;
            let asked_fps = demand.fps;
            let announced = self.announced.get(&task).copied();
            let falls = *rate < announced.map_or(asked_fps, |announced| (announced / TRIM).min(asked_fps));
            if falls || may_rise && wants_to_rise(demand, *rate, announced) {
                let previous_fps = announced.unwrap_or(asked_fps);
                self.changes.push_back(RateChange { task, previous_fps, fps: *rate, asked_fps, load });
                if *rate < asked_fps {
                    self.announced.insert(task, *rate);
                } else {
                    self.announced.remove(&task);
                }
            } else if let Some(announced) = announced {
                *rate = rate.min(announced * TRIM);
            }
        }
        rates
    }
}
