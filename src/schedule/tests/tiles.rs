//! Tiles, and cameras that have a rate of their own.

use super::*;

fn with_own_fps(fps: f64, task: Task) -> Task {
    Task { fps: Some(fps), has_own_fps: true, ..task }
}

#[test]
fn every_tile_counts_in_the_load_and_is_a_turn() {
    let tiled = |fps| paced([Task { tiles: 6, ..task(19.85, fps) }]);
    assert_eq!(verdict(&tiled(5.0)).utilization, 0.7);
    let advice = verdict(&tiled(10.0)).advice.join("");
    assert!(advice.contains("140.0%") && advice.contains("to 6.55 FPS") && advice.contains("fewer tiles"), "{advice}");
    let workload = tiled(5.0);
    let outcome = simulate(&workload, &Scenario::typical(20.0));
    assert_rates_hold(&workload, &outcome);
    assert!(outcome.turns.chunks_exact(7).all(|job| job[6].ends_result && job[0].turn.frame == job[6].turn.frame));
}

#[test]
fn a_fast_camera_of_the_same_model_gets_its_turns_between_the_tiles() {
    let detector = task(30.0, 1.0);
    let workload =
        auto_sliced(paced([Task { tiles: 6, ..detector.clone() }, on_camera(1, with_own_fps(10.0, detector))]));
    assert!(verdict(&workload).fits() && workload.tasks[0].slices.len() == 1);
    for scenario in seeds(60.0) {
        assert_rates_hold(&workload, &simulate(&workload, &scenario));
    }
}

#[test]
fn a_new_rate_for_the_model_leaves_a_cameras_own_rate_and_advice_names_each_key() {
    let detector = task(60.0, 10.0);
    let mut workload = paced([with_own_fps(10.0, detector.clone()), on_camera(1, detector.clone())]);
    let advice = verdict(&workload).advice.join("");
    assert!(advice.contains("set fps = 7.63 and cameras.c.fps = 7.63 on m60"), "{advice}");
    workload.set_fps(detector.id.model, Some(2.0));
    assert_eq!([workload.tasks[0].fps, workload.tasks[1].fps], [Some(10.0), Some(2.0)]);
    assert_eq!(Scheduler::new(&workload).asked_fps(detector.id.model), Some(2.0));
}
