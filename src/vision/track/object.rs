//! One object that is being followed: what is known of it, and how a sighting changes that.

use super::border::edge_passed;
use super::boxes::{Corners, Size, box_around, centre_of, scaled, size_of};
use super::events::Moment;
use super::geometry::{Point, dot, length, minus, norm, plus, stretched, times};
use super::jitter::Jitter;
use super::label::Votes;
use super::motion::Motion;
use super::pace::MAX_PREDICTION;
use super::side::{Elapsed, Expected};
use super::size::{Fit, ObjectSize};
use super::waiting::Absence;
use crate::vision::Detection;
use crate::vision::findings::Class;

/// An object is at rest once its centre has stayed within this share of its scale for this many seconds.
pub const REST_RADIUS: f32 = 0.2;
const REST_SECONDS: f64 = 1.4;
/// What is slower than this many scales a second has no direction.
pub const MIN_SPEED: f32 = 0.1;
/// What is at rest is as likely to be there after a long step as after one of this many seconds.
const MAX_STEP_AT_REST: f32 = 1.0;
/// A box may have jumped if it misses the prediction by this share of the scale, and this share of the predicted step.
const JUMP: f32 = 0.15;
const JUMP_SHARE_OF_STEP: f32 = 0.5;
/// From this many standard deviations on, a miss may mean that the object has changed its speed.
const FAR_MISS: f32 = 2.5;
/// What is learnt of an object's shape also corrects where it began, until it is this many scales from there.
const ORIGIN_RADIUS: f32 = 1.5;
/// An object that grows downwards by this factor at once has had its legs hidden all along, however far it has come.
const GROWTH_BY_LEGS: f32 = 1.25;
/// With no more sightings than this, a track has not repeated its first step, which may be wrong.
pub const YOUNG_SIGHTINGS: u64 = 2;
/// A hidden object stops zooming after this many seconds.
const MAX_UNSEEN_ZOOM_SECONDS: f64 = 0.5;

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

/// How a track began.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// This is its first box, as the detector gave it.
    pub corners: Corners,
    /// These are the seconds since the result before, unless it was there when results began.
    pub unseen_for: Option<f32>,
    /// The box touched no track's, so it is no stray part of another object.
    pub was_alone: bool,
    /// The box touched that of a track which has just gone missing, so it may be that one setting off.
    pub may_be_missing_one: bool,
    /// Its first step may have joined two things that have nothing to do with each other. The next step will show.
    pub is_doubtful: bool,
    /// If its first step was ambiguous, the rate would have to be this many times higher to settle that.
    pub needed_speedup: Option<f32>,
}

pub struct Track {
    pub id: u64,
    pub stage: Stage,
    pub absence: Absence,
    pub sightings: u64,
    /// In this many sightings, an older track had nearly the same box.
    pub doubled_sightings: u64,
    /// This is its last box, under the track's label.
    pub detection: Detection,
    /// The score of its last box was nearer to 1 than to the threshold.
    pub is_confident: bool,
    pub start: Start,
    pub first: Sighting,
    pub last: Sighting,
    /// This is the whole box before the last one, if the last one may have jumped.
    pub before_jump: Option<Corners>,
    /// This is how the last box missed its prediction, if it did so by far.
    pub far_miss: Option<Point>,
    jitter: Jitter,
    /// This is its velocity on each axis when its box last had the right length on that one.
    velocity_when_whole: Point,
    /// This is how many pixels it went in each result, up to its last sighting.
    pub last_step: f32,
    /// It has been in two results in a row.
    pub has_lasted: bool,
    pub motion: Motion,
    pub size: ObjectSize,
    pub rest: Rest,
    votes: Votes,
}

impl Track {
    pub fn new(id: u64, detection: &mut Detection, region: Corners, at: Moment) -> Self {
        detection.track_id = Some(id);
        detection.tentative = true;
        let corners = detection.corners;
        let sighting = Sighting { whole: corners, at };
        let centre = centre_of(corners);
        let size = ObjectSize::new(corners, region);
        Self {
            id,
            stage: Stage::Tentative,
            absence: Absence::default(),
            sightings: 1,
            doubled_sightings: 0,
            detection: detection.clone(),
            start: Start {
                corners,
                unseen_for: None,
                was_alone: true,
                may_be_missing_one: false,
                is_doubtful: false,
                needed_speedup: None,
            },
            is_confident: false,
            first: sighting,
            last: sighting,
            before_jump: None,
            far_miss: None,
            jitter: Jitter::default(),
            velocity_when_whole: [0.0; 2],
            last_step: 0.0,
            has_lasted: false,
            motion: Motion::new(centre, size.scale()),
            size,
            rest: Rest { centre, since: at.seconds },
            votes: Votes::new(&detection.class, at.seconds),
        }
    }

    pub fn counts(&self) -> bool {
        self.stage != Stage::Tentative
    }

    /// Returns whether the latest result has it.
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

    /// Returns whether it has been seen to move, and has not come to rest since. A young track may be neither.
    pub fn is_moving(&self) -> bool {
        self.rest.since > self.first.at.seconds && !self.is_at_rest()
    }

    /// With `max_fps`, such a track gets its camera lent time.
    pub fn keeps_camera_busy(&self) -> bool {
        !self.counts() || self.is_moving()
    }

    /// Returns the usual error of its position, across and down, in scales.
    pub fn noise(&self) -> [f32; 2] {
        let of_size = self.size.noise();
        [0, 1].map(|axis| of_size[axis].max(self.jitter.usual[axis]))
    }

    pub fn predicted_box(&self) -> Corners {
        box_around(self.motion.centre(), self.size.get())
    }

    /// Predicts where it is `step` seconds after the last result.
    pub fn predict(&mut self, step: f32) {
        let is_interrupted = self.absence.outage.is_some();
        if (!self.is_seen() || is_interrupted) && self.is_at_rest() {
            self.motion.stop_at(centre_of(self.last.whole));
        }
        if self.absence.seconds > MAX_UNSEEN_ZOOM_SECONDS || is_interrupted {
            self.size.hold();
        }
        let step = if self.is_at_rest() { step.min(MAX_STEP_AT_REST) } else { step };
        let speedup = self.size.advance(step);
        self.motion.advance(step, self.size.scale(), speedup);
    }

    /// Returns how a box would lie on it.
    pub fn fit(&self, corners: Corners, region: Corners) -> Fit {
        let predicted = self.motion.centre();
        let step = minus(predicted, centre_of(self.last.whole));
        let expected = [0, 1].map(|axis| Expected {
            centre: predicted[axis],
            step: step[axis],
            is_at_rest: self.is_at_rest(),
            was_on_its_way: !self.is_at_rest()
                && self.velocity_when_whole[axis] * step[axis].signum() > MIN_SPEED * self.size.scale(),
        });
        self.size.fit(corners, Some(expected), region)
    }

    /// Returns how far its centre has moved from the last sighting to that box.
    pub fn step_to(&self, fit: &Fit) -> Point {
        minus(centre_of(fit.whole()), plus(centre_of(self.last.whole), fit.revealed()))
    }

    /// Forgets how it has moved, so that its last sighting becomes its first.
    pub fn start_again(&mut self) {
        self.first = self.last;
        self.start.corners = self.detection.corners;
        self.sightings = 1;
        self.motion = Motion::new(centre_of(self.last.whole), self.size.scale());
    }

    /// Moves it to a box. `has_swerved` says that it has turned or braked, rather than that the box is a bad one.
    pub fn move_to(&mut self, fit: &Fit, has_swerved: bool, now: Moment) {
        let seconds = (now.seconds - self.last.at.seconds).clamp(1e-3, MAX_PREDICTION) as f32;
        let scale = self.size.scale();
        let centre = centre_of(fit.whole());
        let step = self.step_to(fit);
        let predicted_step = minus(self.motion.centre(), centre_of(self.last.whole));
        let has_jumped = norm(minus(step, predicted_step)) > JUMP * scale + JUMP_SHARE_OF_STEP * norm(predicted_step);
        // One box that jumps does not end a rest.
        let keeps_resting = has_jumped && self.before_jump.is_none() && self.is_at_rest();
        self.before_jump = has_jumped.then_some(self.last.whole);

        self.motion.shift(fit.revealed());
        self.rest.centre = plus(self.rest.centre, fit.revealed());
        if self.sightings == 1 {
            self.motion = Motion::from_step(minus(centre, step), centre, seconds, scale);
            self.size.doubt_zoom(norm(step), seconds);
        } else {
            self.correct_motion(centre, has_swerved, seconds);
        }
        for axis in (0..2).filter(|axis| fit.is_whole_on(*axis)) {
            self.velocity_when_whole[axis] = self.motion.velocity()[axis];
        }
        self.last_step = norm(step) / self.absence.results.max(1) as f32;
        self.has_lasted |= self.absence.results <= 1;
        self.jitter.add(times(step, scale.recip()), seconds);
        let mut travel = length([self.rest.centre, centre]) / scale;
        if travel > REST_RADIUS && !keeps_resting {
            self.rest = Rest { centre, since: now.seconds };
        } else {
            travel = 0.0;
        }

        self.last = Sighting { whole: fit.whole(), at: now };
        self.learn_size(fit, Elapsed { seconds, travel, age: self.age() as f32 }, norm(step));
        self.absence = Absence::default();
        self.sightings += 1;
    }

    fn correct_motion(&mut self, centre: Point, has_swerved: bool, seconds: f32) {
        let scale = self.size.scale();
        let miss = minus(centre, self.motion.centre());
        let spread = self.motion.spread(scale);
        let is_far = norm([miss[0] / spread[0], miss[1] / spread[1]]) > FAR_MISS;
        // A box that has jumped comes back. One that misses about as far the same way again has changed its speed.
        let has_missed_again = is_far && self.far_miss.is_some_and(|last| dot(last, miss) > 0.7 * dot(last, last));
        self.far_miss = is_far.then_some(miss);
        if has_swerved || has_missed_again {
            self.motion.doubt_speed(seconds, scale);
        }
        self.motion.correct(centre, scale);
    }

    /// A new shape moves the object's centre, which must not be taken for motion.
    fn learn_size(&mut self, fit: &Fit, elapsed: Elapsed, step: f32) {
        let old_size = self.size.get();
        let is_near_origin =
            length([self.first.whole, self.last.whole].map(centre_of)) < ORIGIN_RADIUS * self.size.scale() + step;
        let shift = self.size.learn(fit, elapsed);
        let total_shift = plus(shift, fit.revealed());
        if total_shift == [0.0; 2] {
            return;
        }
        let growth = minus(self.size.get(), old_size);
        self.motion.shift(shift);
        self.rest.centre = plus(self.rest.centre, shift);
        self.last.whole = reshaped(self.last.whole, shift, growth);
        let has_found_legs = total_shift[1] > 0.0 && self.size.get()[1] > GROWTH_BY_LEGS * old_size[1];
        if is_near_origin || has_found_legs {
            self.first.whole = reshaped(self.first.whole, total_shift, growth);
        }
    }

    /// Gives the box the track's id and label. Only a sure box has a vote on the label.
    pub fn claim(&mut self, detection: &mut Detection, threshold: f32) {
        self.is_confident = is_confident(detection, threshold);
        if detection.class.score >= threshold {
            self.votes.add(&detection.class, self.last.at.seconds);
        }
        let leader = self.votes.leader();
        if leader.class_id != detection.class.class_id {
            let own_label = std::mem::replace(&mut detection.class.label, leader.label.clone());
            detection.seen_as.get_or_insert(own_label);
            detection.class.class_id = leader.class_id;
        }
        detection.seen_as.take_if(|label| *label == leader.label);
        detection.track_id = Some(self.id);
        detection.tentative = !self.counts();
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
        self.motion = Motion::from_step(start, end, (newer.age() as f32).max(1e-3), scale);
        self.size.restart_at(size_of(path[1]));
        self.last = Sighting { whole: path[1], at: newer.last.at };
        self.velocity_when_whole = self.motion.velocity();
        self.last_step = newer.last_step;
        self.far_miss = None;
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
        let boxes = [&mut self.detection.corners, &mut self.start.corners, &mut self.first.whole, &mut self.last.whole];
        for corners in boxes.into_iter().chain(&mut self.before_jump) {
            *corners = scaled(*corners, factors);
        }
        self.far_miss = None;
        self.rest.centre = stretched(self.rest.centre, factors);
        self.motion.rescale(factors);
        self.size.rescale(factors);
    }

    /// Returns the edge of the frame over which it came into the picture, if it did.
    pub fn entry_edge(&self, region: Corners) -> Option<usize> {
        self.edge_behind(self.start.unseen_for?, region)
    }

    /// Returns the edge of the frame that it would have been half over, that many seconds before it was first seen.
    pub fn edge_behind(&self, seconds: f32, region: Corners) -> Option<usize> {
        if self.age() <= 0.0 {
            return None;
        }
        let backwards = times(minus(centre_of(self.first.whole), centre_of(self.last.whole)), 1.0 / self.age() as f32);
        edge_passed(self.first.whole, backwards, seconds, region)
    }
}

pub fn is_confident(detection: &Detection, threshold: f32) -> bool {
    detection.class.score >= threshold.midpoint(1.0)
}

/// Moves a box by `shift`, and grows it on each axis on which it moves.
fn reshaped(corners: Corners, shift: Point, growth: Size) -> Corners {
    let size = size_of(corners);
    let size = [0, 1].map(|axis| if shift[axis] == 0.0 { size[axis] } else { (size[axis] + growth[axis]).max(1.0) });
    box_around(plus(centre_of(corners), shift), size)
}
