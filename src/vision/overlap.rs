//! How much two boxes overlap. A box is its left, top, right and bottom.

fn area([left, top, right, bottom]: [f32; 4]) -> f32 {
    (right - left).max(0.0) * (bottom - top).max(0.0)
}

fn shared_area(a: [f32; 4], b: [f32; 4]) -> f32 {
    area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])])
}

/// Returns their intersection over union.
pub fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let shared = shared_area(a, b);
    shared / (area(a) + area(b) - shared)
}

/// Returns the share of `part` that lies within `whole`.
pub fn share_within(part: [f32; 4], whole: [f32; 4]) -> f32 {
    shared_area(part, whole) / area(part)
}
