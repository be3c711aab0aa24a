//! A line for each model, zone and line.

use console::style;
use indicatif::ProgressBar;
use serde_json::Value;

use super::terminal::{optional, printable, table};

#[derive(Default)]
pub struct LiveLines(Vec<ProgressBar>);

impl LiveLines {
    /// `None` unless standard error is a terminal.
    pub fn new() -> Option<Self> {
        crate::progress::is_shown().then(Self::default)
    }

    pub fn show(&mut self, text: &str) {
        self.0.resize_with(text.lines().count(), crate::progress::line);
        self.0.iter().zip(text.lines()).for_each(|(bar, line)| bar.set_message(line.to_string()));
    }
}

pub fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => printable(text),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        Value::Null => "-".into(),
        other => other.to_string(),
    }
}

/// Takes the status as it is published, so that `run` and `status` show the same.
pub fn summary(status: &Value) -> String {
    let headings = ["model", ">FPS", ">target", ">jitter ms", ">latency ms", ">missed", ">slices", "sees"];
    let mut lines = vec![table(&headings, &entries(&status["models"]).map(row).collect::<Vec<_>>())];
    for (name, model) in entries(&status["models"]) {
        lines.extend(entries(&model["zones"]).map(|(zone, tally)| {
            format!("{name}, zone {zone}: {} inside, {} entered", tally["occupancy"], tally["in"])
        }));
        lines.extend(
            entries(&model["lines"])
                .map(|(line, tally)| format!("{name}, line {line}: {} in, {} out", tally["in"], tally["out"])),
        );
    }
    lines.join("\n")
}

fn row((name, model): (&String, &Value)) -> Vec<String> {
    let fps = model["fps"].as_f64().unwrap_or_default();
    let is_low = model["on"].is_null() && model["target_fps"].as_f64().is_some_and(|target| fps < 0.98 * target);
    let fps = style(format!("{fps:.2}"));
    vec![
        printable(name),
        if is_low { fps.yellow() } else { fps.green() }
            .force_styling(console::colors_enabled() && console::colors_enabled_stderr())
            .to_string(),
        text(&model["target_fps"]),
        optional(model["jitter_p99_ms"].as_f64(), 1),
        optional(model["latency_p99_ms"].as_f64(), 1),
        text(&model["missed"]),
        text(&model["slices"]),
        text(&model[if model["state"] == "running" { "sees" } else { "state" }]),
    ]
}
