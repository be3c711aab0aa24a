//! What the outbox and its spooler share.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use tokio::sync::Notify;

use super::in_memory::InMemory;
use super::message::{ByKind, Dropped, Kind, Message, MessageId};

/// Memory holds only what a slow or a full disk has not taken.
pub const MAX_MEMORY_BYTES: usize = 8 << 20;
/// The spool is read again when fewer messages than this are left from the last reading, and they are small.
const FEW_READ_AHEAD: usize = 128;
const READ_AHEAD_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, Default, Serialize)]
pub struct OutboxStatus {
    /// The messages in memory and those in the spool.
    pub waiting: u64,
    pub spooled: u64,
    pub spool_bytes: u64,
    pub spool_limit_bytes: u64,
    /// These were dropped for lack of room, or were in a spool that got damaged.
    pub dropped_results: u64,
    pub dropped_events: u64,
    /// These were too large for the receiver.
    pub dropped_oversized: u64,
    /// The events of these were kept.
    pub dropped_snapshots: u64,
    /// Why the spool does not work, or else that its file has lately been replaced.
    pub spool_error: Option<String>,
    #[serde(skip)]
    pub is_spool_failing: bool,
    #[serde(skip)]
    pub spools_replaced: u64,
}

/// The messages of one kind, which are sent in their order. Every one before `spool_end` is in the spool or gone, and
/// every later one is in memory.
#[derive(Default)]
pub struct Queue {
    pub spool_end: u64,
    /// These have been read from the spool, and are next to be sent. Each has its number.
    pub read_ahead: VecDeque<(u64, Message)>,
    /// This is the number from which messages are taken after those.
    pub cursor: u64,
    /// These have been acknowledged, and may still be in the spool.
    pub acknowledged: BTreeSet<u64>,
    /// These had been read when the spool dropped them for room, so they are lost only if they are not sent now.
    pub read_and_dropped: BTreeSet<u64>,
}

impl Queue {
    pub fn has_unread(&self) -> bool {
        self.cursor < self.spool_end
    }

    /// The spool has dropped all before `first_kept`. Returns how many of those have been sent, or are about to be.
    pub fn note_dropped_before(&mut self, first_kept: u64) -> u64 {
        let kept = self.acknowledged.split_off(&first_kept);
        let sent = std::mem::replace(&mut self.acknowledged, kept).len();
        let known = self.read_and_dropped.len();
        let read = self.read_ahead.iter().map(|(number, _)| *number);
        self.read_and_dropped.extend(read.take_while(|number| *number < first_kept));
        (sent + self.read_and_dropped.len() - known) as u64
    }
}

pub struct State {
    /// The outlet's name, for the log.
    pub outlet: Arc<str>,
    pub in_memory: InMemory,
    pub queues: ByKind<Queue>,
    /// No message from this number on has been given to the spool.
    pub stored_before: u64,
    /// Rewinds are counted, so that the spooler notices when what it has read is no longer next.
    pub rewinds: u64,
    pub has_sender: bool,
    pub max_age: Option<Duration>,
    pub status: OutboxStatus,
    pub is_closing: bool,
}

impl State {
    pub fn needs_read_ahead(&self, kind: Kind) -> bool {
        let queue = &self.queues[kind];
        let bytes = || queue.read_ahead.iter().map(|(_, message)| message.size()).sum::<usize>();
        self.has_sender && queue.has_unread() && queue.read_ahead.len() < FEW_READ_AHEAD && bytes() < READ_AHEAD_BYTES
    }

    pub fn needs_any_read_ahead(&self) -> bool {
        Kind::ALL.into_iter().any(|kind| self.needs_read_ahead(kind))
    }

    /// This much in memory is spooled at once, and a recording waits for that.
    pub fn is_crowded(&self) -> bool {
        self.in_memory.bytes() > MAX_MEMORY_BYTES / 4
    }

    pub fn rewind_to(&mut self, id: MessageId) {
        self.rewinds += 1;
        let queue = &mut self.queues[id.kind];
        let next = queue.read_ahead.front().map_or(queue.cursor, |(next, _)| *next);
        queue.cursor = next.min(id.number);
        queue.read_ahead.clear();
        let mut dropped = Dropped::default();
        dropped.messages[id.kind] = std::mem::take(&mut queue.read_and_dropped).len() as u64;
        self.count_dropped_for_room(dropped);
    }

    /// Memory is about to give something up.
    pub fn is_nearly_full(&self) -> bool {
        self.in_memory.bytes() > MAX_MEMORY_BYTES / 4 * 3
    }

    pub fn count_dropped(&mut self, dropped: Dropped) {
        self.status.dropped_results += dropped.messages.results;
        self.status.dropped_events += dropped.messages.events;
        self.status.dropped_snapshots += dropped.snapshots;
    }

    pub fn count_dropped_for_room(&mut self, dropped: Dropped) {
        let outlet = &self.outlet;
        if self.status.dropped_results == 0 && dropped.messages.results > 0 {
            tracing::warn!(
                "{outlet}: the spool has no room, so the oldest results are being dropped; telemetry counts them"
            );
        }
        if self.status.dropped_snapshots == 0 && dropped.snapshots > 0 {
            tracing::warn!("{outlet}: the spool has no room, so the oldest events are losing their snapshots");
        }
        if self.status.dropped_events == 0 && dropped.messages.events > 0 {
            tracing::warn!(
                "{outlet}: the spool has no room, so the oldest events are being dropped; telemetry counts them"
            );
        }
        self.count_dropped(dropped);
    }
}

pub struct Shared {
    pub state: Mutex<State>,
    pub spooler_needed: Condvar,
    pub sender_needed: Notify,
    /// This is also notified when the spool has failed.
    pub memory_freed: Condvar,
}
