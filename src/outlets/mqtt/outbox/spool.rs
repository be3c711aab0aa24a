//! Messages on disk, in SQLite. `spool_limit` is the database's own limit, so reaching it and
//! filling the disk are one and the same case.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, Result, params};

use super::backlog::{Entry, Kind, Message};

const VERSION: i64 = 1;
/// "tsuk"
const APPLICATION_ID: i64 = 0x7473_756b;
const PAGE_BYTES: u64 = 4096;
/// By kind. Each has its own, so that the oldest result is found without passing old events.
const TABLES: [&str; 2] = ["results", "events"];
/// Taken beforehand for the journal: on a full disk, deleting needs room too.
const JOURNAL_BYTES: usize = 512 << 10;
/// Few enough for their pages to fit in that journal.
const DELETED_AT_ONCE: i64 = 32;
const READ_AT_ONCE: (i64, usize) = (512, 1 << 20);

pub struct Spool {
    database: Connection,
    pub count: u64,
    /// Above every number that it holds.
    pub end: u64,
}

pub fn is_damage(error: &rusqlite::Error) -> bool {
    // Other errors than SQLite's own are values of the wrong type.
    error
        .sqlite_error_code()
        .is_none_or(|code| matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown))
}

fn is_full(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DiskFull)
}

fn damage(why: &str) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT), Some(why.into()))
}

pub fn journal_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push("-journal");
    name.into()
}

impl Spool {
    pub fn open(path: &Path, limit: u64) -> Result<Self> {
        let database = Connection::open(path)?;
        database.execute_batch(&format!(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL;
             PRAGMA cache_size = -256; PRAGMA max_page_count = {};",
            limit / PAGE_BYTES
        ))?;
        let number = |query: &str| database.query_row(query, [], |row| row.get::<_, i64>(0));
        // Only now: a journal that was there has been rolled back.
        if !journal_of(path).exists() {
            std::fs::write(journal_of(path), vec![0; JOURNAL_BYTES]).ok();
        }
        if number("PRAGMA page_count")? == 0 {
            database.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        if number("SELECT count(*) FROM sqlite_schema")? == 0 {
            let columns = "number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL";
            database.execute_batch(&format!(
                "BEGIN; CREATE TABLE results ({columns}); CREATE TABLE events ({columns});
                 PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; COMMIT;"
            ))?;
        }
        if [number("PRAGMA application_id")?, number("PRAGMA user_version")?] != [APPLICATION_ID, VERSION] {
            return Err(damage("it is not a spool of this release"));
        }
        if database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? != "ok" {
            return Err(damage("it fails SQLite's check"));
        }
        let of_both = |each: &str| number(&format!("SELECT {each}")).map(|number| number as u64);
        let count = of_both("(SELECT count(*) FROM results) + (SELECT count(*) FROM events)")?;
        let end = of_both(
            "1 + max(ifnull((SELECT max(number) FROM results), 0), ifnull((SELECT max(number) FROM events), 0))",
        )?;
        Ok(Self { database, count, end })
    }

    /// Stores them in one transaction, giving up what must go to make room. That is added to
    /// `dropped`, by kind, even if it then fails.
    pub fn store(&mut self, mut entries: Vec<Entry>, dropped: &mut [u64; 2]) -> Result<()> {
        let end = entries.last().map_or(self.end, |last| last.number + 1);
        loop {
            let full = match self.insert(&entries) {
                Err(error) if is_full(&error) => error,
                inserted => return inserted.map(|()| self.end = end),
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
            if has_results || !self.drop_oldest(Kind::Event, wanted, dropped)? {
                let kind = if has_results { Kind::Result } else { Kind::Event };
                let excess = entries.iter().filter(|entry| entry.kind == kind).count().div_ceil(2);
                if excess == 0 {
                    return Err(full);
                }
                dropped[kind as usize] += excess as u64;
                let first_kept =
                    entries.iter().filter(|entry| entry.kind == kind).nth(excess).map(|entry| entry.number);
                entries.retain(|entry| entry.kind != kind || first_kept.is_some_and(|first| entry.number >= first));
            }
        }
    }

    fn pages(&self, pragma: &str) -> Result<u64> {
        self.database.query_row(&format!("PRAGMA {pragma}"), [], |row| row.get::<_, i64>(0)).map(|pages| pages as u64)
    }

    fn is_at_limit(&self, wanted: u64) -> Result<bool> {
        Ok(self.pages("page_count")? + 2 * wanted.div_ceil(PAGE_BYTES) >= self.pages("max_page_count")?)
    }

    fn insert(&mut self, entries: &[Entry]) -> Result<()> {
        let transaction = self.database.transaction()?;
        for Entry { number, kind, message } in entries {
            let mut insert =
                transaction.prepare_cached(&format!("INSERT INTO {} VALUES (?, ?, ?)", TABLES[*kind as usize]))?;
            insert.execute(params![*number as i64, message.topic, &message.payload[..]])?;
        }
        transaction.commit().map(|()| self.count += entries.len() as u64)
    }

    /// Until that many more bytes are free, or none of the kind is left. Returns whether any went.
    fn drop_oldest(&mut self, kind: Kind, bytes: u64, dropped: &mut [u64; 2]) -> Result<bool> {
        let (before, enough) = (self.count, self.pages("freelist_count")? + bytes.div_ceil(PAGE_BYTES));
        while self.pages("freelist_count")? < enough {
            match self.delete(kind, i64::MAX, (bytes / 1024).clamp(4, DELETED_AT_ONCE as u64) as i64)? {
                0 => break,
                deleted => dropped[kind as usize] += deleted,
            }
        }
        Ok(self.count < before)
    }

    fn delete(&mut self, kind: Kind, before: i64, at_most: i64) -> Result<u64> {
        let table = TABLES[kind as usize];
        let statement = format!(
            "DELETE FROM {table} WHERE number IN (SELECT number FROM {table} WHERE number < ? ORDER BY number LIMIT ?)"
        );
        let deleted = self.database.prepare_cached(&statement)?.execute([before, at_most])? as u64;
        self.count = self.count.saturating_sub(deleted);
        Ok(deleted)
    }

    /// Once it is empty, the file shrinks again.
    pub fn forget_before(&mut self, number: u64) -> Result<()> {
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
        // A little is kept, for the day when the disk is full.
        let spare = self.pages("freelist_count")?.saturating_sub(256);
        if self.count == 0 && spare > 0 {
            let vacuum = self
                .database
                .prepare(&format!("PRAGMA incremental_vacuum({spare})"))?
                .query_map([], |_| Ok(()))?
                .collect();
            return Result::or_else(vacuum, |error| if is_full(&error) { Ok(()) } else { Err(error) });
        }
        Ok(())
    }

    /// The oldest few whose numbers are `from` or more.
    pub fn read(&self, from: u64) -> Result<Vec<(u64, Message)>> {
        let mut query = self.database.prepare_cached(
            "SELECT * FROM results WHERE number >= ?1 UNION ALL SELECT * FROM events WHERE number >= ?1 ORDER BY 1 LIMIT ?2",
        )?;
        let (mut rows, mut messages, mut bytes) = (query.query([from as i64, READ_AT_ONCE.0])?, Vec::new(), 0);
        while bytes < READ_AT_ONCE.1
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

    pub fn bytes(&self) -> Result<u64> {
        Ok((self.pages("page_count")? - self.pages("freelist_count")?) * PAGE_BYTES)
    }
}
