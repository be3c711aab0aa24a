//! With `max_fps`, results come seldom while nothing moves, and often while something does.

use super::*;

const BUSY_FPS: f64 = 15.0;
const BAY: Rect = Rect { left: 340.0, top: 280.0, right: 660.0, bottom: 420.0 };

/// The camera is busy while any of the objects that are in view moves.
fn gated(seed: u64, quiet_fps: f64, places: Vec<Place>, objects: impl Fn() -> Vec<Object>) -> Scene {
    let watched = objects();
    let moves = move |now: f64| {
        let step_of = |object: &Object| Some((object.point_at(now + 0.05)? - object.point_at(now)?).length());
        watched.iter().any(|object| step_of(object).is_some_and(|step| step > 0.0))
    };
    let fps = move |now: f64| {
        // The gate looks at every frame, so a quiet period ends as soon as something moves.
        let frames = 1..=(BUSY_FPS / quiet_fps) as u32;
        let first_busy = frames.into_iter().find(|frame| moves(now + f64::from(*frame) / BUSY_FPS) || moves(now - 1.5));
        first_busy.map_or(quiet_fps, |frame| BUSY_FPS / f64::from(frame))
    };
    let settings = TrackSettings { is_rate_varying: true, ..TrackSettings::default() };
    Scene { fps: Box::new(fps), settings, ..Scene::new(seed, quiet_fps, places, objects()) }
}

#[test]
fn fast_cars_with_quiet_spells_between_are_counted_with_no_warning() {
    sweep(|case| {
        let quiet_fps = case.each("quiet_fps", [0.05, 0.2, 1.0]);
        let heading = case.each("heading", SIDES);
        let speed = case.each("pixels_a_second", [300.0, 900.0]);
        let headway = case.each("seconds_apart", [4.3, 9.7, 61.0]);
        let cars = || (1..=12).map(|car| CAR.passing(f64::from(car) * headway, MIDDLE, heading, speed)).collect();
        let outcome = gated(case.seed, quiet_fps, vec![line_across(MIDDLE, heading)], cars).run();
        outcome.has(tracks(12).crossings(12, 0))?;
        outcome.has_no_warning()
    });
}

#[test]
fn a_parked_car_that_is_missed_as_the_rate_falls_keeps_its_stay() {
    sweep(|case| {
        let quiet_fps = case.each("quiet_fps", [0.2, 1.0]);
        let objects = || {
            let parked = CAR.at(0.0, MIDDLE).wait(120.0).hidden(47.0..85.0);
            let passer = PERSON.at(40.0, xy(100.0, 590.0)).reach(45.0, xy(-60.0, 590.0));
            vec![parked, passer]
        };
        let outcome = gated(case.seed, quiet_fps, vec![zone(BAY)], objects).until(115.0).run();
        let visits = [outcome.all("zone_enter").len(), outcome.all("zone_leave").len()];
        ensure!(visits == [1, 0], "{visits:?} entries and leaves");
        Ok(())
    });
}
