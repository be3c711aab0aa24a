//! When an object has crossed a line.

use super::boxes::{Corners, Size};
use super::events::Moment;
use super::geometry::{Point, length, minus, norm, passes_between, side};
use super::path::{DWELL_SECONDS, Waypoint};
use super::place::{inside_region, reaching_edges};

/// Within this share of the margin, an object is on the line, and on neither side.
const ON_THE_LINE: f32 = 0.12;
/// A noisy object must be further beyond a line than a steady one. These are in its boxes' usual errors: what is added
/// to the margin, how far beyond it must be after a second there, and how far when it goes out of sight.
const ERRORS_ADDED_TO_MARGIN: f32 = 2.0;
const ERRORS_AFTER_A_SECOND: f32 = 10.0;
const ERRORS_WHEN_LOST: f32 = 2.5;

/// A way back that stops just beyond the line must be this many margins long, so that someone who dithers is counted once.
const WAY_BACK: f32 = 2.0;
/// The longer the object then stands there, the less is asked of it, down to this.
const WAY_BACK_AFTER_STANDING: f32 = 0.6;
const AVERAGING_SECONDS: f32 = 0.4;

/// A line in pixels.
pub struct Line {
    ends: [Point; 2],
    length: f32,
    region: Corners,
}

impl Line {
    pub fn new(from: Point, to: Point, frame: Size, region: Corners) -> Self {
        let ends = reaching_edges(&[from, to], frame, region);
        let ends = [ends[0], ends[1]];
        Self { ends, length: length(ends).max(f32::MIN_POSITIVE), region }
    }

    /// Returns the point's distance from the line, which is positive on the side that is in.
    fn offset(&self, point: Point) -> f32 {
        side(self.ends, point) / self.length
    }

    fn noise_across(&self, [across, down]: [f32; 2]) -> f32 {
        let [x, y] = minus(self.ends[1], self.ends[0]);
        norm([y * across, x * down]) / self.length
    }

    /// Returns whether a step that changes sides goes through the line itself, and not around an end.
    fn is_passed_by(&self, step: [Point; 2]) -> bool {
        let in_region = step.map(|point| inside_region(point, self.region));
        passes_between(step, self.ends) || passes_between(in_region, self.ends)
    }
}

pub struct Crossing {
    pub is_inward: bool,
    pub at: Moment,
}

/// An object has passed the line, but is not yet far enough or long enough beyond it for that to count.
#[derive(Clone, Debug)]
struct PendingCrossing {
    at: Moment,
    went_through: bool,
    /// This is its distance beyond the line in margins, averaged over the latest sightings.
    distance: f32,
    sightings: u32,
    /// This is the usual error of its boxes across the line, in margins.
    noise: f32,
}

/// The side of a line that one object counts as being on.
#[derive(Clone, Debug)]
pub struct LineSide {
    is_in: bool,
    /// In margins: how far from the line it has been on that side.
    farthest: f32,
    has_changed: bool,
    /// The side is that of the place where the track began, which may still be corrected.
    is_from_origin: bool,
    pending: Option<PendingCrossing>,
}

impl LineSide {
    pub fn new(line: &Line, start: Waypoint) -> Self {
        let offset = line.offset(start.point);
        Self {
            is_in: offset > 0.0,
            farthest: offset.abs() / start.margin,
            has_changed: false,
            is_from_origin: false,
            pending: None,
        }
    }

    pub fn at_origin(line: &Line, origin: Waypoint) -> Self {
        Self { is_from_origin: true, ..Self::new(line, origin) }
    }

    /// Returns whether the object turns out to have started on the other side.
    pub fn started_elsewhere(&self, line: &Line, origin: Waypoint) -> bool {
        self.is_from_origin && (line.offset(origin.point) > 0.0) != self.is_in
    }

    /// Returns whether the object has passed the line, and that has not been counted yet.
    pub fn is_crossing(&self) -> bool {
        self.pending.is_some()
    }

    pub fn step(&mut self, line: &Line, from: Waypoint, to: Waypoint) -> Option<Crossing> {
        let offset = line.offset(to.point);
        let distance = offset.abs() / to.margin;
        if (offset > 0.0) == self.is_in {
            // One stray box does not show that the object has been further away.
            self.farthest = self.farthest.max(distance.min(line.offset(from.point).abs() / to.margin));
            self.pending = None;
            return None;
        }
        let pending = self.pending.get_or_insert_with(|| {
            let before = line.offset(from.point).abs();
            let at = from.at.towards(to.at, before / (before + offset.abs()).max(f32::MIN_POSITIVE));
            PendingCrossing {
                at,
                went_through: line.is_passed_by([from.point, to.point]),
                distance,
                sightings: 0,
                noise: 0.0,
            }
        });
        let step = (to.at.seconds - from.at.seconds) as f32;
        pending.distance += (distance - pending.distance) * step / (step + AVERAGING_SECONDS);
        pending.sightings = pending.sightings.saturating_add(1);
        pending.noise = line.noise_across(to.noise);
        if distance > 1.0 + ERRORS_ADDED_TO_MARGIN * pending.noise {
            return self.change_sides(distance);
        }
        let seconds = to.at.seconds - pending.at.seconds;
        let has_stayed = pending.sightings > 1 && seconds >= DWELL_SECONDS;
        // The longer it stays, the more of the noise averages out.
        let min_distance = ERRORS_AFTER_A_SECOND * pending.noise / (seconds as f32).sqrt();
        if !has_stayed || pending.distance.midpoint(distance) <= min_distance {
            return None;
        }
        let min_way_back = (WAY_BACK / seconds as f32).max(WAY_BACK_AFTER_STANDING);
        self.settle_after(if self.has_changed { min_way_back } else { 1.0 })
    }

    /// Call this when the object has gone out of sight. If it was just beyond the line then, it has crossed.
    pub fn settle(&mut self) -> Option<Crossing> {
        self.settle_after(1.0)
    }

    /// Counts the pending crossing if the object has come at least `min_travel` margins, which is more than noise moves it.
    fn settle_after(&mut self, min_travel: f32) -> Option<Crossing> {
        let pending = self.pending.as_ref()?;
        let distance = pending.distance;
        let is_beyond = distance > ON_THE_LINE.max(ERRORS_WHEN_LOST * pending.noise);
        if is_beyond && self.farthest + distance >= min_travel + ERRORS_ADDED_TO_MARGIN * pending.noise {
            self.change_sides(distance)
        } else {
            None
        }
    }

    fn change_sides(&mut self, distance: f32) -> Option<Crossing> {
        let pending = self.pending.take()?;
        *self =
            Self { is_in: !self.is_in, farthest: distance, has_changed: true, is_from_origin: false, pending: None };
        pending.went_through.then_some(Crossing { is_inward: self.is_in, at: pending.at })
    }
}
