//! One broker under one set of settings: what waits for it beside the outbox, and the state of the link to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

use super::home_assistant::HomeAssistant;
use super::link::LinkProfile;
use super::notices::Notices;
use super::parts;
use super::settings::MqttSettings;
use crate::outlets::outbox::{Message, Outbox, OutboxStatus};
use crate::outlets::{Resources, TelemetryMessage};

#[derive(Clone, Debug, Serialize)]
pub struct LinkStatus {
    pub broker: String,
    pub connected: bool,
    pub error: Option<String>,
    /// Why commands cannot arrive.
    pub commands_error: Option<String>,
    /// Publishes a second, under a quota or `max_rate`.
    pub rate_limit: Option<f64>,
    pub round_trip_ms: Option<f64>,
    #[serde(flatten)]
    pub outbox: OutboxStatus,
}

#[derive(Default)]
struct LinkState {
    is_connected: bool,
    error: Option<String>,
    /// What the log has been told since the last connection that lasted.
    logged_errors: Vec<String>,
    connected_at: Option<Instant>,
    commands_error: Option<String>,
    rate_limit: Option<f64>,
    round_trip: Option<Duration>,
    /// This is set once the broker has refused a message for its size.
    found_part_limit: Option<usize>,
}

/// Why the link is to end.
#[derive(Clone, Copy, PartialEq)]
pub enum LinkEnd {
    /// A reload has changed `[mqtt]`, so what has not been sent yet is left for the next broker.
    Replaced,
    /// The appliance stops, so the link sends what it quickly can.
    Stopped,
}

pub struct Broker {
    pub settings: MqttSettings,
    /// `<prefix>/<name>`
    pub root: String,
    pub outbox: Arc<Outbox>,
    pub notices: Mutex<Notices>,
    pub commit_lock: Arc<Mutex<()>>,
    home_assistant: Option<Mutex<HomeAssistant>>,
    state: Mutex<LinkState>,
    link_end: watch::Sender<Option<LinkEnd>>,
}

impl Broker {
    pub fn new(settings: &MqttSettings, outbox: Arc<Outbox>, resources: &Resources) -> Self {
        Self {
            settings: settings.clone(),
            root: settings.root(&resources.device),
            outbox,
            notices: Mutex::default(),
            commit_lock: resources.commit_lock.clone(),
            home_assistant: HomeAssistant::new(settings, &resources.device, &resources.state_dir).map(Mutex::new),
            state: Mutex::default(),
            link_end: watch::Sender::new(None),
        }
    }

    pub fn topic(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    /// Returns the size that telemetry and discovery are split into.
    pub fn part_limit(&self) -> usize {
        let found = self.state.lock().found_part_limit;
        found.unwrap_or(usize::MAX).min(self.settings.message_limit as usize)
    }

    /// Telemetry is not kept through an outage.
    pub fn send_telemetry(&self, message: &TelemetryMessage) {
        if !self.state.lock().is_connected {
            return;
        }
        if let Some(home_assistant) = &self.home_assistant {
            home_assistant.lock().announce(message, self);
        }
        let parts = parts::split_telemetry(message, self.part_limit());
        self.notices.lock().set_telemetry(parts.into_iter().map(|part| Message::new(self.topic("telemetry"), part)));
        self.outbox.wake_sender();
    }

    pub fn send_reply(&self, reply: Value) {
        let reply = Message::new(self.topic("reply"), parts::shorten_reply(reply, self.part_limit()));
        self.notices.lock().add_reply(reply);
        self.outbox.wake_sender();
    }

    /// A discovery message is retained, and an empty one clears its topic.
    pub fn send_discovery(&self, topic: String, json: String) {
        self.notices.lock().add_discovery(Message::new(topic, json));
        self.outbox.wake_sender();
    }

    pub fn note_connection(&self) {
        self.notices.lock().start_connection();
        let state = &mut *self.state.lock();
        state.is_connected = true;
        state.error = None;
        state.connected_at = Some(Instant::now());
    }

    /// Each cause is logged once, since a broker can be away, or keep hanging up, for weeks, and the log is on flash.
    pub fn note_loss(&self, cause: String) {
        let state = &mut *self.state.lock();
        let has_lasted = state.connected_at.take().is_some_and(|since| since.elapsed() > Duration::from_secs(30));
        if has_lasted || state.logged_errors.len() > 16 {
            state.logged_errors.clear();
        }
        if !state.logged_errors.contains(&cause) {
            tracing::warn!("MQTT: {}: {cause}. Results are spooled while it is tried again", self.settings.url());
            state.logged_errors.push(cause.clone());
        }
        state.is_connected = false;
        state.error = Some(cause);
        state.round_trip = None;
    }

    pub fn note_subscription(&self, refusal: Option<String>) {
        let known = &mut self.state.lock().commands_error;
        if let Some(refusal) = &refusal
            && known.is_none()
        {
            tracing::warn!("MQTT: {refusal}");
        }
        *known = refusal;
    }

    pub fn note_flow(&self, profile: &LinkProfile) {
        let state = &mut *self.state.lock();
        state.rate_limit = profile.flow.rate();
        state.round_trip = profile.flow.round_trip();
        state.found_part_limit = profile.refusals.part_limit(Instant::now());
    }

    pub fn status(&self) -> LinkStatus {
        let outbox = self.outbox.status();
        let state = self.state.lock();
        let to_tenths = |value: f64| (value * 10.0).round() / 10.0;
        LinkStatus {
            broker: self.settings.url(),
            connected: state.is_connected,
            error: state.error.clone(),
            commands_error: state.commands_error.clone(),
            rate_limit: state.rate_limit.map(to_tenths),
            round_trip_ms: state.round_trip.map(|took| to_tenths(took.as_secs_f64() * 1e3)),
            outbox,
        }
    }

    /// Has the link say `offline` and end.
    pub fn end_link(&self, cause: LinkEnd) {
        self.link_end.send_replace(Some(cause));
        self.outbox.wake_sender();
    }

    /// Returns `None` while the link is to go on.
    pub fn link_end(&self) -> Option<LinkEnd> {
        *self.link_end.borrow()
    }

    pub async fn wait_for_link_end(&self) {
        self.link_end.subscribe().wait_for(Option::is_some).await.ok();
    }
}
