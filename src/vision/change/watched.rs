//! Which samples of a blurred thumbnail tell of a part of the frame, and of nothing that is ignored.

use std::ops::Range;

use super::grid::{HEIGHT, Rectangle, SampleSet, WIDTH};
use crate::vision::track::geometry::{Point, contains};

/// The blur mixes each sample with those that are this near.
const BLUR_RADIUS: usize = 1;
/// An edge this near to a border between samples, in samples, lies on it.
const ROUNDING_ERROR: f32 = 1e-3;

pub struct IgnoredSamples {
    /// Their centres lie in a polygon.
    inside: SampleSet,
    /// Something from a polygon can reach them, be it through the blur.
    near: SampleSet,
}

impl IgnoredSamples {
    pub fn new(polygons: &[Vec<Point>]) -> Self {
        let mut ignored = Self { inside: SampleSet::default(), near: SampleSet::default() };
        for polygon in polygons {
            for index in touched_by(bounds_of(polygon)).indices() {
                let x = index % WIDTH;
                let y = index / WIDTH;
                let is_inside = |[across, down]: Point| {
                    contains(polygon, [(x as f32 + across) / WIDTH as f32, (y as f32 + down) / HEIGHT as f32])
                };
                let has_centre_inside = is_inside([0.5, 0.5]);
                if has_centre_inside {
                    ignored.inside.extend([index]);
                }
                if has_centre_inside || [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]].into_iter().any(is_inside) {
                    ignored.near.extend(Rectangle { columns: x..x + 1, rows: y..y + 1 }.grown(BLUR_RADIUS).indices());
                }
            }
        }
        ignored
    }

    /// Returns the samples to watch for the part with that left, top, right and bottom. A part, or what is not
    /// ignored of it, can be so narrow that every sample also tells of its surroundings. It is watched even so.
    pub fn watched_in(&self, part: [f32; 4]) -> Vec<usize> {
        let [left, top, right, bottom] = part;
        let touched = touched_by(part);
        let rectangle = Rectangle {
            columns: wholly_within([left, right], WIDTH).unwrap_or(touched.columns),
            rows: wholly_within([top, bottom], HEIGHT).unwrap_or(touched.rows),
        };
        let without = |ignored: &SampleSet| rectangle.indices().filter(|index| !ignored.contains(*index)).collect();
        let clear: Vec<usize> = without(&self.near);
        if clear.is_empty() { without(&self.inside) } else { clear }
    }
}

fn bounds_of(polygon: &[Point]) -> [f32; 4] {
    polygon.iter().fold([1.0, 1.0, 0.0, 0.0], |[left, top, right, bottom], [x, y]| {
        [x.min(left), y.min(top), x.max(right), y.max(bottom)]
    })
}

/// It has at least one sample.
fn touched_by([left, top, right, bottom]: [f32; 4]) -> Rectangle {
    let touched = |from: f32, to: f32, count: usize| {
        let start = ((from * count as f32) as usize).min(count - 1);
        start..((to * count as f32).ceil() as usize).clamp(start + 1, count)
    };
    Rectangle { columns: touched(left, right, WIDTH), rows: touched(top, bottom, HEIGHT) }
}

/// Returns the samples along one axis that nothing from outside those two fractions can reach, if there are any.
fn wholly_within([from, to]: [f32; 2], count: usize) -> Option<Range<usize>> {
    let start = ((from * count as f32 - ROUNDING_ERROR).ceil() as usize).min(count);
    let end = (to * count as f32 + ROUNDING_ERROR) as usize;
    let start = if start == 0 { 0 } else { start + BLUR_RADIUS };
    let end = if end >= count { count } else { end.saturating_sub(BLUR_RADIUS) };
    (start < end).then_some(start..end)
}
