//! The simulator's device: how work that is submitted at the same time shares it. Only `free`,
//! separate processes and the express and background lanes depend on this.
//! It is a model, not a measurement.

use std::collections::VecDeque;

use super::workload::{Lane, Seconds};

/// How long the driver lets one process run while another waits.
pub const PROCESS_TIME_SLICE: Seconds = 0.001_024;
const PROCESS_SWITCH: Seconds = 0.000_05;
/// How long a thread of low priority may run on after one of normal priority has woken: Linux's
/// scheduler gives a thread about this long before it takes the core away.
pub const PREEMPTION: Seconds = 0.003;

/// A network of C ms is taken to be 8·√C equal kernels: larger ones have more layers, and longer.
pub fn kernel_length(network_cost: Seconds) -> Seconds {
    network_cost / (8.0 * (network_cost * 1e3).sqrt()).max(1.0)
}

#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub task: usize,
    pub left: Seconds,
    /// How long it keeps the device before other work gets a go.
    pub quantum: Seconds,
    pub lane: Lane,
}

#[derive(Debug, Default)]
pub struct Device {
    separate_processes: bool,
    waiting: VecDeque<Work>,
    running: Option<(Work, Seconds)>,
    last_task: Option<usize>,
}

impl Device {
    pub fn new(separate_processes: bool) -> Self {
        Self { separate_processes, ..Self::default() }
    }

    pub fn submit(&mut self, work: Work) {
        self.waiting.push_back(work);
    }

    /// Starts waiting work if the device is idle, and says when the running quantum ends.
    pub fn poll_wake(&mut self, now: Seconds) -> Option<Seconds> {
        if self.running.is_none() {
            let next = (0..self.waiting.len()).min_by_key(|index| self.waiting[*index].lane)?;
            let mut work = self.waiting.remove(next)?;
            let switches = self.separate_processes && self.last_task != Some(work.task);
            let stretch = work.left.min(work.quantum);
            work.left -= stretch;
            self.last_task = Some(work.task);
            self.running = Some((work, now + stretch + if switches { PROCESS_SWITCH } else { 0.0 }));
        }
        self.running.map(|(_, until)| until)
    }

    pub fn completes_work_at(&self, now: Seconds) -> bool {
        self.running.is_some_and(|(work, until)| until <= now && work.left <= 1e-12)
    }

    /// The task whose work is complete at `now`, if any.
    pub fn poll_finished(&mut self, now: Seconds) -> Option<usize> {
        let (work, _) = self.running.take_if(|(_, until)| *until <= now)?;
        if work.left > 1e-12 {
            self.waiting.push_back(work);
            return None;
        }
        Some(work.task)
    }
}
