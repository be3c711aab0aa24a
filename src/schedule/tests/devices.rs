//! Several devices, copies and cascades.

use super::*;

fn copies(model: Task, count: usize) -> Vec<Task> {
    let fps = model.fps.map(|fps| fps / count as f64);
    (0..count).map(|device| on_device(device, Task { fps, ..model.clone() })).collect()
}

fn run(tasks: Vec<Task>, camera_fps: f64) -> (Workload, Outcome) {
    let workload = paced_at(camera_fps, tasks);
    let outcome = simulate(&workload, &Scenario::typical(60.0));
    (workload, outcome)
}

#[test]
fn four_copies_give_nearly_four_times_the_rate_and_never_take_the_same_frame() {
    let [one, four] = [1, 4].map(|count| run(copies(task(50.0, None), count), 120.0));
    let fps = |(workload, outcome): &(Workload, Outcome)| outcome.measures(workload.tasks[0].id).fps;
    let gain = fps(&four) / fps(&one);
    assert!(gain >= 3.6, "{gain}");
    let mut turns = four.1.turns.clone();
    turns.sort_by(|a, b| a.start.total_cmp(&b.start));
    assert!(turns.windows(2).all(|pair| pair[0].turn.frame < pair[1].turn.frame));
}

#[test]
fn copies_keep_one_even_beat_at_a_rate_that_one_device_could_not_give() {
    let (workload, outcome) = run(copies(task(100.0, 30.0), 4), 30.0);
    assert!(verdict(&workload).fits());
    let measures = outcome.measures(workload.tasks[0].id);
    assert!((measures.fps - 30.0).abs() < 0.15 && measures.jitter_p99_ms < Some(12.0), "{measures:?}");
}

#[test]
fn an_overload_stays_on_its_device() {
    let (workload, outcome) = run(vec![task(200.0, 10.0), on_device(1, task(20.0, 30.0))], 30.0);
    assert!(outcome.granted_fps(workload.tasks[0].id) < Some(5.0));
    assert_eq!((outcome.granted_fps(workload.tasks[1].id), outcome.missed(workload.tasks[1].id)), (Some(30.0), 0));
    assert!(verdict(&workload).advice[0].starts_with("on GPU 0, the models need"));
}

#[test]
fn a_crowd_of_crops_gets_its_budget_and_no_more() {
    let cascade = on_crops(task(4.0, 60.0));
    let workload = auto_sliced(paced([task(20.0, 10.0), task(8.0, 30.0), cascade]));
    assert!(verdict(&workload).fits());
    assert_rates_hold(&workload, &simulate(&workload, &Scenario::typical(60.0)));
}

#[test]
fn a_budget_that_does_not_fit_is_what_gives_way() {
    let (workload, outcome) = run(vec![task(20.0, 10.0), on_crops(task(20.0, 100.0))], 30.0);
    assert!(
        (outcome.measures(workload.tasks[0].id).fps - 10.0).abs() < 0.05
            && outcome.granted_fps(workload.tasks[1].id) < Some(40.0)
    );
}

#[test]
fn one_engine_finishes_one_camera_s_result_before_it_begins_another_s_under_any_policy() {
    for (_, policy) in Policy::NAMES {
        let detector = sliced(task(30.0, 8.0), 4);
        let tasks: Vec<Task> =
            (0..3).map(|camera| on_camera(camera, detector.clone())).chain([task(4.0, 30.0)]).collect();
        let workload = workload(policy, 30.0, tasks);
        let outcome = simulate(&workload, &Scenario::typical(20.0));
        let turns: Vec<_> = outcome.turns.iter().filter(|record| record.turn.task.model == detector.id.model).collect();
        assert!(turns.len() > 1800 && turns.windows(2).all(|pair| pair[0].end <= pair[1].start), "{policy:?}");
        assert!(
            turns.chunks_exact(4).all(|result| result.iter().all(|record| record.turn.task == result[0].turn.task)),
            "{policy:?}"
        );
    }
}
