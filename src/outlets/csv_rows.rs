//! JSON objects as rows of CSV, with a column for each value however deep it lies.

use serde_json::Value;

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
