//! What every kind of matching shares: the candidates are listed with their costs, and the best are taken first.

use super::boxes::Neighbours;
use crate::vision::Detection;

/// A track, and a box or a newer track that could belong to it. Both are indices.
pub struct Pair {
    pub cost: f32,
    pub track: usize,
    pub other: usize,
}

pub fn best_first(mut pairs: Vec<Pair>) -> Vec<Pair> {
    pairs.sort_unstable_by(|a, b| a.cost.total_cmp(&b.cost));
    pairs
}

/// Returns the sure boxes, or else the unsure ones, that have no track yet.
pub fn free_boxes(detections: &[Detection], threshold: f32, are_sure: bool) -> Neighbours {
    let is_free = |found: &Detection| found.track_id.is_none() && (found.class.score >= threshold) == are_sure;
    let free = detections.iter().enumerate().filter(|(_, found)| is_free(found));
    Neighbours::new(free.map(|(index, found)| (index, found.corners)))
}
