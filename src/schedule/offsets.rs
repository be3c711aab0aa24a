//! Start offsets that keep short jobs from waiting (rule 9), found by trying them in the simulator.

use super::simulator::{Conditions, simulate};
use super::workload::{CAPACITY, Policy, Task, Workload};

/// These two bound the search for large sets.
const MOST_TASKS_MOVED: usize = 12;
const MOST_OFFSETS_TRIED: usize = 6;

pub fn choose_offsets(workload: &mut Workload) {
    for (indices, mut own) in workload.by_device() {
        offset_one_device(&mut own);
        for (index, task) in indices.into_iter().zip(own.tasks) {
            workload.tasks[index].offset = task.offset;
        }
    }
    // A model's copies tick in rotation, so that together they keep its beat.
    for task in 0..workload.tasks.len() {
        let (Some(first), Some(period)) = (workload.tasks[task].copy_of, workload.tasks[task].period()) else {
            continue;
        };
        let (earlier, all) = (workload.copies(task).filter(|copy| *copy < task).count(), workload.copies(task).count());
        workload.tasks[task].offset = workload.tasks[first].offset + period * earlier as f64 / all as f64;
    }
}

fn offset_one_device(workload: &mut Workload) {
    for task in &mut workload.tasks {
        task.offset = 0.0;
    }
    let tasks = &workload.tasks;
    let mut movable: Vec<usize> =
        (0..tasks.len()).filter(|&task| tasks[task].fps.is_some() && !tasks[task].express).collect();
    // Lowered rates keep no phase to each other.
    if workload.policy != Policy::Paced || movable.len() < 2 || workload.load() > CAPACITY {
        return;
    }
    movable.sort_by(|&a, &b| tasks[b].load().total_cmp(&tasks[a].load()));
    movable.truncate(MOST_TASKS_MOVED);

    let mut best = unsteadiness(workload);
    for task in movable {
        // Whole frames, so that its tick still comes just after one.
        let camera_fps = workload.camera_fps[workload.tasks[task].camera];
        let frames = (camera_fps * workload.tasks[task].period().unwrap_or(0.0)).round() as usize;
        for frame in (1..frames).step_by(frames.div_ceil(MOST_OFFSETS_TRIED).max(1)) {
            let previous = std::mem::replace(&mut workload.tasks[task].offset, frame as f64 / camera_fps);
            match unsteadiness(workload) {
                tried if tried < 0.98 * best => best = tried,
                _ => workload.tasks[task].offset = previous,
            }
        }
    }
}

/// Mostly jitter, which counts for more the shorter a model's period and its job. Latency settles
/// ties, and a missed turn outweighs both.
fn unsteadiness(workload: &Workload) -> f64 {
    let outcome = simulate(workload, &Conditions::typical(workload.time_for(4.0, 3.0, 20.0)));
    let of_task = |(index, task): (usize, &Task)| {
        let measures = outcome.measures(index);
        let [jitter, latency] = [measures.jitter_p99_ms, measures.latency_p99_ms].map(|ms| ms.unwrap_or(0.0) / 1e3);
        (jitter * jitter / task.cost() + 0.002 * latency) * task.fps.unwrap_or(0.0) + outcome.missed[index] as f64
    };
    workload.tasks.iter().enumerate().map(of_task).sum()
}
