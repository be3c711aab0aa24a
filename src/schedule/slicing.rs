//! `slices = "auto"`: the fewest slices that keep every model steady, chosen in the simulator for
//! the rates that will really run. On a CPU, the background lane is tried before any cut.

use super::blocking::{blockings, mend_by_cutting, squeezes};
use super::cuts::CutTable;
use super::effort::{Budget, trial_duration};
use super::ids::{ModelId, TaskId};
use super::offsets::search_offsets;
use super::share::as_granted;
use super::simulator::{Scenario, simulate};
use super::workload::{CAPACITY, Lane, Policy, Seconds, Task, Workload};

/// The share of its period that a model's jitter may reach.
const JITTER_LIMIT: f64 = 0.25;
/// Below this, a cut costs about as much as the wait that it saves.
const MIN_TURN: Seconds = 0.002;
/// No turn may be in another's way even when the chip is this many times slower.
const HOT: f64 = 1.5;
/// A model with no rate needs this many turns to fit a gap on a hot chip, or much of the gap is wasted.
const TURNS_IN_A_GAP: f64 = 2.0;
/// What is running is left alone up to this unsteadiness, and gives way only to this share of its own.
const BEARABLE: f64 = 1.25;
const CLEARLY_STEADIER: f64 = 0.75;
/// Under overload, it also gives way to a steady choice that needs this share of its load.
const CLEARLY_LIGHTER: f64 = 0.97;

/// Sets the slices and the lane of the tasks that are uncut and `is_open`. Finding the cuts takes
/// time, so `find_cuts` is not called for a set that is steady without any.
pub fn choose_slices(workload: &mut Workload, is_open: impl Fn(TaskId) -> bool, find_cuts: impl FnOnce() -> CutTable) {
    if workload.policy != Policy::Paced {
        return;
    }
    let cuts = std::cell::LazyCell::new(|| find_cuts().open_ones());
    for device in workload.devices() {
        let mut search = Search::new(workload.on_device(device));
        if !search.best.is_steady() {
            search.try_the_background(&is_open);
        }
        if !search.best.is_steady() {
            search.cut(&cuts);
        }
        workload.copy_from(&search.best.workload, take_arrangement);
    }
}

/// Whether another choice of slices could be clearly better than this one.
pub fn is_worth_improving(running: &Workload) -> bool {
    let is_wanting = |device| {
        let trial = Prediction::of(running.on_device(device), &mut Budget::new());
        !trial.fits || trial.unsteadiness > BEARABLE
    };
    running.policy == Policy::Paced && running.devices().into_iter().any(is_wanting)
}

/// Takes over the slices and lanes of `other` on each device where they are clearly better. Building
/// takes minutes, so a slight gain is not worth it, and two choices must never take turns.
/// Returns whether any was.
pub fn improve_slices(running: &mut Workload, other: &Workload) -> bool {
    let mut is_improved = false;
    for device in running.devices() {
        let mut candidate = other.on_device(device);
        candidate.copy_from(running, |task, running| task.offset = running.offset);
        let [now, then] =
            [running.on_device(device), candidate].map(|workload| Prediction::of(workload, &mut Budget::new()));
        let is_steadier = now.unsteadiness > BEARABLE && then.unsteadiness < CLEARLY_STEADIER * now.unsteadiness;
        let is_lighter = !now.fits && then.is_steady() && then.workload.load() < CLEARLY_LIGHTER * now.workload.load();
        let is_better = if now.fits == then.fits { is_steadier || is_lighter } else { then.fits };
        if is_better {
            running.copy_from(&then.workload, take_arrangement);
            is_improved = true;
        }
    }
    is_improved
}

fn take_arrangement(task: &mut Task, chosen: &Task) {
    task.slices = chosen.slices.clone();
    task.lane = chosen.lane;
}

/// The search on one device.
struct Search {
    best: Prediction,
    budget: Budget,
    /// Offsets matter less than slices, so they must not use up the search.
    offset_budget: Budget,
}

impl Search {
    fn new(mut workload: Workload) -> Self {
        let mut budget = Budget::new();
        let mut offset_budget = Budget::new();
        search_offsets(&mut workload, &|_| false, &mut offset_budget);
        Self { best: Prediction::of(workload, &mut budget), budget, offset_budget }
    }

    /// Where nothing is enough, more engines must buy a clear gain.
    fn consider(&mut self, mut workload: Workload) {
        if !self.offset_budget.is_spent() {
            search_offsets(&mut workload, &|_| false, &mut self.offset_budget);
        }
        let trial = Prediction::of(workload, &mut self.budget);
        let best = &self.best;
        let is_steadier = trial.is_steady() || trial.unsteadiness < 0.9 * best.unsteadiness;
        if if trial.fits == best.fits { is_steadier } else { trial.fits } {
            self.best = trial;
        }
    }

    /// One task of each engine.
    fn engines(&self) -> Vec<Task> {
        self.best.workload.models().map(|tasks| tasks[0].clone()).collect()
    }

    /// The kernel interrupts a thread anywhere, and for nothing: that is finer than any slice.
    fn try_the_background(&mut self, is_open: &impl Fn(TaskId) -> bool) {
        let mut engines = self.engines();
        if !engines.iter().all(|task| task.is_on_cpu) {
            return;
        }
        engines.retain(|task| task.lane == Lane::Shared);
        engines.sort_by(|a, b| b.longest_turn().total_cmp(&a.longest_turn()));
        // The shortest is what the others make way for.
        engines.pop();
        let mut candidate = self.best.workload.clone();
        for engine in engines.iter().filter(|task| is_open(task.id)) {
            if self.best.is_steady() || self.budget.is_spent() {
                return;
            }
            for task in candidate.tasks_of_mut(engine.id.model) {
                task.lane = Lane::Background;
            }
            self.consider(candidate.clone());
        }
    }

    fn cut(&mut self, cuts: &CutTable) {
        let mut candidate = self.best.workload.clone();
        mend_by_cutting(&mut candidate, cuts);
        if slice_counts(&candidate) != slice_counts(&self.best.workload) {
            self.consider(candidate.clone());
        }

        // Shorten the longest turns of all models together, until that is enough.
        let mut limit = candidate.tasks.iter().map(Task::longest_turn).fold(0.0, f64::max);
        while !self.best.is_steady() && limit > MIN_TURN && !self.budget.is_spent() {
            limit *= 0.85;
            let before = slice_counts(&candidate);
            let blockers = possible_blockers(&candidate);
            for engine in self.engines().into_iter().filter(|engine| blockers.contains(&engine.id.model)) {
                let current = candidate.task(engine.id).map_or(1, |task| task.slices.len());
                if let Some(count) = cuts.of(engine.id).and_then(|cuts| cuts.min_count_within(limit, current)) {
                    let mut finer = candidate.clone();
                    cuts.cut(&mut finer, engine.id, count);
                    if !self.best.fits || finer.within_cameras().load() <= CAPACITY {
                        candidate = finer;
                    }
                }
            }
            if slice_counts(&candidate) != before {
                self.consider(candidate.clone());
            }
        }
        for engine in self.engines() {
            self.take_back_cuts(&engine, cuts);
        }
    }

    /// Takes the fewest slices that are as good, but engines that are built before any that are not.
    fn take_back_cuts(&mut self, engine: &Task, cuts: &CutTable) {
        let Some(own) = cuts.of(engine.id) else { return };
        let chosen = engine.slices.len();
        if chosen < 2 {
            return;
        }
        let built = own.built.iter().copied().filter(|count| *count <= 2 * chosen);
        let acceptable = self.best.unsteadiness.max(1.0);
        for count in built.chain(1..chosen) {
            if count == chosen || self.budget.is_spent() {
                return;
            }
            let mut other = self.best.workload.clone();
            // What the analysis rules out needs no simulation.
            if !cuts.cut(&mut other, engine.id, count) || tightness_when_hot(&other) > acceptable {
                continue;
            }
            let trial = Prediction::of(other, &mut self.budget);
            if trial.unsteadiness <= acceptable && trial.fits >= self.best.fits {
                self.best = trial;
                return;
            }
        }
    }
}

/// The models beside which a faster one runs, on a cool chip or a hot one. Cutting any other helps nobody.
fn possible_blockers(workload: &Workload) -> Vec<ModelId> {
    let granted = [as_granted(workload), as_granted(&workload.with_costs_times(HOT))];
    let mut blockers = Vec::new();
    for workload in &granted {
        // No cut lets a task of its own engine in.
        let is_beside_faster = |id: &TaskId| {
            let own_fps = workload.task(*id).and_then(|task| task.fps);
            workload.tasks.iter().any(|other| !other.id.shares_engine_with(*id) && other.fps > own_fps)
        };
        let tasks = squeezes(workload).into_iter().map(|squeeze| squeeze.blocker);
        blockers.extend(tasks.filter(is_beside_faster).map(|task| task.model));
    }
    blockers
}

fn slice_counts(workload: &Workload) -> Vec<usize> {
    workload.tasks.iter().map(|task| task.slices.len()).collect()
}

/// The largest ratio of a turn to the room for it, on a hot chip, at the rates that would be granted then.
fn tightness_when_hot(workload: &Workload) -> f64 {
    const HOPELESS: f64 = 50.0;
    let hot = as_granted(&workload.with_costs_times(HOT));
    let ratios = squeezes(&hot).into_iter().map(|squeeze| {
        let has_rate = hot.task(squeeze.blocker).is_some_and(|task| task.fps.is_some());
        let needed = if has_rate { squeeze.turn } else { TURNS_IN_A_GAP * squeeze.turn };
        needed / squeeze.room.max(needed / HOPELESS)
    });
    ratios.fold(0.0, f64::max)
}

struct Prediction {
    workload: Workload,
    /// The device has the time for the asked rates, and no turn is in another's way.
    fits: bool,
    /// At most 1 when every model gets the rate that it is granted, within the jitter limit if that
    /// is the rate it asked for, and no turn would be in another's way on a hot chip.
    unsteadiness: f64,
}

impl Prediction {
    fn of(workload: Workload, budget: &mut Budget) -> Self {
        let asked = workload.within_cameras();
        let granted = as_granted(&workload);
        let duration = trial_duration(&granted, 10.0, 20.0);
        budget.spend(&workload, duration);
        let outcome = simulate(&workload, &Scenario::typical(duration));
        let blockings = blockings(&granted).len();
        let mut faults = blockings;
        let mut worst_jitter = 0.0_f64;
        for (task, granted) in workload.tasks.iter().zip(&granted.tasks) {
            let measures = outcome.measures(task.id);
            let is_faulty = match granted.fps {
                // Crops come when they are found, so they have no beat to keep; nor has a lowered
                // model, or one whose camera is too slow.
                Some(fps) if task.id.input.is_queue() || task.fps != Some(fps) => {
                    outcome.missed(task.id) as f64 > 1.0 + 0.01 * fps * duration
                }
                Some(fps) => {
                    worst_jitter = worst_jitter.max(measures.jitter_p99_ms.unwrap_or(0.0) / 1e3 * fps);
                    outcome.missed(task.id) > 0
                }
                None => measures.fps == 0.0 && workload.load() > 0.0,
            };
            if is_faulty {
                faults += 1;
            }
        }
        let unsteadiness = (worst_jitter / JITTER_LIMIT).max(tightness_when_hot(&workload)) + 2.0 * faults as f64;
        Self { fits: asked.load() <= CAPACITY && blockings == 0, unsteadiness, workload }
    }

    fn is_steady(&self) -> bool {
        self.unsteadiness <= 1.0
    }
}
