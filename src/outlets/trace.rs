//! The turns: the latest for the page, and all in the JSON trace format that Perfetto opens.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;

use super::line_writer::LineWriter;
use crate::error::{Context, Result};
use crate::pipeline::TurnSpan;
use crate::schedule::Seconds;
use crate::util::supervisor::Supervisor;

const RECENT: Seconds = 3.0;
const MAX_RECENT_TURNS: usize = 2000;

#[derive(Default)]
pub struct RecentTurns(Mutex<VecDeque<TurnSpan>>);

impl RecentTurns {
    pub fn record(&self, turn: TurnSpan) {
        let mut turns = self.0.lock();
        while turns.len() >= MAX_RECENT_TURNS || turns.front().is_some_and(|oldest| oldest.end < turn.end - RECENT) {
            turns.pop_front();
        }
        turns.push_back(turn);
    }

    pub fn all(&self) -> Vec<TurnSpan> {
        self.0.lock().iter().cloned().collect()
    }
}

pub struct Trace {
    writer: LineWriter,
    /// It has a track for each model on each device.
    tracks: Mutex<Vec<(Arc<str>, usize)>>,
}

impl Trace {
    pub fn create(path: &Path, supervisor: &Supervisor) -> Result<Self> {
        let doing = format!("cannot write the trace {}", path.display());
        let mut file = BufWriter::new(File::create(path).or_refuse(&doing)?);
        write!(file, "[\n{}", json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "tasuki"}}))
            .or_fail(&doing)?;
        let writer = LineWriter::start("the trace", supervisor, move |event| match event {
            Some(event) => write!(file, ",\n{event}"),
            // The format allows the list to stay open, as it does after a crash.
            None => file.write_all(b"\n]\n").and_then(|()| file.flush()),
        })?;
        Ok(Self { writer, tracks: Mutex::default() })
    }

    /// Counts from 1. A track is named when it is first used.
    fn track_of(&self, span: &TurnSpan) -> usize {
        let (mut tracks, key) = (self.tracks.lock(), (span.model.clone(), span.turn.task.device));
        if let Some(index) = tracks.iter().position(|known| *known == key) {
            return index + 1;
        }
        tracks.push(key);
        let name =
            json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": tracks.len(), "args": {"name": span.model}});
        self.writer.send(name.to_string());
        tracks.len()
    }

    pub fn record(&self, span: &TurnSpan) {
        let microseconds = |seconds: f64| (seconds * 1e7).round() / 10.0;
        let event = json!({
            "ph": "X", "cat": "turn", "name": span.model, "pid": 1, "tid": self.track_of(span),
            "ts": microseconds(span.start), "dur": microseconds(span.end - span.start),
            "args": {"frame": span.turn.frame, "slice": span.turn.slice + 1, "slices": span.turn.slices, "camera": span.camera},
        });
        self.writer.send(event.to_string());
    }

    pub fn finish(&self, deadline: Instant) -> Result<()> {
        self.writer.finish(deadline)
    }
}
