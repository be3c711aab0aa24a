//! Whatever a person could follow from frame to frame is followed.

use super::*;

const BAND: Rect = Rect { left: 560.0, top: 100.0, right: 860.0, bottom: 560.0 };

fn gate() -> Place {
    line(xy(500.0, 600.0), xy(500.0, 0.0))
}

#[test]
fn a_lone_object_is_counted_whatever_its_shape_speed_and_heading() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let body = case.each("body", BODIES);
        let heading = case.each("heading", WAYS);
        let step = case.each("pixels_a_frame", [6.0, 25.0, 60.0, 100.0]);
        let detector = noisy(case.each("noise", [0.0, 0.02]));
        let object = body.passing(0.0, MIDDLE, heading, step * fps);
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], vec![object]);
        let outcome = Scene { detector, ..scene }.run();
        outcome.has(tracks(1).crossings(1, 0))
    });
}

#[test]
fn an_object_has_its_id_from_its_second_sighting() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let body = case.each("body", BODIES);
        let heading = case.each("heading", WAYS);
        let step = case.each("pixels_a_frame", [0.0, 25.0, 90.0]);
        let mut counter = Counter::new(Vec::new());
        let mut ids = Vec::new();
        let mut starts = 0;
        for frame in 0..4 {
            let foot = MIDDLE + heading.by(step * (f64::from(frame) - 1.5));
            let mut boxes = vec![detection(body.class_id, 0.9, Rect::standing_at(foot, body.size))];
            starts += counter.update(&mut boxes, THRESHOLD, FRAME_SIZE, moment(frame, fps)).len();
            ids.push(boxes[0].track_id);
            // It may take a third box to show that two which do not overlap are not false ones.
            ensure!(frame < 2 || starts == 1, "{starts} tracks have started by frame {frame}");
        }
        ensure!(ids[1].is_some() && ids[1..].iter().all(|id| *id == ids[1]), "its ids are {ids:?}");
        Ok(())
    });
}

#[test]
fn ten_cars_in_a_row_are_ten_crossings() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        // Each car is in at least five frames.
        let speeds = [15.0, 30.0, 50.0, 100.0, 130.0].into_iter().filter(|speed| km_h(*speed) / fps < 170.0);
        let speed = km_h(case.each("km_h", speeds));
        let heading = case.each("heading", [Way::Right, Way::Left]);
        let phase = case.each("phase", [0.0, 0.3, 0.7]);
        // A car moves at most a third of the way to the next one in a frame.
        let headway = case.each("headway", [1.5_f64, 3.1]).max(3.0 / fps);
        let cars = (0..10).map(|car| CAR.passing(f64::from(car) * headway, MIDDLE, heading, speed));
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], cars.collect());
        Scene { phase, ..scene }.run().has(tracks(10).crossings(10, 0))
    });
}

#[test]
fn traffic_is_counted_both_ways_and_in_several_lanes() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let lanes = case.each("lanes", [2_u8, 4]);
        // At the smaller spacing a car hides the wheels of one in the next lane.
        let spacing = case.each("lane_spacing", [28.0, 60.0]);
        let speeds = [30.0, 50.0, 100.0].into_iter().filter(|speed| km_h(*speed) / fps < 120.0);
        let speed = km_h(case.each("km_h", speeds));
        let mut random = fastrand::Rng::with_seed(case.each("seed", 0..3));
        let mut cars = Vec::new();
        for lane in 0..lanes {
            let heading = if lane < lanes / 2 { Way::Left } else { Way::Right };
            let point = xy(500.0, 250.0 + spacing * f64::from(lane));
            let lane_speed = speed * between(&mut random, 0.75..1.0);
            let mut start = 0.0;
            for _ in 0..6 {
                start += between(&mut random, 1.8..4.0);
                cars.push(CAR.passing(start, point, heading, lane_speed));
            }
        }
        let count = cars.len();
        let outcome = Scene::new(case.seed, fps, vec![gate(), zone(BAND)], cars).run();
        outcome.has(tracks(count).crossings(count / 2, count / 2).visits(count, count))?;
        outcome.has_no_warning()
    });
}

#[test]
fn each_car_of_a_queue_that_stops_and_goes_is_counted_once() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let heading = case.each("heading", SIDES);
        let spacing = heading.extent(CAR.size) * case.each("spacing", [1.15, 1.6]);
        let pause = case.each("pause", [1.0, 6.0]);
        // The cars stop with the line between two of them, or right under one.
        let offset = case.each("offset", [0.5, 1.0]);
        let car = |place: u8| {
            let stop = |moves: u8| MIDDLE + heading.by(spacing * (f64::from(moves) - f64::from(place) - offset));
            let waiting = CAR.at(0.0, stop(0)).wait(2.0 + 0.3 * f64::from(place));
            let moved = (1..=7).fold(waiting, |car, moves| car.move_up(stop(moves), spacing / 1.5).wait(pause));
            moved.wait(10.0)
        };
        let cars = Vec::from_iter((0..4).map(car));
        let end = cars[0].end();
        let outcome = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], cars).until(end).run();
        outcome.has(tracks(4).crossings(4, 0))?;
        outcome.has_no_warning()
    });
}

#[test]
fn cars_that_stand_close_and_set_off_all_at_once_keep_their_tracks() {
    sweep(|case| {
        let fps = case.each("fps", [3.0, 5.0, 10.0]);
        let spacing = 1.15 * CAR.size.x;
        let speed = case.each("spacings_a_frame", [0.2, 0.33]) * spacing * fps;
        let car = |place: u8| {
            let stop = |moves: u8| MIDDLE + Way::Right.by(spacing * (f64::from(moves) - f64::from(place) - 0.5));
            (1..=4).fold(CAR.at(0.0, stop(0)).wait(3.0), |car, moves| car.go(stop(moves), speed).wait(3.0))
        };
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, Way::Right)], (0..3).map(car).collect());
        scene.run().has(tracks(3).crossings(3, 0))
    });
}

#[test]
fn a_car_that_the_detector_finds_only_now_and_then_is_followed() {
    sweep(|case| {
        let fps = case.each("fps", [10.0, 30.0]);
        let period = case.each("frames_apart", [2.0, 3.0]);
        let car = CAR.passing(0.0, MIDDLE, Way::Right, 100.0);
        let car = car.with_fault(move |now, rect| ((now * fps) % period < 1.0).then_some(rect));
        Scene::new(case.seed, fps, vec![line_across(MIDDLE, Way::Right)], vec![car])
            .run()
            .has(tracks(1).crossings(1, 0))
    });
}

#[test]
fn each_person_who_takes_the_last_ones_place_at_a_till_has_a_stay_of_their_own() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let spacing = case.each("spacing", [55.0, 80.0]);
        let service = case.each("service_s", [4.0, 15.0]);
        let delay = case.each("delay_s", [0.2, 1.5]);
        let till = case.each("till", [MIDDLE, xy(940.0, 350.0)]);
        let exit = till + case.each("exit", [Way::Right, Way::DownRight]).by(620.0);
        // The whole queue moves at once, so each person moves at most a third of the spacing in a frame.
        let speed = f64::min(60.0, spacing * fps / 3.0);
        let turn = service + delay + spacing / speed;
        let customer = |place: u8| {
            let spot = |place: u8| till + Way::Left.by(spacing * f64::from(place));
            let mut customer = PERSON.at(0.0, spot(place));
            for served in 0..place {
                let moves_at = f64::from(served) * turn + service + delay;
                customer = customer.wait_until(moves_at).go(spot(place - served - 1), speed);
            }
            customer.wait(service).go(exit, speed)
        };
        let place = zone_beyond(till + Way::Left.by(spacing / 2.0), Way::Right, spacing);
        let outcome = Scene::new(case.seed, fps, vec![place], (0..5).map(customer).collect()).run();
        outcome.has(tracks(5).visits(5, 5))?;
        let stay = service + spacing / speed;
        (1..5).try_for_each(|customer| outcome.first("zone_leave", customer)?.ends(Reason::Left, stay, 1.0 + 1.0 / fps))
    });
}

#[test]
fn a_vehicle_keeps_its_track_as_it_brakes_or_pulls_away() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let body = case.each("body", [CAR, TRUCK]);
        let heading = case.each("heading", WAYS);
        let speed = case.each("speed", [100.0, 200.0, 500.0].into_iter().filter(|speed| speed / fps <= 100.0));
        let point = |distance| MIDDLE + heading.by(distance);
        let coming = body.at(0.0, point(-700.0));
        let waiting = body.at(0.0, point(-150.0)).wait(3.0);
        let vehicle = match case.each("manoeuvre", ["brakes", "stops dead", "pulls away"]) {
            "brakes" => coming.go(point(-100.0), speed).brake(point(150.0), speed).wait(4.0),
            "stops dead" => coming.go(point(150.0), speed).wait(4.0),
            _ => waiting.pull_away(point(100.0), speed).go(point(700.0), speed),
        };
        Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], vec![vehicle])
            .run()
            .has(tracks(1).crossings(1, 0))
    });
}

#[test]
fn a_vehicle_keeps_its_track_as_it_comes_closer_or_goes_away() {
    sweep(|case| {
        let fps = case.each("fps", RATES_FROM_2);
        let speed = case.each("metres_a_second", [5.0, 10.0, 25.0].into_iter().filter(|speed| speed / fps <= 2.5));
        let lane = case.each("lane", [0.0, 4.0]);
        let heading = case.each("heading", [Way::Down, Way::Up]);
        let mut ends = [xy(lane, 60.0), xy(lane, 4.0)];
        if heading == Way::Up {
            ends.reverse();
        }
        let car = Body { size: xy(1.8, 1.5), ..CAR }.at(0.0, ends[0]).go(ends[1], speed);
        let scene = Scene::new(case.seed, fps, vec![line_across(MIDDLE, heading)], vec![car]);
        let perspective = Some(Perspective { height: 6.0, horizon: 100.0 });
        Scene { perspective, ..scene }.run().has(tracks(1).crossings(1, 0))
    });
}

#[test]
fn a_walker_is_followed_round_a_corner() {
    sweep(|case| {
        let fps = case.each("fps", RATES);
        let heading = case.each("heading", SIDES);
        let onwards = heading.by(case.each("turn", [200.0, -200.0])).turned_left();
        let walker = PERSON.at(0.0, MIDDLE - heading.by(180.0)).go(MIDDLE, 60.0).go(MIDDLE + onwards, 75.0);
        Scene::new(case.seed, fps, Vec::new(), vec![walker]).run().has(tracks(1))
    });
}

fn walker(body: Body, route: &[[f64; 3]]) -> Object {
    let [seconds, x, y] = route[0];
    route[1..].iter().fold(body.at(seconds, xy(x, y)), |walker, &[seconds, x, y]| walker.reach(seconds, xy(x, y)))
}

#[test]
fn counts_are_exact_at_every_rate() {
    sweep(|case| {
        let [first_fps, second_fps] = case.each("fps", [[5.0, 5.0], [10.0, 10.0], [30.0, 30.0], [30.0, 5.0]]);
        let seed = case.each("seed", 0..10);
        let dithering = (0..12).fold(walker(PERSON, &[[12.0, 400.0, 700.0], [14.5, 400.0, 560.0]]), |person, step| {
            person.reach(16.0 + f64::from(step) / 2.0, xy(if step % 2 == 0 { 488.0 } else { 512.0 }, 560.0))
        });
        let walkers = vec![
            // This one passes behind the pillar, and goes in through the gate, through the zone and away.
            walker(PERSON, &[[0.0, 100.0, 400.0], [12.0, 1060.0, 400.0]]),
            // This one goes the other way, and passes in front of the first at the gate.
            walker(PERSON, &[[0.0, 880.0, 420.0], [11.5, -40.0, 420.0]]),
            // This one dithers on the gate for six seconds, and goes in.
            dithering.reach(23.0, xy(620.0, 560.0)).reach(25.0, xy(620.0, 700.0)),
            // This one puts a foot over the gate, and turns back at once.
            walker(PERSON, &[[12.0, -20.0, 300.0], [20.0, 510.0, 300.0], [28.0, -20.0, 300.0]]),
            // This one goes around the gate's end.
            walker(PERSON, &[[20.0, -20.0, 120.0], [34.0, 1020.0, 120.0]]),
            // This one runs further than its own width between two frames at 5 FPS, and through the zone.
            walker(PERSON, &[[29.0, -20.0, 450.0], [32.8, 1020.0, 450.0]]),
            // This one stands in the zone for five seconds, with its feet on the frame's edge.
            walker(PERSON, &[[36.0, 800.0, 600.0], [41.0, 800.0, 600.0]]),
            // The zone does not count dogs.
            walker(Body { size: PERSON.size, ..DOG }, &[[36.0, 1020.0, 300.0], [46.0, -20.0, 300.0]]),
        ];
        let door = zone(Rect { left: 700.0, top: 180.0, right: 900.0, bottom: 600.0 });
        let places = vec![line(xy(500.0, 600.0), xy(500.0, 180.0)), Place { class_ids: Some(vec![0]), ..door }];
        let scene = Scene {
            fps: Box::new(move |now| if now % 4.0 < 2.0 { first_fps } else { second_fps }),
            obstacles: vec![Rect { left: 190.0, right: 290.0, ..FRAME }],
            detector: Detector { noise: 0.015, false_boxes: 0.5, ..Detector::default() },
            ..Scene::new(seed, first_fps, places, walkers).until(90.0)
        };
        let outcome = scene.run();
        outcome.has(tracks(8).crossings(3, 2).visits(4, 4))?;
        ensure!(outcome.all("track_end").len() == 8, "the tracks that ended are {:?}", outcome.all("track_end"));
        ensure!(outcome.first("out", 7)?.label == "dog", "the dog crossed under another label");
        let leave = &outcome.first("zone_leave", 6)?.happening;
        ensure!(matches!(leave, Happening::ZoneLeave { duration_s: 4.4..=5.0, occupancy: 0, .. }), "{leave:?}");
        Ok(())
    });
}
