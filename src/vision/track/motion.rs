//! Where an object will be: a Kalman filter of constant velocity for each coordinate of its centre.
//! It steps by real time, not by frames, since rates differ and change. Lengths here are shares of the object's scale.

use super::geometry::{Point, norm};

const MEASUREMENT_ERROR: f32 = 0.05;
/// A new object may move about this far in a second.
const UNKNOWN_SPEED: f32 = 1.5;
/// In a second, its speed changes by about this much.
const CHANGE_OF_SPEED: f32 = 0.15;
/// In a second, it also sways by about this much.
const WANDER: f32 = 0.08;
/// What is fast, such as a car, can change its speed by this share in a second, if that is more.
const SHARE_OF_SPEED: f32 = 0.25;
/// It can also turn, which gives this share of its speed to the other axis.
const SHARE_OF_SPEED_ACROSS: f32 = 0.12;
/// Perspective may be changing a speed by this share, which two sightings cannot show.
const FIRST_SPEED_ERROR: f32 = 0.15;

/// A detector's errors have long tails. So a box is judged by Student's t distribution, and one that is far off is
/// believed less.
const DEGREES_OF_FREEDOM: f32 = 10.0;
/// Huber's constant, in standard deviations.
const FULLY_BELIEVED_WITHIN: f32 = 1.345;

/// Returns the negative log-likelihood of errors that are given in standard deviations, counted from that of none.
pub fn misfit_of<const N: usize>(deviations: [f32; N]) -> f32 {
    let product: f32 = deviations.iter().map(|deviation| 1.0 + deviation.powi(2) / DEGREES_OF_FREEDOM).product();
    (DEGREES_OF_FREEDOM + 1.0) / 2.0 * product.ln()
}

/// Returns a detector's usual error in pixels. It is never much under a pixel, however small the object.
pub fn measurement_error(scale: f32) -> f32 {
    (MEASUREMENT_ERROR * scale).max(1.0)
}

/// A value that changes at a roughly constant speed.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub value: f32,
    pub speed: f32,
    value_variance: f32,
    covariance: f32,
    speed_variance: f32,
}

impl Axis {
    pub fn new(value: f32, error: f32, unknown_speed: f32) -> Self {
        Self {
            value,
            speed: 0.0,
            value_variance: error.powi(2),
            covariance: 0.0,
            speed_variance: unknown_speed.powi(2),
        }
    }

    pub fn advance(&mut self, seconds: f32, change_of_speed: f32, wander: f32) {
        let noise = change_of_speed.powi(2) * seconds;
        self.value += self.speed * seconds;
        self.value_variance +=
            seconds * (2.0 * self.covariance + seconds * (self.speed_variance + noise / 3.0) + wander.powi(2));
        self.covariance += seconds * (self.speed_variance + noise / 2.0);
        self.speed_variance += noise;
    }

    /// Returns the standard deviation of the next measurement.
    pub fn spread(&self, error: f32) -> f32 {
        (self.value_variance + error.powi(2)).sqrt()
    }

    pub fn correct(&mut self, measured: f32, usual_error: f32) {
        let surprise = measured - self.value;
        let deviations = surprise.abs() / self.spread(usual_error);
        let variance = self.value_variance + (usual_error * (deviations / FULLY_BELIEVED_WITHIN).max(1.0)).powi(2);
        let value_gain = self.value_variance / variance;
        let speed_gain = self.covariance / variance;
        self.value += value_gain * surprise;
        self.speed += speed_gain * surprise;
        self.speed_variance = (self.speed_variance - speed_gain * self.covariance).max(0.0);
        self.value_variance *= 1.0 - value_gain;
        self.covariance *= 1.0 - value_gain;
    }

    /// Allows for a change of speed of about that size, that many seconds ago.
    pub fn doubt_speed(&mut self, change: f32, seconds: f32) {
        let variance = change.powi(2);
        self.value_variance += variance * seconds.powi(2);
        self.covariance += variance * seconds;
        self.speed_variance += variance;
    }
}

/// An object's centre and velocity, in pixels. Each method takes the object's present scale.
#[derive(Clone, Debug)]
pub struct Motion([Axis; 2]);

impl Motion {
    pub fn new(centre: Point, scale: f32) -> Self {
        Self(centre.map(|value| Axis::new(value, measurement_error(scale), UNKNOWN_SPEED * scale)))
    }

    pub fn at_rest(centre: Point, scale: f32) -> Self {
        Self(centre.map(|value| Axis::new(value, measurement_error(scale), 0.0)))
    }

    /// Starts from two sightings that were `seconds` apart. A step that noise cannot explain is believed at any speed.
    pub fn from_step(first: Point, second: Point, seconds: f32, scale: f32) -> Self {
        let error = measurement_error(scale);
        Self([0, 1].map(|axis| {
            let step = second[axis] - first[axis];
            let is_beyond_noise = step.abs() > 4.0 * error;
            let unknown_speed = if is_beyond_noise { 5.0 * step.abs() / seconds } else { 0.0 };
            let mut filter = Axis::new(first[axis], error, unknown_speed.max(UNKNOWN_SPEED * scale));
            filter.advance(seconds, CHANGE_OF_SPEED * scale, WANDER * scale);
            filter.correct(second[axis], error);
            filter.speed_variance += (FIRST_SPEED_ERROR * filter.speed).powi(2);
            filter
        }))
    }

    pub fn centre(&self) -> Point {
        self.0.map(|axis| axis.value)
    }

    pub fn velocity(&self) -> Point {
        self.0.map(|axis| axis.speed)
    }

    /// Its velocity grows by `speedup` in that time.
    pub fn advance(&mut self, seconds: f32, scale: f32, speedup: f32) {
        let least_change = (CHANGE_OF_SPEED * scale).max(SHARE_OF_SPEED_ACROSS * norm(self.velocity()));
        let half_speedup = speedup.sqrt();
        for axis in &mut self.0 {
            axis.speed *= half_speedup;
            axis.advance(seconds, least_change.max(SHARE_OF_SPEED * axis.speed.abs()), WANDER * scale);
            axis.speed *= half_speedup;
        }
    }

    pub fn correct(&mut self, centre: Point, scale: f32) {
        for (axis, measured) in self.0.iter_mut().zip(centre) {
            axis.correct(measured, measurement_error(scale));
        }
    }

    /// Moves the centre without taking that for motion.
    pub fn shift(&mut self, offset: Point) {
        for (axis, offset) in self.0.iter_mut().zip(offset) {
            axis.value += offset;
        }
    }

    /// Call this when it has done something that the filter did not expect, such as to brake hard.
    pub fn doubt_speed(&mut self, seconds: f32, scale: f32) {
        let change = (UNKNOWN_SPEED * scale).max(norm(self.velocity()));
        for axis in &mut self.0 {
            axis.doubt_speed(change, seconds);
        }
    }

    pub fn stop_at(&mut self, centre: Point) {
        for (axis, value) in self.0.iter_mut().zip(centre) {
            axis.value = value;
            axis.speed = 0.0;
        }
    }

    pub fn rescale(&mut self, factors: [f32; 2]) {
        for (axis, factor) in self.0.iter_mut().zip(factors) {
            axis.value *= factor;
            axis.speed *= factor;
            axis.value_variance *= factor.powi(2);
            axis.covariance *= factor.powi(2);
            axis.speed_variance *= factor.powi(2);
        }
    }

    /// Returns the standard deviation of where its centre will be seen, across and down.
    pub fn spread(&self, scale: f32) -> [f32; 2] {
        self.0.map(|axis| axis.spread(measurement_error(scale)))
    }
}
