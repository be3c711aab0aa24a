//! The sizes and places of boxes, and which of many lie near one.

use super::geometry::Point;
use crate::vision::overlap;

/// A box is its left, top, right and bottom, so that an axis has its edges at `axis` and `axis + 2`.
pub type Corners = [f32; 4];
/// A width and a height.
pub type Size = [f32; 2];

pub fn centre_of([left, top, right, bottom]: Corners) -> Point {
    [left.midpoint(right), top.midpoint(bottom)]
}

/// Each side is at least a pixel, so that it can be divided by.
pub fn size_of([left, top, right, bottom]: Corners) -> Size {
    [(right - left).max(1.0), (bottom - top).max(1.0)]
}

pub fn box_around([x, y]: Point, [width, height]: Size) -> Corners {
    [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
}

pub fn widened([left, top, right, bottom]: Corners, [across, down]: Size) -> Corners {
    [left - across, top - down, right + across, bottom + down]
}

pub fn enclosing(a: Corners, b: Corners) -> Corners {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

pub fn scaled(corners: Corners, factors: [f32; 2]) -> Corners {
    std::array::from_fn(|edge| corners[edge] * factors[edge % 2])
}

/// Returns an object's scale: the length in which its distances and speeds are judged, so that one rule holds near
/// and far. It is the height of what is upright, and the side of a square of the same area for what is wide.
pub fn scale_of([width, height]: Size) -> f32 {
    height.max((width * height).sqrt())
}

pub fn are_in_same_place(a: Corners, b: Corners) -> bool {
    overlap(a, b) > 0.7
}

pub fn is_within_a_sixth(a: f32, b: f32) -> bool {
    (a - b).abs() <= a.max(b) / 6.0
}

pub fn is_same_size(a: Size, b: Size) -> bool {
    is_within_a_sixth(a[0], b[0]) && is_within_a_sixth(a[1], b[1])
}

/// Numbered boxes from left to right, so that in a crowd each is compared only with its neighbours.
pub struct Neighbours {
    boxes: Vec<(usize, Corners)>,
    widest: f32,
}

impl Neighbours {
    pub fn new(boxes: impl Iterator<Item = (usize, Corners)>) -> Self {
        let mut boxes: Vec<_> = boxes.collect();
        boxes.sort_unstable_by(|a, b| a.1[0].total_cmp(&b.1[0]));
        Self { widest: boxes.iter().map(|(_, corners)| corners[2] - corners[0]).fold(0.0, f32::max), boxes }
    }

    pub fn len(&self) -> usize {
        self.boxes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.boxes.is_empty()
    }

    /// The numbers of the boxes that touch this one.
    pub fn touching(&self, [left, top, right, bottom]: Corners) -> impl Iterator<Item = usize> {
        let first = self.boxes.partition_point(|(_, corners)| corners[0] < left - self.widest);
        let column = self.boxes[first..].iter().take_while(move |(_, corners)| corners[0] <= right);
        column
            .filter(move |(_, corners)| corners[2] >= left && corners[1] <= bottom && corners[3] >= top)
            .map(|(number, _)| *number)
    }
}
