//! The turns, in the JSON trace format that Perfetto opens: a track for each model.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use serde_json::json;

use super::line_writer::LineWriter;
use crate::error::{Context, Result};
use crate::pipeline::TurnSpan;
use crate::schedule::Task;

pub struct Trace {
    writer: LineWriter,
    tasks: Vec<Task>,
}

impl Trace {
    pub fn create(path: &Path, tasks: &[Task]) -> Result<Self> {
        let doing = format!("cannot write the trace {}", path.display());
        let mut file = BufWriter::new(File::create(path).or_refuse(&doing)?);
        write!(file, "[\n{}", json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "tasuki"}}))
            .or_fail(&doing)?;
        let writer = LineWriter::start("the trace", move |event| match event {
            Some(event) => write!(file, ",\n{event}"),
            // The format allows the list to stay open, as it does after a crash.
            None => file.write_all(b"\n]\n").and_then(|()| file.flush()),
        })?;
        for (index, task) in tasks.iter().enumerate() {
            writer.send(
                json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": index + 1, "args": {"name": task.name}})
                    .to_string(),
            );
        }
        Ok(Self { writer, tasks: tasks.to_vec() })
    }

    pub fn record(&self, turn: &TurnSpan) {
        let task = &self.tasks[turn.task];
        let microseconds = |seconds: f64| (seconds * 1e7).round() / 10.0;
        let event = json!({
            "ph": "X", "cat": "turn", "name": task.name, "pid": 1, "tid": turn.task + 1,
            "ts": microseconds(turn.start), "dur": microseconds(turn.end - turn.start),
            "args": {"frame": turn.frame, "slice": turn.slice + 1, "slices": task.slices.len()},
        });
        self.writer.send(event.to_string());
    }

    pub fn finish(&self, deadline: Instant) -> Result<()> {
        self.writer.finish(deadline)
    }
}
