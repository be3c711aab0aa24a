//! What is known of the running appliance at this moment, for every outlet to read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::destinations::Destinations;
use super::history::HistoryStatus;
use super::line_writer::LineWriter;
use super::mqtt::LinkStatus;
use crate::pipeline::{Handles, Header, MemoryReport, Status, TurnSpan, rounded};
use crate::telemetry::{DiscreteGpus, GpuReading, Monitor, Reading};

const HISTORY_LENGTH: usize = 120;

/// The telemetry message, and the answer to `/api/status`.
#[derive(Serialize)]
pub struct Snapshot {
    #[serde(flatten)]
    pub header: Header,
    pub version: &'static str,
    #[serde(flatten)]
    pub reading: Reading,
    #[serde(flatten)]
    pub status: Status,
    pub memory: MemoryReport,
    pub mqtt: Option<LinkStatus>,
    pub history: Option<HistoryStatus>,
    pub print_dropped: Option<u64>,
}

#[derive(Clone)]
struct Sensed {
    reading: Reading,
    gpus: Vec<(usize, GpuReading)>,
    memory: MemoryReport,
    at: Instant,
}

pub struct Live {
    pub handles: Handles,
    pub destinations: Arc<Destinations>,
    interval: Mutex<Duration>,
    sensed: Mutex<Sensed>,
    /// Each model's rate at each of the last readings.
    history: Mutex<VecDeque<BTreeMap<String, f64>>>,
}

impl Live {
    pub fn new(handles: Handles, destinations: Arc<Destinations>) -> Self {
        let sensed = Sensed {
            reading: Reading::default(),
            gpus: Vec::new(),
            memory: handles.status.memory(),
            at: Instant::now(),
        };
        Self {
            handles,
            destinations,
            interval: Mutex::default(),
            sensed: Mutex::new(sensed),
            history: Mutex::default(),
        }
    }

    pub fn set_interval(&self, interval: Duration) {
        *self.interval.lock() = interval;
        self.history.lock().clear();
    }

    /// Reads the sensors, which can take a while.
    pub fn sense(&self, monitor: &mut Monitor) -> Snapshot {
        let read = |(index, bus_id): (usize, &str)| Some((index, DiscreteGpus::read(bus_id)?));
        let gpus: Vec<_> = self.handles.status.discrete_gpus().filter_map(read).collect();
        let reading = monitor.read(&gpus);
        self.handles.control.report_telemetry(&reading);
        *self.sensed.lock() = Sensed { reading, gpus, memory: self.handles.status.memory(), at: Instant::now() };
        let snapshot = self.snapshot();
        let mut history = self.history.lock();
        if history.len() == HISTORY_LENGTH {
            history.pop_front();
        }
        history.push_back(snapshot.status.models.iter().map(|model| (model.name.clone(), model.figures.fps)).collect());
        snapshot
    }

    /// With the last reading, unless that is stale.
    pub fn snapshot(&self) -> Snapshot {
        let Sensed { mut reading, mut gpus, memory, at } = self.sensed.lock().clone();
        if at.elapsed() > 2 * *self.interval.lock() + Duration::from_secs(1) {
            (reading, gpus) = Default::default();
        }
        let mut status = self.handles.status.status();
        for gpu in &mut status.gpus {
            gpu.reading = gpus.iter().find(|(index, _)| *index == gpu.index).map(|(_, reading)| reading.clone());
        }
        Snapshot {
            header: self.handles.status.identity().header("telemetry", SystemTime::now()),
            version: env!("CARGO_PKG_VERSION"),
            reading,
            status,
            memory,
            mqtt: self.destinations.broker.current().map(|mqtt| mqtt.status()),
            history: self.destinations.history.status(),
            print_dropped: self.destinations.printer.as_ref().map(LineWriter::dropped),
        }
    }

    /// For the page. Models go by their place in `names`, and turns by milliseconds before now.
    pub fn recent_past(&self) -> Value {
        let now = self.handles.status.since_start(Instant::now());
        let names = self.handles.status.model_names();
        let turn = |turn: &TurnSpan| {
            let place = names.iter().position(|name| *name == *turn.model)?;
            Some(json!([place, rounded((now - turn.start) * 1e3), rounded((now - turn.end) * 1e3)]))
        };
        let row = |rates: &BTreeMap<String, f64>| names.iter().map(|name| rates.get(name).copied()).collect::<Vec<_>>();
        json!({
            "interval_s": self.interval.lock().as_secs_f64(),
            "fps": self.history.lock().iter().map(row).collect::<Vec<_>>(),
            "turns": self.destinations.turns.all().iter().filter_map(turn).collect::<Vec<_>>(),
            "names": names,
        })
    }
}
