//! Cases g to j and n of `docs/performance.md`: overload, gaps, and sets that are hard to plan.

use super::effort::Budget;
use super::share::as_granted;
use super::*;

fn assert_light_one_is_whole_and_steady(case: &str, workload: &Workload) {
    let ([heavy, light], fps) = (ids(workload), workload.tasks[1].fps.unwrap());
    for scenario in seeds(120.0) {
        let outcome = simulate(workload, &scenario);
        assert_rates_hold(&workload.with_tasks(vec![workload.tasks[1].clone()]), &outcome);
        let jitter = outcome.measures(light).jitter_p99_ms.unwrap();
        let heavy_fps = outcome.measures(heavy).fps;
        let useful =
            heavy_fps * workload.tasks[0].slices[0] * workload.tasks[0].slices.len() as f64 + workload.tasks[1].load();
        println!(
            "{case}: {} slices, {heavy_fps:.2} FPS, jitter {jitter:.1} ms, {useful:.2} useful",
            workload.tasks[0].slices.len()
        );
        assert!(jitter <= 1e3 / fps / 3.0 && useful >= 0.8);
        let [(at, Some(Cause::Overload))] = news_of(&outcome, heavy)[..] else { panic!("{:?}", outcome.rate_news) };
        assert!(at <= 5.0);
    }
}

#[test]
fn a_high_priority_keeps_its_rate_beside_a_model_that_asks_for_too_much() {
    assert_light_one_is_whole_and_steady(
        "priority at 108% load",
        &auto_sliced(paced([task(120.0, 7.0), high(task(8.0, 30.0))])),
    );
}

#[test]
fn a_high_priority_does_not_wait_for_the_deadline_of_a_lowered_one() {
    assert_light_one_is_whole_and_steady(
        "priority at one rate",
        &auto_sliced(paced([task(65.0, 15.0), high(task(12.0, 15.0))])),
    );
}

#[test]
fn without_priorities_each_gets_its_share_on_a_cool_chip_and_a_hot_one() {
    for tasks in [[task(120.0, 7.0), task(8.0, 30.0)], [task(65.0, 15.0), task(12.0, 15.0)]] {
        let workload = auto_sliced(paced(tasks));
        for (scenario, heat) in seeds(120.0).zip([1.0, 1.5].into_iter().cycle()) {
            let outcome = simulate(&workload, &Scenario { slowdown: Some((0.0..200.0, heat)), ..scenario });
            for task in as_granted(&workload.with_costs_times(heat)).tasks {
                let fps = outcome.measures(task.id).fps;
                println!(
                    "equal priorities: {} in {} slices at {heat}: {fps:.2} of {:.2?}",
                    task.name,
                    task.slices.len(),
                    task.fps
                );
                assert!((fps / task.fps.unwrap() - 1.0).abs() <= 0.03);
            }
        }
    }
}

#[test]
fn a_model_with_no_rate_fills_the_gaps_even_with_a_slice_that_fits_none_and_after_a_stall() {
    let mut workload = auto_sliced(paced([task(200.0, None), task(2.0, 30.0)]));
    let [heavy, light] = ids(&workload);
    let planned = simulate(&workload, &Scenario::typical(60.0)).measures(heavy).fps;
    println!("no fps: {} slices, {planned:.2} FPS", workload.tasks[0].slices.len());
    assert!(planned > 3.2);
    for scenario in seeds(60.0) {
        // The turn that starts in this span takes about 60 ms.
        let outcome = simulate(&workload, &Scenario { slowdown: Some((20.004..20.016, 6.0)), ..scenario });
        let max_silence = outcome.results(heavy).windows(2).map(|pair| pair[1].at - pair[0].at).fold(0.0, f64::max);
        assert!(outcome.measures(heavy).fps >= 0.95 * planned && max_silence < 0.1 + 1.2 / planned, "{max_silence}");
    }
    workload.tasks[0].slices[2] = 0.036;
    for scenario in seeds(60.0) {
        let outcome = simulate(&workload, &scenario);
        assert!(outcome.measures(heavy).fps >= 0.7 * planned && outcome.missed(light) == 0);
    }
}

#[test]
fn a_model_with_no_rate_that_starves_is_announced() {
    let workload = paced([task(200.0, None), task(2.0, 30.0)]);
    let outcome = simulate(&workload, &seeds(20.0).next().unwrap());
    let [(at, Some(Cause::Blocked))] = news_of(&outcome, workload.tasks[0].id)[..] else {
        panic!("{:?}", outcome.rate_news)
    };
    assert!(at <= 5.0 && outcome.missed(workload.tasks[1].id) == 0);
}

#[test]
fn one_stall_is_no_shortfall_but_a_lasting_slowdown_is_until_it_ends() {
    let workload = paced([task(20.0, 30.0)]);
    let news = |span, factor| {
        let outcome = simulate(&workload, &Scenario { slowdown: Some((span, factor)), ..seeds(60.0).next().unwrap() });
        news_of(&outcome, workload.tasks[0].id)
    };
    assert_eq!(news(10.0..10.04, 20.0), []);
    let [(began, Some(Cause::Overload)), (ended, None)] = news(10.0..30.0, 2.0)[..] else { panic!() };
    assert!((10.0..15.0).contains(&began) && (30.0..38.0).contains(&ended), "{began} {ended}");
}

/// The time that this takes is in the benchmarks. Here it is the work that is bounded.
#[test]
fn planning_is_bounded_for_rates_far_apart_and_for_256_tasks() {
    let extremes = paced_at(1000.0, [task(0.1, 1000.0), task(50.0, 0.001)]);
    let models = (0..32).map(|index| task(0.3 + f64::from(index % 5) / 10.0, 5.0));
    let crowd =
        paced(models.flat_map(|model| (0..8).map(move |camera| on_camera(camera, model.clone()))).collect::<Vec<_>>());
    for workload in [extremes, crowd].map(auto_sliced) {
        let (duration, mut budget) = (forecast_duration(&workload), Budget::new());
        budget.spend(&workload, duration);
        let outcome = simulate(&workload, &Scenario::typical(duration));
        assert!(!budget.is_spent() && outcome.turns.len() < 500_000);
        for task in &workload.tasks {
            assert!((outcome.measures(task.id).fps / task.fps.unwrap() - 1.0).abs() < 0.02, "{task:?}");
        }
    }
}

#[test]
fn a_recording_takes_only_the_time_that_is_left_and_no_rate_is_lowered_or_called_short() {
    let mut workload = paced([task(20.0, 10.0), on_camera(1, task(15.0, 1000.0))]);
    *workload.cameras.get_mut(&CameraId(1)).unwrap() = Camera { name: "file".into(), fps: 1000.0, on_demand: true };
    assert!(verdict(&workload).fits());
    let [live, recording] = ids(&workload);
    let outcome = simulate(&workload, &seeds(20.0).next().unwrap());
    assert!(outcome.rate_changes.is_empty() && outcome.rate_news.is_empty());
    assert_eq!([outcome.missed(live), outcome.missed(recording)], [0, 0]);
    assert!(outcome.measures(recording).fps > 45.0, "{}", outcome.measures(recording).fps);
}
