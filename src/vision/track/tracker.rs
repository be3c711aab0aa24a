//! Gives boxes their identity. As in ByteTrack (Zhang et al., 2022), sure boxes are matched to the
//! predicted tracks first, and unsure ones may then keep a track alive, but never start one.

use super::boxes::{Neighbours, Size, centre_of, overlap};
use super::doubles::{are_doubles, may_be_part_of, take_doubles};
use super::events::{Moment, Reason};
use super::first_step::{Flows, Search};
use super::matching::{Context, Pass};
use super::object::{Stage, Track};
use super::rate::{RateCheck, SPEEDUP_FOR_SINGLE_SIGHTINGS};
use super::rejoin::Join;
use super::size::Expected;
use crate::vision::Detection;

/// Boxes from this score up to the model's threshold are the unsure ones.
pub const LOW_SCORE: f32 = 0.1;
pub const MAX_TRACKS: usize = 2000;
/// A doubtful track counts once it has lasted this long. It is no whole number of results at the usual rates.
const DOUBT_SECONDS: f64 = 0.29;
/// A silence is an outage if it is this many usual steps long, and this many seconds.
const OUTAGE_STEPS: f64 = 4.0;
const OUTAGE_SECONDS: f64 = 0.9;
/// When several things at rest vanish together and nothing else is seen, the camera is taken to be covered, for at
/// most this many seconds.
const MAX_COVERED_SECONDS: f64 = 3600.0;
/// From this rate on, a box that is there for one result is the detector's mistake, and not something fast.
const FLICKER_FPS: f64 = 8.0;
/// In a larger crowd of new boxes, long steps would be guesses, and take too long to try.
const MAX_PAIRS_FOR_LONG_STEPS: usize = 400;

const X_FOLLOWED: f32 = 5.0;
const SAME_PLACE_OVERLAP: f32 = 0.7;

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
    /// The moment of the latest result.
    pub now: Moment,
    /// No result has come yet, or none since an interruption.
    is_interrupted: bool,
    usual_step: Option<f64>,
    covered_since: Option<f64>,
    flows: Flows,
    rate_check: RateCheck,
}

/// A track and a box that could belong together.
struct Pair {
    cost: f32,
    track: usize,
    found: usize,
}

fn best_first(mut pairs: Vec<Pair>) -> Vec<Pair> {
    pairs.sort_unstable_by(|a, b| a.cost.total_cmp(&b.cost));
    pairs
}

/// Returns the sure boxes, or else the unsure ones, that have no track yet.
fn free_boxes(detections: &[Detection], threshold: f32, are_sure: bool) -> Neighbours {
    let is_free = |found: &Detection| found.track_id.is_none() && (found.class.score >= threshold) == are_sure;
    let free = detections.iter().enumerate().filter(|(_, found)| is_free(found));
    Neighbours::new(free.map(|(index, found)| (index, found.corners)))
}

fn is_confident(detection: &Detection, threshold: f32) -> bool {
    detection.class.score >= threshold.midpoint(1.0)
}

impl Tracker {
    pub fn new() -> Self {
        Self {
            tracks: Vec::new(),
            next_id: 1,
            lost_after: None,
            frame: [1.0; 2],
            now: Moment::default(),
            is_interrupted: true,
            usual_step: None,
            covered_since: None,
            flows: Flows::default(),
            rate_check: RateCheck::default(),
        }
    }

    pub fn needed_fps(&self) -> Option<f64> {
        self.rate_check.needed_fps(self.usual_step?)
    }

    fn context(&self) -> Context {
        Context { frame: self.frame, now: self.now.seconds, usual_step: self.usual_step.unwrap_or(0.0) }
    }

    pub fn resize(&mut self, frame: Size) {
        for track in &mut self.tracks {
            track.rescale([frame[0] / self.frame[0], frame[1] / self.frame[1]]);
        }
        self.frame = frame;
        self.interrupt(Reason::Lost);
        self.flows.clear();
    }

    /// Holds the tracks while no results come. Those that are not found again afterwards end for that reason.
    pub fn interrupt(&mut self, reason: Reason) {
        self.is_interrupted = true;
        for track in &mut self.tracks {
            if track.absence.results <= 1 {
                track.absence.outage.get_or_insert(reason);
            }
            track.absence.is_unpredictable |= reason == Reason::Ended;
        }
    }

    /// Gives each box its track's id and label, and removes an object's second box. Returns the tracks that ended.
    pub fn update(&mut self, detections: &mut Vec<Detection>, threshold: f32, now: Moment) -> Vec<Ended> {
        let watched_step = self.advance(now, detections.iter().any(|found| found.class.score >= threshold));
        let mut doubles = take_doubles(detections);
        self.match_boxes(detections, threshold, Pass::Likely);
        self.match_first_steps(detections, threshold, false);
        for pass in [Pass::AtRest, Pass::Overlapping, Pass::Turned] {
            self.match_boxes(detections, threshold, pass);
        }
        self.match_first_steps(detections, threshold, true);
        self.match_boxes(detections, threshold, Pass::Unsure);
        // Two objects that have tracks of their own stay two while one passes the other.
        self.match_boxes(&mut doubles, threshold, Pass::Likely);
        detections.extend(doubles.into_iter().filter(|double| double.track_id.is_some()));

        let mut ended = self.judge_seen_tracks(detections, threshold);
        for detection in detections.iter_mut() {
            detection.tentative = self.track_of(detection).is_some_and(|track| !track.counts());
        }
        self.start_tracks(detections, threshold, watched_step, &mut ended);
        self.end_absent_tracks(watched_step, threshold, &mut ended);
        detections.sort_by(|a, b| b.class.score.total_cmp(&a.class.score));
        ended
    }

    fn track_of(&self, detection: &Detection) -> Option<&Track> {
        let index = self.tracks.binary_search_by_key(&detection.track_id?, |track| track.id).ok()?;
        Some(&self.tracks[index])
    }

    /// Predicts every track for the new result. Returns the seconds since the last one, unless they were an outage.
    fn advance(&mut self, now: Moment, has_boxes: bool) -> Option<f32> {
        let step = (now.seconds - self.now.seconds).max(0.0);
        if !self.is_interrupted {
            let usual_step = self.usual_step.unwrap_or(step);
            let longest_step = (OUTAGE_STEPS * usual_step).max(OUTAGE_SECONDS);
            // An outage counts a little too, since it may be the start of a much lower rate.
            self.usual_step = Some(usual_step + (step.min(longest_step) - usual_step) / 4.0);
            if step > longest_step {
                self.interrupt(Reason::Lost);
            }
        }
        self.notice_cover(now.seconds, has_boxes);
        let is_watched = !self.is_interrupted && self.covered_since.is_none();
        self.is_interrupted = false;
        self.now = now;
        for track in &mut self.tracks {
            track.advance(step as f32, now.seconds);
            track.absence.results = track.absence.results.saturating_add(1);
            if is_watched {
                track.absence.seconds += step;
            }
        }
        is_watched.then_some(step as f32)
    }

    fn notice_cover(&mut self, now: f64, has_boxes: bool) {
        if let Some(since) = self.covered_since {
            if has_boxes || now - since > MAX_COVERED_SECONDS {
                self.covered_since = None;
                self.is_interrupted = true;
            }
            return;
        }
        if has_boxes || self.is_interrupted || !self.tracks.iter().any(Track::is_seen) {
            return;
        }
        // A hand or a cloth takes a moment to cover all of the picture.
        let has_just_vanished = |track: &Track| track.is_at_rest() && track.absence.seconds < 1.0 && track.counts();
        if self.tracks.iter().filter(|track| has_just_vanished(track)).count() >= 2 {
            self.covered_since = Some(now);
            for track in self.tracks.iter_mut().filter(|track| has_just_vanished(track)) {
                track.absence.outage = Some(Reason::Lost);
            }
        }
    }

    /// Pairs the tracks and boxes that are still free, the best fit first.
    fn match_boxes(&mut self, detections: &mut [Detection], threshold: f32, pass: Pass) {
        let context = self.context();
        let free = free_boxes(detections, threshold, pass != Pass::Unsure);
        if free.is_empty() {
            return;
        }
        // A track that does not count yet may be a second one on something, so it chooses last.
        for counts in [true, false] {
            let mut pairs = Vec::new();
            for (index, track) in self.tracks.iter().enumerate() {
                if track.is_seen() || track.counts() != counts || !track.takes_part_in(pass, context) {
                    continue;
                }
                for found in free.touching(track.reach(pass, context)) {
                    let cost = track.cost_of(&detections[found], pass, context);
                    pairs.extend(cost.map(|cost| Pair { cost, track: index, found }));
                }
            }
            for pair in best_first(pairs) {
                let track = &mut self.tracks[pair.track];
                let detection = &mut detections[pair.found];
                if track.is_seen() || detection.track_id.is_some() {
                    continue;
                }
                let has_swerved = pass == Pass::Overlapping && track.has_size_of(detection);
                if pass == Pass::AtRest {
                    track.motion.stop_at(centre_of(track.last.whole));
                }
                if has_swerved && track.sightings == 2 {
                    // Its first box had jumped.
                    track.start_again();
                }
                let fit = track.fit(detection.corners, self.frame);
                track.has_doubtful_step = false;
                track.move_to(&fit, has_swerved || pass == Pass::Turned, self.now);
                track.claim(detection, pass != Pass::Unsure);
            }
        }
    }

    /// Finds second sightings. A track whose first step has led nowhere tries again from its last box.
    fn match_first_steps(&mut self, detections: &mut [Detection], threshold: f32, allows_doubt: bool) {
        let context = self.context();
        let is_searching = |track: &Track| {
            let is_young = track.sightings == 1 || track.sightings == 2 && allows_doubt;
            let may_step = track.absence.results == 1 || !allows_doubt;
            !track.is_seen() && is_young && may_step && track.is_recent(context.now, context.usual_step)
        };
        let searching: Vec<usize> = (0..self.tracks.len()).filter(|index| is_searching(&self.tracks[*index])).collect();
        if searching.is_empty() {
            return;
        }
        let free = free_boxes(detections, threshold, true);
        let is_crowded = searching.len() * free.len() > MAX_PAIRS_FOR_LONG_STEPS;
        if allows_doubt && is_crowded {
            return;
        }
        let mut pairs = Vec::new();
        for index in searching {
            let search = Search::new(&self.tracks[index], &self.flows, context);
            for found in free.touching(search.reach(!is_crowded)) {
                let step = search
                    .step_to(&detections[found])
                    .filter(|step| allows_doubt || !step.is_doubtful || step.is_entry);
                pairs.extend(step.map(|step| Pair { cost: step.cost, track: index, found }));
            }
        }
        for pair in best_first(pairs) {
            let track = &self.tracks[pair.track];
            let detection = &detections[pair.found];
            if track.is_seen() || detection.track_id.is_some() {
                continue;
            }
            let search = Search::new(track, &self.flows, context);
            let Some(step) = search.step_to(detection) else { continue };
            if track.counts() && step.is_doubtful {
                continue;
            }
            let speedup = search.speedup(&step, detection, detections);
            let track = &mut self.tracks[pair.track];
            let detection = &mut detections[pair.found];
            track.has_doubtful_step = step.is_doubtful || track.absence.results > 1 || track.sightings > 1;
            track.speedup = speedup;
            if track.sightings > 1 {
                track.start_again();
                track.step_before_first = None;
            }
            let fit = track.size.fit(detection.corners, Expected::at(centre_of(detection.corners)), self.frame);
            track.move_to(&fit, false, self.now);
            track.claim(detection, true);
        }
    }

    /// Decides which tracks count from now on, which go on an older one, and which only shadow an older one.
    fn judge_seen_tracks(&mut self, detections: &mut Vec<Detection>, threshold: f32) -> Vec<Ended> {
        let context = self.context();
        let seen = self.tracks.iter().enumerate().filter(|(_, track)| track.is_seen());
        let seen = Neighbours::new(seen.map(|(index, track)| (index, track.detection.corners)));
        let has_several_labels = detections.windows(2).any(|pair| pair[0].class.class_id != pair[1].class.class_id);
        let mut doubles = Vec::new();
        let mut ready = Vec::new();
        let mut joins = Vec::new();
        for index in 0..self.tracks.len() {
            let (older, [track, ..]) = self.tracks.split_at_mut(index) else { break };
            if !track.is_seen() {
                continue;
            }
            if track.sightings % if track.speedup.is_some() { 4 } else { 16 } == 0 && !track.is_at_rest() {
                self.rate_check.add(track.speedup, context.usual_step);
            }
            if track.sightings == 3 {
                self.flows.add(track, track.speedup, context);
            }
            let own = &track.detection;
            let around =
                || seen.touching(own.corners).filter_map(|other| older.get(other)).map(|other| &other.detection);
            if has_several_labels && around().any(|other| are_doubles(other, own)) {
                track.doubled_sightings += 1;
                if 2 * track.doubled_sightings >= track.sightings {
                    doubles.push(track.id);
                }
            } else if !track.counts() {
                let hidden = older.iter().enumerate().filter(|(_, other)| other.counts() && !other.is_seen());
                let own_joins: Vec<Pair> = hidden
                    .filter_map(|(other, hidden)| {
                        Some(Pair { cost: Join::of(hidden, track, context)?.cost, track: other, found: index })
                    })
                    .collect();
                let is_doubtful = !is_confident(own, threshold)
                    || !own_joins.is_empty()
                    || around().any(|other| may_be_part_of(own, other));
                if !track.has_doubtful_step && (track.age() >= DOUBT_SECONDS || !is_doubtful) {
                    ready.push(index);
                    joins.extend(own_joins);
                }
            }
        }

        let mut joined = Vec::new();
        for pair in best_first(joins) {
            let Ok([hidden, new]) = self.tracks.get_disjoint_mut([pair.track, pair.found]) else { continue };
            let Some(detection) = detections.iter_mut().find(|found| found.track_id == Some(new.id)) else { continue };
            if !hidden.is_seen()
                && let Some(join) = Join::of(hidden, new, context)
            {
                hidden.continue_as(new, join.path);
                hidden.claim(detection, true);
                joined.push(new.id);
            }
        }
        for index in ready {
            let track = &mut self.tracks[index];
            if !joined.contains(&track.id) {
                track.stage = Stage::JustConfirmed;
                self.rate_check.add(track.speedup, context.usual_step);
            }
        }
        self.tracks.retain(|track| !joined.contains(&track.id));
        detections.retain(|detection| !detection.track_id.is_some_and(|id| doubles.contains(&id)));
        let doubles = self.tracks.extract_if(.., |track| doubles.contains(&track.id));
        doubles.map(|track| Ended { track, reason: Reason::Lost, was_double: true }).collect()
    }

    fn end_absent_tracks(&mut self, watched_step: Option<f32>, threshold: f32, ended: &mut Vec<Ended>) {
        let context = self.context();
        if let Some(step) = watched_step {
            for track in self.tracks.iter_mut().filter(|track| track.absence.results == 1) {
                track.find_exit(step, self.frame);
            }
        }
        self.notice_taken_places();
        let is_awaited = |hidden: &Track| {
            let is_in_time = |new: &Track| {
                hidden.absence.seconds - (context.now - new.first.at.seconds) <= hidden.wait(self.lost_after)
            };
            let mut tentative = self.tracks.iter().filter(|track| !track.counts());
            hidden.counts() && tentative.any(|new| is_in_time(new) && Join::of(hidden, new, context).is_some())
        };
        let over = self
            .tracks
            .iter()
            .filter(|track| track.reason_to_end(self.lost_after, self.frame).is_some() && !is_awaited(track));
        let over: Vec<u64> = over.map(|track| track.id).collect();
        let has_followed_any = self.tracks.iter().any(|track| track.sightings > X_FOLLOWED as u64);
        let is_over = |track: &mut Track| over.binary_search(&track.id).is_ok();
        for mut track in self.tracks.extract_if(.., is_over) {
            if !track.counts() && is_confident(&track.detection, threshold) {
                // What came over one edge and went over another was real, even if it was seen only twice.
                if !has_followed_any
                    && track.absence.exit_edge.is_some()
                    && track.edge_behind(context.usual_step as f32, self.frame).is_some()
                {
                    track.stage = Stage::JustConfirmed;
                    self.rate_check.add(None, context.usual_step);
                } else if context.usual_step * FLICKER_FPS > 1.0 && track.began_alone {
                    self.rate_check.add(Some(SPEEDUP_FOR_SINGLE_SIGHTINGS), context.usual_step);
                }
            } else if track.stage == Stage::JustConfirmed {
                track.stage = Stage::Confirmed;
            }
            ended.push(Ended { reason: track.reason_if_ended(Reason::Lost), track, was_double: false });
        }
    }

    /// Something that was at rest is not waited for any longer than others once another stands in its very place.
    fn notice_taken_places(&mut self) {
        for index in 0..self.tracks.len() {
            let hidden = &self.tracks[index];
            if hidden.is_seen() || !hidden.is_at_rest() || hidden.absence.outage.is_some() {
                continue;
            }
            let stands_there = |other: &Track| {
                other.is_seen()
                    && other.is_at_rest()
                    && overlap(other.last.whole, hidden.last.whole) > SAME_PLACE_OVERLAP
            };
            if hidden.absence.results % 8 == 0 && self.tracks.iter().any(stands_there) {
                self.tracks[index].absence.is_displaced = true;
            }
        }
    }

    fn start_tracks(
        &mut self,
        detections: &mut [Detection],
        threshold: f32,
        step: Option<f32>,
        ended: &mut Vec<Ended>,
    ) {
        let is_new = |found: &Detection| found.track_id.is_none() && found.class.score >= threshold;
        let wanted = self.tracks.len() + detections.iter().filter(|found| is_new(found)).count();
        if wanted > MAX_TRACKS {
            // What can be seen matters more than what has been hidden for longest.
            let mut hidden: Vec<&Track> = self.tracks.iter().filter(|track| track.absence.results > 1).collect();
            hidden.sort_by(|a, b| a.last.at.seconds.total_cmp(&b.last.at.seconds));
            let mut ids: Vec<u64> = hidden.iter().take(wanted - MAX_TRACKS).map(|track| track.id).collect();
            ids.sort_unstable();
            let given_up = self.tracks.extract_if(.., |track| ids.binary_search(&track.id).is_ok());
            ended.extend(given_up.map(|track| Ended { track, reason: Reason::Lost, was_double: false }));
        }
        let others = self.tracks.iter().filter(|track| track.counts()).map(|track| track.last.whole);
        let others = Neighbours::new(others.enumerate());
        let room = MAX_TRACKS.saturating_sub(self.tracks.len());
        for detection in detections.iter_mut().filter(|found| is_new(found)).take(room) {
            let mut new = Track::new(self.next_id, detection, self.frame, self.now, step);
            new.began_alone = others.touching(detection.corners).next().is_none();
            self.tracks.push(new);
            self.next_id += 1;
        }
    }
}
