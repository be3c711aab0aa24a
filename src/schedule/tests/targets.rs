//! The simulated cases of `docs/performance.md`, each under several seeds.

use super::*;

/// `limits` holds each task's highest jitter and latency in ms.
fn assert_case(case: &str, workload: &Workload, speeds: &[f64], limits: &[(f64, f64)]) {
    assert!(verdict(workload).fits());
    let mut worst = vec![(0.0_f64, 0.0_f64); limits.len()];
    for scenario in seeds(120.0) {
        let outcome = simulate(
            workload,
            &Scenario {
                quirks: speeds.iter().map(|speed| Quirks { speed: *speed, ..Quirks::default() }).collect(),
                ..scenario
            },
        );
        assert_rates_hold(workload, &outcome);
        for (task, worst) in worst.iter_mut().enumerate() {
            let measures = outcome.measures(workload.tasks[task].id);
            *worst = (worst.0.max(measures.jitter_p99_ms.unwrap()), worst.1.max(measures.latency_p99_ms.unwrap()));
        }
    }
    println!("{case}: jitter and latency {worst:.1?}");
    assert!(
        worst.iter().zip(limits).all(|(worst, limit)| worst.0 <= limit.0 && worst.1 <= limit.1),
        "limits {limits:?}"
    );
}

const ANY: f64 = f64::INFINITY;

#[test]
fn a_heavy_and_a_light_model_hold_one_rate() {
    assert_case("one rate", &paced([task(70.0, 10.0), task(20.0, 10.0)]), &[], &[(8.0, 100.0), (2.5, 32.0)]);
}

#[test]
fn slices_or_the_express_lane_keep_a_fast_model_fast() {
    let (heavy, light) = (task(120.0, 5.0), task(8.0, 30.0));
    assert_case(
        "heavy beside fast, 6 slices",
        &paced([sliced(heavy.clone(), 6), light.clone()]),
        &[],
        &[(ANY, ANY), (22.0, 32.0)],
    );
    assert_case(
        "heavy beside fast, 12 slices",
        &paced([sliced(heavy.clone(), 12), light.clone()]),
        &[],
        &[(ANY, ANY), (12.0, 21.0)],
    );
    assert_case(
        "heavy beside fast, express",
        &paced([heavy.clone(), Task { lane: Lane::Express, ..light.clone() }]),
        &[],
        &[(ANY, ANY), (12.0, 21.0)],
    );
    let (light_id, uncut) = (light.id, simulate(&paced([heavy, light]), &Scenario::typical(60.0)));
    assert!(uncut.measures(light_id).fps <= 20.5 && uncut.missed(light_id) > 0);
}

#[test]
fn overload_is_shared_by_weight() {
    let weighted = |ms, fps, weight| Task { weight: Some(weight), ..task(ms, fps) };
    let workload = paced([weighted(30.0, 15.0, 3.0), weighted(30.0, 15.0, 2.0), weighted(40.0, 10.0, 1.0)]);
    for scenario in seeds(120.0) {
        let outcome = simulate(&workload, &scenario);
        let rates = [0, 1, 2].map(|task| outcome.measures(workload.tasks[task].id).fps);
        println!("overload by weight: {rates:.2?} FPS, {:.3} busy", busy(&outcome));
        assert!(rates.iter().zip([15.0, 10.9, 4.1]).all(|(fps, target)| (fps / target - 1.0).abs() <= 0.03));
        assert!(busy(&outcome) >= 0.93);
    }
}

#[test]
fn eight_models_with_short_slices() {
    let models =
        [(3.0, 30.0), (4.0, 30.0), (6.0, 15.0), (8.0, 15.0), (10.0, 10.0), (12.0, 10.0), (25.0, 5.0), (42.5, 2.0)];
    let cut =
        |(ms, fps): (f64, f64)| sliced(task(ms, fps), Cuts::even(ms / 1e3).min_count_within(0.007_15, 1).unwrap());
    let limits = models.map(|(_, fps)| (250.0 / fps, ANY));
    assert_case("eight models", &paced(models.map(cut)), &[], &limits);
}

#[test]
fn a_hot_chip_lowers_rates_evenly_and_they_return() {
    let workload = paced([task(70.0, 10.0), task(20.0, 10.0)]);
    for scenario in seeds(118.0) {
        let outcome = simulate(&workload, &Scenario { slowdown: Some((20.0..80.0, 1.5)), ..scenario });
        for task in [0, 1] {
            let between = |from, to| measure(&[(outcome.results(workload.tasks[task].id), from, to)], Some(10.0));
            let (at, last) =
                outcome.rate_changes.iter().rfind(|(_, change)| change.task == workload.tasks[task].id).unwrap();
            println!("hot chip: {:.2} FPS while hot, back after {:.1} s", between(22.0, 80.0).fps, at - 80.0);
            assert!(between(22.0, 80.0).fps >= 7.0);
            assert!(last.fps == 10.0 && (81.0..83.0).contains(at));
            assert!((between(83.0, 120.0).fps - 10.0).abs() < 0.05);
            assert!(
                outcome
                    .results(workload.tasks[task].id)
                    .windows(12)
                    .all(|results| results[11].at - results[0].at >= 1.0)
            );
        }
    }
}

#[test]
fn ticks_stay_even_whatever_the_cameras_do() {
    assert_case("12 FPS from 30", &paced([task(20.0, 12.0)]), &[], &[(2.5, ANY)]);
    let two_cameras = paced([task(70.0, 10.0), on_camera(1, task(20.0, 10.0))]);
    assert_case("drifting cameras", &two_cameras, &[1.001, 0.999], &[(8.0, ANY), (2.5, 32.0)]);
}

#[test]
fn one_model_on_six_cameras_beside_a_fast_one() {
    let detector = task(20.0, 5.0);
    let tasks = (0..6).map(|camera| on_camera(camera, detector.clone())).chain([task(8.0, 30.0)]);
    let workload = auto_sliced(paced(tasks.collect::<Vec<_>>()));
    let mut limits = [(50.0, ANY); 7];
    limits[6] = (8.4, ANY);
    assert_case("six cameras", &workload, &[1.0, 1.001, 0.999, 1.0005, 0.9995, 1.0], &limits);
}
