//! Whether a new track is an object that has been hidden.
//!
//! The new track's position, velocity and size are held against each thing that the object could have done unseen.
//! Every cost here is a negative log-likelihood.

use super::border::cut_edges;
use super::boxes::{Corners, Size, box_around, centre_of, is_same_size, size_of, widened};
use super::geometry::{Point, along_and_across, dot, length, minus, norm, plus, times};
use super::motion::{measurement_error, misfit_of};
use super::object::{MIN_SPEED, REST_RADIUS, Track};
use super::pace::{MAX_PREDICTION, ResultContext};
use crate::vision::overlap;

/// Beyond this cost, the new track is more likely another object.
const MAX_COST: f32 = 13.0;
/// However long it was hidden, the vagueness of an object's position costs no more than this on each axis.
const MAX_VAGUENESS: f32 = 4.5;
/// These are the costs of what is possible, but not the first thing to expect.
const STOPPED_MEANWHILE: f32 = 3.0;
const TURNED_BACK: f32 = 1.0;
const SUDDEN_CHANGE: f32 = 3.0;
const STILL_PARTLY_HIDDEN: f32 = 1.5;
const WAS_PARTLY_HIDDEN: f32 = 3.0;
const BACK_AT_AN_EDGE: f32 = 3.0;
/// Few things can hide an object over a long way. This is the cost of each of its own lengths.
const PER_LENGTH_HIDDEN: f32 = 0.4;

/// While it is hidden, an object's velocity usually changes by this share of its scale, or of its speed, in a second.
const CHANGE_OF_SPEED: f32 = 0.25;
const SHARE_OF_SPEED: f32 = 0.15;
/// A sudden start, stop or turn changes it by this many of its own lengths. That explains only a gap of a few seconds.
const SUDDEN_CHANGE_OF_SPEED: f32 = 1.2;
const MAX_GAP_OF_SUDDEN_CHANGE: f32 = 2.0;
/// What was at rest has most likely stayed where it was until this many seconds before it was seen again.
const MAX_GAP_AT_REST: f32 = 1.5;
/// The first and last boxes of a hidden object are poor ones. These are their errors, as shares of its scale and size.
const POSITION_ERROR: f32 = 0.15;
const SIZE_ERROR: f32 = 0.1;
const SIZE_CHANGE_PER_SECOND: f32 = 0.04;
/// A walker's width changes with each stride, and a vehicle's as it turns. So it errs this many times as much.
const WIDTH_ERRORS: f32 = 2.5;
/// An object is found up to this many position errors further away than its speed explains.
const SLACK: f32 = 2.0;
/// While it is hidden, it may be this many times as fast as before or after.
const MAX_SPEEDUP: f32 = 1.5;
/// The logarithm of its height changes by at most this much if it has not moved.
const MAX_SIZE_CHANGE: f32 = 0.3;
/// Perspective allows this much more for each scale that it has moved.
const SIZE_CHANGE_PER_SCALE: f32 = 0.15;
/// A side is only a part of another if it is shorter than this share of it.
const PART: f32 = 0.8;
/// Where motion says nothing, a new track must overlap the hidden one's last box this much.
const MIN_OVERLAP: f32 = 0.4;
/// With more seconds than this between results, the time between them is as good as unwatched.
const MAX_WATCHED_STEP: f64 = 2.0;

pub struct Join {
    /// Lower is better.
    pub cost: f32,
    /// This is the object's whole box at the new track's first and last sighting.
    pub path: [Corners; 2],
}

impl Join {
    /// Returns `None` if they are two objects.
    pub fn of(hidden: &Track, new: &Track, context: ResultContext) -> Option<Self> {
        let gap = new.first.at.seconds - hidden.last.at.seconds;
        if gap <= 0.0 || hidden.absence.exit_edge.is_some() || is_out_of_reach(hidden, new, gap as f32) {
            return None;
        }
        let label_cost = 2.0 * hidden.label_cost(&new.detection)?;
        // A detector may give one object two labels, but not two sizes as well.
        if label_cost > 0.0 && !is_same_size(hidden.size.get(), new.size.get()) {
            return None;
        }
        let was_watched = hidden.absence.outage.is_none() && context.usual_step <= MAX_WATCHED_STEP;
        if hidden.absence.is_unpredictable || gap > MAX_PREDICTION && !was_watched {
            return Self::in_same_place(hidden, new);
        }
        if new.entry_edge(context.region).is_some() {
            return None;
        }
        let edge_cost = if has_come_to_an_edge(hidden, new, context.region) { BACK_AT_AN_EDGE } else { 0.0 };
        let joins = explanations(hidden.size.get(), new).filter_map(|explanation| {
            let reappearance = Reappearance::new(hidden, explanation.compared, new.age() as f32, gap as f32);
            let cost = || label_cost + edge_cost + explanation.cost + reappearance.cost();
            reappearance.is_possible().then(|| Self { cost: cost(), path: explanation.whole })
        });
        joins.min_by(|a, b| a.cost.total_cmp(&b.cost)).filter(|join| join.cost < MAX_COST)
    }

    fn in_same_place(hidden: &Track, new: &Track) -> Option<Self> {
        let path = [new.first.whole, new.last.whole];
        let shared = overlap(hidden.last.whole, path[0]).min(overlap(hidden.last.whole, path[1]));
        let is_still = hidden.is_at_rest() || !new.is_moving();
        (shared >= MIN_OVERLAP && is_still).then_some(Self { cost: MAX_COST - shared, path })
    }
}

/// This quick test spares the full one for most pairs in a crowd.
fn is_out_of_reach(hidden: &Track, new: &Track, gap: f32) -> bool {
    let [width, height] = hidden.size.get();
    let speed = norm(hidden.motion.velocity()).max(norm(new.motion.velocity()));
    let reach = 1.5 * speed * gap + width.max(height) * (2.0 + gap.min(MAX_GAP_OF_SUDDEN_CHANGE));
    length([hidden.last.whole, new.first.whole].map(centre_of)) > reach
}

/// What appears at an edge of the frame has usually come over it, unless the hidden object was there too.
fn has_come_to_an_edge(hidden: &Track, new: &Track, region: Corners) -> bool {
    let near_edges = |corners: Corners| cut_edges(widened(corners, [size_of(corners)[0] / 2.0, 0.0]), region);
    let mut edges = near_edges(new.start.corners).into_iter().zip(near_edges(hidden.detection.corners));
    edges.any(|(is_near, was_near)| is_near && !was_near)
}

/// One way in which a new track's first and last box can lie on the hidden object.
struct Explanation {
    /// These have the hidden track's size, so that their centres can be compared with its centre.
    compared: [Corners; 2],
    whole: [Corners; 2],
    cost: f32,
}

/// The boxes are the whole object, or one of their edges is wrong. Or else it was the hidden track that lacked a part.
fn explanations(size: Size, new: &Track) -> impl Iterator<Item = Explanation> {
    let seen = [new.start.corners, new.detection.corners];
    let whole = [box_around(centre_of(new.first.whole), size_of(new.last.whole)), new.last.whole];
    let with_wrong_edge = (0..4).filter_map(move |edge| {
        let axis = edge % 2;
        let with_length = |mut corners: Corners, length: f32| {
            corners[edge] = if edge < 2 { corners[axis + 2] - length } else { corners[axis] + length };
            corners
        };
        let first_length = size_of(seen[0])[axis];
        if first_length < PART * size[axis] {
            let completed = seen.map(|corners| with_length(corners, size[axis].max(size_of(corners)[axis])));
            Some(Explanation { compared: completed, whole: completed, cost: STILL_PARTLY_HIDDEN })
        } else if PART * first_length > size[axis] {
            let trimmed = seen.map(|corners| with_length(corners, size[axis]));
            Some(Explanation { compared: trimmed, whole, cost: WAS_PARTLY_HIDDEN })
        } else {
            None
        }
    });
    std::iter::once(Explanation { compared: whole, whole, cost: 0.0 }).chain(with_wrong_edge)
}

/// How an object would have moved from its last sighting to a new track. Lengths are in pixels.
struct Reappearance<'a> {
    hidden: &'a Track,
    size: Size,
    /// These are the seconds for which it was hidden, and those in which it may have moved meanwhile.
    gap: f32,
    moving_gap: f32,
    travel: Point,
    position_error: f32,
    /// These are its velocities before and after, and the error of the second.
    before: Point,
    after: Point,
    after_error: f32,
}

impl<'a> Reappearance<'a> {
    /// The new track has gone along `path` in `seconds`.
    fn new(hidden: &'a Track, path: [Corners; 2], seconds: f32, gap: f32) -> Self {
        let seconds = seconds.max(0.01);
        let scale = hidden.size.scale();
        let [start, end] = path.map(centre_of);
        let mut position_error = POSITION_ERROR * scale;
        let mut moving_gap = gap;
        if hidden.is_at_rest() {
            // It may have been creeping, at up to the speed that would just not have ended its rest.
            position_error += (gap / hidden.rest_time() as f32).min(10.0) * REST_RADIUS * scale / 2.0;
            moving_gap = gap.min(MAX_GAP_AT_REST);
        }
        Self {
            hidden,
            size: size_of(path[1]),
            gap,
            moving_gap,
            travel: minus(start, centre_of(hidden.last.whole)),
            position_error,
            before: hidden.motion.velocity(),
            after: times(minus(end, start), seconds.recip()),
            after_error: 1.5 * measurement_error(scale) / seconds,
        }
    }

    /// The costs have long tails, to forgive poor boxes. So what no object does is ruled out here: it does not get
    /// anywhere faster than it is seen to move, nor against the way in which it moves, nor does it change its size much.
    fn is_possible(&self) -> bool {
        let slack = SLACK * self.position_error;
        let distance = norm(self.travel);
        let max_speed = norm(self.before).max(norm(self.after));
        if distance > slack + MAX_SPEEDUP * max_speed * self.moving_gap {
            return false;
        }
        let progress_along = |velocity: Point| along_and_across(self.travel, velocity)[0];
        let goes_the_same_way = dot(self.before, self.after) > norm(self.before) * norm(self.after) / 2.0;
        let is_behind = |velocity: Point| {
            norm(velocity) > MIN_SPEED * self.hidden.size.scale() && progress_along(velocity) < -self.position_error
        };
        if goes_the_same_way && is_behind(self.before) && is_behind(self.after) {
            return false;
        }
        let max_log_change = MAX_SIZE_CHANGE + SIZE_CHANGE_PER_SCALE * distance / self.hidden.size.scale();
        let [across, down] = self.log_size_change();
        down.abs() < max_log_change && across.abs() < 1.5 * max_log_change
    }

    fn log_size_change(&self) -> [f32; 2] {
        let old_size = self.hidden.size.get();
        [0, 1].map(|axis| (self.size[axis] / old_size[axis]).ln())
    }

    fn cost(&self) -> f32 {
        let scale = self.hidden.size.scale();
        let own_length = scale.max(self.hidden.size.get()[0]);
        let usual_change = (CHANGE_OF_SPEED * scale).max(SHARE_OF_SPEED * norm(self.before));
        let mut motion_cost = self.cost_if_steady(usual_change).min(self.cost_if_stopped(usual_change));
        if self.gap <= MAX_GAP_OF_SUDDEN_CHANGE {
            let change = (SUDDEN_CHANGE_OF_SPEED * own_length).max(norm(self.before)).max(norm(self.after));
            motion_cost = motion_cost.min(SUDDEN_CHANGE + self.cost_if_steady(change));
        }
        let min_speed = MIN_SPEED * scale;
        if along_and_across(self.after, self.before)[0] < -min_speed && norm(self.before) > min_speed {
            motion_cost += TURNED_BACK;
        }
        motion_cost + self.size_cost() + PER_LENGTH_HIDDEN * norm(self.travel) / own_length
    }

    fn size_cost(&self) -> f32 {
        let spread = SIZE_ERROR + SIZE_CHANGE_PER_SECOND * self.moving_gap.min(MAX_PREDICTION as f32);
        let [across, down] = times(self.log_size_change(), spread.recip());
        misfit_of([across / WIDTH_ERRORS, down])
    }

    /// Takes the velocity for a random walk that changes by `change` in a second. The velocity that the object has
    /// come back with then also says how far it should have come.
    fn cost_if_steady(&self, change: f32) -> f32 {
        let gap = self.moving_gap;
        let before_variance = (change / 2.0).powi(2);
        let drift = change.powi(2) * gap;
        let speed_variance = before_variance + drift + self.after_error.powi(2);
        let covariance = (before_variance + drift / 2.0) * gap;
        let travel_variance = self.position_error.powi(2) + (before_variance + drift / 3.0) * gap.powi(2);
        let spread = (travel_variance - covariance.powi(2) / speed_variance).sqrt();

        let speed_change = minus(self.after, self.before);
        let expected_travel = plus(times(self.before, gap), times(speed_change, covariance / speed_variance));
        let [across, down] = times(minus(self.travel, expected_travel), spread.recip());
        let [speed_across, speed_down] = times(speed_change, speed_variance.sqrt().recip());
        let vagueness = (spread / measurement_error(self.hidden.size.scale())).ln().min(MAX_VAGUENESS);
        misfit_of([across, down, speed_across, speed_down]) + 2.0 * vagueness
    }

    /// The object has waited somewhere on its way, and now stands or goes on.
    fn cost_if_stopped(&self, change: f32) -> f32 {
        let [along, across] = along_and_across(self.travel, self.before);
        if !(0.0..norm(self.before) * self.moving_gap).contains(&along) {
            return f32::INFINITY;
        }
        let [onward, sideways] = along_and_across(self.after, self.before);
        let speed_spread = change + self.after_error;
        // Its heading is known to about an eighth of a radian.
        let spread = self.position_error + along / 8.0;
        let area = spread * (along + self.position_error) / measurement_error(self.hidden.size.scale()).powi(2);
        let misfit = misfit_of([across / spread, onward.min(0.0) / speed_spread, sideways / speed_spread]);
        STOPPED_MEANWHILE + misfit + area.ln()
    }
}
