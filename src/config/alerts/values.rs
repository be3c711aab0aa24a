//! The values of an alert's keys: its trigger, its hours and its list.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::civil::Time;
use jiff::tz::TimeZone;

use crate::config::table::Table;
use crate::config::text::read_text;
use crate::config::value::Value;
use crate::error::Result;
use crate::pipeline::{Hours, Trigger};
use crate::vision::{KM_PER_HOUR, MAX_TRACKS, comparable};

const MAX_TIME: Duration = Duration::from_secs(366 * 24 * 3600);
/// Each comes with the metres a second that one of it is.
const SPEED_UNITS: [(&str, f64); 5] = [
    ("km/h", 1.0 / KM_PER_HOUR),
    ("kmh", 1.0 / KM_PER_HOUR),
    ("kph", 1.0 / KM_PER_HOUR),
    ("mph", 0.44704),
    ("m/s", 1.0),
];
const MAX_SPEED: f64 = 200.0;

pub fn seconds(value: &Value) -> Result<f64> {
    Ok(value.duration(Duration::ZERO..=MAX_TIME)?.as_secs_f64())
}

pub fn trigger(table: &Table) -> Result<Trigger> {
    let given: Vec<(&str, &Value)> = Trigger::KEYS.into_iter().filter_map(|key| Some((key, table.get(key)?))).collect();
    match given[..] {
        [] => {
            Err(table
                .error("says nothing of when it is raised. Give it `stays`, `more_than`, `crosses` or `faster_than`"))
        }
        [("stays", value)] => seconds(value).map(Trigger::Stays),
        [("more_than", value)] => value.whole(0..=MAX_TRACKS - 1).map(Trigger::MoreThan),
        [("crosses", value)] => {
            value.choice(&[("in", Some("in")), ("out", Some("out")), ("any", None)]).map(Trigger::Crosses)
        }
        [(_, value)] => speed(value).map(Trigger::FasterThan),
        [(first, _), (second, value), ..] => Err(value.error(format!(
            "an alert has one trigger, and this one has `{first}` and `{second}`. Make two alerts of it"
        ))),
    }
}

/// A bare number is refused, since it could be meant in any of the units.
fn speed(value: &Value) -> Result<f64> {
    let text = value.text().unwrap_or_default().to_lowercase();
    let in_unit = |(unit, factor): &(&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * factor);
    let speed = SPEED_UNITS.iter().find_map(in_unit).filter(|speed| *speed > 0.0 && *speed <= MAX_SPEED);
    speed
        .ok_or_else(|| value.wrong("a speed with its unit, such as \"30km/h\", \"20mph\" or \"2.5m/s\", up to 200 m/s"))
}

pub fn hours(value: &Value) -> Result<Hours> {
    let wrong =
        || value.error("`between` must be two times of day on the 24-hour clock, such as [\"22:00\", \"06:00\"]");
    let times: Option<Vec<Time>> = value.items().iter().map(time_of_day).collect();
    match times.ok_or_else(wrong)?[..] {
        [from, until] if from == until => {
            Err(value.error("`between` begins and ends at the same time. For the whole day, leave it out"))
        }
        [from, until] => Ok(Hours { from, until, zone: TimeZone::system() }),
        _ => Err(wrong()),
    }
}

fn time_of_day(value: &Value) -> Option<Time> {
    let text = match value.content.as_datetime() {
        Some(unquoted) => unquoted.to_string(),
        None => value.text().ok()?.into(),
    };
    if text == "24:00" {
        return Some(Time::midnight());
    }
    Time::strptime("%H:%M", &text).or_else(|_| Time::strptime("%H:%M:%S", &text)).ok()
}

/// Reads a list, or the file that the value names. The file may be a spreadsheet's export, of which every cell counts.
pub fn list(value: &Value) -> Result<BTreeSet<String>> {
    let mut values = BTreeSet::new();
    if value.content.is_array() {
        for item in value.items() {
            let entry = comparable(item.text()?);
            if entry.is_empty() {
                return Err(item.wrong("made of values with a letter or a digit in them"));
            }
            values.insert(entry);
        }
    } else {
        let path = value.existing_path().map_err(|error| error.with_remedy("For a single value, write [\"VALUE\"]"))?;
        let text = read_text(&path).map_err(|error| value.error(error))?;
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or(line));
        values.extend(lines.flat_map(|line| line.split([',', ';', '\t'])).map(comparable));
        values.remove("");
    }
    if values.is_empty() {
        return Err(
            value.error(format!("`{}` has no values. Give at least one, or remove it with `attribute`", value.key))
        );
    }
    Ok(values)
}
