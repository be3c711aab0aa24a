//! Runs the real scheduler on a virtual clock.

use std::collections::BTreeMap;
use std::ops::Range;

use super::driver_model::{Device, PROCESS_TIME_SLICE, Work, kernel_length};
use super::governor::RateChange;
use super::measures::{Measures, Sample, WARM_UP, measure};
use super::scheduler::{Scheduler, Turn};
use super::workload::{HAND_OVER, Policy, Seconds, Workload};

#[derive(Clone, Debug)]
pub struct Conditions {
    pub duration: Seconds,
    pub seed: u64,
    /// The standard deviation of a turn's cost, as a share of it.
    pub noise: f64,
    /// A frame arrives up to this long after it was captured.
    pub camera_jitter: Seconds,
    /// For each camera, how much faster than nominal it really is; missing entries are 0.
    pub camera_drift: Vec<f64>,
    /// Costs are multiplied by the factor during the span.
    pub slowdown: Option<(Range<Seconds>, f64)>,
    /// That camera sends nothing during the span.
    pub outage: Option<(usize, Range<Seconds>)>,
    /// Under `free`: each model is in a process of its own.
    pub separate_processes: bool,
}

impl Conditions {
    /// What `plan` assumes. `duration` comes on top of the warm-up.
    pub fn typical(duration: Seconds) -> Self {
        Self {
            duration: WARM_UP + duration,
            seed: 1,
            noise: 0.025,
            camera_jitter: 0.000_2,
            camera_drift: Vec::new(),
            slowdown: None,
            outage: None,
            separate_processes: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TurnRecord {
    pub turn: Turn,
    pub start: Seconds,
    pub end: Seconds,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub duration: Seconds,
    pub turns: Vec<TurnRecord>,
    /// By task, as are the next two.
    pub results: Vec<Vec<Sample>>,
    pub missed: Vec<u64>,
    pub granted_fps: Vec<Option<f64>>,
    pub rate_changes: Vec<(Seconds, RateChange)>,
    /// Frames that no model would have used.
    pub skipped_frames: u64,
    /// The share of the time for which the busiest device worked.
    pub busy: f64,
}

impl Outcome {
    pub fn measures(&self, task: usize) -> Measures {
        measure(&[(&self.results[task], WARM_UP, self.duration)], self.granted_fps[task])
    }

    /// Of a model's copies together.
    pub fn combined_measures(&self, copies: impl Iterator<Item = usize> + Clone) -> Measures {
        let mut results: Vec<Sample> = copies.clone().flat_map(|task| self.results[task].iter().copied()).collect();
        results.sort_by(|a, b| a.at.total_cmp(&b.at));
        measure(&[(&results, WARM_UP, self.duration)], copies.map(|task| self.granted_fps[task]).sum())
    }
}

struct Camera {
    start: Seconds,
    fps: f64,
    next_frame: u64,
    next_arrival: Seconds,
}

impl Camera {
    fn capture_time(&self, frame: u64) -> Seconds {
        self.start + frame as f64 / self.fps
    }
}

pub fn simulate(workload: &Workload, conditions: &Conditions) -> Outcome {
    let tasks = &workload.tasks;
    let mut random = fastrand::Rng::with_seed(conditions.seed);
    let mut scheduler = Scheduler::new(workload);
    let mut devices: BTreeMap<usize, Device> =
        workload.devices().into_iter().map(|index| (index, Device::new(conditions.separate_processes))).collect();
    let mut cameras = cameras(workload, conditions, &mut random);
    let mut started: Vec<Option<(Turn, Seconds)>> = vec![None; tasks.len()];
    let mut outcome =
        Outcome { duration: conditions.duration, results: vec![Vec::new(); tasks.len()], ..Outcome::default() };
    let contended = workload.policy == Policy::Free || tasks.iter().any(|task| task.express);

    let mut variations = vec![1.0; tasks.len()];

    let mut now = 0.0;
    while now < conditions.duration {
        for (index, camera) in cameras.iter_mut().enumerate().filter(|(_, camera)| camera.next_arrival <= now) {
            let is_away = conditions.outage.as_ref().is_some_and(|(away, span)| *away == index && span.contains(&now));
            if !is_away && scheduler.handle_offer(index, now) {
                scheduler.handle_frame(index, camera.next_frame, now);
            } else {
                outcome.skipped_frames += 1;
            }
            camera.next_frame += 1;
            camera.next_arrival = camera.capture_time(camera.next_frame) + conditions.camera_jitter * random.f64();
        }
        for (turn, start) in devices.values_mut().filter_map(|device| started[device.poll_finished(now)?].take()) {
            let task = &tasks[turn.task];
            scheduler.handle_turn_end(turn.task, now - start - HAND_OVER, now);
            outcome.turns.push(TurnRecord { turn, start, end: now });
            if turn.slice + 1 == task.slices.len() {
                let latency = now - if task.on_crops { start } else { cameras[task.camera].capture_time(turn.frame) };
                outcome.results[turn.task].push(Sample { at: now, latency });
            }
            outcome
                .rate_changes
                .extend(std::iter::from_fn(|| scheduler.poll_rate_change()).map(|change| (now, change)));
        }
        // The worst case: a crowd that never runs out of crops.
        (0..tasks.len()).filter(|task| tasks[*task].on_crops).for_each(|task| scheduler.handle_crops(task, true, now));
        while let Some(turn) = scheduler.poll_turn(now) {
            let task = &tasks[turn.task];
            if turn.slice == 0 && task.variation > 0.0 {
                variations[turn.task] = (task.variation * normal(&mut random)).exp();
            }
            let slowdown = conditions.slowdown.as_ref().filter(|(span, _)| span.contains(&now));
            let factor = slowdown.map_or(1.0, |(_, factor)| *factor) * (1.0 + conditions.noise * normal(&mut random));
            let quantum = match (conditions.separate_processes, contended) {
                (true, _) => PROCESS_TIME_SLICE,
                (false, true) => kernel_length(task.cost()),
                (false, false) => f64::INFINITY,
            };
            let express = task.express && !conditions.separate_processes;
            let Some(device) = devices.get_mut(&task.device) else { continue };
            device.submit(Work {
                task: turn.task,
                left: HAND_OVER + task.slices[turn.slice] * variations[turn.task] * factor,
                quantum,
                express,
            });
            started[turn.task] = Some((turn, now));
        }
        let arrivals = cameras.iter().map(|camera| camera.next_arrival);
        now = arrivals
            .chain(devices.values_mut().filter_map(|device| device.poll_wake(now)))
            .chain(scheduler.poll_wake())
            .fold(conditions.duration, f64::min)
            .max(now);
    }
    outcome.missed = (0..tasks.len()).map(|task| scheduler.missed(task)).collect();
    outcome.granted_fps = (0..tasks.len()).map(|task| scheduler.granted_fps(task)).collect();
    outcome.busy = devices.values().map(|device| device.busy / conditions.duration).fold(0.0, f64::max).min(1.0);
    outcome
}

fn cameras(workload: &Workload, conditions: &Conditions, random: &mut fastrand::Rng) -> Vec<Camera> {
    let camera = |(index, nominal): (usize, &f64)| {
        let fps = nominal * (1.0 + conditions.camera_drift.get(index).unwrap_or(&0.0));
        let start = if index == 0 { 0.0 } else { random.f64() / fps };
        Camera { start, fps, next_frame: 0, next_arrival: start }
    };
    workload.camera_fps.iter().enumerate().map(camera).collect()
}

/// A standard normal variate, by Box and Muller's method.
fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}
