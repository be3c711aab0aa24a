//! Results and events that the broker has not acknowledged, in the order in which they were made.

use std::collections::BTreeMap;

use bytes::Bytes;

#[derive(Clone, Debug)]
pub struct Message {
    pub topic: String,
    pub payload: Bytes,
}

impl Message {
    /// With an allowance for what keeping it takes.
    fn size(&self) -> usize {
        self.topic.len() + self.payload.len() + 128
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Result,
    Event,
}

/// When it is full, the oldest results go first, and events last.
#[derive(Default)]
pub struct Backlog {
    /// By kind, and then by a number that rises over both.
    messages: [BTreeMap<u64, Message>; 2],
    next_number: u64,
    bytes: usize,
    limit: usize,
    pub dropped: u64,
}

impl Backlog {
    pub fn with_limit(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn push(&mut self, kind: Kind, message: Message) {
        self.bytes += message.size();
        self.messages[kind as usize].insert(self.next_number, message);
        self.next_number += 1;
        while self.bytes > self.limit
            && let Some((_, oldest)) = self.messages.iter_mut().find_map(BTreeMap::pop_first)
        {
            self.bytes -= oldest.size();
            self.dropped += 1;
        }
    }

    /// The oldest whose number is `from` or more.
    pub fn first_from(&self, from: u64) -> Option<(u64, Message)> {
        let firsts = self.messages.iter().filter_map(|messages| messages.range(from..).next());
        firsts.min_by_key(|(number, _)| **number).map(|(number, message)| (*number, message.clone()))
    }

    pub fn acknowledge(&mut self, number: u64) {
        self.bytes -=
            self.messages.iter_mut().find_map(|messages| messages.remove(&number)).map_or(0, |message| message.size());
    }

    pub fn waiting(&self) -> usize {
        self.messages.iter().map(BTreeMap::len).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_order_and_drops_old_results_before_any_event() {
        let message = |topic: &str| Message { topic: topic.into(), payload: Bytes::new() };
        let mut backlog = Backlog::with_limit(3 * message("a").size());
        for (kind, topic) in [(Kind::Event, "a"), (Kind::Result, "b"), (Kind::Result, "c"), (Kind::Event, "d")] {
            backlog.push(kind, message(topic));
        }
        let kept = std::iter::successors(backlog.first_from(0), |(number, _)| backlog.first_from(number + 1));
        assert_eq!(kept.map(|(_, message)| message.topic).collect::<String>(), "acd");
        assert_eq!(backlog.dropped, 1);
        (0..4).for_each(|number| backlog.acknowledge(number));
        assert_eq!((backlog.waiting(), backlog.bytes), (0, 0));
    }
}
