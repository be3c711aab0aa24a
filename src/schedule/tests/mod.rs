//! The scheduler on the virtual clock.

mod cameras;
mod catching_up;
mod changes;
mod clients;
mod devices;
mod lending;
mod overload;
mod planning;
mod properties;
mod rules;
mod targets;
mod tiles;

use std::cell::Cell;

use super::simulator::Quirks;
use super::*;

const CAMERA: CameraId = CameraId(0);

/// A model of its own, on the first camera and device.
fn task(ms: f64, fps: impl Into<Option<f64>>) -> Task {
    thread_local!(static MADE: Cell<u64> = const { Cell::new(0) });
    let id = TaskId { model: ModelId(MADE.replace(MADE.get() + 1)), ..TaskId::default() };
    Task { id, name: format!("m{ms}"), fps: fps.into(), slices: vec![ms / 1e3], ..Task::default() }
}

fn on_camera(camera: u64, task: Task) -> Task {
    Task { id: TaskId { input: TaskInput::Camera(CameraId(camera)), ..task.id }, ..task }
}

fn on_crops(task: Task) -> Task {
    Task { id: TaskId { input: TaskInput::Crops(CAMERA), ..task.id }, ..task }
}

fn on_device(device: usize, task: Task) -> Task {
    Task { id: TaskId { device, ..task.id }, ..task }
}

fn high(task: Task) -> Task {
    Task { priority: Priority::High, ..task }
}

fn sliced(task: Task, count: usize) -> Task {
    Task { slices: Cuts::even(task.slices[0]).costs(count).unwrap().to_vec(), ..task }
}

/// With no offsets.
fn workload(policy: Policy, camera_fps: f64, tasks: impl Into<Vec<Task>>) -> Workload {
    let tasks = tasks.into();
    let camera =
        |task: &Task| Some((task.id.input.camera()?, Camera { name: "c".into(), fps: camera_fps, on_demand: false }));
    Workload { policy, cameras: tasks.iter().filter_map(camera).collect(), tasks }
}

fn paced_at(camera_fps: f64, tasks: impl Into<Vec<Task>>) -> Workload {
    let mut workload = workload(Policy::Paced, camera_fps, tasks);
    choose_offsets(&mut workload, |_| false);
    workload
}

fn paced(tasks: impl Into<Vec<Task>>) -> Workload {
    paced_at(30.0, tasks)
}

fn ids<const N: usize>(workload: &Workload) -> [TaskId; N] {
    std::array::from_fn(|index| workload.tasks[index].id)
}

/// As if no task had been cut, and any could be cut anywhere.
fn even_cuts(workload: &Workload) -> CutTable {
    let mut table = CutTable::default();
    for task in &workload.tasks {
        table.insert(task.id, Cuts::even(task.slices[0] * task.slices.len() as f64));
    }
    table
}

fn verdict(workload: &Workload) -> Verdict {
    admit(workload, || even_cuts(workload))
}

fn auto_sliced(mut workload: Workload) -> Workload {
    let cuts = even_cuts(&workload);
    choose_slices(&mut workload, |_| true, || cuts);
    choose_offsets(&mut workload, |_| false);
    workload
}

fn seeds(duration: Seconds) -> impl Iterator<Item = Scenario> {
    (1..=5).map(move |seed| Scenario { seed, is_watched: true, ..Scenario::typical(duration) })
}

/// The share of the time after the warm-up that went into turns.
fn busy(outcome: &Outcome) -> f64 {
    let turns = outcome.turns.iter().filter(|record| record.start >= WARM_UP);
    turns.map(|record| record.end - record.start).sum::<f64>() / (outcome.duration - WARM_UP)
}

/// When the task was said to be short, and why; `None` is that its rate was met again.
fn news_of(outcome: &Outcome, task: TaskId) -> Vec<(Seconds, Option<Cause>)> {
    let its = outcome
        .rate_news
        .iter()
        .filter(|(_, news)| news.account.model == task.model && news.account.input == task.input);
    its.map(|(at, news)| (*at, news.cause)).collect()
}

/// The promise made to every admitted set.
fn assert_rates_hold(workload: &Workload, outcome: &Outcome) {
    for Task { id, .. } in &workload.tasks {
        let Some(fps) = workload.fps_with_copies(*id) else { continue };
        let measures = outcome.measures(*id);
        assert_eq!(outcome.missed(*id), 0, "{id:?} of {workload:?}");
        assert!((measures.fps / fps - 1.0).abs() <= 0.005, "{id:?} ran at {} in {workload:?}", measures.fps);
        assert!(f64::from(measures.worst_second()) >= fps.floor() - 1.0, "{id:?} of {workload:?}");
        assert_eq!(news_of(outcome, *id), [], "{id:?} of {workload:?}");
    }
}
