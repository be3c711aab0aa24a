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

    /// An attempt that worked for a while starts the doubling again.
    pub fn after_attempt(&mut self, worked: bool) -> Duration {
        let pause = if worked { FIRST } else { self.next };
        self.next = (pause * 2).min(self.limit);
        pause.mul_f64(0.5 + 0.5 * fastrand::f64())
    }

    /// For what can fail over and over just after it has started.
    pub fn after_attempt_of(&mut self, lasted: Duration) -> Duration {
        self.after_attempt(lasted > Duration::from_secs(30))
    }
}
