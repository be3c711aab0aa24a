//! Whether a new track is an object that has been hidden.

use super::boxes::{Corners, Size, box_around, centre_of, overlap, size_of, widened};
use super::geometry::{Point, along_and_across, minus, norm, plus, times};
use super::matching::Context;
use super::motion::{measurement_error, misfit_of};
use super::object::{MAX_PREDICTION, REST_RADIUS, Track};
use super::size::cut_edges;

/// The negative log-likelihood beyond which the new track is more likely another object.
const MAX_SURPRISE: f32 = 13.0;
/// While it is hidden, an object's velocity changes by this share of its scale, or of its speed, in a second.
const CHANGE_OF_SPEED: f32 = 0.25;
const SHARE_OF_SPEED: f32 = 0.15;
/// The first and last boxes of a hidden object are poor ones. This is their error, in scales.
const POSITION_ERROR: f32 = 0.15;
const MAX_VAGUENESS: f32 = 4.5;
const SIZE_ERROR: f32 = 0.1;
const SIZE_CHANGE_PER_SECOND: f32 = 0.04;
const WIDTH: f32 = 2.5;
/// What it adds to the surprise if the object must have stopped, or slowed down a lot, while it was hidden.
const STOPPED_MEANWHILE: f32 = 3.0;
/// What it adds if the new track must be on only a part of the object.
const PARTLY_HIDDEN: f32 = 1.5;
const AT_EDGE: f32 = 3.0;
const PER_SCALE_HIDDEN: f32 = 0.4;
const TRIMMED: f32 = 1.5;
const SAME_PLACE: f32 = 0.4;

pub struct Join {
    /// Lower is better.
    pub cost: f32,
    /// The object's whole box at the new track's first and last sighting.
    pub path: [Corners; 2],
}

impl Join {
    /// Returns `None` if they are two objects.
    pub fn of(hidden: &Track, new: &Track, context: Context) -> Option<Self> {
        let gap = new.first.at.seconds - hidden.last.at.seconds;
        if gap <= 0.0 || hidden.absence.exit_edge.is_some() {
            return None;
        }
        let label_cost = hidden.label_cost(&new.detection)?;
        let has_been_watched = hidden.absence.outage.is_none() && context.usual_step <= 2.0;
        if hidden.absence.is_unpredictable || gap > MAX_PREDICTION && !has_been_watched {
            let shared = overlap(hidden.last.whole, new.first.whole).min(overlap(hidden.last.whole, new.last.whole));
            let is_still = hidden.is_at_rest() || new.rest.since == new.first.at.seconds;
            let path = [new.first.whole, new.last.whole];
            return (shared >= SAME_PLACE && is_still).then_some(Self { cost: MAX_SURPRISE - shared, path });
        }
        if new.entry_edge(context.frame).is_some() {
            return None;
        }
        let is_at_edge =
            |corners: Corners| cut_edges(widened(corners, [size_of(corners)[0] / 2.0, 0.0]), context.frame);
        let has_come_in = std::iter::zip(is_at_edge(new.first_seen_box), is_at_edge(hidden.detection.corners))
            .any(|(now, before)| now && !before);
        let label_cost = label_cost + if has_come_in { AT_EDGE } else { 0.0 };
        let gap = gap as f32;
        let join = readings(hidden.size.get(), new).map(|(path, cost)| {
            let cost = cost
                + label_cost
                + size_misfit(hidden, path[1], if hidden.is_at_rest() { gap.min(REST_GAP) } else { gap })
                + motion_misfit(hidden, path, (new.age() as f32).max(0.01), gap);
            let distance = norm(minus(centre_of(path[0]), centre_of(hidden.last.whole)))
                / hidden.size.scale().max(hidden.size.get()[0]);
            let is_trimmed = (0..2).any(|axis| size_of(path[1])[axis] < 0.8 * size_of(new.last.whole)[axis]);
            let path = if is_trimmed { [new.first.whole, new.last.whole] } else { path };
            Self { cost: cost + if is_trimmed { TRIMMED } else { 0.0 } + PER_SCALE_HIDDEN * distance, path }
        });
        join.min_by(|a, b| a.cost.total_cmp(&b.cost)).filter(|join| join.cost < MAX_SURPRISE)
    }
}
const REST_GAP: f32 = 1.5;

/// Returns the ways in which a new track's boxes can lie on an object of that size, each with what it costs: they are
/// whole, or one edge on one axis is the object's and the rest is still hidden.
fn readings(size: Size, new: &Track) -> impl Iterator<Item = ([Corners; 2], f32)> {
    let seen = [new.first_seen_box, new.detection.corners];
    let cut = (0..4).filter(move |edge| !(0.8..1.25).contains(&(size_of(seen[0])[edge % 2] / size[edge % 2]))).map(
        move |edge| {
            let axis = edge % 2;
            let path = seen.map(|mut corners| {
                let side = if size_of(seen[0])[axis] > size[axis] {
                    size[axis]
                } else {
                    size[axis].max(size_of(corners)[axis])
                };
                corners[edge] = if edge < 2 { corners[axis + 2] - side } else { corners[axis] + side };
                corners
            });
            (path, PARTLY_HIDDEN)
        },
    );
    let first = box_around(centre_of(new.first.whole), size_of(new.last.whole));
    std::iter::once(([first, new.last.whole], 0.0)).chain(cut)
}

fn size_misfit(hidden: &Track, whole: Corners, gap: f32) -> f32 {
    let spread = SIZE_ERROR + SIZE_CHANGE_PER_SECOND * gap.min(MAX_PREDICTION as f32);
    let old_size = hidden.size.get();
    let new_size = size_of(whole);
    let [across, down] = [0, 1].map(|axis| (new_size[axis] / old_size[axis]).ln() / spread);
    // A walker's width changes with each stride, and a vehicle's as it turns.
    misfit_of([across / WIDTH, down])
}

/// The object went along `path` in `seconds`, after it had been hidden for `gap` seconds.
fn motion_misfit(hidden: &Track, path: [Corners; 2], seconds: f32, gap: f32) -> f32 {
    let change = (CHANGE_OF_SPEED * hidden.size.scale()).max(SHARE_OF_SPEED * norm(hidden.motion.velocity()));
    let calm = motion_misfit_at(hidden, path, seconds, gap, change);
    if gap > MAX_SUDDEN_GAP {
        return calm;
    }
    let sudden = (SUDDEN_CHANGE * hidden.size.scale().max(hidden.size.get()[0]))
        .max(norm(hidden.motion.velocity()))
        .max(norm(minus(centre_of(path[1]), centre_of(path[0]))) / seconds);
    calm.min(SUDDEN + motion_misfit_at(hidden, path, seconds, gap, sudden))
}
const SUDDEN: f32 = 3.0;
const SUDDEN_CHANGE: f32 = 1.2;
const MAX_SUDDEN_GAP: f32 = 2.0;

fn motion_misfit_at(hidden: &Track, path: [Corners; 2], seconds: f32, gap: f32, change: f32) -> f32 {
    let scale = hidden.size.scale();
    let [start, end] = path.map(centre_of);
    let before = hidden.motion.velocity();
    let after: Point = times(minus(end, start), seconds.recip());
    let after_error = 1.5 * measurement_error(scale) / seconds;
    let mut position_error = POSITION_ERROR * scale;
    let mut gap = gap;
    if hidden.is_at_rest() {
        // It may have been creeping. Otherwise it has most likely stayed where it was until just before it was seen again.
        position_error += (gap / hidden.rest_time() as f32).min(10.0) * REST_RADIUS * scale / 3.0;
        gap = gap.min(REST_GAP);
    }
    let travel = minus(start, centre_of(hidden.last.whole));

    // The velocity is taken for a random walk, under which its change also says how far the object has come.
    let before_variance = (change / 2.0).powi(2);
    let drift = change.powi(2) * gap;
    let speed_variance = before_variance + drift + after_error.powi(2);
    let covariance = (before_variance + drift / 2.0) * gap;
    let travel_variance = position_error.powi(2) + (before_variance + drift / 3.0) * gap.powi(2);
    let spread = (travel_variance - covariance.powi(2) / speed_variance).sqrt();
    let speed_change = minus(after, before);
    let miss = minus(travel, plus(times(before, gap), times(speed_change, covariance / speed_variance)));
    let speed_spread = speed_variance.sqrt();
    let steady =
        misfit_of([miss[0] / spread, miss[1] / spread, speed_change[0] / speed_spread, speed_change[1] / speed_spread])
            + 2.0 * (spread / measurement_error(scale)).ln().min(MAX_VAGUENESS);

    let [along, across] = along_and_across(travel, before);
    if !(0.0..norm(before) * gap).contains(&along) {
        return steady;
    }
    let [onward, sideways] = along_and_across(after, before);
    let speed_spread = change + after_error;
    let spread = position_error + along / 8.0;
    let stopped = STOPPED_MEANWHILE
        + misfit_of([across / spread, onward.min(0.0) / speed_spread, sideways / speed_spread])
        + (spread * (along + position_error) / measurement_error(scale).powi(2)).ln();
    steady.min(stopped)
}
