//! The passes in which boxes are matched to tracks whose motion is known, and what a match costs in each.

use super::border::{edge_passed, is_out_of_picture};
use super::boxes::{
    Corners, are_in_same_place, centre_of, enclosing, is_same_size, is_within_a_sixth, size_of, widened,
};
use super::geometry::{Point, distance_to, dot, length, minus, norm, plus, times};
use super::label::may_be_confused;
use super::motion::{measurement_error, misfit_of};
use super::object::{Track, YOUNG_SIGHTINGS};
use super::pace::ResultContext;
use super::pairs::{Pair, best_first, best_together, free_boxes};
use crate::vision::{Detection, overlap};

/// This is the negative log-likelihood beyond which a box is more likely something new.
const MAX_SURPRISE: f32 = 8.5;
/// At low rates every prediction is vague. Only this much of that is held against a track which was in the last result.
const MAX_VAGUENESS: f32 = 3.5;
/// This is added to the surprise at a box with another label.
const OTHER_LABEL: f32 = 2.0;
/// This is added for an object that should be out of the picture by now.
const OUT_OF_PICTURE: f32 = 3.0;
/// This is added for an object that would have turned back while it was missing.
const TURNED_BACK: f32 = 2.0;
/// This is added for an object at rest that would have set off at the speed of its last jump.
const SET_OFF: f32 = 3.0;
/// What has been missing at an edge for this many seconds has left, unless it is found further out.
const MAX_GAP_TO_TURN_AT_EDGE: f64 = 0.4;
/// Only a box of about the same size bears out a doubtful first step.
const MAX_SIZE_MISFIT_AFTER_DOUBT: f32 = 2.6;
/// In standard deviations. No box from further away is within `MAX_SURPRISE`.
const FARTHEST: f32 = 6.5;
const MIN_OVERLAP: f32 = 0.5;
const MIN_OVERLAP_UNDER_OTHER_LABEL: f32 = 0.7;
const MIN_OVERLAP_AT_SAME_SIZE: f32 = 0.3;
/// A start or a turn can take something this many scales from its prediction in a second.
const TURN: f32 = 1.2;
const MAX_TURN: f32 = 3.0;
/// What is fast can miss its prediction by this share of its step, if that is more.
const TURN_SHARE_OF_STEP: f32 = 0.6;
/// An unsure box finds nothing that has been missing for more seconds than this.
const MAX_UNSURE_GAP: f64 = 0.5;
/// A track of fewer seconds than this has had no time to show whether it is at rest.
const MIN_AGE_TO_KNOW_MOTION: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// Sure boxes go to the tracks that best predict them.
    Likely,
    /// What was at rest is found where it stood, however long ago that was.
    AtRest,
    /// What changes its speed suddenly is badly predicted, but still overlaps where it was.
    Overlapping,
    /// At a low rate, what has started, stopped or turned is far from its prediction and overlaps nothing.
    Turned,
    /// Boxes below the threshold keep alive the tracks that are left.
    Unsure,
}

/// Pairs the tracks and boxes that are still free.
pub fn match_boxes(
    tracks: &mut [&mut Track],
    detections: &mut [Detection],
    threshold: f32,
    pass: Pass,
    context: ResultContext,
) {
    let free = free_boxes(detections, threshold, pass != Pass::Unsure);
    if free.is_empty() {
        return;
    }
    // A track that does not count yet may be a second one on something, so it chooses last.
    for counts in [true, false] {
        let mut pairs = Vec::new();
        for (index, track) in tracks.iter().enumerate() {
            if track.is_seen() || track.counts() != counts || !track.takes_part_in(pass, context) {
                continue;
            }
            for found in free.touching(track.reach(pass, context)) {
                let cost = track.cost_of(&detections[found], pass, context);
                pairs.extend(cost.map(|cost| Pair { cost, track: index, other: found }));
            }
        }
        let chosen = if pass == Pass::Likely { best_together(pairs, MAX_SURPRISE) } else { best_first(pairs) };
        for pair in chosen {
            let track = &mut tracks[pair.track];
            let detection = &mut detections[pair.other];
            if !track.is_seen() && detection.track_id.is_none() {
                track.take(detection, threshold, pass, context);
            }
        }
    }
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

    fn takes_part_in(&self, pass: Pass, context: ResultContext) -> bool {
        let is_predicted = self.sightings > 1 && self.is_recent(context);
        match pass {
            Pass::Likely => is_predicted,
            Pass::AtRest => self.is_at_rest() || !self.is_recent(context) && self.age() < MIN_AGE_TO_KNOW_MOTION,
            Pass::Overlapping => is_predicted && !self.start.is_doubtful,
            Pass::Turned => {
                // A box where something has just left is more likely something that comes in.
                let has_left =
                    || edge_passed(self.predicted_box(), self.motion.velocity(), 0.0, context.region).is_some();
                is_predicted && self.counts() && self.was_in_last_result() && !has_left()
            }
            Pass::Unsure => {
                self.counts() && (is_predicted && self.absence.seconds < MAX_UNSURE_GAP || self.was_in_last_result())
            }
        }
    }

    fn take(&mut self, detection: &mut Detection, threshold: f32, pass: Pass, context: ResultContext) {
        let has_braked = pass == Pass::Overlapping && self.has_size_of(detection);
        let has_stopped = |before: Corners| {
            let [first, second, third] = [before, self.last.whole, detection.corners].map(centre_of);
            length([second, third]) < length([first, second]) / 4.0
        };
        if self.sightings == YOUNG_SIGHTINGS && self.before_jump.is_some_and(has_stopped) {
            // A first step that is not repeated came from a box that had jumped.
            self.start_again();
        }
        if pass == Pass::AtRest {
            self.motion.stop_at(centre_of(self.last.whole));
        }
        self.start.is_doubtful = false;
        self.move_to(&self.fit(detection.corners, context.region), has_braked || pass == Pass::Turned, context.now);
        self.claim(detection, threshold);
    }

    /// What speeds up or slows down misses its prediction by more each time.
    fn centre_if_it_misses_again(&self) -> Point {
        plus(self.motion.centre(), times(self.far_miss.unwrap_or_default(), 1.5))
    }

    /// In pixels.
    fn turning_radius(&self, context: ResultContext) -> f32 {
        let seconds = (context.now.seconds - self.last.at.seconds) as f32;
        let if_slow = (TURN * seconds).min(MAX_TURN) * self.size.scale();
        if_slow.max(TURN_SHARE_OF_STEP * norm(self.motion.velocity()) * seconds)
    }

    /// Returns a box that is touched by every box which could be its own.
    fn reach(&self, pass: Pass, context: ResultContext) -> Corners {
        let predicted = self.predicted_box();
        match pass {
            Pass::Likely => {
                let spread = self.motion.spread(self.size.scale());
                let size = self.size.get();
                let expected = self.box_if_jump_repeats().map_or(predicted, |repeated| enclosing(predicted, repeated));
                widened(expected, [0, 1].map(|axis| (FARTHEST * spread[axis] - size[axis] / 2.0).max(0.0)))
            }
            Pass::AtRest => self.last.whole,
            Pass::Turned => {
                let distance = length([self.motion.centre(), self.centre_if_it_misses_again()]);
                widened(enclosing(predicted, self.last.whole), [self.turning_radius(context) + distance; 2])
            }
            Pass::Overlapping | Pass::Unsure => [Some(self.last.whole), self.before_jump, self.box_if_jump_repeats()]
                .into_iter()
                .flatten()
                .fold(predicted, enclosing),
        }
    }

    /// Lower is better. Returns `None` if the box cannot be its own.
    fn cost_of(&self, found: &Detection, pass: Pass, context: ResultContext) -> Option<f32> {
        let label_cost = self.label_cost(found)?;
        if self.has_left_before(found.corners) {
            return None;
        }
        match pass {
            Pass::Likely => self.surprise_at(found.corners, label_cost, context),
            Pass::AtRest => {
                let best = self.overlap_where_it_was(found.corners);
                let min_overlap = if label_cost > 0.0 { MIN_OVERLAP_UNDER_OTHER_LABEL } else { MIN_OVERLAP };
                (best >= min_overlap).then_some(label_cost - best)
            }
            Pass::Turned => {
                let share = self.distance_after_turn(found.corners, context) / self.turning_radius(context);
                let is_alike = is_within_a_sixth(self.size.get()[1], size_of(found.corners)[1]);
                (label_cost == 0.0 && is_alike && share < 1.0).then_some(share)
            }
            Pass::Overlapping | Pass::Unsure => {
                let as_predicted = overlap(self.predicted_box(), found.corners);
                let best = as_predicted.max(self.overlap_where_it_was(found.corners));
                let has_braked = pass == Pass::Overlapping
                    && self.was_in_last_result()
                    && best >= MIN_OVERLAP_AT_SAME_SIZE
                    && self.has_size_of(found)
                    && !is_out_of_picture(self.predicted_box(), context.region);
                (as_predicted >= MIN_OVERLAP || has_braked).then_some(label_cost - best)
            }
        }
    }

    /// Returns whether it has been on its way out for a while and the box is no further out, as that of a newcomer is.
    fn has_left_before(&self, corners: Corners) -> bool {
        let Some(edge) = self.absence.exit_edge else { return false };
        let inner_edge = (edge + 2) % 4;
        let step = corners[inner_edge] - self.detection.corners[inner_edge];
        let outward_step = if edge < 2 { -step } else { step };
        let expected_step = self.motion.velocity()[edge % 2].abs() * self.absence.seconds as f32;
        self.absence.seconds > MAX_GAP_TO_TURN_AT_EDGE && outward_step < expected_step / 4.0
    }

    /// Returns how far a box is from where the object could be. Falling short of the prediction counts half, since
    /// braking is common.
    fn distance_after_turn(&self, corners: Corners, context: ResultContext) -> f32 {
        let centre = centre_of(self.fit(corners, context.region).whole());
        let from_prediction = length([self.motion.centre(), centre]);
        let off_course = distance_to([centre_of(self.last.whole), self.motion.centre()], centre);
        let if_braking = from_prediction / 2.0 + 2.0 * off_course;
        from_prediction.min(if_braking).min(length([self.centre_if_it_misses_again(), centre]))
    }

    fn box_if_jump_repeats(&self) -> Option<Corners> {
        let before = self.before_jump?;
        self.was_in_last_result().then(|| std::array::from_fn(|edge| 2.0 * self.last.whole[edge] - before[edge]))
    }

    fn has_size_of(&self, found: &Detection) -> bool {
        let size = size_of(found.corners);
        is_same_size(self.size.get(), size) || is_same_size(size_of(self.detection.corners), size)
    }

    fn overlap_where_it_was(&self, corners: Corners) -> f32 {
        // After a jump, it has either come back or set off.
        let if_back = self.before_jump.filter(|before| are_in_same_place(*before, corners));
        let places = [Some(self.last.whole), Some(self.detection.corners), if_back, self.box_if_jump_repeats()];
        places.into_iter().flatten().map(|place| overlap(place, corners)).fold(0.0, f32::max)
    }

    /// Returns a box's negative log-likelihood, counted from that of one which is just where a certain prediction has it.
    fn surprise_at(&self, corners: Corners, label_cost: f32, context: ResultContext) -> Option<f32> {
        let scale = self.size.scale();
        let fit = self.fit(corners, context.region);
        let spread = self.motion.spread(scale);
        let miss = minus(minus(centre_of(fit.whole()), fit.revealed()), self.motion.centre());
        let mut misfit = label_cost + misfit_of([miss[0] / spread[0], miss[1] / spread[1]]);
        if self.is_at_rest()
            && let Some(repeated) = self.box_if_jump_repeats()
        {
            let miss = minus(centre_of(fit.whole()), centre_of(repeated));
            misfit = misfit.min(label_cost + SET_OFF + misfit_of([miss[0] / spread[0], miss[1] / spread[1]]));
        }
        if is_out_of_picture(self.predicted_box(), context.region) {
            misfit += OUT_OF_PICTURE;
        }
        if misfit >= MAX_SURPRISE {
            return None;
        }
        let size_misfit = self.size.misfit(&fit, 0.0)?;
        if self.start.is_doubtful && size_misfit > MAX_SIZE_MISFIT_AFTER_DOUBT {
            return None;
        }
        misfit += size_misfit;
        if self.absence.results > 2 && dot(self.step_to(&fit), self.motion.velocity()) < 0.0 && self.is_moving() {
            misfit += TURNED_BACK;
        }
        let vagueness = (spread[0] * spread[1] / measurement_error(scale).powi(2)).ln();
        let held_against = if self.was_in_last_result() { vagueness.min(MAX_VAGUENESS) } else { vagueness };
        (misfit + held_against < MAX_SURPRISE).then_some(misfit + vagueness)
    }
}
