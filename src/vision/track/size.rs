//! An object's own size, and its whole box when a detector's box shows only a part of it, or too much.
//!
//! Perspective changes the width and the height alike, which is called zoom here. A change of only one is left to `side`.

use super::border::cut_edges;
use super::boxes::{Corners, Size, scale_of};
use super::geometry::Point;
use super::motion::{Axis, measurement_error};
use super::side::{Elapsed, Expected, SURELY_WRONG, Side, SideFit, Span};

/// These are for the Kalman filter of the zoom's logarithm, with speeds in a second.
const ZOOM_ERROR: f32 = 0.04;
const UNKNOWN_ZOOM_SPEED: f32 = 0.3;
const CHANGE_OF_ZOOM_SPEED: f32 = 0.06;
const ZOOM_WANDER: f32 = 0.06;
/// A zoom that is slower than this says too little to change the object's predicted speed.
const MIN_ZOOM_SPEED: f32 = 0.1;
const MAX_LOG_ZOOM_OF_STEP: f32 = 0.4;
/// Zooming that boxes no longer show dies away in about this many seconds, or the size would run away.
const ZOOM_FADE_SECONDS: f32 = 0.3;
/// A box shows a zoom only within this many standard deviations of the predicted one.
const FORESEEABLE: f32 = 2.5;
const FORESEEABLE_AT_SAME_SHAPE: f32 = 6.0;
/// A first step may bring this much zoom for each scale of its length.
const ZOOM_OF_FIRST_STEP: f32 = 0.3;
const MAX_ZOOM_OF_FIRST_STEP: f32 = 0.4;
/// A walker's width changes with each stride. So a side shows the zoom alone only if it is this share of the other.
const MIN_ASPECT_TO_SHOW_ZOOM: f32 = 0.7;

/// How a detector's box lies on the object.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    sides: [SideFit; 2],
    /// This is by how much the object has grown beyond its prediction, if the box shows that.
    zoom: Option<f32>,
}

impl Fit {
    /// Returns the box of all the object, as far as that is known.
    pub fn whole(&self) -> Corners {
        let [[left, right], [top, bottom]] = self.sides.map(|side| side.whole());
        [left, top, right, bottom]
    }

    pub fn is_whole_on(&self, axis: usize) -> bool {
        self.sides[axis].is_whole()
    }

    /// Returns how far the object's centre is from where it seemed, now that the frame cuts less of it off.
    pub fn revealed(&self) -> Point {
        self.sides.map(|side| side.revealed)
    }
}

fn spans_of(corners: Corners, region: Corners) -> [Span; 2] {
    let cut = cut_edges(corners, region);
    [0, 1].map(|axis| Span { low: corners[axis], high: corners[axis + 2], cut: [cut[axis], cut[axis + 2]] })
}

#[derive(Clone, Debug)]
pub struct ObjectSize {
    /// These are the width and the height.
    sides: [Side; 2],
    /// Its value is moved into the sides at once, so it is 0 between calls.
    log_zoom: Axis,
}

impl ObjectSize {
    pub fn new(corners: Corners, region: Corners) -> Self {
        let [across, down] = spans_of(corners, region);
        let log_zoom = Axis::new(0.0, ZOOM_ERROR, UNKNOWN_ZOOM_SPEED);
        Self { sides: [Side::new(across, false), Side::new(down, true)], log_zoom }
    }

    pub fn get(&self) -> Size {
        [self.sides[0].length, self.sides[1].length]
    }

    pub fn scale(&self) -> f32 {
        scale_of(self.get())
    }

    /// Returns by how much its boxes' widths and heights usually differ from its own, in scales.
    pub fn noise(&self) -> [f32; 2] {
        [self.sides[0].noise, self.sides[1].noise]
    }

    pub fn rescale(&mut self, factors: [f32; 2]) {
        for (side, factor) in self.sides.iter_mut().zip(factors) {
            side.length = (side.length * factor).max(1.0);
        }
    }

    fn apply_zoom(&mut self) {
        let zoom = std::mem::take(&mut self.log_zoom.value).clamp(-1.0, 1.0).exp();
        self.rescale([zoom; 2]);
    }

    /// Returns by how much perspective speeds the object up in that time. Twice as near, it seems four times as fast.
    pub fn advance(&mut self, seconds: f32) -> f32 {
        let speed = self.log_zoom.speed;
        let sure_speed = speed - speed.clamp(-MIN_ZOOM_SPEED, MIN_ZOOM_SPEED);
        let log_growth = (sure_speed * seconds).clamp(-MAX_LOG_ZOOM_OF_STEP, MAX_LOG_ZOOM_OF_STEP);
        let half_growth = if log_growth == 0.0 { 1.0 } else { (log_growth / 2.0).exp() };
        self.log_zoom.speed *= half_growth;
        self.log_zoom.advance(seconds, CHANGE_OF_ZOOM_SPEED.max(speed.abs() / 2.0), ZOOM_WANDER);
        self.log_zoom.speed *= half_growth;
        self.apply_zoom();
        half_growth.powi(4)
    }

    /// What is hidden would otherwise go on shrinking or growing without end.
    pub fn hold(&mut self) {
        self.log_zoom.speed = 0.0;
    }

    /// Gives it the size with which it has come back after being hidden.
    pub fn restart_at(&mut self, size: Size) {
        self.hold();
        for (side, length) in self.sides.iter_mut().zip(size) {
            side.restart_at(length);
        }
    }

    fn zoom_of_first_step(&self, length: f32) -> f32 {
        (ZOOM_OF_FIRST_STEP * length / self.scale()).min(MAX_ZOOM_OF_FIRST_STEP)
    }

    /// Allows for the zoom that a first step of that length may have brought.
    pub fn doubt_zoom(&mut self, length: f32, seconds: f32) {
        self.log_zoom.doubt_speed(self.zoom_of_first_step(length) / seconds / 2.0, seconds);
    }

    /// Returns by how much a box shows the object to have grown, unless it is cut too much to tell.
    fn zoom_of(&self, spans: [Span; 2], is_first_step: bool) -> Option<f32> {
        let size = self.get();
        let ratios = [0, 1].map(|axis| spans[axis].length() / size[axis]);
        let is_measured = [0, 1].map(|axis| self.sides[axis].is_measured_by(spans[axis]));
        if is_measured.contains(&false) {
            let axis =
                (0..2).find(|axis| is_measured[*axis] && size[*axis] > MIN_ASPECT_TO_SHOW_ZOOM * size[1 - axis])?;
            return ((ratios[axis] - 1.0).abs() < SURELY_WRONG).then_some(ratios[axis]);
        }
        let smaller = ratios[0].min(ratios[1]);
        let larger = ratios[0].max(ratios[1]);
        // Only as much as both sides show is believed.
        let zoom = smaller.max(1.0).min(larger);
        // Something in front can cut both sides at once, while a large zoom is foreseeable.
        let deviations = zoom.ln().abs() / self.log_zoom.spread(ZOOM_ERROR);
        let is_zoom = if larger / smaller < 1.0 + SURELY_WRONG {
            is_first_step || deviations < FORESEEABLE_AT_SAME_SHAPE
        } else {
            (zoom - 1.0).abs() > SURELY_WRONG && deviations < FORESEEABLE
        };
        is_zoom.then_some(zoom)
    }

    /// `expected` is for each axis. It is `None` for an object whose motion is not known.
    pub fn fit(&self, corners: Corners, expected: Option<[Expected; 2]>, region: Corners) -> Fit {
        let spans = spans_of(corners, region);
        let zoom = self.zoom_of(spans, expected.is_none());
        let side_fit =
            |axis: usize| self.sides[axis].fit(spans[axis], zoom.unwrap_or(1.0), expected.map(|both| both[axis]));
        Fit { sides: [side_fit(0), side_fit(1)], zoom }
    }

    /// Returns the negative log-likelihood of a box's size, or `None` if the object cannot have such a box.
    /// `first_step` is the length of the step to that box if it is the object's first, and otherwise 0.
    pub fn misfit(&self, fit: &Fit, first_step: f32) -> Option<f32> {
        let allowed = self.zoom_of_first_step(first_step);
        let zoom = fit.zoom.unwrap_or(1.0).max(1.0 - allowed).min(1.0 + allowed);
        // A length has the errors of both its ends.
        let variance = 2.0 * measurement_error(self.scale()).powi(2);
        let zoom_spread = zoom * self.log_zoom.spread(0.0);
        let side_misfit = |axis: usize| {
            let side = &self.sides[axis];
            side.misfit(fit.sides[axis].span, zoom, (variance + (zoom_spread * side.length).powi(2)).sqrt())
        };
        let across = side_misfit(0)?;
        let down = side_misfit(1)?;
        let is_smaller = (0..2).all(|axis| fit.sides[axis].span.length() < self.sides[axis].length);
        (is_smaller || !(across.is_wrong && down.is_wrong)).then_some(across.value + down.value)
    }

    /// Learns from a box. Returns how far the object's centre moves because it turns out to have another shape.
    pub fn learn(&mut self, fit: &Fit, elapsed: Elapsed) -> Point {
        let scale = self.scale();
        let shift = [0, 1].map(|axis| self.sides[axis].learn(&fit.sides[axis], elapsed, scale));
        match fit.zoom {
            Some(zoom) => {
                self.log_zoom.correct(zoom.ln(), ZOOM_ERROR);
                self.apply_zoom();
            }
            None => self.log_zoom.speed /= 1.0 + elapsed.seconds / ZOOM_FADE_SECONDS,
        }
        shift
    }
}
