//! How much of two detections is in the same place. A turned box counts with its own outline, since the upright boxes
//! around two neighbours that lie at a slant can be nearly the same.

use crate::vision::track::geometry::{edges, minus, plus, side, times};
use crate::vision::{Detection, Point};

pub const EVERYWHERE: [f32; 4] = [f32::MIN, f32::MIN, f32::MAX, f32::MAX];

/// The areas of two detections, and of what they share.
pub struct Areas {
    pub first: f32,
    pub second: f32,
    pub shared: f32,
}

impl Areas {
    /// Counts only what lies within `window`.
    pub fn within(first: &Detection, second: &Detection, window: [f32; 4]) -> Self {
        Self {
            first: area_within(&[first], window),
            second: area_within(&[second], window),
            shared: area_within(&[first, second], window),
        }
    }

    pub fn of(first: &Detection, second: &Detection) -> Self {
        Self::within(first, second, EVERYWHERE)
    }

    pub fn share_of_union(&self) -> f32 {
        self.shared / (self.first + self.second - self.shared).max(f32::MIN_POSITIVE)
    }

    pub fn share_of_smaller(&self) -> f32 {
        self.shared / self.first.min(self.second).max(f32::MIN_POSITIVE)
    }
}

pub fn intersection(a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
    [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]
}

/// Returns the area that is inside all the detections and the window.
pub fn area_within(detections: &[&Detection], window: [f32; 4]) -> f32 {
    let [left, top, right, bottom] = detections.iter().map(|found| found.corners).fold(window, intersection);
    let upright_area = (right - left).max(0.0) * (bottom - top).max(0.0);
    if upright_area == 0.0 || detections.iter().all(|found| found.oriented.is_none()) {
        return upright_area;
    }
    let mut polygon = vec![[left, top], [right, top], [right, bottom], [left, bottom]];
    for oriented in detections.iter().filter_map(|found| found.oriented.as_ref()) {
        let [first, second, third, _] = oriented.corners;
        let inside = side([first, second], third).signum();
        for edge in edges(&oriented.corners) {
            polygon = clipped(&polygon, |point| inside * side(edge, point));
        }
    }
    edges(&polygon).map(|edge| side(edge, [left, top])).sum::<f32>().abs() / 2.0
}

/// Returns the part of a convex polygon in which `depth` is positive.
fn clipped(polygon: &[Point], depth: impl Fn(Point) -> f32) -> Vec<Point> {
    let mut kept = Vec::new();
    for [from, to] in edges(polygon) {
        let [before, after] = [from, to].map(&depth);
        if before >= 0.0 {
            kept.push(from);
        }
        if (before >= 0.0) != (after >= 0.0) {
            kept.push(plus(from, times(minus(to, from), before / (before - after))));
        }
    }
    kept
}
