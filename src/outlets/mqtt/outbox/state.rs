//! What the outbox and its keeper share.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use tokio::sync::Notify;

use super::backlog::{Backlog, Message};

/// Memory holds only what a slow or a full disk has not taken.
pub const MEMORY_LIMIT: usize = 8 << 20;
pub const READ_AHEAD_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, Default, Serialize)]
pub struct OutboxStatus {
    /// In memory and in the spool.
    pub waiting: u64,
    pub spooled: u64,
    pub spool_bytes: u64,
    pub spool_limit_bytes: u64,
    /// For lack of room, or with a damaged spool.
    pub dropped_results: u64,
    pub dropped_events: u64,
    /// Above `message_limit`, or refused by the broker.
    pub dropped_oversized: u64,
    pub spool_error: Option<String>,
}

/// Everything before `spool_end` is in the spool or gone, and everything after it is in `fresh`.
pub struct State {
    pub fresh: Backlog,
    pub spool_end: u64,
    /// Read ahead from the spool, from `cursor` on.
    pub replay: VecDeque<(u64, Message)>,
    /// The next to send on this connection.
    pub cursor: u64,
    /// All before this have been acknowledged. A broker acknowledges in order.
    pub acknowledged: u64,
    /// Counts connections, so that the keeper notices when what it read is for an old one.
    pub connection: u64,
    pub status: OutboxStatus,
    pub is_closing: bool,
}

impl State {
    pub fn wants_replay(&self) -> bool {
        let read_until = self.replay.back().map_or(self.cursor, |(number, _)| number + 1);
        let is_low = || self.replay.iter().map(|(_, message)| message.size()).sum::<usize>() < READ_AHEAD_BYTES;
        self.connection > 0 && read_until < self.spool_end && is_low()
    }

    pub fn count_dropped(&mut self, [results, events]: [u64; 2]) {
        if self.status.dropped_results + self.status.dropped_events == 0 && results + events > 0 {
            tracing::warn!(
                "MQTT: the spool has no room, so the oldest results are being dropped; telemetry counts them"
            );
        }
        self.status.dropped_results += results;
        self.status.dropped_events += events;
    }
}

pub struct Shared {
    pub state: Mutex<State>,
    pub keeper_needed: Condvar,
    /// Wakes the sender.
    pub news: Arc<Notify>,
}
