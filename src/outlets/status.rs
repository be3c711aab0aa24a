//! Puts the status of the pipeline, the machine and the outlets together.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::list::Outlets;
use crate::pipeline::{Handles, Header, MemoryReport, ModelStatus, Status, TurnSpan};
use crate::serving::Frigate;
use crate::telemetry::{DiscreteGpus, GpuReading, Monitor, Reading};
use crate::vision::rounded;

/// The page's chart shows the rates of this many readings.
const MAX_RECENT_RATES: usize = 120;

/// This is published at each interval, and is also the answer to `/api/status`.
#[derive(Serialize)]
pub struct TelemetryMessage {
    #[serde(flatten)]
    pub header: Header,
    pub version: &'static str,
    #[serde(flatten)]
    pub reading: Reading,
    #[serde(flatten)]
    pub status: Status,
    pub memory: MemoryReport,
    /// The fields that the outlets add about themselves.
    #[serde(flatten)]
    outlets: Map<String, Value>,
}

#[derive(Clone)]
struct LastReading {
    reading: Reading,
    gpus: Vec<(usize, GpuReading)>,
    memory: MemoryReport,
    at: Instant,
}

pub struct StatusSource {
    pub handles: Handles,
    pub outlets: Arc<Outlets>,
    frigate: Arc<Frigate>,
    interval: Mutex<Duration>,
    last_reading: Mutex<LastReading>,
    /// Each model's rates on its slowest and on its fastest camera, at each of the last readings.
    recent_rates: Mutex<VecDeque<BTreeMap<String, [f64; 2]>>>,
}

impl StatusSource {
    pub fn new(handles: Handles, outlets: Arc<Outlets>, frigate: Arc<Frigate>) -> Self {
        let memory = handles.status.memory();
        let last_reading = LastReading { reading: Reading::default(), gpus: Vec::new(), memory, at: Instant::now() };
        Self {
            handles,
            outlets,
            frigate,
            interval: Mutex::default(),
            last_reading: Mutex::new(last_reading),
            recent_rates: Mutex::default(),
        }
    }

    /// Prepares for readings at another interval. The first may be seconds away, so the memory is counted now.
    pub(super) fn restart_readings(&self, interval: Duration) {
        *self.interval.lock() = interval;
        self.recent_rates.lock().clear();
        let memory = self.handles.status.memory();
        self.last_reading.lock().memory = memory;
    }

    /// This can take a while.
    pub(super) fn read_sensors(&self, monitor: &mut Monitor) -> TelemetryMessage {
        let read_gpu = |(index, bus_id): (usize, &str)| Some((index, DiscreteGpus::read(bus_id)?));
        let gpus: Vec<_> = self.handles.status.discrete_gpus().filter_map(read_gpu).collect();
        let reading = monitor.read(&gpus);
        self.handles.control.report_telemetry(&reading);
        let memory = self.handles.status.memory();
        *self.last_reading.lock() = LastReading { reading, gpus, memory, at: Instant::now() };

        let message = self.message();
        let mut rates = self.recent_rates.lock();
        if rates.len() == MAX_RECENT_RATES {
            rates.pop_front();
        }
        let range = |model: &ModelStatus| {
            let slowest = model.figures.fps;
            [slowest, model.cameras.values().map(|camera| camera.fps).fold(slowest, f64::max)]
        };
        rates.push_back(message.status.models.iter().map(|model| (model.name.clone(), range(model))).collect());
        message
    }

    /// The message has the sensors' last reading, unless that is stale.
    pub fn message(&self) -> TelemetryMessage {
        let LastReading { mut reading, mut gpus, memory, at } = self.last_reading.lock().clone();
        if at.elapsed() > 2 * *self.interval.lock() + Duration::from_secs(1) {
            reading = Reading::default();
            gpus.clear();
        }
        let mut status = self.handles.status.status();
        for gpu in &mut status.gpus {
            gpu.reading = gpus.iter().find(|(index, _)| *index == gpu.index).map(|(_, reading)| reading.clone());
        }
        self.outlets.history.add_today(&mut status.models);
        self.frigate.add_to_status(&mut status.models);
        TelemetryMessage {
            header: self.handles.status.identity().header("telemetry", SystemTime::now()),
            version: env!("CARGO_PKG_VERSION"),
            reading,
            status,
            memory,
            outlets: self.outlets.status(),
        }
    }

    /// Returns what the page charts. A model is given as its index in `names`, and a time as milliseconds before now.
    pub fn recent_past(&self) -> Value {
        let now = self.handles.status.since_start(Instant::now());
        let names = self.handles.status.model_names();
        let turn = |turn: &TurnSpan| {
            let index = names.iter().position(|name| *name == *turn.model)?;
            Some(json!([index, rounded((now - turn.start) * 1e3), rounded((now - turn.end) * 1e3)]))
        };
        let row =
            |rates: &BTreeMap<String, [f64; 2]>| names.iter().map(|name| rates.get(name).copied()).collect::<Vec<_>>();
        json!({
            "interval_s": self.interval.lock().as_secs_f64(),
            "fps": self.recent_rates.lock().iter().map(row).collect::<Vec<_>>(),
            "turns": self.outlets.recent_turns.all().iter().filter_map(turn).collect::<Vec<_>>(),
            "names": names,
        })
    }
}
