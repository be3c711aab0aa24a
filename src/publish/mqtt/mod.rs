//! Results, events, telemetry and status over MQTT 3.1.1.

mod backlog;
mod link;

use std::fmt;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use backlog::{Backlog, Kind, Message};

/// About an hour of one detector's results at 10 FPS.
const BACKLOG_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct MqttSettings {
    pub host: String,
    pub port: u16,
    pub prefix: String,
    pub username: Option<String>,
    pub password: Option<String>,
}

/// Without the password.
impl fmt::Debug for MqttSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mqtt://{}:{}", self.host, self.port)
    }
}

pub struct Mqtt {
    settings: MqttSettings,
    /// `<prefix>/<name>`
    root: String,
    backlog: Mutex<Backlog>,
    /// Only the newest is worth sending, and it does not wait behind the backlog.
    telemetry: Mutex<Option<Bytes>>,
    news: Notify,
    closing: watch::Sender<bool>,
}

impl Mqtt {
    pub fn new(settings: &MqttSettings, device: &str) -> Self {
        Self {
            settings: settings.clone(),
            root: format!("{}/{device}", settings.prefix),
            backlog: Mutex::new(Backlog::with_limit(BACKLOG_BYTES)),
            telemetry: Mutex::new(None),
            news: Notify::new(),
            closing: watch::Sender::new(false),
        }
    }

    fn topic(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    pub fn send_result(&self, model: &str, json: String) {
        self.queue(Kind::Result, &format!("models/{model}/result"), json);
    }

    pub fn send_event(&self, json: String) {
        self.queue(Kind::Event, "events", json);
    }

    pub fn send_telemetry(&self, json: String) {
        *self.telemetry.lock() = Some(json.into());
        self.news.notify_one();
    }

    fn queue(&self, kind: Kind, topic: &str, json: String) {
        let message = Message { topic: self.topic(topic), payload: json.into_bytes().into_boxed_slice().into() };
        let mut backlog = self.backlog.lock();
        let had_room = backlog.dropped == 0;
        backlog.push(kind, message);
        let is_first_drop = had_room && backlog.dropped > 0;
        drop(backlog);
        if is_first_drop {
            tracing::warn!("MQTT: the backlog is full, so the oldest results are being dropped; telemetry counts them");
        }
        self.news.notify_one();
    }

    pub fn waiting_and_dropped(&self) -> (usize, u64) {
        let backlog = self.backlog.lock();
        (backlog.waiting(), backlog.dropped)
    }

    /// Has the link send what is left, say `offline`, and end.
    pub fn close(&self) {
        self.closing.send_replace(true);
        self.news.notify_one();
    }

    pub fn report_undelivered(&self) {
        let (waiting, dropped) = self.waiting_and_dropped();
        if waiting as u64 + dropped > 0 {
            tracing::warn!("MQTT: {} results and events were not delivered", waiting as u64 + dropped);
        }
    }
}
