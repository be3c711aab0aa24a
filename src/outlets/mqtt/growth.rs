//! Notices a link that works, but is too slow for what is made.

use std::time::{Duration, Instant};

use super::link::LinkProfile;

const CHECKED_EVERY: Duration = Duration::from_secs(5);

pub struct Growth {
    since: Instant,
    made_by_then: u64,
    delivered: u64,
    /// Checks in a row at which the backlog had grown.
    rises: u32,
}

impl Growth {
    pub fn new(made: u64) -> Self {
        Self { since: Instant::now(), made_by_then: made, delivered: 0, rises: 0 }
    }

    pub fn count_delivered(&mut self) {
        self.delivered += 1;
    }

    pub fn is_due(&self) -> bool {
        self.since.elapsed() > CHECKED_EVERY
    }

    /// `made` counts all that have been put into the outbox.
    pub fn check(&mut self, made: u64, profile: &LinkProfile) {
        let seconds = self.since.elapsed().as_secs_f64();
        let making = (made - self.made_by_then) as f64 / seconds;
        let delivering = self.delivered as f64 / seconds;
        // Messages that the broker refuses pile up too, and have a warning of their own.
        let is_refusing = profile.refusals.cause(Instant::now()).is_some();
        let rises = if !is_refusing && making > delivering * 1.03 + 0.5 { self.rises + 1 } else { 0 };
        *self = Self { rises, ..Self::new(made) };
        if rises == 2 {
            let bound = match profile.pace.rate_limit() {
                Some(_) => "`max_rate`",
                None => "the link's speed, or the broker's limit on messages in flight,",
            };
            tracing::warn!(
                "MQTT: the backlog is growing: {making:.0} messages are made a second, and {bound} lets {delivering:.0} \
                 through. Set `publish = \"changes\"` or a lower `fps` for a model"
            );
        }
    }
}
