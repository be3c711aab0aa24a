//! The things that move through a scene, and their routes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::*;

pub const LABELS: [&str; 7] = ["person", "dog", "car", "truck", "bicycle", "red", "green"];

pub fn detection(class_id: usize, score: f32, rect: Rect) -> Detection {
    Detection::new(Class { label: LABELS[class_id].into(), class_id, score }, rect.corners())
}

#[derive(Clone, Copy, PartialEq)]
pub struct Body {
    pub class_id: usize,
    pub size: Xy,
}

impl std::fmt::Debug for Body {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}({:.0}×{:.0})", LABELS[self.class_id], self.size.x, self.size.y)
    }
}

pub const PERSON: Body = Body { class_id: 0, size: xy(40.0, 100.0) };
pub const NEAR_PERSON: Body = Body { class_id: 0, size: xy(80.0, 240.0) };
pub const DOG: Body = Body { class_id: 1, size: xy(20.0, 16.0) };
/// It is 4.5 m long, at 20 pixels a metre.
pub const CAR: Body = Body { class_id: 2, size: xy(90.0, 40.0) };
pub const TRUCK: Body = Body { class_id: 3, size: xy(260.0, 160.0) };
/// These are tall, small, wide and large.
pub const BODIES: [Body; 4] = [PERSON, DOG, CAR, TRUCK];

/// Returns the speed in pixels a second, at the scale of `CAR`.
pub fn km_h(speed: f64) -> f64 {
    speed / 3.6 * 20.0
}

#[derive(Clone, Copy)]
pub struct Waypoint {
    seconds: f64,
    point: Xy,
}

/// Takes the time and the box that a detector would give, and returns the box that it gives instead.
type Fault = Box<dyn Fn(f64, Rect) -> Option<Rect>>;

/// Its route is that of the bottom centre of its box. It exists from the route's start to its end.
pub struct Object {
    pub body: Body,
    pub scores: Range<f64>,
    pub route: Vec<Waypoint>,
    pub faults: Vec<Fault>,
}

impl Body {
    pub fn at(self, seconds: f64, point: Xy) -> Object {
        Object { body: self, scores: 0.78..0.92, route: vec![Waypoint { seconds, point }], faults: Vec::new() }
    }

    /// Goes from beyond the frame to beyond the frame, by way of `point`.
    pub fn passing(self, start: f64, point: Xy, heading: Way, speed: f64) -> Object {
        let beyond_frame = |direction: f64| {
            let mut points = (0..).map(|step| point + heading.by(direction * f64::from(step) * 10.0));
            points.find(|foot| Rect::standing_at(*foot, self.size).intersection(FRAME).area() == 0.0).unwrap()
        };
        self.at(start, beyond_frame(-1.0)).go(beyond_frame(1.0), speed)
    }
}

impl Object {
    pub fn start(&self) -> f64 {
        self.route[0].seconds
    }

    pub fn end(&self) -> f64 {
        self.last().seconds
    }

    /// Objects that start at another time or place have another fingerprint.
    pub fn fingerprint(&self) -> u64 {
        let Waypoint { seconds, point } = self.route[0];
        let mut hasher = DefaultHasher::new();
        [seconds, point.x, point.y].map(f64::to_bits).hash(&mut hasher);
        hasher.finish()
    }

    fn last(&self) -> Waypoint {
        self.route[self.route.len() - 1]
    }

    pub fn reach(mut self, seconds: f64, point: Xy) -> Self {
        self.route.push(Waypoint { seconds, point });
        self
    }

    pub fn wait_until(self, seconds: f64) -> Self {
        let last = self.last();
        self.reach(seconds.max(last.seconds), last.point)
    }

    pub fn wait(self, seconds: f64) -> Self {
        let until = self.end() + seconds;
        self.wait_until(until)
    }

    pub fn go(self, point: Xy, speed: f64) -> Self {
        let last = self.last();
        self.reach(last.seconds + (point - last.point).length() / speed, point)
    }

    /// Changes its speed evenly on the way.
    fn accelerate(mut self, point: Xy, first_speed: f64, last_speed: f64) -> Self {
        let from = self.last();
        let mean_speed = first_speed.midpoint(last_speed);
        let duration = (point - from.point).length() / mean_speed;
        for step in 1..=20 {
            let share = f64::from(step) / 20.0;
            let covered = share * (first_speed + (last_speed - first_speed) * share / 2.0) / mean_speed;
            self = self.reach(from.seconds + share * duration, from.point + (point - from.point) * covered);
        }
        self
    }

    pub fn brake(self, point: Xy, from_speed: f64) -> Self {
        self.accelerate(point, from_speed, 0.0)
    }

    pub fn pull_away(self, point: Xy, to_speed: f64) -> Self {
        self.accelerate(point, 0.0, to_speed)
    }

    /// Starts from rest, and stops at the point.
    pub fn move_up(self, point: Xy, top_speed: f64) -> Self {
        let halfway = (self.last().point + point) * 0.5;
        self.pull_away(halfway, top_speed).brake(point, top_speed)
    }

    pub fn with_fault(mut self, fault: impl Fn(f64, Rect) -> Option<Rect> + 'static) -> Self {
        self.faults.push(Box::new(fault));
        self
    }

    pub fn hidden(self, during: Range<f64>) -> Self {
        self.with_fault(move |now, rect| if during.contains(&now) { None } else { Some(rect) })
    }

    pub fn point_at(&self, now: f64) -> Option<Xy> {
        let next = self.route.partition_point(|waypoint| waypoint.seconds <= now);
        let from = self.route[next.checked_sub(1)?];
        let to = self.route.get(next)?;
        Some(from.point + (to.point - from.point) * ((now - from.seconds) / (to.seconds - from.seconds)))
    }
}
