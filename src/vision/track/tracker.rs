//! Gives boxes their identity. As in ByteTrack (Zhang et al., 2022), sure boxes are matched to the
//! predicted tracks first, and unsure ones may then keep a track alive, but never start one.

use super::boxes::{Neighbours, overlap, share_within};
use super::followed::{Pass, Stage, Track};
use super::label::may_be_confused;
use crate::vision::Detection;

/// Boxes from this score up to the model's threshold are the unsure ones.
pub const LOW_SCORE: f32 = 0.1;
const MAX_TRACKS: usize = 2000;
/// A track may go unseen this long, and for two results whatever their rate.
const UNSEEN_SECONDS: f64 = 1.5;
const UNSEEN_RESULTS: u32 = 2;
/// Nobody is followed across a longer silence, as when a camera was away.
const MAX_GAP: f64 = 10.0;
/// Boxes of two labels that overlap this much are on one object.
const DOUBLE_OVERLAP: f32 = 0.7;
/// A new box with this share inside that of another track of its label may be a part of that one.
const PART_SHARE: f32 = 0.5;
/// A doubtful track counts once it has lasted this long. It is no whole number of results at the usual rates.
const DOUBT_SECONDS: f64 = 0.29;

pub struct Tracker<T> {
    /// The oldest is first.
    pub tracks: Vec<Track<T>>,
    pub next_id: u64,
    now: f64,
}

fn are_doubles(a: &Detection, b: &Detection) -> bool {
    a.class.class_id != b.class.class_id
        && overlap(a.corners, b.corners) >= DOUBLE_OVERLAP
        && may_be_confused(&a.class, &b.class)
}

impl<T: Default> Tracker<T> {
    pub fn new() -> Self {
        Self { tracks: Vec::new(), next_id: 1, now: 0.0 }
    }

    /// Gives each box its track's id and label, and removes an object's second box. `now` is the
    /// capture time in seconds. Returns the tracks that ended.
    pub fn update(&mut self, detections: &mut Vec<Detection>, threshold: f32, now: f64) -> Vec<Track<T>> {
        let step = (now - self.now).max(0.0);
        self.now = now;
        let mut ended = if step > MAX_GAP { std::mem::take(&mut self.tracks) } else { Vec::new() };
        for track in &mut self.tracks {
            track.advance(step);
        }
        let mut doubles = take_doubles(detections);
        for pass in [Pass::Likely, Pass::Overlapping, Pass::Turned, Pass::Unsure] {
            self.match_boxes(detections, threshold, pass);
        }
        // Two objects that have tracks of their own stay two while one passes the other.
        self.match_boxes(&mut doubles, threshold, Pass::Likely);
        detections.extend(doubles.into_iter().filter(|double| double.track_id.is_some()));
        self.judge_seen_tracks(threshold);
        self.mark_boxes(detections);

        for track in self.tracks.iter_mut().filter(|track| track.unseen > 0) {
            track.motion.hold_size();
        }
        ended.extend(self.tracks.extract_if(.., |track| {
            let is_gone = track.unseen > UNSEEN_RESULTS && now - track.last_seen > UNSEEN_SECONDS;
            is_gone || track.was_double || (track.unseen > 0 && !track.counts())
        }));
        let new = detections.iter_mut().filter(|new| new.track_id.is_none() && new.class.score >= threshold);
        for detection in new.take(MAX_TRACKS - self.tracks.len()) {
            self.tracks.push(Track::new(self.next_id, detection, now));
            self.next_id += 1;
        }
        detections.sort_by(|a, b| b.class.score.total_cmp(&a.class.score));
        ended
    }

    /// Pairs the tracks and boxes that are still free, the best fit first.
    fn match_boxes(&mut self, detections: &mut [Detection], threshold: f32, pass: Pass) {
        let is_free = |found: &Detection| {
            let is_unsure = found.class.score < threshold;
            found.track_id.is_none() && is_unsure == (pass == Pass::Unsure)
        };
        let free = detections.iter().enumerate().filter(|(_, found)| is_free(found));
        let free = Neighbours::new(free.map(|(index, found)| (index, found.corners)));
        // A track that does not count yet may be a second one on something, so it chooses last.
        for counts in [true, false] {
            let mut pairs = Vec::new();
            let waiting =
                self.tracks.iter().enumerate().filter(|(_, track)| track.unseen > 0 && track.counts() == counts);
            for (track_index, track) in waiting {
                for found_index in free.touching(track.reach(pass)) {
                    if let Some(cost) = track.cost_of(&detections[found_index], pass) {
                        pairs.push((cost, track_index, found_index));
                    }
                }
            }
            pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            for (_, track_index, found_index) in pairs {
                let track = &mut self.tracks[track_index];
                let detection = &mut detections[found_index];
                if track.unseen > 0 && detection.track_id.is_none() {
                    track.see(detection, pass, self.now);
                }
            }
        }
    }

    /// Decides which of them count from now on, and which only shadow an older one.
    fn judge_seen_tracks(&mut self, threshold: f32) {
        let seen = self.tracks.iter().enumerate().filter(|(_, track)| track.unseen == 0);
        let seen = Neighbours::new(seen.map(|(index, track)| (index, track.detection.corners)));
        for index in 0..self.tracks.len() {
            let (older, [track, ..]) = self.tracks.split_at_mut(index) else { break };
            if track.unseen > 0 {
                continue;
            }
            let own = &track.detection;
            let around =
                || seen.touching(own.corners).filter_map(|other| older.get(other)).map(|other| &other.detection);
            let is_part_of = |whole: &Detection| {
                whole.class.class_id == own.class.class_id && share_within(own.corners, whole.corners) > PART_SHARE
            };
            let is_double = around().any(|other| are_doubles(other, own));
            let is_doubtful = || own.class.score < threshold.midpoint(1.0) || around().any(is_part_of);
            if is_double {
                track.doubled_sightings += 1;
                track.was_double = 2 * track.doubled_sightings >= track.sightings;
            } else if !track.counts() && (self.now - track.first_seen >= DOUBT_SECONDS || !is_doubtful()) {
                track.stage = Stage::JustConfirmed;
            }
        }
    }

    /// Removes the boxes of tracks that have turned out to be doubles, and marks the tentative ones.
    fn mark_boxes(&self, detections: &mut Vec<Detection>) {
        let track_of = |detection: &Detection| {
            let index = self.tracks.binary_search_by_key(&detection.track_id?, |track| track.id).ok()?;
            Some(&self.tracks[index])
        };
        detections.retain(|detection| !track_of(detection).is_some_and(|track| track.was_double));
        for detection in detections {
            detection.tentative = track_of(detection).is_some_and(|track| !track.counts());
        }
    }
}

/// Takes out each box that is on the same object as one with a higher score and another label.
fn take_doubles(detections: &mut Vec<Detection>) -> Vec<Detection> {
    detections.sort_by(|a, b| b.class.score.total_cmp(&a.class.score));
    let all = Neighbours::new(detections.iter().map(|found| found.corners).enumerate());
    let mut is_double = vec![false; detections.len()];
    for (index, found) in detections.iter().enumerate() {
        let is_better_box = |other: usize| other < index && !is_double[other] && are_doubles(&detections[other], found);
        is_double[index] = all.touching(found.corners).any(is_better_box);
    }
    let mut kept = Vec::with_capacity(detections.len());
    let mut doubles = Vec::new();
    for (detection, is_double) in detections.drain(..).zip(is_double) {
        if is_double { doubles.push(detection) } else { kept.push(detection) }
    }
    *detections = kept;
    doubles
}
