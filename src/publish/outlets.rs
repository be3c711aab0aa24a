//! Sends each report to the places that were asked for, and telemetry at its interval.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::csv_rows::CsvRows;
use super::http::{HttpSettings, Server};
use super::line_writer::LineWriter;
use super::live::{Live, Snapshot, Turns};
use super::mqtt::{HomeAssistant, Mqtt, MqttSettings};
use super::trace::Trace;
use crate::error::{Context, Result};
use crate::pipeline::{Lineup, Observer, Report, Sink};
use crate::stop::Stop;
use crate::telemetry::{Monitor, TelemetrySettings};

/// How long what is still queued may take to leave at the end.
const LAST_WORDS: Duration = Duration::from_millis(1000);

#[derive(Clone, Debug, Default)]
pub struct OutletSettings {
    pub mqtt: Option<MqttSettings>,
    pub http: Option<HttpSettings>,
    pub telemetry: TelemetrySettings,
    pub print: bool,
    pub trace: Option<PathBuf>,
    pub record: Option<PathBuf>,
}

struct Destinations {
    printer: Option<LineWriter>,
    recorder: Option<LineWriter>,
    trace: Option<Trace>,
    mqtt: Option<Arc<Mqtt>>,
    turns: Arc<Turns>,
}

pub struct Outlets {
    destinations: Arc<Destinations>,
    telemetry: TelemetrySettings,
    server: Option<Server>,
    home_assistant: Option<HomeAssistant>,
    runtime: Runtime,
    link: Option<JoinHandle<()>>,
    sensing: Option<std::thread::JoinHandle<()>>,
    stop: Stop,
}

impl Outlets {
    /// The spool is in `state_dir`. When standard output is closed, as by `head`, that requests `stop`.
    pub fn open(settings: &OutletSettings, lineup: &Lineup, state_dir: &Path, stop: &Stop) -> Result<Self> {
        let (device, stopper) = (&lineup.settings.name, stop.clone());
        let print = move |line: Option<&str>| {
            line.map_or(Ok(()), |line| writeln!(std::io::stdout(), "{line}")).inspect_err(|_| stopper.request())
        };
        let record = |path: &PathBuf| {
            let mut file = std::fs::File::create(path).or_refuse(format!("cannot write {}", path.display()))?;
            LineWriter::start("the record", move |line| {
                line.map_or(Ok(()), |line| file.write_all(format!("{line}\n").as_bytes()))
            })
        };
        let destinations = Destinations {
            printer: settings.print.then(|| LineWriter::start("standard output", print)).transpose()?,
            recorder: settings.record.as_ref().map(record).transpose()?,
            trace: settings.trace.as_deref().map(|path| Trace::create(path, &lineup.workload.tasks)).transpose()?,
            mqtt: settings.mqtt.as_ref().map(|mqtt| Mqtt::open(mqtt, device, state_dir).map(Arc::new)).transpose()?,
            turns: Arc::default(),
        };
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(1).max_blocking_threads(4).thread_name("network").enable_all();
        Ok(Self {
            destinations: Arc::new(destinations),
            telemetry: settings.telemetry.clone(),
            server: settings.http.as_ref().map(Server::bind).transpose()?.flatten(),
            home_assistant: settings.mqtt.as_ref().and_then(|mqtt| HomeAssistant::new(mqtt, device, state_dir)),
            runtime: runtime.build().or_fail("cannot start a thread")?,
            link: None,
            sensing: None,
            stop: stop.clone(),
        })
    }

    pub fn sink(&self) -> Sink {
        let destinations = self.destinations.clone();
        Arc::new(move |report| destinations.receive(&report))
    }

    /// Goes online.
    pub fn start(&mut self, observer: Observer) -> Result<()> {
        let Destinations { mqtt, turns, .. } = &*self.destinations;
        let _inside = self.runtime.enter();
        self.link = mqtt.clone().map(|mqtt| tokio::spawn(mqtt.keep_connected(observer.clone())));
        let live = Arc::new(Live::new(observer, mqtt.clone(), turns.clone(), self.telemetry.interval));
        self.server.take().map_or(Ok(()), |server| server.start(live.clone()))?;

        let (mut monitor, mut home_assistant) = (Monitor::start(&self.telemetry), self.home_assistant.take());
        let (destinations, stop, interval) = (self.destinations.clone(), self.stop.clone(), self.telemetry.interval);
        let sensing = std::thread::Builder::new().name("telemetry".into()).spawn(move || {
            // Half an interval out of step with tegrastats, so that each message finds one new line.
            let (mut next, mut rows) =
                (Instant::now() + (interval / 2).min(Duration::from_secs(2)), CsvRows::default());
            while stop.sleep_until(next) {
                let print_dropped = destinations.printer.as_ref().map(LineWriter::dropped);
                let snapshot = Snapshot { print_dropped, ..live.sense(&mut monitor) };
                destinations.recorder.iter().for_each(|recorder| recorder.send(rows.row(&for_the_record(&snapshot))));
                if let Some(mqtt) = &destinations.mqtt {
                    home_assistant.iter_mut().for_each(|home_assistant| home_assistant.announce(&snapshot, mqtt));
                    mqtt.send_telemetry(to_json(&snapshot));
                }
                next = (next + interval).max(Instant::now() + interval / 2);
            }
        });
        self.sensing = Some(sensing.or_fail("cannot start a thread")?);
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let deadline = Instant::now() + LAST_WORDS;
        let Destinations { printer, recorder, trace, mqtt, .. } = &*self.destinations;
        self.stop.request();
        mqtt.iter().for_each(|mqtt| mqtt.close());
        let printed = printer.iter().chain(recorder).try_for_each(|writer| writer.finish(deadline));
        let traced = trace.iter().try_for_each(|trace| trace.finish(deadline));
        if let Some(link) = self.link {
            self.runtime.block_on(async { tokio::time::timeout_at(deadline.into(), link).await.ok() });
        }
        mqtt.iter().for_each(|mqtt| mqtt.store_the_rest());
        // Neither a sensor nor a name lookup that hangs may hold up the exit.
        while self.sensing.as_ref().is_some_and(|sensing| !sensing.is_finished()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.runtime.shutdown_timeout(Duration::from_millis(200));
        printed.and(traced)
    }
}

impl Destinations {
    fn receive(&self, report: &Report) {
        match report {
            Report::Turn(turn) => {
                self.turns.record(*turn);
                self.trace.iter().for_each(|trace| trace.record(turn));
            }
            Report::Result { message, .. } => {
                let mqtt = self.mqtt.as_deref().filter(|mqtt| mqtt.wants(message));
                self.send(message, mqtt, |mqtt, json| mqtt.send_result(&message.model, json));
            }
            Report::Event(message) => self.send(message, self.mqtt.as_deref(), Mqtt::send_event),
        }
    }

    fn send(&self, message: &impl Serialize, mqtt: Option<&Mqtt>, to_mqtt: impl FnOnce(&Mqtt, String)) {
        if self.printer.is_none() && mqtt.is_none() {
            return;
        }
        let json = to_json(message);
        self.printer.iter().for_each(|printer| printer.send(json.clone()));
        if let Some(mqtt) = mqtt {
            to_mqtt(mqtt, json);
        }
    }
}

pub(super) fn to_json(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages have only text for keys")
}

fn for_the_record(snapshot: &Snapshot) -> Value {
    let Snapshot { header, reading, status, memory, .. } = snapshot;
    let models = status.models.iter().zip(&memory.models).map(|(model, memory)| {
        let figures = json!({
            "fps": model.fps, "weights_mb": memory.weights_mb, "scratch_mb": memory.scratch_mb, "io_mb": memory.io_mb,
            "ram_mb": memory.now.ram_mb, "gpu_mb": memory.now.gpu_mb, "total_mb": memory.now.total_mb,
        });
        (model.name.clone(), figures)
    });
    json!({
        "time": header.time, "models": models.collect::<Map<_, _>>(), "shared": memory.shared.all,
        "unattributed_mb": memory.unattributed_mb,
        "process": {"rss_mb": memory.process.rss_mb, "gpu_mb": memory.process.gpu_mb},
        "ram_used_mb": reading.ram_used_mb, "swap_used_mb": reading.swap_used_mb, "gpu_load_pct": reading.gpu_load_pct,
        "hottest_c": reading.hottest().map(|(_, degrees)| degrees),
    })
}
