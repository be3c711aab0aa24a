//! The scheduler on the virtual clock.

mod changes;
mod devices;
mod planning;
mod properties;
mod rules;
mod targets;

use super::*;

fn task(ms: f64, fps: impl Into<Option<f64>>) -> Task {
    Task { name: format!("m{ms}"), fps: fps.into(), slices: vec![ms / 1e3], ..Task::default() }
}

fn sliced(task: Task, count: usize) -> Task {
    Task { slices: Cuts::even(task.slices[0]).costs(count).unwrap().to_vec(), ..task }
}

fn paced(tasks: impl Into<Vec<Task>>) -> Workload {
    let tasks = tasks.into();
    let cameras = tasks.iter().map(|task| task.camera + 1).max().unwrap();
    let mut workload = Workload { policy: Policy::Paced, tasks, camera_fps: vec![30.0; cameras] };
    choose_offsets(&mut workload);
    workload
}

fn even_cuts(workload: &Workload) -> Vec<Cuts> {
    workload.tasks.iter().map(|task| Cuts::even(task.inference_time())).collect()
}

fn auto_sliced(mut workload: Workload) -> Workload {
    let cuts = even_cuts(&workload);
    choose_slices(&mut workload, |task| cuts[task].clone());
    workload
}

/// The promise made to every admitted set.
fn assert_rates_hold(workload: &Workload, outcome: &Outcome) {
    for (index, task) in workload.tasks.iter().enumerate() {
        let Some(fps) = task.fps else { continue };
        let measures = outcome.measures(index);
        assert_eq!(outcome.missed[index], 0, "task {index} of {workload:?}");
        assert!((measures.fps / fps - 1.0).abs() <= 0.005, "task {index} ran at {} in {workload:?}", measures.fps);
        assert!(f64::from(measures.worst_second()) >= fps.floor() - 1.0, "task {index} of {workload:?}");
    }
}
