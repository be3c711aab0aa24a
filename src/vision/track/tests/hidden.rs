//! What is hidden is waited for, and what has left is not.

use super::*;

const BAY: Rect = Rect { left: 340.0, top: 280.0, right: 660.0, bottom: 420.0 };

/// It stays in view, so that the others' absence cannot be taken for a covered lens.
fn bystander() -> Object {
    CAR.at(0.0, xy(850.0, 80.0)).wait(1e4)
}

#[test]
fn something_that_stands_keeps_its_stay_while_it_is_hidden() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let body = case.each("body", BODIES);
        let hidden = case.each("hidden_s", [2.0, 4.0, 8.0]);
        let times = case.each("times", [1_u8, 3]);
        let detector = noisy(case.each("noise", [0.0, 0.025]));
        let stay = 7.0 + f64::from(times) * (hidden + 4.0);
        let object = (0..times).fold(body.at(0.0, MIDDLE).wait(stay), |object, time| {
            let start = 7.0 + f64::from(time) * (hidden + 4.0);
            object.hidden(start..start + hidden)
        });
        let object = object.pull_away(xy(BAY.right, MIDDLE.y), 80.0);
        let left_at = object.end();
        let scene = Scene::new(case.seed, fps, vec![zone(BAY)], vec![object.go(xy(1200.0, MIDDLE.y), 80.0)]);
        let outcome = Scene { detector, ..scene }.run();
        outcome.has(tracks(1).visits(1, 1))?;
        outcome.first("zone_leave", 0)?.ends(Reason::Left, left_at, 1.0 + 2.0 / fps)
    });
}

#[test]
fn something_that_has_stood_for_long_is_waited_for_longer() {
    sweep(|case| {
        let fps = case.each("fps", [1.0, 5.0, 10.0]);
        let hidden = case.each("hidden_s", [15.0, 40.0]);
        let detector = noisy(case.each("noise", [0.0, 0.025]));
        let car = CAR.at(0.0, MIDDLE).wait(400.0).hidden(300.0..300.0 + hidden);
        let scene = Scene::new(case.seed, fps, vec![zone(BAY)], vec![car, bystander()]).until(400.0);
        Scene { detector, ..scene }.run().has(tracks(2).visits(1, 0))
    });
}

#[test]
fn a_crossing_is_counted_though_it_was_hidden() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let body = case.each("body", [PERSON, CAR, TRUCK]);
        let heading = case.each("heading", WAYS);
        let hidden = case.each("hidden_s", [2.0, 4.0, 8.0]);
        let speed = case.each("pixels_hidden", [60.0, 160.0]) / hidden;
        let half = heading.by(speed * (4.0 + hidden / 2.0));
        let object = body.at(0.0, MIDDLE - half).go(MIDDLE + half, speed).hidden(4.0..4.0 + hidden);
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], vec![object]);
        let outcome = scene.until(8.0 + hidden).run();
        outcome.has(tracks(1).crossings(1, 0))?;
        let crossing = outcome.first("in", 0)?;
        ensure!((4.0 - 1.0 / fps..4.0 + hidden + 1.0 / fps).contains(&crossing.at.seconds), "{crossing:?}");
        Ok(())
    });
}

#[test]
fn an_object_that_slides_behind_a_pillar_or_a_wall_and_out_again_is_one() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [PERSON, CAR]);
        let heading = case.each("heading", [Way::Right, Way::Left]);
        let width = body.size.x * case.each("wall_in_widths", [0.3, 1.0, 2.0, 3.5]);
        let speed = body.size.x * case.each("widths_a_second", [0.6, 1.8]);
        let wall = Rect { left: 500.0 - width / 2.0, right: 500.0 + width / 2.0, ..FRAME };
        let line_point = MIDDLE + heading.by(width * case.each("line_in_walls", [-0.55, 0.0, 0.55]));
        let places = vec![line_across(line_point, heading), zone(Rect { left: 200.0, right: 800.0, ..BAY })];
        let scene = Scene::new(case.seed, fps, places, vec![body.passing(0.0, MIDDLE, heading, speed)]);
        Scene { obstacles: vec![wall], ..scene }.run().has(tracks(1).crossings(1, 0).visits(1, 1))
    });
}

#[test]
fn an_object_that_passes_under_a_bridge_is_one() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [PERSON, CAR]);
        let heading = case.each("heading", [Way::Down, Way::Up]);
        let depth = body.size.y * case.each("bridge_in_heights", [0.4, 1.0, 1.8]);
        let speed = body.size.y * case.each("heights_a_second", [0.5, 1.5]);
        let bridge = Rect { top: 300.0 - depth / 2.0, bottom: 300.0 + depth / 2.0, ..FRAME };
        let object = body.passing(0.0, MIDDLE, heading, speed).with_fault(move |_, rect| {
            rect.without(bridge).filter(|piece| piece.size().y > body.size.y / 4.0).reduce(Rect::enclosing)
        });
        let line_point = xy(500.0, 300.0 + depth * case.each("line_in_bridges", [-0.55, 0.0, 0.55]));
        let scene = Scene::new(case.seed, fps, vec![line_across(line_point, heading)], vec![object]);
        scene.run().has(tracks(1).crossings(1, 0))
    });
}

#[test]
fn someone_who_waits_behind_a_pillar_keeps_their_stay() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let pause = case.each("pause_s", [1.0, 3.0, 6.0]);
        let exit = case.each("exit", [xy(1050.0, 350.0), xy(-50.0, 350.0)]);
        let person = PERSON.at(0.0, xy(-50.0, 350.0)).go(MIDDLE, 60.0).wait(pause).go(exit, 60.0);
        let scene = Scene::new(case.seed, fps, vec![zone(BAY)], vec![person]);
        let outcome = Scene { obstacles: vec![Rect { left: 465.0, right: 535.0, ..FRAME }], ..scene }.run();
        outcome.has(tracks(1).visits(1, 1))?;
        outcome.first("zone_leave", 0)?.ends(Reason::Left, BAY.size().x / 60.0 + pause, 1.0 + 1.0 / fps)
    });
}

#[test]
fn a_parked_car_keeps_its_stay_while_others_pass_in_front_of_it() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("passing", [Body { size: xy(100.0, 48.0), ..CAR }, TRUCK, NEAR_PERSON]);
        let speed = case.each("speed", [45.0, 150.0]);
        let nearer = case.each("pixels_nearer", [16.0, 30.0]);
        let mut objects = vec![CAR.at(0.0, MIDDLE).wait(100.0)];
        objects.push(body.passing(5.0, MIDDLE + xy(0.0, nearer), Way::Right, speed));
        objects.push(body.passing(40.0, MIDDLE + xy(0.0, nearer), Way::Left, speed));
        let bay = Place { class_ids: Some(vec![CAR.class_id]), ..zone(Rect { bottom: MIDDLE.y + 8.0, ..BAY }) };
        Scene::new(case.seed, fps, vec![bay], objects).until(80.0).run().has(tracks(3).visits(1, 0))
    });
}

#[test]
fn a_car_that_leaves_its_bay_and_another_that_parks_there_are_two() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let exit = case.each("exit", [Way::Right, Way::Down]);
        let stay = case.each("stay_s", [10.0, 90.0]);
        let delay = case.each("delay_s", [2.0, 6.0, 20.0]);
        let mut first = CAR.at(0.0, MIDDLE).wait(stay).pull_away(MIDDLE + exit.by(160.0), 70.0);
        first = first.go(MIDDLE + exit.by(600.0), 70.0);
        // The second car is seen to arrive, so it is not the first, even if nobody saw that one leave.
        if case.each("leaves_unseen", [false, true]) {
            first = first.hidden(stay..1e4);
        }
        let second = CAR.at(stay + delay - 5.0, xy(-60.0, 350.0)).go(xy(360.0, 350.0), 70.0).brake(MIDDLE, 70.0);
        let scene = Scene::new(case.seed, fps, vec![zone(BAY)], vec![first, second.wait(1e4), bystander()]);
        let outcome = scene.until(2.0 * stay + 60.0).run();
        outcome.has(tracks(3).visits(2, 1))?;
        outcome.first("zone_leave", 0).map(drop)
    });
}

#[test]
fn someone_who_leaves_by_an_edge_and_someone_who_enters_there_at_once_are_two() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [PERSON, CAR]);
        let side = case.each("side", SIDES);
        let speed = case.each("speed", [50.0, 120.0]);
        // At least two results show nobody, or it could be one who turned round.
        let delay = case.each("delay_s", [0.3_f64, 1.5, 4.0]).max(2.0 / fps);
        let beyond = match side {
            Way::Up => 0.0,
            Way::Down => body.size.y,
            _ => body.size.x / 2.0,
        };
        let outside = side.frame_edge() + side.by(beyond);
        let inside = side.frame_edge() - side.by(320.0);
        let first = body.at(0.0, inside).go(outside, speed);
        let second = body.at(first.end() + delay, outside).go(inside, speed);
        let end = second.end();
        let door = zone_beyond(side.frame_edge() - side.by(200.0), side, 200.0);
        let outcome = Scene::new(case.seed, fps, vec![door], vec![first, second]).until(end).run();
        outcome.has(tracks(2).visits(2, 2))
    });
}

#[test]
fn what_left_by_an_edge_is_not_waited_for() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let body = case.each("body", BODIES);
        let heading = case.each("heading", WAYS);
        let object = body.passing(0.0, MIDDLE, heading, case.each("speed", [40.0, 100.0]));
        let gone_at = object.end();
        let outcome = Scene::new(case.seed, fps, vec![zone(FRAME)], vec![object]).run();
        outcome.has(tracks(1).visits(1, 1))?;
        for event in [outcome.first("zone_leave", 0)?, outcome.first("track_end", 0)?] {
            event.ends(Reason::Left, gone_at / 2.0, gone_at / 2.0)?;
            ensure!(event.reported < gone_at + 2.0 + 3.0 / fps, "{event:?}, though it had gone by {gone_at:.2} s");
        }
        Ok(())
    });
}

#[test]
fn what_vanishes_inside_the_picture_is_lost_after_ten_seconds_and_its_stay_ends_where_it_was_last_seen() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let heading = case.each("heading", WAYS);
        let person = PERSON.at(0.0, MIDDLE - heading.by(120.0)).go(MIDDLE, 20.0);
        let hall = zone(Rect { left: 100.0, top: 100.0, right: 900.0, bottom: 590.0 });
        let outcome = Scene::new(case.seed, fps, vec![hall], vec![person, bystander()]).until(30.0).run();
        outcome.has(tracks(2).visits(1, 1))?;
        for event in [outcome.first("zone_leave", 0)?, outcome.first("track_end", 0)?] {
            event.ends(Reason::Lost, 6.0, 0.5 + 3.0 / fps)?;
            ensure!((event.reported - 16.0).abs() < 1.0 + 1.0 / fps, "{event:?}, though it vanished at 6 s");
        }
        Ok(())
    });
}

#[test]
fn lost_after_holds_exactly_for_what_moves_and_for_what_stands() {
    sweep(|case| {
        let fps = case.each("fps", [2.0, 5.0, 15.0]);
        let lost_after = case.each("lost_after", [2.0, 6.0, 30.0]);
        let speed = case.each("speed", [0.0, 4.0]);
        let is_back_in_time = case.each("back_in_time", [true, false]);
        let hidden = lost_after + if is_back_in_time { -2.5 / fps } else { 2.5 / fps };
        let car = CAR.at(0.0, xy(200.0, 350.0)).reach(110.0, xy(200.0 + 110.0 * speed, 350.0));
        let mut objects = vec![car.hidden(60.0..60.0 + hidden)];
        if case.each("bystander", [false, true]) {
            objects.push(bystander());
        }
        let count = objects.len();
        let scene = Scene::new(case.seed, fps, vec![zone(Rect { left: 100.0, right: 900.0, ..BAY })], objects);
        let settings = TrackSettings { lost_after: Some(lost_after), ..TrackSettings::default() };
        let outcome = Scene { settings, ..scene }.until(105.0).run();
        if is_back_in_time {
            return outcome.has(tracks(count).visits(1, 0));
        }
        ensure!(outcome.totals() == tracks(count + 1).visits(2, 1), "{:?}", outcome.events);
        let leave = outcome.first("zone_leave", 0)?;
        ensure!((leave.reported - 60.0 - lost_after).abs() < 1.1 / fps, "{leave:?}, though it vanished at 60 s");
        leave.ends(Reason::Lost, 60.0, 0.5 + 3.0 / fps)
    });
}
