//! When an object has entered a zone, and when it has left.

use std::sync::Arc;

use super::border::room;
use super::boxes::{Corners, Size, enclosing};
use super::events::Moment;
use super::geometry::{Point, contains, distance_to, edges, length, side};
use super::path::{DWELL_SECONDS, Waypoint};
use super::place::{inside_region, reaching_edges};

/// Within this share of the margin, an object is on the zone's edge. Time there counts towards a stay, and ends none.
const ON_THE_EDGE: f32 = 0.3;
/// For a noisy object, the edge is this many of its usual errors wide, if that is more.
const ERRORS_ON_THE_EDGE: f32 = 3.0;
/// To leave by standing outside, an object must have come this many margins from where it was deepest inside.
const MIN_TRAVEL_TO_LEAVE: f32 = 0.75;
/// To enter again by standing inside, it must have come this many from where it was furthest outside.
const MIN_TRAVEL_TO_RETURN: f32 = 1.25;
/// A track that begins inside may be a stray box, so even a confident one must last this many seconds.
const MIN_SECONDS_IF_BEGUN_INSIDE: f64 = 0.25;
/// A step is looked at in up to this many parts, so that nothing passes through a zone between two results.
const MAX_PARTS: f32 = 64.0;
/// A detector may call a van a car and a truck by turns. So a stay ends only once its object has had a label that the
/// zone does not count for this many seconds.
const MAX_OTHER_LABEL_SECONDS: f64 = 15.0;

/// Returns within how many margins of a zone's edge an object is on it.
fn on_the_edge(waypoint: Waypoint) -> f32 {
    ON_THE_EDGE.max(ERRORS_ON_THE_EDGE * waypoint.noise[0].max(waypoint.noise[1]))
}

/// A zone in pixels.
pub struct Zone {
    polygon: Vec<Point>,
    /// Those that lie on or beyond an edge of the region are left out, since nothing leaves the zone there while it can be seen.
    sides: Vec<[Point; 2]>,
    bounds: Corners,
    /// About half the way from its edge to its middle.
    half_depth: f32,
    region: Corners,
}

impl Zone {
    pub fn new(polygon: &[Point], frame: Size, region: Corners) -> Self {
        let polygon = reaching_edges(polygon, frame, region);
        let is_out_of_sight =
            |ends: &[Point; 2]| (0..4).any(|edge| ends.iter().all(|end| room(end[edge % 2], edge, region) <= 0.0));
        let area = edges(&polygon).map(|edge| side(edge, [0.0; 2])).sum::<f32>().abs() / 2.0;
        let perimeter: f32 = edges(&polygon).map(length).sum();
        Self {
            sides: edges(&polygon).filter(|edge| !is_out_of_sight(edge)).collect(),
            bounds: polygon.iter().map(|[x, y]| [*x, *y, *x, *y]).reduce(enclosing).unwrap_or_default(),
            half_depth: (area / perimeter / 2.0).max(0.5),
            polygon,
            region,
        }
    }

    /// Returns how far inside the point is. It is negative outside.
    fn depth(&self, point: Point) -> f32 {
        let point = inside_region(point, self.region);
        let distance = self.sides.iter().map(|edge| distance_to(*edge, point)).fold(f32::MAX, f32::min);
        if contains(&self.polygon, point) { distance } else { -distance }
    }

    /// Returns whether all of a step is more than `distance` outside. This is a quick test, and may miss some that are.
    fn is_far_from(&self, step: [Point; 2], distance: f32) -> bool {
        let [from, to] = step.map(|point| inside_region(point, self.region));
        (0..2).any(|axis| {
            from[axis].max(to[axis]) < self.bounds[axis] - distance
                || from[axis].min(to[axis]) > self.bounds[axis + 2] + distance
        })
    }
}

/// One object's stay in a zone.
#[derive(Clone, Debug)]
pub struct Stay {
    /// The label under which it was counted in, and so must be counted out.
    pub label: Arc<str>,
    pub entered: f64,
    pub last_inside: f64,
}

pub enum Change {
    /// It has been inside since that moment.
    Entered(Moment),
    Left(Stay),
}

/// An object is on the other side of the zone's edge, but not yet far enough or long enough for that to count.
#[derive(Clone, Debug)]
struct PendingChange {
    start: Waypoint,
    /// The time that it has spent there.
    seconds: f64,
}

/// Whether one object counts as being in a zone.
#[derive(Clone, Debug)]
pub struct Presence {
    pub stay: Option<Stay>,
    /// In margins: how far from the edge it has been on the side that it counts as being on.
    farthest: f32,
    pending: Option<PendingChange>,
    /// It was inside when it was first seen, and has been since.
    began_inside: bool,
    /// It has had a label that the zone does not count since this time.
    other_label_since: Option<f64>,
}

impl Presence {
    pub fn new(zone: &Zone, start: Waypoint) -> Self {
        let began_inside = zone.depth(start.point) > 0.0;
        let pending = began_inside.then_some(PendingChange { start, seconds: 0.0 });
        Self { stay: None, farthest: f32::MAX, pending, began_inside, other_label_since: None }
    }

    pub fn with_stay(stay: Option<Stay>) -> Self {
        let farthest = if stay.is_some() { 0.0 } else { f32::MAX };
        Self { stay, farthest, pending: None, began_inside: false, other_label_since: None }
    }

    /// `label` is `None` while the object has one that the zone does not count.
    pub fn step(
        &mut self,
        zone: &Zone,
        [from, to]: [Waypoint; 2],
        label: Option<&Arc<str>>,
        mut report: impl FnMut(Change),
    ) {
        if label.is_some() {
            self.other_label_since = None;
        } else if self.stay.is_none() {
            self.pending = None;
            return;
        } else {
            let since = *self.other_label_since.get_or_insert(to.at.seconds);
            if to.at.seconds - since > MAX_OTHER_LABEL_SECONDS {
                let stay = self.stay.take().map(|stay| Stay { last_inside: stay.last_inside.min(since), ..stay });
                *self = Self::with_stay(None);
                return stay.map(Change::Left).into_iter().for_each(report);
            }
        }
        if self.stay.is_none() && zone.is_far_from([from.point, to.point], 2.0 * to.margin) {
            *self = Self::with_stay(None);
            return;
        }
        let parts = (length([from.point, to.point]) / to.margin.min(zone.half_depth)).ceil().clamp(1.0, MAX_PARTS);
        let mut previous = from;
        for part in 1..=parts as u32 {
            let next = if part == parts as u32 { to } else { from.towards(to, part as f32 / parts) };
            let seconds = next.at.seconds - previous.at.seconds;
            let change = match self.stay {
                None => label.and_then(|label| self.step_outside(zone, next, seconds, label)),
                Some(_) => self.step_inside(zone, next, seconds),
            };
            change.into_iter().for_each(&mut report);
            previous = next;
        }
    }

    fn step_outside(&mut self, zone: &Zone, to: Waypoint, seconds: f64, label: &Arc<str>) -> Option<Change> {
        let pixels = zone.depth(to.point);
        let depth = pixels / to.margin;
        if depth <= 0.0 {
            self.farthest = self.farthest.max(-depth);
            if depth < -on_the_edge(to) {
                self.pending = None;
                self.began_inside = false;
            } else if let Some(pending) = &mut self.pending {
                // What stands on the very edge is inside half of the time, which must be enough. A stray box must not be.
                pending.seconds = (pending.seconds - seconds / 4.0).max(0.0);
            }
            return None;
        }
        let is_first = self.pending.is_none();
        let pending = self.pending.get_or_insert(PendingChange { start: to, seconds: 0.0 });
        if !is_first {
            pending.seconds += seconds;
        }
        let is_deep = pixels > to.margin.min(zone.half_depth);
        let has_gone_on = depth > ON_THE_EDGE / 2.0 && length([pending.start.point, to.point]) > 2.0 * to.margin;
        let has_stayed = pending.seconds >= DWELL_SECONDS;
        // After a stay, the way back in must be longer than the way out, so that nobody on the edge goes in and out.
        let has_come_far = self.farthest + depth >= MIN_TRAVEL_TO_RETURN || has_gone_on && depth > on_the_edge(to);
        let has_entered = if self.began_inside {
            has_stayed || has_gone_on || is_deep && to.is_confident && pending.seconds >= MIN_SECONDS_IF_BEGUN_INSIDE
        } else {
            depth > 1.0 || has_come_far && (is_deep || has_gone_on || has_stayed)
        };
        if has_entered { self.enter(label, to.at.seconds, depth) } else { None }
    }

    fn step_inside(&mut self, zone: &Zone, to: Waypoint, seconds: f64) -> Option<Change> {
        let depth = zone.depth(to.point) / to.margin;
        let stay = self.stay.as_mut()?;
        if depth > 0.0 {
            stay.last_inside = to.at.seconds;
        }
        if depth > -on_the_edge(to) {
            self.farthest = self.farthest.max(depth);
            self.pending = None;
            return None;
        }
        let is_first = self.pending.is_none();
        let pending = self.pending.get_or_insert(PendingChange { start: to, seconds: 0.0 });
        if !is_first {
            pending.seconds += seconds;
        }
        let is_far_out = -depth > (2.0 * on_the_edge(to)).max(1.0);
        let has_stayed_out = pending.seconds >= DWELL_SECONDS && self.farthest - depth >= MIN_TRAVEL_TO_LEAVE;
        if is_far_out || has_stayed_out { self.leave(-depth) } else { None }
    }

    fn enter(&mut self, label: &Arc<str>, now: f64, depth: f32) -> Option<Change> {
        let entered = self.pending.as_ref()?.start.at;
        let stay = Stay { label: label.clone(), entered: entered.seconds, last_inside: now };
        *self = Self { farthest: depth, ..Self::with_stay(Some(stay)) };
        Some(Change::Entered(entered))
    }

    fn leave(&mut self, distance: f32) -> Option<Change> {
        let stay = self.stay.take()?;
        self.farthest = distance;
        self.pending = None;
        Some(Change::Left(stay))
    }

    /// Call this when results end. Whoever had only just been found inside is counted after all.
    pub fn settle(&mut self, zone: &Zone, last: Waypoint, label: &Arc<str>) -> Option<Change> {
        let depth = zone.depth(last.point) / last.margin;
        if self.stay.is_none() && depth > ON_THE_EDGE { self.enter(label, last.at.seconds, depth) } else { None }
    }

    /// Returns whether the object was last seen outside, although its stay had not ended yet.
    pub fn is_leaving(&self) -> bool {
        self.stay.is_some() && self.pending.is_some()
    }
}
