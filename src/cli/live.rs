//! A line for each model, zone and line.

use std::time::Duration;

use console::style;
use indicatif::ProgressBar;
use serde_json::Value;

use super::terminal::{optional, printable, table};
use crate::schedule::RATE_TOLERANCE;
use crate::util::activity::in_whole_seconds;

#[derive(Default)]
pub struct LiveLines(Vec<ProgressBar>);

impl LiveLines {
    /// `None` unless standard error is a terminal.
    pub fn new() -> Option<Self> {
        crate::util::progress::is_shown().then(Self::default)
    }

    pub fn show(&mut self, text: &str) {
        self.0.resize_with(text.lines().count(), crate::util::progress::line);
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

/// A title and the figures for each model on each of its cameras.
pub fn rows(status: &Value) -> Vec<(String, Value)> {
    let mut rows = Vec::new();
    let with_camera_state = |figures: &Value, camera: &str| {
        let mut figures = figures.clone();
        figures["camera_state"] = status["cameras"][camera]["state"].clone();
        figures
    };
    for (name, model) in entries(&status["models"]) {
        if let (false, Some(camera)) = (model["cameras"].is_object(), model["camera"].as_str()) {
            rows.push((name.clone(), with_camera_state(model, camera)));
        }
        for (camera, figures) in entries(&model["cameras"]) {
            let mut figures = with_camera_state(figures, camera);
            for key in ["on", "state", "slices"] {
                figures[key] = model[key].clone();
            }
            rows.push((format!("{name} on {camera}"), figures));
        }
    }
    rows
}

/// Takes the status as it is published, so that `run` and `status` show the same.
pub fn summary(status: &Value) -> String {
    let occupancy = |zone: &Value| match zone.get("current_occupancy") {
        Some(Value::Null) => "?".into(),
        _ => zone["occupancy"].to_string(),
    };
    summary_of(&rows(status), status, occupancy)
}

/// Counts are final only after the stop, when no model sees anything any more.
pub fn closing_summary(before_stop: &Value, after_stop: &Value) -> String {
    summary_of(&rows(before_stop), after_stop, |zone| zone["occupancy"].to_string())
}

fn summary_of(rows: &[(String, Value)], status: &Value, occupancy: fn(&Value) -> String) -> String {
    let headings = ["model", ">FPS", ">target", ">jitter ms", ">latency ms", ">missed", ">slices", "sees"];
    let mut lines = vec![table(&headings, &rows.iter().map(row).collect::<Vec<_>>())];
    if rows.is_empty() {
        lines.clear();
    }
    lines.extend(rows.iter().filter_map(lending));
    for (name, model) in entries(&status["models"]) {
        lines.extend(model.get("serve").map(|serve| format!("{name}, for clients: {}", serving(serve))));
        lines.extend(
            entries(&model["zones"]).map(|(zone, tally)| {
                format!("{name}, zone {zone}: {} inside, {} entered", occupancy(tally), tally["in"])
            }),
        );
        lines.extend(
            entries(&model["lines"])
                .map(|(line, tally)| format!("{name}, line {line}: {} in, {} out", tally["in"], tally["out"])),
        );
    }
    lines.join("\n")
}

/// Returns `None` for a model with no `max_fps` on that camera.
fn lending((title, figures): &(String, Value)) -> Option<String> {
    let max_fps = figures["max_fps"].as_f64()?;
    let reason = match figures["busy"].as_str() {
        Some("objects") => "busy with objects",
        Some(_) => "busy with a changing picture",
        None if figures["camera_state"] == "running" => "quiet",
        None => "no picture",
    };
    let lent_fps = figures["lent_fps"].as_f64().unwrap_or_default();
    let mut line = format!("{}: {reason}; {lent_fps:.2} FPS lent, up to {max_fps} in all", printable(title));
    if let Some(misses) = figures["gate_misses"].as_u64().filter(|misses| *misses > 0) {
        line += &format!("; new objects in a picture judged quiet: {misses}");
    }
    Some(line)
}

fn serving(serve: &Value) -> String {
    let budget = serve["target_fps"].as_f64().map_or(String::new(), |budget| format!(" of at most {budget}"));
    let wait = serve["wait_p99_ms"].as_f64().map_or(String::new(), |wait| format!(", up to {wait:.0} ms"));
    let refused = entries(&serve["refused"]).filter(|(_, count)| **count != 0);
    let refused: String = refused.map(|(reason, count)| format!(", {count} refused as {reason}")).collect();
    let frigate = match serve["frigate"].get("last_asked_s").map(Value::as_u64) {
        Some(Some(seconds)) => format!("; Frigate last asked {} ago", in_whole_seconds(Duration::from_secs(seconds))),
        Some(None) => "; Frigate has not asked since the start. If it is running, restart it".into(),
        None => String::new(),
    };
    format!(
        "{}{budget} a second; {} waiting{wait}; {} answered{refused}{frigate}",
        text(&serve["fps"]),
        serve["waiting"],
        serve["answered"]
    )
}

fn row((name, model): &(String, Value)) -> Vec<String> {
    let fps = model["fps"].as_f64().unwrap_or_default();
    let is_low = model["on"].is_null()
        && model["target_fps"].as_f64().is_some_and(|target| fps < (1.0 - RATE_TOLERANCE) * target);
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_camera_that_gives_pictures_is_called_quiet() {
        let idle = json!({"max_fps": 10.0, "busy": null});
        let text = summary(&json!({
            "cameras": {"door": {"state": "running"}, "yard": {"state": "lost"}},
            "models": {
                "both": {"cameras": {"door": idle, "yard": idle}},
                "single": {"camera": "yard", "max_fps": 10.0, "busy": null},
            },
        }));
        for line in ["both on door: quiet", "both on yard: no picture", "single: no picture"] {
            assert!(text.contains(line), "{text}");
        }
    }
}
