//! One broker under one set of settings: what waits for it beside the outbox, and the state of the link to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

use super::client::Limits;
use super::home_assistant::HomeAssistant;
use super::link::{LASTING_CONNECTION, LinkProfile};
use super::notices::Notices;
use super::parts;
use super::settings::{MqttSettings, Protocol};
use super::sizes::Sizes;
use crate::outlets::outbox::{Message, Outbox, OutboxStatus};
use crate::outlets::{Resources, TelemetryMessage};
use crate::pipeline::Event;
use crate::vision::Happening;

const MAX_LOGGED: usize = 64;

#[derive(Clone, Debug, Serialize)]
pub struct LinkStatus {
    pub broker: String,
    pub connected: bool,
    pub protocol: Option<&'static str>,
    /// Why the broker is not connected, or why it refuses messages.
    pub error: Option<String>,
    #[serde(skip)]
    pub is_refusing: bool,
    /// Why commands cannot arrive.
    pub commands_error: Option<String>,
    /// Publishes a second, under `max_rate`.
    pub rate_limit: Option<f64>,
    pub round_trip_ms: Option<f64>,
    #[serde(flatten)]
    pub outbox: OutboxStatus,
}

#[derive(Default)]
struct LinkState {
    /// `None` while the broker is not connected.
    protocol: Option<Protocol>,
    loss: Option<String>,
    refusal: Option<String>,
    /// What the log has been told since the last connection that lasted.
    logged: Vec<String>,
    connected_at: Option<Instant>,
    commands_error: Option<String>,
    rate_limit: Option<f64>,
    round_trip: Option<Duration>,
    sizes: Sizes,
    suspect_bytes: Option<usize>,
}

impl LinkState {
    /// Returns whether the log has not been told that yet. A broker can be away, or keep refusing, for weeks, and the
    /// log is on flash.
    fn is_news(&mut self, text: &str) -> bool {
        let is_news = self.logged.len() < MAX_LOGGED && !self.logged.iter().any(|logged| logged == text);
        if is_news {
            self.logged.push(text.into());
        }
        is_news
    }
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
            state: Mutex::new(LinkState { sizes: Sizes::new(settings.message_limit as usize), ..LinkState::default() }),
            link_end: watch::Sender::new(None),
        }
    }

    pub fn topic(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    /// Returns the size that telemetry and discovery are split into.
    pub fn part_limit(&self) -> usize {
        let state = self.state.lock();
        state.sizes.part_limit(state.suspect_bytes, Instant::now())
    }

    pub fn is_connected(&self) -> bool {
        self.state.lock().protocol.is_some()
    }

    /// Counts a message that is too large even after it has been split or shortened. The sender skips it.
    fn notice(&self, topic: String, json: String) -> Message {
        let max_bytes = self.state.lock().sizes.max_payload(topic.len(), Instant::now());
        let message = Message::new(topic, json);
        if message.payload.len() > max_bytes {
            self.outbox.count_oversized(&message, max_bytes);
        }
        message
    }

    /// Telemetry is not kept through an outage.
    pub fn send_telemetry(&self, message: &TelemetryMessage) {
        if !self.is_connected() {
            return;
        }
        if let Some(home_assistant) = &self.home_assistant {
            home_assistant.lock().announce(message, self);
        }
        let parts = parts::split_telemetry(message, self.part_limit());
        let parts: Vec<_> = parts.into_iter().map(|part| self.notice(self.topic("telemetry"), part)).collect();
        self.notices.lock().set_telemetry(parts.into_iter());
        self.outbox.wake_sender();
    }

    pub fn send_reply(&self, reply: Value) {
        let reply = self.notice(self.topic("reply"), parts::shorten_reply(reply, self.part_limit()));
        self.notices.lock().add_reply(reply);
        self.outbox.wake_sender();
    }

    /// Home Assistant cannot take a picture out of JSON, so an alert's also goes on a topic of its own. That is only for
    /// show, so just the latest waits through an outage, and it is not retained.
    pub fn send_alert_picture(&self, event: &Event) {
        if let Event::Track(event) = event
            && let Happening::Alert(fields) = &event.occurrence.happening
            && let Some(base64) = &event.snapshot
            && self.home_assistant.is_some()
            && base64.len() <= self.part_limit()
        {
            let picture = Message::new(self.topic(&format!("alerts/{}/snapshot", fields.alert)), base64.as_str());
            self.notices.lock().set_picture(picture);
            self.outbox.wake_sender();
        }
    }

    /// A discovery message is retained, and an empty one clears its topic.
    pub fn send_discovery(&self, topic: String, json: String) {
        let message = self.notice(topic, json);
        self.notices.lock().add_discovery(message);
        self.outbox.wake_sender();
    }

    pub fn note_connection(&self, protocol: Protocol, limits: Limits) {
        self.notices.lock().start_connection();
        let state = &mut *self.state.lock();
        state.protocol = Some(protocol);
        state.loss = None;
        state.connected_at = Some(Instant::now());
        let url = self.settings.url();
        let connected = format!("connected to {url} with MQTT {}, publishing under {}/", protocol.name(), self.root);
        let is_news = state.is_news(&connected);
        if !is_news {
            return;
        }
        tracing::info!("MQTT: {connected}");
        if protocol == Protocol::V3 && self.settings.protocol.is_none() {
            tracing::warn!(
                "MQTT: the broker has no MQTT 5, so it cannot say when its ACL or its size limit discards a message. \
                 Check with a subscriber that results and events arrive, or use Mosquitto 1.6 or later"
            );
        }
        if !limits.has_qos_1 {
            tracing::warn!("MQTT: the broker allows only QoS 0, so what is on its way when the link fails is lost");
        }
    }

    pub fn note_loss(&self, cause: String) {
        let state = &mut *self.state.lock();
        let has_lasted = state.connected_at.take().is_some_and(|since| since.elapsed() > LASTING_CONNECTION);
        if has_lasted {
            state.logged.clear();
        }
        let is_news = state.is_news(&cause);
        if is_news {
            tracing::warn!("MQTT: {}: {cause}. Results are spooled while it is tried again", self.settings.url());
        }
        state.protocol = None;
        state.loss = Some(cause);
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

    pub fn note_profile(&self, profile: &LinkProfile, round_trip: Option<Duration>) {
        let state = &mut *self.state.lock();
        state.rate_limit = profile.pace.rate_limit();
        state.round_trip = round_trip;
        state.sizes = profile.sizes;
        state.suspect_bytes = profile.refusals.passed_over.smallest_suspect_bytes();
        let refusal = profile.refusals.cause(Instant::now());
        if let Some(cause) = &refusal {
            let is_news = state.is_news(cause);
            if is_news {
                tracing::warn!("MQTT: {cause}. Results and events that it refuses stay in the spool");
            }
        }
        state.refusal = refusal;
    }

    pub fn status(&self) -> LinkStatus {
        let outbox = self.outbox.status();
        let state = self.state.lock();
        let to_tenths = |value: f64| (value * 10.0).round() / 10.0;
        LinkStatus {
            broker: self.settings.url(),
            connected: state.protocol.is_some(),
            protocol: state.protocol.map(Protocol::name),
            error: state.loss.clone().or(state.refusal.clone()),
            is_refusing: state.refusal.is_some(),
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
