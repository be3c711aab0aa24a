//! Boxes at the border of the region that the model sees, which is the whole frame unless one is set. Its edges
//! are numbered as a box's corners are: left, top, right, bottom.

use super::boxes::{Corners, centre_of, size_of};
use super::geometry::{Point, plus, times};

/// Detectors often stop a little short of the edge. This is a share of the region.
const EDGE_TOLERANCE: f32 = 0.015;
/// What moves outwards by less than this share of its size in a second is not leaving.
const MIN_OUTWARD_SPEED: f32 = 0.1;
/// A detector seldom finds an object of which less than this share shows.
const MIN_VISIBLE: f32 = 0.2;

/// Returns which of a box's edges lie on the region's.
pub fn cut_edges(corners: Corners, region: Corners) -> [bool; 4] {
    std::array::from_fn(|edge| room(corners[edge], edge, region) <= EDGE_TOLERANCE * size_of(region)[edge % 2])
}

/// Returns how far inside that edge a coordinate is. It is negative beyond it.
pub fn room(coordinate: f32, edge: usize, region: Corners) -> f32 {
    if edge < 2 { coordinate - region[edge] } else { region[edge] - coordinate }
}

/// Returns the edge of the region that a box which goes on at that velocity is half over within `seconds`.
pub fn edge_passed(corners: Corners, velocity: Point, seconds: f32, region: Corners) -> Option<usize> {
    let centre = plus(centre_of(corners), times(velocity, seconds));
    let size = size_of(corners);
    (0..4).find(|edge| {
        let axis = edge % 2;
        let outward_speed = if *edge < 2 { -velocity[axis] } else { velocity[axis] };
        let is_over = room(centre[axis], *edge, region) <= 0.0;
        is_over && outward_speed > MIN_OUTWARD_SPEED * size[axis]
    })
}

/// Returns the edge of the region that a box which is clear of it now, and heads for it, touches within `seconds`.
pub fn edge_reached(corners: Corners, velocity: Point, seconds: f32, region: Corners) -> Option<usize> {
    let later = cut_edges(std::array::from_fn(|edge| corners[edge] + velocity[edge % 2] * seconds), region);
    let size = size_of(corners);
    (0..4).find(|edge| {
        let axis = edge % 2;
        let outward_speed = if *edge < 2 { -velocity[axis] } else { velocity[axis] };
        let heads_for_it = outward_speed > velocity[1 - axis].abs().max(MIN_OUTWARD_SPEED * size[axis]);
        later[*edge] && room(corners[*edge], *edge, region) >= 0.0 && heads_for_it
    })
}

pub fn is_out_of_picture(corners: Corners, region: Corners) -> bool {
    let size = size_of(corners);
    (0..2).any(|axis| {
        corners[axis + 2].min(region[axis + 2]) - corners[axis].max(region[axis]) < MIN_VISIBLE * size[axis]
    })
}

/// Moves a point straight out until it is at least `distance` beyond that edge of the region.
pub fn beyond_edge(mut point: Point, edge: usize, distance: f32, region: Corners) -> Point {
    let axis = edge % 2;
    point[axis] =
        if edge < 2 { point[axis].min(region[edge] - distance) } else { point[axis].max(region[edge] + distance) };
    point
}
