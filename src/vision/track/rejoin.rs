//! Whether a new track is an object that has been hidden.

use super::boxes::{centre_of, overlap, size_of};
use super::geometry::{along_and_across, minus, norm, plus, times};
use super::matching::Context;
use super::motion::{measurement_error, misfit_of};
use super::object::{MAX_PREDICTION, Track};

/// The negative log-likelihood beyond which the new track is more likely another object.
const MAX_SURPRISE: f32 = 11.0;
/// While it is hidden, an object's velocity changes by this share of its scale, or of its speed, in a second.
const CHANGE_OF_SPEED: f32 = 0.25;
const SHARE_OF_SPEED: f32 = 0.15;
/// The first and last boxes of a hidden object are poor ones. This is their error, in scales.
const POSITION_ERROR: f32 = 0.15;
const SIZE_ERROR: f32 = 0.1;
const SIZE_CHANGE_PER_SECOND: f32 = 0.04;
/// What it adds to the surprise if the object must have stopped, or slowed down a lot, while it was hidden.
const STOPPED_MEANWHILE: f32 = 3.0;

/// Lower is better. Returns `None` if they are two objects.
pub fn cost_of_joining(hidden: &Track, new: &Track, context: Context) -> Option<f32> {
    let gap = new.first.at.seconds - hidden.last.at.seconds;
    if gap <= 0.0 || hidden.absence.exit_edge.is_some() {
        return None;
    }
    let label_cost = hidden.label_cost(&new.detection)?;
    if hidden.absence.is_unpredictable || gap > MAX_PREDICTION {
        let shared = overlap(hidden.last.whole, new.first.whole).min(overlap(hidden.last.whole, new.last.whole));
        let may_be_at_rest = hidden.is_at_rest() || new.rest.since == new.first.at.seconds;
        return (shared >= 0.4 && may_be_at_rest).then_some(MAX_SURPRISE - shared);
    }
    if new.entry_edge(context.frame).is_some() {
        return None;
    }
    let surprise = label_cost + size_misfit(hidden, new, gap as f32) + motion_misfit(hidden, new, gap as f32);
    (surprise < MAX_SURPRISE).then_some(surprise)
}

fn size_misfit(hidden: &Track, new: &Track, gap: f32) -> f32 {
    let spread = SIZE_ERROR + SIZE_CHANGE_PER_SECOND * gap;
    let old_size = hidden.size.get();
    let new_size = size_of(new.last.whole);
    let [across, down] = [0, 1].map(|axis| (new_size[axis] / old_size[axis]).ln() / spread);
    // What comes out from behind something is narrow at first, and a walker's width changes with each stride.
    misfit_of([across / 2.5, down])
}

fn motion_misfit(hidden: &Track, new: &Track, gap: f32) -> f32 {
    let scale = hidden.size.scale().max(new.size.scale());
    let before = hidden.motion.velocity();
    let after = new.motion.velocity();
    let change = (CHANGE_OF_SPEED * scale).max(SHARE_OF_SPEED * norm(before));
    let position_error = POSITION_ERROR * scale;
    // What has only begun to show again is put where its whole box would be.
    let frame = [f32::INFINITY; 2];
    let expected = plus(centre_of(hidden.last.whole), times(before, gap));
    let start = centre_of(hidden.size.fit(new.first.whole, expected, frame).whole);
    let travel = minus(start, centre_of(hidden.last.whole));

    let mut steady = 0.0;
    for axis in 0..2 {
        let unsure_before = (change / 2.0).powi(2);
        let unsure_after = new.motion.velocity_spread()[axis].powi(2);
        let drift = change.powi(2) * gap;
        let speed_variance = unsure_before + drift + unsure_after;
        let speed_change = after[axis] - before[axis];
        // This is the covariance of the travel with the velocity at its end, under a random walk of the velocity.
        let covariance = (unsure_before + drift / 2.0) * gap;
        let travel_variance = position_error.powi(2) + (unsure_before + drift / 3.0) * gap.powi(2);
        let miss = travel[axis] - before[axis] * gap - covariance / speed_variance * speed_change;
        let spread = (travel_variance - covariance.powi(2) / speed_variance).sqrt();
        steady += misfit_of([miss / spread, speed_change / speed_variance.sqrt()]);
        steady += (spread / measurement_error(scale)).ln();
    }

    let [along, across] = along_and_across(travel, before);
    let is_on_its_way = (0.0..norm(before) * gap).contains(&along);
    if !is_on_its_way {
        return steady;
    }
    let [onward, sideways] = along_and_across(after, before);
    let unsure_speed = change + norm(new.motion.velocity_spread());
    let spread = position_error + along / 8.0;
    let stopped = STOPPED_MEANWHILE
        + misfit_of([across / spread, onward.min(0.0) / unsure_speed, sideways / unsure_speed])
        + (spread * (along + position_error) / measurement_error(scale).powi(2)).ln();
    steady.min(stopped)
}
