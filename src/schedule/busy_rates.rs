//! The rates that lent time would give, from the simulator.

use std::collections::BTreeMap;

use super::effort::trial_duration;
use super::ids::{CameraId, TaskId, TaskInput};
use super::lending::Busy;
use super::simulator::{BusySpan, Outcome, Scenario, simulate};
use super::workload::{Task, Workload};

/// What one model gets on one camera, with all its copies, while something happens in every one of its tiles.
#[derive(Clone, Copy, Debug)]
pub struct BusyRates {
    pub max_fps: f64,
    /// The other cameras are quiet.
    pub one_busy_fps: f64,
    pub all_busy_fps: f64,
}

/// Returns the rates of each task that has a `max_fps`.
pub fn busy_rates(workload: &Workload) -> BTreeMap<TaskId, BusyRates> {
    let borrowers: Vec<&Task> = workload.tasks.iter().filter(|task| task.max_fps.is_some()).collect();
    if borrowers.is_empty() {
        return BTreeMap::new();
    }
    let all_busy = simulate_busy(workload, workload.cameras.keys().copied());
    // Cameras that have the same work would give the same figures, so only the first of them is simulated.
    let mut one_busy: Vec<(CameraId, Outcome)> = Vec::new();
    let mut rates = BTreeMap::new();
    for task in borrowers {
        let Some((camera, max_fps)) = task.id.input.camera().zip(task.max_fps) else { continue };
        let place =
            one_busy.iter().position(|(other, _)| have_same_work(workload, camera, *other)).unwrap_or_else(|| {
                one_busy.push((camera, simulate_busy(workload, [camera].into_iter())));
                one_busy.len() - 1
            });
        let (simulated, outcome) = &one_busy[place];
        let one_busy_fps = outcome.measures(TaskId { input: TaskInput::Camera(*simulated), ..task.id }).fps;
        rates.insert(task.id, BusyRates { max_fps, one_busy_fps, all_busy_fps: all_busy.measures(task.id).fps });
    }
    rates
}

fn simulate_busy(workload: &Workload, cameras: impl Iterator<Item = CameraId>) -> Outcome {
    let busy = cameras.map(|camera| BusySpan { camera, span: 0.0..f64::INFINITY, busy: Busy::Objects }).collect();
    simulate(workload, &Scenario { busy, ..Scenario::typical(trial_duration(workload, 2.0, 20.0)) })
}

fn have_same_work(workload: &Workload, camera: CameraId, other: CameraId) -> bool {
    let work_on = |camera| {
        let tasks = workload.tasks.iter().filter(move |task| task.id.input.camera() == Some(camera));
        tasks.map(|task| (task.id.model, task.fps, task.max_fps, task.tiles))
    };
    workload.cameras[&camera].fps == workload.cameras[&other].fps && work_on(camera).eq(work_on(other))
}
