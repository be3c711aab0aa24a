//! How large a message may be, by `message_limit` and by what the broker has said.

use std::time::{Duration, Instant};

use super::refusals::MIN_SUSPECT_BYTES;

/// A publish has this much beside its topic and payload: its type, two lengths, an id and the properties' length.
const PACKET_OVERHEAD_BYTES: usize = 10;
/// Telemetry and discovery are split with room for a topic of this length.
const LONG_TOPIC_BYTES: usize = 256;
/// The broker's limit may be raised while it runs.
const REFUSAL_REMEMBERED_FOR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Default)]
pub struct Sizes {
    message_limit: usize,
    /// The broker has stated this on connecting.
    pub max_packet_bytes: Option<usize>,
    /// These two are payloads. The broker has called the first too large, at that time.
    smallest_refused: Option<(usize, Instant)>,
    pub largest_accepted: usize,
}

impl Sizes {
    pub fn new(message_limit: usize) -> Self {
        Self { message_limit, ..Self::default() }
    }

    pub fn note_accepted(&mut self, bytes: usize) {
        self.largest_accepted = self.largest_accepted.max(bytes);
    }

    pub fn note_too_large(&mut self, bytes: usize, now: Instant) {
        self.smallest_refused = Some((bytes, now));
        if self.largest_accepted >= bytes {
            self.largest_accepted = 0;
        }
    }

    /// The next connection may be to a broker with other settings.
    pub fn forget_refusal(&mut self) {
        self.smallest_refused = None;
    }

    fn refused_bytes(&self, now: Instant) -> Option<usize> {
        self.smallest_refused.filter(|(_, at)| now < *at + REFUSAL_REMEMBERED_FOR).map(|(bytes, _)| bytes)
    }

    /// Returns the size above which a payload is certain to be refused.
    pub fn max_payload(&self, topic_bytes: usize, now: Instant) -> usize {
        let stated = self.max_packet_bytes.map(|bytes| bytes.saturating_sub(topic_bytes + PACKET_OVERHEAD_BYTES));
        let refused = self.refused_bytes(now).map(|bytes| bytes.saturating_sub(1));
        [stated, refused].into_iter().flatten().fold(self.message_limit, usize::min)
    }

    /// Returns the size to split telemetry and discovery into. `suspect_bytes` has been refused with no clear reason.
    pub fn part_limit(&self, suspect_bytes: Option<usize>, now: Instant) -> usize {
        let max_payload = self.max_payload(LONG_TOPIC_BYTES, now);
        // The true limit is somewhere below a size that was refused.
        let refused = [self.refused_bytes(now), suspect_bytes].into_iter().flatten().min();
        let below_refused = refused.map_or(usize::MAX, |bytes| (bytes / 2).max(MIN_SUSPECT_BYTES));
        max_payload.min(below_refused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_of_the_set_the_stated_and_the_refused_size_holds_and_a_refusal_only_for_an_hour() {
        let now = Instant::now();
        let mut sizes = Sizes::new(9000);
        assert_eq!([sizes.max_payload(20, now), sizes.part_limit(None, now)], [9000, 9000]);
        sizes.max_packet_bytes = Some(8000);
        assert_eq!(sizes.max_payload(20, now), 7970);
        sizes.note_too_large(6000, now);
        assert_eq!([sizes.max_payload(20, now), sizes.part_limit(None, now)], [5999, 3000]);
        assert_eq!(sizes.max_payload(20, now + REFUSAL_REMEMBERED_FOR), 7970);
    }
}
