//! Messages on disk, in SQLite. `spool_limit` is the database's own limit, so SQLite reports reaching it as a full
//! disk. What is deleted is erased.

mod erasing;
mod room;
mod unset_clocks;

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, Result, params};

use super::in_memory::Entry;
use super::message::{ByKind, Kind, Message};
use crate::util::sqlite::ages::{self, Clocks};
use crate::util::sqlite::{self, DatabaseFile, Format, damage, is_full, number, unless_full};

pub use room::MayDrop;

pub const FORMAT: Format = Format { name: "spool", application_id: u32::from_be_bytes(*b"tsuk") as u64, version: 1 };
/// Each kind has a table of its own, so that the oldest result is found without passing old events.
const SCHEMA: &str = "
    CREATE TABLE results (number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);
    CREATE TABLE events (number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);";
/// The journal takes this much beforehand, since deleting on a full disk needs room too.
const JOURNAL_BYTES: u64 = 512 << 10;
const MAX_DELETED_AT_ONCE: usize = 4096;
const MAX_READ_MESSAGES: i64 = 512;
const MAX_READ_BYTES: usize = 1 << 20;

pub struct Spool {
    database: Connection,
    file: DatabaseFile,
    pub counts: ByKind<u64>,
    /// These are above every number that it holds.
    pub ends: ByKind<u64>,
    /// Snapshots are erased at this age.
    pub max_age: Option<Duration>,
    /// This is false while the disk has no room for the tables of ages.
    has_ages: bool,
    has_unset_clocks: bool,
    /// No event up to this number has a snapshot.
    stripped_up_to: i64,
    /// The journal holds something that has been deleted.
    needs_wipe: bool,
}

fn table_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Result => "results",
        Kind::Event => "events",
    }
}

impl Spool {
    pub fn open(path: &Path, limit_bytes: u64) -> Result<Self> {
        let (database, file) = DatabaseFile::open(path)?;
        database.execute_batch(&format!(
            "PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = {JOURNAL_BYTES}; PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY;"
        ))?;
        sqlite::set_max_bytes(&database, limit_bytes)?;
        FORMAT.create_or_check(&database, SCHEMA)?;
        if database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? != "ok" {
            return Err(damage("it fails SQLite's check"));
        }
        unless_full(erasing::erase_leftovers(&database, &file))?;
        // A spool on a disk that is full already must still be read and sent.
        file.reserve_journal(JOURNAL_BYTES).ok();
        database.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
        let mut counts = ByKind::default();
        let mut ends = ByKind::default();
        for kind in Kind::ALL {
            let table = table_of(kind);
            counts[kind] = number(&database, &format!("SELECT count(*) FROM {table}"))?;
            ends[kind] = number(&database, &format!("SELECT ifnull(max(number) + 1, 0) FROM {table}"))?;
        }
        let has_unset_clocks = unset_clocks::has_any(&database)?;
        let mut spool = Self {
            database,
            file,
            counts,
            ends,
            max_age: None,
            has_ages: false,
            has_unset_clocks,
            stripped_up_to: -1,
            needs_wipe: true,
        };
        unless_full(spool.open_ages())?;
        unless_full(spool.clean_up())?;
        Ok(spool)
    }

    pub fn count(&self) -> u64 {
        self.counts.events + self.counts.results
    }

    /// For a kind of which it has none, the number is above any other.
    pub fn first_numbers(&self) -> Result<ByKind<u64>> {
        let first_of =
            |kind| number(&self.database, &format!("SELECT ifnull(min(number), {}) FROM {}", i64::MAX, table_of(kind)));
        Ok(ByKind { events: first_of(Kind::Event)?, results: first_of(Kind::Result)? })
    }

    pub fn set_limit(&self, limit_bytes: u64) -> Result<()> {
        sqlite::set_max_bytes(&self.database, limit_bytes)
    }

    /// Stores them in one transaction.
    pub fn insert(&mut self, entries: &[Entry]) -> Result<()> {
        let transaction = self.database.transaction()?;
        for Entry { id, message, .. } in entries {
            let mut insert =
                transaction.prepare_cached(&format!("INSERT INTO {} VALUES (?, ?, ?)", table_of(id.kind)))?;
            insert.execute(params![id.number as i64, message.topic, &message.payload[..]])?;
        }
        unset_clocks::note(&transaction, entries)?;
        let mut events =
            entries.iter().filter(|entry| entry.id.kind == Kind::Event).map(|entry| entry.id.number as i64);
        if self.has_ages
            && let Some(first) = events.next()
        {
            ages::note(&transaction, first..=events.next_back().unwrap_or(first), self.max_age, &Clocks::now())?;
        }
        transaction.commit()?;
        for Entry { id, message, .. } in entries {
            self.counts[id.kind] += 1;
            self.ends[id.kind] = id.number + 1;
            self.has_unset_clocks |= message.unset_clock.is_some();
        }
        Ok(())
    }

    /// Erasing a page takes a page of the journal, so on a full disk they are deleted in smaller and smaller steps.
    pub fn delete(&mut self, kind: Kind, mut numbers: &[u64]) -> Result<()> {
        let mut at_once = MAX_DELETED_AT_ONCE;
        while !numbers.is_empty() {
            let (step, rest) = numbers.split_at(at_once.min(numbers.len()));
            match self.delete_at_once(kind, step) {
                Err(error) if is_full(&error) && step.len() > 1 => at_once = step.len() / 2,
                Err(error) if is_full(&error) => {
                    // This message is larger than the journal. Its pages are overwritten by the next ones.
                    self.database.execute_batch("PRAGMA secure_delete = FAST")?;
                    let deleted = self.delete_at_once(kind, step);
                    self.database.execute_batch("PRAGMA secure_delete = ON").and(deleted)?;
                    numbers = rest;
                }
                outcome => {
                    outcome?;
                    numbers = rest;
                }
            }
        }
        Ok(())
    }

    fn delete_at_once(&mut self, kind: Kind, numbers: &[u64]) -> Result<()> {
        let statement = format!("DELETE FROM {} WHERE number = ?", table_of(kind));
        let transaction = self.database.transaction()?;
        let mut deleted = 0;
        for number in numbers {
            deleted += transaction.prepare_cached(&statement)?.execute([*number as i64])? as u64;
        }
        self.needs_wipe |= deleted > 0;
        transaction.commit()?;
        self.counts[kind] = self.counts[kind].saturating_sub(deleted);
        Ok(())
    }

    /// Returns the oldest few messages of that kind whose numbers are `from` or more.
    pub fn read(&self, kind: Kind, from: u64) -> Result<Vec<(u64, Message)>> {
        let query = format!("SELECT * FROM {} WHERE number >= ? ORDER BY number LIMIT ?", table_of(kind));
        let mut query = self.database.prepare_cached(&query)?;
        let mut rows = query.query([from as i64, MAX_READ_MESSAGES])?;
        let mut messages = Vec::new();
        let mut bytes = 0;
        while bytes < MAX_READ_BYTES
            && let Some(row) = rows.next()?
        {
            let (number, mut message) = message_of(row)?;
            // No broker would take it.
            if message.topic.is_empty() || message.topic.contains(['+', '#', '\0']) {
                return Err(damage("a message has an impossible topic"));
            }
            if self.has_unset_clocks {
                message = unset_clocks::restore(&self.database, number, message)?;
            }
            bytes += message.size();
            messages.push((number, message));
        }
        Ok(messages)
    }

    pub fn used_bytes(&self) -> u64 {
        sqlite::used_bytes(&self.database).unwrap_or(0)
    }

    pub fn is_gone(&self) -> bool {
        self.file.is_gone()
    }

    /// Writes all that a file which is gone still holds into a new one at its path.
    pub fn copy_into_place(self, path: &Path) -> crate::error::Result<()> {
        // Another file that has taken its place has numbers of its own, and may be somebody's backup.
        if path.metadata().is_ok_and(|other| other.len() > 0) {
            FORMAT.set_aside(path, "it has taken the place of the spool that was in use")?;
        }
        DatabaseFile::restore(&self.database, path)
    }
}

fn message_of(row: &rusqlite::Row) -> Result<(u64, Message)> {
    let message = Message { topic: row.get(1)?, payload: row.get::<_, Vec<u8>>(2)?.into(), unset_clock: None };
    Ok((row.get::<_, i64>(0)? as u64, message))
}
