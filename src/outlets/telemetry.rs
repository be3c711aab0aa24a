//! The telemetry thread: at each interval it reads the sensors, and gives the message to the outlets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::outlet::Resources;
use super::status::StatusSource;
use crate::error::Result;
use crate::telemetry::{Monitor, TelemetrySettings};
use crate::util::stop::Stop;
use crate::util::supervisor::Thread;

pub struct Telemetry {
    source: Arc<StatusSource>,
    resources: Resources,
    running: Option<Running>,
}

struct Running {
    settings: TelemetrySettings,
    stop: Stop,
    thread: Thread,
}

impl Telemetry {
    /// Nothing is read before the first change.
    pub fn new(source: Arc<StatusSource>, resources: &Resources) -> Self {
        Self { source, resources: resources.clone(), running: None }
    }

    /// Returns the commit, which replaces the thread if the settings differ.
    pub fn prepare(&mut self, settings: TelemetrySettings) -> Result<impl FnOnce()> {
        let is_unchanged = self.running.as_ref().is_some_and(|running| running.settings == settings);
        let reserved = if is_unchanged { None } else { Some(self.resources.supervisor.reserve("telemetry")?) };
        Ok(move || {
            let Some(reserved) = reserved else { return };
            self.stop();
            let monitor = {
                let _on_the_runtime = self.resources.network.enter();
                Monitor::start(&settings, &self.resources.supervisor)
            };
            self.source.restart_readings(settings.interval);
            let stop = Stop::default();
            let sampler = Sampler {
                monitor,
                interval: settings.interval,
                source: self.source.clone(),
                stop: stop.clone(),
                appliance_stop: self.resources.supervisor.stop.clone(),
            };
            self.running = Some(Running { settings, stop, thread: reserved.run(|| sampler.run()) });
        })
    }

    /// Returns the thread, which ends once it has finished the reading that is under way.
    pub fn stop(&mut self) -> Option<Thread> {
        let running = self.running.take()?;
        running.stop.request();
        Some(running.thread)
    }
}

struct Sampler {
    monitor: Monitor,
    interval: Duration,
    source: Arc<StatusSource>,
    stop: Stop,
    appliance_stop: Stop,
}

impl Sampler {
    fn run(mut self) -> Result<()> {
        // Readings are half an interval out of step with tegrastats, so that each finds one new line.
        let mut next = Instant::now() + (self.interval / 2).min(Duration::from_secs(2));
        while self.stop.sleep_until(next) {
            let message = self.source.read_sensors(&mut self.monitor);
            // During a stop the engines are being released, so the figures would mislead.
            if self.appliance_stop.is_requested() {
                break;
            }
            self.source.outlets.send_telemetry(&message);
            next = (next + self.interval).max(Instant::now() + self.interval / 2);
        }
        Ok(())
    }
}
