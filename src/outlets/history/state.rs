//! What the writer shares with the threads that make events: the queue, and the status.

use std::time::Instant;

use super::HistorySettings;
use super::losses::Losses;
use super::moment::Moment;
use super::record::Record;
use super::store::MAX_BATCH_BYTES;
use super::today::Today;
use super::unsaved::UnsavedSums;
use super::whole_since::WholeSince;
use crate::outlets::outbox::SpoolSettings;
use crate::util::queue::BoundedQueue;
use crate::util::state_folder::REPLACEMENT_SHOWN_FOR;

/// Beyond this the oldest snapshots are given up, and then the oldest events.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// This is the `snapshot_error` of an event whose snapshot was given up.
const TOO_SLOW: &str = "the history could not store it in time";

#[derive(Clone, Default)]
pub struct Wanted {
    /// `None` keeps the last few events in memory.
    pub settings: Option<HistorySettings>,
    pub spools: Vec<SpoolSettings>,
}

/// How the store stood after the writer's last pass.
#[derive(Default)]
pub struct Health {
    pub used_bytes: u64,
    pub whole_since: WholeSince,
    pub is_migrating: bool,
    /// Why it cannot store, or gives things up before its limits ask for that.
    pub error: Option<String>,
    /// It works, but someone should act.
    pub warning: Option<String>,
}

pub struct Replacement {
    pub at: Instant,
    pub text: String,
}

pub struct State {
    pub wanted: Wanted,
    pub wanted_since: Instant,
    pub queue: BoundedQueue<Record>,
    /// How many events the writer has taken from the queue and not stored yet, and when the first was queued.
    pub batch_length: usize,
    pub batch_queued_at: Option<Instant>,
    pub unsaved: UnsavedSums,
    /// This has the queued events in it too. It is `None` until the history has been read.
    pub today: Option<Today>,
    /// Without `[history]`, nothing is known from before this time.
    pub in_memory_since: Option<Moment>,
    pub losses: Losses,
    /// This spares each new event a search through a full queue that has none.
    may_hold_snapshots: bool,
    has_warned_of_snapshots: bool,
    pub health: Health,
    /// How often the file has been replaced, and the last time.
    pub replaced: u64,
    pub replacement: Option<Replacement>,
    /// The last attempt to store has failed. An `error` alone may only say that old events go early.
    pub is_failing: bool,
    /// The writer is not to wait for the end of its interval.
    pub is_urgent: bool,
    /// This is set when the history is closed.
    pub deadline: Option<Instant>,
}

impl State {
    pub fn new() -> Self {
        Self {
            wanted: Wanted::default(),
            wanted_since: Instant::now(),
            queue: BoundedQueue::new(MAX_QUEUED_BYTES),
            batch_length: 0,
            batch_queued_at: None,
            unsaved: UnsavedSums::default(),
            today: None,
            in_memory_since: None,
            losses: Losses::default(),
            may_hold_snapshots: false,
            has_warned_of_snapshots: false,
            health: Health::default(),
            replaced: 0,
            replacement: None,
            is_failing: false,
            is_urgent: false,
            deadline: None,
        }
    }

    pub fn push(&mut self, mut record: Record) {
        if let Some(today) = &mut self.today {
            today.add_record(&record);
        }
        if !self.queue.has_room_for(record.bytes() as usize) {
            self.drop_snapshots_to(MAX_QUEUED_BYTES.saturating_sub(record.bytes() as usize));
        }
        if !self.queue.has_room_for(record.bytes() as usize) {
            self.losses.dropped_snapshots += record.drop_snapshot(TOO_SLOW);
        }
        let size = record.bytes() as usize;
        while !self.queue.has_room_for(size) {
            let Some(mut dropped) = self.queue.pop() else { break };
            self.unsaved.take_from(&mut dropped);
            self.unsaved.note_missing(dropped.unset_clock.as_ref(), WholeSince::after_event(dropped.time));
            self.losses.dropped_events += 1;
        }
        self.may_hold_snapshots |= record.snapshot.is_some();
        self.queue.push(record, size);
    }

    /// Gives up the oldest snapshots, until no more than that many bytes are queued.
    pub fn drop_snapshots_to(&mut self, bytes: usize) {
        if !self.may_hold_snapshots {
            return;
        }
        let mut count = 0;
        self.queue.shrink_to(bytes, |record| {
            count += record.drop_snapshot(TOO_SLOW);
            record.bytes() as usize
        });
        self.may_hold_snapshots = self.queue.size() <= bytes;
        self.losses.dropped_snapshots += count;
        if count > 0 && !self.has_warned_of_snapshots {
            tracing::warn!("the disk does not keep up with the history, so events are kept without their snapshots");
            self.has_warned_of_snapshots = true;
        }
    }

    /// Lets the sums of the queued events go ahead of them.
    pub fn take_queued_sums(&mut self) {
        // No record gets smaller, so each is offered.
        self.queue.shrink_to(0, |record| {
            self.unsaved.take_from(record);
            record.bytes() as usize
        });
    }

    pub fn has_full_batch(&self) -> bool {
        self.queue.size() as u64 > MAX_BATCH_BYTES
    }

    pub fn unstored(&self) -> usize {
        self.batch_length + self.queue.len()
    }

    /// Returns when the oldest event that is not stored yet was queued.
    pub fn oldest_unstored(&self) -> Option<Instant> {
        self.batch_queued_at.or(self.queue.oldest().map(|record| record.queued_at))
    }

    /// Returns all that a person should know of, as one text.
    pub fn problems(&self) -> Option<String> {
        let replacement = self.replacement.as_ref().filter(|last| last.at.elapsed() < REPLACEMENT_SHOWN_FOR);
        let problems = [self.health.error.as_ref(), replacement.map(|last| &last.text), self.health.warning.as_ref()];
        problems.into_iter().flatten().cloned().reduce(|first, next| format!("{first}. {next}"))
    }
}
