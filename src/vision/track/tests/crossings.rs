//! A crossing is reported soon, with its own moment.

use super::*;

/// Checks a crossing that truly happened at `seconds`.
fn is_prompt(outcome: &Outcome, crossing: &Event, seconds: f64, fps: f64) -> Check {
    let Event { at, reported, .. } = crossing;
    ensure!(*reported <= seconds + 1.5 + 1.0 / fps, "the crossing at {seconds:.2} s was reported at {reported:.2} s");
    ensure!((at.seconds - seconds).abs() <= 0.25 + 1.0 / fps, "the crossing at {seconds:.2} s is {crossing:?}");
    let frame_time = outcome.frame_times[at.frame as usize];
    ensure!((frame_time - at.seconds).abs() <= 1.01 / fps, "{crossing:?} has the frame of {frame_time:.2} s");
    Ok(())
}

#[test]
fn a_crossing_is_reported_soon_and_with_its_own_moment() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [PERSON, NEAR_PERSON, CAR, TRUCK]);
        let heading = case.each("heading", WAYS);
        let speed = case.each("speed", [25.0, 70.0, 160.0]);
        let object = body.at(0.0, MIDDLE - heading.by(4.0 * speed)).go(MIDDLE + heading.by(4.0 * speed), speed);
        let outcome = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], vec![object]).run();
        outcome.has(tracks(1).crossings(1, 0))?;
        is_prompt(&outcome, outcome.first("in", 0)?, 4.0, fps)
    });
}

#[test]
fn someone_who_stands_just_beyond_a_line_is_reported_soon_and_before_their_way_back() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [PERSON, NEAR_PERSON]);
        let heading = case.each("heading", WAYS);
        let beyond = body.size.y * case.each("heights_beyond", [0.1, 0.2]);
        let pause = case.each("pause_s", [3.0, 14.0]);
        let speed = 0.6 * body.size.y;
        let start = MIDDLE - heading.by(150.0);
        let person = body.at(0.0, start).go(MIDDLE + heading.by(beyond), speed).wait(pause);
        let back_at = person.end() + beyond / speed;
        let person = person.go(start, speed).wait(2.0);
        let outcome = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], vec![person]).run();
        outcome.has(tracks(1).crossings(1, 1))?;
        is_prompt(&outcome, outcome.first("in", 0)?, 150.0 / speed, fps)?;
        is_prompt(&outcome, outcome.first("out", 0)?, back_at, fps)
    });
}

#[test]
fn someone_who_comes_back_a_little_way_and_stays_has_crossed_back() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let step = Way::Right.by(PERSON.size.y * case.each("heights", [0.1, 0.15]));
        let person = PERSON.at(0.0, xy(400.0, MIDDLE.y)).go(MIDDLE + step, 60.0).wait(4.0).go(MIDDLE - step, 30.0);
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, Way::Right)], vec![person.wait(20.0)]);
        scene.until(15.0).run().has(tracks(1).crossings(1, 1))
    });
}

#[test]
fn a_tracks_crossings_alternate_and_come_in_the_order_of_their_moments() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let mut random = fastrand::Rng::with_seed(case.each("seed", 0..25));
        let mut person = PERSON.at(0.0, xy(350.0, 350.0));
        for _ in 0..12 {
            let point = MIDDLE + Way::Right.by(between(&mut random, -50.0..50.0));
            person = person.go(point, between(&mut random, 20.0..70.0)).wait(between(&mut random, 0.0..2.0));
        }
        let person = person.go(xy(650.0, 350.0), 60.0);
        let outcome = Scene::new(case.seed, fps, vec![line_across(MIDDLE, Way::Right)], vec![person]).run();
        let ways_back = outcome.totals().outward;
        outcome.has(tracks(1).crossings(ways_back + 1, ways_back))?;
        let crossings = Vec::from_iter(outcome.events.iter().filter(|event| event.happening.name() == "line_cross"));
        let follows = |pair: &[&Event]| pair[0].kind() != pair[1].kind() && pair[0].at.seconds <= pair[1].at.seconds;
        ensure!(crossings.windows(2).all(follows), "{crossings:?}");
        Ok(())
    });
}

#[test]
fn noise_takes_nobody_across_a_line_that_they_stand_on() {
    sweep(|case| {
        let fps = case.each("fps", [1.0, 5.0, 15.0]);
        let body = case.each("body", [PERSON, CAR, TRUCK]);
        let heading = case.each("heading", WAYS);
        let detector = noisy(case.each("noise", [0.01, 0.025]));
        let object = body.at(0.0, MIDDLE - heading.by(150.0)).brake(MIDDLE, 60.0).wait(60.0);
        let object = object.pull_away(MIDDLE + heading.by(150.0), 60.0);
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], vec![object]);
        Scene { detector, ..scene }.run().has(tracks(1).crossings(1, 0))
    });
}

#[test]
fn someone_who_goes_out_of_sight_just_beyond_a_line_has_crossed_it_and_just_short_of_it_has_not() {
    sweep(|case| {
        let fps = case.each("fps", [5.0, 10.0, 30.0]);
        let heading = case.each("heading", WAYS);
        let beyond = case.each("pixels_beyond", [-12.0, 22.0]);
        let person = PERSON.at(0.0, MIDDLE - heading.by(200.0)).go(MIDDLE + heading.by(beyond), 50.0);
        let outcome = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], vec![person]).run();
        outcome.has(tracks(1).crossings(usize::from(beyond > 0.0), 0))?;
        outcome.all("in").into_iter().try_for_each(|crossing| is_prompt(&outcome, crossing, 4.0, fps))
    });
}
