//! Several devices, copies and cascades.

use super::*;

fn copies(model: Task, count: usize) -> Vec<Task> {
    let fps = model.fps.map(|fps| fps / count as f64);
    (0..count).map(|device| Task { device, copy_of: (device > 0).then_some(0), fps, ..model.clone() }).collect()
}

fn run(tasks: Vec<Task>, camera_fps: f64) -> (Workload, Outcome) {
    let mut workload = Workload { policy: Policy::Paced, tasks, camera_fps: vec![camera_fps] };
    choose_offsets(&mut workload);
    let outcome = simulate(&workload, &Conditions::typical(60.0));
    (workload, outcome)
}

#[test]
fn four_copies_give_nearly_four_times_the_rate_and_never_take_the_same_frame() {
    let [one, four] = [1, 4].map(|count| run(copies(task(50.0, None), count), 120.0).1);
    let gain = four.combined_measures(0..4).fps / one.measures(0).fps;
    assert!(gain >= 3.6, "{gain}");
    let mut turns = four.turns.clone();
    turns.sort_by(|a, b| a.start.total_cmp(&b.start));
    assert!(turns.windows(2).all(|pair| pair[0].turn.frame < pair[1].turn.frame));
}

#[test]
fn copies_keep_one_even_beat_at_a_rate_that_one_device_could_not_give() {
    let (workload, outcome) = run(copies(task(100.0, 30.0), 4), 30.0);
    assert!(admit(&workload, &even_cuts(&workload)).fits());
    let measures = outcome.combined_measures(0..4);
    assert!((measures.fps - 30.0).abs() < 0.15 && measures.jitter_p99_ms < Some(12.0), "{measures:?}");
}

#[test]
fn an_overload_stays_on_its_device() {
    let (workload, outcome) = run(vec![task(200.0, 10.0), Task { device: 1, ..task(20.0, 30.0) }], 30.0);
    assert!(outcome.granted_fps[0] < Some(5.0));
    assert_eq!((outcome.granted_fps[1], outcome.missed[1]), (Some(30.0), 0));
    assert!(admit(&workload, &even_cuts(&workload)).advice[0].starts_with("on GPU 0, the models need"));
}

#[test]
fn a_crowd_of_crops_gets_its_budget_and_no_more() {
    let cascade = Task { on_crops: true, ..task(4.0, 60.0) };
    let workload = auto_sliced(paced([task(20.0, 10.0), task(8.0, 30.0), cascade]));
    assert!(admit(&workload, &even_cuts(&workload)).fits());
    assert_rates_hold(&workload, &simulate(&workload, &Conditions::typical(60.0)));
}

#[test]
fn a_budget_that_does_not_fit_is_what_gives_way() {
    let (_, outcome) = run(vec![task(20.0, 10.0), Task { on_crops: true, ..task(20.0, 100.0) }], 30.0);
    assert!(
        (outcome.measures(0).fps - 10.0).abs() < 0.05 && outcome.granted_fps[1] < Some(40.0),
        "{:?}",
        outcome.granted_fps
    );
}
