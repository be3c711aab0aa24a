//! Erases snapshots that may no longer be kept, and the traces of messages that have gone.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::{Spool, message_of, unset_clocks};
use crate::outlets::outbox::message::Dropped;
use crate::util::sqlite::ages::{self, Clocks};
use crate::util::sqlite::{self, DatabaseFile, unless_full};

const MAX_STRIPPED_AT_ONCE: i64 = 32;
/// An empty spool keeps this much of its file, for the day when the disk is full.
const RESERVE_BYTES: u64 = 1 << 20;
/// This is the `snapshot_error` of an event whose snapshot has expired.
const EXPIRED: &str = "it was older than the history's `days` before it could be sent";

/// Releases that kept no ages also left what they had sent in the file.
pub fn erase_leftovers(database: &Connection, file: &DatabaseFile) -> Result<()> {
    let has_ages = database.table_exists(None, "age_marks")?;
    let mut has_more = !has_ages;
    let mut part = 0;
    while has_more {
        has_more = file.erase_unused(database, part)?;
        part += 1;
    }
    Ok(())
}

impl Spool {
    pub(super) fn open_ages(&mut self) -> Result<()> {
        let last_event = self.ends.events.checked_sub(1).map(|number| number as i64);
        ages::open(&self.database, last_event, &Clocks::now())?;
        self.has_ages = true;
        Ok(())
    }

    /// Does the work that can wait: it erases a few snapshots that have expired, and what has been deleted.
    pub fn tidy(&mut self, clocks: &Clocks, dropped: &mut Dropped) -> Result<()> {
        unless_full(self.expire_snapshots(clocks, dropped))?;
        if self.has_unset_clocks {
            unless_full(unset_clocks::store_corrections(&self.database))?;
        }
        if self.needs_wipe { self.clean_up() } else { Ok(()) }
    }

    /// Erases what deletions have left. An empty spool's file shrinks again.
    pub(super) fn clean_up(&mut self) -> Result<()> {
        unless_full(self.forget_what_has_gone())?;
        let spare = sqlite::free_bytes(&self.database)?.saturating_sub(RESERVE_BYTES);
        if self.count() == 0 && spare > 0 {
            unless_full(sqlite::release_free_bytes(&self.database, spare))?;
        }
        self.file.wipe_journal(&self.database)?;
        self.needs_wipe = false;
        Ok(())
    }

    fn expire_snapshots(&mut self, clocks: &Clocks, dropped: &mut Dropped) -> Result<()> {
        if !self.has_ages {
            self.open_ages()?;
        }
        let Some(last) = ages::expired(&self.database, self.max_age, clocks)? else { return Ok(()) };
        for _ in 0..MAX_STRIPPED_AT_ONCE {
            if self.stripped_up_to >= last {
                return ages::forget(&self.database, last);
            }
            self.strip_next_snapshot(last, EXPIRED, dropped)?;
        }
        Ok(())
    }

    /// Takes the snapshot from the oldest event up to `last` that has one.
    pub(super) fn strip_next_snapshot(&mut self, last: i64, cause: &str, dropped: &mut Dropped) -> Result<()> {
        let query = r#"SELECT * FROM events WHERE number > ? AND number <= ? AND instr(payload, CAST('"snapshot":' AS BLOB))
            ORDER BY number LIMIT 1"#;
        let found =
            self.database.prepare_cached(query)?.query_row([self.stripped_up_to, last], message_of).optional()?;
        let Some((number, event)) = found else {
            self.stripped_up_to = last;
            return Ok(());
        };
        if let Some(shorter) = event.without_snapshot(cause) {
            self.needs_wipe = true;
            let transaction = self.database.transaction()?;
            // A deletion packs the table's pages again, and an update would leave them mostly empty.
            transaction.execute("DELETE FROM events WHERE number = ?", [number as i64])?;
            transaction.execute(
                "INSERT INTO events VALUES (?, ?, ?)",
                params![number as i64, shorter.topic, &shorter.payload[..]],
            )?;
            transaction.commit()?;
            dropped.snapshots += 1;
        }
        self.stripped_up_to = number as i64;
        Ok(())
    }

    /// Numbers start again in an empty spool, so nothing may be remembered of messages that have gone.
    fn forget_what_has_gone(&mut self) -> Result<()> {
        let first = self.first_numbers()?;
        if self.has_unset_clocks {
            let last = self.ends.events.max(self.ends.results) as i64 - 1;
            unset_clocks::keep_only(&self.database, first.events.min(first.results) as i64, last)?;
            self.has_unset_clocks = unset_clocks::has_any(&self.database)?;
        }
        if self.has_ages {
            ages::forget(&self.database, first.events as i64 - 1)?;
        }
        Ok(())
    }
}
