//! Sends each report to the places that were asked for, and telemetry at its interval.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde::Serialize;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::line_writer::LineWriter;
use super::mqtt::{Mqtt, MqttSettings};
use super::trace::Trace;
use crate::error::{Context, Result};
use crate::pipeline::{Observer, Report, Sink, Status};
use crate::schedule::Task;
use crate::stop::Stop;
use crate::telemetry::{Monitor, Reading, TelemetrySettings};

/// How long what is still queued may take to leave at the end.
const LAST_WORDS: Duration = Duration::from_millis(1300);

#[derive(Clone, Debug, Default)]
pub struct OutletSettings {
    pub mqtt: Option<MqttSettings>,
    pub telemetry: TelemetrySettings,
    pub print: bool,
    pub trace: Option<PathBuf>,
}

struct Destinations {
    printer: Option<LineWriter>,
    trace: Option<Trace>,
    mqtt: Option<Arc<Mqtt>>,
}

pub struct Outlets {
    destinations: Arc<Destinations>,
    telemetry: TelemetrySettings,
    runtime: Runtime,
    link: Option<JoinHandle<()>>,
}

#[derive(Serialize)]
struct TelemetryMessage<H> {
    #[serde(flatten)]
    header: H,
    #[serde(flatten)]
    reading: Reading,
    #[serde(flatten)]
    status: Status,
    queues: serde_json::Value,
}

impl Outlets {
    /// When standard output is closed, as by `head`, that requests `stop`.
    pub fn open(settings: &OutletSettings, device: &str, tasks: &[Task], stop: &Stop) -> Result<Self> {
        let stop = stop.clone();
        let print = move |line: Option<&str>| {
            line.map_or(Ok(()), |line| writeln!(std::io::stdout(), "{line}")).inspect_err(|_| stop.request())
        };
        let destinations = Destinations {
            printer: settings.print.then(|| LineWriter::start("standard output", print)).transpose()?,
            trace: settings.trace.as_deref().map(|path| Trace::create(path, tasks)).transpose()?,
            mqtt: settings.mqtt.as_ref().map(|mqtt| Arc::new(Mqtt::new(mqtt, device))),
        };
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("network").enable_all().build();
        Ok(Self {
            destinations: Arc::new(destinations),
            telemetry: settings.telemetry.clone(),
            runtime: runtime.or_fail("cannot start a thread")?,
            link: None,
        })
    }

    pub fn sink(&self) -> Sink {
        let destinations = self.destinations.clone();
        Arc::new(move |report| destinations.receive(&report))
    }

    /// Goes online.
    pub fn start(&mut self, observer: Observer) {
        if let Some(mqtt) = &self.destinations.mqtt {
            self.link = Some(self.runtime.spawn(mqtt.clone().keep_connected()));
            self.runtime.spawn(publish_telemetry(
                self.destinations.clone(),
                mqtt.clone(),
                self.telemetry.clone(),
                observer,
            ));
        }
    }

    pub fn finish(self) -> Result<()> {
        let deadline = Instant::now() + LAST_WORDS;
        let Destinations { printer, trace, mqtt } = &*self.destinations;
        mqtt.iter().for_each(|mqtt| mqtt.close());
        let printed = printer.iter().try_for_each(|printer| printer.finish(deadline));
        let traced = trace.iter().try_for_each(|trace| trace.finish(deadline));
        if let Some((mqtt, link)) = mqtt.as_ref().zip(self.link) {
            self.runtime.block_on(async { tokio::time::timeout_at(deadline.into(), link).await.ok() });
            mqtt.report_undelivered();
        }
        // A name lookup that hangs must not hold up the exit.
        self.runtime.shutdown_timeout(Duration::from_millis(200));
        printed.and(traced)
    }
}

impl Destinations {
    fn receive(&self, report: &Report) {
        match report {
            Report::Turn(turn) => self.trace.iter().for_each(|trace| trace.record(turn)),
            Report::Result { message, .. } => self.send(message, |mqtt, json| mqtt.send_result(&message.model, json)),
            Report::Event(message) => self.send(message, Mqtt::send_event),
        }
    }

    fn send(&self, message: &impl Serialize, to_mqtt: impl FnOnce(&Mqtt, String)) {
        if self.printer.is_none() && self.mqtt.is_none() {
            return;
        }
        let json = to_json(message);
        self.printer.iter().for_each(|printer| printer.send(json.clone()));
        if let Some(mqtt) = &self.mqtt {
            to_mqtt(mqtt, json);
        }
    }
}

fn to_json(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages have only text for keys")
}

async fn publish_telemetry(
    destinations: Arc<Destinations>,
    mqtt: Arc<Mqtt>,
    settings: TelemetrySettings,
    observer: Observer,
) {
    let bus_id = observer.status().gpus.into_iter().find_map(|gpu| gpu.bus_id);
    let mut monitor = Monitor::start(&settings, bus_id.as_deref());
    // Half an interval out of step with tegrastats, so that each message finds one new line.
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + settings.interval / 2, settings.interval);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        let (mqtt_waiting, mqtt_dropped) = mqtt.waiting_and_dropped();
        let print_dropped = destinations.printer.as_ref().map(LineWriter::dropped);
        mqtt.send_telemetry(to_json(&TelemetryMessage {
            header: observer.identity().header("telemetry", SystemTime::now()),
            reading: monitor.read(),
            status: observer.status(),
            queues: json!({"mqtt_waiting": mqtt_waiting, "mqtt_dropped": mqtt_dropped, "print_dropped": print_dropped}),
        }));
    }
}
