//! From a detector's candidates to what is published, in the frame's pixels.

use super::candidates::{Candidate, Rows};
use super::layout::Layout;
use super::mask::mask_of;
use super::naming::Naming;
use super::suppress;
use crate::vision::findings::{Detection, Keypoint, OrientedBox};
use crate::vision::{Sampling, Tensor};

pub const MAX_DETECTIONS: usize = 1000;

pub fn of(
    mut found: Vec<Candidate>,
    layout: &Layout,
    naming: &Naming,
    iou: f32,
    outputs: &[Tensor],
    sampling: &Sampling,
) -> Vec<Detection> {
    found.retain(|candidate| candidate.is_finite() && naming.is_wanted(candidate.class));
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    let detection =
        |candidate: &Candidate, keypoints| detection(layout, naming, candidate, keypoints, outputs, sampling);
    let as_it_is = |candidate: &Candidate| detection(candidate, keypoints_of(layout, candidate, outputs));
    if !layout.conventions.nms {
        return found.iter().filter_map(as_it_is).take(MAX_DETECTIONS).collect();
    }
    if !layout.conventions.blends {
        return suppress::by_class(&found, iou, MAX_DETECTIONS).iter().filter_map(as_it_is).collect();
    }
    let blended = |group: &Vec<Candidate>| {
        let (candidate, keypoints) = blend(layout, group, outputs);
        detection(&candidate, keypoints)
    };
    suppress::groups(&found, iou, MAX_DETECTIONS).iter().filter_map(blended).collect()
}

fn keypoints_of(layout: &Layout, candidate: &Candidate, outputs: &[Tensor]) -> Vec<Keypoint> {
    if layout.parts[candidate.part].keypoints.is_none() {
        return Vec::new();
    }
    Rows::new(layout, candidate.part, outputs).keypoints(candidate.row)
}

/// The group's first candidate, with the mean of all their boxes and points, weighted by score.
fn blend(layout: &Layout, group: &[Candidate], outputs: &[Tensor]) -> (Candidate, Vec<Keypoint>) {
    let mut mean = group[0];
    let mut keypoints = keypoints_of(layout, &mean, outputs);
    let mut total = mean.score;
    for other in group[1..].iter().filter(|other| other.score > 0.0) {
        total += other.score;
        let move_towards = |mean: &mut [f32], values: &[f32]| {
            for (mean, value) in mean.iter_mut().zip(values) {
                *mean += (value - *mean) * other.score / total;
            }
        };
        move_towards(&mut mean.corners, &other.corners);
        for (keypoint, others) in keypoints.iter_mut().zip(keypoints_of(layout, other, outputs)) {
            move_towards(&mut keypoint.at, &others.at);
        }
    }
    (mean, keypoints)
}

/// `None` if nothing of it is in the frame.
fn detection(
    layout: &Layout,
    naming: &Naming,
    candidate: &Candidate,
    keypoints: Vec<Keypoint>,
    outputs: &[Tensor],
    sampling: &Sampling,
) -> Option<Detection> {
    let [left, top, right, bottom] = candidate.corners;
    if left >= right || top >= bottom {
        return None;
    }
    let mut detection = Detection::new(naming.class(candidate.class, candidate.score), candidate.corners);
    detection.oriented = candidate.angle.map(|angle| oriented(candidate.corners, angle).into());
    detection.keypoints = keypoints;
    let to_frame = sampling.to_frame();
    detection.transform(&to_frame);

    let size = sampling.frame_size.map(|side| side as f32);
    for keypoint in &mut detection.keypoints {
        keypoint.at = [0, 1].map(|axis| keypoint.at[axis].clamp(0.0, size[axis]));
    }
    let clipped: [f32; 4] = std::array::from_fn(|index| detection.corners[index].clamp(0.0, size[index % 2]));
    // An oriented box is not clipped, since it would no longer be a rectangle.
    if detection.oriented.is_none() {
        detection.corners = clipped;
    }
    let [left, top, right, bottom] = detection.corners;
    let points = detection.keypoints.iter().flat_map(|point| point.at.into_iter().chain(point.score));
    if !(left < right && top < bottom && points.chain(detection.corners).all(f32::is_finite)) {
        return None;
    }
    if let Some(source) = &layout.masks {
        detection.mask =
            Some(mask_of(source, outputs, candidate.row, clipped, &to_frame.inverse(), layout.input_size)?.into());
    }
    Some(detection)
}

fn oriented([left, top, right, bottom]: [f32; 4], angle: f32) -> OrientedBox {
    let (sin, cos) = angle.sin_cos();
    let half_width = (right - left) / 2.0;
    let half_height = (bottom - top) / 2.0;
    let corner = |[along, across]: [f32; 2]| {
        let along = along * half_width;
        let across = across * half_height;
        [left + half_width + along * cos - across * sin, top + half_height + along * sin + across * cos]
    };
    OrientedBox { corners: [[1.0, 1.0], [1.0, -1.0], [-1.0, -1.0], [-1.0, 1.0]].map(corner), angle }
}
