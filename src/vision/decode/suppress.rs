//! Non-maximum suppression.

use super::candidates::Candidate;
use crate::vision::overlap;

/// Ultralytics' rule for oriented boxes compares every pair, so the number of candidates must be bounded.
const MAX_ORIENTED_CANDIDATES: usize = 3000;

/// Keeps the best of each group of one class that overlaps by more than `iou`. Takes them best first.
pub fn by_class(candidates: &[Candidate], iou: f32, at_most: usize) -> Vec<Candidate> {
    if candidates.first().is_some_and(|candidate| candidate.angle.is_some()) {
        return oriented(&candidates[..candidates.len().min(MAX_ORIENTED_CANDIDATES)], iou, at_most);
    }
    let mut kept: Vec<Candidate> = Vec::new();
    for candidate in candidates {
        if kept.len() == at_most {
            break;
        }
        if !kept.iter().any(|better| suppresses(better, candidate, iou)) {
            kept.push(*candidate);
        }
    }
    kept
}

fn suppresses(better: &Candidate, candidate: &Candidate, iou: f32) -> bool {
    better.class == candidate.class && overlap(better.corners, candidate.corners) > iou
}

/// Each candidate that suppression keeps, followed by those that it suppresses. Takes them best first.
pub fn groups(candidates: &[Candidate], iou: f32, at_most: usize) -> Vec<Vec<Candidate>> {
    let mut groups: Vec<Vec<Candidate>> = Vec::new();
    for candidate in candidates {
        if let Some(group) = groups.iter_mut().find(|group| suppresses(&group[0], candidate, iou)) {
            group.push(*candidate);
        } else if groups.len() < at_most {
            groups.push(vec![*candidate]);
        }
    }
    groups
}

/// As in Ultralytics, a box goes if any better one overlaps it, even one that has itself gone.
fn oriented(candidates: &[Candidate], iou: f32, at_most: usize) -> Vec<Candidate> {
    let gaussians: Vec<Gaussian> = candidates.iter().map(Gaussian::of).collect();
    // The overlap is 1 − √(1 − e^−distance), so a limit on one is a limit on the other.
    let least_distance = -(1.0 - (1.0 - iou).powi(2)).ln();
    let is_clear = |index: &usize| {
        !(0..*index).any(|better| {
            candidates[better].class == candidates[*index].class
                && gaussians[better].is_within(&gaussians[*index], least_distance)
        })
    };
    (0..candidates.len()).filter(is_clear).take(at_most).map(|index| candidates[index]).collect()
}

/// The distribution with the same centre and covariance as the points of a box.
struct Gaussian {
    centre: [f32; 2],
    xx: f32,
    yy: f32,
    xy: f32,
}

impl Gaussian {
    fn of(candidate: &Candidate) -> Self {
        let [left, top, right, bottom] = candidate.corners;
        let [along, across] = [right - left, bottom - top].map(|side| side * side / 12.0);
        let (sin, cos) = candidate.angle.unwrap_or(0.0).sin_cos();
        Self {
            centre: [left.midpoint(right), top.midpoint(bottom)],
            xx: along * cos * cos + across * sin * sin,
            yy: along * sin * sin + across * cos * cos,
            xy: (along - across) * cos * sin,
        }
    }

    fn determinant(&self) -> f32 {
        (self.xx * self.yy - self.xy * self.xy).max(0.0)
    }

    /// By the Bhattacharyya distance.
    fn is_within(&self, other: &Self, distance: f32) -> bool {
        let sum = Self { centre: [0.0; 2], xx: self.xx + other.xx, yy: self.yy + other.yy, xy: self.xy + other.xy };
        let [x, y] = [0, 1].map(|axis| self.centre[axis] - other.centre[axis]);
        let of_centres = (sum.yy * x * x - 2.0 * sum.xy * x * y + sum.xx * y * y) / (4.0 * sum.determinant());
        let of_shapes = || (sum.determinant() / (4.0 * (self.determinant() * other.determinant()).sqrt())).ln() / 2.0;
        of_centres <= distance && of_centres + of_shapes() <= distance
    }
}
