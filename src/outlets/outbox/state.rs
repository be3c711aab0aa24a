//! What the outbox and its spooler share.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use tokio::sync::Notify;

use super::backlog::Backlog;
use super::message::{ByKind, Dropped, Kind, Message};

/// Memory holds only what a slow or a full disk has not taken.
pub const MAX_BACKLOG_BYTES: usize = 8 << 20;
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
/// every later one is in the backlog.
#[derive(Default)]
pub struct Queue {
    pub spool_end: u64,
    /// These have been read from the spool, and are next to be sent. Each has its number.
    pub read_ahead: VecDeque<(u64, Message)>,
    /// This is the number from which messages are taken after those.
    pub cursor: u64,
    /// These have been acknowledged, and may still be in the spool.
    pub acknowledged: BTreeSet<u64>,
}

impl Queue {
    pub fn has_unread(&self) -> bool {
        self.cursor < self.spool_end
    }

    pub fn rewind_to(&mut self, number: u64) {
        let next = self.read_ahead.front().map_or(self.cursor, |(next, _)| *next);
        self.cursor = next.min(number);
        self.read_ahead.clear();
    }
}

pub struct State {
    /// The outlet's name, for the log.
    pub outlet: &'static str,
    pub backlog: Backlog,
    pub queues: ByKind<Queue>,
    /// No message from this number on has been given to the spool.
    pub stored_before: u64,
    /// Rewinds are counted, so that the spooler notices when what it has read is no longer next.
    pub rewinds: u64,
    pub max_age: Option<Duration>,
    pub status: OutboxStatus,
    pub is_closing: bool,
}

impl State {
    pub fn needs_read_ahead(&self, kind: Kind) -> bool {
        let queue = &self.queues[kind];
        let bytes = || queue.read_ahead.iter().map(|(_, message)| message.size()).sum::<usize>();
        let has_sender = self.rewinds > 0;
        has_sender && queue.has_unread() && queue.read_ahead.len() < FEW_READ_AHEAD && bytes() < READ_AHEAD_BYTES
    }

    pub fn needs_any_read_ahead(&self) -> bool {
        Kind::ALL.into_iter().any(|kind| self.needs_read_ahead(kind))
    }

    /// A backlog this large is spooled at once, and a recording waits for that.
    pub fn is_crowded(&self) -> bool {
        self.backlog.bytes() > MAX_BACKLOG_BYTES / 4
    }

    pub fn count_dropped(&mut self, dropped: Dropped) {
        self.status.dropped_results += dropped.messages.results;
        self.status.dropped_events += dropped.messages.events;
        self.status.dropped_snapshots += dropped.snapshots;
    }

    pub fn count_dropped_for_room(&mut self, dropped: Dropped) {
        let outlet = self.outlet;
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
    pub backlog_shrunk: Condvar,
}
