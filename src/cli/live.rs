//! A line for each model while `run` runs, and a table when it ends.

use console::style;
use indicatif::ProgressBar;

use super::terminal::{optional, printable, table};
use crate::pipeline::{ModelStatus, Status};

pub struct LiveLines(Vec<ProgressBar>);

impl LiveLines {
    /// `None` unless standard error is a terminal.
    pub fn new(models: usize) -> Option<Self> {
        crate::progress::is_shown().then(|| Self((0..=models).map(|_| crate::progress::line()).collect()))
    }

    pub fn show(&self, status: &Status) {
        for (bar, line) in self.0.iter().zip(summary(status).lines()) {
            bar.set_message(line.to_string());
        }
    }
}

pub fn summary(status: &Status) -> String {
    let headings = ["model", ">FPS", ">target", ">jitter ms", ">latency ms", ">missed", ">slices", "sees"];
    table(&headings, &status.models.iter().map(row).collect::<Vec<_>>())
}

fn row(model: &ModelStatus) -> Vec<String> {
    let fps = style(format!("{:.2}", model.fps)).for_stderr();
    vec![
        model.name.clone(),
        if model.target_fps.is_some_and(|target| model.fps < 0.98 * target) { fps.yellow() } else { fps.green() }
            .to_string(),
        model.target_fps.map_or("-".into(), |fps| fps.to_string()),
        optional(model.jitter_p99_ms, 1),
        optional(model.latency_p99_ms, 1),
        model.missed.to_string(),
        model.slices.to_string(),
        printable(&model.sees),
    ]
}
