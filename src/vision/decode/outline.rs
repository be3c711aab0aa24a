//! From a mask's pixels to polygons.

use std::ops::Range;

use crate::vision::findings::Mask;

/// No pixel of the true outline is further than this from the polygon.
const TOLERANCE: f32 = 0.75;
/// A noisy mask has specks without number. Only the largest parts are published.
const MAX_OUTLINES: usize = 32;

const OUTSIDE: u8 = 0;
const INSIDE: u8 = 1;
/// Inside, and an outline has been followed along its left edge.
const FOLLOWED: u8 = 2;

/// The pixels of one box, with a border of one pixel that is always outside.
pub struct Bitmap {
    origin: [usize; 2],
    stride: usize,
    pixels: Vec<u8>,
    /// The index of the first pixel of each run that was filled.
    starts: Vec<usize>,
    area: u64,
}

impl Bitmap {
    pub fn new(origin: [usize; 2], [width, height]: [usize; 2]) -> Self {
        Self {
            origin,
            stride: width + 2,
            pixels: vec![OUTSIDE; (width + 2) * (height + 2)],
            starts: Vec::new(),
            area: 0,
        }
    }

    /// Runs must not overlap.
    pub fn fill(&mut self, y: usize, run: Range<usize>) {
        if !run.is_empty() {
            let start = (y + 1) * self.stride + run.start + 1;
            self.pixels[start..start + run.len()].fill(INSIDE);
            self.starts.push(start);
            self.area += run.len() as u64;
        }
    }

    pub fn into_mask(mut self) -> Option<Mask> {
        let mut borders = Vec::new();
        for start in std::mem::take(&mut self.starts) {
            if self.pixels[start] == INSIDE && self.pixels[start - 1] == OUTSIDE {
                borders.extend(self.follow(start));
            }
        }
        borders.sort_by_key(|border| std::cmp::Reverse(border.len()));
        let outlines = borders.iter().take(MAX_OUTLINES).map(|border| simplified(border));
        // A speck too thin for a polygon counts only towards the area, unless it is all that there is.
        let (polygons, specks): (Vec<_>, Vec<_>) = outlines.partition(|outline| outline.len() >= 3);
        let outlines = if polygons.is_empty() { specks } else { polygons };
        (self.area > 0).then_some(Mask { outlines, area: self.area })
    }

    /// Walks along the edge that starts at this pixel's left, with the inside on the right, and gives the pixels
    /// that it passes. `None` for the edge of a hole.
    fn follow(&mut self, start: usize) -> Option<Vec<[f32; 2]>> {
        const UP: usize = 0;
        let stride = self.stride as isize;
        // Clockwise, so that the next one is a turn to the right.
        let steps = [-stride, 1, stride, -1];
        let mut at = start;
        let mut heading = UP;
        let mut right_turns = 0;
        let mut border = vec![start];
        loop {
            if heading == UP {
                self.pixels[at] = FOLLOWED;
            }
            let left = (heading + 3) % 4;
            let ahead = at.wrapping_add_signed(steps[heading]);
            let ahead_left = ahead.wrapping_add_signed(steps[left]);
            if self.pixels[ahead_left] != OUTSIDE {
                at = ahead_left;
                heading = left;
                right_turns -= 1;
            } else if self.pixels[ahead] != OUTSIDE {
                at = ahead;
            } else {
                heading = (heading + 1) % 4;
                right_turns += 1;
            }
            if border.last() != Some(&at) {
                border.push(at);
            }
            if at == start && heading == UP {
                break;
            }
        }
        let point = |index: &usize| {
            [(self.origin[0] + index % self.stride - 1) as f32, (self.origin[1] + index / self.stride - 1) as f32]
        };
        (right_turns > 0).then(|| border.iter().map(point).collect())
    }
}

/// Douglas and Peucker's method, on a border that ends where it starts.
fn simplified(border: &[[f32; 2]]) -> Vec<[f32; 2]> {
    let mut polygon = Vec::new();
    let mut stretches = vec![(0, border.len() - 1)];
    while let Some((first, last)) = stretches.pop() {
        let distances =
            (first + 1..last).map(|index| (index, squared_distance(border[index], border[first], border[last])));
        match distances.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((farthest, distance)) if distance > TOLERANCE * TOLERANCE => {
                stretches.extend([(farthest, last), (first, farthest)]);
            }
            _ => polygon.push(border[first]),
        }
    }
    polygon
}

/// From a point to the segment between two others.
fn squared_distance(point: [f32; 2], from: [f32; 2], to: [f32; 2]) -> f32 {
    let [x, y, along_x, along_y] = [point[0] - from[0], point[1] - from[1], to[0] - from[0], to[1] - from[1]];
    let share = ((x * along_x + y * along_y) / (along_x * along_x + along_y * along_y).max(1.0)).clamp(0.0, 1.0);
    (x - share * along_x).powi(2) + (y - share * along_y).powi(2)
}
