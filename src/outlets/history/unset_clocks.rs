//! Gives the events that an unset wall clock dated their true time, once that is known.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::kind::Kind;
use super::record::Details;
use super::stored_event::StoredEvent;
use super::sums::{self, SumBatch, quarter_of};
use super::whole_since::WholeSince;
use crate::pipeline::redate;
use crate::util::sqlite::PAGE_BYTES;
use crate::util::wall_clock::{self, UnsetClock};

/// Returns the clock's id, and adds it to the table if it is new. A clock that is set has the id 0.
pub fn id_of(database: &Connection, clock: Option<&UnsetClock>) -> Result<i64> {
    let Some(clock) = clock else { return Ok(0) };
    let fields = params![clock.machine_boot, clock.offset_ms];
    let known = "SELECT id FROM unset_clocks WHERE (machine_boot, offset_ms) = (?, ?)";
    if let Some(id) = database.prepare_cached(known)?.query_row(fields, |row| row.get(0)).optional()? {
        return Ok(id);
    }
    let insert = "INSERT INTO unset_clocks VALUES (NULL, ?, ?, (SELECT ifnull(max(id), 0) + 1 FROM events))";
    database.prepare_cached(insert)?.insert(fields)
}

/// An unset clock whose error is known by now.
pub struct Correction {
    clock: i64,
    milliseconds: i64,
    /// The clock's events before this id have been corrected.
    next_event: i64,
}

impl Correction {
    /// The error of a clock from an earlier boot of the machine is never known.
    pub fn find(database: &Connection) -> Result<Option<Self>> {
        let machine_boot = wall_clock::machine_boot();
        let mut query =
            database.prepare_cached("SELECT id, offset_ms, next_event FROM unset_clocks WHERE machine_boot = ?")?;
        let correction = query.query_row([machine_boot], |row| {
            let clock = UnsetClock { machine_boot: machine_boot.into(), offset_ms: row.get(1)? };
            let Some(milliseconds) = clock.correction_ms() else { return Ok(None) };
            Ok(Some(Self { clock: row.get(0)?, milliseconds, next_event: row.get(2)? }))
        });
        Ok(correction.optional()?.flatten())
    }

    /// Corrects about that many bytes of events, each with its share of the sums. The sums that are left after the last
    /// are those of events that have gone. Once they are corrected too, the clock is forgotten.
    pub fn apply(&self, database: &Connection, bytes: u64) -> Result<()> {
        let events = StoredEvent::read(database, "id >= ? AND clock = ?", [self.next_event, self.clock], bytes)?;
        if let Some(last) = events.last() {
            database.execute("UPDATE unset_clocks SET next_event = ? WHERE id = ?", [last.id + 1, self.clock])?;
            return self.correct(database, &events);
        }
        let has_moved_sums = sums::redate(database, self.clock, self.milliseconds, (bytes / PAGE_BYTES).max(1) as i64)?;
        if has_moved_sums {
            return Ok(());
        }
        WholeSince::redate(database, self.clock, self.milliseconds)?;
        database.execute("DELETE FROM unset_clocks WHERE id = ?", [self.clock]).map(drop)
    }

    fn correct(&self, database: &Connection, events: &[StoredEvent]) -> Result<()> {
        let kinds = Kind::all(database)?;
        let mut wrong = SumBatch::default();
        let mut right = SumBatch::default();
        let mut update = database.prepare_cached("UPDATE events SET time_ms = ?, json = ?, clock = 0 WHERE id = ?")?;
        for event in events {
            let time = event.time.shifted(self.milliseconds);
            let json = redate(event.json.as_bytes(), self.milliseconds);
            update.execute(params![time.0, json.as_ref().unwrap_or(&event.json), event.id])?;
            let sum = Details::of(&event.json).sum(event.kind_in(&kinds)?);
            wrong.add(event.kind, self.clock, quarter_of(event.time), sum);
            right.add(event.kind, 0, quarter_of(time), sum);
        }
        wrong.subtract_from(database)?;
        right.add_to(database)
    }
}
