//! The history's tables, and all that changes them.

use std::path::Path;

use rusqlite::{Connection, Result, params};

use super::moment::Moment;
use super::record::{Record, stored_bytes};
use crate::util::sqlite::{self, Format, PAGE_BYTES, is_full};

pub const FORMAT: Format = Format { name: "history", application_id: u32::from_be_bytes(*b"tskh") as u64, version: 1 };
/// This is a quarter of the largest journal, and about 2,500 events.
pub const MAX_BATCH_BYTES: u64 = 1 << 20;
/// Every time zone is a whole number of quarters of an hour from UTC.
pub const QUARTER_MS: i64 = 15 * 60 * 1000;

/// Events are of few kinds, and every filter is on the kind. So one index serves all queries, and
/// none reads an event that it does not return. `counts` does the same for the sums.
fn schema() -> String {
    format!(
        "CREATE TABLE kinds (
             id INTEGER PRIMARY KEY,
             event TEXT NOT NULL, model TEXT NOT NULL, camera TEXT NOT NULL, label TEXT NOT NULL, place TEXT NOT NULL,
             UNIQUE (event, model, camera, label, place));
         CREATE TABLE events (
             id INTEGER PRIMARY KEY AUTOINCREMENT, time_ms INTEGER NOT NULL, kind INTEGER NOT NULL, json TEXT NOT NULL);
         CREATE INDEX events_by_kind ON events (kind, time_ms);
         CREATE TABLE snapshots (id INTEGER PRIMARY KEY, jpeg BLOB NOT NULL);
         CREATE TABLE counts (
             kind INTEGER, quarter INTEGER, count INTEGER NOT NULL, PRIMARY KEY (kind, quarter)) WITHOUT ROWID;
         CREATE TRIGGER count_in AFTER INSERT ON events BEGIN
             INSERT INTO counts VALUES (new.kind, new.time_ms / {QUARTER_MS}, 1) ON CONFLICT DO UPDATE SET count = count + 1;
         END;
         CREATE TRIGGER count_out AFTER DELETE ON events BEGIN
             UPDATE counts SET count = count - 1 WHERE kind = old.kind AND quarter = old.time_ms / {QUARTER_MS};
             DELETE FROM counts WHERE kind = old.kind AND quarter = old.time_ms / {QUARTER_MS} AND count = 0;
             DELETE FROM snapshots WHERE id = old.id;
         END;"
    )
}

fn batch_for(file_bytes: u64) -> u64 {
    (file_bytes / 32).clamp(PAGE_BYTES, MAX_BATCH_BYTES)
}

pub struct Store {
    pub database: Connection,
    /// The size that the file may have, in bytes.
    room: u64,
}

impl Store {
    pub fn open(path: &Path, room: u64, journal_room: u64) -> Result<Self> {
        let database = Connection::open(path)?;
        // A journal that stays keeps its blocks, so the oldest events can still go on a full disk.
        database.execute_batch(&format!(
            "PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = {journal_room}; PRAGMA synchronous = FULL;"
        ))?;
        Self::prepare(database, room)
    }

    pub fn in_memory(room: u64) -> Result<Self> {
        Self::prepare(Connection::open_in_memory()?, room)
    }

    fn prepare(database: Connection, room: u64) -> Result<Self> {
        database.execute_batch("PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY;")?;
        FORMAT.create_or_check(&database, &schema())?;
        Ok(Self { database, room })
    }

    fn file_bytes(&self) -> Result<u64> {
        sqlite::file_bytes(&self.database)
    }

    pub fn used_bytes(&self) -> Result<u64> {
        sqlite::used_bytes(&self.database)
    }

    pub fn set_room(&mut self, room: u64) -> Result<()> {
        self.room = room;
        sqlite::set_max_bytes(&self.database, room)
    }

    /// Returns what one transaction may add or remove, so that its journal stays within its share.
    pub fn batch_bytes(&self) -> u64 {
        batch_for(self.room)
    }

    /// A file that is far beyond a new limit gets there in steps that suit its own size.
    fn removal_bytes(&self) -> Result<u64> {
        Ok(batch_for(self.room.max(self.file_bytes()?)))
    }

    /// Takes one step towards a room that has been made smaller. Returns whether any was needed.
    pub fn shrink(&mut self) -> Result<bool> {
        let excess = self.file_bytes()?.saturating_sub(self.room);
        if excess == 0 {
            return Ok(false);
        }
        if self.used_bytes()? > self.room {
            return self.delete_oldest();
        }
        sqlite::release_free_bytes(&self.database, excess.min(self.removal_bytes()?))?;
        Ok(true)
    }

    /// Stores them in one transaction, after the oldest have made room.
    pub fn store(&mut self, records: &mut [Record]) -> Result<()> {
        for record in records.iter_mut().filter(|record| record.bytes() > self.room / 2) {
            record.drop_snapshot("it does not fit in the history");
        }
        loop {
            let needed: u64 = records.iter().map(Record::bytes).sum();
            if self.used_bytes()? + needed > self.room {
                let has_made_room = self.delete_oldest()?;
                if has_made_room {
                    continue;
                }
            }
            let Err(error) = self.insert(records) else { return Ok(()) };
            // Far from its limit it is the disk that is full, and then nothing is given up.
            if !is_full(&error) || !self.is_nearly_full(needed)? {
                return Err(error);
            }
            let has_made_room = self.delete_oldest()?;
            if !has_made_room {
                return Err(error);
            }
        }
    }

    /// Pages are seldom filled to their ends, so rows can need twice their size.
    fn is_nearly_full(&self, needed: u64) -> Result<bool> {
        Ok(self.used_bytes()? + 2 * needed + 64 * PAGE_BYTES > self.room)
    }

    fn insert(&mut self, records: &[Record]) -> Result<()> {
        let transaction = self.database.transaction()?;
        for Record { time, kind, json, snapshot, .. } in records {
            let kind = params![kind.event, kind.model, kind.camera, kind.label, kind.place];
            let known = "SELECT id FROM kinds WHERE (event, model, camera, label, place) = (?, ?, ?, ?, ?)";
            let kind_id = match transaction.prepare_cached(known)?.query_row(kind, |row| row.get(0)) {
                Err(rusqlite::Error::QueryReturnedNoRows) => {
                    transaction.prepare_cached("INSERT INTO kinds VALUES (NULL, ?, ?, ?, ?, ?)")?.insert(kind)?
                }
                found => found?,
            };
            let mut insert = transaction.prepare_cached("INSERT INTO events VALUES (NULL, ?, ?, ?)")?;
            let id = insert.insert(params![time.0, kind_id, json])?;
            if let Some(snapshot) = snapshot {
                transaction
                    .prepare_cached("INSERT INTO snapshots VALUES (?, ?)")?
                    .execute(params![id, snapshot.jpeg])?;
            }
        }
        transaction.commit()
    }

    /// Deletes a batch of those that were stored first, whatever the clock said then. Returns whether any went.
    fn delete_oldest(&mut self) -> Result<bool> {
        self.delete_a_batch("ORDER BY id", [])
    }

    /// Deletes one batch of the events before that moment. Returns whether any went.
    pub fn delete_before(&mut self, moment: Moment) -> Result<bool> {
        self.delete_a_batch("WHERE kind IN (SELECT id FROM kinds) AND time_ms < ?", [moment.0])
    }

    fn delete_a_batch(&mut self, which: &str, parameters: impl rusqlite::Params) -> Result<bool> {
        let mut ids = Vec::<i64>::new();
        let enough = self.removal_bytes()?;
        {
            let size = "length(json) + ifnull(length(jpeg), 0)";
            let query = format!("SELECT id, {size} FROM events LEFT JOIN snapshots USING (id) {which}");
            let mut query = self.database.prepare_cached(&query)?;
            let mut rows = query.query(parameters)?;
            let mut bytes = 0;
            while bytes < enough
                && let Some(row) = rows.next()?
            {
                ids.push(row.get(0)?);
                bytes += stored_bytes(row.get::<_, u32>(1)? as usize);
            }
        }
        let transaction = self.database.transaction()?;
        for id in &ids {
            transaction.prepare_cached("DELETE FROM events WHERE id = ?")?.execute([id])?;
        }
        transaction.commit()?;
        Ok(!ids.is_empty())
    }
}
