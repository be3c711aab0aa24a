//! What is known of the running appliance at this moment, for every outlet to read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::mqtt::{LinkStatus, Mqtt};
use crate::pipeline::{Header, MemoryReport, Observer, Status, TurnSpan, rounded};
use crate::schedule::Seconds;
use crate::telemetry::{DiscreteGpus, GpuReading, Monitor, Reading};

const HISTORY_LENGTH: usize = 120;
const TURNS_FOR: Seconds = 3.0;
const MOST_TURNS: usize = 2000;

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
    pub print_dropped: Option<u64>,
}

/// The latest turns.
#[derive(Default)]
pub struct Turns(Mutex<VecDeque<TurnSpan>>);

impl Turns {
    pub fn record(&self, turn: TurnSpan) {
        let mut turns = self.0.lock();
        while turns.len() >= MOST_TURNS || turns.front().is_some_and(|oldest| oldest.end < turn.end - TURNS_FOR) {
            turns.pop_front();
        }
        turns.push_back(turn);
    }
}

#[derive(Clone)]
struct Sensed {
    reading: Reading,
    gpus: Vec<(usize, GpuReading)>,
    memory: MemoryReport,
    at: Instant,
}

pub struct Live {
    pub observer: Observer,
    mqtt: Option<Arc<Mqtt>>,
    turns: Arc<Turns>,
    interval: Duration,
    sensed: Mutex<Sensed>,
    /// Each model's rate at each of the last readings.
    history: Mutex<VecDeque<Vec<f64>>>,
}

impl Live {
    pub fn new(observer: Observer, mqtt: Option<Arc<Mqtt>>, turns: Arc<Turns>, interval: Duration) -> Self {
        let sensed =
            Sensed { reading: Reading::default(), gpus: Vec::new(), memory: observer.memory(), at: Instant::now() };
        Self { observer, mqtt, turns, interval, sensed: Mutex::new(sensed), history: Mutex::default() }
    }

    /// Reads the sensors, which can take a while.
    pub fn sense(&self, monitor: &mut Monitor) -> Snapshot {
        let read = |(index, bus_id): (usize, &str)| Some((index, DiscreteGpus::read(bus_id)?));
        let gpus: Vec<_> = self.observer.discrete_gpus().filter_map(read).collect();
        let reading = monitor.read(&gpus);
        self.observer.note(&reading);
        *self.sensed.lock() = Sensed { reading, gpus, memory: self.observer.memory(), at: Instant::now() };
        let snapshot = self.snapshot();
        let mut history = self.history.lock();
        if history.len() == HISTORY_LENGTH {
            history.pop_front();
        }
        history.push_back(snapshot.status.models.iter().map(|model| model.fps).collect());
        snapshot
    }

    /// With the last reading, unless that is stale.
    pub fn snapshot(&self) -> Snapshot {
        let Sensed { mut reading, mut gpus, memory, at } = self.sensed.lock().clone();
        if at.elapsed() > 2 * self.interval + Duration::from_secs(1) {
            (reading, gpus) = Default::default();
        }
        let mut status = self.observer.status();
        for gpu in &mut status.gpus {
            gpu.reading = gpus.iter().find(|(index, _)| *index == gpu.index).map(|(_, reading)| reading.clone());
        }
        Snapshot {
            header: self.observer.identity().header("telemetry", SystemTime::now()),
            version: env!("CARGO_PKG_VERSION"),
            reading,
            status,
            memory,
            mqtt: self.mqtt.as_ref().map(|mqtt| mqtt.status()),
            print_dropped: None,
        }
    }

    /// For the page. Models go by their place in `names`, and turns by milliseconds before now.
    pub fn recent_past(&self) -> Value {
        let now = self.observer.since_start(Instant::now());
        let turns: Vec<TurnSpan> = self.turns.0.lock().iter().copied().collect();
        let turn =
            |turn: &TurnSpan| json!([turn.model, rounded((now - turn.start) * 1e3), rounded((now - turn.end) * 1e3)]);
        json!({
            "names": self.observer.model_names().collect::<Vec<_>>(),
            "interval_s": self.interval.as_secs_f64(),
            "fps": *self.history.lock(),
            "turns": turns.iter().map(turn).collect::<Vec<_>>(),
        })
    }
}
