//! `tasuki events`

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::terminal::{is_heard, printable};
use crate::config::{Candidate, Config, LenientConfig, default_state_dir};
use crate::error::{Context, Result, refuse};
use crate::outlets::history::{Filter, Moment, Reader, path_in};

/// The file is locked against the appliance only while one page is read.
const PAGE_LENGTH: usize = 1000;
const SERVICE_STATE_DIR: &str = "/var/lib/tasuki";
const COLUMNS: [&str; 18] = [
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
    /// Only this event, such as line_cross. This and the next five may be repeated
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
    let reader = Reader::open(&find_history(arguments)?)?;
    let filter = Filter {
        events: arguments.event.clone(),
        models: arguments.model.clone(),
        cameras: arguments.camera.clone(),
        labels: arguments.label.clone(),
        places: arguments.place.clone(),
        directions: arguments.direction.clone(),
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
            // A page may hold only events that cannot be read.
            if page.next.is_some() {
                after = page.next;
                continue;
            }
            if after.is_none() {
                tracing::info!("the history has no such event");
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

fn state_dir_without_config() -> Result<PathBuf> {
    let own = default_state_dir()?;
    let is_the_service = !path_in(&own).exists() && Path::new(SERVICE_STATE_DIR).exists();
    Ok(if is_the_service { SERVICE_STATE_DIR.into() } else { own })
}

/// The appliance keeps running when a mistake is made in its file, so a mistake does not stop this either.
fn state_dir_of(config: &Path) -> Result<PathBuf> {
    let state_dir = match LenientConfig::read(config)?.state_dir() {
        Some(Candidate { value, is_guess: false }) => return Ok(value),
        Some(guess) => guess.value,
        None => default_state_dir()?,
    };
    if let Err(error) = Config::load(config) {
        let error = error.to_string();
        tracing::warn!("{}. Its state folder is taken to be {}", error.trim_end_matches('.'), state_dir.display());
    }
    Ok(state_dir)
}

fn find_history(arguments: &Arguments) -> Result<PathBuf> {
    let state_dir = arguments.config.as_deref().map_or_else(state_dir_without_config, state_dir_of)?;
    let path = path_in(&state_dir);
    let doing = format!("cannot look into {} (for the service, use sudo)", state_dir.display());
    if !path.try_exists().or_refuse(doing)? {
        refuse!(
            "there is no history at {}. Name the appliance's configuration, and give that a [history] table",
            path.display()
        );
    }
    Ok(path)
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
        with("  ", "camera", ""),
        with("  ", "model", ""),
        with("  ", "label", ""),
        with(" #", "track_id", ""),
        with("  ", "line", ""),
        with(" ", "direction", ""),
        with("  ", "zone", ""),
        with("  after ", "duration_s", " s"),
        with("  ", "fps", " FPS"),
        with("  ", "reason", ""),
        with("  ", "cause", ""),
        if event.contains_key("clock_unset") { "  (the clock was not set)".into() } else { String::new() },
    ];
    printable(parts.concat().trim_end())
}

fn to_csv(events: &[Event]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for event in events {
        let cells = COLUMNS.map(|key| {
            let text = field(event, key);
            // A spreadsheet would run such text as a formula. An apostrophe makes it text.
            let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
            if is_formula && event[key].is_string() { format!("'{text}") } else { text }
        });
        writer.write_record(cells).or_fail("cannot write CSV")?;
    }
    let bytes = writer.into_inner().or_fail("cannot write CSV")?;
    Ok(String::from_utf8(bytes).or_fail("cannot write CSV")?.trim_end_matches('\n').into())
}
