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
use super::outgoing::Outgoing;
use super::outlet::Outlet;
use crate::error::{Context, Result};
use crate::pipeline::{Report, TurnSpan};
use crate::schedule::Seconds;
use crate::util::supervisor::Supervisor;

const MAX_RECENT_AGE: Seconds = 3.0;
const MAX_RECENT_TURNS: usize = 2000;

#[derive(Default)]
pub struct RecentTurns(Mutex<VecDeque<TurnSpan>>);

impl Outlet for RecentTurns {
    fn take(&self, outgoing: &Outgoing) {
        let Report::Turn(turn) = &outgoing.report else { return };
        let is_too_old = |oldest: &TurnSpan| oldest.end < turn.end - MAX_RECENT_AGE;
        let mut turns = self.0.lock();
        while turns.len() >= MAX_RECENT_TURNS || turns.front().is_some_and(is_too_old) {
            turns.pop_front();
        }
        turns.push_back(turn.clone());
    }
}

impl RecentTurns {
    pub fn all(&self) -> Vec<TurnSpan> {
        self.0.lock().iter().cloned().collect()
    }
}

pub struct Trace {
    writer: LineWriter,
    lanes: Mutex<Vec<TraceTrack>>,
}

/// One model's turns on one device, which Perfetto shows as a thread.
#[derive(PartialEq)]
struct TraceTrack {
    model: Arc<str>,
    device: usize,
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
        Ok(Self { writer, lanes: Mutex::default() })
    }

    /// Lanes are numbered from 1. A lane is named in the trace when it is first used.
    fn lane_number(&self, span: &TurnSpan) -> usize {
        let lane = TraceTrack { model: span.model.clone(), device: span.turn.task.device };
        let mut lanes = self.lanes.lock();
        if let Some(index) = lanes.iter().position(|known| *known == lane) {
            return index + 1;
        }
        lanes.push(lane);
        let name =
            json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": lanes.len(), "args": {"name": span.model}});
        self.writer.send(name.to_string().into());
        lanes.len()
    }
}

impl Outlet for Trace {
    fn take(&self, outgoing: &Outgoing) {
        let Report::Turn(span) = &outgoing.report else { return };
        let microseconds = |seconds: f64| (seconds * 1e7).round() / 10.0;
        let event = json!({
            "ph": "X", "cat": "turn", "name": span.model, "pid": 1, "tid": self.lane_number(span),
            "ts": microseconds(span.start), "dur": microseconds(span.end - span.start),
            "args": {"frame": span.turn.frame, "slice": span.turn.slice + 1, "slices": span.turn.slices, "camera": span.camera},
        });
        self.writer.send_expendable(event.to_string().into());
    }

    fn wait_for_room(&self, deadline: Instant) -> bool {
        self.writer.wait_for_room(deadline)
    }

    fn wait_until_flushed(&self, taken_by: Instant, deadline: Instant) -> bool {
        self.writer.wait_until_flushed(taken_by, deadline)
    }

    fn close(&self, deadline: Instant) -> Result<()> {
        self.writer.close(deadline)
    }
}
