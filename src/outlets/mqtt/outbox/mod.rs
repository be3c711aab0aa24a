//! Results and events until the broker has acknowledged them: in memory at first, and in the spool
//! once they have waited for most of a second. Only the keeper's thread touches the disk.

mod backlog;
mod keeper;
mod spool;
mod state;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::error::Result;
use crate::util::supervisor::Supervisor;
pub use backlog::{Kind, Message};
use keeper::Keeper;
pub use state::OutboxStatus;
use state::Shared;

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

    pub fn start(state_dir: &Path, limit: u64, news: Arc<Notify>, supervisor: &Supervisor) -> Result<Self> {
        let (outbox, keeper) = Self::open(state_dir, limit, news)?;
        let (alive, ended) = sync_channel(0);
        *outbox.keeper_ended.lock() = Some(ended);
        supervisor.spawn("spool", move || {
            keeper.run();
            drop(alive);
            Ok(())
        })?;
        Ok(outbox)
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

    pub fn count_oversized(&self, messages: u64) {
        if messages == 0 {
            return;
        }
        let dropped = &mut self.shared.state.lock().status.dropped_oversized;
        if *dropped == 0 {
            tracing::warn!(
                "MQTT: a message is above `message_limit`, or the broker refuses it. Such ones are dropped; telemetry counts them"
            );
        }
        *dropped += messages;
    }

    /// Rises by one with each message.
    pub fn count_made(&self) -> u64 {
        self.shared.state.lock().fresh.next_number()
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
        if let Some(ended) = self.keeper_ended.lock().take() {
            ended.recv_timeout(Duration::from_millis(600)).ok();
        }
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
