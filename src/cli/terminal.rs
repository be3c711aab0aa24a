//! Text for people.

use std::fmt::Display;
use std::io::ErrorKind;

use console::{Alignment, measure_text_width, pad_str};

use crate::error::{Context, Result};

/// One or more lines on standard output. A reader that has gone, such as `head`, is no error.
pub fn say(text: impl Display) -> Result<()> {
    is_heard(text).map(drop)
}

/// The same, for what would otherwise go on for ever. Returns whether anyone still reads.
pub fn is_heard(text: impl Display) -> Result<bool> {
    match crate::util::progress::between_bars(|| crate::util::stdio::print_line(&text.to_string())) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).or_fail("cannot write to standard output"),
    }
}

/// Labels and node names come from other people's files, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub fn optional(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

/// A heading that starts with `>` is of a column of numbers, which is aligned to the right.
pub fn table(headings: &[&str], rows: &[Vec<String>]) -> String {
    let heading_row: Vec<String> = headings.iter().map(|heading| heading.trim_start_matches('>').into()).collect();
    let all_rows = || std::iter::once(&heading_row).chain(rows);
    let widths: Vec<usize> = (0..headings.len())
        .map(|column| all_rows().map(|row| measure_text_width(&row[column])).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let alignment =
            |column: usize| if headings[column].starts_with('>') { Alignment::Right } else { Alignment::Left };
        let cells: Vec<_> = row
            .iter()
            .enumerate()
            .map(|(column, cell)| pad_str(cell, widths[column], alignment(column), None))
            .collect();
        cells.join("  ").trim_end().to_string()
    };
    all_rows().map(line).collect::<Vec<_>>().join("\n")
}
