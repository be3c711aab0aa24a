//! How boxes overlap, and which of many lie near one. A box is its left, top, right and bottom.

fn area([left, top, right, bottom]: [f32; 4]) -> f32 {
    (right - left).max(0.0) * (bottom - top).max(0.0)
}

fn shared_area(a: [f32; 4], b: [f32; 4]) -> f32 {
    area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])])
}

/// Intersection over union.
pub fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let shared = shared_area(a, b);
    shared / (area(a) + area(b) - shared)
}

/// Between their centres.
pub fn distance(a: [f32; 4], b: [f32; 4]) -> f32 {
    (a[0] + a[2] - b[0] - b[2]).hypot(a[1] + a[3] - b[1] - b[3]) / 2.0
}

fn is_within_a_sixth(a: f32, b: f32) -> bool {
    (a - b).abs() <= a.max(b) / 6.0
}

pub fn has_same_height(a: [f32; 4], b: [f32; 4]) -> bool {
    is_within_a_sixth(a[3] - a[1], b[3] - b[1])
}

pub fn has_same_size(a: [f32; 4], b: [f32; 4]) -> bool {
    has_same_height(a, b) && is_within_a_sixth(a[2] - a[0], b[2] - b[0])
}

/// The share of `part` that lies within `whole`.
pub fn share_within(part: [f32; 4], whole: [f32; 4]) -> f32 {
    shared_area(part, whole) / area(part)
}

/// Numbered boxes from left to right, so that in a crowd each is compared only with its neighbours.
pub struct Neighbours {
    boxes: Vec<(usize, [f32; 4])>,
    widest: f32,
}

impl Neighbours {
    pub fn new(boxes: impl Iterator<Item = (usize, [f32; 4])>) -> Self {
        let mut boxes: Vec<_> = boxes.collect();
        boxes.sort_unstable_by(|a, b| a.1[0].total_cmp(&b.1[0]));
        Self { widest: boxes.iter().map(|(_, corners)| corners[2] - corners[0]).fold(0.0, f32::max), boxes }
    }

    /// The numbers of the boxes that touch this one.
    pub fn touching(&self, [left, top, right, bottom]: [f32; 4]) -> impl Iterator<Item = usize> {
        let first = self.boxes.partition_point(|(_, corners)| corners[0] < left - self.widest);
        let column = self.boxes[first..].iter().take_while(move |(_, corners)| corners[0] <= right);
        column
            .filter(move |(_, corners)| corners[2] >= left && corners[1] <= bottom && corners[3] >= top)
            .map(|(number, _)| *number)
    }
}
