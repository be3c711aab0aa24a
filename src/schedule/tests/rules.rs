//! Single rules, mostly by driving the state machine by hand.

use super::*;

fn scheduler<const N: usize>(camera_fps: f64, tasks: [Task; N]) -> (Scheduler, [TaskId; N]) {
    let workload = workload(Policy::Paced, camera_fps, tasks);
    (Scheduler::new(&workload), ids(&workload))
}

#[test]
fn priority_where_there_is_room_then_deadline_then_cost_decide() {
    let (mut scheduler, ids) =
        scheduler(30.0, [task(5.0, 10.0), task(2.0, 10.0), high(task(9.0, 10.0)), task(9.0, 30.0)]);
    scheduler.handle_frame(CAMERA, 0, 0.0);
    let mut order = Vec::new();
    while let Some(turn) = scheduler.poll_turn(0.001) {
        assert_eq!(scheduler.poll_turn(0.001), None, "one turn at a time");
        scheduler.handle_turn_end(turn.task, 0.005, 0.001);
        order.push(turn.task);
    }
    assert_eq!(order, [2, 3, 1, 0].map(|index| ids[index]), "the priority goes first, as the deadline leaves it room");
}

#[test]
fn a_late_turn_leaves_the_newest_frame_to_the_next() {
    let (mut scheduler, [id]) = scheduler(30.0, [task(1.0, 30.0)]);
    scheduler.handle_frame(CAMERA, 0, 0.0);
    scheduler.handle_frame(CAMERA, 1, 0.0333);
    assert_eq!(scheduler.poll_turn(0.0334).unwrap().frame, 0);
    scheduler.handle_turn_end(id, 0.001, 0.0344);
    assert_eq!(scheduler.poll_turn(0.0344).unwrap().frame, 1);
}

#[test]
fn a_stall_is_followed_by_one_turn_not_a_burst() {
    let (mut scheduler, [id]) = scheduler(30.0, [task(1.0, 10.0)]);
    scheduler.handle_frame(CAMERA, 0, 0.0);
    scheduler.poll_turn(0.001).unwrap();
    for frame in 1..=90 {
        scheduler.handle_frame(CAMERA, frame, frame as f64 / 30.0);
    }
    scheduler.handle_turn_end(id, 3.0, 3.01);
    assert_eq!(scheduler.poll_turn(3.01).unwrap().frame, 90);
    scheduler.handle_turn_end(id, 0.001, 3.011);
    scheduler.handle_frame(CAMERA, 91, 3.034);
    assert_eq!(scheduler.poll_turn(3.035), None);
    assert_eq!(scheduler.accounts()[0].counts.missed, 29);
    assert!(scheduler.poll_rate_change().is_none(), "one slow turn is no overload");
}

#[test]
fn round_robin_gives_weight_turns_in_the_order_of_the_file() {
    let tasks = vec![Task { weight: Some(2.0), ..task(40.0, None) }, task(50.0, None), task(40.0, 0.1)];
    let workload = workload(Policy::RoundRobin, 30.0, tasks);
    let outcome = simulate(&workload, &Scenario::typical(1.0));
    let order: Vec<TaskId> = outcome.turns.iter().map(|record| record.turn.task).take(10).collect();
    assert_eq!(order, [0, 0, 1, 2, 0, 0, 1, 0, 0, 1].map(|index| workload.tasks[index].id));
}

#[test]
fn free_overlaps_turns_and_keeps_to_fps() {
    let workload = Workload { policy: Policy::Free, ..paced([task(50.0, 10.0), task(20.0, 10.0)]) };
    let outcome = simulate(&workload, &Scenario::typical(20.0));
    assert!(outcome.turns.windows(2).any(|pair| pair[1].start < pair[0].end));
    assert_rates_hold(&workload, &outcome);
}

#[test]
fn models_without_a_rate_share_the_gaps_and_delay_nobody() {
    let workload = paced([task(20.0, 10.0), task(30.0, None), task(12.0, None)]);
    let outcome = simulate(&workload, &Scenario::typical(60.0));
    assert_rates_hold(&workload, &outcome);
    assert!(outcome.measures(workload.tasks[0].id).jitter_p99_ms.unwrap() < 2.5);
    assert!(outcome.measures(workload.tasks[1].id).fps >= 9.9 && outcome.measures(workload.tasks[2].id).fps >= 9.9);
}

#[test]
fn ticks_follow_a_camera_that_is_not_quite_on_its_rate() {
    let workload = paced([task(5.0, 30.0)]);
    let outcome = simulate(
        &workload,
        &Scenario { quirks: vec![Quirks { speed: 0.999, ..Quirks::default() }], ..Scenario::typical(600.0) },
    );
    assert!(outcome.turns.windows(2).all(|pair| pair[1].turn.frame == pair[0].turn.frame + 1));
    assert!(outcome.measures(workload.tasks[0].id).latency_p99_ms.unwrap() < 7.5);
}

#[test]
fn a_rate_above_the_camera_s_is_no_overload() {
    let workload = paced([task(20.0, 100.0), task(20.0, 10.0)]);
    let outcome = simulate(&workload, &Scenario::typical(30.0));
    assert!(outcome.rate_changes.is_empty());
    assert!((outcome.measures(workload.tasks[1].id).fps - 10.0).abs() < 0.05);
}

#[test]
fn frames_that_no_model_will_use_are_skipped_at_no_cost_in_latency() {
    let workload = paced([task(20.0, 5.0)]);
    let outcome = simulate(&workload, &Scenario::typical(98.0));
    assert_rates_hold(&workload, &outcome);
    assert!(outcome.skipped_frames > 2400, "{} of 3000, where 2500 are not used", outcome.skipped_frames);
    assert!(outcome.measures(workload.tasks[0].id).latency_p99_ms.unwrap() < 23.0);
}

#[test]
fn a_camera_that_is_lost_disturbs_no_model_on_another() {
    let tasks = vec![task(5.0, 30.0), on_camera(1, task(20.0, 10.0))];
    let workload = paced(tasks);
    let outcome = simulate(&workload, &Scenario { outage: Some((CAMERA, 20.0..40.3)), ..Scenario::typical(60.0) });
    let (lost, other) = (outcome.measures(workload.tasks[0].id), outcome.measures(workload.tasks[1].id));
    assert!(
        lost.worst_second() == 0
            && lost.per_second[40..].iter().all(|count| *count >= 29)
            && workload.tasks.iter().all(|task| outcome.missed(task.id) == 0)
    );
    assert!((other.fps - 10.0).abs() < 0.01 && other.jitter_p99_ms.unwrap() < 2.5, "{other:?}");
}

#[test]
fn a_late_frame_is_not_lost_to_a_model_that_takes_every_frame() {
    let workload = paced_at(10.0, [task(20.0, 10.0)]);
    let outcome = simulate(
        &workload,
        &Scenario { quirks: vec![Quirks { jitter: 0.09, ..Quirks::default() }], ..Scenario::typical(100.0) },
    );
    assert!((outcome.measures(workload.tasks[0].id).fps - 10.0).abs() < 0.02);
}

#[test]
fn one_very_late_frame_still_gets_its_turn() {
    let (mut scheduler, [id]) = scheduler(10.0, [task(1.0, 10.0)]);
    for (frame, at) in [(0, 0.0), (1, 0.1), (2, 0.28)] {
        scheduler.handle_frame(CAMERA, frame, at);
        assert_eq!(scheduler.poll_turn(at + 0.002).map(|turn| turn.frame), Some(frame));
        scheduler.handle_turn_end(id, 0.001, at + 0.003);
    }
}

#[test]
fn a_priority_does_not_go_first_where_that_would_cost_a_promised_turn() {
    let (mut scheduler, [fast, _]) = scheduler(30.0, [task(9.0, 30.0), high(task(24.0, 10.0))]);
    scheduler.handle_frame(CAMERA, 0, 0.0);
    assert_eq!(scheduler.poll_turn(0.001).unwrap().task, fast);
}

#[test]
fn a_frame_expires() {
    let (mut scheduler, [id]) = scheduler(30.0, [task(1.0, 10.0)]);
    scheduler.handle_pause(id, true, 0.0);
    scheduler.handle_frame(CAMERA, 0, 0.0);
    scheduler.handle_pause(id, false, 11.0);
    assert_eq!((scheduler.poll_turn(11.11), scheduler.oldest_frame(CAMERA)), (None, None));
    scheduler.handle_frame(CAMERA, 330, 11.12);
    assert_eq!(scheduler.poll_turn(11.12).unwrap().frame, 330);
}

#[test]
fn a_lost_camera_gives_its_time_to_the_others() {
    let workload = paced([task(80.0, 10.0), on_camera(1, task(80.0, 10.0))]);
    let outcome = simulate(&workload, &Scenario { outage: Some((CAMERA, 10.0..60.0)), ..Scenario::typical(40.0) });
    assert!((measure(&[(outcome.results(workload.tasks[1].id), 13.0, 42.0)], None).fps - 10.0).abs() < 0.01);
}
