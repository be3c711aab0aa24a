//! Saves what can be saved from a store whose file has been deleted, replaced or damaged.

use std::path::Path;

use rusqlite::Connection;

use super::moment::Moment;
use super::rescued_sums::RescuedSums;
use super::room::{Room, size_of};
use super::store::Store;
use super::unsaved::UnsavedSums;
use super::whole_since::WholeSince;
use crate::util::sqlite::{self, DatabaseFile};
use crate::util::wall_clock;

/// New events and queries wait for the copy, so a history that is larger than the default limit is not copied.
const MAX_COPIED_BYTES: u64 = 256 << 20;
const REPLACED: &str = "was replaced by another file while it was in use, and the history goes on in that";

#[derive(Default)]
pub struct Rescue {
    /// What has become of the file and its contents, for the log and the status.
    pub outcome: String,
    pub lost_events: u64,
    /// These are for the new file.
    pub unsaved: UnsavedSums,
}

/// The store's file is no longer at `path`, but can still be read. `room` is `None` if the disk cannot be asked.
pub fn from_deleted(store: Store, path: &Path, room: Option<Room>) -> Rescue {
    let database = store.for_reading();
    if size_of(path) > 0 {
        // The other file may be a backup of this one, so adding the sums to it could count them twice.
        return Rescue { outcome: REPLACED.into(), lost_events: count_events(database), ..Rescue::default() };
    }
    let max_bytes = room.map_or(0, |room| room.spare.min(MAX_COPIED_BYTES));
    if store.used_bytes().is_ok_and(|bytes| bytes <= max_bytes) {
        match DatabaseFile::restore(database, path) {
            Ok(()) => {
                let outcome = "was deleted while it was in use, so a new file has been made with all that it held";
                return Rescue { outcome: outcome.into(), ..Rescue::default() };
            }
            Err(error) => tracing::warn!("{error}"),
        }
    }
    let outcome =
        "was deleted while it was in use, so a new file takes its place. Its sums are kept, but not its events";
    Rescue { outcome: outcome.into(), ..sums_of(Some(database)) }
}

/// The store is `None` if the file could not even be opened.
pub fn from_damaged(store: Option<Store>, cause: &str) -> Rescue {
    let outcome = format!("could not be used ({cause}), so it has been set aside and a new file takes its place");
    Rescue { outcome, ..sums_of(store.as_ref().map(Store::for_reading)) }
}

/// Nothing of the earlier contents is left to count.
pub fn from_overwritten() -> Rescue {
    Rescue { outcome: REPLACED.into(), ..Rescue::default() }
}

fn sums_of(database: Option<&Connection>) -> Rescue {
    let sums = database.map(RescuedSums::read).unwrap_or_default();
    let mut unsaved = UnsavedSums::of_lost_file(sums.days);
    let now = wall_clock::date(wall_clock::now());
    let lost_until = Moment::of(now.time);
    match database.map(WholeSince::read) {
        Some(Ok(before)) if sums.is_whole => {
            unsaved.note_missing(None, before);
            unsaved.note_missing(now.unset_clock.as_ref(), WholeSince::after_event(lost_until));
        }
        _ => unsaved.note_missing(now.unset_clock.as_ref(), WholeSince::after_sum(lost_until)),
    }
    Rescue { outcome: String::new(), lost_events: database.map_or(0, count_events), unsaved }
}

/// Where damage stops the count, the first and the last id give an upper bound, if those can be read.
fn count_events(database: &Connection) -> u64 {
    let span = "SELECT ifnull((SELECT max(id) FROM events) - (SELECT min(id) FROM events) + 1, 0)";
    sqlite::number(database, "SELECT count(*) FROM events").or_else(|_| sqlite::number(database, span)).unwrap_or(0)
}
