//! Puts an object together from the pieces of it that several tiles have found.

use super::Part;
use super::areas::{EVERYWHERE, area_within};
use crate::vision::decode::Bitmap;
use crate::vision::findings::{Keypoint, Mask, OrientedBox};
use crate::vision::track::boxes;
use crate::vision::track::geometry::{crossings_at, dot};
use crate::vision::transform::enclosing;
use crate::vision::{Detection, Point};

/// Each piece comes with its tile. The object has the best piece's score. Returns `None` if there are no pieces.
pub fn join(pieces: &[(&Detection, Part)]) -> Option<Detection> {
    let detections = || pieces.iter().map(|(piece, _)| *piece);
    let mut joined = detections().max_by(|a, b| a.class.score.total_cmp(&b.class.score))?.clone();
    if pieces.len() == 1 {
        return Some(joined);
    }
    joined.corners = detections().map(|piece| piece.corners).reduce(boxes::enclosing)?;
    let area = |piece: &Detection| area_within(&[piece], EVERYWHERE);
    if let Some(largest) = &detections().max_by(|a, b| area(a).total_cmp(&area(b)))?.oriented {
        let points = detections().filter_map(|piece| piece.oriented.as_ref()).flat_map(|oriented| oriented.corners);
        let oriented = box_at_angle(points, largest.angle);
        joined.corners = enclosing(&oriented.corners);
        joined.oriented = Some(oriented.into());
    }
    for (index, keypoint) in joined.keypoints.iter_mut().enumerate() {
        *keypoint = best_keypoint(pieces, index).unwrap_or(*keypoint);
    }
    let masks: Vec<&Mask> = detections().filter_map(|piece| piece.mask.as_deref()).collect();
    if let Some(mask) = union_of(&masks) {
        joined.mask = Some(mask.into());
    }
    Some(joined)
}

/// Returns the smallest box at that angle that holds the points.
fn box_at_angle(points: impl Iterator<Item = Point>, angle: f32) -> OrientedBox {
    let (sin, cos) = angle.sin_cos();
    let turned: Vec<Point> = points.map(|point| [dot(point, [cos, sin]), dot(point, [-sin, cos])]).collect();
    let [left, top, right, bottom] = enclosing(&turned);
    let corners = [[right, bottom], [right, top], [left, top], [left, bottom]];
    OrientedBox { corners: corners.map(|[x, y]| [x * cos - y * sin, x * sin + y * cos]), angle }
}

/// A point that a tile does not show is put on that tile's edge, or has a low score.
fn best_keypoint(pieces: &[(&Detection, Part)], index: usize) -> Option<Keypoint> {
    let rated = pieces.iter().filter_map(|(piece, tile)| {
        let keypoint = *piece.keypoints.get(index)?;
        let room = (0..4).map(|edge| (keypoint.at[edge % 2] - tile.corners[edge]).abs()).fold(f32::MAX, f32::min);
        Some((keypoint, [room.min(1.0), keypoint.score.unwrap_or(room)]))
    });
    rated.max_by(|(_, a), (_, b)| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1]))).map(|(keypoint, _)| keypoint)
}

/// Fills all the outlines into one bitmap, and traces that.
fn union_of(masks: &[&Mask]) -> Option<Mask> {
    let outlines: Vec<&Vec<Point>> = masks.iter().flat_map(|mask| &mask.outlines).collect();
    let points: Vec<Point> = outlines.iter().copied().flatten().copied().collect();
    if points.is_empty() {
        return None;
    }
    let [left, top, right, bottom] = enclosing(&points).map(|edge| edge.round() as usize);
    let mut bitmap = Bitmap::new([left, top], [right - left + 1, bottom - top + 1]);
    let mut filled_by_all = 0;
    for y in top..=bottom {
        let mut runs: Vec<[usize; 2]> = outlines.iter().flat_map(|outline| runs_at(outline, y as f32)).collect();
        filled_by_all += runs.iter().map(|[first, last]| last - first + 1).sum::<usize>();
        runs.sort_unstable();
        let mut end = left;
        for [first, last] in runs {
            let start = first.max(end);
            end = end.max(last.min(right) + 1);
            bitmap.fill(y - top, start - left..end - left);
        }
    }
    let mut union = bitmap.into_mask()?;
    // An outline has no holes, so the union is taken to have as large a share of them as its pieces.
    let solid_share = masks.iter().map(|mask| mask.area).sum::<u64>() as f64 / filled_by_all as f64;
    union.area = (union.area as f64 * solid_share.min(1.0)).round() as u64;
    Some(union)
}

/// Returns the first and last pixel of each run of a row that is inside the outline or on it.
fn runs_at(outline: &[Point], y: f32) -> Vec<[usize; 2]> {
    // An outline goes through its outermost pixels, so its last row is found just above that row.
    let is_last_row = outline.iter().all(|point| point[1] <= y);
    let crossings = crossings_at(outline, if is_last_row { y - 0.01 } else { y });
    crossings.as_chunks().0.iter().map(|run: &[f32; 2]| run.map(|x| x.round() as usize)).collect()
}
