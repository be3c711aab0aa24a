//! Boxes at the border of the frame. Its edges are numbered as a box's corners are: left, top, right, bottom.

use super::boxes::{Corners, Size, centre_of, size_of};
use super::geometry::{Point, plus, times};

/// Detectors often stop a little short of the frame's edge. This is a share of the frame.
const EDGE_TOLERANCE: f32 = 0.015;
/// What moves outwards by less than this share of its size in a second is not leaving.
const MIN_OUTWARD_SPEED: f32 = 0.1;
/// A detector seldom finds an object of which less than this share shows.
const MIN_VISIBLE: f32 = 0.2;

/// Returns which of a box's edges lie on the frame's.
pub fn cut_edges(corners: Corners, frame: Size) -> [bool; 4] {
    std::array::from_fn(|edge| {
        let length = frame[edge % 2];
        let distance = if edge < 2 { corners[edge] } else { length - corners[edge] };
        distance <= EDGE_TOLERANCE * length
    })
}

/// Returns the edge of the frame that a box which goes on at that velocity is half over within `seconds`.
pub fn edge_passed(corners: Corners, velocity: Point, seconds: f32, frame: Size) -> Option<usize> {
    let centre = plus(centre_of(corners), times(velocity, seconds));
    let size = size_of(corners);
    (0..4).find(|edge| {
        let axis = edge % 2;
        let outward_speed = if *edge < 2 { -velocity[axis] } else { velocity[axis] };
        let is_over = if *edge < 2 { centre[axis] <= 0.0 } else { centre[axis] >= frame[axis] };
        is_over && outward_speed > MIN_OUTWARD_SPEED * size[axis]
    })
}

/// Returns the edge of the frame that a box which is clear of it now, and heads for it, touches within `seconds`.
pub fn edge_reached(corners: Corners, velocity: Point, seconds: f32, frame: Size) -> Option<usize> {
    let later = cut_edges(std::array::from_fn(|edge| corners[edge] + velocity[edge % 2] * seconds), frame);
    let size = size_of(corners);
    (0..4).find(|edge| {
        let axis = edge % 2;
        let outward_speed = if *edge < 2 { -velocity[axis] } else { velocity[axis] };
        let room = if *edge < 2 { corners[*edge] } else { frame[axis] - corners[*edge] };
        let heads_for_it = outward_speed > velocity[1 - axis].abs().max(MIN_OUTWARD_SPEED * size[axis]);
        later[*edge] && room >= 0.0 && heads_for_it
    })
}

pub fn is_out_of_picture(corners: Corners, frame: Size) -> bool {
    let size = size_of(corners);
    (0..2).any(|axis| corners[axis + 2].min(frame[axis]) - corners[axis].max(0.0) < MIN_VISIBLE * size[axis])
}

/// Moves a point straight out until it is at least `distance` beyond that edge of the frame.
pub fn beyond_edge(mut point: Point, edge: usize, distance: f32, frame: Size) -> Point {
    let axis = edge % 2;
    point[axis] = if edge < 2 { point[axis].min(-distance) } else { point[axis].max(frame[axis] + distance) };
    point
}
