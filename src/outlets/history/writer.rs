//! Takes events without ever waiting, and stores them in batches on a thread of its own.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rusqlite::Connection;
use serde::Serialize;

use super::HistorySettings;
use super::moment::Moment;
use super::query::{self, Cursor, Filter, Hour, Page};
use super::record::Record;
use super::room::{self, SpoolRoom};
use super::store::{Store, is_damage};
use crate::error::{Error, Result, fail};
use crate::util::state_file::set_aside;

/// A crash loses little more than this, and the flash is written no more often.
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
/// Beyond this the oldest that wait are dropped. At half of it they are stored at once.
const MAX_WAITING_BYTES: usize = 8 << 20;
/// Without `[history]`.
const MEMORY_ROOM: u64 = 1 << 20;
/// Enough for the empty tables and a few events.
const MIN_ROOM: u64 = 128 << 10;

#[derive(Clone, Debug, Default, Serialize)]
pub struct HistoryStatus {
    pub bytes: u64,
    pub limit_bytes: u64,
    /// Events that have not been stored yet.
    pub waiting: usize,
    /// Events that could not be stored.
    pub dropped: u64,
    pub error: Option<String>,
}

#[derive(Clone, Default, PartialEq)]
struct Wanted {
    /// `None` keeps the last few in memory.
    settings: Option<HistorySettings>,
    spool: Option<SpoolRoom>,
}

#[derive(Default)]
struct State {
    wanted: Wanted,
    /// As they are published.
    waiting: VecDeque<String>,
    waiting_bytes: usize,
    status: HistoryStatus,
    /// Something should not wait for the next batch.
    is_urgent: bool,
    is_closing: bool,
}

/// The open store, and the settings that it was opened with.
#[derive(Default)]
struct Shelf {
    store: Option<Store>,
    settings: Option<HistorySettings>,
    /// What a reader found, for the writer to deal with.
    damage: Option<String>,
}

pub struct History {
    path: PathBuf,
    /// Never held while the disk is used.
    state: Mutex<State>,
    woken: Condvar,
    shelf: Mutex<Shelf>,
}

enum Fault {
    Damage(String),
    /// It may pass, as when the disk is full.
    Hitch(String),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        if is_damage(&error) { Self::Damage(error.to_string()) } else { Self::Hitch(error.to_string()) }
    }
}

const NO_ROOM: &str = "the disk has no room for it, beyond what is kept free for the spool";

impl History {
    /// It keeps events in memory until it is configured.
    pub fn new(state_dir: &Path) -> Self {
        Self {
            path: super::path_in(state_dir),
            state: Mutex::default(),
            woken: Condvar::new(),
            shelf: Mutex::default(),
        }
    }

    /// Takes effect at once, also while it runs.
    pub fn configure(&self, settings: Option<HistorySettings>, spool: Option<SpoolRoom>) {
        let mut state = self.state.lock();
        (state.wanted, state.is_urgent) = (Wanted { settings, spool }, true);
        self.woken.notify_one();
    }

    /// Takes an event as it is published.
    pub fn record(&self, message: String) {
        let mut state = self.state.lock();
        state.waiting_bytes += message.len();
        state.waiting.push_back(message);
        while state.waiting_bytes > MAX_WAITING_BYTES && state.take_oldest().is_some() {
            state.status.dropped += 1;
        }
        if state.waiting_bytes > MAX_WAITING_BYTES / 2 && state.status.error.is_none() {
            state.is_urgent = true;
            self.woken.notify_one();
        }
    }

    /// `None` without `[history]`.
    pub fn status(&self) -> Option<HistoryStatus> {
        let state = self.state.lock();
        let limit_bytes = state.wanted.settings.as_ref()?.limit;
        Some(HistoryStatus { limit_bytes, waiting: state.waiting.len(), ..state.status.clone() })
    }

    pub fn page(&self, filter: &Filter, after: Option<Cursor>, limit: usize) -> Result<Page> {
        self.read(|database| query::page(database, filter, after, limit))
    }

    pub fn hours(&self, filter: &Filter) -> Result<Vec<Hour>> {
        self.read(|database| query::hours(database, filter))
    }

    pub fn snapshot(&self, id: i64) -> Result<Option<Vec<u8>>> {
        self.read(|database| query::snapshot(database, id))
    }

    fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut shelf = self.shelf.lock();
        let Some(store) = &shelf.store else {
            let cause = self.state.lock().status.error.clone();
            fail!("the history is not open: {}", cause.as_deref().unwrap_or("it is starting"))
        };
        read(&store.database).map_err(|error| {
            if is_damage(&error) {
                shelf.damage = Some(error.to_string());
            }
            Error::failure(error).about("cannot read the history")
        })
    }

    /// Makes `run` store what waits, and return.
    pub fn close(&self) {
        self.state.lock().is_closing = true;
        self.woken.notify_one();
    }

    /// The writing thread's whole work.
    pub fn run(&self) {
        let mut unstored = Vec::new();
        loop {
            let due = Instant::now() + BATCH_INTERVAL;
            let is_last = self.state.lock().is_closing;
            self.pass(&mut unstored);
            if is_last {
                return;
            }
            let mut state = self.state.lock();
            self.woken.wait_while_until(&mut state, |state| !state.is_urgent && !state.is_closing, due);
        }
    }

    /// Does all that is due. `unstored` is a batch that failed before, and is tried first.
    pub(super) fn pass(&self, unstored: &mut Vec<Record>) {
        let wanted = {
            let mut state = self.state.lock();
            state.is_urgent = false;
            state.wanted.clone()
        };
        let mut shelf = self.shelf.lock();
        let mut outcome = self.bring_up_to_date(&mut shelf, &wanted, unstored);
        if let (Err(Fault::Damage(cause)), Some(_)) = (&outcome, &wanted.settings) {
            shelf.store = None;
            outcome = put_away(&self.path, cause).and_then(|()| self.bring_up_to_date(&mut shelf, &wanted, unstored));
        }
        let bytes = shelf.store.as_ref().and_then(|store| store.used_bytes().ok()).unwrap_or(0);
        drop(shelf);

        let error = outcome.err().map(|(Fault::Damage(cause) | Fault::Hitch(cause))| match &wanted.settings {
            Some(_) => format!("{}: {cause}", self.path.display()),
            None => cause,
        });
        let mut state = self.state.lock();
        let had_error = state.status.error.is_some();
        (state.status.bytes, state.status.error) = (bytes, error.clone());
        drop(state);
        if let Some(error) = error.filter(|_| !had_error) {
            tracing::warn!("the history does not work as it should: {error}. Inference goes on, and it is tried again");
        }
    }

    fn bring_up_to_date(
        &self,
        shelf: &mut MutexGuard<Shelf>,
        wanted: &Wanted,
        unstored: &mut Vec<Record>,
    ) -> Result<(), Fault> {
        if let Some(cause) = shelf.damage.take() {
            return Err(Fault::Damage(cause));
        }
        let room = shelf.open(&self.path, wanted)?;
        let too_old = wanted.settings.as_ref().and_then(|settings| settings.max_age).map(Moment::ago);
        let mut more_wait = true;
        while let Some(store) = &mut shelf.store {
            // What comes after a batch that was not full waits for the next pass, to spare the flash.
            more_wait = more_wait && self.fill_batch(unstored, store.batch_bytes());
            if !unstored.is_empty() {
                store.store(unstored)?;
                unstored.clear();
            } else if self.state.lock().is_closing || !tidy(store, too_old)? {
                break;
            }
            // Readers get their turn between transactions.
            MutexGuard::bump(shelf);
        }
        let used = shelf.store.as_ref().map_or(Ok(0), Store::used_bytes)?;
        if let Some(settings) = &wanted.settings
            && room < settings.limit - room::for_the_journal(settings.limit)
            && used > room / 8 * 7
        {
            return Err(Fault::Hitch(format!("{NO_ROOM}, so old events go early. Free some, or lower `limit`")));
        }
        Ok(())
    }

    /// Returns whether there was enough to fill it.
    fn fill_batch(&self, batch: &mut Vec<Record>, enough: u64) -> bool {
        let mut bytes: u64 = batch.iter().map(Record::bytes).sum();
        while bytes < enough {
            let Some(message) = self.state.lock().take_oldest() else { return false };
            match Record::parse(&message) {
                Some(record) => {
                    bytes += record.bytes();
                    batch.push(record);
                }
                None => self.state.lock().status.dropped += 1,
            }
        }
        true
    }
}

impl State {
    fn take_oldest(&mut self) -> Option<String> {
        let message = self.waiting.pop_front()?;
        self.waiting_bytes -= message.len();
        Some(message)
    }
}

impl Shelf {
    /// Opens the store that is wanted, if that is not open. Returns the room that it has now.
    fn open(&mut self, path: &Path, wanted: &Wanted) -> Result<u64, Fault> {
        if self.settings != wanted.settings {
            (self.store, self.settings) = (None, wanted.settings.clone());
        }
        let Some(HistorySettings { limit, .. }) = &wanted.settings else {
            if self.store.is_none() {
                self.store = Some(Store::in_memory(MEMORY_ROOM)?);
            }
            return Ok(MEMORY_ROOM);
        };
        let room = room::for_the_file(path, *limit, wanted.spool.as_ref());
        let room = room.map_err(|error| Fault::Hitch(error.to_string()))?;
        let store = match &mut self.store {
            Some(store) => store,
            None if room < MIN_ROOM && !path.exists() => return Err(Fault::Hitch(format!("{NO_ROOM}. Free some"))),
            none => none.insert(Store::open(path, room, room::for_the_journal(*limit))?),
        };
        store.set_room(room)?;
        Ok(room)
    }
}

/// Takes one step towards the limits on age and size. Returns whether any was needed.
fn tidy(store: &mut Store, too_old: Option<Moment>) -> rusqlite::Result<bool> {
    match too_old {
        Some(moment) if store.forget_before(moment)? => Ok(true),
        _ => store.shrink(),
    }
}

fn put_away(path: &Path, cause: &str) -> Result<(), Fault> {
    let aside = set_aside(path, &format!("{cause}. A new history takes its place"));
    let aside = aside.map_err(|error| Fault::Hitch(error.to_string()))?;
    std::fs::rename(room::journal_of(path), room::journal_of(&aside)).ok();
    Ok(())
}
