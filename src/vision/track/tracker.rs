//! Gives boxes their identity, after ByteTrack (Zhang et al., 2022): sure boxes are matched to the
//! predicted tracks first, and unsure ones may then keep a track alive, but never start one.

use super::motion::Motion;
use crate::vision::Detection;

/// Boxes from this score up to the model's threshold are the unsure ones.
pub const LOW_SCORE: f32 = 0.1;
const MAX_TRACKS: usize = 2000;
/// A track may go unseen this long, and for two results whatever their rate.
const UNSEEN_SECONDS: f64 = 1.5;
const UNSEEN_RESULTS: u32 = 2;
/// Nobody is followed across a longer silence, as when a camera was away.
const LONGEST_GAP: f64 = 10.0;
const SURE_OVERLAP: f32 = 0.2;
const UNSURE_OVERLAP: f32 = 0.5;
/// In standard deviations.
const FARTHEST: f32 = 3.0;

pub struct Track<T> {
    pub id: u64,
    /// As it was last seen.
    pub detection: Detection,
    pub first_seen: f64,
    pub last_seen: f64,
    /// It counts as real from its second sighting.
    pub sightings: u64,
    /// Results in a row that lacked it.
    pub unseen: u32,
    motion: Motion,
    pub notes: T,
}

pub struct Tracker<T> {
    pub tracks: Vec<Track<T>>,
    next_id: u64,
    now: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Sure,
    Unsure,
    /// At low rates, a box that moves fast overlaps nothing that it was before.
    Nearby,
}

impl<T: Default> Tracker<T> {
    pub fn new() -> Self {
        Self { tracks: Vec::new(), next_id: 1, now: 0.0 }
    }

    /// Sets each box's `track_id`. `now` is the capture time in seconds. Returns the tracks that ended.
    pub fn update(&mut self, detections: &mut [Detection], threshold: f32, now: f64) -> Vec<Track<T>> {
        let step = (now - self.now).max(0.0);
        self.now = now;
        let mut ended = if step > LONGEST_GAP { std::mem::take(&mut self.tracks) } else { Vec::new() };
        for track in &mut self.tracks {
            track.motion.advance(step as f32);
            track.unseen += 1;
        }
        for pass in [Pass::Sure, Pass::Unsure, Pass::Nearby] {
            for (track, detection) in self.pairs(detections, threshold, pass) {
                let (track, detection) = (&mut self.tracks[track], &mut detections[detection]);
                if track.unseen > 0 && detection.track_id.is_none() {
                    detection.track_id = Some(track.id);
                    track.motion.correct(detection.corners);
                    (track.detection, track.last_seen, track.unseen) = (detection.clone(), now, 0);
                    track.sightings += 1;
                }
            }
        }
        self.tracks.iter_mut().filter(|track| track.unseen > 0).for_each(|track| track.motion.hold_size());
        ended.extend(self.tracks.extract_if(.., |track| match track.sightings {
            1 => track.unseen > 0,
            _ => track.unseen > UNSEEN_RESULTS && now - track.last_seen > UNSEEN_SECONDS,
        }));
        let new = detections.iter_mut().filter(|new| new.track_id.is_none() && new.class.score >= threshold);
        for detection in new.take(MAX_TRACKS - self.tracks.len()) {
            detection.track_id = Some(self.next_id);
            self.tracks.push(Track {
                id: self.next_id,
                detection: detection.clone(),
                first_seen: now,
                last_seen: now,
                sightings: 1,
                unseen: 0,
                motion: Motion::new(detection.corners),
                notes: T::default(),
            });
            self.next_id += 1;
        }
        ended
    }

    /// The tracks and boxes that could be each other, likeliest first.
    fn pairs(
        &self,
        detections: &[Detection],
        threshold: f32,
        pass: Pass,
    ) -> impl Iterator<Item = (usize, usize)> + use<T> {
        let is_open =
            |found: &Detection| found.track_id.is_none() && (found.class.score < threshold) == (pass == Pass::Unsure);
        // From left to right, so that a track is compared only with its neighbours.
        let mut open: Vec<(usize, &Detection)> =
            detections.iter().enumerate().filter(|(_, found)| is_open(found)).collect();
        open.sort_unstable_by(|a, b| a.1.corners[0].total_cmp(&b.1.corners[0]));
        let widest = open.iter().map(|(_, found)| found.corners[2] - found.corners[0]).fold(0.0, f32::max);

        let mut pairs = Vec::new();
        for (index, track) in self.tracks.iter().enumerate().filter(|(_, track)| track.unseen > 0) {
            let predicted = track.motion.corners();
            let reach = if pass == Pass::Nearby { FARTHEST * track.motion.spread(0) } else { 0.0 };
            let first = open.partition_point(|(_, found)| found.corners[0] < predicted[0] - reach - widest);
            let neighbours = open[first..].iter().take_while(|(_, found)| found.corners[0] <= predicted[2] + reach);
            for (found_index, found) in neighbours {
                let cost = track.cost_of(found, predicted, pass);
                pairs.extend(cost.map(|cost| (cost, index, *found_index)));
            }
        }
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        pairs.into_iter().map(|(_, track, detection)| (track, detection))
    }
}

impl<T> Track<T> {
    fn cost_of(&self, found: &Detection, predicted: [f32; 4], pass: Pass) -> Option<f32> {
        let was_just_seen = self.unseen == 1;
        let overlap = || overlap(predicted, found.corners);
        match pass {
            _ if found.class.class_id != self.detection.class.class_id => None,
            // A track that was seen once may be a second box on something that already has one.
            Pass::Sure => Some(overlap())
                .filter(|overlap| *overlap >= SURE_OVERLAP)
                .map(|overlap| f32::from(self.sightings == 1) - overlap),
            Pass::Unsure if was_just_seen && self.sightings > 1 => {
                Some(-overlap()).filter(|cost| -cost >= UNSURE_OVERLAP)
            }
            Pass::Nearby if was_just_seen => {
                Some(self.motion.distance(found.corners)).filter(|distance| *distance <= FARTHEST)
            }
            _ => None,
        }
    }
}

/// Intersection over union.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}
