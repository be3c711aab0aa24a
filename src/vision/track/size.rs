//! An object's own size, and its whole box when a detector's box shows only a part of it, or too much.
//!
//! Perspective changes the width and the height alike. When only one of them changes, something has cut the box or
//! has been taken into it. Then one edge on that axis is still the object's, and the other is worked out from it.

use super::boxes::{Corners, Size, box_around, centre_of, scale_of, size_of};
use super::geometry::Point;
use super::motion::{Axis, measurement_error, misfit_of};

/// Detectors often stop a little short of the frame's edge. This is a share of the frame.
const FRAME_EDGE: f32 = 0.006;
/// A side that differs from the object's by less than the first share of its scale is noise. From the second on, it is cut.
const NOISE_TO_CUT: [f32; 2] = [0.05, 0.15];
/// These are of the logarithm of the size, and the speeds are in a second.
const ZOOM_ERROR: f32 = 0.04;
const UNKNOWN_ZOOM_SPEED: f32 = 0.3;
const CHANGE_OF_ZOOM_SPEED: f32 = 0.06;
const ZOOM_WANDER: f32 = 0.06;
/// A cut side is unlikely, but hardly less so for being cut more. These limit what it adds to a box's misfit.
const MAX_MISFIT_OF_CUT: f32 = 3.5;
const MAX_MISFIT_OF_EXCESS: f32 = 5.0;
/// No box of the object has a side that is this many times smaller or larger than the object's.
const MAX_SHRINKING: f32 = 5.0;
const MAX_GROWTH: f32 = 3.0;
/// Small differences of shape are taken over in about this many seconds.
const SHAPE_SECONDS: f32 = 1.0;
/// A larger side is taken over in a share of the time for which the object has been known, up to this many seconds.
const GROWTH_SHARE_OF_AGE: f32 = 0.15;
const MAX_GROWTH_SECONDS: f32 = 10.0;
/// A side that stays cut while the object travels this many scales is its real one, as after a car has turned.
/// Legs can stay hidden for much further, behind a wall or a row of cars.
const CUT_TRAVEL: f32 = 1.5;
const CUT_TRAVEL_BELOW: f32 = 12.0;

/// Which edges of a box lie on the frame's, in the order of its corners.
pub type CutEdges = [bool; 4];

pub fn cut_edges(corners: Corners, frame: Size) -> CutEdges {
    std::array::from_fn(|edge| {
        let length = frame[edge % 2];
        let distance = if edge < 2 { corners[edge] } else { length - corners[edge] };
        distance <= FRAME_EDGE * length
    })
}

fn is_cut_on(cut: CutEdges, axis: usize) -> bool {
    cut[axis] || cut[axis + 2]
}

/// Returns -1 if only the axis's low edge is the object's own, 1 if only its high edge is, and otherwise 0.
fn own_edge(cut: CutEdges, axis: usize) -> f32 {
    f32::from(cut[axis]) - f32::from(cut[axis + 2])
}

/// How a detector's box lies on the object.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    /// The box of all the object, as far as that is known.
    pub whole: Corners,
    /// This is how far the object's centre moves once the box has shown more of what the frame had cut off.
    pub revealed: Point,
    seen: Size,
    cut: CutEdges,
    /// By how much the object has grown beyond what was predicted, if the box shows that.
    zoom: Option<f32>,
    /// For each axis, from 0 for a side that is the object's to 1 for one that surely is not.
    doubt: [f32; 2],
    /// For each axis, from -1 when the low edge is the object's own to 1 when the high edge is.
    anchor: [f32; 2],
}

#[derive(Clone, Debug)]
pub struct ObjectSize {
    /// The width and height at a zoom of 1.
    shape: Size,
    log_zoom: Axis,
    /// This is the product of the two above, kept because it is read so often.
    size: Size,
    /// The edges that the frame has cut in every box so far. The object may reach any way beyond them.
    never_seen: CutEdges,
    last_seen: Size,
}

impl ObjectSize {
    pub fn new(corners: Corners, frame: Size) -> Self {
        let size = size_of(corners);
        let log_zoom = Axis::new(0.0, ZOOM_ERROR, UNKNOWN_ZOOM_SPEED);
        Self { shape: size, log_zoom, size, never_seen: cut_edges(corners, frame), last_seen: size }
    }

    pub fn get(&self) -> Size {
        self.size
    }

    pub fn scale(&self) -> f32 {
        scale_of(self.size)
    }

    fn refresh(&mut self) {
        let zoom = self.log_zoom.value.clamp(-10.0, 10.0).exp();
        self.size = self.shape.map(|side| (side * zoom).max(1.0));
    }

    pub fn advance(&mut self, seconds: f32) {
        let change_of_speed = CHANGE_OF_ZOOM_SPEED.max(self.log_zoom.speed.abs());
        self.log_zoom.advance(seconds, change_of_speed, ZOOM_WANDER);
        self.refresh();
    }

    /// What is hidden would otherwise go on shrinking or growing without end.
    pub fn hold(&mut self) {
        self.log_zoom.speed = 0.0;
    }

    pub fn rescale(&mut self, factors: [f32; 2]) {
        for (axis, factor) in factors.into_iter().enumerate() {
            self.shape[axis] *= factor;
            self.last_seen[axis] *= factor;
        }
        self.refresh();
    }

    /// Returns by how much a box shows the object to have grown, unless one of its sides is cut.
    fn zoom_of(&self, seen: Size, cut: CutEdges) -> Option<f32> {
        if cut.contains(&true) || self.never_seen.contains(&true) {
            return None;
        }
        let ratios = [0, 1].map(|axis| seen[axis] / self.size[axis]);
        let smaller = ratios[0].min(ratios[1]);
        let larger = ratios[0].max(ratios[1]);
        let is_same_shape = larger / smaller < 1.15;
        if is_same_shape {
            // The longer side is the better measure, since a detector errs by about as many pixels on each.
            Some((seen[0] + seen[1]) / (self.size[0] + self.size[1]))
        } else if larger < 0.85 {
            Some(larger)
        } else if smaller > 1.15 {
            Some(smaller)
        } else {
            None
        }
    }

    /// `predicted` is where the object's centre should be. Of two edges, the one that agrees with that is believed.
    pub fn fit(&self, corners: Corners, predicted: Point, frame: Size) -> Fit {
        let seen = size_of(corners);
        let cut = cut_edges(corners, frame);
        let zoom = self.zoom_of(seen, cut);
        let scale = self.scale();
        let mut centre = centre_of(corners);
        let mut size = seen;
        let mut revealed = [0.0; 2];
        let mut doubt = [0.0; 2];
        let mut anchor = [0.0; 2];
        for axis in 0..2 {
            let missing = self.size[axis] * zoom.unwrap_or(1.0) - seen[axis];
            if missing < 0.0 && is_cut_on(self.never_seen, axis) {
                revealed[axis] = own_edge(self.never_seen, axis) * missing / 2.0;
                continue;
            }
            if missing > 0.0 && is_cut_on(cut, axis) {
                doubt[axis] = 1.0;
                anchor[axis] = own_edge(cut, axis);
            } else {
                let [noise, sure] = NOISE_TO_CUT;
                doubt[axis] = ((missing.abs() / scale - noise) / (sure - noise)).clamp(0.0, 1.0);
                let evidence = (centre[axis] - predicted[axis]) * missing / measurement_error(scale).powi(2);
                anchor[axis] = evidence.clamp(-1.0, 1.0);
            }
            size[axis] += doubt[axis] * missing;
            centre[axis] -= anchor[axis] * doubt[axis] * missing / 2.0;
        }
        Fit { whole: box_around(centre, size), revealed, seen, cut, zoom, doubt, anchor }
    }

    /// Returns the negative log-likelihood of the box's size, or `None` if the object cannot have such a box.
    pub fn misfit(&self, fit: &Fit) -> Option<f32> {
        let error = measurement_error(self.scale());
        let zoom_spread = self.log_zoom.spread(0.0);
        let mut total = 0.0;
        let mut odd_sides = 0;
        for axis in 0..2 {
            let own = self.size[axis];
            let seen = fit.seen[axis];
            let is_explained = if seen < own { is_cut_on(fit.cut, axis) } else { is_cut_on(self.never_seen, axis) };
            if is_explained {
                continue;
            }
            if !(own / MAX_SHRINKING..=own * MAX_GROWTH).contains(&seen) {
                return None;
            }
            let spread = (2.0 * error.powi(2) + (zoom_spread * own).powi(2)).sqrt();
            let misfit = misfit_of([(seen - own) / spread]);
            let limit = if seen < own { MAX_MISFIT_OF_CUT } else { MAX_MISFIT_OF_EXCESS };
            odd_sides += usize::from(misfit > limit);
            total += misfit.min(limit);
        }
        (odd_sides < 2).then_some(total)
    }

    /// Learns from a box, after `seconds` in which the object went `travel` pixels. Returns how far its centre moves
    /// for that reason alone.
    pub fn learn(&mut self, fit: &Fit, seconds: f32, travel: f32, age: f32) -> Point {
        let travel = travel / self.scale();
        if let Some(zoom) = fit.zoom {
            self.log_zoom.correct(self.log_zoom.value + zoom.ln(), ZOOM_ERROR);
        } else {
            self.log_zoom.speed /= 1.0 + seconds / SHAPE_SECONDS;
        }
        let mut shift = fit.revealed;
        for axis in 0..2 {
            let expected = self.size[axis] * fit.zoom.unwrap_or(1.0);
            let seen = fit.seen[axis];
            let change = if is_cut_on(self.never_seen, axis) && (seen > expected || !is_cut_on(fit.cut, axis)) {
                seen - expected
            } else if seen < expected && is_cut_on(fit.cut, axis) {
                0.0
            } else {
                let doubtful_change = if seen > expected {
                    // A box that is too large only once has jumped.
                    let excess = (seen.min(self.last_seen[axis]) - expected).max(0.0);
                    excess * seconds / (seconds + (GROWTH_SHARE_OF_AGE * age).min(MAX_GROWTH_SECONDS))
                } else {
                    let is_cut_below = axis == 1 && fit.anchor[axis] < 0.0;
                    (seen - expected) * travel / (travel + if is_cut_below { CUT_TRAVEL_BELOW } else { CUT_TRAVEL })
                };
                let plain_change = (seen - expected) * seconds / (seconds + SHAPE_SECONDS.min(age));
                shift[axis] -= fit.anchor[axis] * fit.doubt[axis] * doubtful_change / 2.0;
                fit.doubt[axis] * doubtful_change + (1.0 - fit.doubt[axis]) * plain_change
            };
            self.shape[axis] *= 1.0 + change / expected;
        }
        self.never_seen = std::array::from_fn(|edge| self.never_seen[edge] && fit.cut[edge]);
        self.last_seen = fit.seen;
        self.refresh();
        shift
    }
}
