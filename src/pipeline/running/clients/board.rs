//! What the clients of one model share. It outlasts reloads, as the model does.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::denial::{Denial, Reason};
use super::slots::QueueSlots;
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::interpreter::Interpreter;
use crate::pipeline::running::statistics::{Recent, WINDOW};
use crate::schedule::{Sample, Seconds, percentile};

#[derive(Default)]
pub struct ClientBoard {
    pub(super) slots: Arc<QueueSlots>,
    /// Clients' pictures have an interpreter of their own, so that they never wait for a camera's results.
    pub(super) interpreter: Mutex<Option<ClientInterpreter>>,
    figures: Mutex<ClientFigures>,
}

pub struct ClientInterpreter {
    pub interpreter: Interpreter,
    /// The interpreter is replaced when a reload replaces this.
    pub made_from: Option<Arc<Interpretation>>,
}

#[derive(Clone, Default)]
pub struct ClientFigures {
    /// A run's latency is its wait for a turn.
    pub runs: Recent,
    pub answered: u64,
    refused: [u64; Reason::NAMES.len()],
    pub last_refusal: Option<String>,
}

impl ClientBoard {
    pub fn figures(&self) -> ClientFigures {
        self.figures.lock().clone()
    }

    /// Returns how many ran before it.
    pub(super) fn count_run(&self, at: Seconds, waited: Seconds, device_time: Seconds) -> u64 {
        let runs = &mut self.figures.lock().runs;
        runs.record(Sample { at, latency: waited }, device_time, false);
        runs.latency.count - 1
    }

    pub(super) fn count_answer(&self) {
        self.figures.lock().answered += 1;
    }

    /// Returns whether it is the first for its reason.
    pub(super) fn count_denial(&self, denial: &Denial) -> bool {
        let mut figures = self.figures.lock();
        figures.last_refusal = Some(denial.message.clone());
        figures.refused[denial.reason as usize] += 1;
        figures.refused[denial.reason as usize] == 1
    }
}

impl ClientFigures {
    pub fn refused(&self) -> BTreeMap<&'static str, u64> {
        Reason::NAMES.into_iter().zip(self.refused).collect()
    }

    /// Returns the recent rate, and the 99th percentile of the recent waits. Requests come when they come,
    /// so their rate is a plain count over the time.
    pub fn rate_and_wait(&self, now: Seconds) -> (f64, Option<Seconds>) {
        let recent = self.runs.samples().into_iter().filter(|sample| sample.at > now - WINDOW);
        let mut waits: Vec<Seconds> = recent.map(|sample| sample.latency).collect();
        (waits.len() as f64 / now.clamp(1.0, WINDOW), percentile(&mut waits, 0.99))
    }
}
