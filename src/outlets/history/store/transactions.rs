//! Runs each change as a transaction that fits the file and its journal, and makes room for it: the oldest snapshots go
//! first, then the oldest events, and never the sums.

use rusqlite::{Connection, Result};

use super::{MARGIN_BYTES, Store};
use crate::outlets::history::record::Record;
use crate::outlets::history::removal::Removal;
use crate::outlets::history::sums;
use crate::util::sqlite::{PAGE_BYTES, is_full};

/// A file that is smaller holds too few events to be worth giving them up for new ones, which can wait in memory.
const MIN_BYTES_TO_EVICT: u64 = 96 << 10;

impl Store {
    pub(super) fn transaction<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let transaction = self.database.unchecked_transaction()?;
        let value = work(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    /// Pages that this frees do not pass through the journal. They are erased afterwards, by `migrate`.
    pub(super) fn without_erasing<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.database.execute_batch("PRAGMA secure_delete = FAST")?;
        let outcome = self.transaction(|database| {
            let value = work(database)?;
            database.execute("UPDATE progress SET unerased_part = 0", [])?;
            Ok(value)
        });
        self.database.execute_batch("PRAGMA secure_delete = ON")?;
        outcome
    }

    pub(super) fn shorten_step(&mut self) {
        self.step_bytes = if self.step_bytes > PAGE_BYTES { self.step_bytes / 8 } else { 0 };
    }

    /// Runs a transaction that may need room. `work` gets those of `records` that suit the step, and the step's size.
    pub(super) fn write<T>(
        &mut self,
        records: &mut [Record],
        work: impl Fn(&Connection, &[Record], u64) -> Result<T>,
    ) -> Result<T> {
        loop {
            let count = count_within(records, self.step_bytes);
            let records = &mut records[..count];
            let needed: u64 = records.iter().map(Record::bytes).sum();
            if self.spare_bytes()? < needed + MARGIN_BYTES {
                let has_made_room = self.make_room(records)?;
                if has_made_room {
                    continue;
                }
            }
            let full = match self.transaction(|database| work(database, records, self.step_bytes)) {
                Err(error) if is_full(&error) => error,
                outcome => return outcome,
            };
            // A smaller transaction needs less of both the file and the journal, and costs nothing that is stored.
            if self.step_bytes > 0 {
                self.shorten_step();
                continue;
            }
            // With room in the file it is the journal that has none, and giving rows up would not help.
            let is_file_full = self.spare_bytes()? < 2 * needed + 4 * MARGIN_BYTES;
            if !is_file_full {
                return Err(full);
            }
            let has_made_room = self.make_room(records)?;
            if !has_made_room {
                return Err(full);
            }
        }
    }

    pub(super) fn may_evict(&self) -> Result<bool> {
        Ok(self.max_bytes()? >= MIN_BYTES_TO_EVICT)
    }

    /// The snapshots of the `incoming` events go before any stored event does. Returns whether anything went.
    pub(super) fn make_room(&mut self, incoming: &mut [Record]) -> Result<bool> {
        if !self.may_evict()? {
            return Ok(false);
        }
        let cause = self.eviction_cause();
        match self.remove(|database, bytes| Removal::of_snapshots(database, bytes, cause)) {
            Ok(removal) if removal.count() > 0 => {
                self.count_evicted(&removal);
                return Ok(true);
            }
            Err(error) if !is_full(&error) => return Err(error),
            // The last small snapshot may free less than its event's `snapshot_error` takes.
            _ => {}
        }
        if let Some(record) = incoming.iter_mut().find(|record| record.snapshot.is_some()) {
            let count = record.drop_snapshot(cause);
            self.count_evicted_snapshots(count);
            return Ok(true);
        }
        self.sums_bytes = None;
        if self.file.is_none() && self.sums_bytes()? > self.room.file / 2 {
            return sums::delete_oldest_day(&self.database);
        }
        let removal = self.remove(|database, bytes| Removal::of_events(database, bytes, i64::MAX))?;
        self.count_evicted(&removal);
        Ok(removal.count() > 0)
    }

    /// Erasing a row takes its size in the journal. If a full disk leaves too little for even one, that is erased later.
    pub(super) fn remove(&mut self, delete: impl Fn(&Connection, u64) -> Result<Removal>) -> Result<Removal> {
        loop {
            let bytes = self.step_bytes;
            let work = |database: &Connection| {
                let removal = delete(database, bytes)?;
                removal.note(database)?;
                Ok(removal)
            };
            let removal = match self.transaction(work) {
                Err(error) if is_full(&error) && bytes > 0 => {
                    self.shorten_step();
                    continue;
                }
                Err(error) if is_full(&error) => self.without_erasing(work)?,
                outcome => outcome?,
            };
            self.needs_wipe |= removal.count() > 0;
            return Ok(removal);
        }
    }

    /// This becomes the `snapshot_error` of an event whose snapshot made room.
    pub(super) fn eviction_cause(&self) -> &'static str {
        if self.room.is_bound_by_disk() { "the disk was full" } else { "the history was full" }
    }

    pub(super) fn count_evicted(&mut self, removal: &Removal) {
        match removal {
            Removal::Snapshots(_) => self.count_evicted_snapshots(removal.count()),
            Removal::Events(_) if self.room.is_bound_by_disk() => self.losses.dropped_events += removal.count(),
            Removal::Events(_) => self.losses.evicted_events += removal.count(),
        }
    }

    fn count_evicted_snapshots(&mut self, count: u64) {
        if self.room.is_bound_by_disk() {
            self.losses.dropped_snapshots += count;
        } else {
            self.losses.evicted_snapshots += count;
        }
    }
}

/// Returns how many of the first it takes to fill `bytes`. That is at least one, if there is any.
fn count_within(records: &[Record], bytes: u64) -> usize {
    let mut total = 0;
    for (index, record) in records.iter().enumerate() {
        total += record.bytes();
        if total >= bytes {
            return index + 1;
        }
    }
    records.len()
}
