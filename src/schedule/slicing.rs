//! `slices = "auto"`: the fewest slices that keep every model steady, chosen in the simulator.

use super::admission::blockings;
use super::offsets::choose_offsets;
use super::simulator::{Conditions, simulate};
use super::workload::{CAPACITY, Cuts, Policy, Seconds, Task, Workload};

/// The share of its period that a model's jitter may reach.
const JITTER_LIMIT: f64 = 0.25;
/// Below this, a cut costs about as much as the wait that it saves.
const SHORTEST_TURN: Seconds = 0.002;

/// Cuts tasks in the ways that `find_cuts` gives for each, and sets every start offset. Finding
/// them takes time, so it is not called for a device whose set is steady as it is.
pub fn choose_slices(workload: &mut Workload, mut find_cuts: impl FnMut(usize) -> Cuts) {
    for (indices, mut own) in workload.by_device() {
        slice_one_device(&mut own, || indices.iter().map(|task| find_cuts(*task)).collect());
        for (index, task) in indices.into_iter().zip(own.tasks) {
            (workload.tasks[index].slices, workload.tasks[index].offset) = (task.slices, task.offset);
        }
    }
}

fn slice_one_device(workload: &mut Workload, find_cuts: impl FnOnce() -> Vec<Cuts>) {
    choose_offsets(workload);
    if workload.policy != Policy::Paced || workload.load() > CAPACITY {
        return;
    }
    let mut best = Trial::of(workload.clone());
    if best.is_steady() {
        return;
    }
    let cuts = find_cuts();
    let cuttable = || cuts.iter().enumerate();

    // Shorten the longest turns of all models together, until that is enough.
    let mut candidate = workload.clone();
    let mut limit = workload.tasks.iter().map(Task::longest_turn).fold(0.0, f64::max);
    while !best.is_steady() && limit > SHORTEST_TURN {
        limit *= 0.85;
        let mut changed = false;
        for (task, cuts) in cuttable() {
            let finer = cuts.fewest_within(limit).filter(|count| *count > candidate.tasks[task].slices.len());
            if let Some(finer) = finer.and_then(|count| with_slices(&candidate, task, cuts, count)) {
                (candidate, changed) = (finer, true);
            }
        }
        if changed {
            choose_offsets(&mut candidate);
            let trial = Trial::of(candidate.clone());
            // Where nothing is enough, more engines must buy a clear gain.
            if trial.is_steady() || trial.badness < 0.9 * best.badness {
                best = trial;
            }
        }
    }

    // Then take back every cut that was not needed.
    let acceptable = best.badness.max(1.0);
    for (task, cuts) in cuttable() {
        let fewer = (1..best.workload.tasks[task].slices.len())
            .filter_map(|count| with_slices(&best.workload, task, cuts, count));
        if let Some(trial) = fewer.map(Trial::of).find(|trial| trial.badness <= acceptable) {
            best = trial;
        }
    }
    *workload = best.workload;
}

/// `None` if the cuts would overload the device.
fn with_slices(workload: &Workload, task: usize, cuts: &Cuts, count: usize) -> Option<Workload> {
    let mut changed = workload.clone();
    changed.tasks[task].slices = cuts.costs(count)?.to_vec();
    (changed.load() <= CAPACITY).then_some(changed)
}

struct Trial {
    workload: Workload,
    /// At most 1 when the set is admitted, misses no turn and keeps within the jitter limit.
    badness: f64,
}

impl Trial {
    fn of(workload: Workload) -> Self {
        let outcome = simulate(&workload, &Conditions::typical(workload.time_for(10.0, 20.0, 120.0)));
        let mut worst_jitter: f64 = 0.0;
        let mut faults = blockings(&workload).len();
        for (index, task) in workload.tasks.iter().enumerate() {
            let measures = outcome.measures(index);
            match task.fps {
                // No cut can supply the frames that a slow camera does not.
                Some(fps) if !task.on_crops && fps > workload.camera_fps[task.camera] * 1.01 => {}
                // Crops come when they are found, so they have no beat to keep.
                Some(_) if task.on_crops => {}
                Some(fps) => worst_jitter = worst_jitter.max(measures.jitter_p99_ms.unwrap_or(0.0) / 1e3 * fps),
                None => faults += usize::from(measures.fps == 0.0 && workload.load() > 0.0),
            }
            faults += usize::from(outcome.missed[index] > 0);
        }
        Self { workload, badness: worst_jitter / JITTER_LIMIT + 2.0 * faults as f64 }
    }

    fn is_steady(&self) -> bool {
        self.badness <= 1.0
    }
}
