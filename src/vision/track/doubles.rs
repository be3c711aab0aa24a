//! Boxes and tracks that are a second one on the same object.

use super::boxes::Neighbours;
use super::label::may_be_confused;
use super::object::Track;
use crate::vision::Detection;
use crate::vision::overlap::{overlap, share_within};

/// Boxes of two labels that overlap this much are on one object.
const DOUBLE_OVERLAP: f32 = 0.7;
/// A box with this share inside another of its label may be on a part of that one's object.
const PART_SHARE: f32 = 0.5;

fn are_doubles(a: &Detection, b: &Detection) -> bool {
    a.class.class_id != b.class.class_id
        && overlap(a.corners, b.corners) >= DOUBLE_OVERLAP
        && may_be_confused(&a.class, &b.class)
}

pub fn may_be_part_of(part: &Detection, whole: &Detection) -> bool {
    whole.class.class_id == part.class.class_id && share_within(part.corners, whole.corners) > PART_SHARE
}

fn has_one_label(detections: &[Detection]) -> bool {
    detections.windows(2).all(|pair| pair[0].class.class_id == pair[1].class.class_id)
}

/// Takes out each box that is on the same object as one with a higher score and another label.
pub fn take_double_boxes(detections: &mut Vec<Detection>) -> Vec<Detection> {
    if has_one_label(detections) {
        return Vec::new();
    }
    detections.sort_by(|a, b| b.class.score.total_cmp(&a.class.score));
    let all = Neighbours::new(detections.iter().map(|found| found.corners).enumerate());
    let mut is_double = vec![false; detections.len()];
    for (index, found) in detections.iter().enumerate() {
        let is_better_box = |other: usize| other < index && !is_double[other] && are_doubles(&detections[other], found);
        is_double[index] = all.touching(found.corners).any(is_better_box);
    }
    let mut is_double = is_double.into_iter();
    detections.extract_if(.., |_| is_double.next() == Some(true)).collect()
}

/// Takes out each track that has had nearly the box of an older one for half its life, and removes its box.
pub fn take_double_tracks(tracks: &mut Vec<Track>, detections: &mut Vec<Detection>) -> Vec<Track> {
    if has_one_label(detections) {
        return Vec::new();
    }
    let seen = tracks.iter().enumerate().filter(|(_, track)| track.is_seen());
    let seen = Neighbours::new(seen.map(|(index, track)| (index, track.detection.corners)));
    let mut ids = Vec::new();
    for index in 0..tracks.len() {
        let (older, [track, ..]) = tracks.split_at_mut(index) else { break };
        let is_older_double =
            |other: usize| older.get(other).is_some_and(|other| are_doubles(&other.detection, &track.detection));
        if track.is_seen() && seen.touching(track.detection.corners).any(is_older_double) {
            track.doubled_sightings += 1;
            if 2 * track.doubled_sightings >= track.sightings {
                ids.push(track.id);
            }
        }
    }
    detections.retain(|detection| !detection.track_id.is_some_and(|id| ids.contains(&id)));
    tracks.extract_if(.., |track| ids.contains(&track.id)).collect()
}
