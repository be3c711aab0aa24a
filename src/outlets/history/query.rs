//! Finds events in the history.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use jiff::tz::TimeZone;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::kind::Kind;
use super::migration;
use super::moment::Moment;
use super::report::{CountReport, Period, ReportTally};
use super::schema::{FORMAT, FORMAT_1};
use super::search::TextSearch;
use super::sums::{self, Collector, quarter_of};
use super::whole_since::WholeSince;
use crate::error::{Context, Error, Result};
use crate::util::sqlite::is_blank;
use crate::util::wall_clock;

/// An event that is dated further ahead got its time from a wrong clock, and is not among the recent ones.
const MAX_AHEAD_MS: i64 = 24 * 3600 * 1000;
/// A search reads the text of this many events in one transaction, so that it never keeps the writer waiting for long.
const SEARCH_STEP: usize = 4000;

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
    pub search: TextSearch,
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
            && self.search.may_match(&kind.event)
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

    /// `since` and `until` are widened to the quarters of an hour that the sums go by.
    pub(super) fn quarters(&self) -> RangeInclusive<i64> {
        let times = self.times();
        quarter_of(Moment(times.start))..=quarter_of(Moment(times.end.saturating_sub(1)))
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

/// Calls `read_part` with a cursor and a limit, until the page is full or the history is at its end.
pub fn whole_page(
    after: Option<Cursor>,
    limit: usize,
    read_part: impl Fn(Option<Cursor>, usize) -> Result<Page>,
) -> Result<Page> {
    let mut page = read_part(after, limit)?;
    while page.events.len() < limit && page.next.is_some() {
        let part = read_part(page.next, limit - page.events.len())?;
        page = Page { events: [page.events, part.events].concat(), ..part };
    }
    Ok(page)
}

/// It may have fewer events than `limit` although more follow. It reads a file of version 1 too, and leaves `whole_since`
/// to the caller.
pub fn page_part(
    database: &Connection,
    filter: &Filter,
    after: Option<Cursor>,
    limit: usize,
) -> rusqlite::Result<Page> {
    let count = if filter.search.is_empty() { limit } else { SEARCH_STEP };
    // One more than is read shows whether there is a next page.
    let cursors = newest(database, filter, after, count + 1)?;
    let mut text_of = database.prepare_cached("SELECT CAST(json AS BLOB) FROM events WHERE id = ?")?;
    let mut page = Page::default();
    for (index, cursor) in cursors.iter().enumerate().take(count) {
        let json: Vec<u8> = text_of.query_row([cursor.id], |row| row.get(0))?;
        if filter.search.is_empty() || filter.search.matches(&json) {
            page.events.extend(event(database, cursor.id, &json)?);
        }
        page.next = if index + 1 < cursors.len() { Some(*cursor) } else { None };
        if page.events.len() == limit {
            break;
        }
    }
    Ok(page)
}

/// Returns the newest events of the filter's kinds and times, the newest first.
fn newest(
    database: &Connection,
    filter: &Filter,
    after: Option<Cursor>,
    count: usize,
) -> rusqlite::Result<Vec<Cursor>> {
    let times = filter.times();
    let end = Cursor { time_ms: times.end, id: 0 };
    let end = after.map_or(end, |after| after.min(end));
    let mut of_kind = database.prepare_cached(
        "SELECT time_ms, id FROM events WHERE kind = ? AND time_ms >= ? AND (time_ms, id) < (?, ?)
         ORDER BY time_ms DESC, id DESC",
    )?;
    // The oldest is on top.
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
            if newest.len() > count {
                let oldest = newest.pop();
                if oldest == Some(found) {
                    break;
                }
            }
        }
    }
    Ok(newest.into_sorted_vec().into_iter().map(|Reverse(cursor)| cursor).collect())
}

/// Returns `None` for an event whose text cannot be read, which is no reason to give up the others.
fn event(database: &Connection, id: i64, json: &[u8]) -> rusqlite::Result<Option<Map<String, Value>>> {
    let Ok(mut fields) = serde_json::from_slice::<Map<String, Value>>(json) else { return Ok(None) };
    let has_snapshot = database.prepare_cached("SELECT 1 FROM snapshots WHERE id = ?")?.exists([id])?;
    fields.insert("id".into(), id.into());
    if has_snapshot {
        fields.insert("snapshot_url".into(), format!("/api/events/{id}/snapshot.jpg").into());
    }
    Ok(Some(fields))
}

/// Gives the collector the sums of those quarters, with the events that a migration has not added to them yet.
pub fn collect_sums(
    database: &Connection,
    quarters: &RangeInclusive<i64>,
    collector: &mut impl Collector,
) -> rusqlite::Result<()> {
    sums::collect(database, quarters, collector)?;
    migration::collect(database, quarters, collector)
}

pub fn snapshot(database: &Connection, id: i64) -> rusqlite::Result<Option<Vec<u8>>> {
    database.query_row("SELECT jpeg FROM snapshots WHERE id = ?", [id], |row| row.get(0)).optional()
}

/// Reads a history's file, whether or not an appliance is writing it.
pub struct Reader {
    database: Connection,
    path: PathBuf,
    doing: String,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let doing = format!("cannot read {}", path.display());
        // After a crash the journal is rolled back, which takes writing. A file that may only be read opens too.
        let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE).or_refuse(&doing)?;
        Ok(Self { database, path: path.into(), doing })
    }

    pub fn page(&self, filter: &Filter, after: Option<Cursor>, limit: usize) -> Result<Page> {
        let read = |after, limit| {
            // The transaction gives one view of the file, though another process may be writing or migrating it.
            let _reading = self.database.unchecked_transaction()?;
            if is_blank(&self.database)? {
                return Ok(Page::default());
            }
            if FORMAT_1.check(&self.database).is_ok() {
                return page_part(&self.database, filter, after, limit);
            }
            FORMAT.check(&self.database)?;
            Ok(Page {
                whole_since: WholeSince::read(&self.database)?,
                ..page_part(&self.database, filter, after, limit)?
            })
        };
        whole_page(after, limit, |after, limit| read(after, limit).or_fail(&self.doing))
    }

    /// The periods are those of this machine's time zone.
    pub fn report(&self, filter: &Filter, period: Period) -> Result<CountReport> {
        let mut tally = ReportTally::new(filter, period, TimeZone::system());
        let mut read = || {
            let _reading = self.database.unchecked_transaction()?;
            if is_blank(&self.database)? {
                return Ok(None);
            }
            let unmigrated = FORMAT_1.check(&self.database).is_ok().then(|| migration::open_unmigrated(&self.path));
            let unmigrated = unmigrated.transpose()?;
            if unmigrated.is_none() {
                FORMAT.check(&self.database)?;
            }
            let database = unmigrated.as_ref().unwrap_or(&self.database);
            collect_sums(database, &filter.quarters(), &mut tally)?;
            WholeSince::read(database).map(|whole_since| whole_since.sums)
        };
        let whole_since = read().or_fail(&self.doing)?;
        tally.into_report(whole_since)
    }
}
