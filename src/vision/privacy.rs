//! A camera's `privacy` polygons, from which nothing may be shown or reported.

use serde::Serialize;

use super::track::boxes::{Corners, size_of};
use super::track::geometry::contains;
use super::track::place::{inside_region, reaching_edges};
use super::transform::enclosing;
use super::{BoxPoint, Detection, Frame, Point};

/// How much of a box is private is judged at this many points across and down.
const SAMPLES: usize = 8;

/// Polygons, in fractions of the frame.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PrivateAreas(pub Vec<Vec<Point>>);

impl PrivateAreas {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn in_pixels(&self, frame_size: [i32; 2]) -> Vec<Vec<Point>> {
        let frame @ [width, height] = frame_size.map(|side| side as f32);
        let mut polygons = Vec::new();
        for area in &self.0 {
            let as_given: Vec<Point> = area.iter().map(|[x, y]| [x * width, y * height]).collect();
            // Moving a point onto the frame's edge can also take a sliver away, so both shapes are private.
            let to_the_edges = reaching_edges(area, frame, [0.0, 0.0, width, height]);
            if to_the_edges != as_given {
                polygons.push(to_the_edges);
            }
            polygons.push(as_given);
        }
        polygons
    }

    /// Drops the objects that stand in an area, or of which half is in one. An object that only reaches into one loses
    /// its points or its outline if those do too.
    pub fn remove_from(&self, objects: &mut Vec<Detection>, frame_size: [i32; 2], position: BoxPoint) {
        if self.is_empty() {
            return;
        }
        let polygons = self.in_pixels(frame_size);
        let frame = [0.0, 0.0, frame_size[0] as f32, frame_size[1] as f32];
        let is_private = |point: Point| polygons.iter().any(|polygon| contains(polygon, inside_region(point, frame)));
        objects.retain(|found| {
            let private_samples = samples_of(found.corners).filter(|point| is_private(*point)).count();
            !is_private(position.of(found.corners)) && 2 * private_samples < SAMPLES * SAMPLES
        });
        for found in objects {
            if found.keypoints.iter().any(|point| is_private(point.at)) {
                found.keypoints.clear();
            }
            found.mask.take_if(|mask| mask.outlines.iter().flatten().any(|point| is_private(*point)));
        }
    }

    /// Returns a copy of the frame that is black where the areas lie within `part`, or `None` if none reaches there.
    pub fn black_out(&self, frame: &Frame, part: Corners) -> Option<Frame> {
        let mut polygons = self.in_pixels(frame.size());
        polygons.retain(|polygon| {
            let bounds = enclosing(polygon);
            (0..2).all(|axis| bounds[axis] < part[axis + 2] && part[axis] < bounds[axis + 2])
        });
        if polygons.is_empty() { None } else { Some(frame.with_black(&polygons, part)) }
    }
}

fn samples_of(corners: Corners) -> impl Iterator<Item = Point> {
    let size = size_of(corners);
    (0..SAMPLES * SAMPLES).map(move |index| {
        let steps = [index % SAMPLES, index / SAMPLES];
        [0, 1].map(|axis| corners[axis] + size[axis] * (steps[axis] as f32 + 0.5) / SAMPLES as f32)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::vision::findings::{Class, Keypoint};
    use crate::vision::{Drawing, PixelFormat, Plane, PrivacyMask, Rotation, YuvEncoding};

    fn window() -> PrivateAreas {
        PrivateAreas(vec![vec![[0.5, 0.01], [0.99, 0.01], [0.99, 0.5], [0.5, 0.5]]])
    }

    #[test]
    fn what_stands_in_an_area_or_is_mostly_in_it_goes_and_so_do_points_that_are_in_it() {
        let class = Class { label: "person".into(), class_id: 0, score: 0.9 };
        let with_head = |corners: Corners| Detection {
            keypoints: vec![Keypoint { at: [corners[0] + 1.0, corners[1] + 1.0], score: None }],
            ..Detection::new(class.clone(), corners)
        };
        let inside = [60.0, 10.0, 70.0, 40.0];
        let feet_inside = [40.0, 10.0, 62.0, 40.0];
        let only_feet_outside = [60.0, 20.0, 70.0, 55.0];
        let only_head_inside = [60.0, 45.0, 70.0, 90.0];
        let outside = [10.0, 10.0, 20.0, 40.0];
        let mut objects = [inside, feet_inside, only_feet_outside, only_head_inside, outside].map(with_head).to_vec();
        window().remove_from(&mut objects, [100, 100], BoxPoint::Bottom);
        let kept: Vec<_> = objects.iter().map(|found| (found.corners, found.keypoints.len())).collect();
        assert_eq!(kept, [(only_head_inside, 0), (outside, 1)]);
    }

    #[test]
    fn a_models_input_is_black_there_in_any_format_and_rotation() {
        let planes = [Plane { offset: 0, stride: 64 }, Plane { offset: 64 * 64, stride: 64 }];
        let grey = Arc::new(vec![128; 64 * 64 * 3]);
        let nv12 = Frame::new(PixelFormat::Nv12, YuvEncoding::default(), [64, 64], &planes, grey.clone()).unwrap();
        for frame in [nv12.clone(), nv12.rotated(Rotation::Quarter), Frame::from_rgb([64, 64], grey).unwrap()] {
            assert!(window().black_out(&frame, [0.0, 40.0, 64.0, 64.0]).is_none());
            let masked = window().black_out(&frame, [0.0, 0.0, 64.0, 64.0]).unwrap();
            let picture = Drawing::of(&masked, &PrivacyMask::default()).render(64);
            for (x, y, pixel) in picture.enumerate_pixels() {
                assert_eq!(pixel.0 == [0; 3], x >= 32 && y < 32, "at {x}, {y}");
            }
        }
    }
}
