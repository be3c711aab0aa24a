//! Makes room in a full spool: the oldest results go first, then snapshots, and events last.

use rusqlite::Result;

use super::{Spool, table_of};
use crate::outlets::outbox::in_memory::Entry;
use crate::outlets::outbox::message::{Dropped, Kind};
use crate::util::sqlite::{self, PAGE_BYTES, is_full, number};

/// The tables' inner pages take up to this much more.
const SLACK_BYTES: u64 = 4 * PAGE_BYTES;
const MAX_DROPPED_AT_ONCE: u64 = 32;
/// This is the `snapshot_error` of an event whose snapshot was given up.
const NO_ROOM: &str = "the spool had no room for it";

/// What may be given up to make room.
#[derive(Clone, Copy)]
pub enum MayDrop {
    Nothing,
    /// These two are only of what the spool holds already.
    Results,
    ResultsAndSnapshots,
    Anything,
}

impl Spool {
    /// At the spool's own limit anything may be given up. What has gone is added to `dropped`, even if it then fails.
    pub fn make_room_and_insert(
        &mut self,
        mut entries: Vec<Entry>,
        on_full_disk: MayDrop,
        dropped: &mut Dropped,
    ) -> Result<()> {
        let size_of = |entries: &[Entry]| entries.iter().map(|entry| entry.message.size()).sum::<usize>() as u64;
        let may_drop = if self.is_at_limit(size_of(&entries))? { MayDrop::Anything } else { on_full_disk };
        loop {
            let full = match self.insert(&entries) {
                Err(error) if is_full(&error) => error,
                outcome => return outcome,
            };
            let wanted = size_of(&entries);
            let has_made_room = match may_drop {
                MayDrop::Nothing => false,
                MayDrop::Results => self.drop_oldest(Kind::Result, wanted, dropped)?,
                MayDrop::ResultsAndSnapshots => {
                    self.drop_oldest(Kind::Result, wanted, dropped)? || self.drop_oldest_snapshots(wanted, dropped)?
                }
                MayDrop::Anything => {
                    self.drop_oldest(Kind::Result, wanted, dropped)?
                        || drop_older_half(&mut entries, Kind::Result, dropped)
                        || self.drop_oldest_snapshots(wanted, dropped)?
                        || drop_first_snapshot(&mut entries, dropped)
                        || self.drop_oldest(Kind::Event, wanted, dropped)?
                        || drop_older_half(&mut entries, Kind::Event, dropped)
                }
            };
            if !has_made_room {
                return Err(full);
            }
        }
    }

    /// Returns whether it is the limit, and not the disk, that has no room for that many bytes.
    fn is_at_limit(&self, wanted: u64) -> Result<bool> {
        let max_bytes = number(&self.database, "PRAGMA max_page_count")? * PAGE_BYTES;
        let may_grow = max_bytes.saturating_sub(sqlite::file_bytes(&self.database)?);
        // Pages are seldom filled to their ends, so rows can need twice their size.
        let may_be_too_much = 2 * wanted.next_multiple_of(PAGE_BYTES) + SLACK_BYTES >= may_grow;
        Ok(may_be_too_much && self.file.free_disk_bytes() >= may_grow)
    }

    /// Deletes until that many more bytes are free, or none of the kind is left. Returns whether any went.
    fn drop_oldest(&mut self, kind: Kind, bytes: u64, dropped: &mut Dropped) -> Result<bool> {
        let before = self.counts[kind];
        let enough = sqlite::free_bytes(&self.database)? + bytes;
        let at_once = (bytes / 1024).clamp(4, MAX_DROPPED_AT_ONCE);
        let query = format!("SELECT number FROM {} ORDER BY number LIMIT {at_once}", table_of(kind));
        while sqlite::free_bytes(&self.database)? < enough {
            let number_of = |row: &rusqlite::Row| row.get::<_, i64>(0).map(|number| number as u64);
            let oldest: Vec<u64> =
                self.database.prepare_cached(&query)?.query_map([], number_of)?.collect::<Result<_>>()?;
            if oldest.is_empty() {
                break;
            }
            let count = self.counts[kind];
            let deleted = self.delete(kind, &oldest);
            dropped.messages[kind] += count - self.counts[kind];
            deleted?;
        }
        Ok(self.counts[kind] < before)
    }

    /// Goes on until that many more bytes are free, or no snapshot is left. Returns whether any went.
    fn drop_oldest_snapshots(&mut self, bytes: u64, dropped: &mut Dropped) -> Result<bool> {
        let before = dropped.snapshots;
        let enough = sqlite::free_bytes(&self.database)? + bytes;
        while self.stripped_up_to + 1 < self.ends.events as i64 && sqlite::free_bytes(&self.database)? < enough {
            self.strip_next_snapshot(self.ends.events as i64 - 1, NO_ROOM, dropped)?;
        }
        Ok(dropped.snapshots > before)
    }
}

/// Returns whether there was any of that kind.
fn drop_older_half(entries: &mut Vec<Entry>, kind: Kind, dropped: &mut Dropped) -> bool {
    let numbers: Vec<u64> = entries.iter().filter(|entry| entry.id.kind == kind).map(|entry| entry.id.number).collect();
    let older = &numbers[..numbers.len().div_ceil(2)];
    let Some(last) = older.last() else { return false };
    entries.retain(|entry| entry.id.kind != kind || entry.id.number > *last);
    dropped.messages[kind] += older.len() as u64;
    true
}

/// Returns whether any had one.
fn drop_first_snapshot(events: &mut [Entry], dropped: &mut Dropped) -> bool {
    for event in events {
        if let Some(shorter) = event.message.without_snapshot(NO_ROOM) {
            event.message = shorter;
            dropped.snapshots += 1;
            return true;
        }
    }
    false
}
