//! Pauses between attempts that double up to a limit, with jitter so that a fleet does not retry in step.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(250);

pub struct Backoff {
    next: Duration,
    limit: Duration,
}

impl Backoff {
    pub fn up_to(limit: Duration) -> Self {
        Self { next: FIRST, limit }
    }

    /// An attempt that lasted a good while was a success, and starts the doubling again.
    pub fn after_attempt_of(&mut self, lasted: Duration) -> Duration {
        let pause = if lasted > Duration::from_secs(30) { FIRST } else { self.next };
        self.next = (pause * 2).min(self.limit);
        pause.mul_f64(0.5 + 0.5 * fastrand::f64())
    }
}
