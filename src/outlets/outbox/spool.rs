//! Messages on disk, in SQLite. `spool_limit` is the database's own limit, so reaching it and
//! filling the disk are one and the same case.

use std::path::Path;

use rusqlite::{Connection, Result, params};

use super::backlog::{Dropped, Entry, Kind, Message};
use crate::util::sqlite::{self, Format, PAGE_BYTES, damage, is_full, journal_of, number};

pub const FORMAT: Format = Format { name: "spool", application_id: u32::from_be_bytes(*b"tsuk") as u64, version: 1 };
/// Each kind has a table of its own, so that the oldest result is found without passing old events.
const SCHEMA: &str = "
    CREATE TABLE results (number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);
    CREATE TABLE events (number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);";
/// The journal takes this much beforehand, since deleting on a full disk needs room too.
const JOURNAL_BYTES: usize = 512 << 10;
/// The pages of this many messages fit in that journal.
const DELETED_AT_ONCE: i64 = 32;
const MAX_READ_MESSAGES: i64 = 512;
const MAX_READ_BYTES: usize = 1 << 20;
/// An empty spool keeps this much of its file, for the day when the disk is full.
const RESERVE_BYTES: u64 = 1 << 20;

pub struct Spool {
    database: Connection,
    pub count: u64,
    /// This is above every number that it holds.
    pub end: u64,
}

fn table_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Result => "results",
        Kind::Event => "events",
    }
}

impl Spool {
    pub fn open(path: &Path, limit_bytes: u64) -> Result<Self> {
        let database = Connection::open(path)?;
        database.execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL;
             PRAGMA cache_size = -256;",
        )?;
        sqlite::set_max_bytes(&database, limit_bytes)?;
        // A journal that a crash had left has been rolled back by now, so none is overwritten.
        if !journal_of(path).exists() {
            std::fs::write(journal_of(path), vec![0; JOURNAL_BYTES]).ok();
        }
        FORMAT.create_or_check(&database, SCHEMA)?;
        if database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? != "ok" {
            return Err(damage("it fails SQLite's check"));
        }
        let count = number(&database, "SELECT (SELECT count(*) FROM results) + (SELECT count(*) FROM events)")?;
        let last_result = number(&database, "SELECT ifnull(max(number), 0) FROM results")?;
        let last_event = number(&database, "SELECT ifnull(max(number), 0) FROM events")?;
        Ok(Self { database, count, end: last_result.max(last_event).wrapping_add(1) })
    }

    pub fn set_limit(&self, limit_bytes: u64) -> Result<()> {
        sqlite::set_max_bytes(&self.database, limit_bytes)
    }

    /// Stores them in one transaction, giving up what must go to make room. That is added to
    /// `dropped`, even if it then fails.
    pub fn store(&mut self, mut entries: Vec<Entry>, dropped: &mut Dropped) -> Result<()> {
        let end = entries.last().map_or(self.end, |last| last.number + 1);
        loop {
            let full = match self.insert(&entries) {
                Err(error) if is_full(&error) => error,
                Err(error) => return Err(error),
                Ok(()) => {
                    self.end = end;
                    return Ok(());
                }
            };
            let wanted = entries.iter().map(|entry| entry.message.size()).sum::<usize>() as u64;
            if self.drop_oldest(Kind::Result, wanted, dropped)? {
                continue;
            }
            // With nothing on disk to give up, memory is the better place for them.
            if self.count == 0 && !self.is_at_limit(wanted)? {
                return Err(full);
            }
            let has_results = entries.iter().any(|entry| entry.kind == Kind::Result);
            let has_made_room = !has_results && self.drop_oldest(Kind::Event, wanted, dropped)?;
            if !has_made_room {
                let kind = if has_results { Kind::Result } else { Kind::Event };
                let excess = entries.iter().filter(|entry| entry.kind == kind).count().div_ceil(2);
                if excess == 0 {
                    return Err(full);
                }
                dropped.add(kind, excess as u64);
                let first_kept =
                    entries.iter().filter(|entry| entry.kind == kind).nth(excess).map(|entry| entry.number);
                entries.retain(|entry| entry.kind != kind || first_kept.is_some_and(|first| entry.number >= first));
            }
        }
    }

    fn is_at_limit(&self, wanted: u64) -> Result<bool> {
        let max_bytes = number(&self.database, "PRAGMA max_page_count")? * PAGE_BYTES;
        Ok(sqlite::file_bytes(&self.database)? + 2 * wanted.next_multiple_of(PAGE_BYTES) >= max_bytes)
    }

    fn insert(&mut self, entries: &[Entry]) -> Result<()> {
        let transaction = self.database.transaction()?;
        for Entry { number, kind, message, .. } in entries {
            let mut insert =
                transaction.prepare_cached(&format!("INSERT INTO {} VALUES (?, ?, ?)", table_of(*kind)))?;
            insert.execute(params![*number as i64, message.topic, &message.payload[..]])?;
        }
        transaction.commit()?;
        self.count += entries.len() as u64;
        Ok(())
    }

    /// Deletes until that many more bytes are free, or none of the kind is left. Returns whether any went.
    fn drop_oldest(&mut self, kind: Kind, bytes: u64, dropped: &mut Dropped) -> Result<bool> {
        let before = self.count;
        let enough = sqlite::free_bytes(&self.database)? + bytes;
        while sqlite::free_bytes(&self.database)? < enough {
            match self.delete(kind, i64::MAX, (bytes / 1024).clamp(4, DELETED_AT_ONCE as u64) as i64)? {
                0 => break,
                deleted => dropped.add(kind, deleted),
            }
        }
        Ok(self.count < before)
    }

    fn delete(&mut self, kind: Kind, before: i64, at_most: i64) -> Result<u64> {
        let table = table_of(kind);
        let statement = format!(
            "DELETE FROM {table} WHERE number IN (SELECT number FROM {table} WHERE number < ? ORDER BY number LIMIT ?)"
        );
        let deleted = self.database.prepare_cached(&statement)?.execute([before, at_most])? as u64;
        self.count = self.count.saturating_sub(deleted);
        Ok(deleted)
    }

    /// Once it is empty, the file shrinks again.
    pub fn delete_before(&mut self, number: u64) -> Result<()> {
        for kind in [Kind::Result, Kind::Event] {
            let mut at_once = 4096;
            loop {
                match self.delete(kind, number as i64, at_once) {
                    Err(error) if is_full(&error) && at_once > DELETED_AT_ONCE => at_once = DELETED_AT_ONCE,
                    Ok(deleted) if deleted == at_once as u64 => {}
                    outcome => break outcome.map(drop)?,
                }
            }
        }
        let spare = sqlite::free_bytes(&self.database)?.saturating_sub(RESERVE_BYTES);
        if self.count > 0 || spare == 0 {
            return Ok(());
        }
        match sqlite::release_free_bytes(&self.database, spare) {
            Err(error) if is_full(&error) => Ok(()),
            outcome => outcome,
        }
    }

    /// Returns the oldest few messages whose numbers are `from` or more.
    pub fn read(&self, from: u64) -> Result<Vec<(u64, Message)>> {
        let mut query = self.database.prepare_cached(
            "SELECT * FROM results WHERE number >= ?1 UNION ALL SELECT * FROM events WHERE number >= ?1 ORDER BY 1 LIMIT ?2",
        )?;
        let mut rows = query.query([from as i64, MAX_READ_MESSAGES])?;
        let mut messages = Vec::new();
        let mut bytes = 0;
        while bytes < MAX_READ_BYTES
            && let Some(row) = rows.next()?
        {
            let message = Message { topic: row.get(1)?, payload: row.get::<_, Vec<u8>>(2)?.into() };
            // No broker would take it, and all the others would wait behind it for ever.
            if message.topic.is_empty() || message.topic.contains(['+', '#', '\0']) {
                return Err(damage("a message has an impossible topic"));
            }
            bytes += message.size();
            messages.push((row.get::<_, i64>(0)? as u64, message));
        }
        Ok(messages)
    }

    pub fn used_bytes(&self) -> u64 {
        sqlite::used_bytes(&self.database).unwrap_or(0)
    }
}
