//! Since when the history lacks nothing.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::Serialize;

use super::moment::Moment;
use crate::util::wall_clock;

/// Each is the time from which on none is missing, or `None` if none has ever gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct WholeSince {
    pub events: Option<Moment>,
    pub snapshots: Option<Moment>,
    pub sums: Option<Moment>,
}

impl WholeSince {
    pub fn after_snapshot(lost: Moment) -> Self {
        Self { snapshots: Some(lost.shifted(1)), ..Self::default() }
    }

    /// An event takes its snapshot with it.
    pub fn after_event(lost: Moment) -> Self {
        Self { events: Some(lost.shifted(1)), ..Self::after_snapshot(lost) }
    }

    pub fn after_sum(lost: Moment) -> Self {
        Self { sums: Some(lost.shifted(1)), ..Self::after_event(lost) }
    }

    pub fn lacks_nothing(&self) -> bool {
        *self == Self::default()
    }

    pub fn merge(&mut self, other: Self) {
        self.events = self.events.max(other.events);
        self.snapshots = self.snapshots.max(other.snapshots);
        self.sums = self.sums.max(other.sums);
    }

    fn map(self, change: impl Fn(Moment) -> Moment + Copy) -> Self {
        Self { events: self.events.map(change), snapshots: self.snapshots.map(change), sums: self.sums.map(change) }
    }

    /// Nothing that is yet to happen is missing, whatever date a lost event had.
    fn no_later_than_now(self) -> Self {
        let now = Moment::now().shifted(1);
        if wall_clock::is_set() { self.map(|since| since.min(now)) } else { self }
    }

    pub fn read(database: &Connection) -> Result<Self> {
        let query = "SELECT max(events_ms), max(snapshots_ms), max(sums_ms) FROM whole_since";
        Ok(database.prepare_cached(query)?.query_row([], Self::of_row)?.no_later_than_now())
    }

    /// Adds it to what is stored. The times are those of the clock with that id.
    pub fn save(mut self, database: &Connection, clock: i64) -> Result<()> {
        if self.lacks_nothing() {
            return Ok(());
        }
        self.merge(Self::of_clock(database, clock)?);
        if clock == 0 {
            self = self.no_later_than_now();
        }
        let milliseconds = |since: Option<Moment>| since.map(|since| since.0);
        let row = params![clock, milliseconds(self.events), milliseconds(self.snapshots), milliseconds(self.sums)];
        database.prepare_cached("REPLACE INTO whole_since VALUES (?, ?, ?, ?)")?.execute(row).map(drop)
    }

    /// Gives the times of an unset clock their true values.
    pub fn redate(database: &Connection, clock: i64, correction_ms: i64) -> Result<()> {
        Self::of_clock(database, clock)?.map(|since| since.shifted(correction_ms)).save(database, 0)?;
        database.execute("DELETE FROM whole_since WHERE clock = ?", [clock]).map(drop)
    }

    fn of_clock(database: &Connection, clock: i64) -> Result<Self> {
        let query = "SELECT events_ms, snapshots_ms, sums_ms FROM whole_since WHERE clock = ?";
        Ok(database.prepare_cached(query)?.query_row([clock], Self::of_row).optional()?.unwrap_or_default())
    }

    fn of_row(row: &Row) -> Result<Self> {
        let moment = |column| row.get::<_, Option<i64>>(column).map(|since| since.map(Moment));
        Ok(Self { events: moment(0)?, snapshots: moment(1)?, sums: moment(2)? })
    }
}
