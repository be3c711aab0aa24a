//! Results and events until the broker has acknowledged them: in memory at first, and in the spool
//! once they have waited for half a second. Only the keeper's thread touches the disk.

mod backlog;
mod keeper;
mod spool;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use tokio::sync::Notify;

use crate::error::{Context, Result};
use backlog::Backlog;
pub use backlog::{Kind, Message};
use keeper::Keeper;

/// Memory holds only what a slow or a full disk has not taken.
const MEMORY_LIMIT: usize = 8 << 20;
const READ_AHEAD_BYTES: usize = 128 << 10;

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
    /// Above `message_limit`.
    pub dropped_oversized: u64,
    pub spool_error: Option<String>,
}

/// Everything before `spool_end` is in the spool or gone, and everything after it is in `fresh`.
struct State {
    fresh: Backlog,
    spool_end: u64,
    /// Read ahead from the spool, from `cursor` on.
    replay: VecDeque<(u64, Message)>,
    /// The next to send on this connection.
    cursor: u64,
    /// All before this have been acknowledged. A broker acknowledges in order.
    acknowledged: u64,
    /// Counts connections, so that the keeper notices when what it read is for an old one.
    connection: u64,
    status: OutboxStatus,
    is_closing: bool,
}

impl State {
    fn wants_replay(&self) -> bool {
        let read_until = self.replay.back().map_or(self.cursor, |(number, _)| number + 1);
        let is_low = || self.replay.iter().map(|(_, message)| message.size()).sum::<usize>() < READ_AHEAD_BYTES;
        self.connection > 0 && read_until < self.spool_end && is_low()
    }

    fn count_dropped(&mut self, [results, events]: [u64; 2]) {
        if self.status.dropped_results + self.status.dropped_events == 0 && results + events > 0 {
            tracing::warn!(
                "MQTT: the spool has no room, so the oldest results are being dropped; telemetry counts them"
            );
        }
        self.status.dropped_results += results;
        self.status.dropped_events += events;
    }
}

struct Shared {
    state: Mutex<State>,
    keeper_needed: Condvar,
    /// Wakes the sender.
    news: Arc<Notify>,
}

pub struct Outbox {
    shared: Arc<Shared>,
    /// Closed when the keeper has ended.
    keeper_ended: Mutex<Option<Receiver<()>>>,
}

impl Outbox {
    fn open(state_dir: &Path, limit: u64, news: Arc<Notify>) -> Result<(Self, Keeper)> {
        let keeper = Keeper::open(&state_dir.join("spool.sqlite"), limit, news)?;
        Ok((Self { shared: keeper.shared.clone(), keeper_ended: Mutex::new(None) }, keeper))
    }

    pub fn start(state_dir: &Path, limit: u64, news: Arc<Notify>) -> Result<Self> {
        let (outbox, keeper) = Self::open(state_dir, limit, news)?;
        let (alive, ended) = sync_channel(0);
        *outbox.keeper_ended.lock() = Some(ended);
        let thread = std::thread::Builder::new().name("spool".into()).spawn(move || {
            keeper.run();
            drop(alive);
        });
        thread.map(|_| outbox).or_fail("cannot start a thread")
    }

    pub fn push(&self, kind: Kind, message: Message) {
        let mut state = self.shared.state.lock();
        let dropped = state.fresh.push(kind, message, Instant::now());
        state.count_dropped(dropped);
        self.shared.news.notify_one();
    }

    /// For a new connection: sending starts again at the first that was not acknowledged.
    pub fn rewind(&self) {
        let state = &mut *self.shared.state.lock();
        (state.cursor, state.connection) = (state.acknowledged, state.connection + 1);
        state.replay.clear();
    }

    /// `None` also while the next is being read from the disk.
    pub fn next(&self) -> Option<(u64, Message)> {
        let mut state = self.shared.state.lock();
        let next = match state.cursor < state.spool_end {
            true => state.replay.pop_front(),
            false => state.fresh.first_from(state.cursor).map(|(entry, _)| (entry.number, entry.message.clone())),
        };
        state.cursor = next.as_ref().map_or(state.cursor, |(number, _)| number + 1);
        if state.wants_replay() {
            self.shared.keeper_needed.notify_one();
        }
        next
    }

    pub fn acknowledge(&self, number: u64) {
        let mut state = self.shared.state.lock();
        state.acknowledged = number + 1;
        state.fresh.forget_before(number + 1);
    }

    pub fn count_oversized(&self, bytes: usize) {
        let dropped = &mut self.shared.state.lock().status.dropped_oversized;
        *dropped += 1;
        if *dropped == 1 {
            tracing::warn!(
                "MQTT: a message of {bytes} bytes is above `message_limit`. Such ones are dropped; telemetry counts them"
            );
        }
    }

    pub fn is_all_sent(&self) -> bool {
        let state = self.shared.state.lock();
        state.cursor >= state.spool_end && state.fresh.first_from(state.cursor).is_none()
    }

    pub fn status(&self) -> OutboxStatus {
        let state = self.shared.state.lock();
        OutboxStatus { waiting: state.fresh.count() + state.status.spooled, ..state.status.clone() }
    }

    /// Puts all that is left in the spool, unless the disk takes too long.
    pub fn finish(&self) {
        self.shared.state.lock().is_closing = true;
        self.shared.keeper_needed.notify_one();
        self.keeper_ended.lock().take().and_then(|ended| ended.recv_timeout(Duration::from_millis(600)).ok());
        let OutboxStatus { waiting, spooled, dropped_results, dropped_events, .. } = self.status();
        if spooled > 0 {
            tracing::info!("MQTT: {spooled} results and events wait in the spool for the next start");
        }
        let lost = waiting - spooled + dropped_results + dropped_events;
        if lost > 0 {
            tracing::warn!("MQTT: {lost} results and events were neither delivered nor kept");
        }
    }
}
