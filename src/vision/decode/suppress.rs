//! Non-maximum suppression.

use super::candidates::Candidate;

/// Keeps the best of each group of one class that overlaps by more than `iou`. Takes them best first.
pub fn by_class(candidates: Vec<Candidate>, iou: f32, at_most: usize) -> Vec<Candidate> {
    let mut kept: Vec<Candidate> = Vec::new();
    for candidate in candidates {
        if kept.len() == at_most {
            break;
        }
        if !kept
            .iter()
            .any(|better| better.class == candidate.class && overlap(better.corners, candidate.corners) > iou)
        {
            kept.push(candidate);
        }
    }
    kept
}

/// Intersection over union.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}
