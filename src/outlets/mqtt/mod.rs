//! Results, events, telemetry, status and commands over MQTT 3.1.1.

mod commands;
mod experience;
mod flow;
mod growth;
mod link;
mod notices;
mod outbox;
mod parts;
mod refusals;
mod sender;
mod settings;
mod tls;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, watch};

use crate::error::Result;
use crate::util::supervisor::Supervisor;
#[cfg(any(test, fuzzing))]
pub use commands::parse as parse_command;
use experience::Experience;
use notices::Notices;
use outbox::{Kind, Message, Outbox, OutboxStatus};
pub use settings::{MqttSettings, Secret};
pub use tls::TlsSettings;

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
    /// Set once the broker has refused a message for its size.
    found_part_limit: Option<usize>,
}

pub struct Mqtt {
    settings: MqttSettings,
    /// `<prefix>/<name>`
    root: String,
    outbox: Outbox,
    notices: Mutex<Notices>,
    state: Mutex<LinkState>,
    news: Arc<Notify>,
    closing: watch::Sender<bool>,
}

impl Mqtt {
    pub fn open(settings: &MqttSettings, device: &str, state_dir: &Path, supervisor: &Supervisor) -> Result<Self> {
        let news = Arc::<Notify>::default();
        Ok(Self {
            settings: settings.clone(),
            root: settings.root(device),
            outbox: Outbox::start(state_dir, settings.spool_limit, news.clone(), supervisor)?,
            notices: Mutex::default(),
            state: Mutex::default(),
            news,
            closing: watch::Sender::new(false),
        })
    }

    fn topic(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    pub fn send_result(&self, model: &str, json: String) {
        self.outbox.push(Kind::Result, Message::new(self.topic(&format!("models/{model}/result")), json));
    }

    pub fn send_event(&self, json: String) {
        self.outbox.push(Kind::Event, Message::new(self.topic("events"), json));
    }

    /// The size that telemetry and discovery are split into.
    pub fn part_limit(&self) -> usize {
        let found = self.state.lock().found_part_limit;
        found.unwrap_or(usize::MAX).min(self.settings.message_limit as usize)
    }

    pub fn send_telemetry(&self, json: String) {
        if self.state.lock().is_connected {
            let parts = parts::split_telemetry(&json, self.part_limit());
            self.notices
                .lock()
                .set_telemetry(parts.into_iter().map(|part| Message::new(self.topic("telemetry"), part)));
            self.news.notify_one();
        }
    }

    fn send_reply(&self, json: String) {
        let reply = Message::new(self.topic("reply"), parts::shorten_reply(json, self.part_limit()));
        self.notices.lock().add_reply(reply);
        self.news.notify_one();
    }

    /// It is retained, and an empty one clears its topic.
    pub fn send_discovery(&self, topic: String, json: String) {
        self.notices.lock().add_discovery(Message::new(topic, json));
        self.news.notify_one();
    }

    fn note_connection(&self) {
        self.notices.lock().start_connection();
        let state = &mut *self.state.lock();
        (state.is_connected, state.error, state.connected_at) = (true, None, Some(Instant::now()));
    }

    /// A broker can be away, or keep hanging up, for weeks, and the log is on flash.
    fn note_loss(&self, cause: String) {
        let state = &mut *self.state.lock();
        let has_lasted = state.connected_at.take().is_some_and(|since| since.elapsed() > Duration::from_secs(30));
        if has_lasted || state.logged_errors.len() > 16 {
            state.logged_errors.clear();
        }
        if !state.logged_errors.contains(&cause) {
            tracing::warn!("MQTT: {}: {cause}. Results are spooled while it is tried again", self.settings.url());
            state.logged_errors.push(cause.clone());
        }
        (state.is_connected, state.error, state.round_trip) = (false, Some(cause), None);
    }

    fn note_subscription(&self, refusal: Option<String>) {
        let known = &mut self.state.lock().commands_error;
        if let Some(refusal) = refusal.as_ref().filter(|_| known.is_none()) {
            tracing::warn!("MQTT: {refusal}");
        }
        *known = refusal;
    }

    fn note_flow(&self, known: &Experience) {
        let state = &mut *self.state.lock();
        (state.rate_limit, state.round_trip) = (known.flow.rate(), known.flow.round_trip());
        state.found_part_limit = known.refusals.part_limit(Instant::now());
    }

    pub fn status(&self) -> LinkStatus {
        let (outbox, state) = (self.outbox.status(), self.state.lock());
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

    /// Has the link send what it quickly can, say `offline`, and end.
    pub fn close(&self) {
        self.closing.send_replace(true);
        self.news.notify_one();
    }

    pub fn store_the_rest(&self) {
        self.outbox.finish();
    }
}
