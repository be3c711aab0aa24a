//! `tasuki events`

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::history_file;
use super::terminal::{is_heard, printable};
use crate::error::Result;
use crate::outlets::for_a_spreadsheet;
use crate::outlets::history::{Filter, Moment, TextSearch};
use crate::vision::KM_PER_HOUR;

/// The file is locked against the appliance only while one page is read.
const PAGE_LENGTH: usize = 1000;
const COLUMNS: [&str; 22] = [
    "time",
    "event",
    "model",
    "camera",
    "label",
    "track_id",
    "score",
    "line",
    "direction",
    "zone",
    "occupancy",
    "duration_s",
    "position_s",
    "reason",
    "id",
    "snapshot_url",
    "clock_unset",
    "cause",
    "alert",
    "value",
    "speed",
    "attributes",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The appliance's configuration. Without it, your own usual state folder is read, or else the service's
    config: Option<PathBuf>,
    /// From this time on: an age such as 1h, a date, or a date and a time
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// Only this event, such as line_cross. This and the next seven may be repeated
    #[arg(long, value_name = "NAME")]
    event: Vec<String>,
    /// Only those of this model
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// Only those of this camera
    #[arg(long, value_name = "NAME")]
    camera: Vec<String>,
    /// Only those with this label
    #[arg(long)]
    label: Vec<String>,
    /// Only those of this zone or line
    #[arg(long, value_name = "NAME")]
    place: Vec<String>,
    /// Only crossings in this direction
    #[arg(long, value_parser = Filter::DIRECTIONS, ignore_case = true)]
    direction: Vec<String>,
    /// Only tracks with this answer from a cascade, such as a plate. `*` stands for any letters
    #[arg(long, value_name = "TEXT")]
    attribute: Vec<String>,
    /// Only the alert with this name, and its ends
    #[arg(long, value_name = "NAME")]
    alert: Vec<String>,
    /// At most this many, the newest
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

type Event = Map<String, Value>;

pub fn execute(arguments: &Arguments) -> Result<()> {
    let reader = history_file::open(arguments.config.as_deref())?;
    let filter = Filter {
        events: arguments.event.clone(),
        models: arguments.model.clone(),
        cameras: arguments.camera.clone(),
        labels: arguments.label.clone(),
        places: arguments.place.clone(),
        directions: arguments.direction.clone(),
        search: TextSearch { attributes: arguments.attribute.clone(), alerts: arguments.alert.clone() },
        since: arguments.since,
        until: arguments.until,
    };
    if arguments.csv {
        let has_reader = is_heard(COLUMNS.join(","))?;
        if !has_reader {
            return Ok(());
        }
    }
    let mut after = None;
    let mut left = arguments.limit.unwrap_or(usize::MAX);
    while left > 0 {
        let page = reader.page(&filter, after, left.min(PAGE_LENGTH))?;
        if let Some(whole_since) = page.whole_since.events
            && page.next.is_none()
            && filter.since < Some(whole_since)
        {
            tracing::info!("the history is whole since {whole_since}. Events from before then have gone");
        }
        if page.events.is_empty() {
            if after.is_none() {
                let advice =
                    if arguments.attribute.is_empty() { "" } else { ". For a part of an attribute, write '*PART*'" };
                tracing::info!("the history has no such event{advice}");
            }
            break;
        }
        left -= page.events.len();
        let text = match arguments {
            Arguments { csv: true, .. } => to_csv(&page.events)?,
            Arguments { json: true, .. } => lines(page.events, |event| Value::Object(event).to_string()),
            _ => lines(page.events, |event| to_text(&event)),
        };
        after = page.next;
        let has_reader = is_heard(text)?;
        if !has_reader || after.is_none() {
            break;
        }
    }
    Ok(())
}

fn lines(events: Vec<Event>, to_line: impl Fn(Event) -> String) -> String {
    events.into_iter().map(to_line).collect::<Vec<_>>().join("\n")
}

fn field(event: &Event, key: &str) -> String {
    match event.get(key) {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Null) | None => String::new(),
        Some(other) => other.to_string(),
    }
}

fn to_text(event: &Event) -> String {
    let with = |before: &str, key: &str, after: &str| {
        if event.contains_key(key) { format!("{before}{}{after}", field(event, key)) } else { String::new() }
    };
    let parts = [
        format!("{}  {:<14}", field(event, "time"), field(event, "event")),
        with("  ", "alert", ""),
        with("  ", "camera", ""),
        with("  ", "model", ""),
        with("  ", "label", ""),
        with(" #", "track_id", ""),
        with("  ", "line", ""),
        with(" ", "direction", ""),
        with("  ", "zone", ""),
        with("  after ", "duration_s", " s"),
        match event.get("trigger").and_then(Value::as_str) {
            Some("stays") => with("  for ", "value", " s"),
            Some("more_than") => with("  ", "value", " inside"),
            _ => String::new(),
        },
        event
            .get("speed")
            .and_then(Value::as_f64)
            .map_or(String::new(), |speed| format!("  {:.0} km/h", speed * KM_PER_HOUR)),
        attributes(event).map_or(String::new(), |attributes| format!("  {attributes}")),
        with("  ", "fps", " FPS"),
        with("  ", "reason", ""),
        with("  ", "cause", ""),
        if event.contains_key("clock_unset") { "  (the clock was not set)".into() } else { String::new() },
    ];
    printable(parts.concat().trim_end())
}

/// Returns them as in "plate=AD799KB colour=red".
fn attributes(event: &Event) -> Option<String> {
    let text =
        |(name, attribute): (&String, &Value)| format!("{name}={}", attribute["value"].as_str().unwrap_or_default());
    Some(event.get("attributes")?.as_object()?.iter().map(text).collect::<Vec<_>>().join(" "))
}

fn to_csv(events: &[Event]) -> Result<String> {
    let cell = |event: &Event, key: &str| match key {
        "attributes" => attributes(event).into(),
        _ => event.get(key).cloned().unwrap_or_default(),
    };
    let rows = events.iter().map(|event| COLUMNS.map(|key| cell(event, key)).into());
    Ok(for_a_spreadsheet(rows)?.trim_end_matches('\n').into())
}
