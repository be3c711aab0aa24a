//! When rates are lowered, and when they return (rule 7).

use std::collections::VecDeque;

use super::share::{Demand, share};
use super::workload::{CAPACITY, Seconds};

/// Keeps a set that was admitted just under the limit from being lowered by noise alone.
const ONSET_MARGIN: f64 = 0.005;
/// A lowered rate follows its cost within this factor of the rate last announced.
const TRIM: f64 = 1.05;
const ROOM_BEFORE_RISING: Seconds = 1.0;

#[derive(Clone, Copy, Debug)]
pub struct RateChange {
    pub task: usize,
    pub previous_fps: f64,
    pub fps: f64,
    pub asked_fps: f64,
    /// What the asked rates would need of the device.
    pub load: f64,
}

#[derive(Debug)]
pub struct Governor {
    /// `None` while a task runs at the rate that it asked for.
    announced: Vec<Option<f64>>,
    room_since: Option<Seconds>,
    pub changes: VecDeque<RateChange>,
}

impl Governor {
    pub fn new(tasks: usize) -> Self {
        Self { announced: vec![None; tasks], room_since: None, changes: VecDeque::new() }
    }

    /// The task starts again from the rate that it asks for.
    pub fn restore(&mut self, task: usize, fps: Option<f64>, load: f64) {
        if let Some((previous_fps, fps)) = self.announced[task].take().zip(fps) {
            self.changes.push_back(RateChange { task, previous_fps, fps, asked_fps: fps, load });
        }
    }

    pub fn needs_review(&self, confirmed_load: f64) -> bool {
        confirmed_load > CAPACITY + ONSET_MARGIN || self.announced.iter().any(Option::is_some)
    }

    /// The rate that each task gets from now on.
    pub fn review(&mut self, demands: &[Demand], now: Seconds) -> Vec<f64> {
        let mut rates = share(demands);
        let wants_to_rise = |task: usize, rate: f64, announced: Option<f64>| {
            announced.is_some_and(|announced| rate > announced * TRIM || rate == demands[task].fps)
        };
        let room = (0..rates.len()).any(|task| wants_to_rise(task, rates[task], self.announced[task]));
        self.room_since = room.then(|| self.room_since.unwrap_or(now));
        let may_rise = self.room_since.is_some_and(|since| now - since >= ROOM_BEFORE_RISING);

        let load = demands.iter().map(|demand| demand.fps * demand.cost).sum();
        for (task, (rate, announced)) in rates.iter_mut().zip(&mut self.announced).enumerate() {
            let asked_fps = demands[task].fps;
            let falls = *rate < announced.map_or(asked_fps, |announced| announced / TRIM);
            if falls || may_rise && wants_to_rise(task, *rate, *announced) {
                let previous_fps = announced.unwrap_or(asked_fps);
                self.changes.push_back(RateChange { task, previous_fps, fps: *rate, asked_fps, load });
                *announced = (*rate < asked_fps).then_some(*rate);
            } else if let Some(announced) = *announced {
                *rate = rate.min(announced * TRIM);
            }
        }
        rates
    }
}
