//! Start offsets that keep short jobs from waiting (rule 9), found by trying them in the simulator.

use super::effort::{Budget, trial_duration};
use super::ids::{ModelId, TaskId};
use super::simulator::{Scenario, simulate};
use super::workload::{CAPACITY, Lane, Policy, Task, Workload};

/// These two bound the search for large sets.
const MAX_MODELS_MOVED: usize = 12;
const MAX_OFFSETS_TRIED: usize = 6;

/// Spaces a model's tasks evenly over a period, from the offset of its first. Its copies thereby
/// keep one beat together, and its cameras do not all ask for the engine at once.
pub fn spread(workload: &mut Workload, model: ModelId) {
    let mut tasks: Vec<&mut Task> = workload.tasks_of_mut(model).filter(|task| !task.id.is_for_clients()).collect();
    let count = tasks.len() as f64;
    let start = tasks.first().map_or(0.0, |first| first.offset);
    for (place, task) in tasks.iter_mut().enumerate() {
        task.offset = start + task.period().unwrap_or(0.0) * place as f64 / count;
    }
}

/// Sets the offset of every task but those that `is_running`, whose ticks must stay where they are.
pub fn choose_offsets(workload: &mut Workload, is_running: impl Fn(TaskId) -> bool) {
    search_offsets(workload, &is_running, &mut Budget::new());
}

pub fn search_offsets(workload: &mut Workload, is_running: &dyn Fn(TaskId) -> bool, budget: &mut Budget) {
    let before = workload.clone();
    for task in &mut workload.tasks {
        task.offset = 0.0;
    }
    for tasks in before.models() {
        spread(workload, tasks[0].id.model);
    }
    workload.copy_from(&before, |task, before| {
        if is_running(task.id) {
            task.offset = before.offset;
        }
    });
    let rated = workload.tasks.iter().filter(|task| task.fps.is_some() && task.lane != Lane::Express);
    // Lowered rates keep no phase to each other.
    if workload.policy != Policy::Paced || rated.count() < 2 || workload.within_cameras().load() > CAPACITY {
        return;
    }

    let is_movable = |task: &&Task| {
        !is_running(task.id) && task.fps.is_some() && task.lane != Lane::Express && !task.id.is_for_clients()
    };
    let mut movable: Vec<&Task> = before.models().filter_map(|tasks| tasks.iter().find(is_movable)).collect();
    movable.sort_by(|a, b| b.load().total_cmp(&a.load()));
    movable.truncate(MAX_MODELS_MOVED);
    let mut best = None;
    for first in movable {
        // Whole frames, so that its tick still comes just after one.
        let Some(camera_fps) = workload.camera_of(first.id).map(|camera| camera.fps) else { continue };
        let frames = (camera_fps * first.period().unwrap_or(0.0)).round() as usize;
        let unmoved = workload.clone();
        for frame in (1..frames).step_by(frames.div_ceil(MAX_OFFSETS_TRIED).max(1)) {
            if budget.is_spent() {
                return;
            }
            let best = best.get_or_insert_with(|| unsteadiness(workload, budget));
            let mut moved = unmoved.clone();
            for task in moved.tasks_of_mut(first.id.model).filter(|task| !is_running(task.id)) {
                task.offset += frame as f64 / camera_fps;
            }
            let tried = unsteadiness(&moved, budget);
            if tried < 0.98 * *best {
                *best = tried;
                *workload = moved;
            }
        }
    }
}

/// Mostly jitter, which counts for more the shorter a model's period and its job. Latency settles
/// ties, and a missed turn outweighs both.
fn unsteadiness(workload: &Workload, budget: &mut Budget) -> f64 {
    let duration = trial_duration(workload, 4.0, 3.0).min(20.0);
    budget.spend(workload, duration);
    let outcome = simulate(workload, &Scenario::typical(duration));
    let of_task = |task: &Task| {
        let measures = outcome.measures(task.id);
        let [jitter, latency] = [measures.jitter_p99_ms, measures.latency_p99_ms].map(|ms| ms.unwrap_or(0.0) / 1e3);
        (jitter * jitter / task.cost() + 0.002 * latency) * task.fps.unwrap_or(0.0) + outcome.missed(task.id) as f64
    };
    workload.tasks.iter().map(of_task).sum()
}
