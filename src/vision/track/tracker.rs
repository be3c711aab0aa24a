//! Gives boxes their identity. As in ByteTrack (Zhang et al., 2022), sure boxes are matched to the
//! predicted tracks first, and unsure ones may then keep a track alive, but never start one.

use std::collections::BTreeSet;

use super::boxes::{Corners, Neighbours, Size};
use super::confirmation::confirm_or_rejoin;
use super::doubles::{take_double_boxes, take_double_tracks};
use super::events::{Moment, Reason};
use super::first_step::{Steps, match_first_steps};
use super::flows::Flows;
use super::matching::{Pass, match_boxes};
use super::object::{Stage, Track, YOUNG_SIGHTINGS, is_confident};
use super::pace::{Pace, ResultContext};
use super::rate::RateCheck;
use super::rejoin::Join;
use crate::vision::Detection;

/// Boxes from this score up to the model's threshold are the unsure ones.
pub const LOW_SCORE: f32 = 0.1;
pub const MAX_TRACKS: usize = 2000;
/// When several things at rest vanish within this many seconds and nothing else is seen, the lens has been covered.
const COVERING_SECONDS: f64 = 1.0;
/// That is believed for at most this many seconds, since they may also have left behind a passing lorry.
const MAX_COVERED_SECONDS: f64 = 600.0;
/// Whether a hidden object's place has been taken is looked at once in this many results.
const RESULTS_PER_PLACE_CHECK: u32 = 8;
/// A track with more sightings than this shows that the rate is enough for what moves here.
const WELL_FOLLOWED: u64 = 5;

/// A track that is over.
pub struct Ended {
    pub track: Track,
    pub reason: Reason,
    /// It was a second track on an object, which goes on under the first.
    pub was_double: bool,
}

pub struct Tracker {
    /// They are in the order of their ids, so the oldest is first.
    pub tracks: Vec<Track>,
    pub next_id: u64,
    pub lost_after: Option<f64>,
    pub frame: Size,
    /// Objects come into sight and leave it at the edges of this part of the frame.
    pub region: Corners,
    pub pace: Pace,
    pub view_is_clear: bool,
    /// Tracks that were last seen before this time are held, since the frames from then on are in doubt.
    pub holds_seen_before: Option<f64>,
    covered_since: Option<f64>,
    flows: Flows,
    rate_check: RateCheck,
    /// This was the usual step when something that was not at rest was last seen.
    step_in_motion: Option<f64>,
}

impl Tracker {
    pub fn new() -> Self {
        Self {
            tracks: Vec::new(),
            next_id: 1,
            lost_after: None,
            frame: [1.0; 2],
            region: [0.0, 0.0, 1.0, 1.0],
            pace: Pace::new(),
            view_is_clear: false,
            holds_seen_before: None,
            covered_since: None,
            flows: Flows::default(),
            rate_check: RateCheck::default(),
            step_in_motion: None,
        }
    }

    pub fn needed_fps(&self) -> Option<f64> {
        // With `max_fps`, the rate of a quiet picture says nothing of the rate that motion gets.
        let step = if self.pace.is_rate_varying { self.step_in_motion } else { self.pace.usual_step };
        self.rate_check.needed_fps(step?)
    }

    fn context(&self) -> ResultContext {
        ResultContext {
            frame: self.frame,
            region: self.region,
            now: self.pace.now,
            usual_step: self.pace.usual_step.unwrap_or(0.0),
        }
    }

    /// Puts the tracks into a frame of another size that shows the same view.
    pub fn resize(&mut self, frame: Size) {
        for track in &mut self.tracks {
            track.rescale([frame[0] / self.frame[0], frame[1] / self.frame[1]]);
        }
        self.frame = frame;
        self.flows = Flows::default();
        self.interrupt(Reason::Lost);
    }

    /// Holds the tracks while no results come. Those that are not found again afterwards end for that reason.
    pub fn interrupt(&mut self, reason: Reason) {
        self.pace.is_interrupted = true;
        for track in &mut self.tracks {
            if track.absence.results <= 1 {
                track.absence.outage.get_or_insert(reason);
            }
            track.absence.is_unpredictable |= reason == Reason::Ended;
        }
    }

    /// Gives each box its track's id and label, and removes an object's second box. Returns the tracks that ended.
    pub fn update(&mut self, detections: &mut Vec<Detection>, threshold: f32, now: Moment) -> Vec<Ended> {
        let watched_step =
            self.advance(now, self.view_is_clear || detections.iter().any(|found| found.class.score >= threshold));
        let context = self.context();
        self.match_boxes(detections, threshold);
        let doubles = take_double_tracks(&mut self.tracks, detections);
        let mut ended: Vec<Ended> =
            doubles.into_iter().map(|track| Ended { track, reason: Reason::Lost, was_double: true }).collect();
        confirm_or_rejoin(&mut self.tracks, detections, threshold, context);
        for track in &mut self.tracks {
            if track.is_seen() {
                self.rate_check.note_sighting(track, context);
                if track.sightings == YOUNG_SIGHTINGS + 1 {
                    self.flows.add(track, context.usual_step);
                }
            } else if let Some(step) = watched_step
                && track.was_in_last_result()
            {
                track.find_exit(step, self.region);
            }
        }
        self.start_tracks(detections, threshold, watched_step, &mut ended);
        if self.tracks.iter().any(|track| track.is_seen() && !track.is_at_rest()) {
            self.step_in_motion = self.pace.usual_step;
        }
        self.notice_taken_places();
        self.end_overdue_tracks(&mut ended);
        detections.sort_by(|a, b| b.class.score.total_cmp(&a.class.score));
        ended
    }

    /// Predicts every track for the new result. Returns the seconds since the last one, unless they were an outage.
    fn advance(&mut self, now: Moment, sees_scene: bool) -> Option<f32> {
        let step = self.pace.advance(now);
        if !self.pace.is_interrupted {
            let was_busy = self.tracks.iter().any(|track| track.is_seen() && track.keeps_camera_busy());
            let is_outage = self.pace.judge(step, was_busy);
            if is_outage {
                self.interrupt(Reason::Lost);
            }
        }
        self.notice_cover(sees_scene);
        let is_watched = !self.pace.is_interrupted && self.covered_since.is_none();
        self.pace.is_interrupted = false;
        let context = self.context();
        for track in &mut self.tracks {
            if track.stage == Stage::JustConfirmed {
                track.stage = Stage::Confirmed;
            }
            // What has been hidden for longer is found from its last sighting, by `Pass::AtRest` or a `Join`.
            if track.is_recent(context) {
                track.predict(step as f32);
            }
            track.absence.results = track.absence.results.saturating_add(1);
            if is_watched && self.holds_seen_before.is_none_or(|time| track.last.at.seconds >= time) {
                track.absence.seconds += step;
            }
        }
        is_watched.then_some(step as f32)
    }

    fn notice_cover(&mut self, sees_scene: bool) {
        let now = self.pace.now.seconds;
        if let Some(since) = self.covered_since {
            if sees_scene || now - since > MAX_COVERED_SECONDS {
                self.covered_since = None;
                self.pace.is_interrupted = true;
            }
            return;
        }
        if sees_scene || self.pace.is_interrupted || !self.tracks.iter().any(Track::is_seen) {
            return;
        }
        let has_just_vanished =
            |track: &Track| track.counts() && track.is_at_rest() && track.absence.seconds < COVERING_SECONDS;
        if self.tracks.iter().filter(|track| has_just_vanished(track)).count() >= 2 {
            self.covered_since = Some(now);
            for track in self.tracks.iter_mut().filter(|track| has_just_vanished(track)) {
                track.absence.outage = Some(Reason::Lost);
            }
        }
    }

    fn match_boxes(&mut self, detections: &mut Vec<Detection>, threshold: f32) {
        let context = self.context();
        let mut doubles = take_double_boxes(detections);
        let mut tracks: Vec<&mut Track> = self.tracks.iter_mut().collect();
        match_boxes(&mut tracks, detections, threshold, Pass::Likely, context);
        tracks.retain(|track| !track.is_seen());
        match_first_steps(&mut tracks, detections, threshold, Steps::Likely, &self.flows, context);
        for pass in [Pass::AtRest, Pass::Overlapping, Pass::Turned] {
            match_boxes(&mut tracks, detections, threshold, pass, context);
        }
        match_first_steps(&mut tracks, detections, threshold, Steps::Any, &self.flows, context);
        match_boxes(&mut tracks, detections, threshold, Pass::Unsure, context);
        // Two objects that have tracks of their own stay two while one passes the other.
        match_boxes(&mut tracks, &mut doubles, threshold, Pass::Likely, context);
        detections.extend(doubles.into_iter().filter(|double| double.track_id.is_some()));
    }

    fn start_tracks(
        &mut self,
        detections: &mut [Detection],
        threshold: f32,
        step: Option<f32>,
        ended: &mut Vec<Ended>,
    ) {
        let is_new = |found: &Detection| found.track_id.is_none() && found.class.score >= threshold;
        let new_count = detections.iter().filter(|found| is_new(found)).count();
        if new_count == 0 {
            return;
        }
        self.give_up_hidden_tracks((self.tracks.len() + new_count).saturating_sub(MAX_TRACKS), ended);
        let others = self.tracks.iter().enumerate().filter(|(_, track)| track.counts() && track.absence.results <= 2);
        let others = Neighbours::new(others.map(|(index, track)| (index, track.last.whole)));
        let room = MAX_TRACKS.saturating_sub(self.tracks.len());
        for detection in detections.iter_mut().filter(|found| is_new(found)).take(room) {
            let mut track = Track::new(self.next_id, detection, self.region, self.pace.now);
            track.is_confident = is_confident(detection, threshold);
            track.start.unseen_for = step;
            track.start.was_alone = others.touching(detection.corners).next().is_none();
            track.start.may_be_missing_one =
                others.touching(detection.corners).any(|other| !self.tracks[other].is_seen());
            self.tracks.push(track);
            self.next_id += 1;
        }
    }

    /// Makes room for that many new tracks. What can be seen matters more than what has been hidden for longest.
    fn give_up_hidden_tracks(&mut self, count: usize, ended: &mut Vec<Ended>) {
        if count == 0 {
            return;
        }
        let mut hidden: Vec<&Track> = self.tracks.iter().filter(|track| track.absence.results > 1).collect();
        hidden.sort_by(|a, b| a.last.at.seconds.total_cmp(&b.last.at.seconds));
        let mut ids: Vec<u64> = hidden.iter().take(count).map(|track| track.id).collect();
        ids.sort_unstable();
        let given_up = self.tracks.extract_if(.., |track| ids.binary_search(&track.id).is_ok());
        ended.extend(given_up.map(|track| Ended { track, reason: Reason::Lost, was_double: false }));
    }

    fn notice_taken_places(&mut self) {
        for index in 0..self.tracks.len() {
            let hidden = &self.tracks[index];
            let is_due = !hidden.is_seen() && hidden.absence.results.is_multiple_of(RESULTS_PER_PLACE_CHECK);
            if is_due
                && hidden.is_waited_for_longer()
                && self.tracks.iter().any(|other| other.stands_in_place_of(hidden))
            {
                self.tracks[index].absence.is_displaced = true;
            }
        }
    }

    /// Returns whether a tentative track that appeared in time may still turn out to be that hidden object.
    fn may_be_back(&self, hidden: &Track) -> bool {
        let context = self.context();
        let seconds_since_first = |new: &Track| context.now.seconds - new.first.at.seconds;
        let overdue_for = hidden.absence.seconds - hidden.wait(self.lost_after);
        let mut in_time = self.tracks.iter().filter(|new| !new.counts() && seconds_since_first(new) >= overdue_for);
        hidden.counts() && in_time.any(|new| Join::of(hidden, new, context).is_some())
    }

    fn end_overdue_tracks(&mut self, ended: &mut Vec<Ended>) {
        let is_over = |track: &&Track| track.is_overdue(self.lost_after, self.region) && !self.may_be_back(track);
        let ids: Vec<u64> = self.tracks.iter().filter(is_over).map(|track| track.id).collect();
        if ids.is_empty() {
            return;
        }
        let context = self.context();
        let usual_step = context.usual_step;
        let is_well_followed = |track: &&Track| track.sightings > WELL_FOLLOWED && track.is_moving();
        let well_followed = self.tracks.iter().filter(is_well_followed);
        let well_followed: BTreeSet<usize> = well_followed.map(|track| track.detection.class.class_id).collect();
        for mut track in self.tracks.extract_if(.., |track| ids.binary_search(&track.id).is_ok()) {
            if !track.counts() && track.is_confident {
                // What came over one edge and went over another was real, even if it was seen only twice. Where
                // others of its label are seen far more often on their way, those were more likely two stray boxes.
                let has_crossed_picture =
                    track.absence.exit_edge.is_some() && track.edge_behind(usual_step as f32, self.region).is_some();
                if has_crossed_picture && !well_followed.contains(&track.detection.class.class_id) {
                    track.stage = Stage::JustConfirmed;
                    self.rate_check.note_sighting(&track, context);
                } else {
                    self.rate_check.note_unfollowed(&track, usual_step);
                }
            }
            ended.push(Ended { reason: track.reason_if_ended(Reason::Lost), track, was_double: false });
        }
    }
}
