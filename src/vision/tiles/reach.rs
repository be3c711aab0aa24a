//! Whether a model could ever report an object at a zone or a line. Everything here is in fractions of the frame.

use super::Tiling;
use crate::vision::track::geometry::{contains, crossings_at, length, minus, plus, times};
use crate::vision::transform::enclosing;
use crate::vision::{Point, Shape};

/// A zone is examined along this many rows, and a row or a line at this many points.
const SAMPLES: usize = 64;
/// This is far less than a pixel of any frame.
const MIN_LENGTH: f32 = 1e-5;

/// Why nothing is ever found at a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unseen {
    OutsideRegion,
    /// All of it that is within the region is ignored.
    Ignored,
}

impl Tiling {
    /// Returns `None` if an object can be found at some part of the shape.
    pub fn why_unseen(&self, shape: &Shape) -> Option<Unseen> {
        if self.region.is_none() && self.ignore.is_empty() {
            return None;
        }
        let region = self.region.unwrap_or(Self::WHOLE_FRAME);
        let segments = match shape {
            Shape::Zone { polygon } => rows_within(polygon, region),
            Shape::Line { from, to } => vec![[*from, *to]],
        };
        let within: Vec<[Point; 2]> = segments.into_iter().filter_map(|segment| clipped(segment, region)).collect();
        if within.is_empty() {
            return Some(Unseen::OutsideRegion);
        }
        let is_ignored = |point: Point| self.ignore.iter().any(|polygon| contains(polygon, point));
        let is_all_ignored = within.iter().all(|segment| shares().all(|share| is_ignored(along(*segment, share))));
        is_all_ignored.then_some(Unseen::Ignored)
    }

    pub fn ignores_everything(&self) -> bool {
        let frame = Shape::Zone { polygon: vec![[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]] };
        self.why_unseen(&frame) == Some(Unseen::Ignored)
    }
}

/// Returns evenly spread shares between 0 and 1.
fn shares() -> impl Iterator<Item = f32> {
    (0..SAMPLES).map(|index| (index as f32 + 0.5) / SAMPLES as f32)
}

fn along([from, to]: [Point; 2], share: f32) -> Point {
    plus(from, times(minus(to, from), share))
}

/// Returns level segments that fill the polygon, at the heights that it shares with the region.
fn rows_within(polygon: &[Point], region: [f32; 4]) -> Vec<[Point; 2]> {
    let bounds = enclosing(polygon);
    let top = bounds[1].max(region[1]);
    let height = bounds[3].min(region[3]) - top;
    if height <= 0.0 {
        return Vec::new();
    }
    let mut segments = Vec::new();
    for y in shares().map(|share| top + share * height) {
        let crossings = crossings_at(polygon, y);
        segments.extend(crossings.as_chunks().0.iter().map(|[left, right]| [[*left, y], [*right, y]]));
    }
    segments
}

/// Returns the part of the segment that is within the region.
fn clipped(segment @ [from, to]: [Point; 2], region: [f32; 4]) -> Option<[Point; 2]> {
    let mut first = 0.0_f32;
    let mut last = 1.0_f32;
    for axis in 0..2 {
        let step = to[axis] - from[axis];
        if step == 0.0 {
            if !(region[axis]..=region[axis + 2]).contains(&from[axis]) {
                return None;
            }
            continue;
        }
        let [one, other] = [region[axis], region[axis + 2]].map(|edge| (edge - from[axis]) / step);
        first = first.max(one.min(other));
        last = last.min(one.max(other));
    }
    ((last - first) * length(segment) > MIN_LENGTH).then(|| [along(segment, first), along(segment, last)])
}
