//! Finds events in the history.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::kind::Kind;
use super::migration;
use super::moment::Moment;
use super::schema::{FORMAT, FORMAT_1};
use super::whole_since::WholeSince;
use crate::error::{Context, Error, Result};
use crate::util::sqlite::is_blank;
use crate::util::wall_clock;

/// An event that is dated further ahead got its time from a wrong clock, and is not among the recent ones.
const MAX_AHEAD_MS: i64 = 24 * 3600 * 1000;

/// An event must match each list that is not empty, in any of its entries.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub events: Vec<String>,
    pub models: Vec<String>,
    pub cameras: Vec<String>,
    pub labels: Vec<String>,
    /// The names of zones and lines.
    pub places: Vec<String>,
    /// Only a crossing has a direction.
    pub directions: Vec<String>,
    pub since: Option<Moment>,
    /// An event at this very moment is left out. With only a `since` that has passed, it is a day from now.
    pub until: Option<Moment>,
}

/// An event's place in the order of time. It stays valid while events come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    time_ms: i64,
    id: i64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.time_ms, self.id)
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |(time_ms, id): (&str, &str)| Some(Self { time_ms: time_ms.parse().ok()?, id: id.parse().ok()? });
        text.split_once('-').and_then(parse).ok_or_else(|| Error::refusal("give the `next` of an earlier answer"))
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Page {
    /// The newest is first.
    pub events: Vec<Map<String, Value>>,
    /// Where the older ones go on, if there are any.
    pub next: Option<Cursor>,
    #[serde(skip_serializing_if = "WholeSince::lacks_nothing")]
    pub whole_since: WholeSince,
}

impl Filter {
    pub const DIRECTIONS: [&str; 2] = Kind::DIRECTIONS;

    pub(super) fn matches(&self, kind: &Kind) -> bool {
        let is_in = |wanted: &[String], value: &str| {
            wanted.is_empty() || wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(value))
        };
        // Two models or cameras may differ only by case.
        let is_named = |wanted: &[String], name| wanted.is_empty() || wanted.contains(name);
        is_in(&self.events, &kind.event)
            && is_in(&self.labels, kind.counted_as())
            && is_in(&self.directions, &kind.direction)
            && is_named(&self.models, &kind.model)
            && is_named(&self.cameras, &kind.camera)
            && is_named(&self.places, &kind.place)
    }

    /// Returns whether it takes the text of each event of that kind to tell if it matches.
    fn depends_on_text(&self, kind: &Kind) -> bool {
        kind.lacks_direction() && self.directions.iter().any(|direction| self.matches(&kind.with_direction(direction)))
    }

    pub(super) fn times(&self) -> std::ops::Range<i64> {
        let now = Moment::now();
        let end = match self.until {
            Some(until) => until.0,
            None if self.since.is_some_and(|since| since <= now) && wall_clock::is_set() => now.0 + MAX_AHEAD_MS,
            None => i64::MAX,
        };
        self.since.map_or(0, |since| since.0)..end
    }
}

/// It reads a file of version 1 too, and leaves `whole_since` to the caller.
pub fn page(database: &Connection, filter: &Filter, after: Option<Cursor>, limit: usize) -> rusqlite::Result<Page> {
    let times = filter.times();
    let end = Cursor { time_ms: times.end, id: 0 };
    let end = after.map_or(end, |after| after.min(end));
    let mut of_kind = database.prepare_cached(
        "SELECT time_ms, id FROM events WHERE kind = ? AND time_ms >= ? AND (time_ms, id) < (?, ?)
         ORDER BY time_ms DESC, id DESC",
    )?;
    // One more than is asked for shows whether there is a next page. The oldest is on top.
    let mut newest = BinaryHeap::new();
    for (kind_id, kind) in Kind::all(database)? {
        let depends_on_text = filter.depends_on_text(&kind);
        if !depends_on_text && !filter.matches(&kind) {
            continue;
        }
        let mut rows = of_kind.query([kind_id, times.start, end.time_ms, end.id])?;
        while let Some(row) = rows.next()? {
            if depends_on_text {
                let details = migration::details_of(database, row.get(1)?)?;
                if !filter.matches(&kind.with_direction(&details.direction)) {
                    continue;
                }
            }
            let found = Reverse(Cursor { time_ms: row.get(0)?, id: row.get(1)? });
            newest.push(found);
            if newest.len() > limit + 1 {
                let oldest = newest.pop();
                if oldest == Some(found) {
                    break;
                }
            }
        }
    }
    let newest = newest.into_sorted_vec();
    let events = newest.iter().take(limit).filter_map(|Reverse(cursor)| event(database, cursor.id).transpose());
    let next = if newest.len() > limit { Some(newest[limit.saturating_sub(1)].0) } else { None };
    Ok(Page { events: events.collect::<rusqlite::Result<_>>()?, next, whole_since: WholeSince::default() })
}

/// Returns `None` for an event whose text cannot be read, which is no reason to give up the others.
fn event(database: &Connection, id: i64) -> rusqlite::Result<Option<Map<String, Value>>> {
    let query = "SELECT CAST(json AS BLOB), EXISTS (SELECT 1 FROM snapshots WHERE id = ?1) FROM events WHERE id = ?1";
    let (json, has_snapshot): (Vec<u8>, bool) =
        database.prepare_cached(query)?.query_row([id], |row| row.try_into())?;
    let Ok(mut fields) = serde_json::from_slice::<Map<String, Value>>(&json) else { return Ok(None) };
    fields.insert("id".into(), id.into());
    if has_snapshot {
        fields.insert("snapshot_url".into(), format!("/api/events/{id}/snapshot.jpg").into());
    }
    Ok(Some(fields))
}

pub fn snapshot(database: &Connection, id: i64) -> rusqlite::Result<Option<Vec<u8>>> {
    database.query_row("SELECT jpeg FROM snapshots WHERE id = ?", [id], |row| row.get(0)).optional()
}

/// Reads a history's file, whether or not an appliance is writing it.
pub struct Reader {
    database: Connection,
    doing: String,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let doing = format!("cannot read {}", path.display());
        // After a crash the journal is rolled back, which takes writing. A file that may only be read opens too.
        let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE).or_refuse(&doing)?;
        Ok(Self { database, doing })
    }

    pub fn page(&self, filter: &Filter, after: Option<Cursor>, limit: usize) -> Result<Page> {
        let read = || {
            // The transaction gives one view of the file, though another process may be writing or migrating it.
            let _reading = self.database.unchecked_transaction()?;
            if is_blank(&self.database)? {
                return Ok(Page::default());
            }
            if FORMAT_1.check(&self.database).is_ok() {
                return page(&self.database, filter, after, limit);
            }
            FORMAT.check(&self.database)?;
            Ok(Page { whole_since: WholeSince::read(&self.database)?, ..page(&self.database, filter, after, limit)? })
        };
        read().or_fail(&self.doing)
    }
}
