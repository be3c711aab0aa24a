//! A zone's edge has a margin both ways, and reaches the picture's edge when it nearly touches it.

use super::*;

#[test]
fn a_car_that_is_parked_on_the_edge_of_a_zone_enters_once() {
    sweep(|case| {
        let fps = case.each("fps", [1.0, 5.0, 15.0]);
        let inwards = case.each("inwards", WAYS);
        let detector = noisy(case.each("noise", [0.01, 0.025]));
        let spot = MIDDLE + inwards.by(case.each("pixels_inside", [0.0, 2.0]));
        let body = Body { size: xy(120.0, 70.0), ..CAR };
        let car = match case.each("arrives", ["before the start", "through the zone"]) {
            "before the start" => body.at(0.0, spot),
            _ => body.at(0.0, MIDDLE + inwards.by(100.0)).wait(3.0).move_up(spot, 40.0),
        };
        let scene = Scene::new(case.seed, fps, vec![zone_beyond(MIDDLE, inwards, 200.0)], vec![car.wait(240.0)]);
        Scene { detector, ..scene }.until(240.0).run().has(tracks(1).visits(1, 0))
    });
}

#[test]
fn a_car_that_stops_on_the_edge_of_a_zone_from_outside_enters_at_most_once() {
    sweep(|case| {
        let fps = case.each("fps", [1.0, 5.0, 15.0]);
        let inwards = case.each("inwards", WAYS);
        let spot = MIDDLE + inwards.by(case.each("pixels_inside", [-2.0, 0.0, 2.0]));
        let car = CAR.at(0.0, MIDDLE - inwards.by(150.0)).brake(spot, 50.0).wait(240.0);
        let scene = Scene::new(case.seed, fps, vec![zone_beyond(MIDDLE, inwards, 200.0)], vec![car]);
        let outcome = Scene { detector: noisy(0.025), ..scene }.until(240.0).run();
        outcome.has(tracks(1).visits(outcome.totals().entries.min(1), 0))
    });
}

#[test]
fn noise_takes_nobody_into_or_out_of_a_zone_as_they_walk_along_its_edge() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [PERSON, NEAR_PERSON, CAR]);
        let inwards = case.each("inwards", SIDES);
        let is_inside = case.each("inside", [false, true]);
        // The path is two standard deviations from the edge, so a few boxes are on the other side.
        let offset = inwards.by(0.04 * inwards.extent(body.size) * if is_inside { 1.0 } else { -1.0 });
        let along = inwards.by(100.0).turned_left();
        let start = MIDDLE + offset * 12.0 - along;
        let object = body.at(0.0, start).wait(2.0).move_up(MIDDLE + offset - along, 40.0);
        let object = object.go(MIDDLE + offset + along, 20.0);
        let end = object.end();
        let scene = Scene::new(case.seed, fps, vec![zone_beyond(MIDDLE, inwards, 200.0)], vec![object]);
        Scene { detector: noisy(0.02), ..scene }.until(end).run().has(tracks(1).visits(is_inside.into(), 0))
    });
}

#[test]
fn someone_who_stands_just_inside_a_zone_has_entered_and_just_outside_has_left() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [PERSON, NEAR_PERSON, CAR]);
        let inwards = case.each("inwards", WAYS);
        let step = inwards.by(body.size.y * case.each("heights", [0.15, 0.3]));
        let object = body.at(0.0, MIDDLE - inwards.by(120.0)).reach(3.0, MIDDLE + step).wait_until(13.0);
        let object = object.reach(14.0, MIDDLE - step).wait(10.0);
        let outcome =
            Scene::new(case.seed, fps, vec![zone_beyond(MIDDLE, inwards, 200.0)], vec![object]).until(24.0).run();
        outcome.has(tracks(1).visits(1, 1))?;
        outcome.first("zone_leave", 0)?.ends(Reason::Left, 11.0, 2.0)
    });
}

#[test]
fn someone_who_steps_out_of_a_shallow_zone_and_comes_back_has_entered_again() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let outside = MIDDLE + Way::Right.by(case.each("pixels_out", [70.0, 120.0]));
        let inside = MIDDLE + Way::Left.by(140.0);
        let trip = |person: Object, _| person.go(outside, 80.0).wait(2.0).go(inside, 80.0).wait(3.0);
        let person = (0..3).fold(NEAR_PERSON.at(0.0, inside).wait(3.0), trip);
        let end = person.end();
        // Nowhere is the person as far inside as the margin.
        let place = zone(Rect { left: 200.0, top: 200.0, right: MIDDLE.x, bottom: MIDDLE.y + 35.0 });
        Scene::new(case.seed, fps, vec![place], vec![person]).until(end).run().has(tracks(1).visits(4, 3))
    });
}

#[test]
fn a_short_stay_that_begins_inside_counts_and_an_entry_has_its_own_moment() {
    sweep(|case| {
        let fps = case.each("fps", [5.0, 10.0, 30.0]);
        let place = zone_beyond(MIDDLE, Way::Right, 300.0);
        let leaving = PERSON.at(0.0, MIDDLE + Way::Right.by(70.0)).go(MIDDLE + Way::Left.by(200.0), 70.0);
        let coming = PERSON.at(20.0, MIDDLE + Way::Left.by(90.0)).go(MIDDLE + Way::Right.by(150.0), 30.0);
        let outcome = Scene::new(case.seed, fps, vec![place], vec![leaving, coming]).run();
        outcome.has(tracks(2).visits(2, 2))?;
        let entry = outcome.first("zone_enter", 1)?;
        ensure!((entry.at.seconds - 23.0).abs() < 0.1 + 1.0 / fps, "{entry:?}, not at 23 s");
        Ok(())
    });
}

#[test]
fn a_zone_that_nearly_touches_the_edge_of_the_picture_reaches_it() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let side = case.each("side", SIDES);
        let gap = case.each("gap", [0.0, 0.005, 0.01]) * side.extent(FRAME.size());
        let body = Body { size: xy(140.0, 300.0), ..PERSON };
        // The person's position is beyond the edge, and two fifths of them show.
        let foot = match side {
            Way::Down => side.frame_edge() + side.by(0.6 * body.size.y),
            Way::Up => side.frame_edge() - side.by(0.4 * body.size.y),
            _ => side.frame_edge() + side.by(0.1 * body.size.x),
        };
        let person = match case.each("arrives", ["before the start", "through the zone"]) {
            "before the start" => body.at(0.0, foot),
            _ => body.at(0.0, foot - side.by(330.0)).go(foot, 60.0),
        };
        let places = vec![zone_beyond(side.frame_edge() - side.by(200.0), side, 200.0 - gap)];
        let position = if side == Way::Up { BoxPoint::Centre } else { BoxPoint::Bottom };
        let scene = Scene::new(case.seed, fps, places, vec![person.wait(30.0)]).with_position(position);
        scene.until(30.0).run().has(tracks(1).visits(1, 0))
    });
}

#[test]
fn a_zone_that_ends_well_short_of_the_edge_does_not_reach_it() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let bottom = FRAME.bottom * case.each("bottom", [0.8, 0.9]);
        let places = vec![zone(Rect { left: 300.0, top: 300.0, right: 700.0, bottom })];
        let person = NEAR_PERSON.at(0.0, xy(500.0, 680.0)).wait(10.0);
        Scene::new(case.seed, fps, places, vec![person]).run().has(tracks(1))
    });
}

#[test]
fn a_zone_counts_parked_cars_at_one_result_in_many_seconds() {
    sweep(|case| {
        let period = case.each("seconds_a_result", [5.0, 11.0, 30.0]);
        let car = |start, x, stay| CAR.at(start, xy(x, 350.0)).wait(stay);
        let mut cars = vec![car(100.0, 300.0, 600.0), car(400.0, 420.0, 900.0), car(2400.0, 300.0, 300.0)];
        if case.each("one_stays", [true, false]) {
            cars.push(car(0.0, 700.0, 1e4));
        }
        if case.each("one_missed", [false, true]) {
            cars[1] = car(400.0, 420.0, 900.0).hidden(800.0..800.0 + period);
        }
        let count = cars.len();
        let places = vec![zone(Rect { left: 200.0, top: 280.0, right: 800.0, bottom: 420.0 })];
        let outcome = Scene::new(case.seed, period.recip(), places, cars).until(4500.0).run();
        outcome.has(tracks(count).visits(count, 3))?;
        outcome.first("zone_leave", 1)?.ends(Reason::Lost, 900.0, 3.0 * period)
    });
}

#[test]
fn polygons_that_cannot_be_zones_are_refused() {
    let refusal = |points: &[Point]| check_polygon(points.into()).unwrap_err().to_string();
    assert!(refusal(&[[0.0, 0.0], [1.0, 1.0], [0.0, 0.0]]).contains("2 different points"));
    assert!(refusal(&[[0.0, 0.0], [0.5, 0.5], [1.0, 1.0]]).contains("on one line"));
    assert!(refusal(&[[0.0, 0.0], [1.0, 1.0], [1.0, 0.0], [0.0, 1.0]]).contains("crosses itself"));
    assert!(
        refusal(&[[0.0, 0.0], [0.5, 0.5], [1.0, 1.0], [1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]).contains("crosses itself")
    );
    let notched = [[0.0, 0.0], [0.5, 0.0], [1.0, 0.0], [1.0, 1.0], [0.5, 0.2], [0.0, 1.0], [0.0, 0.0]];
    assert_eq!(check_polygon(notched.into()).unwrap(), notched[..6]);
}
