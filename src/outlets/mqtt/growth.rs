//! Notices a link that works, but is too slow for what is made.

use std::time::{Duration, Instant};

use super::flow::Flow;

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

    pub fn count_delivered(&mut self, messages: u64) {
        self.delivered += messages;
    }

    pub fn is_due(&self) -> bool {
        self.since.elapsed() > CHECKED_EVERY
    }

    /// `made` counts all that have been put into the outbox.
    pub fn check(&mut self, made: u64, flow: &Flow) {
        let seconds = self.since.elapsed().as_secs_f64();
        let making = (made - self.made_by_then) as f64 / seconds;
        let delivering = self.delivered as f64 / seconds;
        let rises = if making > delivering * 1.03 + 0.5 { self.rises + 1 } else { 0 };
        *self = Self { rises, ..Self::new(made) };
        if rises == 2 {
            let bound = match flow.rate() {
                Some(_) => "the broker's quota or `max_rate`",
                None => "the link's speed",
            };
            tracing::warn!(
                "MQTT: the backlog is growing: {making:.0} messages are made a second, and {bound} lets {delivering:.0} \
                 through. Set `publish = \"changes\"` or a lower `fps` for a model"
            );
        }
    }
}
