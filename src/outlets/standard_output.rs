//! `--print`: each result and event as a line of JSON.

use std::time::Instant;

use serde_json::{Map, Value};

use super::line_writer::LineWriter;
use super::metrics::Metrics;
use super::outgoing::Outgoing;
use super::outlet::Outlet;
use super::status::TelemetryMessage;
use crate::error::Result;
use crate::pipeline::Report;
use crate::util::stdio::print_line;
use crate::util::supervisor::Supervisor;

pub struct StandardOutput {
    /// `None` without `--print`.
    writer: Option<LineWriter>,
}

impl StandardOutput {
    /// When standard output is closed, as by `head`, that stops the appliance.
    pub fn start(is_wanted: bool, supervisor: &Supervisor) -> Result<Self> {
        if !is_wanted {
            return Ok(Self { writer: None });
        }
        let stop = supervisor.stop.clone();
        let print = move |line: Option<&str>| {
            let outcome = line.map_or(Ok(()), print_line);
            if outcome.is_err() {
                stop.request();
            }
            outcome
        };
        Ok(Self { writer: Some(LineWriter::start("standard output", supervisor, print)?) })
    }
}

impl Outlet for StandardOutput {
    fn take(&self, outgoing: &Outgoing) {
        let Some(writer) = &self.writer else { return };
        let Some(json) = outgoing.json() else { return };
        match outgoing.report {
            Report::Event(_) => writer.send(json),
            _ => writer.send_expendable(json),
        }
    }

    fn wait_for_room(&self, deadline: Instant) -> bool {
        self.writer.as_ref().is_none_or(|writer| writer.wait_for_room(deadline))
    }

    fn wait_until_flushed(&self, taken_by: Instant, deadline: Instant) -> bool {
        self.writer.as_ref().is_none_or(|writer| writer.wait_until_flushed(taken_by, deadline))
    }

    fn add_status(&self, fields: &mut Map<String, Value>) {
        fields.insert("print_dropped".into(), self.writer.as_ref().map(LineWriter::dropped).into());
    }

    fn add_metrics(&self, _message: &TelemetryMessage, metrics: &mut Metrics) {
        let dropped = self.writer.as_ref().map(|writer| writer.dropped() as f64);
        metrics.add("print_dropped_lines_total", "Lines of --print that a slow reader has lost", &[], dropped);
    }

    fn close(&self, deadline: Instant) -> Result<()> {
        self.writer.as_ref().map_or(Ok(()), |writer| writer.close(deadline))
    }
}
