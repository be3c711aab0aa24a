//! The pace at which results come, and which of the time between them is an outage.

use super::boxes::{Corners, Size};
use super::events::Moment;

/// Nothing can be predicted for more seconds than this. It allows for jitter at the lowest rate that a line may have.
pub const MAX_PREDICTION: f64 = 12.0;
/// A silence is an outage if it is this many usual steps long, and this many seconds.
const OUTAGE_STEPS: f64 = 4.0;
const OUTAGE_SECONDS: f64 = 0.9;
/// The usual step moves by this share of the way to each new one.
const STEP_GAIN: f64 = 0.25;
/// With `max_fps`, a step that differs by this factor shows that the camera has turned busy or quiet, and is the usual
/// one at once.
const OTHER_RATE: f64 = 3.0;

/// What is known of the result in hand.
#[derive(Clone, Copy)]
pub struct ResultContext {
    pub frame: Size,
    /// The part of the frame that the model sees.
    pub region: Corners,
    pub now: Moment,
    /// These are the seconds between results, outages aside. It is 0 until there have been two.
    pub usual_step: f64,
}

pub struct Pace {
    /// This is the moment of the latest result.
    pub now: Moment,
    pub usual_step: Option<f64>,
    /// See `TrackSettings`.
    pub is_rate_varying: bool,
    /// No result has come yet, or none since an interruption.
    pub is_interrupted: bool,
}

impl Pace {
    pub fn new() -> Self {
        Self { now: Moment::default(), usual_step: None, is_rate_varying: false, is_interrupted: true }
    }

    /// Moves on to the next result. Returns the seconds since the last.
    pub fn advance(&mut self, now: Moment) -> f64 {
        let step = (now.seconds - self.now.seconds).max(0.0);
        self.now = now;
        step
    }

    /// Learns from a step between two results in a row. Returns whether it was so long as to be an outage.
    pub fn judge(&mut self, step: f64, was_busy: bool) -> bool {
        let usual_step = self.usual_step.unwrap_or(step);
        let may_be_long = self.is_rate_varying && !was_busy;
        let max_step = if may_be_long { f64::INFINITY } else { (OUTAGE_STEPS * usual_step).max(OUTAGE_SECONDS) };
        let is_other_rate = self.is_rate_varying && step.max(usual_step) > OTHER_RATE * step.min(usual_step);
        let gain = if is_other_rate { 1.0 } else { STEP_GAIN };
        // An outage counts a little too, since it may be the start of a much lower rate.
        self.usual_step = Some(usual_step + gain * (step.min(max_step) - usual_step));
        step > max_step
    }
}
