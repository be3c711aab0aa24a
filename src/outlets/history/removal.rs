//! Deletes the oldest snapshots or events, and notes what the history lacks from then on. The sums stay.
//!
//! Those that were stored first are the oldest, whatever the clock said then.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result, params};

use super::migration;
use super::moment::Moment;
use super::stored_event::StoredEvent;
use super::whole_since::WholeSince;
use crate::util::sqlite::ages;

/// Rows that have been deleted. Deleting comes first and `note` second, since the notes may need the room.
#[must_use]
pub enum Removal {
    Snapshots(Vec<StoredEvent>),
    Events(Vec<StoredEvent>),
}

impl Removal {
    /// Deletes about that many bytes of snapshots. `cause` becomes the `snapshot_error` of their events.
    pub fn of_snapshots(database: &Connection, bytes: u64, cause: &str) -> Result<Self> {
        let events = StoredEvent::oldest_with_snapshots(database, bytes)?;
        let Some(last) = events.last() else { return Ok(Self::Snapshots(events)) };
        database.prepare_cached("DELETE FROM snapshots WHERE id <= ?")?.execute([last.id])?;
        let update = "UPDATE events SET json = json_set(json, '$.snapshot_error', ?) WHERE id = ? AND json_valid(json)";
        for event in &events {
            database.prepare_cached(update)?.execute(params![cause, event.id])?;
        }
        Ok(Self::Snapshots(events))
    }

    /// Deletes about that many bytes of events with their snapshots, but none beyond `last_id`.
    pub fn of_events(database: &Connection, bytes: u64, last_id: i64) -> Result<Self> {
        let events = StoredEvent::oldest(database, last_id, bytes)?;
        if let Some(last) = events.last() {
            database.prepare_cached("DELETE FROM snapshots WHERE id <= ?")?.execute([last.id])?;
            database.prepare_cached("DELETE FROM events WHERE id <= ?")?.execute([last.id])?;
        }
        Ok(Self::Events(events))
    }

    pub fn count(&self) -> u64 {
        let (Self::Snapshots(events) | Self::Events(events)) = self;
        events.len() as u64
    }

    /// This belongs in the same transaction.
    pub fn note(&self, database: &Connection) -> Result<()> {
        match self {
            Self::Snapshots(events) => note_missing(database, events, WholeSince::after_snapshot),
            Self::Events(events) => {
                let Some(last) = events.last() else { return Ok(()) };
                migration::sum_deleted(database, events)?;
                ages::forget(database, last.id)?;
                note_missing(database, events, WholeSince::after_event)
            }
        }
    }
}

fn note_missing(database: &Connection, events: &[StoredEvent], after: fn(Moment) -> WholeSince) -> Result<()> {
    let mut by_clock = BTreeMap::<i64, WholeSince>::new();
    for event in events {
        by_clock.entry(event.clock).or_default().merge(after(event.time));
    }
    by_clock.into_iter().try_for_each(|(clock, whole_since)| whole_since.save(database, clock))
}
