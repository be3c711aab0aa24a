//! Turns a file of version 1 into one of version 2, in place.
//!
//! One short transaction changes the tables, and from then on new events are stored. The old events stay where they are,
//! and are added to the sums in steps. Each step is a transaction that also notes how far it got, so a crash loses nothing
//! and counts nothing twice. Until the last step, queries count the rest of the old events themselves.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Result};

use super::kind::Kind;
use super::moment::Moment;
use super::record::Details;
use super::removal::Removal;
use super::schema::{FORMAT, FORMAT_1, OTHER_TABLES};
use super::stored_event::StoredEvent;
use super::sums::{Collector, QUARTER_MS, SumBatch, quarter_of};
use super::whole_since::WholeSince;
use crate::util::sqlite::ages::{self, Clocks};
use crate::util::sqlite::{PAGE_BYTES, free_bytes};

const HOUR_MS: i64 = 4 * QUARTER_MS;
/// The tables that version 2 adds fit in this.
const NEW_TABLES_BYTES: u64 = 10 * PAGE_BYTES;

/// What is given up so that the new tables fit in a file that cannot grow.
#[derive(Clone, Copy)]
pub enum RoomFrom {
    Nothing,
    /// `cause` becomes the `snapshot_error` of the events.
    SnapshotsFirst {
        cause: &'static str,
    },
    Events,
}

impl RoomFrom {
    fn make_room(self, database: &Connection) -> Result<Vec<Removal>> {
        let mut removals = Vec::new();
        let mut source = self;
        while free_bytes(database)? < NEW_TABLES_BYTES {
            let removal = match source {
                Self::Nothing => break,
                Self::SnapshotsFirst { cause } => Removal::of_snapshots(database, PAGE_BYTES, cause)?,
                Self::Events => Removal::of_events(database, PAGE_BYTES, i64::MAX)?,
            };
            match removal {
                Removal::Snapshots(events) if events.is_empty() => source = Self::Events,
                Removal::Events(events) if events.is_empty() => break,
                removal => removals.push(removal),
            }
        }
        Ok(removals)
    }
}

/// Changes the tables, within the caller's transaction. Returns what was given up for them.
pub fn begin(database: &Connection, room_from: RoomFrom, now: &Clocks) -> Result<Vec<Removal>> {
    // Version 1's counts held only the events that are still there, so those give all that they said.
    database.execute_batch(
        "DROP TRIGGER count_in; DROP TRIGGER count_out; DROP TABLE counts;
         ALTER TABLE events ADD COLUMN clock INTEGER NOT NULL DEFAULT 0;
         CREATE TEMP TABLE old_kinds AS SELECT * FROM kinds; DROP TABLE kinds;",
    )?;
    let whole_since = whole_since_of_version_1(database, now)?;
    let last_id = last_id(database)?;
    let removals = room_from.make_room(database)?;
    database.execute_batch(&format!(
        "{OTHER_TABLES} INSERT INTO kinds SELECT *, '' FROM old_kinds; DROP TABLE old_kinds;
         PRAGMA user_version = {};",
        FORMAT.version
    ))?;
    database.execute("UPDATE progress SET last_unsummed = ?, unerased_part = 0", [last_id.unwrap_or(0)])?;
    ages::open(database, last_id, now)?;
    whole_since.save(database, 0)?;
    for removal in &removals {
        removal.note(database)?;
    }
    Ok(removals)
}

pub fn last_id(database: &Connection) -> Result<Option<i64>> {
    database.query_row("SELECT max(id) FROM events", [], |row| row.get(0))
}

/// Version 1 took the events that it deleted out of its counts.
fn whole_since_of_version_1(database: &Connection, now: &Clocks) -> Result<WholeSince> {
    let has_lost_events = "SELECT 1 FROM sqlite_sequence WHERE seq > 0 AND 1 NOT IN (SELECT id FROM events)";
    if !database.prepare(has_lost_events)?.exists([])? {
        return Ok(WholeSince::default());
    }
    let first = "SELECT time_ms FROM events WHERE time_ms <= ? ORDER BY id LIMIT 1";
    let first = database.query_row(first, [latest_true_date(now).0], |row| row.get(0)).optional()?;
    Ok(WholeSince::after_sum(first.map_or_else(Moment::now, |time_ms| Moment(time_ms).shifted(-1))))
}

/// A later date came from a wrong clock. While the clock is not set, no date can be ruled out.
fn latest_true_date(now: &Clocks) -> Moment {
    now.wall.map_or(Moment(i64::MAX), Moment::of)
}

/// Opens a file of version 1 for queries, as when the disk is too full for `begin`. The new tables are in memory.
pub fn open_unmigrated(path: &Path) -> Result<Connection> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    FORMAT_1.check(&database)?;
    let tables = OTHER_TABLES.replace("CREATE TABLE", "CREATE TEMP TABLE");
    database.execute_batch(&format!("PRAGMA temp_store = MEMORY; {tables} DROP TABLE temp.kinds;"))?;
    database.execute("UPDATE progress SET last_unsummed = ?", [i64::MAX])?;
    whole_since_of_version_1(&database, &Clocks::now())?.save(&database, 0)?;
    Ok(database)
}

/// Returns the ids of the events that are not in the sums yet.
pub fn unsummed(database: &Connection) -> Result<RangeInclusive<i64>> {
    let mut query = database.prepare_cached("SELECT first_unsummed, last_unsummed FROM progress")?;
    query.query_row([], |row| Ok(row.get(0)?..=row.get(1)?))
}

/// Adds about that many bytes of old events to the sums, and gives the crossings among them their direction.
pub fn step(database: &Connection, bytes: u64, now: &Clocks) -> Result<()> {
    let ids = unsummed(database)?;
    let events = StoredEvent::read(database, "id BETWEEN ? AND ?", [ids.start(), ids.end()], bytes)?;
    add_to_sums(database, &events)?;
    // The dates of the old events tell their ages, to the hour.
    let mut latest = Moment(0);
    let dated: Vec<&StoredEvent> = events.iter().filter(|event| event.time <= latest_true_date(now)).collect();
    for (index, event) in dated.iter().enumerate() {
        latest = latest.max(event.time);
        let ends_an_hour = dated.get(index + 1).is_none_or(|next| next.time.0 / HOUR_MS > latest.0 / HOUR_MS);
        if ends_an_hour {
            ages::note_dates(database, event.id, latest.to_system_time(), now)?;
        }
    }
    let last_summed = events.last().map_or(*ids.end(), |last| last.id);
    database.execute("UPDATE progress SET first_unsummed = ?", [last_summed + 1]).map(drop)
}

/// Adds those events to the sums that have been deleted before their turn.
pub fn sum_deleted(database: &Connection, events: &[StoredEvent]) -> Result<()> {
    let ids = unsummed(database)?;
    add_to_sums(database, events.iter().filter(|event| ids.contains(&event.id)))
}

fn add_to_sums<'a>(database: &Connection, events: impl IntoIterator<Item = &'a StoredEvent>) -> Result<()> {
    let kinds = Kind::all(database)?;
    let mut sums = SumBatch::default();
    for event in events {
        let kind = event.kind_in(&kinds)?;
        let details = if Details::are_needed_for(kind) { Details::of(&event.json) } else { Details::default() };
        let mut kind_id = event.kind;
        if kind.lacks_direction() {
            kind_id = kind.with_direction(&details.direction).id(database)?;
            database.prepare_cached("UPDATE events SET kind = ? WHERE id = ?")?.execute([kind_id, event.id])?;
        }
        sums.add(kind_id, 0, quarter_of(event.time), details.sum(kind));
    }
    sums.add_to(database)
}

/// Gives the collector the events that are not in the sums yet.
pub fn collect<C: Collector>(database: &Connection, quarters: &RangeInclusive<i64>, collector: &mut C) -> Result<()> {
    let ids = unsummed(database)?;
    if ids.is_empty() {
        return Ok(());
    }
    let start_ms = quarters.start().saturating_mul(QUARTER_MS);
    let end_ms = quarters.end().saturating_add(1).saturating_mul(QUARTER_MS);
    let mut query = database.prepare_cached(
        "SELECT time_ms, id FROM events INDEXED BY events_by_kind
         WHERE kind = ? AND time_ms >= ? AND time_ms < ? AND id BETWEEN ? AND ?",
    )?;
    for (kind_id, kind) in Kind::all(database)? {
        let mut groups = BTreeMap::from([(String::new(), collector.group_of(&kind))]);
        if kind.lacks_direction() {
            groups.extend(Kind::DIRECTIONS.map(|name| (name.into(), collector.group_of(&kind.with_direction(name)))));
        }
        if groups.values().all(Option::is_none) {
            continue;
        }
        let mut rows = query.query([kind_id, start_ms, end_ms, *ids.start(), *ids.end()])?;
        while let Some(row) = rows.next()? {
            let needs_details = Details::are_needed_for(&kind);
            let details = if needs_details { details_of(database, row.get(1)?)? } else { Details::default() };
            if let Some(Some(group)) = groups.get(&details.direction) {
                collector.add(group, quarter_of(Moment(row.get(0)?)), details.sum(&kind));
            }
        }
    }
    Ok(())
}

pub fn details_of(database: &Connection, id: i64) -> Result<Details> {
    let mut query = database.prepare_cached("SELECT json FROM events WHERE id = ?")?;
    let details = query.query_row([id], |row| Ok(Details::of(&String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?))));
    Ok(details.optional()?.unwrap_or_default())
}
