//! What the outbox and its spooler share.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use tokio::sync::Notify;

use super::backlog::{Backlog, Dropped, Message};

/// Memory holds only what a slow or a full disk has not taken.
pub const MAX_BACKLOG_BYTES: usize = 8 << 20;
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
    /// These were above `message_limit`, or the receiver refused them.
    pub dropped_oversized: u64,
    pub spool_error: Option<String>,
}

/// Every message before `spool_end` is in the spool or gone, and every later one is in `backlog`.
pub struct State {
    /// The outlet's name, for the log.
    pub outlet: &'static str,
    pub backlog: Backlog,
    pub spool_end: u64,
    /// The spool's messages from `cursor` on, each with its number.
    pub read_ahead: VecDeque<(u64, Message)>,
    /// The number of the next message to send on this connection.
    pub cursor: u64,
    /// All messages before this number have been acknowledged.
    pub acknowledged: u64,
    /// Connections are counted, so that the spooler notices when what it has read is for an old one.
    pub connection: u64,
    pub status: OutboxStatus,
    pub is_closing: bool,
}

impl State {
    /// Returns the number from which the spool is to be read next.
    pub fn read_ahead_end(&self) -> u64 {
        self.read_ahead.back().map_or(self.cursor, |(number, _)| number + 1)
    }

    pub fn needs_read_ahead(&self) -> bool {
        let is_low = || self.read_ahead.iter().map(|(_, message)| message.size()).sum::<usize>() < READ_AHEAD_BYTES;
        self.connection > 0 && self.read_ahead_end() < self.spool_end && is_low()
    }

    /// A backlog this large is spooled at once, and a recording waits for that.
    pub fn is_crowded(&self) -> bool {
        self.backlog.bytes() > MAX_BACKLOG_BYTES / 4
    }

    pub fn count_dropped(&mut self, Dropped { results, events }: Dropped) {
        if self.status.dropped_results + self.status.dropped_events == 0 && results + events > 0 {
            tracing::warn!(
                "{}: the spool has no room, so the oldest results are being dropped; telemetry counts them",
                self.outlet
            );
        }
        self.status.dropped_results += results;
        self.status.dropped_events += events;
    }
}

pub struct Shared {
    pub state: Mutex<State>,
    pub spooler_needed: Condvar,
    pub sender_needed: Notify,
    /// This is also notified when the spool has failed.
    pub backlog_shrunk: Condvar,
}
