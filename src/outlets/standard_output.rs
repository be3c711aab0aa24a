//! `--print`: each result and event as a line of JSON.

use std::time::Instant;

use serde_json::{Map, Value};

use super::line_writer::LineWriter;
use super::outgoing::Outgoing;
use super::outlet::Outlet;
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

    fn close(&self, deadline: Instant) -> Result<()> {
        self.writer.as_ref().map_or(Ok(()), |writer| writer.close(deadline))
    }
}
