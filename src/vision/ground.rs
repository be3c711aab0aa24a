//! Where on flat ground a point of the picture is, by the homography through four points that the user has measured.

use super::Point;
use crate::error::{Result, refuse};

/// Three points count as lying on a line if one is nearer to the others' line than this share of their distance.
const MIN_TRIANGLE_HEIGHT: f64 = 0.005;
/// Degrees of latitude and longitude in place of metres would span less than this.
const MIN_EXTENT_METRES: f64 = 0.01;
/// Towards the horizon a pixel spans ever more ground. So nothing is placed that is more than this many times as far
/// from the camera as the farthest of the four points.
const MAX_RELATIVE_DISTANCE: f64 = 3.0;

pub type Metres = [f64; 2];
type Vector = [f64; 3];

#[derive(Clone, Debug, PartialEq)]
pub struct Ground {
    /// The four points, in fractions of the frame.
    pub picture: [Point; 4],
    pub metres: [Metres; 4],
    /// The homography's rows. The last one gives a number that falls with the distance from the camera, and that is 1
    /// at the farthest of the four points.
    rows: [Vector; 3],
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

fn homogeneous([x, y]: [f64; 2]) -> Vector {
    [x, y, 1.0]
}

pub fn distance(a: Metres, b: Metres) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

/// Returns the lines through the first three points, each opposite the point with its index.
fn sides(points: [Vector; 4]) -> [Vector; 3] {
    [0, 1, 2].map(|index| cross(points[(index + 1) % 3], points[(index + 2) % 3]))
}

fn check_spread(points: [[f64; 2]; 4], key: &str) -> Result<()> {
    for indices @ [a, b, c] in [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]] {
        let [first, second, third] = indices.map(|index| points[index]);
        let longest = distance(first, second).max(distance(second, third)).max(distance(first, third));
        let double_area = dot(cross(homogeneous(first), homogeneous(second)), homogeneous(third)).abs();
        if double_area <= MIN_TRIANGLE_HEIGHT * longest * longest {
            refuse!(
                "the points {}, {} and {} of `{key}` lie on one line, so they do not fix the ground. Pick the four \
                 corners of an area, such as a parking bay or a stretch of road",
                a + 1,
                b + 1,
                c + 1
            );
        }
    }
    Ok(())
}

impl Ground {
    pub fn new(picture: [Point; 4], metres: [Metres; 4]) -> Result<Self> {
        let from = picture.map(|point| point.map(f64::from));
        // Map coordinates run into millions, which would cost precision. Only distances matter.
        let to = metres.map(|[x, y]| [x - metres[0][0], y - metres[0][1]]);
        check_spread(from, "picture")?;
        check_spread(to, "metres")?;
        if to.iter().all(|point| distance(*point, to[0]) < MIN_EXTENT_METRES) {
            refuse!("the points of `metres` are within a centimetre of each other. Give metres, and not degrees");
        }
        let from = from.map(homogeneous);
        let to = to.map(homogeneous);

        // A point's distances from a triangle's sides weigh its corners. The factors make the fourth point fit.
        let from_sides = sides(from);
        let to_sides = sides(to);
        let mut rows = [[0.0; 3]; 3];
        for corner in 0..3 {
            let factor = dot(to_sides[corner], to[3]) / dot(from_sides[corner], from[3]);
            for (row, coordinate) in rows.iter_mut().zip(to[corner]) {
                for (cell, side) in row.iter_mut().zip(from_sides[corner]) {
                    *cell += factor * coordinate * side;
                }
            }
        }
        let nearness = from.map(|point| dot(rows[2], point));
        if nearness.iter().any(|value| value * nearness[0] <= 0.0) {
            refuse!("no camera could see the points of `metres` as `picture` has them. List both in the same order");
        }
        let farthest = nearness.into_iter().min_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(1.0);
        Ok(Self { picture, metres, rows: rows.map(|row| row.map(|cell| cell / farthest)) })
    }

    /// Takes fractions of the frame, and counts from the first of the four points. Returns `None` near the horizon and
    /// above it.
    pub fn locate(&self, point: Point) -> Option<Metres> {
        let [x, y, nearness] = self.rows.map(|row| dot(row, homogeneous(point.map(f64::from))));
        if nearness >= MAX_RELATIVE_DISTANCE.recip() { Some([x / nearness, y / nearness]) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SQUARE: [Point; 4] = [[0.1, 0.1], [0.9, 0.1], [0.9, 0.9], [0.1, 0.9]];

    /// A pinhole camera that is 6 m up and looks along the ground's second axis.
    fn seen([x, y]: Metres) -> Point {
        [(0.5 + x / y) as f32, (0.1 + 6.0 / y) as f32]
    }

    #[test]
    fn it_undoes_a_cameras_perspective_and_stops_short_of_the_horizon() {
        let corners = [[-3.0, 8.0], [3.0, 8.0], [3.0, 30.0], [-3.0, 30.0]];
        let on_a_map = corners.map(|[x, y]| [x + 500_000.0, y + 5_000_000.0]);
        let ground = Ground::new(corners.map(seen), on_a_map).unwrap();
        for point in [[0.0, 12.0], [-3.0, 30.0], [9.0, 80.0]] {
            let located = ground.locate(seen(point)).unwrap();
            assert!(distance(located, [point[0] + 3.0, point[1] - 8.0]) < 1e-3, "{point:?} is at {located:?}");
        }
        assert_eq!([ground.locate(seen([0.0, 100.0])), ground.locate([0.5, 0.05])], [None; 2]);
    }

    #[test]
    fn points_that_fix_no_ground_are_refused() {
        let error = |picture, metres| Ground::new(picture, metres).unwrap_err().to_string();
        let metres = [[0.0, 0.0], [4.0, 0.0], [4.0, 4.0], [0.0, 4.0]];
        let on_a_line = [[0.1, 0.1], [0.5, 0.501], [0.9, 0.9], [0.1, 0.9]];
        assert!(error(on_a_line, metres).contains("1, 2 and 3 of `picture` lie on one line"));
        assert!(error(SQUARE, [[0.0; 2]; 4]).contains("of `metres` lie on one line"));
        assert!(error(SQUARE, [metres[0], metres[1], metres[3], metres[2]]).contains("same order"));
        assert!(error(SQUARE, metres.map(|[x, y]| [48.0 + x * 1e-5, 11.0 + y * 1e-5])).contains("not degrees"));
    }
}
