//! `tasuki report`

use std::path::PathBuf;

use super::history_file;
use super::terminal::{is_heard, printable};
use crate::error::Result;
use crate::outlets::history::{Filter, Moment, Period, Row};
use crate::util::json::to_json;

#[derive(clap::Args)]
pub struct Arguments {
    /// The appliance's configuration. Without it, your own usual state folder is read, or else the service's
    config: Option<PathBuf>,
    /// The period of each row, in this machine's time zone
    #[arg(long, value_name = "hour|day", default_value = "day")]
    by: Period,
    /// From this time on: an age such as 7d, a date, or a date and a time
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// Only this model. This and the next three may be repeated
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// Only this camera
    #[arg(long, value_name = "NAME")]
    camera: Vec<String>,
    /// Only this label
    #[arg(long)]
    label: Vec<String>,
    /// Only this zone or line
    #[arg(long, value_name = "NAME")]
    place: Vec<String>,
    /// Print JSON, as /api/report gives it
    #[arg(long)]
    json: bool,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let filter = Filter {
        models: arguments.model.clone(),
        cameras: arguments.camera.clone(),
        labels: arguments.label.clone(),
        places: arguments.place.clone(),
        since: arguments.since,
        until: arguments.until,
        ..Filter::default()
    };
    let report = history_file::open(arguments.config.as_deref())?.report(&filter, arguments.by)?;
    if let Some(whole_since) = report.whole_since {
        tracing::warn!("the history's sums are whole since {whole_since}. Counts from before then are missing");
    }
    if report.rows.is_empty() {
        tracing::info!("nothing was counted at a zone or a line in that time");
    }
    let text = match arguments {
        Arguments { json: true, .. } => to_json(&report),
        Arguments { csv: true, .. } => report.to_csv()?.trim_end().into(),
        _ if report.rows.is_empty() => return Ok(()),
        _ => to_table(&report.rows, arguments.by),
    };
    is_heard(text).map(drop)
}

fn to_table(rows: &[Row], period: Period) -> String {
    const TEXT_COLUMNS: usize = 5;
    let heading = ["start", "model", "camera", "place", "label", "in", "out", "mean stay", "longest"].map(String::from);
    let stay = |seconds: Option<f64>| seconds.map_or(String::new(), |seconds| format!("{seconds:.1} s"));
    let cells = |row: &Row| {
        let start = if period == Period::Day { &row.start[..10] } else { &row.start[..16] };
        let subject = &row.subject;
        [
            start.replace('T', " "),
            subject.model.clone(),
            subject.camera.clone(),
            format!("{} {}", subject.place.kind(), subject.place.name()),
            printable(&subject.label),
            row.inward.to_string(),
            row.outward.to_string(),
            stay(row.mean_stay_s),
            stay(row.longest_stay_s),
        ]
    };
    let table: Vec<[String; 9]> = std::iter::once(heading).chain(rows.iter().map(cells)).collect();
    let width = |column: usize| table.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; 9] = std::array::from_fn(width);
    let line = |row: &[String; 9]| {
        let pad = |(column, cell): (usize, &String)| {
            let alignment = if column < TEXT_COLUMNS { console::Alignment::Left } else { console::Alignment::Right };
            console::pad_str(cell, widths[column], alignment, None).into_owned()
        };
        row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end().to_string()
    };
    table.iter().map(line).collect::<Vec<_>>().join("\n")
}
