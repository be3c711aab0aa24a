//! How long the broker takes to answer.

use std::time::Duration;

/// An answer may always take this much longer than usual.
const SLACK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct RoundTrip {
    shortest: Option<Duration>,
    usual: Option<Duration>,
}

impl RoundTrip {
    pub fn add(&mut self, took: Duration) {
        self.shortest = Some(self.shortest.map_or(took, |shortest| shortest.min(took)));
        self.usual = Some(self.usual.map_or(took, |usual| (usual * 7 + took) / 8));
    }

    pub fn usual(&self) -> Option<Duration> {
        self.usual
    }

    /// A message that is unanswered for longer than this waits in a queue somewhere, or has been discarded.
    pub fn late_after(&self) -> Duration {
        2 * self.shortest.unwrap_or_default() + SLACK
    }
}
