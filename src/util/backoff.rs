//! Delays between attempts that double up to a maximum, with jitter so that a fleet does not retry in step.

use std::time::Duration;

const INITIAL_DELAY: Duration = Duration::from_millis(250);
const MIN_STABLE_TIME: Duration = Duration::from_secs(30);

pub struct Backoff {
    next: Duration,
    max: Duration,
}

impl Backoff {
    pub fn up_to(max: Duration) -> Self {
        Self { next: INITIAL_DELAY, max }
    }

    /// An attempt that worked for a while starts the doubling again.
    pub fn after_attempt(&mut self, worked: bool) -> Duration {
        let delay = if worked { INITIAL_DELAY } else { self.next };
        self.next = (delay * 2).min(self.max);
        delay.mul_f64(0.5 + 0.5 * fastrand::f64())
    }

    /// For a connection that can fail over and over just after it has started, only a long attempt counts as working.
    pub fn after_attempt_of(&mut self, lasted: Duration) -> Duration {
        self.after_attempt(lasted > MIN_STABLE_TIME)
    }
}
