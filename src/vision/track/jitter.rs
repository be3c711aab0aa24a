//! By how much an object's centre wavers from box to box.
//!
//! Noise bends its path one way and then the other, while a turn or a stop bends it only one way.

use super::geometry::{Point, minus, times};

/// The usual jitter moves by this share of the way to each new sample.
const GAIN: f32 = 0.1;
/// A sample is cut to this many scales, so that one box which jumps does not pass for noise.
const MAX_SAMPLE: f32 = 0.15;

/// Lengths are in the object's scales.
#[derive(Clone, Debug, Default)]
pub struct Jitter {
    /// This is about the standard deviation of the noise, across and down.
    pub usual: [f32; 2],
    last_velocity: Option<Point>,
    last_bend: Point,
}

impl Jitter {
    pub fn add(&mut self, step: Point, seconds: f32) {
        if let Some(velocity) = self.last_velocity {
            let bend = minus(step, times(velocity, seconds));
            for ((usual, bend), last_bend) in self.usual.iter_mut().zip(bend).zip(self.last_bend) {
                let sample = if bend * last_bend < 0.0 { bend.abs().min(last_bend.abs()) } else { 0.0 };
                *usual += GAIN * (sample.min(MAX_SAMPLE) - *usual);
            }
            self.last_bend = bend;
        }
        self.last_velocity = Some(times(step, seconds.recip()));
    }
}
