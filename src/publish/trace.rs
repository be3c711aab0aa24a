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

/// Closes the list when dropped. The format allows it to stay open, as it does after a crash.
struct TraceFile(BufWriter<File>);

impl Drop for TraceFile {
    fn drop(&mut self) {
        self.0.write_all(b"\n]\n").ok();
    }
}

impl TraceFile {
    fn append(&mut self, event: &str) -> std::io::Result<()> {
        write!(self.0, ",\n{event}")
    }
}

impl Trace {
    pub fn create(path: &Path, tasks: &[Task]) -> Result<Self> {
        let doing = format!("cannot write the trace {}", path.display());
        let mut file = TraceFile(BufWriter::new(File::create(path).or_refuse(&doing)?));
        write!(file.0, "[\n{}", json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "tasuki"}}))
            .or_fail(&doing)?;
        let writer = LineWriter::start("the trace", move |event| file.append(event))?;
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

    pub fn finish(&self, deadline: Instant) {
        self.writer.finish(deadline);
    }
}
