//! Which samples of a blurred thumbnail tell of a part of the frame, and of nothing that is ignored.

use std::ops::Range;

use super::grid::{HEIGHT, Rectangle, SampleSet, WIDTH};
use crate::vision::track::geometry::{Point, crossings_at};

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
            for y in 0..HEIGHT {
                let row = |columns: Range<usize>| Rectangle { columns, rows: y..y + 1 };
                let crossings = |share_of_row: f32| crossings_at(polygon, (y as f32 + share_of_row) / HEIGHT as f32);
                for span in crossings(0.5).as_chunks::<2>().0 {
                    let [start, end] = span.map(|x| ((x * WIDTH as f32).round() as usize).min(WIDTH));
                    ignored.inside.extend(row(start..end).indices());
                }
                for span in [0.0, 0.5, 1.0].map(crossings).concat().as_chunks().0 {
                    ignored.near.extend(row(touched_by(*span, WIDTH)).grown(BLUR_RADIUS).indices());
                }
            }
        }
        ignored
    }

    /// Returns the samples to watch for the part with that left, top, right and bottom. A part, or what is not
    /// ignored of it, can be so narrow that every sample also tells of its surroundings. It is watched even so.
    pub fn watched_in(&self, part: [f32; 4]) -> Vec<usize> {
        let [left, top, right, bottom] = part;
        let along = |span, count| wholly_within(span, count).unwrap_or(touched_by(span, count));
        let rectangle = Rectangle { columns: along([left, right], WIDTH), rows: along([top, bottom], HEIGHT) };
        let without = |ignored: &SampleSet| rectangle.indices().filter(|index| !ignored.contains(*index)).collect();
        let clear: Vec<usize> = without(&self.near);
        if clear.is_empty() { without(&self.inside) } else { clear }
    }
}

/// Returns the samples along one axis of which something lies between those two fractions. That is at least one.
fn touched_by([from, to]: [f32; 2], count: usize) -> Range<usize> {
    let start = ((from * count as f32) as usize).min(count - 1);
    start..((to * count as f32).ceil() as usize).clamp(start + 1, count)
}

/// Returns the samples along one axis that nothing from outside those two fractions can reach, if there are any.
fn wholly_within([from, to]: [f32; 2], count: usize) -> Option<Range<usize>> {
    let start = ((from * count as f32 - ROUNDING_ERROR).ceil() as usize).min(count);
    let end = (to * count as f32 + ROUNDING_ERROR) as usize;
    let start = if start == 0 { 0 } else { start + BLUR_RADIUS };
    let end = if end >= count { count } else { end.saturating_sub(BLUR_RADIUS) };
    (start < end).then_some(start..end)
}
