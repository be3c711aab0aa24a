//! Moves messages into the spool, out of it, and off it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::backlog::Backlog;
use super::spool::{Spool, is_damage, journal_of};
use super::state::{MEMORY_LIMIT, OutboxStatus, Shared, State};
use crate::error::{Result, refuse};
use crate::util::state_file::set_aside;

/// Once one message has waited this long, all that wait are stored together. So a link with a shorter
/// round trip writes nothing, an outage writes about once a second, and a crash loses less than a second.
const TIMEOUT: Duration = Duration::from_millis(850);
/// What has been acknowledged is deleted this often while a backlog drains.
const FORGET_EVERY: Duration = Duration::from_millis(500);
/// On a link so long that every message is stored, deleting as often would triple the writes.
const FORGET_FEW_EVERY: Duration = Duration::from_secs(10);
const FEW: u64 = 1000;
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Keeper {
    pub shared: Arc<Shared>,
    path: PathBuf,
    limit: u64,
    /// `None` while there is no room to make one.
    spool: Option<Spool>,
    forgotten: u64,
    forgot_at: Instant,
    store_from: Instant,
}

fn put_away(path: &Path, cause: &rusqlite::Error) -> Result<()> {
    let aside = set_aside(path, &format!("{cause}. A new spool takes its place"))?;
    std::fs::rename(journal_of(path), journal_of(&aside)).ok();
    Ok(())
}

impl Keeper {
    pub fn open(path: &Path, limit: u64, news: Arc<Notify>) -> Result<Self> {
        let mut opened = Spool::open(path, limit);
        if let Some(damage) = opened.as_ref().err().filter(|error| is_damage(error)) {
            put_away(path, damage)?;
            opened = Spool::open(path, limit);
        }
        let spool = match opened {
            Err(error) if path.metadata().is_ok_and(|file| file.len() > 2 * 4096) => {
                refuse!(
                    "cannot open the spool {}: {error}. Check that it belongs to this user, or move it away",
                    path.display()
                )
            }
            opened => opened.ok(),
        };
        let (end, spooled) = spool.as_ref().map_or((1, 0), |spool| (spool.end, spool.count));
        if spooled > 0 {
            tracing::info!("MQTT: {spooled} results and events wait in the spool from before");
        }
        let spool_bytes = spool.as_ref().and_then(|spool| spool.bytes().ok()).unwrap_or(0);
        let state = State {
            fresh: Backlog::new(end, MEMORY_LIMIT),
            spool_end: if spooled > 0 { end } else { 0 },
            replay: Default::default(),
            cursor: 0,
            acknowledged: 0,
            connection: 0,
            status: OutboxStatus { spooled, spool_bytes, spool_limit_bytes: limit, ..OutboxStatus::default() },
            is_closing: false,
        };
        let (shared, now) = (Shared { state: Mutex::new(state), keeper_needed: Condvar::new(), news }, Instant::now());
        Ok(Self {
            shared: Arc::new(shared),
            path: path.into(),
            limit,
            spool,
            forgotten: 0,
            forgot_at: now,
            store_from: now,
        })
    }

    pub fn run(mut self) {
        let shared = self.shared.clone();
        loop {
            let mut state = shared.state.lock();
            let is_last = state.is_closing;
            if !is_last && !state.wants_replay() {
                let oldest = state.fresh.first_from(0).map_or(Instant::now(), |(_, came)| *came);
                shared
                    .keeper_needed
                    .wait_until(&mut state, (oldest + TIMEOUT).max(self.store_from).min(Instant::now() + FORGET_EVERY));
            }
            drop(state);
            if !self.pass(Instant::now(), is_last) && !is_last {
                std::thread::sleep(Duration::from_millis(50));
            }
            if is_last {
                return;
            }
        }
    }

    /// Does what is due, or with `is_last` all that is left. Returns whether the disk worked.
    pub fn pass(&mut self, now: Instant, is_last: bool) -> bool {
        // Each is tried even if one before it fails: reading is what empties a full disk.
        let outcome = [self.forget(now, is_last), self.store(now, is_last), self.read_ahead()]
            .into_iter()
            .collect::<Result<(), _>>();
        let lost = outcome.as_ref().err().filter(|error| is_damage(error)).and_then(|damage| {
            let lost = self.spool.take()?.count;
            put_away(&self.path, damage).inspect_err(|error| tracing::warn!("{error}")).ok();
            Some(lost)
        });
        let (spooled, spool_bytes) =
            self.spool.as_ref().map_or((0, 0), |spool| (spool.count, spool.bytes().unwrap_or(0)));
        let status = &mut self.shared.state.lock().status;
        (status.spooled, status.spool_bytes) = (spooled, spool_bytes);
        status.dropped_results += lost.unwrap_or(0);
        if let Err(error) = &outcome
            && status.spool_error.replace(error.to_string()).is_none()
        {
            tracing::warn!(
                "MQTT: the spool {} does not work: {error}. Messages wait in memory until it does",
                self.path.display()
            );
        }
        outcome.is_ok()
    }

    fn forget(&mut self, now: Instant, is_last: bool) -> rusqlite::Result<()> {
        let acknowledged = self.shared.state.lock().acknowledged;
        let Some(spool) = self.spool.as_mut().filter(|spool| spool.count > 0) else { return Ok(()) };
        // After a store that failed, `store_from` is still to come, and deleting is what makes room.
        let is_still_storing = (self.store_from..self.store_from + 2 * TIMEOUT).contains(&now);
        let pause = if is_still_storing && spool.count < FEW { FORGET_FEW_EVERY } else { FORGET_EVERY };
        if acknowledged > self.forgotten && (is_last || now >= self.forgot_at + pause) {
            self.forgot_at = now;
            spool.forget_before(acknowledged)?;
            self.forgotten = acknowledged;
        }
        Ok(())
    }

    fn store(&mut self, now: Instant, is_last: bool) -> rusqlite::Result<()> {
        let state = self.shared.state.lock();
        let is_due = |came: Instant| is_last || now >= (came + TIMEOUT).max(self.store_from);
        if !state.fresh.first_from(0).is_some_and(|(_, came)| is_due(*came)) {
            return Ok(());
        }
        let entries = state.fresh.all();
        drop(state);
        self.store_from = now + RETRY_AFTER;
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert(Spool::open(&self.path, self.limit)?),
        };
        let mut dropped = [0; 2];
        let stored = spool.store(entries, &mut dropped);
        let mut state = self.shared.state.lock();
        state.count_dropped(dropped);
        stored?;
        // Some may have been acknowledged while they were being written.
        (self.store_from, self.forgotten) = (now, 0);
        (state.spool_end, state.status.spooled, state.status.spool_error) = (spool.end, spool.count, None);
        state.fresh.forget_before(spool.end);
        Ok(())
    }

    fn read_ahead(&mut self) -> rusqlite::Result<()> {
        let state = self.shared.state.lock();
        if !state.wants_replay() {
            return Ok(());
        }
        let (from, connection) = (state.replay.back().map_or(state.cursor, |(number, _)| number + 1), state.connection);
        drop(state);
        let messages = self.spool.as_ref().map_or(Ok(Vec::new()), |spool| spool.read(from))?;
        let state = &mut *self.shared.state.lock();
        if state.connection == connection {
            // The rest were dropped, so the spool ends sooner than was thought.
            state.spool_end = if messages.is_empty() { from } else { state.spool_end };
            state.replay.extend(messages);
        }
        self.shared.news.notify_one();
        Ok(())
    }
}
