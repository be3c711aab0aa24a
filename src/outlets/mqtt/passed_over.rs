//! Messages that the broker keeps refusing for no clear reason. They stay in the outbox while later ones are sent, and
//! get one more try in each of a series of rounds. Time is an argument.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::outlets::outbox::MessageId;

/// The first round comes after this long, and each later one after four times as long.
const FIRST_INTERVAL: Duration = Duration::from_secs(10);
const MAX_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_MESSAGES: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Try {
    Due,
    Failed,
}

struct SuspectSize {
    bytes: usize,
    this_round: Try,
}

struct Round {
    at: Instant,
    interval: Duration,
}

#[derive(Default)]
pub struct PassedOver {
    messages: BTreeMap<MessageId, Try>,
    /// On each of these topics, all messages from that size on are passed over, unless they can be shortened.
    sizes: BTreeMap<String, SuspectSize>,
    /// This is the next round, or the last if nothing is passed over.
    round: Option<Round>,
    cause: String,
}

impl PassedOver {
    fn is_empty(&self) -> bool {
        self.messages.is_empty() && self.sizes.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.messages.len() < MAX_MESSAGES
    }

    pub fn add_message(&mut self, id: MessageId, cause: &str, now: Instant) {
        self.plan_round(cause, now);
        self.messages.insert(id, Try::Failed);
    }

    pub fn add_size(&mut self, topic: &str, bytes: usize, cause: &str, now: Instant) {
        self.plan_round(cause, now);
        self.sizes.insert(topic.into(), SuspectSize { bytes, this_round: Try::Failed });
    }

    pub fn remove_message(&mut self, id: MessageId) {
        self.messages.remove(&id);
    }

    pub fn remove_size(&mut self, topic: &str) {
        self.sizes.remove(topic);
    }

    /// A fault that comes back soon does not make the rounds frequent again.
    fn plan_round(&mut self, cause: &str, now: Instant) {
        if self.is_empty() {
            let recent = self.round.as_ref().filter(|round| now < round.at + MAX_INTERVAL);
            let interval = recent.map_or(FIRST_INTERVAL, |round| round.interval);
            self.round = Some(Round { at: now + interval, interval });
        }
        self.cause = cause.into();
    }

    pub fn next_round_at(&self) -> Option<Instant> {
        if self.is_empty() { None } else { self.round.as_ref().map(|round| round.at) }
    }

    /// What has not come for its try in the last round has left the outbox, and is forgotten.
    pub fn start_round(&mut self, now: Instant) {
        self.messages.retain(|_, this_round| *this_round == Try::Failed);
        self.sizes.retain(|_, size| size.this_round == Try::Failed);
        for this_round in self.messages.values_mut().chain(self.sizes.values_mut().map(|size| &mut size.this_round)) {
            *this_round = Try::Due;
        }
        let interval = self.round.as_ref().map_or(FIRST_INTERVAL, |round| MAX_INTERVAL.min(4 * round.interval));
        self.round = Some(Round { at: now + interval, interval });
    }

    pub fn skips(&self, id: MessageId) -> bool {
        self.messages.get(&id) == Some(&Try::Failed)
    }

    pub fn has_message(&self, id: MessageId) -> bool {
        self.messages.contains_key(&id)
    }

    /// Returns the size from which that topic's messages are not to be sent now.
    pub fn skipped_bytes(&self, topic: &str) -> Option<usize> {
        self.sizes.get(topic).filter(|size| size.this_round == Try::Failed).map(|size| size.bytes)
    }

    pub fn suspect_bytes(&self, topic: &str) -> Option<usize> {
        self.sizes.get(topic).map(|size| size.bytes)
    }

    pub fn smallest_suspect_bytes(&self) -> Option<usize> {
        self.sizes.values().map(|size| size.bytes).min()
    }

    pub fn cause(&self) -> Option<&String> {
        if self.is_empty() { None } else { Some(&self.cause) }
    }
}
