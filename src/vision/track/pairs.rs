//! What every kind of matching shares: the candidates are listed with their costs, and then some are chosen.

use pathfinding::kuhn_munkres::kuhn_munkres;
use pathfinding::matrix::Matrix;

use super::boxes::Neighbours;
use crate::vision::Detection;

/// The best choice among more rivals than this takes too long to find, so there the best pair is taken first.
const MAX_RIVAL_PAIRS: usize = 400;

/// A track, and a box or a newer track that could belong to it. Both are indices.
#[derive(Clone, Copy)]
pub struct Pair {
    pub cost: f32,
    pub track: usize,
    pub other: usize,
}

pub fn best_first(mut pairs: Vec<Pair>) -> Vec<Pair> {
    pairs.sort_unstable_by(|a, b| a.cost.total_cmp(&b.cost));
    pairs
}

/// Chooses the pairs whose costs are together furthest under `max_cost`, by the Hungarian method. So a track gives up
/// its best box to one that has no other. As from `best_first`, the caller takes each pair whose track and box are free.
pub fn best_together(pairs: Vec<Pair>, max_cost: f32) -> Vec<Pair> {
    let group_of = group_rivals(&pairs);
    let mut grouped: Vec<(usize, Pair)> = pairs.into_iter().map(|pair| (group_of[pair.track], pair)).collect();
    grouped.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.cost.total_cmp(&b.1.cost)));
    let mut chosen = Vec::with_capacity(grouped.len());
    for group in grouped.chunk_by(|a, b| a.0 == b.0) {
        let rivals = group.iter().map(|(_, pair)| *pair);
        // With only two pairs, they share their track or their box, so the better one wins.
        if group.len() <= 2 || group.len() > MAX_RIVAL_PAIRS {
            chosen.extend(rivals);
        } else {
            chosen.extend(assign(&rivals.collect::<Vec<_>>(), max_cost));
        }
    }
    chosen
}

/// Returns a number for each track. Tracks that compete for a box, even through others, have the same.
fn group_rivals(pairs: &[Pair]) -> Vec<usize> {
    let tracks = pairs.iter().map(|pair| pair.track + 1).max().unwrap_or(0);
    let boxes = pairs.iter().map(|pair| pair.other + 1).max().unwrap_or(0);
    // This is a union-find, in which each track points to another of its group.
    let mut parents: Vec<usize> = (0..tracks).collect();
    let root_of = |parents: &mut [usize], mut track: usize| {
        while parents[track] != track {
            parents[track] = parents[parents[track]];
            track = parents[track];
        }
        track
    };
    let mut first_tracks = vec![None; boxes];
    for pair in pairs {
        let rival = root_of(&mut parents, *first_tracks[pair.other].get_or_insert(pair.track));
        let own = root_of(&mut parents, pair.track);
        parents[own] = rival;
    }
    (0..tracks).map(|track| root_of(&mut parents, track)).collect()
}

fn assign(pairs: &[Pair], max_cost: f32) -> Vec<Pair> {
    let distinct = |index_of: fn(&Pair) -> usize| {
        let mut indices: Vec<usize> = pairs.iter().map(index_of).collect();
        indices.sort_unstable();
        indices.dedup();
        indices
    };
    let tracks = distinct(|pair| pair.track);
    let boxes = distinct(|pair| pair.other);
    let row_of = |pair: &Pair| tracks.partition_point(|track| *track < pair.track);
    let column_of = |pair: &Pair| boxes.partition_point(|found| *found < pair.other);
    // The method takes whole numbers, and needs a column for every row. A cell that is no pair gains nothing.
    let mut gains = Matrix::new(tracks.len(), tracks.len().max(boxes.len()), 0);
    for pair in pairs {
        gains[(row_of(pair), column_of(pair))] = (1000.0 * (max_cost - pair.cost)).clamp(1.0, 1e6) as i64;
    }
    let (_, columns) = kuhn_munkres(&gains);
    pairs.iter().copied().filter(|pair| columns[row_of(pair)] == column_of(pair)).collect()
}

/// Returns the sure boxes, or else the unsure ones, that have no track yet.
pub fn free_boxes(detections: &[Detection], threshold: f32, are_sure: bool) -> Neighbours {
    let is_free = |found: &Detection| found.track_id.is_none() && (found.class.score >= threshold) == are_sure;
    let free = detections.iter().enumerate().filter(|(_, found)| is_free(found));
    Neighbours::new(free.map(|(index, found)| (index, found.corners)))
}
