//! A point in time, as the history keeps it and as people name it.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::{Serialize, Serializer};

use crate::error::{Error, Result};
use crate::util::wall_clock;

/// This is the last millisecond that RFC 3339 can write.
const LATEST: i64 = wall_clock::LATEST.as_millis() as i64 + 999;
const YEAR_MS: i64 = 365 * 24 * 3600 * 1000;
const ADVICE: &str = "Give an age such as 90s or 1h, a date such as 2026-05-01, or a time such as 2026-05-01T12:00:00Z";

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub i64);

impl Moment {
    pub fn of(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().min(LATEST as u128) as i64)
    }

    pub fn now() -> Self {
        Self::of(SystemTime::now())
    }

    pub fn shifted(self, milliseconds: i64) -> Self {
        Self(self.0.saturating_add(milliseconds).clamp(0, LATEST))
    }

    pub fn to_system_time(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(self.0.clamp(0, LATEST) as u64)
    }

    /// An age is counted back from `now`, and a time that has no offset is in `zone`.
    fn parse(text: &str, now: Self, zone: &TimeZone) -> Result<Self> {
        let text = text.trim();
        let moment = if let Ok(number) = text.parse::<f64>() {
            from_number(text, number, now, zone)
        } else if let Ok(age) = humantime::parse_duration(text) {
            Ok(now.before(age))
        } else {
            on_the_calendar(&with_plain_offset(text), zone)
        };
        let cause = match moment {
            Ok(moment) if moment.0 <= LATEST => return Ok(moment),
            Ok(_) => "is too far ahead",
            Err(cause) => cause,
        };
        Err(Error::refusal(format!("{text:?} {cause}. {ADVICE}")))
    }

    fn before(self, age: Duration) -> Self {
        self.shifted(-i64::try_from(age.as_millis()).unwrap_or(i64::MAX))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(self.to_system_time()).fmt(f)
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, Self::now(), &TimeZone::system())
    }
}

/// The error goes on from the text, as in `"2026" is ambiguous`.
type Parsed = std::result::Result<Moment, &'static str>;

const NOT_A_TIME: &str = "is not a time in a known form";
const AMBIGUOUS: &str = "is ambiguous";

/// The number of digits tells seconds ago, a date without dashes, Unix seconds and Unix milliseconds apart.
fn from_number(text: &str, number: f64, now: Moment, zone: &TimeZone) -> Parsed {
    let unix_seconds = Moment((number * 1e3).round() as i64);
    let digits = text.split('.').next().unwrap_or(text);
    if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        // Some programs print Unix seconds with an exponent.
        return if (1e9..1e11).contains(&number) { Ok(unix_seconds) } else { Err(NOT_A_TIME) };
    }
    let as_date_and_time = || on_the_calendar(&format!("{}T{}", &text[..8], &text[8..]), zone);
    let begins_with_a_year = digits.starts_with("19") || digits.starts_with("20");
    match digits.len() {
        _ if number == 0.0 => Ok(Moment(0)),
        2.. if digits.starts_with('0') => Err(AMBIGUOUS),
        8 if begins_with_a_year => on_the_calendar(text, zone),
        _ if could_be_a_date(digits) => Err(AMBIGUOUS),
        0..=8 => Ok(now.before(Duration::from_secs_f64(number))),
        10 if unix_seconds > now.shifted(YEAR_MS) && text.starts_with("20") && as_date_and_time().is_ok() => {
            Err(AMBIGUOUS)
        }
        12 | 14 if begins_with_a_year => as_date_and_time(),
        9..=12 => Ok(unix_seconds),
        13 => Ok(Moment(number.round() as i64)),
        _ => Err(AMBIGUOUS),
    }
}

/// Returns whether the digits could be a year, a month or a day, as in 2026, 202605, 260501 and 31052026.
fn could_be_a_date(digits: &str) -> bool {
    let is_in =
        |part: &str, range: RangeInclusive<u32>| part.parse::<u32>().is_ok_and(|number| range.contains(&number));
    let is_year = |part| is_in(part, 1970..=2099);
    let is_month = |part| is_in(part, 1..=12);
    let is_day = |part| is_in(part, 1..=31);
    match digits.len() {
        4 => is_year(digits),
        6 if is_year(&digits[..4]) && is_month(&digits[4..]) => true,
        6 => is_month(&digits[2..4]) && is_day(&digits[4..]),
        8 => is_day(&digits[..2]) && is_day(&digits[2..4]) && is_year(&digits[4..]),
        _ => false,
    }
}

/// Joins an offset to its time. In a query string, a `+` that was not escaped has become a space.
fn with_plain_offset(text: &str) -> String {
    let Some((time, offset)) = text.rsplit_once(' ') else { return text.into() };
    let time = time.trim_end();
    if !time.contains([' ', 'T', 't']) {
        return format!("{time} {offset}");
    }
    match offset.bytes().next() {
        Some(b'0'..=b'9') if offset.len() >= 4 => format!("{time}+{offset}"),
        Some(b'+' | b'-' | b'Z' | b'z') => format!("{time}{offset}"),
        _ => text.into(),
    }
}

fn on_the_calendar(text: &str, zone: &TimeZone) -> Parsed {
    // Ones are valid in every field, so with them only a wrong form fails.
    let has_known_form = Pieces::parse(&text.replace(|character: char| character.is_ascii_digit(), "1")).is_ok();
    let cause = if has_known_form { "is not a day or a time that the calendar has" } else { NOT_A_TIME };
    let pieces = Pieces::parse(text).map_err(|_| cause)?;
    let local = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default());
    let named_zone = pieces.to_time_zone().map_err(|_| "names a time zone that this machine does not know")?;
    let offset = match pieces.to_numeric_offset() {
        Some(offset) if offset.seconds().abs() >= 24 * 3600 => return Err("has an offset of a day or more"),
        Some(offset) => offset,
        None => offset_at(local, named_zone.as_ref().unwrap_or(zone))?,
    };
    let since_1970 = local.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0));
    Ok(Moment((since_1970.as_micros() + 500).div_euclid(1000) as i64 - i64::from(offset.seconds()) * 1000))
}

/// An hour that comes twice is taken the first time.
fn offset_at(local: DateTime, zone: &TimeZone) -> std::result::Result<Offset, &'static str> {
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => Ok(offset),
        // Where summer time begins at midnight, the day still has a start.
        AmbiguousOffset::Gap { before, .. } if local.time() == civil::Time::midnight() => Ok(before),
        AmbiguousOffset::Gap { .. } => Err("is skipped when summer time begins"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;
    /// This is 2026-05-01T12:00:00Z.
    const NOON: i64 = 1_777_636_800_000;

    /// It is an hour after noon, in Central Europe.
    fn parse(text: &str) -> Result<i64> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        Moment::parse(text, Moment(NOON + HOUR), &zone).map(|moment| moment.0)
    }

    #[test]
    fn times_are_read_as_people_write_them() {
        let with_offsets = [
            "2026-05-01T12:00:00Z",
            "2026-05-01t12:00:00z",
            "2026-05-01T12:00:00.000+00:00",
            "2026-05-01 14:00+02:00",
            "2026-05-01 14:00:00 +0200",
            "2026-05-01T07:00:00-05:00",
            "2026-05-01T17:30:00 05:30",
            "2026-05-01 17:30:00  0530",
            "20260501T120000Z",
        ];
        let local = ["2026-05-01 14:00", "2026-05-01T14", "20260501T1400", "202605011400", "20260501140000"];
        let numbers = ["1777636800", "1777636800.0", "1.7776368e9", "1777636800000", "3600", "1h", "59min 60s"];
        for text in [&with_offsets[..], &local, &numbers].concat() {
            assert_eq!(parse(text).unwrap(), NOON, "{text}");
        }
        for text in ["2026-05-01", "20260501", " 20260501 "] {
            assert_eq!(parse(text).unwrap(), NOON - 14 * HOUR, "{text}");
        }
        assert_eq!(parse("0").unwrap(), 0);
        assert_eq!(parse("999999999").unwrap(), 999_999_999_000);
        assert_eq!(parse("9999-12-31T23:59:59.999Z").unwrap(), LATEST);
        assert_eq!(parse("2026-10-25 02:30").unwrap(), parse("2026-10-25T00:30Z").unwrap());
    }

    #[test]
    fn a_number_that_is_no_date_is_an_age_in_seconds() {
        for seconds in [90, 1800, 3600, 86_400, 100_000, 172_800, 432_000, 604_800, 2_592_000, 31_536_000] {
            assert_eq!(parse(&seconds.to_string()).unwrap(), NOON + HOUR - seconds * 1000);
        }
    }

    #[test]
    fn only_a_time_in_a_known_form_is_said_not_to_exist() {
        for text in ["2026-5-1", "2026/05/01", "2026-05-01 9:00", "2026-05-01 14:00 UTC"] {
            assert!(parse(text).unwrap_err().to_string().contains(NOT_A_TIME), "{text}");
        }
        for text in ["2026-02-31", "20261301", "2026-05-01 12:60", "2026-04-31T12:00:00+02:00"] {
            assert!(parse(text).unwrap_err().to_string().contains("that the calendar has"), "{text}");
        }
    }

    #[test]
    fn a_time_that_is_impossible_or_ambiguous_is_refused_with_advice() {
        let impossible = [
            "2026-02-31",
            "2026-02-29T12:00:00Z",
            "2026-04-31 12:00",
            "2026-13-01",
            "20260231",
            "20260231120000",
            "2026-05-01T24:30",
            "2026-05-01 12:60",
            "2026-05-01T12:00+25:00",
            "2026-03-29 02:30",
        ];
        let ambiguous =
            ["2026", "2026-05", "2026.05", "202605", "260501", "0501", "01052026", "31052026", "2026050112"];
        let others =
            ["", "yesterday", "12:00", "-5", "NaN", "inf", "1e30", "1777636800000000", "05/01/2026", "猫猫猫 猫"];
        for text in [&impossible[..], &ambiguous, &others].concat() {
            assert!(parse(text).is_err_and(|error| error.to_string().contains(ADVICE)), "{text}: {:?}", parse(text));
        }
    }
}
