//! Points, segments and polygons. Y points down, as in a picture.

use crate::error::{Result, refuse};

pub type Point = [f32; 2];
const MAX_POINTS: usize = 256;

/// Positive to the right of someone who walks from `from` to `to`, and in proportion to the distance.
pub fn side([from, to]: [Point; 2], [x, y]: Point) -> f32 {
    (to[0] - from[0]) * (y - from[1]) - (to[1] - from[1]) * (x - from[0])
}

pub fn length([from, to]: [Point; 2]) -> f32 {
    norm(minus(to, from))
}

pub fn norm([x, y]: Point) -> f32 {
    (x * x + y * y).sqrt()
}

pub fn plus(a: Point, b: Point) -> Point {
    [a[0] + b[0], a[1] + b[1]]
}

pub fn minus(a: Point, b: Point) -> Point {
    [a[0] - b[0], a[1] - b[1]]
}

pub fn times([x, y]: Point, factor: f32) -> Point {
    [x * factor, y * factor]
}

/// Multiplies each axis by its own factor, as from fractions of a frame to its pixels.
pub fn stretched([x, y]: Point, factors: [f32; 2]) -> Point {
    [x * factors[0], y * factors[1]]
}

pub fn dot(a: Point, b: Point) -> f32 {
    a[0] * b[0] + a[1] * b[1]
}

/// Returns how far an offset goes along a direction, and how far to either side of it.
pub fn along_and_across(offset: Point, direction: Point) -> [f32; 2] {
    let unit = times(direction, norm(direction).max(f32::MIN_POSITIVE).recip());
    [dot(offset, unit), (offset[0] * unit[1] - offset[1] * unit[0]).abs()]
}

/// Whether the straight line through `path` passes between the segment's ends.
pub fn passes_between(path: [Point; 2], segment: [Point; 2]) -> bool {
    side(path, segment[0]) * side(path, segment[1]) <= 0.0
}

pub fn distance_to(segment @ [from, to]: [Point; 2], point: Point) -> f32 {
    let along = dot(minus(point, from), minus(to, from));
    let share = (along / length(segment).powi(2).max(f32::MIN_POSITIVE)).clamp(0.0, 1.0);
    length([point, plus(from, times(minus(to, from), share))])
}

pub fn edges(polygon: &[Point]) -> impl Iterator<Item = [Point; 2]> {
    (0..polygon.len()).map(|index| [polygon[index], polygon[(index + 1) % polygon.len()]])
}

pub fn contains(polygon: &[Point], point: Point) -> bool {
    let is_crossed = |edge: &[Point; 2]| {
        (edge[0][1] > point[1]) != (edge[1][1] > point[1]) && (side(*edge, point) > 0.0) == (edge[1][1] > edge[0][1])
    };
    edges(polygon).filter(is_crossed).count() % 2 == 1
}

/// Returns where the polygon's sides pass that height, from left to right. It is inside from the first to the second,
/// from the third to the fourth, and so on.
pub fn crossings_at(polygon: &[Point], y: f32) -> Vec<f32> {
    let crossed = edges(polygon).filter(|[from, to]| (from[1] > y) != (to[1] > y));
    let mut crossings: Vec<f32> =
        crossed.map(|[from, to]| from[0] + (to[0] - from[0]) * (y - from[1]) / (to[1] - from[1])).collect();
    crossings.sort_by(f32::total_cmp);
    crossings
}

pub fn check_line(from: Point, to: Point) -> Result<()> {
    if from == to {
        refuse!("the line's two points are the same. Move one");
    }
    Ok(())
}

/// A point that repeats the one before it, as when the first is given again at the end, is dropped.
pub fn check_polygon(mut polygon: Vec<Point>) -> Result<Vec<Point>> {
    polygon.dedup();
    if polygon.len() > 1 && polygon.first() == polygon.last() {
        polygon.pop();
    }
    if !(3..=MAX_POINTS).contains(&polygon.len()) {
        refuse!("the polygon has {} different points. Give it from three to {MAX_POINTS}", polygon.len());
    }
    let sides: Vec<[Point; 2]> = edges(&polygon).collect();
    let straddles = |a: [Point; 2], b: [Point; 2]| side(a, b[0]) * side(a, b[1]) < 0.0;
    let touches = |a: [Point; 2], b: [Point; 2]| b.iter().any(|end| distance_to(a, *end) < 1e-6);
    if polygon.iter().all(|point| side(sides[0], *point).abs() < 1e-7) {
        refuse!("the polygon's points lie on one line, so nothing can be inside it. Move one");
    }
    for (first, a) in sides.iter().copied().enumerate() {
        let apart = first + 2..sides.len() - usize::from(first == 0);
        if let Some(b) = apart
            .map(|other| sides[other])
            .find(|b| straddles(a, *b) && straddles(*b, a) || touches(a, *b) || touches(*b, a))
        {
            refuse!(
                "the polygon crosses itself: the side {a:?} meets the side {b:?}. List the points in order around it"
            );
        }
    }
    Ok(polygon)
}
