//! JSON values as rows of CSV.

use serde_json::Value;

use crate::error::{Context, Result};

/// Returns rows of CSV, each with its line end. Text stays text when a spreadsheet opens them.
pub fn for_a_spreadsheet(rows: impl IntoIterator<Item = Vec<Value>>) -> Result<String> {
    const DOING: &str = "cannot write CSV";
    let cell = |value: Value| match value {
        Value::Null => String::new(),
        // A spreadsheet would run such text as a formula. An apostrophe makes it text.
        Value::String(text)
            if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) =>
        {
            format!("'{text}")
        }
        Value::String(text) => text,
        other => other.to_string(),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.into_iter().map(cell)).or_fail(DOING)?;
    }
    String::from_utf8(writer.into_inner().or_fail(DOING)?).or_fail(DOING)
}

/// It makes a column for each value of an object, however deep that lies.
#[derive(Default)]
pub struct CsvRows {
    columns: Vec<String>,
}

impl CsvRows {
    /// Returns the row without its line end. New columns are added at the right, and the heading then comes again.
    pub fn row(&mut self, object: &Value) -> String {
        let mut cells = Vec::new();
        flatten(String::new(), object, &mut cells);
        let known = self.columns.len();
        for (name, _) in &cells {
            if !self.columns.contains(name) {
                self.columns.push(name.clone());
            }
        }
        let cell = |column: &String| cells.iter().find(|(name, _)| name == column).map_or("", |(_, text)| text);
        let mut writer = csv::Writer::from_writer(Vec::new());
        let heading = if self.columns.len() > known { writer.write_record(&self.columns) } else { Ok(()) };
        let written = heading.and_then(|()| writer.write_record(self.columns.iter().map(cell))).ok();
        String::from_utf8_lossy(&written.and(writer.into_inner().ok()).unwrap_or_default()).trim_end().into()
    }
}

fn flatten(name: String, value: &Value, cells: &mut Vec<(String, String)>) {
    let below = |key: &dyn std::fmt::Display| if name.is_empty() { key.to_string() } else { format!("{name}.{key}") };
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| flatten(below(key), value, cells)),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, value)| flatten(below(&index), value, cells)),
        Value::Null => cells.push((name, String::new())),
        Value::String(text) => cells.push((name, text.clone())),
        other => cells.push((name, other.to_string())),
    }
}
