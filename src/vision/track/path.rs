//! An object's positions, one after the other, as zones and lines get them.

use super::boxes::{Corners, centre_of, scale_of, size_of};
use super::events::Moment;
use super::geometry::{Point, minus, plus, stretched, times};
use super::object::{Sighting, Track};

/// An object is clearly beyond a line or a zone's edge once it is this share of its scale away from it.
const MARGIN: f32 = 0.25;
/// Nearer than that, it must stay there for this many seconds.
pub const DWELL_SECONDS: f64 = 0.95;

/// The point of an object's whole box that is its position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BoxPoint {
    /// The middle of the bottom edge is where the object stands on the ground.
    #[default]
    Bottom,
    Centre,
}

impl BoxPoint {
    pub fn of(self, corners: Corners) -> Point {
        let [x, y] = centre_of(corners);
        match self {
            Self::Bottom => [x, corners[3]],
            Self::Centre => [x, y],
        }
    }
}

/// An object's position at some moment, in pixels. It may be outside the frame.
#[derive(Clone, Copy, Debug)]
pub struct Waypoint {
    pub point: Point,
    pub at: Moment,
    /// In pixels. See `MARGIN`.
    pub margin: f32,
    /// The usual error of its position, across and down, in margins.
    pub noise: [f32; 2],
    pub is_confident: bool,
}

impl Waypoint {
    pub fn new(track: &Track, sighting: Sighting, position: BoxPoint) -> Self {
        Self {
            point: position.of(sighting.whole),
            at: sighting.at,
            margin: MARGIN * scale_of(size_of(sighting.whole)),
            noise: track.noise().map(|noise| noise / MARGIN),
            is_confident: track.is_confident,
        }
    }

    /// Returns where the object was at that share of the way to a later waypoint.
    pub fn towards(self, later: Self, share: f32) -> Self {
        Self {
            point: plus(self.point, times(minus(later.point, self.point), share)),
            at: self.at.towards(later.at, share),
            ..later
        }
    }

    pub fn rescale(&mut self, factors: [f32; 2]) {
        self.point = stretched(self.point, factors);
        self.margin *= factors[1];
    }
}

/// Passes an object's positions on, but holds one that may be a jump back until the next shows whether it was.
pub struct Waypoints {
    pub origin: Waypoint,
    /// The last position that was passed on.
    pub last: Waypoint,
    pub held_back: Option<Waypoint>,
}

impl Waypoints {
    pub fn new(origin: Waypoint) -> Self {
        Self { origin, last: origin, held_back: None }
    }

    /// Returns the waypoints that the object has reached since `last`. The caller sets `last` to each in turn.
    pub fn add(&mut self, next: Waypoint, may_be_jump: bool) -> impl Iterator<Item = Waypoint> + use<> {
        // The median of three positions is the middle one when something moves on, and a neighbour when it has jumped.
        let earlier = self.held_back.take().map(|held| {
            let median = |axis: usize| {
                let before = self.last.point[axis];
                let after = next.point[axis];
                held.point[axis].max(before.min(after)).min(before.max(after))
            };
            Waypoint { point: [median(0), median(1)], ..held }
        });
        if may_be_jump {
            self.held_back = Some(next);
        }
        earlier.into_iter().chain((!may_be_jump).then_some(next))
    }

    /// Call this when the object's shape turns out to be another, so that every position so far was off by as much.
    pub fn move_origin(&mut self, origin: Waypoint) {
        let offset = minus(origin.point, self.origin.point);
        self.origin = origin;
        for waypoint in std::iter::once(&mut self.last).chain(&mut self.held_back) {
            waypoint.point = plus(waypoint.point, offset);
        }
    }

    pub fn rescale(&mut self, factors: [f32; 2]) {
        for waypoint in [&mut self.origin, &mut self.last].into_iter().chain(&mut self.held_back) {
            waypoint.rescale(factors);
        }
    }
}
