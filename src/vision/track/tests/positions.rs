//! A position is the object's, whatever happens to its box.

use super::*;

/// Checks that an object crosses nothing and keeps its stay, with a line or a zone's edge at `edge`.
/// `heading` leads from the object to that edge.
fn stays_on_its_side(case: &mut Case, fps: f64, edge: Xy, heading: Way, scene: impl FnOnce(Scene) -> Scene) -> Check {
    let around = Place { name: "around".into(), ..zone_beyond(edge - heading.by(180.0), heading, 180.0) };
    let places = vec![line_across(edge, heading), zone_beyond(edge, heading, 150.0), around];
    scene(Scene::new(case.seed, fps, places, Vec::new())).until(30.0).run().has(tracks(1).visits(1, 0))
}

#[test]
fn a_box_that_is_cut_by_something_in_front_moves_nobody() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [NEAR_PERSON, TRUCK]);
        let side = case.each("side", SIDES);
        let share = case.each("share", [0.35, 0.6]);
        let cut_s = case.each("cut_s", [0.5, 3.0, 12.0]);
        // What is in front comes at once, or slides in and out.
        let slide_s = case.each("slide_s", [1e-6, 1.5]);
        let period = 4.0 + cut_s + 2.0 * slide_s;
        let object = body.at(0.0, MIDDLE).wait(30.0).with_fault(move |now, rect| {
            let to_nearest_end = (now % period - 4.0).min(period - now % period);
            Some(rect.cut(side, share * (to_nearest_end / slide_s).clamp(0.0, 1.0)))
        });
        // A cut from above does not move the bottom of a box.
        let position = if side == Way::Up { BoxPoint::Centre } else { BoxPoint::Bottom };
        let point = if side == Way::Up { MIDDLE + side.by(body.size.y / 2.0) } else { MIDDLE };
        let shift = share * side.extent(body.size) * if side == Way::Down { 1.0 } else { 0.5 };
        let edge = point - side.by(0.4 * shift);
        stays_on_its_side(case, fps, edge, side.opposite(), |scene| {
            Scene { objects: vec![object], ..scene }.with_position(position)
        })
    });
}

#[test]
fn a_box_that_is_wrong_for_one_frame_moves_nobody() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [PERSON, CAR, TRUCK]);
        let heading = case.each("heading", SIDES);
        let fault = case.each("fault", ["jumps", "doubles", "halves"]);
        let drift = heading.by(case.each("drift", [0.0, 120.0])).turned_left();
        let wrong = move |rect: Rect| match fault {
            "jumps" => rect.shifted(heading.by(0.6 * heading.extent(body.size))),
            "doubles" => rect.cut(heading, -1.0),
            _ => rect.cut(heading.opposite(), 0.5),
        };
        let object = body.at(0.0, MIDDLE - drift).reach(30.0, MIDDLE + drift);
        let object =
            object.with_fault(move |now, rect| Some(if (now + 4.0) % 8.0 < 1.0 / fps { wrong(rect) } else { rect }));
        let edge = MIDDLE + heading.by(0.15 * heading.extent(body.size));
        stays_on_its_side(case, fps, edge, heading, |scene| Scene { objects: vec![object], ..scene })
    });
}

#[test]
fn legs_that_are_hidden_bit_by_bit_move_nobody_who_has_only_just_come() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let start = case.each("start_s", [0.8, 1.2]);
        let slide_s = case.each("slide_s", [0.25, 0.5, 1.0]);
        let cut =
            move |now: f64, rect: Rect| Some(rect.cut(Way::Down, 0.5 * ((now - start) / slide_s).clamp(0.0, 1.0)));
        let person = NEAR_PERSON.at(0.0, MIDDLE).wait(10.0).with_fault(cut);
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE + Way::Up.by(45.0), Way::Up)], vec![person]);
        Scene { detector: noisy(case.each("noise", [0.0, 0.01])), ..scene }.run().has(tracks(1))
    });
}

#[test]
fn a_first_box_that_is_wrong_takes_nobody_across_a_line() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let fault = case.each("fault", ["no legs", "too tall", "jumps"]);
        let heading = if fault == "too tall" { Way::Down } else { Way::Up };
        let wrong = move |rect: Rect| match fault {
            "no legs" => rect.cut(Way::Down, 0.4),
            "too tall" => rect.cut(Way::Down, -0.4),
            _ => rect.shifted(Way::Up.by(80.0)),
        };
        let person = NEAR_PERSON.at(0.0, MIDDLE).wait(10.0);
        let person = person.with_fault(move |now, rect| Some(if now < 1.0 / fps { wrong(rect) } else { rect }));
        let outcome =
            Scene::new(case.seed, fps, vec![line_across(MIDDLE + heading.by(30.0), heading)], vec![person]).run();
        ensure!(outcome.totals() == tracks(1), "{:?}", outcome.events);
        Ok(())
    });
}

#[test]
fn someone_who_walks_beside_a_line_and_behind_a_low_wall_does_not_cross_it() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let heading = case.each("heading", [Way::Right, Way::Left]);
        let speed = case.each("speed", [50.0, 150.0]);
        let top = 450.0 - NEAR_PERSON.size.y * case.each("share", [0.3, 0.6]);
        // Behind the second wall, the person is first or last seen without legs.
        let left = case.each("wall_from", [350.0, -100.0]);
        let person = NEAR_PERSON.passing(0.0, xy(500.0, 450.0), heading, speed);
        let scene = Scene::new(case.seed, fps, vec![line(xy(0.0, 420.0), xy(1000.0, 420.0))], vec![person]);
        Scene { obstacles: vec![Rect { left, top, right: 650.0, bottom: 480.0 }], ..scene }.run().has(tracks(1))
    });
}

#[test]
fn a_vehicle_that_stops_short_of_a_line_and_partly_behind_a_wall_does_not_cross_it() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let heading = case.each("heading", [Way::Right, Way::Left]);
        let speed = case.each("speed", [60.0, 160.0]);
        // The wall hides the truck's rear, so the middle of what shows is beyond the line.
        let wall = Rect::standing_at(xy(500.0, 600.0) - heading.by(60.0), xy(160.0, 600.0));
        let start = MIDDLE - heading.by(360.0);
        let truck = TRUCK.at(0.0, start).wait(2.0).move_up(MIDDLE, speed).wait(5.0).move_up(start, speed).wait(2.0);
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE + heading.by(45.0), heading)], vec![truck]);
        Scene { obstacles: vec![wall], ..scene }.run().has(tracks(1))
    });
}

#[test]
fn a_line_near_the_edge_is_crossed_though_the_frame_cuts_the_box() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let side = case.each("side", [Way::Down, Way::Left, Way::Right]);
        let body = case.each("body", [NEAR_PERSON, TRUCK]);
        let from_edge = case.each("from_edge", [0.1, 0.05, 0.02]) * side.extent(FRAME.size());
        let speed = case.each("speed", [50.0, 120.0]);
        let pause = case.each("pause_s", [2.0, 6.0]);
        let inside = side.frame_edge() - side.by(300.0);
        // Two fifths of the object still show.
        let beyond = side.extent(body.size) * if side == Way::Down { 0.6 } else { 0.1 };
        let object = body.at(0.0, inside).go(side.frame_edge() + side.by(beyond), speed).wait(pause).go(inside, speed);
        let places = vec![line_across(side.frame_edge() - side.by(from_edge), side)];
        Scene::new(case.seed, fps, places, vec![object]).run().has(tracks(1).crossings(1, 1))
    });
}

#[test]
fn a_line_near_the_edge_counts_those_who_leave_or_enter_there() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let side = case.each("side", SIDES);
        // A box's bottom never shows near the top edge unless the object is small.
        let positions = if side == Way::Up { vec![BoxPoint::Centre] } else { vec![BoxPoint::Bottom, BoxPoint::Centre] };
        let position = case.each("position", positions);
        let from_edge = case.each("from_edge", [0.1, 0.05]) * side.extent(FRAME.size());
        let heading = case.each("heading", [side, side.opposite()]);
        let speed = case.each("speed", [60.0, 140.0].into_iter().filter(|speed| speed / fps <= 30.0));
        let person = Body { size: xy(200.0, 200.0), ..PERSON }.passing(0.0, MIDDLE, heading, speed);
        let places = vec![line_across(side.frame_edge() - side.by(from_edge), heading)];
        Scene::new(case.seed, fps, places, vec![person]).with_position(position).run().has(tracks(1).crossings(1, 0))
    });
}

#[test]
fn position_chooses_the_point_that_crosses_lines_and_enters_zones() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let position = case.each("position", [BoxPoint::Bottom, BoxPoint::Centre]);
        let passing = case.each("passing", [BoxPoint::Bottom, BoxPoint::Centre]);
        // Only one of the two points passes through the line and the zone.
        let y = if passing == BoxPoint::Bottom { 450.0 } else { 450.0 - NEAR_PERSON.size.y / 2.0 };
        let band = Rect { left: 300.0, top: y - 75.0, right: 700.0, bottom: y + 75.0 };
        let places = vec![line(xy(500.0, band.bottom), xy(500.0, band.top)), zone(band)];
        let person = NEAR_PERSON.passing(0.0, xy(500.0, 450.0), Way::Right, 100.0);
        let count = usize::from(position == passing);
        let outcome = Scene::new(case.seed, fps, places, vec![person]).with_position(position).run();
        outcome.has(tracks(1).crossings(count, 0).visits(count, count))
    });
}
