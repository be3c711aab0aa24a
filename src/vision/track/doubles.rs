//! Boxes that are a second one on the same object.

use super::boxes::{Neighbours, overlap, share_within};
use super::label::may_be_confused;
use crate::vision::Detection;

/// Boxes of two labels that overlap this much are on one object.
const DOUBLE_OVERLAP: f32 = 0.7;
/// A box with this share inside another of its label may be on a part of that one's object.
const PART_SHARE: f32 = 0.5;

pub fn are_doubles(a: &Detection, b: &Detection) -> bool {
    a.class.class_id != b.class.class_id
        && overlap(a.corners, b.corners) >= DOUBLE_OVERLAP
        && may_be_confused(&a.class, &b.class)
}

pub fn may_be_part_of(part: &Detection, whole: &Detection) -> bool {
    whole.class.class_id == part.class.class_id && share_within(part.corners, whole.corners) > PART_SHARE
}

/// Takes out each box that is on the same object as one with a higher score and another label.
pub fn take_doubles(detections: &mut Vec<Detection>) -> Vec<Detection> {
    if detections.windows(2).all(|pair| pair[0].class.class_id == pair[1].class.class_id) {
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
