//! Where the rate is too low for the motion, the counter says which rate would do, and otherwise it says nothing.

use super::*;

const ITEM: Body = Body { size: xy(40.0, 40.0), ..DOG };
const SPACING: f64 = 100.0;

/// The first item starts `lead` beyond the line.
fn belt(count: u32, heading: Way, speed: f64, lead: f64) -> Vec<Object> {
    let item = |index| {
        let start = MIDDLE + heading.by(lead - SPACING * f64::from(index));
        ITEM.at(0.0, start).go(MIDDLE + heading.by(600.0), speed)
    };
    (0..count).map(item).collect()
}

/// Checks that `count` objects go in and none out, either at `fps` or at the rate that the counter then asks for.
fn is_right_or_asks_for_enough(fps: f64, count: usize, scene: impl Fn(f64) -> Scene) -> Check {
    let is_right = |totals: Totals| totals.inward == count && totals.outward == 0;
    let outcome = scene(fps).run();
    if is_right(outcome.totals()) {
        return Ok(());
    }
    let needed = outcome.needed_fps.ok_or(format!("{:?} for {count} in, with no warning", outcome.totals()))?;
    ensure!(needed > fps && needed <= 20.0 * fps, "the counter asks for {needed:.1} FPS");
    let totals = scene(needed).run().totals();
    ensure!(is_right(totals), "{totals:?} for {count} in, at the {needed:.1} FPS that the counter asked for");
    Ok(())
}

#[test]
fn like_things_on_a_belt_are_counted_or_the_counter_asks_for_a_rate_at_which_they_are() {
    sweep(|case| {
        let fps = case.each("fps", [2.0, 10.0, 30.0]);
        let heading = case.each("heading", [Way::Right, Way::Left, Way::Down]);
        let speed = case.each("spacings_a_frame", [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]) * SPACING * fps;
        // A belt that is full from the start and moves most of a spacing gives the very boxes of a slow one going back.
        let is_full = speed < 0.75 * SPACING * fps && case.each("starts_full", [false, true]);
        is_right_or_asks_for_enough(fps, 30, |fps| {
            // Five items of a full belt start beyond the line. The next is far enough from it to be seen twice.
            let items = if is_full { belt(35, heading, speed, 405.0) } else { belt(30, heading, speed, -560.0) };
            let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], items);
            Scene { phase: 0.0, ..scene }
        })
    });
}

#[test]
fn a_slow_belt_is_counted_with_no_warning() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let heading = case.each("heading", SIDES);
        let speed = case.each("spacings_a_frame", [0.05, 0.2]) * SPACING * fps;
        let items = belt(20, heading, speed, case.each("lead", [-560.0, -60.0]));
        let outcome = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], items).run();
        outcome.has(tracks(20).crossings(20, 0))?;
        outcome.has_no_warning()
    });
}

#[test]
fn cars_that_are_each_in_two_or_three_frames_are_counted_or_the_counter_asks_for_a_rate_at_which_they_are() {
    sweep(|case| {
        let fps = case.each("fps", [1.0, 2.0, 5.0]);
        let heading = case.each("heading", [Way::Right, Way::Left]);
        let speed = case.each("pixels_a_frame", [330.0, 450.0]) * fps;
        let headway = case.each("frames_apart", [4.3, 9.7]) / fps;
        let parked = case.each("parked_cars", [0, 1]);
        is_right_or_asks_for_enough(fps, 30, |fps| {
            let cars = (0..30).map(|car| CAR.passing(f64::from(car) * headway, MIDDLE, heading, speed));
            let cars = cars.chain((0..parked).map(|_| CAR.at(0.0, xy(200.0, 100.0)).wait(31.0 * headway)));
            Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], cars.collect())
        })
    });
}

#[test]
fn cars_that_are_each_seen_once_or_twice_give_a_warning() {
    sweep(|case| {
        let speed = case.each("pixels_a_frame", [560.0, 800.0, 1100.0]);
        let headway = case.each("frames_apart", [1.5, 2.0, 3.3]);
        let cars = (0..20).map(|car| CAR.passing(f64::from(car) * headway, MIDDLE, Way::Right, speed));
        let outcome = Scene::new(case.seed, 1.0, vec![line_across(MIDDLE, Way::Right)], cars.collect()).run();
        ensure!(outcome.needed_fps.is_some(), "{:?}, with no warning", outcome.totals());
        Ok(())
    });
}

#[test]
fn the_warning_comes_with_a_rate_that_is_too_low_and_goes_when_the_rate_has_risen() {
    sweep(|case| {
        let speed = case.each("spacings_a_second", [1.0, 1.2, 1.4]) * SPACING;
        let scene = Scene {
            fps: Box::new(|now| if now < 40.0 { 2.0 } else { 15.0 }),
            ..Scene::new(case.seed, 2.0, vec![line_across(MIDDLE, Way::Right)], belt(250, Way::Right, speed, -560.0))
        };
        let outcome = scene.run();
        let totals = outcome.totals();
        ensure!(outcome.needed_fps.is_some() || (totals.inward == 250 && totals.outward == 0), "{totals:?}, unwarned");
        ensure!(outcome.needed_fps_at_end.is_none(), "the counter still asks for {:?}", outcome.needed_fps_at_end);
        Ok(())
    });
}

#[test]
fn false_boxes_that_flicker_give_no_track_and_no_warning() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let false_boxes = fps * case.each("false_boxes_a_frame", [0.05, 0.3]);
        let walkers = case.each("walkers", [0_u8, 5]);
        let seed = case.each("seed", 0..3);
        let objects = (0..walkers).map(|walker| PERSON.passing(20.0 * f64::from(walker), MIDDLE, Way::Right, 60.0));
        let scene = Scene::new(seed, fps, vec![line_across(MIDDLE, Way::Right)], objects.collect()).until(120.0);
        let outcome = Scene { detector: Detector { false_boxes, ..noisy(0.01) }, ..scene }.run();
        outcome.has(tracks(walkers.into()).crossings(walkers.into(), 0))?;
        outcome.has_no_warning()
    });
}

#[test]
fn a_false_box_that_comes_and_goes_in_one_place_gives_no_crossing_and_no_warning() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let frames_apart = case.each("frames_apart", [2.0, 5.0, 23.0]);
        let flicker = |size: Xy, point: Xy, offset: f64| {
            let fault = move |now: f64, rect| if (now * fps + offset) % frames_apart < 1.0 { Some(rect) } else { None };
            // A box comes and goes because its score wavers around the threshold.
            Object { scores: 0.4..0.65, ..Body { size, ..PERSON }.at(0.0, point).wait(120.0).with_fault(fault) }
        };
        // Two boxes of one size would look like something fast that is seen twice.
        let objects =
            vec![flicker(xy(40.0, 100.0), xy(150.0, 350.0), 0.0), flicker(xy(70.0, 45.0), xy(850.0, 200.0), 1.0)];
        let outcome = Scene::new(case.seed, fps, vec![line_across(MIDDLE, Way::Right)], objects).run();
        ensure!(outcome.totals() == tracks(outcome.totals().tracks), "{:?}", outcome.totals());
        outcome.has_no_warning()
    });
}
