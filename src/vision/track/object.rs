//! One object that is being followed: what is known of it, and how a sighting changes that.

use super::boxes::{Corners, Size, box_around, centre_of, scaled, size_of};
use super::events::Moment;
use super::geometry::{Point, dot, length, minus, norm, plus, stretched, times};
use super::label::Votes;
use super::motion::Motion;
use super::size::{Expected, Fit, ObjectSize};
use super::waiting::Absence;
use crate::vision::Detection;
use crate::vision::findings::Class;

/// An object is at rest once its centre has stayed within this share of its scale for this many seconds.
pub const REST_RADIUS: f32 = 0.2;
const REST_SECONDS: f64 = 1.4;
/// What is at rest is as likely to be there after a long step as after one of this many seconds.
const MAX_STEP_AT_REST: f32 = 1.0;
/// A box may have jumped if it misses the prediction by this share of the scale, and this share of the predicted step.
const JUMP: f32 = 0.15;
const JUMP_SHARE_OF_STEP: f32 = 0.5;
/// What is learnt of an object's shape also corrects where it began, until it is this many scales from there.
const ORIGIN_RADIUS: f32 = 1.5;
const FAR_OFF: f32 = 2.5;
const LEGS: f32 = 1.25;
/// Nothing can be predicted for more seconds than this.
pub const MAX_PREDICTION: f64 = 12.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// It may be nothing, so it does not count yet.
    Tentative,
    /// It began to count with the latest result.
    JustConfirmed,
    Confirmed,
}

/// An object's whole box at some moment.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub whole: Corners,
    pub at: Moment,
}

/// Where an object has stayed lately, and since when.
#[derive(Clone, Copy, Debug)]
pub struct Rest {
    pub centre: Point,
    pub since: f64,
}

pub struct Track {
    pub id: u64,
    /// As it was last seen, under the track's label.
    pub detection: Detection,
    pub stage: Stage,
    pub first: Sighting,
    pub last: Sighting,
    /// The whole box before the last one, if the last one was far from its prediction and so may have jumped.
    pub before_jump: Option<Corners>,
    /// How the last box missed its prediction, if it did so by far.
    pub last_miss: Option<Point>,
    pub first_seen_box: Corners,
    /// Its first box touched no track's, so it is no stray part of another object.
    pub began_alone: bool,
    pub sightings: u64,
    /// Sightings in which an older track had nearly the same box.
    pub doubled_sightings: u64,
    /// Its first step may have joined two things that have nothing to do with each other.
    pub has_doubtful_step: bool,
    /// If its first step was ambiguous, this is by how much the rate would have to rise to settle that.
    pub speedup: Option<f32>,
    /// The seconds between its first sighting and the result before, unless it was there when results began.
    pub step_before_first: Option<f32>,
    pub absence: Absence,
    pub motion: Motion,
    pub size: ObjectSize,
    pub rest: Rest,
    votes: Votes,
}

impl Track {
    pub fn new(id: u64, detection: &mut Detection, frame: Size, at: Moment, step_before_first: Option<f32>) -> Self {
        detection.track_id = Some(id);
        detection.tentative = true;
        let sighting = Sighting { whole: detection.corners, at };
        let centre = centre_of(detection.corners);
        let size = ObjectSize::new(detection.corners, frame);
        Self {
            id,
            detection: detection.clone(),
            stage: Stage::Tentative,
            first: sighting,
            last: sighting,
            before_jump: None,
            began_alone: true,
            last_miss: None,
            first_seen_box: detection.corners,
            sightings: 1,
            doubled_sightings: 0,
            has_doubtful_step: false,
            speedup: None,
            step_before_first,
            absence: Absence::default(),
            motion: Motion::new(centre, size.scale()),
            size,
            rest: Rest { centre, since: at.seconds },
            votes: Votes::new(&detection.class, at.seconds),
        }
    }

    pub fn counts(&self) -> bool {
        self.stage != Stage::Tentative
    }

    pub fn is_seen(&self) -> bool {
        self.absence.results == 0
    }

    pub fn age(&self) -> f64 {
        self.last.at.seconds - self.first.at.seconds
    }

    /// Returns for how many seconds it had stayed in one place when it was last seen.
    pub fn rest_time(&self) -> f64 {
        self.last.at.seconds - self.rest.since
    }

    pub fn is_at_rest(&self) -> bool {
        self.rest_time() >= REST_SECONDS
    }

    pub fn predicted_box(&self) -> Corners {
        box_around(self.motion.centre(), self.size.get())
    }

    /// Predicts it for `now`, which is `step` seconds after the last result.
    pub fn advance(&mut self, step: f32, now: f64) {
        if self.stage == Stage::JustConfirmed {
            self.stage = Stage::Confirmed;
        }
        let is_beyond_prediction = now - self.last.at.seconds > MAX_PREDICTION;
        let is_interrupted = is_beyond_prediction || self.absence.outage.is_some();
        if (!self.is_seen() || is_interrupted) && self.is_at_rest() {
            self.motion.stop_at(centre_of(self.last.whole));
        }
        if self.absence.seconds > 0.5 || is_interrupted {
            self.size.hold();
        }
        if !is_beyond_prediction {
            let step = if self.is_at_rest() { step.min(MAX_STEP_AT_REST) } else { step };
            let speedup = self.size.advance(step);
            self.motion.advance(step, self.size.scale(), speedup);
        }
    }

    pub fn fit(&self, corners: Corners, frame: Size) -> Fit {
        let centre = self.motion.centre();
        let step = minus(centre, centre_of(self.last.whole));
        self.size.fit(
            corners,
            Expected { centre, step, last_seen: self.detection.corners, is_at_rest: self.is_at_rest() },
            frame,
        )
    }

    /// Returns how far its centre has moved from the last sighting to that box.
    pub fn step_to(&self, fit: &Fit) -> Point {
        minus(centre_of(fit.whole), plus(centre_of(self.last.whole), fit.revealed))
    }

    /// Forgets how it has moved, so that its last sighting becomes its first.
    pub fn start_again(&mut self) {
        self.first = self.last;
        self.first_seen_box = self.detection.corners;
        self.sightings = 1;
        self.motion = Motion::new(centre_of(self.last.whole), self.size.scale());
    }

    /// Moves it to a box. `is_unforeseen` says that it has turned or braked, rather than that the box is a bad one.
    pub fn move_to(&mut self, fit: &Fit, is_unforeseen: bool, now: Moment) {
        let seconds = (now.seconds - self.last.at.seconds).clamp(1e-3, MAX_PREDICTION) as f32;
        let scale = self.size.scale();
        let centre = centre_of(fit.whole);
        let step = self.step_to(fit);
        let predicted_step = minus(self.motion.centre(), centre_of(self.last.whole));
        let has_jumped = norm(minus(step, predicted_step)) > JUMP * scale + JUMP_SHARE_OF_STEP * norm(predicted_step);
        let may_have_jumped_before = self.before_jump.is_some();
        self.before_jump = has_jumped.then_some(self.last.whole);

        if self.sightings == 1 {
            self.motion = Motion::from_step(minus(centre, step), centre, seconds, scale);
            self.size.doubt_zoom(norm(step), seconds);
        } else {
            self.motion.shift(fit.revealed);
            // A box that has jumped comes back. One that misses the same way again has changed its speed.
            let miss = minus(centre, self.motion.centre());
            let spread = self.motion.spread(scale);
            let is_far_off = norm([miss[0] / spread[0], miss[1] / spread[1]]) > FAR_OFF;
            let has_missed_again =
                is_far_off && self.last_miss.is_some_and(|last| dot(last, miss) > 0.7 * dot(last, last));
            self.last_miss = is_far_off.then_some(miss);
            if is_unforeseen || has_missed_again {
                self.motion.doubt_speed(seconds, scale);
            }
            self.motion.correct(centre, scale);
        }

        self.rest.centre = plus(self.rest.centre, fit.revealed);
        let distance_from_rest = length([self.rest.centre, centre]);
        let may_be_back = has_jumped && !may_have_jumped_before && self.is_at_rest();
        let has_moved = distance_from_rest > REST_RADIUS * scale && !may_be_back;
        if has_moved {
            self.rest = Rest { centre, since: now.seconds };
        }
        let travel = if has_moved { distance_from_rest } else { 0.0 };
        let old_size = self.size.get();
        let shift = self.size.learn(fit, seconds, travel, (now.seconds - self.first.at.seconds) as f32);
        let shift_beyond_fit = minus(shift, fit.revealed);
        self.motion.shift(shift_beyond_fit);
        self.rest.centre = plus(self.rest.centre, shift_beyond_fit);
        let is_near_origin = length([centre_of(self.first.whole), centre]) < ORIGIN_RADIUS * scale + norm(step);
        let has_found_legs = shift[1] > 0.0 && self.size.get()[1] > LEGS * old_size[1];
        if shift != [0.0; 2] && is_near_origin || has_found_legs {
            self.correct_origin(shift, minus(self.size.get(), old_size));
        }

        let whole = if shift_beyond_fit == [0.0; 2] {
            fit.whole
        } else {
            self.size.fit(fit.seen, Expected::at(self.motion.centre()), fit.frame).whole
        };
        self.last = Sighting { whole, at: now };
        self.absence = Absence::default();
        self.sightings += 1;
    }

    /// The first box lacked what has now been learnt of the object's shape.
    fn correct_origin(&mut self, shift: Point, growth: Size) {
        let mut size = size_of(self.first.whole);
        for axis in (0..2).filter(|axis| shift[*axis] != 0.0) {
            size[axis] = (size[axis] + growth[axis]).max(1.0);
        }
        self.first.whole = box_around(plus(centre_of(self.first.whole), shift), size);
    }

    /// Gives the box the track's id and label. Only a sure box has a vote on the label.
    pub fn claim(&mut self, detection: &mut Detection, is_sure: bool) {
        if is_sure {
            self.votes.add(&detection.class, self.last.at.seconds);
        }
        let leader = self.votes.leader();
        if leader.class_id != detection.class.class_id {
            detection.seen_as = Some(std::mem::replace(&mut detection.class.label, leader.label.clone()));
            detection.class.class_id = leader.class_id;
        }
        detection.track_id = Some(self.id);
        self.detection.clone_from(detection);
    }

    /// Goes on from where a newer track of the same object has got to. `path` has the object's whole box at the first
    /// and the last sighting of that track.
    pub fn continue_as(&mut self, newer: &Self, path: [Corners; 2]) {
        let [start, end] = path.map(centre_of);
        let scale = self.size.scale();
        if length([self.rest.centre, end]) > REST_RADIUS * scale {
            self.rest = Rest { centre: end, since: newer.rest.since };
        }
        self.motion = Motion::from_step(start, end, newer.age() as f32, scale);
        self.size.take_over(size_of(path[1]));
        self.last = Sighting { whole: path[1], at: newer.last.at };
        self.last_miss = None;
        self.before_jump = None;
        self.absence = Absence::default();
        self.sightings += newer.sightings;
    }

    /// `new_class` must have a class for the track's own label.
    pub fn replace_classes(&mut self, new_class: impl Fn(&Class) -> Option<Class>) {
        self.votes.replace_classes(new_class);
        self.detection.class = Class { score: self.detection.class.score, ..self.votes.leader().clone() };
    }

    /// Puts it into a frame of another size that shows the same view.
    pub fn rescale(&mut self, factors: [f32; 2]) {
        self.detection.corners = scaled(self.detection.corners, factors);
        self.first_seen_box = scaled(self.first_seen_box, factors);
        self.first.whole = scaled(self.first.whole, factors);
        self.last.whole = scaled(self.last.whole, factors);
        self.before_jump = self.before_jump.map(|corners| scaled(corners, factors));
        self.rest.centre = stretched(self.rest.centre, factors);
        self.motion.rescale(factors);
        self.size.rescale(factors);
    }

    /// Returns the edge over which it came into the picture, if it did. Edges are numbered as a box's corners.
    pub fn entry_edge(&self, frame: Size) -> Option<usize> {
        self.edge_behind(self.step_before_first?, frame)
    }

    /// Returns the edge that it would have been half over, that many seconds before it was first seen.
    pub fn edge_behind(&self, seconds: f32, frame: Size) -> Option<usize> {
        let backwards = times(minus(centre_of(self.first.whole), centre_of(self.last.whole)), 1.0 / self.age() as f32);
        edge_passed(self.first.whole, backwards, seconds, frame)
    }
}

/// Returns the edge of the frame that a box which goes on at that velocity is half over within `seconds`.
pub fn edge_passed(corners: Corners, velocity: Point, seconds: f32, frame: Size) -> Option<usize> {
    let centre = plus(centre_of(corners), times(velocity, seconds));
    let size = size_of(corners);
    (0..4).find(|edge| {
        let axis = edge % 2;
        let outward_speed = if *edge < 2 { -velocity[axis] } else { velocity[axis] };
        let is_over = if *edge < 2 { centre[axis] <= 0.0 } else { centre[axis] >= frame[axis] };
        is_over && outward_speed > REST_RADIUS * size[axis] / 2.0
    })
}
