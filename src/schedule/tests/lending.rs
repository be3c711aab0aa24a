//! Lent time. The case of the night needs pictures, and so is among the dispatcher's tests.

use std::ops::Range;

use fastrand::Rng;

use super::properties::random_uncut_tasks;
use super::*;
use crate::schedule::simulator::BusySpan;

const ALWAYS: Range<Seconds> = 0.0..f64::INFINITY;

fn up_to(max_fps: f64, task: Task) -> Task {
    Task { max_fps: Some(max_fps), ..task }
}

fn on_cameras(count: u64, task: Task) -> Vec<Task> {
    (0..count).map(|camera| on_camera(camera, task.clone())).collect()
}

/// A detector of 45 ms is promised 1 FPS and may have 15, on each of eight cameras at 15 FPS.
fn eight_cameras() -> Workload {
    auto_sliced(paced_at(15.0, on_cameras(8, up_to(15.0, task(45.0, 1.0)))))
}

/// The same, beside a model of 8 ms at 30 FPS on a ninth camera.
fn eight_cameras_beside_a_fast_model() -> Workload {
    let mut workload = eight_cameras();
    workload.tasks.push(on_camera(8, task(8.0, 30.0)));
    workload.cameras.insert(CameraId(8), Camera { name: "c".into(), fps: 30.0, on_demand: false });
    auto_sliced(workload)
}

fn busy_on(cameras: Range<u64>, span: Range<Seconds>, busy: Busy) -> Vec<BusySpan> {
    cameras.map(|camera| BusySpan { camera: CameraId(camera), span: span.clone(), busy }).collect()
}

fn rates(workload: &Workload, outcome: &Outcome) -> Vec<f64> {
    workload.tasks.iter().map(|task| outcome.measures(task.id).fps).collect()
}

/// The first turn of each of the task's results.
fn starts(outcome: &Outcome, task: TaskId) -> Vec<&simulator::TurnRecord> {
    let mut starts = Vec::new();
    let mut is_first = true;
    for record in outcome.turns.iter().filter(|record| record.turn.task.is_copy_of(task)) {
        if is_first {
            starts.push(record);
        }
        is_first = record.ends_result;
    }
    starts
}

/// Every tick has had its result, however many were lent besides, and nobody has had more than its `max_fps`.
fn assert_promises_hold(workload: &Workload, outcome: &Outcome) {
    for task in &workload.tasks {
        let context = format!("{:?} of {workload:?}", task.id);
        assert_eq!(news_of(outcome, task.id), [], "{context}");
        let Some(fps) = workload.fps_with_copies(task.id) else { continue };
        assert_eq!(outcome.missed(task.id), 0, "{context}");
        let results = outcome.turns.iter().filter(|record| record.turn.task.is_copy_of(task.id) && record.ends_result);
        let promised = results.filter(|record| !record.turn.is_lent).count() as f64;
        assert!(promised >= 0.995 * fps * (outcome.duration - 1.0) - 2.0, "{promised} results for {context}");
        let made = outcome.results(task.id).len() as f64;
        assert!(made <= 1.005 * task.max_fps.unwrap_or(fps) * outcome.duration + 2.0, "{made} results for {context}");
    }
    assert!(outcome.rate_changes.is_empty(), "{:?} in {workload:?}", outcome.rate_changes);
}

#[test]
fn one_busy_camera_gets_the_time_that_seven_quiet_ones_leave() {
    let workload = eight_cameras();
    for (busy_camera, scenario) in (0..).zip(seeds(60.0)) {
        let busy = busy_on(busy_camera..busy_camera + 1, ALWAYS, Busy::Change);
        let outcome = simulate(&workload, &Scenario { busy, ..scenario });
        assert_promises_hold(&workload, &outcome);
        let mut rates = rates(&workload, &outcome);
        let busy_rate = rates.remove(busy_camera as usize);
        println!("one busy: {busy_rate:.2} FPS, the others {rates:.2?}");
        assert!(busy_rate >= 13.0);
        assert!(rates.iter().all(|fps| (0.997..=1.1).contains(fps)));
        let starts = starts(&outcome, workload.tasks[busy_camera as usize].id);
        assert!(starts[30..].windows(2).all(|pair| pair[1].turn.frame - pair[0].turn.frame <= 2));
    }
}

#[test]
fn a_camera_that_wakes_is_served_within_two_frames_and_a_turn_even_on_a_full_device() {
    let workload = eight_cameras();
    let mut longest = 0.0_f64;
    for step in 0..60 {
        let wakes_at = 5.0 + f64::from(step) * 0.0171;
        let mut busy = busy_on(3..4, wakes_at..f64::INFINITY, Busy::Change);
        if step % 2 == 1 {
            busy.extend(busy_on(0..3, ALWAYS, Busy::Objects));
        }
        let outcome = simulate(&workload, &Scenario { busy, seed: step as u64, ..Scenario::typical(5.0) });
        let starts = starts(&outcome, workload.tasks[3].id);
        assert!(starts.iter().all(|record| !record.turn.is_lent || record.start >= wakes_at));
        longest = longest.max(starts.iter().find(|record| record.start >= wakes_at).unwrap().start - wakes_at);
    }
    println!("waking: at most {:.0} ms", longest * 1e3);
    assert!(longest <= 2.0 / 15.0 + 0.045);
}

#[test]
fn a_storm_is_shared_evenly_and_leaves_a_fast_model_steady() {
    let workload = eight_cameras_beside_a_fast_model();
    assert!(verdict(&workload).fits());
    for scenario in seeds(60.0) {
        let outcome = simulate(&workload, &Scenario { busy: busy_on(0..8, ALWAYS, Busy::Change), ..scenario });
        assert_promises_hold(&workload, &outcome);
        let rates = &rates(&workload, &outcome)[..8];
        let jitter = outcome.measures(workload.tasks[8].id).jitter_p99_ms.unwrap();
        println!("storm: {rates:.2?} FPS, {:.3} busy, jitter {jitter:.1} ms", busy(&outcome));
        assert!(rates.iter().all(|fps| rates.iter().all(|other| *fps <= 1.1 * other)));
        assert!(busy(&outcome) >= 0.9);
        assert!(jitter <= 250.0 / 30.0);
    }
}

#[test]
fn heat_takes_lent_time_first() {
    for workload in [eight_cameras(), eight_cameras_beside_a_fast_model()] {
        for (busy_cameras, scenario) in [1, 2, 4, 8, 8].into_iter().zip(seeds(118.0)) {
            let busy = busy_on(0..busy_cameras, ALWAYS, Busy::Objects);
            let outcome = simulate(&workload, &Scenario { busy, slowdown: Some((20.0..80.0, 1.5)), ..scenario });
            assert_promises_hold(&workload, &outcome);
            let between = |from, to| measure(&[(outcome.results(workload.tasks[0].id), from, to)], None).fps;
            let [before, hot, after] = [between(2.0, 20.0), between(22.0, 80.0), between(85.0, 120.0)];
            println!("heat, {busy_cameras} busy: {before:.2}, {hot:.2} and {after:.2} FPS");
            assert!(hot >= 0.99 && hot < 0.75 * before && after > 0.95 * before);
        }
    }
}

#[test]
fn nothing_is_lent_while_a_promised_rate_is_lowered() {
    let workload = paced([up_to(30.0, task(20.0, 10.0)), task(60.0, 10.0)]);
    let scenario = Scenario {
        busy: busy_on(0..1, ALWAYS, Busy::Objects),
        slowdown: Some((10.0..30.0, 1.5)),
        ..Scenario::typical(38.0)
    };
    let outcome = simulate(&workload, &scenario);
    let lent_in = |span: Range<Seconds>| {
        outcome.turns.iter().filter(|record| record.turn.is_lent && span.contains(&record.start)).count()
    };
    assert!(lent_in(2.0..10.0) > 20 && lent_in(32.0..40.0) > 20);
    assert_eq!(lent_in(10.5..30.0), 0);
}

#[test]
fn cameras_with_objects_go_before_those_that_only_flicker() {
    let workload = eight_cameras();
    let busy = [busy_on(0..1, ALWAYS, Busy::Objects), busy_on(1..8, ALWAYS, Busy::Change)].concat();
    let outcome = simulate(&workload, &Scenario { busy, ..Scenario::typical(60.0) });
    assert_promises_hold(&workload, &outcome);
    let rates = rates(&workload, &outcome);
    assert!(rates[0] >= 12.0, "{rates:?}");
}

#[test]
fn models_of_different_costs_are_lent_equal_time() {
    let workload = paced([up_to(30.0, task(60.0, 1.0)), on_camera(1, up_to(30.0, task(30.0, 2.0)))]);
    let outcome =
        simulate(&workload, &Scenario { busy: busy_on(0..2, ALWAYS, Busy::Change), ..Scenario::typical(60.0) });
    assert_promises_hold(&workload, &outcome);
    let rates = rates(&workload, &outcome);
    let shares = [(rates[0] - 1.0) * 0.06, (rates[1] - 2.0) * 0.03];
    assert!(shares.iter().all(|share| (0.38..0.5).contains(share)), "{shares:?}");
}

#[test]
fn a_busy_camera_steps_evenly_at_max_fps_through_its_promised_ticks() {
    for (fps, max_fps, burst) in [(1.0, 10.0, 1), (0.7, 7.5, 1), (4.0, 6.0, 1), (10.0, 15.0, 1), (1.0, 15.0, 8)] {
        let workload = paced([up_to(max_fps, task(10.0, fps))]);
        let quirks = vec![Quirks { burst, ..Quirks::default() }];
        let scenario = Scenario { busy: busy_on(0..1, ALWAYS, Busy::Objects), quirks, ..Scenario::typical(40.0) };
        let outcome = simulate(&workload, &scenario);
        let starts = starts(&outcome, workload.tasks[0].id);
        let settled = &starts[starts.len() / 4..];
        let steps: Vec<u64> = settled.windows(2).map(|pair| pair[1].turn.frame - pair[0].turn.frame).collect();
        let even = steps.iter().filter(|step| **step as f64 == 30.0 / max_fps).count();
        assert!(even as f64 >= 0.97 * steps.len() as f64, "{fps} to {max_fps}: {steps:?}");
    }
}

#[test]
fn a_lent_turn_does_not_make_a_model_on_a_bursty_camera_use_up_the_frame_of_its_next_tick() {
    // The bursts are a little more than a period apart, which is too little for the frames to be queued.
    for (scenario, (fps, burst)) in seeds(60.0).zip([(7.0, 5), (5.0, 7), (6.0, 6), (9.0, 4), (4.5, 8)]) {
        let workload = paced([task(5.0, fps), on_camera(1, up_to(30.0, task(25.0, 10.0)))]);
        let quirks = vec![Quirks { burst, ..Quirks::default() }];
        let busy = busy_on(1..2, ALWAYS, Busy::Objects);
        assert_promises_hold(&workload, &simulate(&workload, &Scenario { busy, quirks, ..scenario }));
    }
}

#[test]
fn a_quiet_camera_is_looked_at_no_more_often_than_max_fps_and_is_lent_nothing() {
    let with = paced([up_to(5.0, task(20.0, 1.0))]);
    let outcome = simulate(&with, &Scenario::typical(98.0));
    assert_rates_hold(&with, &outcome);
    // The promised turns take a frame of their own, and the first frames are all taken to learn the camera's rate.
    let looked_at = 3000 - outcome.skipped_frames;
    assert!((500..=660).contains(&looked_at), "{looked_at}");
}

#[test]
fn a_model_with_no_rate_keeps_a_share_of_the_gaps() {
    for (ms, on_same_engine) in [(5.0, false), (20.0, false), (0.0, true)] {
        let mut workload = eight_cameras_beside_a_fast_model();
        let detector = workload.tasks[7].clone();
        let clients = TaskId { input: TaskInput::Clients, ..detector.id };
        let place = if on_same_engine { 8 } else { 9 };
        let other =
            if on_same_engine { Task { id: clients, fps: None, max_fps: None, ..detector } } else { task(ms, None) };
        workload.tasks.insert(place, other);
        for scenario in seeds(30.0) {
            let outcome = simulate(&workload, &Scenario { busy: busy_on(0..8, ALWAYS, Busy::Objects), ..scenario });
            assert_promises_hold(&workload, &outcome);
            let rates = rates(&workload, &outcome);
            assert!(rates[place] >= 0.5 && rates[0] >= 1.1, "{ms} ms: {rates:?}");
        }
    }
}

#[test]
fn copies_on_two_devices_share_one_max_fps() {
    for (scenario, (ms, fps_of_each)) in
        seeds(60.0).zip([(60.0, 1.0), (60.0, 0.2), (1.0, 7.5), (1.0, 5.0), (20.0, 3.0)])
    {
        let copy = up_to(20.0, task(ms, fps_of_each));
        let workload = paced([copy.clone(), on_device(1, copy)]);
        let outcome = simulate(&workload, &Scenario { busy: busy_on(0..1, ALWAYS, Busy::Objects), ..scenario });
        assert_promises_hold(&workload, &outcome);
        assert!(rates(&workload, &outcome)[0] >= 18.0, "{:?}", rates(&workload, &outcome));
    }
}

/// Some of the models are on several cameras, have tiles, are in the background of a CPU, or have no rate.
fn random_set_with_lending(random: &mut Rng) -> Workload {
    let load = 0.2 + 0.7 * random.f64();
    let has_background = random.u8(..5) == 0;
    let mut tasks = Vec::new();
    for (place, model) in random_uncut_tasks(random, load).into_iter().enumerate() {
        let cameras = random.u64(1..=3);
        let tiles = random.choice([0, 0, 0, 2, 6]).unwrap();
        let cost = model.slices[0] / (cameras as f64 * (1 + tiles) as f64);
        let max_fps = model.fps.map(|fps| fps * (1.0 + 9.0 * random.f64())).filter(|_| place == 0 || random.bool());
        let lane = if has_background && cost > 0.02 { Lane::Background } else { Lane::Shared };
        let count = Cuts::even(cost).min_count_within(0.004 + 0.04 * random.f64(), 1).unwrap_or(MAX_SLICES);
        tasks.extend(on_cameras(cameras, sliced(Task { slices: vec![cost], tiles, max_fps, lane, ..model }, count)));
    }
    if random.u8(..4) == 0 {
        tasks.push(task(1.0 + 10.0 * random.f64(), None));
    }
    paced(tasks)
}

#[test]
fn no_lent_turn_costs_a_promised_one_in_any_admitted_set() {
    let mut random = Rng::with_seed(13);
    let mut sets_with_lent_turns = 0;
    for _ in 0..100 {
        let workload = random_set_with_lending(&mut random);
        let mut busy = Vec::new();
        for _ in 0..12 {
            let camera = random.u64(..3);
            let start = 30.0 * random.f64();
            let span = start..start + 12.0 * random.f64();
            busy.extend(busy_on(camera..camera + 1, span, random.choice(Busy::ALL).unwrap()));
        }
        let quiet = Scenario { seed: random.u64(..), is_watched: true, ..Scenario::typical(30.0) };
        // The background lane is admitted by an estimate, so a set counts only if it holds without lent time.
        let holds = |outcome: Outcome| {
            outcome.rate_news.is_empty() && workload.tasks.iter().all(|task| outcome.missed(task.id) == 0)
        };
        if !verdict(&workload).fits() || !holds(simulate(&workload, &quiet)) {
            continue;
        }
        let outcome = simulate(&workload, &Scenario { busy, ..quiet });
        assert_promises_hold(&workload, &outcome);
        sets_with_lent_turns += usize::from(outcome.turns.iter().any(|record| record.turn.is_lent));
    }
    assert!(sets_with_lent_turns > 50, "only {sets_with_lent_turns} sets were lent time");
}

#[test]
fn a_client_that_waits_for_each_answer_keeps_its_budget() {
    let served = task(3.0, 20.0);
    let served = Task { id: TaskId { input: TaskInput::Clients, ..served.id }, ..served };
    let workload = paced([up_to(30.0, task(45.0, 1.0)), served]);
    let [detector, clients] = ids(&workload);
    let answers = |busy: Option<Busy>| {
        let mut scheduler = Scheduler::new(&workload);
        let mut running: Option<(Turn, u32)> = None;
        let mut next_request = 0;
        let mut answers = 0;
        for millisecond in 0..20_000 {
            let now = f64::from(millisecond) / 1e3;
            if millisecond % 33 == 0 {
                scheduler.handle_frame(CAMERA, u64::from(millisecond / 33), now);
                scheduler.handle_busy(detector.model, CAMERA, busy, 0, now);
            }
            if millisecond == next_request {
                scheduler.handle_queue(clients.model, clients.input, true, now);
            }
            if let Some((turn, _)) = running.take_if(|(_, end)| *end == millisecond) {
                scheduler.handle_turn_end(turn.task, workload.task(turn.task).unwrap().slices[0], now);
                if turn.task == clients {
                    answers += 1;
                    next_request = millisecond + 4;
                }
            }
            if let Some(turn) = scheduler.poll_turn(now) {
                running = Some((turn, millisecond + if turn.task == clients { 3 } else { 45 }));
            }
        }
        answers
    };
    let [quiet, busy] = [None, Some(Busy::Objects)].map(answers);
    // That is the whole budget for 20 s, and for the half second that a client starts with.
    assert!(quiet >= 410 && busy >= 410, "{busy} answers beside lent time, and {quiet} without");
}
