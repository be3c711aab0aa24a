//! An object's own size, and its whole box when a detector's box shows only a part of it, or too much.
//!
//! Perspective changes the width and the height alike. When only one of them changes, something has cut the box or
//! has been taken into it. Then one edge on that axis is still the object's, and the other is worked out from it.

use super::boxes::{Corners, Size, box_around, centre_of, scale_of, size_of};
use super::geometry::Point;
use super::motion::{Axis, measurement_error, misfit_of};

/// Detectors often stop a little short of the frame's edge. This is a share of the frame.
const FRAME_EDGE: f32 = 0.015;
/// A side that differs from the object's by less than the first share is noise. From the second on, it is surely wrong.
const NOISE: f32 = 0.05;
const SURELY_WRONG: f32 = 0.15;
/// These are of the logarithm of the size, and the speeds are in a second.
const ANCHOR: f32 = 0.05;
const SAME_SHAPE: f32 = 0.15;
const ZOOM_NOISE: f32 = 0.1;
const ZOOM_PER_STEP: f32 = 0.3;
const MAX_ZOOM_OF_STEP: f32 = 0.4;
const EMERGING_SECONDS: f32 = 0.4;
const NOISE_GAIN: f32 = 0.1;
const STEADY: f32 = 0.2;
const MAX_MISFIT_OF_EMERGING: f32 = 2.5;
const FORESEEABLE: f32 = 2.5;
const MIN_STEP: f32 = 0.01;
const X_RECENT: f32 = 1.0;
const X_TAU: f32 = 0.3;
const ZOOM_FADE: f32 = 0.3;
const WELL_KNOWN: f32 = 1.5;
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
/// A side that is surely larger is taken over once it has lasted for this share of the time for which the object had
/// been known, up to this many seconds. Until then, the box may have taken in a neighbour.
const GROWTH_SHARE_OF_AGE: f32 = 0.25;
const MAX_GROWTH_SECONDS: f32 = 5.0;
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

/// Where an object's centre should be.
#[derive(Clone, Copy)]
pub struct Expected {
    pub centre: Point,
    /// The step from its last sighting to there.
    pub step: Point,
    pub last_seen: Corners,
    pub is_at_rest: bool,
}

impl Expected {
    pub fn at(centre: Point) -> Self {
        Self { centre, step: [0.0; 2], last_seen: [0.0; 4], is_at_rest: false }
    }

    /// Chooses the edge that is the object's own, for a box whose middle is at `middle` and whose side lacks `missing`.
    fn anchor(&self, axis: usize, seen: Corners, missing: f32, side: f32) -> f32 {
        let offset = centre_of(seen)[axis] - self.centre[axis];
        let shift_to_stay = 2.0 * offset / missing;
        if self.is_at_rest && missing / 2.0 - offset.abs() > SURELY_WRONG * side {
            // Both edges are hidden, so it stays where it is.
            return shift_to_stay;
        }
        let anchor = (offset * missing / (ANCHOR * side).powi(2)).clamp(-1.0, 1.0);
        // When the leading edge of a moving object stands still and the other goes on, the first is that of what hides it.
        let step = self.step[axis];
        if missing <= 0.0 || self.is_at_rest || step.abs() <= MIN_STEP * side {
            return anchor;
        }
        let progress = |edge: usize| (seen[edge] - self.last_seen[edge]) / step;
        let [trailing, leading] = if step > 0.0 { [axis, axis + 2] } else { [axis + 2, axis] };
        let is_going_behind = progress(leading) < 0.4 && (0.6..5.0).contains(&progress(trailing));
        if is_going_behind { -step.signum() } else { anchor }
    }
}

/// How a detector's box lies on the object.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    /// The box of all the object, as far as that is known.
    pub whole: Corners,
    /// This is how far the object's centre moves once the box has shown more of what the frame had cut off.
    pub revealed: Point,
    pub seen: Corners,
    pub frame: Size,
    cut: CutEdges,
    /// By how much the object has grown beyond what was predicted, if the box shows that.
    zoom: Option<f32>,
    /// For each axis, from 0 for a side that is the object's to 1 for one that surely is not.
    doubt: [f32; 2],
    /// For each axis, from -1 when the low edge is the object's own to 1 when the high edge is.
    anchor: [f32; 2],
}

/// A side that the latest boxes agree on, but that is not the object's.
#[derive(Clone, Copy, Debug)]
struct Mismatch {
    side: f32,
    /// For how long, and over how many scales of travel, it has lasted.
    seconds: f32,
    travel: f32,
}

/// The length that a growing side had reached, and the seconds since then.
#[derive(Clone, Copy, Debug)]
struct Emerging {
    side: f32,
    seconds: f32,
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
    /// For each axis on which the latest boxes have all been surely wrong.
    mismatch: [Option<Mismatch>; 2],
    /// By how much its boxes' sides usually differ from its own, in scales.
    pub noise: [f32; 2],
    recent: [f32; 2],
    known_for: [f32; 2],
    /// For each axis on which it has been growing ever since it was first seen, as when it comes out from behind something.
    emerging: [Option<Emerging>; 2],
}

impl ObjectSize {
    pub fn new(corners: Corners, frame: Size) -> Self {
        let size = size_of(corners);
        let log_zoom = Axis::new(0.0, ZOOM_ERROR, UNKNOWN_ZOOM_SPEED);
        Self {
            shape: size,
            log_zoom,
            size,
            never_seen: cut_edges(corners, frame),
            mismatch: [None; 2],
            noise: [0.0; 2],
            recent: [1.0; 2],
            known_for: [0.0; 2],
            emerging: size.map(|side| Some(Emerging { side, seconds: 0.0 })),
        }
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

    /// Returns by how much perspective speeds it up in that time. What comes twice as near seems four times as fast.
    pub fn advance(&mut self, seconds: f32) -> f32 {
        let speed = self.log_zoom.speed;
        let growth = ((speed - speed.clamp(-ZOOM_NOISE, ZOOM_NOISE)) * seconds).clamp(-0.4, 0.4).exp();
        self.log_zoom.speed *= growth.sqrt();
        self.log_zoom.advance(seconds, CHANGE_OF_ZOOM_SPEED.max(speed.abs() / 2.0), ZOOM_WANDER);
        self.log_zoom.speed *= growth.sqrt();
        self.refresh();
        growth.powi(2)
    }

    fn zoom_of_step(&self, length: f32) -> f32 {
        (ZOOM_PER_STEP * length / self.scale()).min(MAX_ZOOM_OF_STEP)
    }

    /// Allows for the change of size that a first step of that length may have brought.
    pub fn doubt_zoom(&mut self, length: f32, seconds: f32) {
        self.log_zoom.doubt_speed(self.zoom_of_step(length) / seconds / 2.0, seconds);
    }

    pub fn take_over(&mut self, size: Size) {
        self.mismatch = [None; 2];
        self.emerging = size.map(|side| Some(Emerging { side, seconds: 0.0 }));
        self.rescale([0, 1].map(|axis| size[axis] / self.size[axis]));
    }

    /// What is hidden would otherwise go on shrinking or growing without end.
    pub fn hold(&mut self) {
        self.log_zoom.speed = 0.0;
    }

    pub fn rescale(&mut self, factors: [f32; 2]) {
        for (axis, factor) in factors.into_iter().enumerate() {
            self.shape[axis] *= factor;
        }
        self.refresh();
    }

    /// Returns by how much a box shows the object to have grown, unless one of its sides is cut.
    fn zoom_of(&self, seen: Size, cut: CutEdges) -> Option<f32> {
        let ratios = [0, 1].map(|axis| seen[axis] / self.size[axis]);
        let is_measured = |axis: usize| !is_cut_on(cut, axis) && !is_cut_on(self.never_seen, axis);
        if !(is_measured(0) && is_measured(1)) {
            // A walker's width changes with each stride, so a side that is much the shorter one is no measure alone.
            let axis = (0..2).find(|axis| is_measured(*axis) && self.size[*axis] > 0.7 * self.size[1 - axis])?;
            return Some(ratios[axis]).filter(|ratio| (ratio - 1.0).abs() < SURELY_WRONG);
        }
        let smaller = ratios[0].min(ratios[1]);
        let larger = ratios[0].max(ratios[1]);
        // Only what both sides show is believed.
        let zoom = 1.0_f32.clamp(smaller, larger);
        let is_same_shape = larger / smaller < 1.0 + SAME_SHAPE;
        // Something in front can cut both sides at once, but perspective gives warning of a large change.
        let is_foreseeable = zoom.ln().abs() < FORESEEABLE * self.log_zoom.spread(ZOOM_ERROR);
        (is_same_shape || (zoom - 1.0).abs() > SURELY_WRONG && is_foreseeable).then_some(zoom)
    }

    /// `predicted` is where the object's centre should be. Of two edges, the one that agrees with that is believed.
    pub fn fit(&self, corners: Corners, expected: Expected, frame: Size) -> Fit {
        let seen = size_of(corners);
        let cut = cut_edges(corners, frame);
        let zoom = self.zoom_of(seen, cut);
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
            if missing < 0.0 && self.emerging[axis].is_some() {
                continue;
            }
            if missing > 0.0 && is_cut_on(cut, axis) {
                doubt[axis] = 1.0;
                anchor[axis] = own_edge(cut, axis);
            } else {
                let share = (missing.abs() - 1.0) / self.size[axis];
                doubt[axis] = ((share - NOISE) / (SURELY_WRONG - NOISE)).clamp(0.0, 1.0);
                anchor[axis] = expected.anchor(axis, corners, missing, self.size[axis]);
            }
            size[axis] += doubt[axis] * missing;
            centre[axis] -= anchor[axis] * doubt[axis] * missing / 2.0;
        }
        Fit { whole: box_around(centre, size), revealed, seen: corners, frame, cut, zoom, doubt, anchor }
    }

    /// Returns the negative log-likelihood of the box's size, or `None` if the object cannot have such a box.
    /// `first_step` is the length of the object's first step to that box, and 0 for any later one.
    pub fn misfit(&self, fit: &Fit, first_step: f32) -> Option<f32> {
        // A long step may have brought it much nearer, or taken it much further.
        let zoom_of_step = self.zoom_of_step(first_step);
        let zoom = fit.zoom.unwrap_or(1.0).clamp(1.0 - zoom_of_step, 1.0 + zoom_of_step);
        let error = measurement_error(self.scale());
        let zoom_spread = self.log_zoom.spread(0.0);
        let mut total = 0.0;
        let mut odd_sides = 0;
        for axis in 0..2 {
            let own = self.size[axis] * zoom;
            let seen = size_of(fit.seen)[axis];
            let is_explained = if seen < own { is_cut_on(fit.cut, axis) } else { is_cut_on(self.never_seen, axis) };
            if is_explained {
                continue;
            }
            if !(own / MAX_SHRINKING..=own * MAX_GROWTH).contains(&seen) {
                return None;
            }
            let spread = (2.0 * error.powi(2) + (zoom_spread * own).powi(2)).sqrt();
            let misfit = misfit_of([(seen - own) / spread])
                .min(X_RECENT + misfit_of([(seen - self.recent[axis] * self.size[axis]) / spread]));
            let limit = if seen < own {
                MAX_MISFIT_OF_CUT
            } else if self.emerging[axis].is_some() {
                MAX_MISFIT_OF_EMERGING
            } else {
                MAX_MISFIT_OF_EXCESS
            };
            odd_sides += usize::from(misfit > limit);
            total += misfit.min(limit);
        }
        let is_smaller = (0..2).all(|axis| size_of(fit.seen)[axis] < self.size[axis]);
        (odd_sides < 2 || is_smaller).then_some(total)
    }

    /// Learns from a box, after `seconds` in which the object went `travel` pixels. Returns how far its centre moves
    /// for that reason alone.
    pub fn learn(&mut self, fit: &Fit, seconds: f32, travel: f32, age: f32) -> Point {
        let scale = self.scale();
        let travel = travel / scale;
        if let Some(zoom) = fit.zoom {
            self.log_zoom.correct(self.log_zoom.value + zoom.ln(), ZOOM_ERROR);
        } else {
            self.log_zoom.speed /= 1.0 + seconds / ZOOM_FADE;
        }
        let doubted_for = (GROWTH_SHARE_OF_AGE * age).min(MAX_GROWTH_SECONDS);
        let mut shift = fit.revealed;
        for (axis, shift) in shift.iter_mut().enumerate() {
            let expected = self.size[axis] * fit.zoom.unwrap_or(1.0);
            let difference = size_of(fit.seen)[axis] - expected;
            let is_cut_by_frame = is_cut_on(fit.cut, axis);
            let is_new_part = is_cut_on(self.never_seen, axis) && (difference > 0.0 || !is_cut_by_frame)
                || self.emerging[axis].is_some() && difference > NOISE * expected;
            self.emerging[axis] = self.emerging[axis].and_then(|emerging| {
                let side = expected + difference;
                let seconds = emerging.seconds + seconds;
                if side > emerging.side * (1.0 + NOISE) {
                    Some(Emerging { side, seconds: 0.0 })
                } else {
                    (seconds < EMERGING_SECONDS).then_some(Emerging { seconds, ..emerging })
                }
            });
            let side = expected + difference;
            let earlier = self.mismatch[axis]
                .take()
                .filter(|earlier| (side / earlier.side - 1.0).abs() < STEADY || side.min(earlier.side) > expected);
            let share = if is_new_part {
                1.0
            } else if is_cut_by_frame && difference < 0.0 {
                0.0
            } else if fit.doubt[axis] == 1.0 {
                let mismatch = match earlier {
                    Some(earlier) => {
                        Mismatch { seconds: earlier.seconds + seconds, travel: earlier.travel + travel, ..earlier }
                    }
                    None => Mismatch { side, seconds: 0.0, travel: 0.0 },
                };
                let is_cut_below = axis == 1 && fit.anchor[axis] < 0.0;
                let has_lasted = if difference > 0.0 {
                    mismatch.seconds > doubted_for
                } else {
                    let was_glimpse = !is_cut_below
                        && self.known_for[axis] < WELL_KNOWN
                        && mismatch.seconds > 2.0 * self.known_for[axis];
                    was_glimpse || mismatch.travel > if is_cut_below { CUT_TRAVEL_BELOW } else { CUT_TRAVEL }
                };
                self.mismatch[axis] = (!has_lasted).then_some(mismatch);
                f32::from(has_lasted)
            } else {
                self.known_for[axis] += seconds;
                let noise = &mut self.noise[axis];
                *noise += NOISE_GAIN * (difference.abs() / scale - *noise);
                let trust = if difference > 0.0 { 1.0 } else { (1.0 - fit.doubt[axis]).powi(2) };
                trust * seconds / (seconds + SHAPE_SECONDS.min(age))
            };
            if fit.doubt[axis] == 1.0 {
                *shift -= fit.anchor[axis] * share * difference / 2.0;
            }
            if share == 1.0 && difference.abs() > SURELY_WRONG * expected {
                self.known_for[axis] = 0.0;
            }
            self.shape[axis] *= 1.0 + share * difference / expected;
        }
        self.never_seen = std::array::from_fn(|edge| self.never_seen[edge] && fit.cut[edge]);
        let before = self.size;
        self.refresh();
        for axis in 0..2 {
            let recent = self.recent[axis] * before[axis];
            self.recent[axis] =
                (recent + (size_of(fit.seen)[axis] - recent) * seconds / (seconds + X_TAU)) / self.size[axis];
        }
        shift
    }
}
