//! The sites of the random scenes. Sizes and routes are in metres, and places and obstacles are in pixels.

use super::*;

pub struct Site {
    pub perspective: Perspective,
    pub places: Vec<Place>,
    pub obstacles: Vec<Rect>,
    pub objects: Vec<Object>,
}

/// Returns a body of about that size.
fn about(random: &mut Rng, like: Body, width: f64, height: f64) -> Body {
    Body { size: xy(width * between(random, 0.88..1.12), height * between(random, 0.9..1.1)), ..like }
}

fn sign(random: &mut Rng) -> f64 {
    if random.bool() { 1.0 } else { -1.0 }
}

/// Returns a point at that distance where the body is just out of the picture, on the right for a positive `side`.
fn offstage(body: Body, side: f64, distance: f64) -> Xy {
    xy(side * (distance * MIDDLE.x / Perspective::FOCAL_LENGTH + body.size.x), distance)
}

fn passing(random: &mut Rng, body: Body, from_side: f64, distance: f64, speed: f64) -> Object {
    let start = between(random, 0.0..BUSY_SECONDS);
    body.at(start, offstage(body, from_side, distance)).go(offstage(body, -from_side, distance), speed)
}

fn pedestrian(random: &mut Rng, distances: Range<f64>) -> Object {
    let body = about(random, PERSON, 0.6, 1.7);
    let side = sign(random);
    let distance = between(random, distances);
    let speed = between(random, 1.0..2.2);
    passing(random, body, side, distance, speed)
}

fn pillars(random: &mut Rng) -> Vec<Rect> {
    let count = random.usize(0..=2);
    let pillar = |_| Rect::standing_at(xy(between(random, 150.0..850.0), 600.0), xy(between(random, 8.0..70.0), 600.0));
    (0..count).map(pillar).collect()
}

fn upright_line(x: f64) -> Place {
    line(xy(x, FRAME.bottom), xy(x, 0.0))
}

/// Keeps the first of the proposed objects that are done in time or stay to the end.
fn some(count: usize, propose: impl FnMut() -> Object) -> Vec<Object> {
    let is_in_time = |object: &Object| object.end() < BUSY_SECONDS || object.end() > SECONDS + 100.0;
    std::iter::repeat_with(propose).filter(is_in_time).take(count).collect()
}

/// Two lanes and two pavements are seen from the side. Some vehicles stop on the way.
pub fn street(random: &mut Rng, fps: f64) -> Site {
    let top_speed = between(random, 6.0..25.0).min(2.2 * fps);
    let objects = some(50, || {
        let body = match random.u8(0..10) {
            0..=1 => return pedestrian(random, 14.0..15.0),
            2 => return pedestrian(random, 25.0..26.0),
            3 => about(random, TRUCK, 8.0, 3.2),
            _ => about(random, CAR, 4.4, 1.6),
        };
        let side = sign(random);
        let distance = 19.75 + 1.75 * side + between(random, -0.3..0.3);
        let speed = top_speed * between(random, 0.8..1.0);
        if speed > 10.0 || random.u8(0..5) > 0 {
            return passing(random, body, side, distance, speed);
        }
        let stop = xy(between(random, -7.0..7.0), distance);
        let braking = xy(side * speed * speed / 8.0, 0.0);
        let coming = body.at(between(random, 0.0..50.0), offstage(body, side, distance) + xy(side * 5.0, 0.0));
        let stopped = coming.go(stop + braking, speed).brake(stop, speed).wait(between(random, 1.0..12.0));
        stopped.pull_away(stop - braking, speed).go(offstage(body, -side, distance) - xy(side * 5.0, 0.0), speed)
    });
    Site {
        perspective: Perspective { height: 8.0, horizon: 100.0 },
        places: vec![
            upright_line(between(random, 300.0..700.0)),
            zone(Rect { left: between(random, 250.0..400.0), top: 240.0, right: 700.0, bottom: 395.0 }),
        ],
        obstacles: pillars(random),
        objects,
    }
}

/// Vehicles come towards the camera in two lanes and go away in two, and grow sixfold on the way.
pub fn road(random: &mut Rng, fps: f64) -> Site {
    let top_speed = between(random, 6.0..22.0).min(1.6 * fps);
    let objects = some(45, || {
        let body = if random.u8(0..6) == 0 { about(random, TRUCK, 2.5, 3.2) } else { about(random, CAR, 1.9, 1.6) };
        let lane = random.choice([-5.4, -1.8, 1.8, 5.4]).unwrap() + between(random, -0.3..0.3);
        let mut ends = [xy(lane, 48.0), xy(lane, 6.0)];
        if lane > 0.0 {
            ends.reverse();
        }
        body.at(between(random, 0.0..BUSY_SECONDS), ends[0]).go(ends[1], top_speed * between(random, 0.85..1.0))
    });
    let y = between(random, 220.0..320.0);
    Site {
        perspective: Perspective { height: 9.0, horizon: 0.0 },
        places: vec![
            line(xy(0.0, y), xy(FRAME.right, y)),
            zone(Rect { left: 100.0, top: 175.0, right: 900.0, bottom: 300.0 }),
        ],
        obstacles: Vec::new(),
        objects,
    }
}

/// Cars come and go along an aisle, in front of a row of bays. Vans and people pass and hide them.
pub fn car_park(random: &mut Rng, _fps: f64) -> Site {
    const AISLE: f64 = 16.0;
    let mut objects = some(26, || {
        let body = about(random, CAR, 2.6, 1.6);
        let bay = xy(3.6 * (f64::from(random.i8(-4..4)) + 0.5), 22.0);
        let turn = xy(bay.x, AISLE);
        let speed = between(random, 2.5..4.0);
        let parked = if random.bool() {
            body.at(0.0, bay)
        } else {
            let side = sign(random);
            let coming = body.at(between(random, 0.0..45.0), offstage(body, side, AISLE) + xy(side * 2.0, 0.0));
            coming.go(turn + xy(side * 3.0, 0.0), speed).brake(turn, speed).move_up(bay, 2.5)
        };
        if random.bool() && parked.end() < BUSY_SECONDS {
            return parked.wait(1e3);
        }
        let side = sign(random);
        let leaving = parked.wait(between(random, 5.0..45.0)).move_up(turn, 2.5);
        leaving
            .pull_away(turn + xy(side * 3.0, 0.0), speed)
            .go(offstage(body, side, AISLE) + xy(side * 2.0, 0.0), speed)
    });
    objects.extend(some(12, || {
        if random.bool() {
            return pedestrian(random, 17.0..17.7);
        }
        let body = about(random, TRUCK, 6.0, 3.2);
        let side = sign(random);
        let speed = between(random, 1.5..4.0);
        passing(random, body, side, AISLE - 1.0, speed)
    }));
    Site {
        perspective: Perspective { height: 7.0, horizon: 100.0 },
        places: vec![upright_line(500.0), zone(Rect { left: 90.0, top: 250.0, right: 910.0, bottom: 315.0 })],
        obstacles: pillars(random),
        objects,
    }
}

/// People come in at either side, stop here and there, and leave. Low shelves hide their legs.
pub fn shop(random: &mut Rng, _fps: f64) -> Site {
    let objects = some(110, || {
        let body = about(random, PERSON, 0.55, 1.7);
        let speed = between(random, 0.8..1.6);
        let door = |random: &mut Rng| offstage(body, sign(random), between(random, 5.5..12.0));
        let mut person = body.at(between(random, 0.0..BUSY_SECONDS), door(random));
        for _ in 0..random.u8(0..=2) {
            let distance = between(random, 5.5..12.0);
            person = person.go(xy(distance * between(random, -0.7..0.7), distance), speed);
            if random.bool() {
                person = person.wait(between(random, 1.0..20.0));
            }
        }
        person.go(door(random), speed)
    });
    let mut obstacles = pillars(random);
    for _ in 0..random.u8(0..=2) {
        let foot = xy(between(random, 200.0..800.0), between(random, 330.0..520.0));
        obstacles.push(Rect::standing_at(foot, xy(between(random, 80.0..200.0), between(random, 50.0..90.0))));
    }
    Site {
        perspective: Perspective { height: 4.5, horizon: 20.0 },
        places: vec![
            upright_line(between(random, 280.0..420.0)),
            zone(Rect { left: 500.0, top: 200.0, right: 820.0, bottom: between(random, 420.0..580.0) }),
        ],
        obstacles,
        objects,
    }
}
