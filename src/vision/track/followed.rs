//! One object that is being followed, and how well a box fits it.

use super::boxes::{distance, has_same_height, has_same_size, overlap};
use super::label::{Votes, may_be_confused};
use super::motion::Motion;
use crate::vision::Detection;
use crate::vision::findings::Class;

/// The negative log-likelihood beyond which a box is more likely something new.
const MAX_SURPRISE: f32 = 9.0;
/// At low rates every prediction is vague. Only this much of that is held against a track which
/// was in the last result.
const MAX_VAGUENESS: f32 = 5.0;
/// What another label adds to the surprise.
const OTHER_LABEL: f32 = 2.0;
/// In standard deviations. No box from further away is within `MAX_SURPRISE`.
const FARTHEST: f32 = 6.5;
const MIN_OVERLAP: f32 = 0.5;
/// In its own heights: how far a turn can take something from its prediction in a second, and at most.
const TURN: f32 = 1.0;
const WIDEST_TURN: f32 = 3.0;
const MIN_OVERLAP_AT_SAME_SIZE: f32 = 0.3;

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Sure boxes go to the tracks that best predict them.
    Likely,
    /// What changes its speed suddenly is badly predicted, but still overlaps where it was.
    Overlapping,
    /// At about one result a second, what has turned is far from its prediction and overlaps nothing.
    Turned,
    /// Boxes below the threshold keep alive the tracks that are left.
    Unsure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// It may be nothing, so it does not count yet.
    Tentative,
    /// It began to count with the latest result.
    JustConfirmed,
    Confirmed,
}

pub struct Track<T> {
    pub id: u64,
    /// As it was last seen, under the track's label.
    pub detection: Detection,
    pub first_seen: f64,
    pub last_seen: f64,
    pub stage: Stage,
    /// Results in a row that lacked it.
    pub unseen: u32,
    /// It ended because it was a second track on an object, which goes on under the first.
    pub was_double: bool,
    pub notes: T,
    pub(super) sightings: u64,
    /// Sightings in which an older track had nearly the same box.
    pub(super) doubled_sightings: u64,
    pub(super) motion: Motion,
    votes: Votes,
    /// The seconds between the last two results.
    step: f32,
}

impl<T: Default> Track<T> {
    pub(super) fn new(id: u64, detection: &mut Detection, now: f64) -> Self {
        detection.track_id = Some(id);
        detection.tentative = true;
        Self {
            id,
            detection: detection.clone(),
            first_seen: now,
            last_seen: now,
            stage: Stage::Tentative,
            unseen: 0,
            was_double: false,
            notes: T::default(),
            sightings: 1,
            doubled_sightings: 0,
            motion: Motion::new(detection.corners),
            votes: Votes::new(&detection.class),
            step: 0.0,
        }
    }

    pub fn counts(&self) -> bool {
        self.stage != Stage::Tentative
    }

    pub(super) fn advance(&mut self, seconds: f64) {
        self.step = seconds as f32;
        self.motion.advance(self.step);
        self.unseen += 1;
        if self.stage == Stage::JustConfirmed {
            self.stage = Stage::Confirmed;
        }
    }

    /// Takes the box, and gives it the track's id and label.
    pub(super) fn see(&mut self, detection: &mut Detection, pass: Pass, now: f64) {
        let has_swerved = pass == Pass::Overlapping && has_same_size(self.detection.corners, detection.corners);
        if has_swerved || pass == Pass::Turned {
            self.motion.doubt_speed((now - self.last_seen) as f32);
        }
        self.motion.correct(detection.corners);
        if pass != Pass::Unsure {
            self.votes.add(&detection.class);
        }
        let leader = self.votes.leader();
        if leader.class_id != detection.class.class_id {
            detection.seen_as = Some(std::mem::replace(&mut detection.class.label, leader.label.clone()));
            detection.class.class_id = leader.class_id;
        }
        detection.track_id = Some(self.id);
        self.detection = detection.clone();
        self.last_seen = now;
        self.unseen = 0;
        self.sightings += 1;
    }

    /// `new_class` must have a class for the track's own label.
    pub(super) fn replace_classes(&mut self, new_class: impl Fn(&Class) -> Option<Class>) {
        self.votes.replace_classes(new_class);
        self.detection.class = Class { score: self.detection.class.score, ..self.votes.leader().clone() };
    }

    /// In pixels.
    fn turning_radius(&self) -> f32 {
        let [_, top, _, bottom] = self.detection.corners;
        (TURN * self.step.powi(2)).min(WIDEST_TURN) * (bottom - top)
    }

    /// Every box that could be its own touches this one.
    pub(super) fn reach(&self, pass: Pass) -> [f32; 4] {
        let [left, top, right, bottom] = self.motion.corners();
        let widened = |[across, down]: [f32; 2]| [left - across, top - down, right + across, bottom + down];
        let last = self.detection.corners;
        match pass {
            Pass::Likely => widened(self.motion.spread().map(|spread| FARTHEST * spread)),
            Pass::Turned => widened([self.turning_radius(); 2]),
            Pass::Overlapping | Pass::Unsure => {
                [left.min(last[0]), top.min(last[1]), right.max(last[2]), bottom.max(last[3])]
            }
        }
    }

    /// Lower is better. `None` if the box cannot be its own.
    pub(super) fn cost_of(&self, found: &Detection, pass: Pass) -> Option<f32> {
        let has_other_label = found.class.class_id != self.detection.class.class_id;
        if has_other_label && !may_be_confused(&found.class, &self.detection.class) {
            return None;
        }
        let label_cost = if has_other_label { OTHER_LABEL } else { 0.0 };
        let was_just_seen = self.unseen == 1;
        if pass == Pass::Likely {
            let misfit = self.motion.misfit(found.corners) + label_cost;
            let vagueness = self.motion.vagueness();
            let held_against = if was_just_seen { vagueness.min(MAX_VAGUENESS) } else { vagueness };
            return (misfit + held_against < MAX_SURPRISE).then_some(misfit + vagueness);
        }
        if pass == Pass::Turned {
            let share = distance(self.motion.corners(), found.corners) / self.turning_radius();
            let is_alike = !has_other_label && has_same_height(self.detection.corners, found.corners);
            return (was_just_seen && is_alike && share < 1.0).then_some(share);
        }
        if pass == Pass::Unsure && !(was_just_seen && self.counts()) {
            return None;
        }
        let as_predicted = overlap(self.motion.corners(), found.corners);
        let as_before = overlap(self.detection.corners, found.corners);
        let best = as_predicted.max(as_before);
        let has_swerved = pass == Pass::Overlapping
            && was_just_seen
            && best >= MIN_OVERLAP_AT_SAME_SIZE
            && has_same_size(self.detection.corners, found.corners);
        (as_predicted >= MIN_OVERLAP || has_swerved).then_some(label_cost - best)
    }
}
