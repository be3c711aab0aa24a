//! Sends each report to the places that were asked for.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::broker::{Broker, Outgoing};
use super::filter::Filter;
use super::history::History;
use super::json::to_json;
use super::line_writer::LineWriter;
use super::subscribers::Subscribers;
use super::trace::{RecentTurns, Trace};
use crate::error::{Context, Result};
use crate::pipeline::Report;
use crate::util::supervisor::Supervisor;

/// What the command line asks for. A reload does not change it.
#[derive(Clone, Debug, Default)]
pub struct LocalOutputs {
    pub print: bool,
    pub trace: Option<PathBuf>,
    pub record: Option<PathBuf>,
}

pub struct Destinations {
    pub printer: Option<LineWriter>,
    pub recorder: Option<LineWriter>,
    trace: Option<Trace>,
    pub turns: RecentTurns,
    pub broker: Broker,
    pub filter: Filter,
    pub history: Arc<History>,
    pub subscribers: Subscribers,
}

impl Destinations {
    /// When standard output is closed, as by `head`, that stops the appliance.
    pub fn open(outputs: &LocalOutputs, state_dir: &Path, supervisor: &Supervisor) -> Result<Self> {
        let stop = supervisor.stop.clone();
        let print = move |line: Option<&str>| {
            line.map_or(Ok(()), crate::util::stdio::print_line).inspect_err(|_| _ = stop.request())
        };
        let record = |path: &PathBuf| {
            let mut file = std::fs::File::create(path).or_refuse(format!("cannot write {}", path.display()))?;
            LineWriter::start("the record", supervisor, move |line| {
                line.map_or(Ok(()), |line| file.write_all(format!("{line}\n").as_bytes()))
            })
        };
        Ok(Self {
            printer: outputs.print.then(|| LineWriter::start("standard output", supervisor, print)).transpose()?,
            recorder: outputs.record.as_ref().map(record).transpose()?,
            trace: outputs.trace.as_deref().map(|path| Trace::create(path, supervisor)).transpose()?,
            turns: RecentTurns::default(),
            broker: Broker::default(),
            filter: Filter::default(),
            history: Arc::new(History::new(state_dir)),
            subscribers: Subscribers::default(),
        })
    }

    pub fn receive(&self, report: Report) {
        match report {
            Report::Turn(turn) => {
                if let Some(trace) = &self.trace {
                    trace.record(&turn);
                }
                self.turns.record(turn);
            }
            Report::Result { message, .. } => {
                self.subscribers.send("result", Some(&message.model), || to_json(&message));
                let is_for_broker = self.broker.is_configured() && self.filter.passes(&message);
                if !is_for_broker && self.printer.is_none() {
                    return;
                }
                let json = self.print(to_json(&message));
                if is_for_broker {
                    self.broker.send(Outgoing::Result { model: message.model, json });
                }
            }
            Report::Event(message) => {
                let json = self.print(to_json(&message));
                self.subscribers.send("event", message.event.model(), || json.clone());
                self.history.record(json.clone());
                self.broker.send(Outgoing::Event { json });
            }
        }
    }

    fn print(&self, json: String) -> String {
        if let Some(printer) = &self.printer {
            printer.send(json.clone());
        }
        json
    }

    pub fn finish_writing(&self, deadline: Instant) -> Result<()> {
        let printed = self.printer.iter().chain(&self.recorder).try_for_each(|writer| writer.finish(deadline));
        printed.and(self.trace.iter().try_for_each(|trace| trace.finish(deadline)))
    }
}
