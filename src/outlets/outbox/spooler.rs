//! The thread that writes messages to the spool, reads them back, and deletes those that have been acknowledged.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::SpoolSettings;
use super::in_memory::{Entry, InMemory};
use super::message::{ByKind, Dropped, Kind, MessageId};
use super::spool::{FORMAT, MayDrop, Spool};
use super::state::{MAX_MEMORY_BYTES, OutboxStatus, Queue, Shared, State};
use crate::error::{Result, refuse};
use crate::util::sqlite::ages::Clocks;
use crate::util::sqlite::{PAGE_BYTES, is_damage, is_full};
use crate::util::state_folder::REPLACEMENT_SHOWN_FOR;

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
/// A step that fails is soon tried again, so the spool works once none has failed for this long.
const FAILURE_SHOWN_FOR: Duration = Duration::from_secs(5);

pub struct Spooler {
    pub shared: Arc<Shared>,
    path: PathBuf,
    limit_bytes: u64,
    /// `None` while the disk has no room to make one.
    spool: Option<Spool>,
    open_from: Instant,
    deleted_at: Instant,
    tidied_at: Instant,
    /// When the last store began, or after one that failed, when the next may begin.
    store_from: Instant,
    /// Why the spool does not work, and when that last showed.
    failure: Option<(String, Instant)>,
    /// What became of the last file, and when.
    replacement: Option<(String, Instant)>,
}

impl Spooler {
    pub fn open(state_dir: &Path, settings: &SpoolSettings) -> Result<Self> {
        let SpoolSettings { outlet, limit_bytes, .. } = settings.clone();
        let path = state_dir.join(&settings.file_name);
        let mut opened = Spool::open(&path, limit_bytes);
        let damage = opened.as_ref().err().filter(|error| is_damage(error)).map(ToString::to_string);
        if let Some(damage) = &damage {
            FORMAT.set_aside(&path, damage)?;
            opened = Spool::open(&path, limit_bytes);
        }
        let may_hold_messages = path.metadata().is_ok_and(|file| file.len() > 2 * PAGE_BYTES);
        let spool = match &opened {
            Err(error) if may_hold_messages => refuse!(
                "cannot open the spool {}: {error}. Check that it belongs to this user, or move it away",
                path.display()
            ),
            _ => opened.ok(),
        };
        let spooled = spool.as_ref().map_or(0, Spool::count);
        if spooled > 0 {
            tracing::info!("{outlet}: {spooled} results and events wait in the spool from before");
        }
        let ends = spool.as_ref().map(|spool| spool.ends).unwrap_or_default();
        let end = ends.events.max(ends.results);
        let queue_of = |spool_end| Queue { spool_end, ..Queue::default() };
        let state = State {
            outlet,
            in_memory: InMemory::new(end.max(1), MAX_MEMORY_BYTES),
            queues: ByKind { events: queue_of(ends.events), results: queue_of(ends.results) },
            stored_before: end,
            rewinds: 0,
            has_sender: false,
            max_age: None,
            status: OutboxStatus { spool_limit_bytes: limit_bytes, ..OutboxStatus::default() },
            is_closing: false,
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            spooler_needed: Condvar::new(),
            sender_needed: Notify::new(),
            memory_freed: Condvar::new(),
        });
        let now = Instant::now();
        let mut spooler = Self {
            shared,
            path,
            limit_bytes,
            spool,
            open_from: now,
            deleted_at: now,
            tidied_at: now,
            store_from: now,
            failure: None,
            replacement: None,
        };
        if let Some(damage) = damage {
            spooler.note_replacement(&set_aside_for(&damage), now);
        }
        spooler.report(Ok(()), now);
        Ok(spooler)
    }

    pub fn run(mut self) {
        let shared = self.shared.clone();
        loop {
            let mut state = shared.state.lock();
            if !state.is_closing && !state.needs_any_read_ahead() {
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
        let opened = self.keep_open(now);
        let limited = self.apply_limits();
        let deleted = if self.is_delete_due(now) { self.delete_acknowledged(now) } else { Ok(()) };
        let is_store_due = self.store_due(&self.shared.state.lock()).is_some_and(|due| now >= due);
        let stored = if is_store_due { self.store(now) } else { Ok(()) };
        let read = Kind::ALL.into_iter().try_for_each(|kind| self.read_ahead(kind));
        let tidied = if now >= self.tidied_at + DELETE_INTERVAL { self.tidy(now) } else { Ok(()) };
        self.report(opened.and(limited).and(deleted).and(stored).and(read).and(tidied), now)
    }

    /// Storing comes first, since a message that is not deleted in time is only sent twice. If storing fails, then
    /// deleting, or replacing a damaged file, may let a second attempt work.
    fn finish(&mut self) {
        let now = Instant::now();
        for step in [Self::keep_open, Self::store, Self::delete_acknowledged, Self::store, Self::tidy] {
            let outcome = step(self, now);
            self.report(outcome, now);
        }
    }

    /// Updates the status, and sets a damaged file aside. Returns whether the outcome was good.
    fn report(&mut self, outcome: rusqlite::Result<()>, now: Instant) -> bool {
        let damage = outcome.as_ref().err().filter(|error| is_damage(error));
        if let Some(damage) = damage
            && let Some(spool) = self.spool.take()
        {
            self.count_lost(spool.counts);
            drop(spool);
            if let Err(error) = FORMAT.set_aside(&self.path, &damage.to_string()) {
                tracing::warn!("{error}");
            }
            self.note_replacement(&set_aside_for(&damage.to_string()), now);
        }
        let spool_bytes = self.spool.as_ref().map_or(0, Spool::used_bytes);
        let mut state = self.shared.state.lock();
        if let Err(error) = &outcome {
            if self.failure.is_none() {
                tracing::warn!(
                    "{}: the spool {} does not work: {error}. Messages wait in memory until it does",
                    state.outlet,
                    self.path.display()
                );
            }
            self.failure = Some((error.to_string(), now));
            self.shared.memory_freed.notify_all();
        }
        self.failure.take_if(|(_, at)| now > *at + FAILURE_SHOWN_FOR);
        self.replacement.take_if(|(_, at)| now > *at + REPLACEMENT_SHOWN_FOR);
        state.status.spooled = self.spool.as_ref().map_or(0, Spool::count);
        state.status.spool_bytes = spool_bytes;
        state.status.is_spool_failing = self.failure.is_some();
        state.status.spool_error = self.failure.as_ref().or(self.replacement.as_ref()).map(|(text, _)| text.clone());
        outcome.is_ok()
    }

    /// Counts what a lost file held that had not been acknowledged.
    fn count_lost(&self, counts: ByKind<u64>) {
        let mut state = self.shared.state.lock();
        let mut lost = Dropped::default();
        for kind in Kind::ALL {
            let acknowledged = std::mem::take(&mut state.queues[kind].acknowledged);
            lost.messages[kind] = counts[kind].saturating_sub(acknowledged.len() as u64);
        }
        state.count_dropped(lost);
    }

    fn note_replacement(&mut self, what: &str, now: Instant) {
        self.replacement = Some((format!("{} {what}", self.path.display()), now));
        self.shared.state.lock().status.spools_replaced += 1;
    }

    fn keep_open(&mut self, now: Instant) -> rusqlite::Result<()> {
        if let Some(old) = self.spool.take_if(|spool| spool.is_gone()) {
            self.replace(old, now);
            self.open_from = now;
        }
        if self.spool.is_none() && now >= self.open_from {
            self.open_from = now + STORE_BACKOFF;
            self.open_spool()?;
        }
        Ok(())
    }

    fn open_spool(&mut self) -> rusqlite::Result<&mut Spool> {
        match &mut self.spool {
            Some(spool) => Ok(spool),
            none => Ok(none.insert(Spool::open(&self.path, self.limit_bytes)?)),
        }
    }

    /// A file that has been deleted can still be read while it is open, so its messages are copied into a new one.
    fn replace(&mut self, old: Spool, now: Instant) {
        let counts = old.counts;
        let what = match old.copy_into_place(&self.path) {
            Ok(()) => "was deleted while it was in use. A new one has all its messages".into(),
            Err(error) => {
                self.count_lost(counts);
                format!("was deleted while it was in use, and its messages could not be saved: {error}")
            }
        };
        tracing::warn!("{}: {} {what}", self.shared.state.lock().outlet, self.path.display());
        self.note_replacement(&what, now);
    }

    fn apply_limits(&mut self) -> rusqlite::Result<()> {
        let state = self.shared.state.lock();
        let limit_bytes = state.status.spool_limit_bytes;
        if let Some(spool) = &mut self.spool {
            spool.max_age = state.max_age;
        }
        drop(state);
        if limit_bytes != self.limit_bytes {
            self.spool.as_ref().map_or(Ok(()), |spool| spool.set_limit(limit_bytes))?;
            self.limit_bytes = limit_bytes;
        }
        Ok(())
    }

    fn is_delete_due(&self, now: Instant) -> bool {
        // After a store that failed, `store_from` is still to come, and deleting is what makes room.
        let is_still_storing = (self.store_from..self.store_from + 2 * STORE_DELAY).contains(&now);
        let has_few = self.spool.as_ref().is_some_and(|spool| spool.count() < FEW);
        let interval = if is_still_storing && has_few { DELETE_FEW_INTERVAL } else { DELETE_INTERVAL };
        now >= self.deleted_at + interval
    }

    fn delete_acknowledged(&mut self, now: Instant) -> rusqlite::Result<()> {
        for kind in Kind::ALL {
            let numbers: Vec<u64> = self.shared.state.lock().queues[kind].acknowledged.iter().copied().collect();
            if numbers.is_empty() {
                continue;
            }
            self.deleted_at = now;
            if let Some(spool) = &mut self.spool {
                spool.delete(kind, &numbers)?;
            }
            let mut state = self.shared.state.lock();
            for number in &numbers {
                state.queues[kind].acknowledged.remove(number);
            }
        }
        Ok(())
    }

    fn tidy(&mut self, now: Instant) -> rusqlite::Result<()> {
        self.tidied_at = now;
        let Some(spool) = &mut self.spool else { return Ok(()) };
        let mut dropped = Dropped::default();
        let tidied = spool.tidy(&Clocks::now(), &mut dropped);
        self.shared.state.lock().count_dropped(dropped);
        tidied
    }

    /// Returns when the messages in memory are to be stored, or `None` if there are none.
    fn store_due(&self, state: &State) -> Option<Instant> {
        let delay = if state.is_crowded() { Duration::ZERO } else { STORE_DELAY };
        Some((state.in_memory.oldest()?.queued_at + delay).max(self.store_from))
    }

    fn store(&mut self, now: Instant) -> rusqlite::Result<()> {
        let mut state = self.shared.state.lock();
        let entries = state.in_memory.all();
        let Some(last) = entries.last() else { return Ok(()) };
        state.stored_before = last.id.number + 1;
        let for_events = if state.is_closing {
            MayDrop::Anything
        } else if state.is_nearly_full() {
            MayDrop::ResultsAndSnapshots
        } else {
            MayDrop::Results
        };
        drop(state);
        self.store_from = now + STORE_BACKOFF;
        // On a full disk, memory is the next place for them. Events are still worth more than the results on disk.
        let events: Vec<Entry> = entries.iter().filter(|entry| entry.id.kind == Kind::Event).cloned().collect();
        match self.store_entries(entries, MayDrop::Nothing, now) {
            Err(error) if is_full(&error) && !events.is_empty() => {
                return self.store_entries(events, for_events, now).and(Err(error));
            }
            stored => stored?,
        }
        self.store_from = now;
        self.failure = None;
        Ok(())
    }

    fn store_entries(&mut self, entries: Vec<Entry>, on_full_disk: MayDrop, now: Instant) -> rusqlite::Result<()> {
        let ids: Vec<MessageId> = entries.iter().map(|entry| entry.id).collect();
        let mut dropped = Dropped::default();
        let mut stored = self.open_spool()?.insert(&entries);
        if stored.as_ref().is_err_and(is_full) {
            self.delete_acknowledged(now)?;
            stored = self.open_spool()?.make_room_and_insert(entries, on_full_disk, &mut dropped);
        }
        let spool = self.open_spool()?;
        let spooled = spool.count();
        let first_numbers = spool.first_numbers()?;
        let mut state = self.shared.state.lock();
        for kind in Kind::ALL {
            if dropped.messages[kind] > 0 {
                let not_lost = state.queues[kind].note_dropped_before(first_numbers[kind]);
                dropped.messages[kind] = dropped.messages[kind].saturating_sub(not_lost);
            }
        }
        state.count_dropped_for_room(dropped);
        stored?;
        state.status.spooled = spooled;
        for id in ids {
            state.in_memory.forget(id);
            state.queues[id.kind].spool_end = id.number + 1;
        }
        self.shared.memory_freed.notify_all();
        Ok(())
    }

    fn read_ahead(&mut self, kind: Kind) -> rusqlite::Result<()> {
        let state = self.shared.state.lock();
        if !state.needs_read_ahead(kind) {
            return Ok(());
        }
        let from = state.queues[kind].cursor;
        let rewinds = state.rewinds;
        drop(state);
        let messages = self.spool.as_ref().map_or(Ok(Vec::new()), |spool| spool.read(kind, from))?;
        let mut state = self.shared.state.lock();
        if state.rewinds == rewinds {
            let queue = &mut state.queues[kind];
            queue.cursor = messages.last().map_or(queue.spool_end, |(last, _)| last + 1);
            queue.read_ahead.extend(messages.into_iter().filter(|(number, _)| !queue.acknowledged.contains(number)));
        }
        self.shared.sender_needed.notify_one();
        Ok(())
    }
}

fn set_aside_for(damage: &str) -> String {
    format!("has been set aside with all its messages, and a new one takes its place: {damage}")
}
