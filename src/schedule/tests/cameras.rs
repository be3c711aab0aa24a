//! Cases k to m of `docs/performance.md`: cameras that are uneven, or slower than stated.

use super::*;

fn in_threes() -> Quirks {
    Quirks { burst: 3, ..Quirks::default() }
}

fn jittery() -> Quirks {
    Quirks { jitter: 0.08, ..Quirks::default() }
}

fn assert_evened_out(case: &str, workload: &Workload, quirks: &[Quirks]) {
    for scenario in seeds(120.0) {
        let outcome = simulate(workload, &Scenario { quirks: quirks.to_vec(), ..scenario });
        for task in &workload.tasks {
            let (measures, fps) = (outcome.measures(task.id), task.fps.unwrap());
            println!(
                "{case}: {:.2} of {fps} FPS, {:.1?} {:.1?} ms",
                measures.fps, measures.jitter_p99_ms, measures.latency_p99_ms
            );
            assert!(measures.fps >= 0.99 * fps && outcome.granted_fps(task.id) == Some(fps));
            assert!(measures.jitter_p99_ms <= Some(1e3 / fps / 3.0) && measures.latency_p99_ms < Some(200.0));
            assert!(news_of(&outcome, task.id).iter().all(|(at, _)| *at < 12.0), "{:?}", outcome.rate_news);
        }
    }
}

#[test]
fn frames_that_come_in_threes_are_used_evenly() {
    assert_evened_out("in threes", &paced([task(3.0, 30.0)]), &[in_threes()]);
    assert_evened_out(
        "in threes, slower models",
        &paced([task(3.0, 15.0), task(3.0, 12.0), task(3.0, 5.0)]),
        &[in_threes()],
    );
}

#[test]
fn frames_with_80_ms_of_jitter_are_used_evenly_on_any_camera() {
    assert_evened_out("uneven", &paced_at(25.0, [task(3.0, 25.0)]), &[jittery()]);
    let two = paced_at(25.0, [task(2.0, 25.0), on_camera(1, task(3.0, 25.0))]);
    assert_evened_out("uneven, second camera", &two, &[Quirks::default(), jittery()]);
}

#[test]
fn the_queue_goes_when_the_camera_calms_down() {
    let workload = paced([task(3.0, 30.0)]);
    let outcome =
        simulate(&workload, &Scenario { quirks: vec![in_threes()], calm_from: 30.0, ..Scenario::typical(90.0) });
    let latency =
        |from, to| measure(&[(outcome.results(workload.tasks[0].id), from, to)], None).latency_p99_ms.unwrap();
    assert!(latency(10.0, 30.0) > 66.0 && latency(42.0, 60.0) < 37.0 && latency(60.0, 90.0) < 7.5);
}

#[test]
fn a_camera_that_gives_half_its_stated_rate_is_named_within_5_s() {
    let workload = paced([task(3.0, 30.0)]);
    let [id] = ids(&workload);
    for (scenario, burst) in seeds(60.0).zip([1, 3].into_iter().cycle()) {
        let outcome = simulate(
            &workload,
            &Scenario { quirks: vec![Quirks { speed: 0.5, burst, ..Quirks::default() }], ..scenario },
        );
        let [(at, Some(Cause::Camera))] = news_of(&outcome, id)[..] else { panic!("{:?}", outcome.rate_news) };
        // The first seconds of a bursty camera give less, until its queue has filled.
        let least = if burst == 1 { 14.0 } else { 12.0 };
        assert!(at <= 5.0 && (least..16.0).contains(&outcome.rate_news[0].1.fps), "{:?}", outcome.rate_news);
        assert_eq!([outcome.granted_fps(id).unwrap(), outcome.measures(id).fps].map(f64::round), [15.0; 2]);
    }
}

#[test]
fn a_lost_camera_is_the_cause_of_a_shortfall_until_it_is_back() {
    let workload = paced([task(3.0, 10.0)]);
    let outcome = simulate(&workload, &Scenario { outage: Some((CAMERA, 10.0..30.0)), ..seeds(60.0).next().unwrap() });
    let [(lost, Some(Cause::Camera)), (back, None)] = news_of(&outcome, workload.tasks[0].id)[..] else { panic!() };
    assert!(lost <= 15.0 && back <= 36.0);
}

#[test]
fn a_file_that_has_ended_is_owed_nothing_and_a_lost_camera_is() {
    let mut scheduler = Scheduler::new(&paced([task(3.0, 10.0)]));
    scheduler.handle_camera_lost(CAMERA, 1.0);
    assert!(scheduler.accounts()[0].is_owed);
    scheduler.handle_file_ended(CAMERA, 2.0);
    assert!(!scheduler.accounts()[0].is_owed);
}
