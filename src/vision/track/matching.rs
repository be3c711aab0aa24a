//! The passes in which boxes are matched to tracks whose motion is known, and what a match costs in each.

use super::boxes::{Corners, Size, centre_of, enclosing, is_same_size, is_within_a_sixth, overlap, size_of, widened};
use super::geometry::{Point, distance_to, length, minus, norm, plus, times};
use super::label::may_be_confused;
use super::motion::{measurement_error, misfit_of};
use super::object::{Track, edge_passed};
use crate::vision::Detection;

/// The negative log-likelihood beyond which a box is more likely something new.
const MAX_SURPRISE: f32 = 8.5;
/// At low rates every prediction is vague. Only this much of that is held against a track which was in the last result.
const MAX_VAGUENESS: f32 = 3.5;
/// What another label adds to a cost.
const OTHER_LABEL: f32 = 2.0;
/// In standard deviations. No box from further away is within `MAX_SURPRISE`.
const FARTHEST: f32 = 6.5;
const MIN_OVERLAP: f32 = 0.5;
const MIN_OVERLAP_AT_SAME_SIZE: f32 = 0.3;
/// In scales: how far a turn can take something from its prediction in a second, and at most.
const TURN: f32 = 1.0;
const START: f32 = 1.2;
const X_DOUBT: f32 = 2.6;
const OUT_OF_PICTURE: f32 = 3.0;
const WIDEST_TURN: f32 = 3.0;
/// What is fast can miss its prediction by this share of its step, if that is more.
const TURN_SHARE_OF_STEP: f32 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// Sure boxes go to the tracks that best predict them.
    Likely,
    /// What was at rest is found where it stood, however long ago that was.
    AtRest,
    /// What changes its speed suddenly is badly predicted, but still overlaps where it was.
    Overlapping,
    /// At a low rate, what has turned is far from its prediction and overlaps nothing.
    Turned,
    /// Boxes below the threshold keep alive the tracks that are left.
    Unsure,
}

/// What matching needs to know of the result in hand.
#[derive(Clone, Copy)]
pub struct Context {
    pub frame: Size,
    pub now: f64,
    /// The seconds between results, outages aside.
    pub usual_step: f64,
}

impl Track {
    /// Returns what the box's label adds to a cost, or `None` if the object cannot have that label.
    pub fn label_cost(&self, found: &Detection) -> Option<f32> {
        if found.class.class_id == self.detection.class.class_id {
            Some(0.0)
        } else {
            may_be_confused(&found.class, &self.detection.class).then_some(OTHER_LABEL)
        }
    }

    fn was_in_last_result(&self) -> bool {
        self.absence.results == 1 && self.absence.outage.is_none()
    }

    pub fn takes_part_in(&self, pass: Pass, context: Context) -> bool {
        let is_recent = self.sightings > 1 && self.is_recent(context.now, context.usual_step);
        match pass {
            Pass::Likely => is_recent,
            Pass::AtRest => self.is_at_rest() || !self.is_recent(context.now, context.usual_step) && self.age() < 1.0,
            Pass::Overlapping => is_recent && !self.has_doubtful_step,
            Pass::Turned => {
                is_recent
                    && self.counts()
                    && self.was_in_last_result()
                    && edge_passed(self.predicted_box(), self.motion.velocity(), 0.0, context.frame).is_none()
            }
            Pass::Unsure => self.counts() && (is_recent && self.absence.seconds < 0.5 || self.was_in_last_result()),
        }
    }

    /// What speeds up or slows down misses its prediction by more each time.
    fn centre_if_it_misses_again(&self) -> Point {
        plus(self.motion.centre(), times(self.last_miss.unwrap_or_default(), 1.5))
    }

    /// In pixels.
    fn turning_radius(&self, context: Context) -> f32 {
        let seconds = (context.now - self.last.at.seconds) as f32;
        let of_slow_things = (TURN * seconds.powi(2)).max(START * seconds).min(WIDEST_TURN) * self.size.scale();
        of_slow_things.max(TURN_SHARE_OF_STEP * norm(self.motion.velocity()) * seconds)
    }

    /// Returns a box that is touched by every box which could be its own.
    pub fn reach(&self, pass: Pass, context: Context) -> Corners {
        let predicted = self.predicted_box();
        match pass {
            Pass::Likely => {
                let spread = self.motion.spread(self.size.scale());
                let size = self.size.get();
                widened(predicted, [0, 1].map(|axis| (FARTHEST * spread[axis] - size[axis] / 2.0).max(0.0)))
            }
            Pass::AtRest => self.last.whole,
            Pass::Turned => {
                let distance = length([self.motion.centre(), self.centre_if_it_misses_again()]);
                widened(enclosing(predicted, self.last.whole), [self.turning_radius(context) + distance; 2])
            }
            Pass::Overlapping | Pass::Unsure => {
                enclosing(enclosing(predicted, self.last.whole), self.before_jump.unwrap_or(predicted))
            }
        }
    }

    /// Lower is better. Returns `None` if the box cannot be its own.
    pub fn cost_of(&self, found: &Detection, pass: Pass, context: Context) -> Option<f32> {
        let label_cost = self.label_cost(found)?;
        match pass {
            Pass::Likely => self.surprise_at(found.corners, label_cost, context),
            Pass::AtRest => {
                let best = self.overlap_where_it_was(found.corners);
                (best >= MIN_OVERLAP).then_some(label_cost - best)
            }
            Pass::Turned => {
                let whole = self.fit(found.corners, context.frame).whole;
                let distance_from = |centre| length([centre, centre_of(whole)]);
                let if_it_brakes = distance_to([centre_of(self.last.whole), self.motion.centre()], centre_of(whole));
                let distance = distance_from(self.motion.centre())
                    .min(distance_from(self.centre_if_it_misses_again()))
                    .min(2.0 * if_it_brakes + distance_from(self.motion.centre()) / 2.0);
                let share = distance / self.turning_radius(context);
                let is_alike = is_within_a_sixth(self.size.get()[1], size_of(found.corners)[1]);
                (label_cost == 0.0 && is_alike && share < 1.0).then_some(share)
            }
            Pass::Overlapping | Pass::Unsure => {
                let as_predicted = overlap(self.predicted_box(), found.corners);
                let best = as_predicted.max(self.overlap_where_it_was(found.corners));
                let has_swerved = pass == Pass::Overlapping
                    && self.was_in_last_result()
                    && best >= MIN_OVERLAP_AT_SAME_SIZE
                    && self.has_size_of(found)
                    && !self.is_out_of_picture(context.frame);
                (as_predicted >= MIN_OVERLAP || has_swerved).then_some(label_cost - best)
            }
        }
    }

    pub fn has_size_of(&self, found: &Detection) -> bool {
        let size = size_of(found.corners);
        is_same_size(self.size.get(), size) || is_same_size(size_of(self.detection.corners), size)
    }

    fn overlap_where_it_was(&self, corners: Corners) -> f32 {
        let places = [Some(self.last.whole), Some(self.detection.corners), self.before_jump];
        places.into_iter().flatten().map(|place| overlap(place, corners)).fold(0.0, f32::max)
    }

    /// Returns a box's negative log-likelihood, counted from that of one which is just where a certain prediction has it.
    fn surprise_at(&self, corners: Corners, label_cost: f32, context: Context) -> Option<f32> {
        let scale = self.size.scale();
        let fit = self.fit(corners, context.frame);
        let spread = self.motion.spread(scale);
        let miss = minus(minus(centre_of(fit.whole), fit.revealed), self.motion.centre());
        let misfit = misfit_of([miss[0] / spread[0], miss[1] / spread[1]]) + label_cost;
        if misfit >= MAX_SURPRISE {
            return None;
        }
        let size_misfit = self.size.misfit(&fit, 0.0)?;
        if self.has_doubtful_step && size_misfit > X_DOUBT {
            return None;
        }
        let misfit = misfit + size_misfit + if self.is_out_of_picture(context.frame) { OUT_OF_PICTURE } else { 0.0 };
        let vagueness = (spread[0] * spread[1] / measurement_error(scale).powi(2)).ln();
        let held_against = if self.was_in_last_result() { vagueness.min(MAX_VAGUENESS) } else { vagueness };
        (misfit + held_against < MAX_SURPRISE).then_some(misfit + vagueness)
    }
}
