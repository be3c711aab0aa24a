//! Results, events, telemetry, status and commands over MQTT 5 or 3.1.1.

mod broker;
mod client;
mod commands;
mod discovery_parts;
mod filter;
mod growth;
mod home_assistant;
mod link;
mod notices;
mod pace;
mod parts;
mod passed_over;
mod publication;
mod refusals;
mod round_trip;
mod sender;
mod settings;
mod sizes;
mod throttle;
mod tls;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::outbox::Outbox;
use super::outlet::{Commit, Outlet, Resources};
use super::{Metrics, Outgoing, OutletSettings, TelemetryMessage};
use crate::error::Result;
use crate::pipeline::{Handles, Report};
use crate::util::blocking::wait_for;
use broker::{Broker, LinkEnd};
#[cfg(any(test, fuzzing))]
pub use commands::parse as parse_command;
pub use filter::Publish;
use filter::ResultFilter;
pub use settings::{MqttSettings, Protocol};
use throttle::Throttle;
pub use tls::{ClientIdentity, TlsSettings};

pub struct Mqtt {
    resources: Resources,
    /// It is opened for the first broker and serves every later one, so that a reload neither waits for the disk
    /// nor has a moment in which messages have nowhere to go.
    outbox: OnceLock<Arc<Outbox>>,
    /// `None` without `[mqtt]`.
    broker: Mutex<Option<Arc<Broker>>>,
    /// The task of the latest broker, which may still be saying `offline` to one that has been removed.
    link: Mutex<Option<tokio::task::JoinHandle<()>>>,
    filter: ResultFilter,
    throttle: Throttle,
}

impl Mqtt {
    pub fn new(resources: &Resources) -> Self {
        Self {
            resources: resources.clone(),
            outbox: OnceLock::new(),
            broker: Mutex::default(),
            link: Mutex::default(),
            filter: ResultFilter::default(),
            throttle: Throttle::default(),
        }
    }

    fn broker(&self) -> Option<Arc<Broker>> {
        self.broker.lock().clone()
    }

    fn prepare_broker(&self, settings: &MqttSettings) -> Result<Arc<Broker>> {
        let Resources { state_dir, supervisor, .. } = &self.resources;
        let outbox = match self.outbox.get() {
            Some(outbox) => outbox.clone(),
            None => Arc::new(Outbox::open(state_dir, &settings.spool(), supervisor)?),
        };
        Ok(Arc::new(Broker::new(settings, outbox, &self.resources)))
    }

    fn replace_broker(&self, broker: Option<Arc<Broker>>, handles: &Handles) {
        let old_broker = std::mem::replace(&mut *self.broker.lock(), broker.clone());
        if let Some(old_broker) = old_broker {
            old_broker.end_link(LinkEnd::Replaced);
        }
        let Some(broker) = broker else { return };
        self.outbox.get_or_init(|| broker.outbox.clone()).set_limit(broker.settings.spool_limit);
        let mut link = self.link.lock();
        let old_link = link.take();
        let handles = handles.clone();
        let _on_the_runtime = self.resources.network.enter();
        *link = Some(self.resources.supervisor.spawn_task("MQTT", async move {
            // The outbox has one sender at a time, and the old link's `offline` must come before the new `online`.
            if let Some(old_link) = old_link {
                old_link.await.ok();
            }
            link::run(broker, handles).await;
        }));
    }
}

impl Outlet for Mqtt {
    fn prepare(&self, settings: &OutletSettings) -> Result<Commit<'_>> {
        let running = self.broker();
        let has_changed = running.as_ref().map(|broker| &broker.settings) != settings.mqtt.as_ref();
        let broker = match &settings.mqtt {
            Some(wanted) if has_changed => Some(self.prepare_broker(wanted)?),
            _ => None,
        };
        let publish = settings.publish.clone();
        let max_age = settings.history.as_ref().and_then(|history| history.max_age);
        Ok(Box::new(move |handles| {
            self.filter.set(&publish);
            if has_changed {
                self.replace_broker(broker, handles);
            }
            if let Some(outbox) = self.outbox.get() {
                outbox.set_max_age(max_age);
            }
        }))
    }

    fn take(&self, outgoing: &Outgoing) {
        let Some(broker) = self.broker() else { return };
        match &outgoing.report {
            Report::Result { message, .. } => {
                let is_wanted = self.filter.passes(message);
                if is_wanted {
                    broker.outbox.push(broker.topic(&format!("models/{}/result", message.model)), outgoing);
                }
            }
            Report::Event(message) => {
                broker.outbox.push(broker.topic("events"), outgoing);
                broker.send_alert_picture(&message.event);
            }
            Report::Turn(_) => {}
        }
    }

    fn take_telemetry(&self, message: &TelemetryMessage) {
        if let Some(broker) = self.broker() {
            broker.send_telemetry(message);
        }
    }

    fn wait_for_room(&self, deadline: Instant) -> bool {
        // With `max_rate` the user has chosen the pace, and with no broker the spool takes all.
        if let Some(broker) = self.broker().filter(|broker| broker.is_connected() && broker.settings.max_rate.is_none())
        {
            let next_frame_at = self.throttle.next_frame_at(broker.outbox.count_made(), Instant::now());
            std::thread::sleep(next_frame_at.min(deadline).saturating_duration_since(Instant::now()));
            if next_frame_at > deadline {
                return false;
            }
        }
        self.outbox.get().is_none_or(|outbox| outbox.wait_for_room(deadline))
    }

    fn wait_until_flushed(&self, taken_by: Instant, deadline: Instant) -> bool {
        self.outbox.get().is_none_or(|outbox| outbox.wait_until_flushed(taken_by, deadline))
    }

    fn add_status(&self, fields: &mut Map<String, Value>) {
        fields.insert("mqtt".into(), json!(self.broker().map(|broker| broker.status())));
    }

    fn add_metrics(&self, message: &TelemetryMessage, metrics: &mut Metrics) {
        let Some(status) = self.broker().map(|broker| broker.status()) else { return };
        let outbox = status.outbox;
        metrics.add("mqtt_connected", "Whether the broker is connected", &[], f64::from(status.connected));
        metrics.add("mqtt_refusing", "Whether the broker refuses messages", &[], f64::from(status.is_refusing));
        let help = "Results and events that are not acknowledged";
        metrics.add("mqtt_waiting_messages", help, &[], outbox.waiting as f64);
        metrics.add("spool_up", "Whether the spool works", &[], f64::from(!outbox.is_spool_failing));
        let help = "Spool files that were deleted or set aside";
        metrics.add("spool_replaced_total", help, &[], outbox.spools_replaced as f64);
        let help = "Snapshots that were given up, from events that were kept";
        metrics.add("mqtt_dropped_snapshots_total", help, &[], outbox.dropped_snapshots as f64);
        metrics.add("spool_bytes", "What the spool holds", &[], outbox.spool_bytes as f64);
        metrics.add("spool_limit_bytes", "What the spool may hold", &[], outbox.spool_limit_bytes as f64);
        for (kind, count) in [
            ("oversized", outbox.dropped_oversized),
            ("result", outbox.dropped_results),
            ("event", outbox.dropped_events + message.status.events_dropped),
        ] {
            metrics.add("mqtt_dropped_messages_total", "Messages given up", &[("kind", kind)], count as f64);
        }
    }

    /// The link goes first, so that a broker that answers spares the disk. It has no more than a quarter of the time.
    fn close(&self, deadline: Instant) -> Result<()> {
        if let Some(broker) = self.broker() {
            broker.end_link(LinkEnd::Stopped);
        }
        if let Some(link) = self.link.lock().take() {
            let time_left = deadline.saturating_duration_since(Instant::now());
            let _on_the_runtime = self.resources.network.enter();
            wait_for(tokio::time::timeout(time_left / 4, link)).ok();
        }
        self.outbox.get().map_or(Ok(()), |outbox| outbox.close(deadline))
    }
}
