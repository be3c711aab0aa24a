//! Messages in memory, in the order in which they were made.

use std::collections::BTreeMap;
use std::time::Instant;

use bytes::Bytes;

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub topic: String,
    pub payload: Bytes,
}

impl Message {
    pub fn new(topic: String, payload: String) -> Self {
        Self { topic, payload: payload.into_bytes().into_boxed_slice().into() }
    }

    /// With an allowance for what keeping it takes.
    pub fn size(&self) -> usize {
        self.topic.len() + self.payload.len() + 128
    }
}

/// In the order in which they are given up when there is no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Result,
    Event,
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// Rises over both kinds, and across restarts.
    pub number: u64,
    pub kind: Kind,
    pub message: Message,
}

/// When it is full, the oldest results go first, and events last.
pub struct Backlog {
    /// By kind, and then by number.
    entries: [BTreeMap<u64, (Entry, Instant)>; 2],
    next_number: u64,
    bytes: usize,
    limit: usize,
}

impl Backlog {
    pub fn new(next_number: u64, limit: usize) -> Self {
        Self { entries: Default::default(), next_number, bytes: 0, limit }
    }

    /// Returns how many of each kind that pushed out.
    pub fn push(&mut self, kind: Kind, message: Message, now: Instant) -> [u64; 2] {
        self.bytes += message.size();
        self.entries[kind as usize].insert(self.next_number, (Entry { number: self.next_number, kind, message }, now));
        self.next_number += 1;
        let mut dropped = [0; 2];
        while self.bytes > self.limit
            && let Some((_, (oldest, _))) = self.entries.iter_mut().find_map(BTreeMap::pop_first)
        {
            self.bytes -= oldest.message.size();
            dropped[oldest.kind as usize] += 1;
        }
        dropped
    }

    /// The oldest whose number is `from` or more, and when it came.
    pub fn first_from(&self, from: u64) -> Option<&(Entry, Instant)> {
        self.entries
            .iter()
            .filter_map(|entries| entries.range(from..).next())
            .min_by_key(|(number, _)| **number)
            .map(|(_, entry)| entry)
    }

    pub fn all(&self) -> Vec<Entry> {
        let entries = std::iter::successors(self.first_from(0), |(entry, _)| self.first_from(entry.number + 1));
        entries.map(|(entry, _)| entry.clone()).collect()
    }

    pub fn forget_before(&mut self, number: u64) {
        for entries in &mut self.entries {
            while let Some(first) = entries.first_entry().filter(|first| *first.key() < number) {
                self.bytes -= first.remove().0.message.size();
            }
        }
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    pub fn count(&self) -> u64 {
        self.entries.iter().map(|entries| entries.len() as u64).sum()
    }
}
