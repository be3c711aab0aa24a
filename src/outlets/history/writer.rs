//! The thread that stores the queued events in batches, and keeps the file within its limits.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::HistorySettings;
use super::moment::Moment;
use super::query::collect_sums;
use super::record::Record;
use super::rescue::{self, Rescue};
use super::room::{MIN_FILE_BYTES, Room};
use super::schema::FORMAT;
use super::state::{Health, Replacement, State, Wanted};
use super::store::Store;
use super::today::Today;
use super::whole_since::WholeSince;
use crate::util::private;
use crate::util::sqlite::ages::Clocks;
use crate::util::sqlite::{PAGE_BYTES, is_damage, is_full};

/// A crash loses little more than this, and the flash is written no more often unless a batch is full.
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
/// The history has this much memory when there is no `[history]`.
const MEMORY_ROOM: u64 = 1 << 20;
/// A disk with less than this to spare lets the file grow by hardly an event with its snapshot.
const MIN_SPARE: u64 = 64 << 10;
const NO_ROOM: &str = "the disk has no room for it, beyond what is kept free for the spool";

/// The open store, and the settings that it was opened with.
#[derive(Default)]
pub struct Storage {
    pub store: Option<Store>,
    settings: Option<HistorySettings>,
    /// Damage that a query has found, for the writer to deal with.
    pub damage: Option<String>,
}

pub struct Shared {
    pub path: PathBuf,
    /// This is never locked while the disk is used.
    pub state: Mutex<State>,
    /// Whoever needs both locks this one first.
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
        if is_damage(&error) {
            Self::Damage(error.to_string())
        } else if is_full(&error) {
            Self::Transient("the disk is full, or `limit` is too small, so events wait in memory".into())
        } else {
            Self::Transient(error.to_string())
        }
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Transient(error.to_string())
    }
}

pub struct Writer {
    pub shared: Arc<Shared>,
    /// A batch that has failed stays here, and is tried first.
    batch: Vec<Record>,
    /// How long the last batch took to store.
    pub(super) batch_time: Duration,
    /// A pass that has more to do ends after this long, so that neither new events nor upkeep wait for long.
    pub(super) pass_time: Duration,
    pub(super) clocks: fn() -> Clocks,
}

impl Writer {
    pub fn new(state_dir: &Path) -> Self {
        let shared = Arc::new(Shared {
            path: super::path_in(state_dir),
            state: Mutex::new(State::new()),
            storage: Mutex::default(),
            writer_needed: Condvar::new(),
            batch_done: Condvar::new(),
        });
        Self { shared, batch: Vec::new(), batch_time: Duration::ZERO, pass_time: BATCH_INTERVAL, clocks: Clocks::now }
    }

    /// Begins at the first change, and returns after the history has been closed.
    pub fn run(mut self) {
        let shared = self.shared.clone();
        let is_idle = |state: &mut State| !state.is_urgent && state.deadline.is_none();
        shared.writer_needed.wait_while(&mut shared.state.lock(), is_idle);
        loop {
            let due = Instant::now() + BATCH_INTERVAL;
            let is_last = shared.state.lock().deadline.is_some();
            let has_more = self.pass();
            if is_last {
                return;
            }
            if !has_more {
                shared.writer_needed.wait_while_until(&mut shared.state.lock(), is_idle, due);
            }
        }
    }

    /// Does what is due, and updates the status. Returns whether more is to be done at once.
    pub fn pass(&mut self) -> bool {
        let shared = self.shared.clone();
        let wanted = {
            let mut state = shared.state.lock();
            state.is_urgent = false;
            state.wanted.clone()
        };
        let mut storage = shared.storage.lock();
        if let Some(store) = storage.store.take_if(|store| store.is_gone()) {
            storage.damage = None;
            let room = storage.settings.as_ref().and_then(|settings| self.room(settings, &wanted).ok());
            self.note_replacement(rescue::from_deleted(store, &self.shared.path, room));
        }
        let mut outcome = self.bring_up_to_date(&mut storage, &wanted);
        if let Err(StoreError::Damage(cause)) = &outcome
            && wanted.settings.is_some()
        {
            let closed = self.close_damaged(&mut storage, cause);
            outcome = closed.and_then(|()| self.bring_up_to_date(&mut storage, &wanted));
        }
        let is_failing = outcome.is_err();
        let has_more = matches!(outcome, Ok(true));
        let mut health = storage.store.as_mut().and_then(|store| health_of(store).ok()).unwrap_or_default();
        if let Err(StoreError::Damage(cause) | StoreError::Transient(cause)) = outcome {
            health.error = Some(cause);
        }
        if let Some(store) = &mut storage.store {
            self.report_batch(store);
        }
        // A failure shows in the next pass or query. Until then the counts go on from those of the last pass.
        self.count_today(storage.store.as_ref(), health.whole_since).ok();
        MutexGuard::unlock_fair(storage);
        if wanted.settings.is_some() {
            health.error = health.error.map(|cause| format!("{}: {cause}", self.shared.path.display()));
        } else {
            health.warning = None;
        }
        self.report(health, is_failing);
        has_more
    }

    /// Counts anew in each pass, which follows midnight, a clock that is set and a file that is replaced.
    fn count_today(&self, store: Option<&Store>, whole_since: WholeSince) -> rusqlite::Result<()> {
        let Some(mut today) = Today::new(Moment::now(), &TimeZone::system()) else { return Ok(()) };
        let quarters = today.quarters.clone();
        let Some(store) = store else {
            self.shared.state.lock().today = None;
            return Ok(());
        };
        let reading = store.for_reading().unchecked_transaction()?;
        collect_sums(&reading, &quarters, &mut today)?;
        drop(reading);
        let mut state = self.shared.state.lock();
        state.unsaved.collect(&quarters, &mut today);
        for record in self.batch.iter().chain(state.queue.iter()) {
            today.add_record(record);
        }
        today.begin_at(whole_since.sums.max(state.unsaved.whole_since().sums).max(state.in_memory_since));
        state.today = Some(today);
        Ok(())
    }

    fn report(&self, health: Health, is_failing: bool) {
        let mut state = self.shared.state.lock();
        if let Some(error) = &health.error
            && state.health.error.is_none()
        {
            tracing::warn!("the history does not work as it should: {error}. Inference goes on, and it is tried again");
        }
        if let Some(warning) = &health.warning
            && state.health.warning.is_none()
        {
            tracing::warn!("{warning}");
        }
        state.health = health;
        state.is_failing = is_failing;
        self.shared.batch_done.notify_all();
    }

    /// Sets the file aside, unless it is a sound backup that only needs to be opened again.
    fn close_damaged(&self, storage: &mut Storage, cause: &str) -> Result<(), StoreError> {
        if storage.store.as_ref().is_some_and(Store::is_overwritten) {
            storage.store = None;
            self.note_replacement(rescue::from_overwritten());
            return Ok(());
        }
        let rescue = rescue::from_damaged(storage.store.take(), cause);
        FORMAT.set_aside(&self.shared.path, cause).map_err(|error| StoreError::Transient(error.to_string()))?;
        self.note_replacement(rescue);
        Ok(())
    }

    fn note_replacement(&self, rescue: Rescue) {
        let text = format!("{} {}", self.shared.path.display(), rescue.outcome);
        tracing::warn!("{text}");
        let mut state = self.shared.state.lock();
        state.replaced += 1;
        state.replacement = Some(Replacement { at: Instant::now(), text });
        state.losses.dropped_events += rescue.lost_events;
        let waiting = std::mem::replace(&mut state.unsaved, rescue.unsaved);
        state.unsaved.merge(waiting);
    }

    /// Returns whether more is to be done.
    fn bring_up_to_date(&mut self, storage: &mut MutexGuard<Storage>, wanted: &Wanted) -> Result<bool, StoreError> {
        if let Some(cause) = storage.damage.take() {
            return Err(StoreError::Damage(cause));
        }
        if storage.settings.is_some() && wanted.settings.is_none() {
            // These events came while there was still a `[history]`. If the file fails, they go into memory.
            self.store_queued(storage).ok();
        }
        let stored = self.open(storage, wanted).and_then(|()| Ok(self.store_queued(storage)?));
        match &stored {
            Err(StoreError::Damage(_)) => return stored,
            Err(StoreError::Transient(_)) => self.store_sums_ahead(storage),
            Ok(_) => {}
        }
        // Events expire and are erased even while no new one can be stored.
        let tidied = self.tidy(storage);
        let wiped = storage.store.as_mut().map_or(Ok(()), Store::wipe_journal);
        let has_more_to_store = stored?;
        let has_more_to_tidy = tidied?;
        wiped?;
        Ok(has_more_to_store || has_more_to_tidy)
    }

    fn room(&self, settings: &HistorySettings, wanted: &Wanted) -> std::io::Result<Room> {
        private::create_folder(private::folder_of(&self.shared.path))?;
        Room::on_disk(&self.shared.path, settings.limit, &wanted.spools)
    }

    /// Opens the store that is wanted, if that is not open, and tells it the room that it has now.
    fn open(&self, storage: &mut Storage, wanted: &Wanted) -> Result<(), StoreError> {
        if storage.settings != wanted.settings {
            if let Some(mut store) = storage.store.take() {
                store.wipe_journal().ok();
            }
            if storage.settings.is_none() {
                let mut state = self.shared.state.lock();
                // What has left the history in memory is no loss of the file's.
                state.losses.evicted_events = 0;
                state.losses.evicted_snapshots = 0;
            }
            storage.settings = wanted.settings.clone();
        }
        let room = match &wanted.settings {
            Some(settings) => self.room(settings, wanted)?,
            None => Room::in_memory(MEMORY_ROOM),
        };
        if storage.store.is_none() {
            self.shared.state.lock().in_memory_since = wanted.settings.is_none().then(Moment::now);
        }
        match &mut storage.store {
            Some(store) => store.set_room(room)?,
            None if wanted.settings.is_none() => storage.store = Some(Store::in_memory(room, &(self.clocks)())?),
            None if room.file < MIN_FILE_BYTES && !self.shared.path.exists() => {
                return Err(StoreError::Transient(format!("{NO_ROOM}. Free some")));
            }
            None => {
                storage.store = Some(Store::open(&self.shared.path, room, &(self.clocks)())?);
            }
        }
        Ok(())
    }

    /// What comes after a batch that was not full waits for the next pass, to spare the flash. Returns whether it ran
    /// out of time.
    fn store_queued(&mut self, storage: &mut MutexGuard<Storage>) -> rusqlite::Result<bool> {
        let began = Instant::now();
        let max_age = storage.settings.as_ref().and_then(|settings| settings.max_age);
        while let Some(store) = &mut storage.store {
            self.store_unsaved(store)?;
            let is_batch_full = self.fill_batch(store.step_bytes().max(PAGE_BYTES));
            if self.batch.is_empty() {
                break;
            }
            let start = Instant::now();
            while !self.batch.is_empty() {
                store.store(&mut self.batch, max_age, &(self.clocks)())?;
            }
            self.batch_time = start.elapsed();
            self.report_batch(store);
            // A change of the settings waits only for older events, since a recording can keep every batch full.
            let state = self.shared.state.lock();
            let has_older = state.oldest_unstored().is_some_and(|queued_at| queued_at <= state.wanted_since);
            let is_outdated = storage.settings != state.wanted.settings;
            let must_go_on = state.deadline.is_some() || (is_outdated && has_older);
            drop(state);
            if !is_batch_full {
                break;
            }
            if !must_go_on && (is_outdated || began.elapsed() > self.pass_time) {
                return Ok(true);
            }
            // Queries get their turn between transactions.
            MutexGuard::bump(storage);
        }
        Ok(false)
    }

    /// The sums take little room, so they may fit where their events do not. Queries find them either way.
    fn store_sums_ahead(&mut self, storage: &mut Storage) {
        let mut state = self.shared.state.lock();
        for record in &mut self.batch {
            state.unsaved.take_from(record);
        }
        state.take_queued_sums();
        drop(state);
        if let Some(store) = &mut storage.store {
            // The status has the cause already, from the events.
            self.store_unsaved(store).ok();
        }
    }

    fn store_unsaved(&self, store: &mut Store) -> rusqlite::Result<()> {
        let mut unsaved = std::mem::take(&mut self.shared.state.lock().unsaved);
        let outcome = store.store_sums(&mut unsaved);
        let mut state = self.shared.state.lock();
        let newer = std::mem::replace(&mut state.unsaved, unsaved);
        state.unsaved.merge(newer);
        outcome
    }

    /// Corrects times, expires events, migrates and shrinks, a step at a time. Returns whether more is to be done.
    fn tidy(&mut self, storage: &mut MutexGuard<Storage>) -> rusqlite::Result<bool> {
        let began = Instant::now();
        let max_age = storage.settings.as_ref().and_then(|settings| settings.max_age);
        while let Some(store) = &mut storage.store {
            let state = self.shared.state.lock();
            let is_closing = state.deadline.is_some();
            let is_urgent = state.is_urgent;
            // An event and its sum must be corrected together, or it would count twice.
            let has_parted_sum = self.batch.first().or(state.queue.oldest()).is_some_and(|first| first.sum.is_none());
            drop(state);
            let mut has_worked = if has_parted_sum { false } else { store.redate()? };
            if is_closing {
                break;
            }
            let now = (self.clocks)();
            has_worked |= store.expire(max_age, &now)?;
            // Shrinking moves pages, which would take them past the erasing.
            has_worked |= if store.is_migrating_or_erasing()? { store.migrate(&now)? } else { store.shrink()? };
            if !has_worked {
                break;
            }
            if is_urgent || began.elapsed() >= self.pass_time {
                return Ok(true);
            }
            MutexGuard::bump(storage);
        }
        Ok(false)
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
        self.note_batch(&mut state);
        bytes >= batch_bytes
    }

    fn report_batch(&self, store: &mut Store) {
        let mut state = self.shared.state.lock();
        state.losses.add(std::mem::take(&mut store.losses));
        self.note_batch(&mut state);
    }

    fn note_batch(&self, state: &mut State) {
        state.batch_length = self.batch.len();
        state.batch_queued_at = self.batch.first().map(|record| record.queued_at);
        if self.batch.is_empty() {
            state.is_failing = false;
        }
        self.shared.batch_done.notify_all();
    }
}

fn health_of(store: &mut Store) -> rusqlite::Result<Health> {
    let room = store.room();
    let used_bytes = store.used_bytes()?;
    let is_short_of_room = room.is_bound_by_disk() && (room.spare < MIN_SPARE || used_bytes > room.file / 8 * 7);
    // The sums are read to be measured, so that is left until they can be that large.
    let half = room.file_by_limit / 2;
    let has_large_sums = used_bytes > half && store.sums_bytes()? > half;
    Ok(Health {
        used_bytes,
        whole_since: WholeSince::read(store.for_reading())?,
        is_migrating: store.is_migrating()?,
        error: is_short_of_room
            .then(|| format!("{NO_ROOM}, so old snapshots and events go early. Free some, or lower `limit`")),
        warning: has_large_sums.then(|| {
            "The history's sums, which are never deleted, take more than half of its `limit`. Raise it".into()
        }),
    })
}
