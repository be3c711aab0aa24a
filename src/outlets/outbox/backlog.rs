//! The messages that are in memory, in the order in which they were made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use crate::outlets::outgoing::BareEvent;

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub topic: String,
    pub payload: Bytes,
}

impl Message {
    pub fn new(topic: String, payload: impl Into<Arc<str>>) -> Self {
        Self { topic, payload: Bytes::from_owner(Arc::<[u8]>::from(payload.into())) }
    }

    /// The size includes an allowance for what keeping the message takes.
    pub fn size(&self) -> usize {
        self.topic.len() + self.payload.len() + 128
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Result,
    Event,
}

/// How many messages were given up for lack of room.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dropped {
    pub results: u64,
    pub events: u64,
}

impl Dropped {
    pub fn add(&mut self, kind: Kind, count: u64) {
        match kind {
            Kind::Result => self.results += count,
            Kind::Event => self.events += count,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// Numbers rise over both kinds, and across restarts.
    pub number: u64,
    pub kind: Kind,
    pub message: Message,
    pub queued_at: Instant,
}

/// When it is full it gives up the oldest results, then snapshots, and events last.
pub struct Backlog {
    /// These three are by number.
    results: BTreeMap<u64, Entry>,
    events: BTreeMap<u64, Entry>,
    /// What each event that has a snapshot would be without it.
    without_snapshots: BTreeMap<u64, BareEvent>,
    next_number: u64,
    bytes: usize,
    max_bytes: usize,
}

impl Backlog {
    pub fn new(next_number: u64, max_bytes: usize) -> Self {
        Self {
            results: BTreeMap::new(),
            events: BTreeMap::new(),
            without_snapshots: BTreeMap::new(),
            next_number,
            bytes: 0,
            max_bytes,
        }
    }

    pub fn push(&mut self, kind: Kind, message: Message, without_snapshot: Option<BareEvent>, now: Instant) -> Dropped {
        let number = self.next_number;
        self.next_number += 1;
        self.bytes += message.size();
        let entry = Entry { number, kind, message, queued_at: now };
        match kind {
            Kind::Result => self.results.insert(number, entry),
            Kind::Event => self.events.insert(number, entry),
        };
        self.without_snapshots.extend(without_snapshot.map(|bare| (number, bare)));
        self.make_room()
    }

    fn make_room(&mut self) -> Dropped {
        let mut dropped = Dropped::default();
        while self.bytes > self.max_bytes {
            if let Some((_, result)) = self.results.pop_first() {
                self.bytes -= result.message.size();
                dropped.results += 1;
            } else if let Some((number, bare)) = self.without_snapshots.pop_first() {
                let Some(Entry { message, .. }) = self.events.get_mut(&number) else { continue };
                self.bytes -= message.size();
                *message = Message::new(message.topic.clone(), bare.json_with_error("the spool could not keep up"));
                self.bytes += message.size();
            } else if let Some((_, event)) = self.events.pop_first() {
                self.bytes -= event.message.size();
                dropped.events += 1;
            }
        }
        dropped
    }

    /// Returns the oldest entry whose number is `from` or more.
    pub fn first_from(&self, from: u64) -> Option<&Entry> {
        let firsts = [&self.results, &self.events].into_iter().filter_map(|entries| entries.range(from..).next());
        firsts.map(|(_, entry)| entry).min_by_key(|entry| entry.number)
    }

    pub fn oldest(&self) -> Option<&Entry> {
        self.first_from(0)
    }

    pub fn all(&self) -> Vec<Entry> {
        std::iter::successors(self.oldest(), |entry| self.first_from(entry.number + 1)).cloned().collect()
    }

    pub fn forget_before(&mut self, number: u64) {
        for entries in [&mut self.results, &mut self.events] {
            while let Some(first) = entries.first_entry().filter(|first| *first.key() < number) {
                let forgotten = first.remove();
                self.bytes -= forgotten.message.size();
                self.without_snapshots.remove(&forgotten.number);
            }
        }
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    pub fn count(&self) -> u64 {
        (self.results.len() + self.events.len()) as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
