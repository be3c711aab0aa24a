//! What a model sees of another model's detection: its box with a margin, or its face turned upright.

use super::{Detection, Frame, Preprocess, Sampling, Transform};

/// Where ArcFace and its kin are trained to find the eyes, the nose and the mouth's corners, in a square of `FACE_SIDE`.
const FACE_POINTS: [[f32; 2]; 5] =
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]];
const FACE_SIDE: f32 = 112.0;

pub struct Crop {
    /// No pixel is copied for it.
    pub frame: Frame,
    pub sampling: Sampling,
    /// From its pixels to those of the frame that it was cut from.
    pub to_whole: Transform,
}

impl Crop {
    /// The number of points by which a face is aligned.
    pub const FACE_POINTS: usize = FACE_POINTS.len();

    pub fn of(frame: &Frame, detection: &Detection, preprocess: &Preprocess) -> Self {
        if let Some(warp) = preprocess.align.then(|| alignment(detection, preprocess)).flatten() {
            let [width, height] = frame.size().map(|side| side as f32);
            let (frame, _) = frame.cropped([0.0, 0.0, width, height]);
            let sampling = preprocess.sampling(&frame).warped(warp);
            return Self { frame, sampling, to_whole: Transform::IDENTITY };
        }
        let [left, top, right, bottom] = detection.corners;
        let [across, down] = [right - left, bottom - top].map(|side| side * preprocess.margin);
        let (frame, top_left) = frame.cropped([left - across, top - down, right + across, bottom + down]);
        let to_whole = Transform::shift(top_left.map(|at| at as f32));
        Self { sampling: preprocess.sampling(&frame), frame, to_whole }
    }
}

/// From the input's pixels to the frame's. `None` without five points that span a face.
fn alignment(detection: &Detection, preprocess: &Preprocess) -> Option<Transform> {
    let points: Vec<[f32; 2]> = detection.keypoints.iter().map(|point| point.at).collect();
    let size = [preprocess.layout.width as f32, preprocess.layout.height as f32];
    let zoom = size[0].min(size[1]) / FACE_SIDE / (1.0 + 2.0 * preprocess.margin);
    let wanted = FACE_POINTS.map(|point| [0, 1].map(|axis| (point[axis] - FACE_SIDE / 2.0) * zoom + size[axis] / 2.0));
    Some(Transform::similarity(&points, &wanted).filter(|_| points.len() == wanted.len())?.inverse())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::vision::findings::{Class, Keypoint};
    use crate::vision::{Element, InputLayout, Resampler};

    const INPUT: InputLayout =
        InputLayout { width: 112, height: 112, channels: 3, channels_last: true, element: Element::F32 };

    /// Red is x, green is y, and blue is 200.
    fn ramp() -> Frame {
        let pixels: Vec<u8> = (0..200).flat_map(|y| (0..250).flat_map(move |x| [x, y, 200])).collect();
        Frame::from_rgb([250, 200], Arc::new(pixels)).unwrap()
    }

    fn detection(corners: [f32; 4]) -> Detection {
        Detection::new(Class { label: "face".into(), class_id: 0, score: 1.0 }, corners)
    }

    #[test]
    fn a_margin_grows_each_side_as_far_as_the_frame_allows() {
        let preprocess = Preprocess { margin: 0.25, ..Preprocess::plain(INPUT) };
        let crop = Crop::of(&ramp(), &detection([100.0, 10.0, 140.0, 90.0]), &preprocess);
        assert_eq!((crop.frame.size(), crop.to_whole.apply([0.0; 2])), ([60, 110], [90.0, 0.0]));
    }

    #[test]
    fn a_turned_face_has_its_points_brought_to_their_places_on_black() {
        let (sin, cos) = 0.6_f32.sin_cos();
        let placed = Transform([[1.5 * cos, -1.5 * sin, 50.0], [1.5 * sin, 1.5 * cos, -20.0]]);
        let mut face = detection([0.0, 0.0, 10.0, 10.0]);
        face.keypoints = FACE_POINTS.map(|point| Keypoint { at: placed.apply(point), score: None }).into();
        let crop = Crop::of(&ramp(), &face, &Preprocess { align: true, ..Preprocess::plain(INPUT) });
        let mut tensor = Vec::new();
        Resampler::default().fill(&crop.sampling, crop.frame.bytes(), &mut tensor);
        let pixel = |[x, y]: [f32; 2]| &tensor[3 * (y as usize * 112 + x as usize)..][..3];
        for point in FACE_POINTS.map(|point| point.map(f32::round)) {
            let [x, y] = placed.apply(point);
            assert_eq!(pixel(point), [x.round(), y.round(), 200.0]);
        }
        assert_eq!(pixel([0.0, 0.0]), [0.0; 3]);
    }
}
