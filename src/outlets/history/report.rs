//! Adds the sums up for each zone, line and label, by the hours or the days of a time zone.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;
use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::Serialize;
use serde_json::{Value, json};

use super::kind::Kind;
use super::moment::Moment;
use super::query::Filter;
use super::sums::{Collector, QUARTER_MS, Sum};
use crate::error::{Error, Result, refuse};
use crate::outlets::for_a_spreadsheet;
use crate::vision::{PlaceName, rounded};

/// This many rows are about 40 MiB of JSON.
const MAX_ROWS: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Period {
    Hour,
    Day,
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.trim().to_ascii_lowercase() {
            "hour" => Ok(Self::Hour),
            "day" => Ok(Self::Day),
            _ => refuse!("give \"hour\" or \"day\""),
        }
    }
}

impl Period {
    /// Returns the start of the one that has that moment in it. The hour that summer time repeats counts as two.
    pub(super) fn start(self, moment: Moment, zone: &TimeZone) -> Option<ZonedDateTime> {
        let time = Timestamp::from_millisecond(moment.0).ok()?.to_zoned_datetime(zone.clone());
        match self {
            Self::Day => time.start_of_day().ok(),
            Self::Hour => {
                let into_the_hour = time.time().duration_since(jiff::civil::time(time.hour(), 0, 0, 0));
                time.checked_sub(into_the_hour).ok()
            }
        }
    }
}

#[derive(Debug, Serialize)]
pub struct CountReport {
    /// The name of the time zone, if it has one.
    pub time_zone: Option<String>,
    /// The oldest period is first. A period in which nothing was counted has no row.
    pub rows: Vec<Row>,
    /// Counts from before this time are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_since: Option<Moment>,
}

impl CountReport {
    pub fn to_csv(&self) -> Result<String> {
        const COLUMNS: [&str; 10] =
            ["start", "model", "camera", "zone", "line", "label", "in", "out", "mean_stay_s", "longest_stay_s"];
        let cells = |row: &Row| {
            let fields = json!(row);
            COLUMNS.map(|column| fields[column].clone()).into()
        };
        for_a_spreadsheet(std::iter::once(COLUMNS.map(Value::from).into()).chain(self.rows.iter().map(cells)))
    }
}

#[derive(Debug, Serialize)]
pub struct Row {
    /// The period's start in local time, with its offset.
    pub start: String,
    #[serde(flatten)]
    pub subject: Arc<RowSubject>,
    #[serde(rename = "in")]
    pub inward: u64,
    #[serde(rename = "out")]
    pub outward: u64,
    pub mean_stay_s: Option<f64>,
    pub longest_stay_s: Option<f64>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RowSubject {
    pub model: String,
    pub camera: String,
    #[serde(flatten)]
    pub place: PlaceName,
    pub label: String,
}

/// What the events of one kind count as.
#[derive(Clone, Copy)]
pub enum Movement {
    In,
    Out,
    /// They also end a stay.
    OutOfZone,
}

impl Movement {
    /// Returns `None` for events that are neither entries, exits nor crossings.
    pub(super) fn of(kind: &Kind) -> Option<(Self, PlaceName)> {
        let place = kind.place.clone();
        match (&*kind.event, &*kind.direction) {
            ("zone_enter", _) => Some((Self::In, PlaceName::Zone(place))),
            ("zone_leave", _) => Some((Self::OutOfZone, PlaceName::Zone(place))),
            ("line_cross", "in") => Some((Self::In, PlaceName::Line(place))),
            ("line_cross", "out") => Some((Self::Out, PlaceName::Line(place))),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub inward: u64,
    pub outward: u64,
    stays: Sum,
}

impl Traffic {
    pub(super) fn add(&mut self, movement: Movement, sum: Sum) {
        match movement {
            Movement::In => self.inward = self.inward.saturating_add(sum.count),
            Movement::Out | Movement::OutOfZone => self.outward = self.outward.saturating_add(sum.count),
        }
        if let Movement::OutOfZone = movement {
            self.stays.add(sum);
        }
    }

    pub fn mean_stay_s(&self) -> Option<f64> {
        (self.stays.count > 0).then(|| rounded(self.stays.total_ms as f64 / 1e3 / self.stays.count as f64))
    }

    pub fn longest_stay_s(&self) -> Option<f64> {
        (self.stays.count > 0).then(|| rounded(self.stays.longest_ms as f64 / 1e3))
    }
}

pub struct ReportTally<'a> {
    filter: &'a Filter,
    period: Period,
    zone: TimeZone,
    /// The start of each quarter's period. Looking it up in the time zone for every sum would take most of the time.
    starts: HashMap<i64, Option<Timestamp>>,
    rows: BTreeMap<(Timestamp, Arc<RowSubject>), Traffic>,
}

impl<'a> ReportTally<'a> {
    pub fn new(filter: &'a Filter, period: Period, zone: TimeZone) -> Self {
        Self { filter, period, zone, starts: HashMap::new(), rows: BTreeMap::new() }
    }

    pub fn into_report(self, whole_since: Option<Moment>) -> Result<CountReport> {
        if self.rows.len() > MAX_ROWS {
            refuse!("that would be more than {MAX_ROWS} rows. Give a later `since`, or report by day");
        }
        let row = |((start, subject), traffic): ((Timestamp, Arc<RowSubject>), Traffic)| Row {
            start: start.display_with_offset(self.zone.to_offset(start)).to_string(),
            subject,
            inward: traffic.inward,
            outward: traffic.outward,
            mean_stay_s: traffic.mean_stay_s(),
            longest_stay_s: traffic.longest_stay_s(),
        };
        Ok(CountReport {
            time_zone: self.zone.iana_name().map(String::from),
            rows: self.rows.into_iter().map(row).collect(),
            whole_since: whole_since.filter(|whole_since| self.filter.since < Some(*whole_since)),
        })
    }
}

impl Collector for ReportTally<'_> {
    type Group = (Movement, Arc<RowSubject>);

    fn group_of(&mut self, kind: &Kind) -> Option<Self::Group> {
        if !self.filter.matches(kind) {
            return None;
        }
        let (movement, place) = Movement::of(kind)?;
        let Kind { model, camera, label, .. } = kind.clone();
        Some((movement, Arc::new(RowSubject { model, camera, place, label })))
    }

    fn add(&mut self, (movement, subject): &Self::Group, quarter: i64, sum: Sum) {
        if self.rows.len() > MAX_ROWS {
            return;
        }
        let find_start =
            || Some(self.period.start(Moment(quarter.saturating_mul(QUARTER_MS)), &self.zone)?.timestamp());
        if let Some(start) = *self.starts.entry(quarter).or_insert_with(find_start) {
            self.rows.entry((start, subject.clone())).or_default().add(*movement, sum);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outlets::history::sums::quarter_of;

    /// Someone leaves a zone at each of the times, after as many minutes as that time's number. Returns each row's start,
    /// count, mean and longest stay.
    fn rows(zone: &str, period: Period, times: &[&str]) -> Vec<String> {
        let filter = Filter::default();
        let mut tally = ReportTally::new(&filter, period, TimeZone::posix(zone).unwrap());
        let kind = Kind { event: "zone_leave".into(), place: "till".into(), ..Kind::default() };
        let group = tally.group_of(&kind).unwrap();
        for (number, time) in (1..).zip(times) {
            tally.add(&group, quarter_of(time.parse().unwrap()), Sum::of_one(60.0 * f64::from(number)));
        }
        let text = |row: &Row| {
            format!("{} {} {} {}", row.start, row.outward, row.mean_stay_s.unwrap(), row.longest_stay_s.unwrap())
        };
        tally.into_report(None).unwrap().rows.iter().map(text).collect()
    }

    #[test]
    fn hours_and_days_are_those_of_the_time_zone_through_summer_time_and_at_odd_offsets() {
        const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";
        let autumn =
            ["2026-10-24T22:10Z", "2026-10-25T00:30Z", "2026-10-25T01:30Z", "2026-10-25T22:59Z", "2026-10-25T23:00Z"];
        let days = ["2026-10-25T00:00:00+02:00 4 150 240", "2026-10-26T00:00:00+01:00 1 300 300"];
        assert_eq!(rows(BERLIN, Period::Day, &autumn), days);
        let repeated_hour = ["2026-10-25T02:00:00+02:00 1 120 120", "2026-10-25T02:00:00+01:00 1 180 180"];
        assert_eq!(rows(BERLIN, Period::Hour, &autumn)[1..3], repeated_hour);

        let in_nepal =
            rows("<+0545>-5:45", Period::Hour, &["2027-01-01T04:14Z", "2027-01-01T04:15Z", "2027-01-01T05:14Z"]);
        assert_eq!(in_nepal, ["2027-01-01T09:00:00+05:45 1 60 60", "2027-01-01T10:00:00+05:45 2 150 180"]);
    }
}
