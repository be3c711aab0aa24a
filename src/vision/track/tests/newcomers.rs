//! An object that has gone and another that appears are two, even where both do so in mid-picture.

use super::*;

const HALL: Rect = Rect { left: 100.0, top: 100.0, right: 900.0, bottom: 590.0 };

#[test]
fn those_who_go_the_same_short_way_one_after_another_are_each_counted() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [PERSON, NEAR_PERSON, CAR]);
        let heading = case.each("heading", [Way::Right, Way::Down]);
        let half = heading.by(body.size.y * case.each("heights", [1.2, 2.0]) / 2.0);
        let gap = case.each("gap_s", [1.0, 3.0, 6.0]);
        let passer = |start: f64| body.at(start, MIDDLE - half).reach(start + 2.5, MIDDLE + half);
        let passers = (0..3).map(|index| passer(f64::from(index) * (2.5 + gap))).collect();
        Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], passers).run().has(tracks(3).crossings(3, 0))
    });
}

#[test]
fn a_car_that_stands_elsewhere_is_not_the_one_that_has_vanished() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let half = Way::Right.by(case.each("pixels_apart", [110.0, 240.0]) / 2.0);
        let gap = case.each("gap_s", [0.0, 1.0, 3.0, 8.0]);
        let cars = vec![CAR.at(0.0, MIDDLE - half).wait(10.0), CAR.at(10.0 + gap, MIDDLE + half).wait(1e3)];
        let mut scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, Way::Right), zone(HALL)], cars);
        if case.each("restart", [false, true]) {
            scene = scene.with_outage(Trouble::Restart, 10.0..10.1 + gap);
        }
        scene.until(70.0).run().has(tracks(2).visits(2, 1))
    });
}

#[test]
fn something_of_another_size_in_the_same_place_is_another_object() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let next = case.each("next", [PERSON, DOG, TRUCK, Body { size: xy(180.0, 80.0), ..CAR }]);
        let gap = case.each("gap_s", [2.0, 8.0]);
        let objects = vec![CAR.at(0.0, MIDDLE).wait(10.0), next.at(10.0 + gap, MIDDLE).wait(1e3)];
        Scene::new(case.seed, fps, vec![zone(HALL)], objects).until(70.0).run().has(tracks(2).visits(2, 1))
    });
}

#[test]
fn a_car_whose_last_box_is_whole_at_the_edge_has_left_too() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let speed = case.each("speed", [40.0, 100.0]);
        let inside = xy(700.0, 350.0);
        let at_edge = xy(FRAME.right - CAR.size.x / 2.0, 350.0);
        let first = CAR.at(0.0, inside).go(at_edge, speed);
        let second = CAR.at(first.end() + case.each("gap_s", [1.0, 3.0]), at_edge).go(inside, speed);
        let end = second.end();
        let outcome = Scene::new(case.seed, fps, vec![zone(FRAME)], vec![first, second]).until(end).run();
        outcome.has(tracks(2).visits(2, 1))
    });
}

#[test]
fn two_people_who_pass_each_other_behind_a_wall_both_go_on() {
    sweep(|case| {
        let fps = case.each("fps", [5.0, 10.0, 30.0]);
        let width = case.each("wall", [160.0, 280.0]);
        let speed = case.each("speed", [60.0, 120.0]);
        let delay = case.each("delay_s", [0.0, 1.0]);
        let people =
            vec![PERSON.passing(0.0, MIDDLE, Way::Right, speed), PERSON.passing(delay, MIDDLE, Way::Left, speed)];
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, Way::Right)], people);
        let wall = Rect::standing_at(xy(MIDDLE.x, FRAME.bottom), xy(width, FRAME.bottom));
        Scene { obstacles: vec![wall], ..scene }.run().has(tracks(2).crossings(1, 1))
    });
}
