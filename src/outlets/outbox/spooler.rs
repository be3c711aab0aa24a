//! The thread that writes messages to the spool, reads them back, and deletes those that have been acknowledged.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::SpoolSettings;
use super::backlog::{Backlog, Dropped};
use super::spool::{FORMAT, Spool};
use super::state::{MAX_BACKLOG_BYTES, OutboxStatus, Shared, State};
use crate::error::{Result, refuse};
use crate::util::sqlite::{PAGE_BYTES, is_damage};

/// Once one message has waited this long, all that wait are stored together. So a link with a shorter
/// round trip writes nothing, an outage writes about once a second, and a crash loses less than a second.
const STORE_DELAY: Duration = Duration::from_millis(850);
/// What has been acknowledged is deleted this often while a backlog drains.
const DELETE_INTERVAL: Duration = Duration::from_millis(500);
/// On a link so long that every message is stored, deleting as often would triple the writes.
const DELETE_FEW_INTERVAL: Duration = Duration::from_secs(10);
const FEW: u64 = 1000;
const STORE_BACKOFF: Duration = Duration::from_secs(2);
/// Any other step that has failed is tried again after this long.
const BACKOFF: Duration = Duration::from_millis(50);

pub struct Spooler {
    pub shared: Arc<Shared>,
    path: PathBuf,
    limit_bytes: u64,
    /// `None` while the disk has no room to make one.
    spool: Option<Spool>,
    /// The spool has no message before this number.
    deleted_before: u64,
    deleted_at: Instant,
    /// When the last store began, or after one that failed, when the next may begin.
    store_from: Instant,
}

impl Spooler {
    pub fn open(state_dir: &Path, settings: &SpoolSettings) -> Result<Self> {
        let SpoolSettings { outlet, limit_bytes, .. } = *settings;
        let path = state_dir.join(&settings.file_name);
        let mut opened = Spool::open(&path, limit_bytes);
        if let Some(damage) = opened.as_ref().err().filter(|error| is_damage(error)) {
            FORMAT.set_aside(&path, &damage.to_string())?;
            opened = Spool::open(&path, limit_bytes);
        }
        let may_hold_messages = path.metadata().is_ok_and(|file| file.len() > 2 * PAGE_BYTES);
        let spool = match opened {
            Err(error) if may_hold_messages => refuse!(
                "cannot open the spool {}: {error}. Check that it belongs to this user, or move it away",
                path.display()
            ),
            opened => opened.ok(),
        };
        let end = spool.as_ref().map_or(1, |spool| spool.end);
        let spooled = spool.as_ref().map_or(0, |spool| spool.count);
        if spooled > 0 {
            tracing::info!("{outlet}: {spooled} results and events wait in the spool from before");
        }
        let spool_bytes = spool.as_ref().map_or(0, Spool::used_bytes);
        let state = State {
            outlet,
            backlog: Backlog::new(end, MAX_BACKLOG_BYTES),
            spool_end: if spooled > 0 { end } else { 0 },
            read_ahead: Default::default(),
            cursor: 0,
            acknowledged: 0,
            connection: 0,
            status: OutboxStatus { spooled, spool_bytes, spool_limit_bytes: limit_bytes, ..OutboxStatus::default() },
            is_closing: false,
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            spooler_needed: Condvar::new(),
            sender_needed: Notify::new(),
            backlog_shrunk: Condvar::new(),
        });
        let now = Instant::now();
        Ok(Self { shared, path, limit_bytes, spool, deleted_before: 0, deleted_at: now, store_from: now })
    }

    pub fn run(mut self) {
        let shared = self.shared.clone();
        loop {
            let mut state = shared.state.lock();
            if !state.is_closing && !state.needs_read_ahead() {
                let next_look = Instant::now() + DELETE_INTERVAL;
                let due = self.store_due(&state).map_or(next_look, |due| due.min(next_look));
                shared.spooler_needed.wait_until(&mut state, due);
            }
            if state.is_closing {
                drop(state);
                return self.finish();
            }
            drop(state);
            if !self.pass(Instant::now()) {
                shared.spooler_needed.wait_while_for(&mut shared.state.lock(), |state| !state.is_closing, BACKOFF);
            }
        }
    }

    /// Does what is due. Returns whether the disk worked.
    pub fn pass(&mut self, now: Instant) -> bool {
        // Each step is tried even if one before it fails, since reading is what empties a full disk.
        let limited = self.apply_limit();
        let deleted = if self.is_delete_due(now) { self.delete_acknowledged(now) } else { Ok(()) };
        let is_store_due = self.store_due(&self.shared.state.lock()).is_some_and(|due| now >= due);
        let stored = if is_store_due { self.store(now) } else { Ok(()) };
        let read = self.read_ahead();
        self.report(limited.and(deleted).and(stored).and(read))
    }

    /// Storing comes first, since a message that is not deleted in time is only sent twice. If storing fails, then
    /// deleting, or replacing a damaged file, may let a second attempt work.
    fn finish(&mut self) {
        let now = Instant::now();
        for step in [Self::store, Self::delete_acknowledged, Self::store] {
            let outcome = step(self, now);
            self.report(outcome);
        }
    }

    /// Updates the status, and sets a damaged file aside. Returns whether the outcome was good.
    fn report(&mut self, outcome: rusqlite::Result<()>) -> bool {
        let mut lost = 0;
        if let Some(damage) = outcome.as_ref().err().filter(|error| is_damage(error))
            && self.spool.is_some()
        {
            lost = self.spool.take().map_or(0, |spool| spool.count);
            if let Err(error) = FORMAT.set_aside(&self.path, &damage.to_string()) {
                tracing::warn!("{error}");
            }
        }
        let spool_bytes = self.spool.as_ref().map_or(0, Spool::used_bytes);
        let mut state = self.shared.state.lock();
        state.status.spooled = self.spool.as_ref().map_or(0, |spool| spool.count);
        state.status.spool_bytes = spool_bytes;
        state.status.dropped_results += lost;
        let Err(error) = outcome else { return true };
        if state.status.spool_error.is_none() {
            tracing::warn!(
                "{}: the spool {} does not work: {error}. Messages wait in memory until it does",
                state.outlet,
                self.path.display()
            );
        }
        state.status.spool_error = Some(error.to_string());
        self.shared.backlog_shrunk.notify_all();
        false
    }

    fn apply_limit(&mut self) -> rusqlite::Result<()> {
        let wanted = self.shared.state.lock().status.spool_limit_bytes;
        if wanted != self.limit_bytes {
            self.spool.as_ref().map_or(Ok(()), |spool| spool.set_limit(wanted))?;
            self.limit_bytes = wanted;
        }
        Ok(())
    }

    fn is_delete_due(&self, now: Instant) -> bool {
        // After a store that failed, `store_from` is still to come, and deleting is what makes room.
        let is_still_storing = (self.store_from..self.store_from + 2 * STORE_DELAY).contains(&now);
        let has_few = self.spool.as_ref().is_some_and(|spool| spool.count < FEW);
        let interval = if is_still_storing && has_few { DELETE_FEW_INTERVAL } else { DELETE_INTERVAL };
        now >= self.deleted_at + interval
    }

    fn delete_acknowledged(&mut self, now: Instant) -> rusqlite::Result<()> {
        let acknowledged = self.shared.state.lock().acknowledged;
        let Some(spool) = self.spool.as_mut().filter(|spool| spool.count > 0) else { return Ok(()) };
        if acknowledged > self.deleted_before {
            self.deleted_at = now;
            spool.delete_before(acknowledged)?;
            self.deleted_before = acknowledged;
        }
        Ok(())
    }

    /// Returns when the backlog is to be stored, or `None` if it is empty.
    fn store_due(&self, state: &State) -> Option<Instant> {
        let delay = if state.is_crowded() { Duration::ZERO } else { STORE_DELAY };
        Some((state.backlog.oldest()?.queued_at + delay).max(self.store_from))
    }

    fn store(&mut self, now: Instant) -> rusqlite::Result<()> {
        let entries = self.shared.state.lock().backlog.all();
        if entries.is_empty() {
            return Ok(());
        }
        self.store_from = now + STORE_BACKOFF;
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert(Spool::open(&self.path, self.limit_bytes)?),
        };
        let mut dropped = Dropped::default();
        let stored = spool.store(entries, &mut dropped);
        let mut state = self.shared.state.lock();
        state.count_dropped(dropped);
        stored?;
        self.store_from = now;
        // Some may have been acknowledged while they were being written.
        self.deleted_before = 0;
        state.spool_end = spool.end;
        state.status.spooled = spool.count;
        state.status.spool_error = None;
        state.backlog.forget_before(spool.end);
        self.shared.backlog_shrunk.notify_all();
        Ok(())
    }

    fn read_ahead(&mut self) -> rusqlite::Result<()> {
        let state = self.shared.state.lock();
        if !state.needs_read_ahead() {
            return Ok(());
        }
        let from = state.read_ahead_end();
        let connection = state.connection;
        drop(state);
        let messages = self.spool.as_ref().map_or(Ok(Vec::new()), |spool| spool.read(from))?;
        let mut state = self.shared.state.lock();
        if state.connection == connection {
            if messages.is_empty() {
                // The rest were dropped, so the spool ends sooner than was thought.
                state.spool_end = from;
            }
            state.read_ahead.extend(messages);
        }
        self.shared.sender_needed.notify_one();
        Ok(())
    }
}
