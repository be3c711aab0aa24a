//! The thread that stores the queued events in batches, and keeps the file within its limits.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::HistorySettings;
use super::moment::Moment;
use super::record::Record;
use super::room;
use super::store::{FORMAT, MAX_BATCH_BYTES, Store};
use crate::outlets::outbox::SpoolSettings;
use crate::util::queue::BoundedQueue;
use crate::util::sqlite::is_damage;

/// A crash loses little more than this, and the flash is written no more often unless a batch is full.
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
/// Beyond this the oldest snapshots are given up, and then the oldest events.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// The history has this much memory when there is no `[history]`.
const MEMORY_ROOM: u64 = 1 << 20;
/// This is enough for the empty tables and a few events.
const MIN_ROOM: u64 = 128 << 10;
/// This is the `snapshot_error` of an event whose snapshot was given up.
const TOO_SLOW: &str = "the history could not store it in time";
const NO_ROOM: &str = "the disk has no room for it, beyond what is kept free for the spool";

#[derive(Clone, Default)]
pub struct Wanted {
    /// `None` keeps the last few events in memory.
    pub settings: Option<HistorySettings>,
    pub spools: Vec<SpoolSettings>,
}

pub struct State {
    pub wanted: Wanted,
    pub wanted_since: Instant,
    queue: BoundedQueue<Record>,
    /// How many events the writer has taken from the queue and not stored yet, and when the first was queued.
    batch_length: usize,
    batch_queued_at: Option<Instant>,
    pub dropped: u64,
    has_dropped_snapshots: bool,
    pub used_bytes: u64,
    pub error: Option<String>,
    /// The last attempt to store has failed. An `error` alone may only say that old events go early.
    pub is_failing: bool,
    /// The writer is not to wait for the end of its interval.
    pub is_urgent: bool,
    /// This is set when the history is closed.
    pub deadline: Option<Instant>,
}

impl State {
    pub fn push(&mut self, mut record: Record) {
        if !self.queue.has_room_for(record.bytes() as usize) {
            self.drop_snapshots_to(MAX_QUEUED_BYTES.saturating_sub(record.bytes() as usize));
        }
        if !self.queue.has_room_for(record.bytes() as usize) {
            record.drop_snapshot(TOO_SLOW);
        }
        let size = record.bytes() as usize;
        self.queue.push(record, size);
        self.dropped += self.queue.take_dropped();
    }

    /// Gives up the oldest snapshots, until no more than that many bytes are queued.
    fn drop_snapshots_to(&mut self, bytes: usize) {
        let before = self.queue.size();
        self.queue.shrink_to(bytes, |record| {
            record.drop_snapshot(TOO_SLOW);
            record.bytes() as usize
        });
        if self.queue.size() < before && !self.has_dropped_snapshots {
            tracing::warn!("the disk does not keep up with the history, so events are kept without their snapshots");
            self.has_dropped_snapshots = true;
        }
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
}

/// The open store, and the settings that it was opened with.
#[derive(Default)]
pub struct Storage {
    pub store: Option<Store>,
    settings: Option<HistorySettings>,
    /// Damage that a query has found, for the writer to deal with.
    pub damage: Option<String>,
}

pub struct Shared {
    /// This is never locked while the disk is used.
    pub state: Mutex<State>,
    pub storage: Mutex<Storage>,
    pub writer_needed: Condvar,
    /// This is notified when a batch has been taken, has been stored, or has failed.
    pub batch_done: Condvar,
}

enum StoreError {
    Damage(String),
    /// It may pass, as when the disk is full.
    Transient(String),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        if is_damage(&error) { Self::Damage(error.to_string()) } else { Self::Transient(error.to_string()) }
    }
}

pub struct Writer {
    pub shared: Arc<Shared>,
    path: PathBuf,
    /// A batch that has failed stays here, and is tried first.
    batch: Vec<Record>,
    /// How long the last batch took to store.
    pub(super) batch_time: Duration,
}

impl Writer {
    pub fn new(state_dir: &Path) -> Self {
        let state = State {
            wanted: Wanted::default(),
            wanted_since: Instant::now(),
            queue: BoundedQueue::new(MAX_QUEUED_BYTES),
            batch_length: 0,
            batch_queued_at: None,
            dropped: 0,
            has_dropped_snapshots: false,
            used_bytes: 0,
            error: None,
            is_failing: false,
            is_urgent: false,
            deadline: None,
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            storage: Mutex::default(),
            writer_needed: Condvar::new(),
            batch_done: Condvar::new(),
        });
        Self { shared, path: super::path_in(state_dir), batch: Vec::new(), batch_time: Duration::ZERO }
    }

    /// Begins at the first change, and returns after the history has been closed.
    pub fn run(mut self) {
        let shared = self.shared.clone();
        let is_idle = |state: &mut State| !state.is_urgent && state.deadline.is_none();
        shared.writer_needed.wait_while(&mut shared.state.lock(), is_idle);
        loop {
            let due = Instant::now() + BATCH_INTERVAL;
            let is_last = shared.state.lock().deadline.is_some();
            self.pass();
            if is_last {
                return;
            }
            shared.writer_needed.wait_while_until(&mut shared.state.lock(), is_idle, due);
        }
    }

    /// Does all that is due, and updates the status.
    pub fn pass(&mut self) {
        let shared = self.shared.clone();
        let wanted = {
            let mut state = shared.state.lock();
            state.is_urgent = false;
            state.wanted.clone()
        };
        let mut storage = shared.storage.lock();
        let mut outcome = self.bring_up_to_date(&mut storage, &wanted);
        if let Err(StoreError::Damage(cause)) = &outcome
            && wanted.settings.is_some()
        {
            storage.store = None;
            let moved = FORMAT.set_aside(&self.path, cause).map_err(|error| StoreError::Transient(error.to_string()));
            outcome = moved.and_then(|()| self.bring_up_to_date(&mut storage, &wanted));
        }
        let used_bytes = storage.store.as_ref().and_then(|store| store.used_bytes().ok()).unwrap_or(0);
        drop(storage);

        let is_failing = outcome.is_err();
        let cause = match outcome {
            Ok(room) if is_short_of_room(&wanted, room, used_bytes) => {
                Some(format!("{NO_ROOM}, so old events go early. Free some, or lower `limit`"))
            }
            Ok(_) => None,
            Err(StoreError::Damage(cause) | StoreError::Transient(cause)) => Some(cause),
        };
        let error = match &wanted.settings {
            Some(_) => cause.map(|cause| format!("{}: {cause}", self.path.display())),
            None => cause,
        };
        let mut state = shared.state.lock();
        if let Some(error) = &error
            && state.error.is_none()
        {
            tracing::warn!("the history does not work as it should: {error}. Inference goes on, and it is tried again");
        }
        state.used_bytes = used_bytes;
        state.error = error;
        state.is_failing = is_failing;
        shared.batch_done.notify_all();
    }

    /// Returns the room that the store has.
    fn bring_up_to_date(&mut self, storage: &mut MutexGuard<Storage>, wanted: &Wanted) -> Result<u64, StoreError> {
        if let Some(cause) = storage.damage.take() {
            return Err(StoreError::Damage(cause));
        }
        if storage.settings.is_some() && wanted.settings.is_none() {
            // These events came while there was still a `[history]`. If the file fails, they go into memory.
            self.store_queued(storage).ok();
        }
        let room = storage.open(&self.path, wanted)?;
        self.store_queued(storage)?;
        let too_old = wanted.settings.as_ref().and_then(|settings| settings.max_age).map(Moment::ago);
        let mut stored_at = Instant::now();
        while let Some(store) = &mut storage.store {
            if self.shared.state.lock().deadline.is_some() {
                break;
            }
            let has_tidied = tidy(store, too_old)?;
            if !has_tidied {
                break;
            }
            MutexGuard::bump(storage);
            // Shrinking a large file takes minutes, and new events must not wait for that.
            if stored_at.elapsed() > BATCH_INTERVAL {
                self.store_queued(storage)?;
                stored_at = Instant::now();
            }
        }
        Ok(room)
    }

    /// What comes after a batch that was not full waits for the next pass, to spare the flash.
    fn store_queued(&mut self, storage: &mut MutexGuard<Storage>) -> rusqlite::Result<()> {
        while let Some(store) = &mut storage.store {
            let is_full = self.fill_batch(store.batch_bytes());
            if self.batch.is_empty() {
                break;
            }
            let start = Instant::now();
            store.store(&mut self.batch)?;
            self.batch_time = start.elapsed();
            self.batch.clear();
            self.report_batch(&mut self.shared.state.lock());
            // A change of the settings waits only for older events, since a recording can keep every batch full.
            let state = self.shared.state.lock();
            let has_older = state.oldest_unstored().is_some_and(|queued_at| queued_at <= state.wanted_since);
            let is_outdated = storage.settings != state.wanted.settings && !has_older;
            drop(state);
            if !is_full || is_outdated {
                break;
            }
            // Queries get their turn between transactions.
            MutexGuard::bump(storage);
        }
        Ok(())
    }

    /// Returns whether enough was queued to fill it.
    fn fill_batch(&mut self, batch_bytes: u64) -> bool {
        let mut state = self.shared.state.lock();
        if let Some(deadline) = state.deadline {
            // One batch's time is kept in hand. Snapshots for which the rest of the time is too short are given up.
            let time_left = deadline.saturating_duration_since(Instant::now());
            let batches_left = (time_left.div_duration_f64(self.batch_time) - 1.0).max(1.0);
            state.drop_snapshots_to((batches_left * batch_bytes as f64) as usize);
        }
        let mut bytes: u64 = self.batch.iter().map(Record::bytes).sum();
        while bytes < batch_bytes
            && let Some(record) = state.queue.pop()
        {
            bytes += record.bytes();
            self.batch.push(record);
        }
        self.report_batch(&mut state);
        bytes >= batch_bytes
    }

    fn report_batch(&self, state: &mut State) {
        state.batch_length = self.batch.len();
        state.batch_queued_at = self.batch.first().map(|record| record.queued_at);
        if self.batch.is_empty() {
            state.is_failing = false;
        }
        self.shared.batch_done.notify_all();
    }
}

impl Storage {
    /// Opens the store that is wanted, if that is not open. Returns the room that it has now.
    fn open(&mut self, path: &Path, wanted: &Wanted) -> Result<u64, StoreError> {
        if self.settings != wanted.settings {
            self.store = None;
            self.settings = wanted.settings.clone();
        }
        let Some(HistorySettings { limit, .. }) = &wanted.settings else {
            if self.store.is_none() {
                self.store = Some(Store::in_memory(MEMORY_ROOM)?);
            }
            return Ok(MEMORY_ROOM);
        };
        let room = room::for_the_file(path, *limit, &wanted.spools);
        let room = room.map_err(|error| StoreError::Transient(error.to_string()))?;
        let store = match &mut self.store {
            Some(store) => store,
            None if room < MIN_ROOM && !path.exists() => {
                return Err(StoreError::Transient(format!("{NO_ROOM}. Free some")));
            }
            none => none.insert(Store::open(path, room, room::for_the_journal(*limit))?),
        };
        store.set_room(room)?;
        Ok(room)
    }
}

/// Returns whether it is the disk, and not `limit`, that is about to push the oldest events out.
fn is_short_of_room(wanted: &Wanted, room: u64, used_bytes: u64) -> bool {
    let is_below_limit = |settings: &HistorySettings| room < settings.limit - room::for_the_journal(settings.limit);
    wanted.settings.as_ref().is_some_and(is_below_limit) && used_bytes > room / 8 * 7
}

/// Takes one step towards the limits on age and size. Returns whether any was needed.
fn tidy(store: &mut Store, too_old: Option<Moment>) -> rusqlite::Result<bool> {
    let has_deleted = too_old.map_or(Ok(false), |moment| store.delete_before(moment))?;
    if has_deleted { Ok(true) } else { store.shrink() }
}
