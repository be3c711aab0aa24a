//! Points, rectangles, lines and zones, in the pixels of the scenes' frame. Y points down.

use std::ops::{Add, Mul, Sub};

use super::{Place, Point, Shape};

pub const FRAME: Rect = Rect { left: 0.0, top: 0.0, right: 1000.0, bottom: 600.0 };
pub const FRAME_SIZE: [i32; 2] = [FRAME.right as i32, FRAME.bottom as i32];
/// An object whose position is here has its box about in the middle of the frame.
pub const MIDDLE: Xy = xy(500.0, 350.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Xy {
    pub x: f64,
    pub y: f64,
}

pub const fn xy(x: f64, y: f64) -> Xy {
    Xy { x, y }
}

impl Xy {
    pub fn length(self) -> f64 {
        self.dot(self).sqrt()
    }

    pub fn dot(self, other: Self) -> f64 {
        self.x * other.x + self.y * other.y
    }

    pub fn turned_left(self) -> Self {
        xy(self.y, -self.x)
    }

    fn in_fractions(self) -> Point {
        [(self.x / FRAME.right) as f32, (self.y / FRAME.bottom) as f32]
    }
}

impl Add for Xy {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        xy(self.x + other.x, self.y + other.y)
    }
}

impl Sub for Xy {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        xy(self.x - other.x, self.y - other.y)
    }
}

impl Mul<f64> for Xy {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        xy(self.x * factor, self.y * factor)
    }
}

/// A heading, or the side of a rectangle that faces that way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Right,
    Left,
    Down,
    Up,
    DownRight,
    UpLeft,
}

pub const SIDES: [Way; 4] = [Way::Right, Way::Left, Way::Down, Way::Up];
pub const WAYS: [Way; 6] = [Way::Right, Way::Left, Way::Down, Way::Up, Way::DownRight, Way::UpLeft];

impl Way {
    /// Returns a step of that length.
    pub fn by(self, length: f64) -> Xy {
        let unit = match self {
            Self::Right => xy(1.0, 0.0),
            Self::Left => xy(-1.0, 0.0),
            Self::Down => xy(0.0, 1.0),
            Self::Up => xy(0.0, -1.0),
            Self::DownRight => xy(0.8, 0.6),
            Self::UpLeft => xy(-0.8, -0.6),
        };
        unit * length
    }

    pub fn opposite(self) -> Self {
        WAYS.into_iter().find(|way| way.by(1.0) == self.by(-1.0)).unwrap()
    }

    /// Returns how long something of that size is in this direction.
    pub fn extent(self, size: Xy) -> f64 {
        self.by(1.0).dot(size).abs()
    }

    /// Returns the point on that side of the frame that is in line with `MIDDLE`.
    pub fn frame_edge(self) -> Xy {
        let far = MIDDLE + self.by(FRAME.right);
        xy(far.x.clamp(0.0, FRAME.right), far.y.clamp(0.0, FRAME.bottom))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rect {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Rect {
    pub fn standing_at(foot: Xy, size: Xy) -> Self {
        Self { left: foot.x - size.x / 2.0, top: foot.y - size.y, right: foot.x + size.x / 2.0, bottom: foot.y }
    }

    pub fn foot(self) -> Xy {
        xy(self.left.midpoint(self.right), self.bottom)
    }

    pub fn size(self) -> Xy {
        xy((self.right - self.left).max(0.0), (self.bottom - self.top).max(0.0))
    }

    pub fn area(self) -> f64 {
        self.size().x * self.size().y
    }

    pub fn contains(self, point: Xy) -> bool {
        (self.left..self.right).contains(&point.x) && (self.top..self.bottom).contains(&point.y)
    }

    pub fn shifted(self, step: Xy) -> Self {
        Self::standing_at(self.foot() + step, self.size())
    }

    /// Moves that side inwards by a share of the rectangle. A negative share moves it outwards.
    pub fn cut(self, side: Way, share: f64) -> Self {
        let step = side.by(-share * side.extent(self.size()));
        match side {
            Way::Right | Way::Down | Way::DownRight => {
                Self { right: self.right + step.x, bottom: self.bottom + step.y, ..self }
            }
            Way::Left | Way::Up | Way::UpLeft => Self { left: self.left + step.x, top: self.top + step.y, ..self },
        }
    }

    pub fn intersection(self, other: Self) -> Self {
        Self {
            left: self.left.max(other.left),
            top: self.top.max(other.top),
            right: self.right.min(other.right),
            bottom: self.bottom.min(other.bottom),
        }
    }

    pub fn enclosing(self, other: Self) -> Self {
        Self {
            left: self.left.min(other.left),
            top: self.top.min(other.top),
            right: self.right.max(other.right),
            bottom: self.bottom.max(other.bottom),
        }
    }

    /// Returns the pieces that show around `cover`.
    pub fn without(self, cover: Self) -> impl Iterator<Item = Self> {
        let cover = self.intersection(cover);
        let pieces = [
            Self { right: cover.left.min(self.right), ..self },
            Self { left: cover.right.max(self.left), ..self },
            Self { top: self.top, bottom: cover.top.min(self.bottom), ..cover },
            Self { top: cover.bottom.max(self.top), bottom: self.bottom, ..cover },
        ];
        pieces.into_iter().filter(|piece| piece.area() > 0.0)
    }

    pub fn corners(self) -> [f32; 4] {
        [self.left, self.top, self.right, self.bottom].map(|edge| edge as f32)
    }
}

pub fn line(from: Xy, to: Xy) -> Place {
    let shape = Shape::Line { from: from.in_fractions(), to: to.in_fractions() };
    Place { name: "line".into(), shape, class_ids: None }
}

/// Whatever passes `point` with that heading goes `in`.
pub fn line_across(point: Xy, heading: Way) -> Place {
    let half = heading.by(240.0).turned_left();
    line(point - half, point + half)
}

/// The points go clockwise.
fn polygon(points: [Xy; 4]) -> Place {
    Place { name: "zone".into(), shape: Shape::Zone { polygon: points.map(Xy::in_fractions).into() }, class_ids: None }
}

pub fn zone(Rect { left, top, right, bottom }: Rect) -> Place {
    polygon([xy(left, top), xy(right, top), xy(right, bottom), xy(left, bottom)])
}

/// Whatever passes `point` with that heading enters the zone there, and leaves it after `depth`.
pub fn zone_beyond(point: Xy, heading: Way, depth: f64) -> Place {
    let half = heading.by(150.0).turned_left();
    let far = point + heading.by(depth);
    polygon([point - half, point + half, far + half, far - half])
}

/// Returns how far the point is inside a convex zone, or on the `in` side of a line. Otherwise it is negative.
pub fn depth_in(place: &Place, point: Xy) -> f64 {
    let in_pixels = |[x, y]: Point| xy(f64::from(x) * FRAME.right, f64::from(y) * FRAME.bottom);
    let to_the_right = |from: Point, to: Point| {
        let along = in_pixels(to) - in_pixels(from);
        (in_pixels(from) - point).dot(along.turned_left()) / along.length()
    };
    match &place.shape {
        Shape::Line { from, to } => to_the_right(*from, *to),
        Shape::Zone { polygon } => {
            let ends = polygon.iter().cycle().skip(1);
            polygon.iter().zip(ends).map(|(from, to)| to_the_right(*from, *to)).fold(f64::MAX, f64::min)
        }
    }
}
