//! Events posted over HTTP. Each webhook has its own outbox and its own thread, so none can hold up another.

mod client;
mod ntfy;
mod refusals;
mod sender;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::outbox::Outbox;
use super::outlet::{Commit, Outlet, Resources};
use super::{EventKind, Metrics, Outgoing, OutletSettings, TelemetryMessage};
use crate::error::{Error, Result};
use crate::pipeline::Report;
use crate::util::supervisor::{ReservedThread, Thread};
use sender::{Phase, Sender, WebhookStatus};
pub use settings::{Endpoint, WebhookFormat, WebhookSettings};

/// A reload waits this long for the spools of the webhooks that it removes.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Webhooks {
    resources: Resources,
    /// By name.
    running: Mutex<BTreeMap<String, Arc<Webhook>>>,
}

struct Webhook {
    sender: Arc<Sender>,
    thread: Thread,
}

struct NewWebhook {
    sender: Arc<Sender>,
    thread: ReservedThread,
}

impl NewWebhook {
    fn start(self) -> Arc<Webhook> {
        let sender = self.sender.clone();
        let thread = self.thread.run(move || {
            sender.run();
            Ok(())
        });
        Arc::new(Webhook { sender: self.sender, thread })
    }
}

impl Webhooks {
    pub fn new(resources: &Resources) -> Self {
        Self { resources: resources.clone(), running: Mutex::default() }
    }

    fn all(&self) -> Vec<Arc<Webhook>> {
        self.running.lock().values().cloned().collect()
    }

    fn statuses(&self) -> BTreeMap<String, WebhookStatus> {
        let running = self.running.lock().clone();
        running.into_iter().map(|(name, webhook)| (name, webhook.sender.status())).collect()
    }

    fn open(&self, settings: &WebhookSettings) -> Result<NewWebhook> {
        let Resources { state_dir, supervisor, .. } = &self.resources;
        let outbox = Outbox::open(state_dir, &settings.spool(), supervisor)?;
        let thread = supervisor.reserve(&format!("webhook {}", settings.name))?;
        Ok(NewWebhook { sender: Arc::new(Sender::new(settings.clone(), outbox)), thread })
    }
}

/// A receiver that answers spares the disk, but has no more than a quarter of the time. A request that is still under way
/// then ends by itself, and its event is sent again after the next start.
fn close_all(webhooks: &[Arc<Webhook>], deadline: Instant) -> Result<()> {
    let sending_until = Instant::now() + deadline.saturating_duration_since(Instant::now()) / 4;
    for webhook in webhooks {
        webhook.sender.set_phase(Phase::Draining);
    }
    let mut errors = Vec::new();
    for webhook in webhooks {
        webhook.thread.join_until(sending_until);
        webhook.sender.set_phase(Phase::Closed);
        errors.extend(webhook.sender.outbox.close(deadline).err());
    }
    errors.into_iter().reduce(Error::with_remedy).map_or(Ok(()), Err)
}

impl Outlet for Webhooks {
    fn prepare(&self, settings: &OutletSettings) -> Result<Commit<'_>> {
        let mut new = BTreeMap::new();
        for wanted in &settings.webhooks {
            let is_running = self.running.lock().contains_key(&wanted.name);
            if !is_running {
                new.insert(wanted.name.clone(), self.open(wanted)?);
            }
        }
        let wanted = settings.webhooks.clone();
        let max_age = settings.history.as_ref().and_then(|history| history.max_age);
        Ok(Box::new(move |_| {
            let mut running = self.running.lock();
            let is_removed = |name: &String| wanted.iter().all(|kept| kept.name != *name);
            let removed: Vec<_> =
                running.extract_if(.., |name, _| is_removed(name)).map(|(_, webhook)| webhook).collect();
            running.extend(new.into_iter().map(|(name, webhook)| (name, webhook.start())));
            for settings in wanted {
                let sender = &running[&settings.name].sender;
                sender.outbox.set_max_age(max_age);
                sender.configure(settings);
            }
            drop(running);
            if let Err(error) = close_all(&removed, Instant::now() + REMOVAL_TIMEOUT) {
                tracing::warn!("{error}");
            }
        }))
    }

    fn take(&self, outgoing: &Outgoing) {
        let Report::Event(message) = &outgoing.report else { return };
        let name = EventKind::of(&message.event).name;
        for webhook in self.running.lock().values().filter(|webhook| webhook.sender.wants(name)) {
            webhook.sender.outbox.push(name.into(), outgoing);
        }
    }

    fn wait_for_room(&self, deadline: Instant) -> bool {
        self.all().iter().all(|webhook| webhook.sender.outbox.wait_for_room(deadline))
    }

    /// The program ends after a recording, so a receiver that keeps up gets all of its events first.
    fn wait_until_flushed(&self, taken_by: Instant, deadline: Instant) -> bool {
        let is_flushed = |Webhook { sender, .. }: &Webhook| {
            sender.outbox.wait_until_flushed(taken_by, deadline) && sender.wait_until_idle(deadline)
        };
        self.all().iter().all(|webhook| is_flushed(webhook))
    }

    fn add_status(&self, fields: &mut Map<String, Value>) {
        let statuses = self.statuses();
        if !statuses.is_empty() {
            fields.insert("webhooks".into(), json!(statuses));
        }
    }

    fn add_metrics(&self, _message: &TelemetryMessage, metrics: &mut Metrics) {
        for (name, WebhookStatus { error, delivered, refused, outbox, .. }) in self.statuses() {
            let mut add = |metric, help, value: u64| metrics.add(metric, help, &[("webhook", &name)], value as f64);
            let is_up = error.is_none() && !outbox.is_spool_failing;
            add("webhook_up", "Whether its receiver takes events promptly, and its spool works", is_up.into());
            add("webhook_waiting_events", "Events that have not been delivered yet", outbox.waiting);
            add("webhook_delivered_total", "Events that its receiver has taken", delivered);
            add(
                "webhook_dropped_events_total",
                "Events refused, or lost for lack of room",
                refused + outbox.dropped_events,
            );
            add(
                "webhook_dropped_snapshots_total",
                "Snapshots given up, from events that were kept",
                outbox.dropped_snapshots,
            );
        }
    }

    fn close(&self, deadline: Instant) -> Result<()> {
        close_all(&self.all(), deadline)
    }
}
