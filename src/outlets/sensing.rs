//! The telemetry thread: at each interval it reads the sensors, and sends and records the result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::csv_rows::CsvRows;
use super::home_assistant::HomeAssistant;
use super::json::to_json;
use super::live::{Live, Snapshot};
use crate::error::Result;
use crate::telemetry::{Monitor, TelemetrySettings};
use crate::util::stop::Stop;
use crate::util::supervisor::{Supervisor, Thread};

/// What outlasts one telemetry thread, since a reload may start another.
#[derive(Default)]
pub struct Listeners {
    rows: CsvRows,
    pub home_assistant: Option<HomeAssistant>,
}

pub struct Sensing {
    pub stop: Stop,
    pub thread: Thread,
}

impl Sensing {
    /// Must be called on the tokio runtime.
    pub fn start(
        settings: &TelemetrySettings,
        live: Arc<Live>,
        listeners: Arc<Mutex<Listeners>>,
        supervisor: &Supervisor,
    ) -> Result<Self> {
        let (mut monitor, interval, stop) = (Monitor::start(settings, supervisor), settings.interval, Stop::default());
        live.set_interval(interval);
        let (own_stop, ending) = (stop.clone(), supervisor.stop.clone());
        let thread = supervisor.spawn("telemetry", move || {
            // Half an interval out of step with tegrastats, so that each message finds one new line.
            let mut next = Instant::now() + (interval / 2).min(Duration::from_secs(2));
            while own_stop.sleep_until(next) {
                let snapshot = live.sense(&mut monitor);
                // The engines are being released, so its figures are of nothing that ever ran.
                if ending.is_requested() {
                    break;
                }
                listeners.lock().tell(&snapshot, &live);
                next = (next + interval).max(Instant::now() + interval / 2);
            }
            Ok(())
        })?;
        Ok(Self { stop, thread })
    }
}

impl Listeners {
    fn tell(&mut self, snapshot: &Snapshot, live: &Live) {
        if let Some(recorder) = &live.destinations.recorder {
            recorder.send(self.rows.row(&for_the_record(snapshot)));
        }
        let Some(mqtt) = live.destinations.broker.current() else { return };
        if let Some(home_assistant) = &mut self.home_assistant {
            home_assistant.announce(snapshot, &mqtt);
        }
        mqtt.send_telemetry(to_json(snapshot));
    }
}

fn for_the_record(snapshot: &Snapshot) -> Value {
    let Snapshot { header, reading, status, memory, .. } = snapshot;
    let models = memory.models.iter().map(|memory| {
        let fps = status.models.iter().find(|model| model.name == memory.name).map(|model| model.figures.fps);
        let figures = json!({
            "fps": fps, "weights_mb": memory.weights_mb, "scratch_mb": memory.scratch_mb, "io_mb": memory.io_mb,
            "ram_mb": memory.now.ram_mb, "gpu_mb": memory.now.gpu_mb, "total_mb": memory.now.total_mb,
        });
        (memory.name.clone(), figures)
    });
    json!({
        "time": header.time, "models": models.collect::<Map<_, _>>(), "shared": memory.shared.all,
        "unattributed_mb": memory.unattributed_mb,
        "process": {"rss_mb": memory.process.rss_mb, "gpu_mb": memory.process.gpu_mb},
        "ram_used_mb": reading.ram_used_mb, "swap_used_mb": reading.swap_used_mb, "gpu_load_pct": reading.gpu_load_pct,
        "hottest_c": reading.hottest().map(|(_, degrees)| degrees),
    })
}
