//! Results, events, telemetry, status and commands over MQTT 3.1.1.

mod commands;
mod filter;
mod home_assistant;
mod link;
mod outbox;
mod settings;
mod tls;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, watch};

use crate::error::Result;
use crate::pipeline::ResultMessage;
#[cfg(any(test, fuzzing))]
pub use commands::parse as parse_command;
use filter::Filter;
pub use filter::Publish;
pub use home_assistant::HomeAssistant;
use outbox::{Kind, Message, Outbox, OutboxStatus};
pub use settings::{MqttSettings, Secret};
pub use tls::TlsSettings;

const MOST_NOTICES: usize = 64;

#[derive(Clone, Debug, Serialize)]
pub struct LinkStatus {
    pub broker: String,
    pub connected: bool,
    pub error: Option<String>,
    #[serde(flatten)]
    pub outbox: OutboxStatus,
}

/// What never waits behind the backlog, and is not kept through an outage.
#[derive(Default)]
struct Current {
    /// Only the newest is worth sending.
    telemetry: Option<Bytes>,
    replies: VecDeque<Bytes>,
    /// Home Assistant's, to be sent in order. The last is sent again on each connection.
    discovery: Vec<Message>,
    discovery_sent: usize,
    is_connected: bool,
    error: Option<String>,
}

pub struct Mqtt {
    settings: MqttSettings,
    /// `<prefix>/<name>`
    root: String,
    filter: Filter,
    outbox: Outbox,
    current: Mutex<Current>,
    news: Arc<Notify>,
    closing: watch::Sender<bool>,
}

impl Mqtt {
    pub fn open(settings: &MqttSettings, device: &str, state_dir: &Path) -> Result<Self> {
        let news = Arc::<Notify>::default();
        Ok(Self {
            settings: settings.clone(),
            root: settings.root(device),
            filter: Filter::new(&settings.publish),
            outbox: Outbox::start(state_dir, settings.spool_limit, news.clone())?,
            current: Mutex::default(),
            news,
            closing: watch::Sender::new(false),
        })
    }

    fn topic(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    /// To be asked once for each result, in order.
    pub fn wants(&self, result: &ResultMessage) -> bool {
        self.filter.passes(&result.model, result.subject.as_ref().map(|subject| subject.track_id), &result.findings)
    }

    pub fn send_result(&self, model: &str, json: String) {
        self.outbox.push(Kind::Result, Message::new(self.topic(&format!("models/{model}/result")), json));
    }

    pub fn send_event(&self, json: String) {
        self.outbox.push(Kind::Event, Message::new(self.topic("events"), json));
    }

    pub fn send_telemetry(&self, json: String) {
        self.update(|current| current.telemetry = Some(json.into()).filter(|_| current.is_connected));
    }

    fn send_reply(&self, json: String) {
        self.update(|current| {
            current.replies.truncate(MOST_NOTICES - 1);
            current.replies.push_back(json.into());
        });
    }

    fn send_discovery(&self, message: Message) {
        self.update(|current| {
            let sent = std::mem::take(&mut current.discovery_sent);
            current.discovery.drain(..sent);
            current.discovery.truncate(MOST_NOTICES - 1);
            current.discovery.push(message);
        });
    }

    fn update(&self, change: impl FnOnce(&mut Current)) {
        change(&mut self.current.lock());
        self.news.notify_one();
    }

    pub fn status(&self) -> LinkStatus {
        let current = self.current.lock();
        let (connected, error) = (current.is_connected, current.error.clone());
        LinkStatus { broker: self.settings.url(), connected, error, outbox: self.outbox.status() }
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
