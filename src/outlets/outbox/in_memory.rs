//! The messages that are in memory, in the order in which they were made.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::message::{ByKind, Dropped, Kind, Message, MessageId};

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: MessageId,
    pub message: Message,
    pub queued_at: Instant,
}

/// When it is full it gives up the oldest results, then snapshots, and events last.
pub struct InMemory {
    /// These are by number.
    entries: ByKind<BTreeMap<u64, Entry>>,
    /// The numbers of the events that have a snapshot.
    with_snapshots: BTreeSet<u64>,
    next_number: u64,
    bytes: usize,
    max_bytes: usize,
}

impl InMemory {
    pub fn new(next_number: u64, max_bytes: usize) -> Self {
        Self { entries: ByKind::default(), with_snapshots: BTreeSet::new(), next_number, bytes: 0, max_bytes }
    }

    pub fn push(&mut self, kind: Kind, message: Message, has_snapshot: bool, now: Instant) -> Dropped {
        let number = self.next_number;
        self.next_number += 1;
        self.bytes += message.size();
        self.entries[kind].insert(number, Entry { id: MessageId { kind, number }, message, queued_at: now });
        if has_snapshot {
            self.with_snapshots.insert(number);
        }
        self.make_room()
    }

    fn make_room(&mut self) -> Dropped {
        let mut dropped = Dropped::default();
        while self.bytes > self.max_bytes {
            if let Some((_, result)) = self.entries.results.pop_first() {
                self.bytes -= result.message.size();
                dropped.messages.results += 1;
            } else if let Some(number) = self.with_snapshots.pop_first() {
                let Some(Entry { message, .. }) = self.entries.events.get_mut(&number) else { continue };
                let Some(shorter) = message.without_snapshot("the spool could not keep up") else { continue };
                self.bytes = self.bytes - message.size() + shorter.size();
                *message = shorter;
                dropped.snapshots += 1;
            } else if let Some((_, event)) = self.entries.events.pop_first() {
                self.bytes -= event.message.size();
                dropped.messages.events += 1;
            }
        }
        dropped
    }

    /// Returns the oldest entry of that kind whose number is `from` or more.
    pub fn first_from(&self, kind: Kind, from: u64) -> Option<&Entry> {
        self.entries[kind].range(from..).next().map(|(_, entry)| entry)
    }

    pub fn oldest(&self) -> Option<&Entry> {
        Kind::ALL.into_iter().filter_map(|kind| self.first_from(kind, 0)).min_by_key(|entry| entry.id.number)
    }

    /// The oldest is first.
    pub fn all(&self) -> Vec<Entry> {
        let mut all: Vec<Entry> = Kind::ALL.into_iter().flat_map(|kind| self.entries[kind].values()).cloned().collect();
        all.sort_by_key(|entry| entry.id.number);
        all
    }

    pub fn forget(&mut self, id: MessageId) {
        if let Some(forgotten) = self.entries[id.kind].remove(&id.number) {
            self.bytes -= forgotten.message.size();
            self.with_snapshots.remove(&id.number);
        }
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    pub fn count(&self) -> u64 {
        (self.entries.results.len() + self.entries.events.len()) as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
