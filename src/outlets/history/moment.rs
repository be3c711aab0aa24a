//! A point in time, as the history keeps it and as people name it.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::Connection;

use crate::error::{Context, Error, Result, refuse};

/// The end of the year 9999, which is the last that RFC 3339 can write.
const LATEST: i64 = 253_402_300_799_999;
/// A smaller number is taken as seconds ago. This one is in September 2001.
const MIN_UNIX_TIME: f64 = 1e9;

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub i64);

impl Moment {
    pub fn of(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().min(LATEST as u128) as i64)
    }

    pub fn ago(age: Duration) -> Self {
        Self::of(SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0.clamp(0, LATEST) as u64)).fmt(f)
    }
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let moment = match (text.parse::<f64>(), humantime::parse_duration(text)) {
            (Ok(seconds), _) if seconds >= MIN_UNIX_TIME => Some(Self((seconds * 1e3).round() as i64)),
            (Ok(seconds), _) => Duration::try_from_secs_f64(seconds).ok().map(Self::ago),
            (_, Ok(age)) => Some(Self::ago(age)),
            // SQLite would take a time with no date to be in the year 2000.
            _ if text.as_bytes().get(4) != Some(&b'-') => None,
            _ => on_the_calendar(text).or_fail("cannot read a time")?,
        };
        match moment {
            Some(moment) if moment.0 <= LATEST => Ok(moment),
            _ => refuse!(
                "{text:?} is not a time. Give an age such as 1h, a date such as 2026-05-01, or a time such as \
                 2026-05-01T12:00:00Z"
            ),
        }
    }
}

/// SQLite knows offsets from UTC, and takes a time that has none to be in this machine's zone.
fn on_the_calendar(text: &str) -> rusqlite::Result<Option<Moment>> {
    let query = "SELECT CAST(round(1000 * unixepoch(?, 'utc', 'subsec')) AS INTEGER)";
    Connection::open_in_memory()?.query_row(query, [text], |row| Ok(row.get::<_, Option<i64>>(0)?.map(Moment)))
}
