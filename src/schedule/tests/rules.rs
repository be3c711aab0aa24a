//! Single rules, mostly by driving the state machine by hand.

use super::*;

fn scheduler(policy: Policy, tasks: impl Into<Vec<Task>>) -> Scheduler {
    Scheduler::new(&Workload { policy, tasks: tasks.into(), camera_fps: vec![30.0] })
}

#[test]
fn deadline_then_priority_then_cost_decide() {
    let high = Task { priority: Priority::High, ..task(9.0, 10.0) };
    let mut scheduler = scheduler(Policy::Paced, [task(5.0, 10.0), task(2.0, 10.0), high, task(9.0, 30.0)]);
    scheduler.handle_frame(0, 0, 0.0);
    let mut order = Vec::new();
    while let Some(turn) = scheduler.poll_turn(0.001) {
        assert_eq!(scheduler.poll_turn(0.001), None, "one turn at a time");
        scheduler.handle_turn_end(turn.task, 0.005, 0.001);
        order.push(turn.task);
    }
    assert_eq!(order, [3, 2, 1, 0]);
}

#[test]
fn a_late_turn_leaves_the_newest_frame_to_the_next() {
    let mut scheduler = scheduler(Policy::Paced, [task(1.0, 30.0)]);
    scheduler.handle_frame(0, 0, 0.0);
    scheduler.handle_frame(0, 1, 0.0333);
    assert_eq!(scheduler.poll_turn(0.0334).unwrap().frame, 0);
    scheduler.handle_turn_end(0, 0.001, 0.0344);
    assert_eq!(scheduler.poll_turn(0.0344).unwrap().frame, 1);
}

#[test]
fn a_stall_is_followed_by_one_turn_not_a_burst() {
    let mut scheduler = scheduler(Policy::Paced, [task(1.0, 10.0)]);
    scheduler.handle_frame(0, 0, 0.0);
    scheduler.poll_turn(0.001).unwrap();
    for frame in 1..=90 {
        scheduler.handle_frame(0, frame, frame as f64 / 30.0);
    }
    scheduler.handle_turn_end(0, 3.0, 3.01);
    assert_eq!(scheduler.poll_turn(3.01).unwrap().frame, 90);
    scheduler.handle_turn_end(0, 0.001, 3.011);
    scheduler.handle_frame(0, 91, 3.034);
    assert_eq!(scheduler.poll_turn(3.035), None);
    assert_eq!(scheduler.missed(0), 29);
    assert!(scheduler.poll_rate_change().is_none(), "one slow turn is no overload");
}

#[test]
fn round_robin_gives_weight_turns_in_the_order_of_the_file() {
    let tasks = vec![Task { weight: Some(2.0), ..task(40.0, None) }, task(50.0, None), task(40.0, 0.1)];
    let outcome = simulate(&Workload { policy: Policy::RoundRobin, ..paced(tasks) }, &Conditions::typical(1.0));
    let order: Vec<usize> = outcome.turns.iter().map(|record| record.turn.task).take(10).collect();
    assert_eq!(order, [0, 0, 1, 2, 0, 0, 1, 0, 0, 1]);
}

#[test]
fn free_overlaps_turns_and_keeps_to_fps() {
    let workload = Workload { policy: Policy::Free, ..paced([task(50.0, 10.0), task(20.0, 10.0)]) };
    let outcome = simulate(&workload, &Conditions::typical(20.0));
    assert!(outcome.turns.windows(2).any(|pair| pair[1].start < pair[0].end));
    assert_rates_hold(&workload, &outcome);
}

#[test]
fn models_without_a_rate_share_the_gaps_and_delay_nobody() {
    let workload = paced([task(20.0, 10.0), task(30.0, None), task(12.0, None)]);
    let outcome = simulate(&workload, &Conditions::typical(60.0));
    assert_rates_hold(&workload, &outcome);
    assert!(outcome.measures(0).jitter_p99_ms.unwrap() < 2.5);
    assert!(outcome.measures(1).fps >= 9.9 && outcome.measures(2).fps >= 9.9);
}

#[test]
fn ticks_follow_a_camera_that_is_not_quite_on_its_rate() {
    let workload = paced([task(5.0, 30.0)]);
    let outcome = simulate(&workload, &Conditions { camera_drift: vec![-0.001], ..Conditions::typical(600.0) });
    assert!(outcome.turns.windows(2).all(|pair| pair[1].turn.frame == pair[0].turn.frame + 1));
    assert!(outcome.measures(0).latency_p99_ms.unwrap() < 7.5);
}

#[test]
fn a_rate_above_the_camera_s_is_no_overload() {
    let outcome = simulate(&paced([task(20.0, 100.0), task(20.0, 10.0)]), &Conditions::typical(30.0));
    assert!(outcome.rate_changes.is_empty());
    assert!((outcome.measures(1).fps - 10.0).abs() < 0.05);
}

#[test]
fn frames_that_no_model_will_use_are_skipped_at_no_cost_in_latency() {
    let workload = paced([task(20.0, 5.0)]);
    let outcome = simulate(&workload, &Conditions::typical(98.0));
    assert_rates_hold(&workload, &outcome);
    assert!(outcome.skipped_frames > 2400, "{} of 3000, where 2500 are not used", outcome.skipped_frames);
    assert!(outcome.measures(0).latency_p99_ms.unwrap() < 23.0);
}

#[test]
fn a_camera_that_is_lost_disturbs_no_model_on_another() {
    let tasks = vec![task(5.0, 30.0), Task { camera: 1, ..task(20.0, 10.0) }];
    let workload = paced(tasks);
    let outcome = simulate(&workload, &Conditions { outage: Some((0, 20.0..40.3)), ..Conditions::typical(60.0) });
    let (lost, other) = (outcome.measures(0), outcome.measures(1));
    assert!(
        lost.worst_second() == 0 && lost.per_second[40..].iter().all(|count| *count >= 29) && outcome.missed == [0, 0]
    );
    assert!((other.fps - 10.0).abs() < 0.01 && other.jitter_p99_ms.unwrap() < 2.5, "{other:?}");
}

#[test]
fn a_late_frame_is_not_lost_to_a_model_that_takes_every_frame() {
    let workload = Workload { camera_fps: vec![10.0], ..paced([task(20.0, 10.0)]) };
    let outcome = simulate(&workload, &Conditions { camera_jitter: 0.09, ..Conditions::typical(100.0) });
    assert!((outcome.measures(0).fps - 10.0).abs() < 0.02);
}

#[test]
fn one_very_late_frame_still_gets_its_turn() {
    let mut scheduler = Scheduler::new(&Workload { camera_fps: vec![10.0], ..paced([task(1.0, 10.0)]) });
    for (frame, at) in [(0, 0.0), (1, 0.1), (2, 0.28)] {
        scheduler.handle_frame(0, frame, at);
        assert_eq!(scheduler.poll_turn(at + 0.002).map(|turn| turn.frame), Some(frame));
        scheduler.handle_turn_end(0, 0.001, at + 0.003);
    }
}
