//! The open history, and all that the writer asks of it.

mod transactions;

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, Result, params};

use super::losses::Losses;
use super::migration::{self, RoomFrom};
use super::record::Record;
use super::removal::Removal;
use super::room::{Room, size_of};
use super::schema::{EVENT_TABLES, FORMAT, FORMAT_1, OTHER_TABLES};
use super::sums::{self, SumBatch, quarter_of};
use super::unsaved::UnsavedSums;
use super::unset_clocks::{self, Correction};
use super::whole_since::WholeSince;
use crate::util::sqlite::ages::{self, Clocks};
use crate::util::sqlite::{self, DatabaseFile, PAGE_BYTES, is_full, journal_of, unless_full};

/// This is a quarter of the largest journal, and about 2,500 events.
pub const MAX_BATCH_BYTES: u64 = 1 << 20;
/// A file takes this much at once, so that it has room for events on the day when the disk is full.
const RESERVE_BYTES: u64 = 1 << 20;
/// This much of the file is kept free, since even giving a snapshot up lengthens its event.
const MARGIN_BYTES: u64 = 3 * PAGE_BYTES;

pub struct Store {
    database: Connection,
    /// This is `None` in memory.
    file: Option<DatabaseFile>,
    room: Room,
    /// What one transaction may add or remove, so that its journal stays within its share. It is lowered while a full
    /// disk leaves the journal less.
    step_bytes: u64,
    /// The journal may hold pages of rows that have been deleted.
    needs_wipe: bool,
    /// This is measured again once events have had to go.
    sums_bytes: Option<u64>,
    pub losses: Losses,
}

impl Store {
    pub fn open(path: &Path, room: Room, now: &Clocks) -> Result<Self> {
        let (database, file) = DatabaseFile::open(path)?;
        // A journal that stays keeps its blocks, so the oldest events can still go on a full disk.
        database.execute_batch(&format!(
            "PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = {}; PRAGMA synchronous = FULL;",
            room.journal
        ))?;
        if FORMAT_1.check(&database).is_err() {
            create_or_check(&database)?;
        }
        unless_full(file.reserve_journal(room.journal.min(size_of(&journal_of(path)) + room.free / 2)))?;
        let store = Self::prepare(database, Some(file), room, now)?;
        unless_full(store.reserve())?;
        Ok(store)
    }

    pub fn in_memory(room: Room, now: &Clocks) -> Result<Self> {
        let database = Connection::open_in_memory()?;
        create_or_check(&database)?;
        Self::prepare(database, None, room, now)
    }

    fn prepare(database: Connection, file: Option<DatabaseFile>, room: Room, now: &Clocks) -> Result<Self> {
        database.execute_batch("PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY;")?;
        database.set_prepared_statement_cache_capacity(48);
        let losses = Losses::default();
        let mut store = Self { database, file, room, step_bytes: 0, needs_wipe: true, sums_bytes: None, losses };
        if FORMAT_1.check(&store.database).is_ok() {
            store.set_room(room)?;
            store.begin_migration(now)?;
        }
        store.transaction(|database| ages::open(database, migration::last_id(database)?, now))?;
        store.set_room(room)?;
        Ok(store)
    }

    /// Gives up rows only if the new tables do not fit otherwise.
    fn begin_migration(&mut self, now: &Clocks) -> Result<()> {
        let cause = self.eviction_cause();
        let attempt = |room_from: RoomFrom| self.without_erasing(|database| migration::begin(database, room_from, now));
        let mut outcome = attempt(RoomFrom::Nothing);
        // Small snapshots are scattered, so giving them up may take more of the journal than a full disk leaves.
        for room_from in [RoomFrom::SnapshotsFirst { cause }, RoomFrom::Events] {
            if outcome.as_ref().is_err_and(is_full) && self.may_evict()? {
                outcome = attempt(room_from);
            }
        }
        for removal in outcome? {
            self.count_evicted(&removal);
        }
        Ok(())
    }

    fn reserve(&self) -> Result<()> {
        let wanted = self.room.file.min(RESERVE_BYTES).saturating_sub(MARGIN_BYTES);
        if self.file_bytes()? + MARGIN_BYTES >= wanted {
            return Ok(());
        }
        let bytes = wanted - self.used_bytes()?;
        let fill = format!("CREATE TABLE reserve AS SELECT zeroblob({bytes}); DROP TABLE reserve;");
        self.transaction(|database| database.execute_batch(&fill))
    }

    pub fn is_gone(&self) -> bool {
        self.file.as_ref().is_some_and(DatabaseFile::is_gone)
    }

    /// Returns whether a file of version 1 has been copied over it, whose tables then look like damage.
    pub fn is_overwritten(&self) -> bool {
        FORMAT_1.check(&self.database).is_ok()
    }

    /// Returns the connection for a query. That works even if the file has been deleted since the writer's last pass.
    pub fn for_reading(&self) -> &Connection {
        if let Some(file) = &self.file {
            file.remove_orphaned_journal();
        }
        &self.database
    }

    fn file_bytes(&self) -> Result<u64> {
        sqlite::file_bytes(&self.database)
    }

    pub fn used_bytes(&self) -> Result<u64> {
        sqlite::used_bytes(&self.database)
    }

    /// A file that is beyond a new limit keeps its size until it has been shrunk.
    fn max_bytes(&self) -> Result<u64> {
        Ok(self.room.file.max(self.file_bytes()?))
    }

    fn spare_bytes(&self) -> Result<u64> {
        Ok(self.max_bytes()? - self.used_bytes()?)
    }

    pub fn sums_bytes(&mut self) -> Result<u64> {
        let bytes = self.sums_bytes.map_or_else(|| sums::bytes(&self.database), Ok)?;
        self.sums_bytes = Some(bytes);
        Ok(bytes)
    }

    pub fn room(&self) -> Room {
        self.room
    }

    pub fn set_room(&mut self, room: Room) -> Result<()> {
        self.room = room;
        self.step_bytes = (self.max_bytes()? / 32).clamp(PAGE_BYTES, MAX_BATCH_BYTES);
        sqlite::set_max_bytes(&self.database, room.file.max(PAGE_BYTES))
    }

    pub fn step_bytes(&self) -> u64 {
        self.step_bytes
    }

    /// Stores the first of them, as many as suit one transaction, and takes those out of the list.
    pub fn store(&mut self, records: &mut Vec<Record>, max_age: Option<Duration>, now: &Clocks) -> Result<()> {
        let max_record_bytes = self.room.file_by_limit / 2;
        for record in records.iter_mut().filter(|record| record.bytes() > max_record_bytes) {
            self.losses.evicted_snapshots += record.drop_snapshot("it does not fit in the history");
        }
        let count = self.write(records, |database, records, _| insert(database, records, max_age, now))?;
        records.drain(..count);
        Ok(())
    }

    /// Stores all of them, and takes out those that have been stored even if it then fails.
    pub fn store_sums(&mut self, unsaved: &mut UnsavedSums) -> Result<()> {
        while !unsaved.is_empty() {
            let count = self.write(&mut [], |database, _, bytes| unsaved.write_first(database, bytes))?;
            unsaved.remove_first(count);
        }
        Ok(())
    }

    /// Takes one step towards the true times of events. Returns whether any was needed.
    pub fn redate(&mut self) -> Result<bool> {
        let Some(correction) = Correction::find(&self.database)? else { return Ok(false) };
        self.write(&mut [], |database, _, bytes| correction.apply(database, bytes))?;
        Ok(true)
    }

    /// Deletes some of the events that are too old. Returns whether there were any.
    pub fn expire(&mut self, max_age: Option<Duration>, now: &Clocks) -> Result<bool> {
        let Some(last_id) = ages::expired(&self.database, max_age, now)? else { return Ok(false) };
        let removal = self.remove(|database, bytes| Removal::of_events(database, bytes, last_id))?;
        if removal.count() == 0 {
            ages::forget(&self.database, last_id)?;
        }
        Ok(true)
    }

    /// The erasing that ends a migration is part of it, but not that which a full disk has put off.
    pub fn is_migrating(&self) -> Result<bool> {
        Ok(*migration::unsummed(&self.database)?.end() > 0 && self.is_migrating_or_erasing()?)
    }

    pub fn is_migrating_or_erasing(&self) -> Result<bool> {
        Ok(!migration::unsummed(&self.database)?.is_empty() || self.unerased_part()?.is_some())
    }

    /// Takes one step of a migration, or of erasing. Returns whether any was needed.
    pub fn migrate(&mut self, now: &Clocks) -> Result<bool> {
        if !migration::unsummed(&self.database)?.is_empty() {
            self.write(&mut [], |database, _, bytes| migration::step(database, bytes, now))?;
            return Ok(true);
        }
        let Some(part) = self.unerased_part()? else { return Ok(false) };
        let has_more = self.file.as_ref().map_or(Ok(false), |file| file.erase_unused(&self.database, part as u64))?;
        if has_more {
            self.database.execute("UPDATE progress SET unerased_part = ?", [part + 1])?;
        } else {
            self.database.execute("UPDATE progress SET unerased_part = NULL, last_unsummed = 0", [])?;
        }
        self.needs_wipe = true;
        Ok(true)
    }

    fn unerased_part(&self) -> Result<Option<i64>> {
        self.database.prepare_cached("SELECT unerased_part FROM progress")?.query_row([], |row| row.get(0))
    }

    /// Takes one step towards a room that has been made smaller. Returns whether one could be taken.
    pub fn shrink(&mut self) -> Result<bool> {
        let excess = self.file_bytes()?.saturating_sub(self.room.file);
        if excess == 0 {
            return Ok(false);
        }
        if self.used_bytes()? > self.room.file {
            let has_made_room = self.make_room(&mut [])?;
            if has_made_room {
                return Ok(true);
            }
        }
        if sqlite::free_bytes(&self.database)? == 0 {
            return Ok(false);
        }
        match sqlite::release_free_bytes(&self.database, excess.min(self.step_bytes.max(PAGE_BYTES))) {
            Err(error) if is_full(&error) && self.step_bytes > PAGE_BYTES => self.shorten_step(),
            outcome => outcome?,
        }
        Ok(true)
    }

    /// Erases from the journal what has been deleted.
    pub fn wipe_journal(&mut self) -> Result<()> {
        if let Some(file) = &self.file
            && self.needs_wipe
        {
            file.wipe_journal(&self.database)?;
        }
        self.needs_wipe = false;
        Ok(())
    }
}

fn create_or_check(database: &Connection) -> Result<()> {
    FORMAT.create_or_check(database, &format!("{EVENT_TABLES} {OTHER_TABLES} {}", ages::SCHEMA))
}

/// Returns how many there were.
fn insert(database: &Connection, records: &[Record], max_age: Option<Duration>, now: &Clocks) -> Result<usize> {
    let mut sums = SumBatch::default();
    let mut ids = Vec::new();
    for record in records {
        let kind = record.kind.id(database)?;
        let clock = unset_clocks::id_of(database, record.unset_clock.as_ref())?;
        let mut insert = database.prepare_cached("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)")?;
        let id = insert.insert(params![record.time.0, kind, record.json, clock])?;
        ids.push(id);
        if let Some(snapshot) = &record.snapshot {
            database.prepare_cached("INSERT INTO snapshots VALUES (?, ?)")?.execute(params![id, snapshot.jpeg])?;
        }
        if record.has_lost_snapshot {
            WholeSince::after_snapshot(record.time).save(database, clock)?;
        }
        if let Some(sum) = record.sum {
            sums.add(kind, clock, quarter_of(record.time), sum);
        }
    }
    sums.add_to(database)?;
    if let Some((first, last)) = ids.first().zip(ids.last()) {
        ages::note(database, *first..=*last, max_age, now)?;
    }
    Ok(records.len())
}
