//! Finds a message that the broker will never take, as when it is above a limit that we were not
//! told. MQTT 3.1.1 cannot refuse a message: a broker hangs up on it, or ignores it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// A message is passed over once it has failed this often with nothing else on its way.
const STRIKES: u32 = 3;
/// With more than this many passed over and none accepted, the fault is not theirs.
const MAX_PASSED_OVER: usize = 32;
/// No broker's limit is below this.
pub const MIN_LIMIT: usize = 1024;
/// The broker's limit may be raised.
const LIMIT_REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// So may its rules for topics be changed, but each try costs a connection.
const TOPIC_AVOIDED_FOR: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MessageId {
    /// By its number in the outbox.
    Backlog(u64),
    /// By its topic.
    Notice(String),
}

/// The smallest size that has been refused, and when.
#[derive(Default)]
struct TooLarge(Option<(usize, Instant)>);

impl TooLarge {
    fn limit(&self, now: Instant) -> Option<usize> {
        self.0.filter(|(_, found_at)| now < *found_at + LIMIT_REMEMBERED_FOR).map(|(bytes, _)| bytes - 1)
    }
}

#[derive(Default)]
pub struct Refusals {
    largest_accepted: usize,
    /// Notices take turns at being first on a connection, so each has its own count.
    strikes: BTreeMap<MessageId, u32>,
    passed_over_backlog: BTreeSet<u64>,
    /// By topic, with since when.
    passed_over_notices: BTreeMap<String, Instant>,
    backlog_too_large: TooLarge,
    /// A notice may have been refused for its topic instead, so no stored message is given up on this evidence.
    notice_too_large: TooLarge,
}

impl Refusals {
    pub fn note_accepted(&mut self, id: &MessageId, bytes: usize, now: Instant) {
        self.largest_accepted = self.largest_accepted.max(bytes);
        self.strikes.remove(id);
        self.notice_too_large.0.take_if(|(refused, _)| *refused <= bytes);
        if let MessageId::Backlog(_) = id {
            self.passed_over_backlog.clear();
            self.passed_over_notices.retain(|_, since| now < *since + TOPIC_AVOIDED_FOR);
        }
    }

    /// Whether its size could be a reason to refuse it.
    pub fn is_untried_size(&self, bytes: usize) -> bool {
        bytes > self.largest_accepted.max(MIN_LIMIT)
    }

    /// For a message that failed alone. Returns whether it is passed over from now on.
    pub fn strike(&mut self, id: &MessageId, bytes: usize, now: Instant) -> bool {
        let strikes = self.strikes.remove(id).map_or(1, |strikes| strikes + 1);
        let is_untried_size = self.is_untried_size(bytes);
        // Where one like it has been refused already, a second needs less proof.
        let is_like_another = match id {
            _ if is_untried_size => self.size_limit(id, now).is_some(),
            MessageId::Notice(_) => !self.passed_over_notices.is_empty(),
            MessageId::Backlog(_) => false,
        };
        if let MessageId::Backlog(_) = id {
            self.strikes.retain(|other, _| matches!(other, MessageId::Notice(_)));
        }
        if strikes < STRIKES && !is_like_another {
            self.strikes.insert(id.clone(), strikes);
            return false;
        }
        match id {
            MessageId::Backlog(_) if is_untried_size => self.backlog_too_large.0 = Some((bytes, now)),
            MessageId::Notice(_) if is_untried_size => self.notice_too_large.0 = Some((bytes, now)),
            MessageId::Backlog(number) => {
                if self.passed_over_backlog.len() == MAX_PASSED_OVER {
                    self.passed_over_backlog.clear();
                }
                self.passed_over_backlog.insert(*number);
            }
            MessageId::Notice(topic) => _ = self.passed_over_notices.insert(topic.clone(), now),
        }
        true
    }

    fn limit_of_notices(&self, now: Instant) -> Option<usize> {
        [&self.backlog_too_large, &self.notice_too_large].into_iter().filter_map(|size| size.limit(now)).min()
    }

    pub fn size_limit(&self, id: &MessageId, now: Instant) -> Option<usize> {
        match id {
            MessageId::Backlog(_) => self.backlog_too_large.limit(now),
            MessageId::Notice(_) => self.limit_of_notices(now),
        }
    }

    /// The size to split into, once one has been refused. The true limit is somewhere below that one.
    pub fn part_limit(&self, now: Instant) -> Option<usize> {
        self.limit_of_notices(now).map(|limit| (limit / 2).max(self.largest_accepted).max(MIN_LIMIT))
    }

    pub fn passes_over(&self, id: &MessageId, bytes: usize, now: Instant) -> bool {
        let is_refused = match id {
            MessageId::Backlog(number) => self.passed_over_backlog.contains(number),
            MessageId::Notice(topic) => self.passed_over_notices.contains_key(topic),
        };
        is_refused || self.size_limit(id, now).is_some_and(|limit| bytes > limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_message_that_fails_three_times_in_a_row_is_passed_over() {
        let mut refusals = Refusals::default();
        let now = Instant::now();
        let strikes = [1, 1, 2, 2, 2].map(|number| refusals.strike(&MessageId::Backlog(number), 500, now));
        assert_eq!(strikes, [false, false, false, false, true]);
        assert_eq!([1, 2].map(|number| refusals.passes_over(&MessageId::Backlog(number), 500, now)), [false, true]);
    }

    #[test]
    fn a_size_that_was_refused_is_avoided_for_an_hour() {
        let mut refusals = Refusals::default();
        let now = Instant::now();
        refusals.note_accepted(&MessageId::Backlog(0), 3000, now);
        while !refusals.strike(&MessageId::Backlog(1), 20_000, now) {}
        let passes_over = |bytes, at| refusals.passes_over(&MessageId::Backlog(2), bytes, at);
        assert!(passes_over(20_000, now) && !passes_over(19_999, now));
        assert!(!passes_over(20_000, now + LIMIT_REMEMBERED_FOR));
        assert_eq!(refusals.part_limit(now), Some(9999));
    }

    #[test]
    fn notices_that_fail_in_turn_are_passed_over_and_cost_no_stored_message() {
        let mut refusals = Refusals::default();
        let now = Instant::now();
        let notice = |topic: &str| MessageId::Notice(topic.into());
        let strikes = ["a", "b", "a", "b", "a", "c"].map(|topic| refusals.strike(&notice(topic), 500, now));
        assert_eq!(strikes, [false, false, false, false, true, true]);
        while !refusals.strike(&notice("d"), 5000, now) {}
        assert!(refusals.passes_over(&notice("e"), 6000, now));
        assert!(!refusals.passes_over(&MessageId::Backlog(0), 6000, now));
        refusals.note_accepted(&MessageId::Backlog(0), 6000, now);
        assert!(refusals.part_limit(now).is_none() && refusals.passes_over(&notice("a"), 500, now));
        refusals.note_accepted(&MessageId::Backlog(1), 500, now + TOPIC_AVOIDED_FOR);
        assert!(!refusals.passes_over(&notice("a"), 500, now));
    }
}
