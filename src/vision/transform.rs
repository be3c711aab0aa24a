//! An affine map from one picture's pixels to another's.

/// The rows give x and y: a factor for x, one for y, and a constant.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub struct Transform(pub [[f32; 3]; 2]);

impl Transform {
    pub const IDENTITY: Self = Self::shift([0.0; 2]);

    pub const fn shift(by: [f32; 2]) -> Self {
        Self::scale_then_shift([1.0; 2], by)
    }

    pub const fn scale_then_shift(scale: [f32; 2], shift: [f32; 2]) -> Self {
        Self([[scale[0], 0.0, shift[0]], [0.0, scale[1], shift[1]]])
    }

    /// The rotation, scale and shift that bring `from` nearest to `to`, by least squares.
    pub fn similarity(from: &[[f32; 2]], to: &[[f32; 2]]) -> Option<Self> {
        let mean = |points: &[[f32; 2]]| {
            [0, 1].map(|axis| points.iter().map(|point| point[axis]).sum::<f32>() / points.len() as f32)
        };
        let from_mean = mean(from);
        let to_mean = mean(to);
        let mut along = 0.0;
        let mut across = 0.0;
        let mut spread = 0.0;
        for (from, to) in from.iter().zip(to) {
            let [x, y] = [from[0] - from_mean[0], from[1] - from_mean[1]];
            let [u, v] = [to[0] - to_mean[0], to[1] - to_mean[1]];
            along += x * u + y * v;
            across += x * v - y * u;
            spread += x * x + y * y;
        }
        let cos = along / spread;
        let sin = across / spread;
        let turned = Self([[cos, -sin, 0.0], [sin, cos, 0.0]]).apply(from_mean);
        let found = Self([[cos, -sin, to_mean[0] - turned[0]], [sin, cos, to_mean[1] - turned[1]]]);
        (found.area_factor().is_normal() && found.0.as_flattened().iter().all(|value| value.is_finite()))
            .then_some(found)
    }

    pub fn apply(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        self.0.map(|[by_x, by_y, constant]| by_x * x + by_y * y + constant)
    }

    pub fn inverse(&self) -> Self {
        let [[a, b, _], [c, d, _]] = self.0;
        let determinant = a * d - b * c;
        let linear = Self([[d / determinant, -b / determinant, 0.0], [-c / determinant, a / determinant, 0.0]]);
        let [x, y] = linear.apply([self.0[0][2], self.0[1][2]]);
        let [[a, b, _], [c, d, _]] = linear.0;
        Self([[a, b, -x], [c, d, -y]])
    }

    pub fn area_factor(&self) -> f32 {
        let [[a, b, _], [c, d, _]] = self.0;
        (a * d - b * c).abs()
    }
}

/// Left, top, right and bottom of the smallest upright box that holds the points.
pub fn enclosing(points: &[[f32; 2]]) -> [f32; 4] {
    let nothing = [f32::INFINITY, f32::INFINITY, f32::NEG_INFINITY, f32::NEG_INFINITY];
    points
        .iter()
        .fold(nothing, |[left, top, right, bottom], [x, y]| [left.min(*x), top.min(*y), right.max(*x), bottom.max(*y)])
}
