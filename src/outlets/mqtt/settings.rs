//! How to reach the broker, and what to say to it.

use super::tls::TlsSettings;
use crate::outlets::outbox::SpoolSettings;
use crate::util::secret::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct MqttSettings {
    pub host: String,
    pub port: u16,
    pub tls: Option<TlsSettings>,
    pub prefix: String,
    /// `None` is `<prefix>-<name>`.
    pub client_id: Option<String>,
    /// Publishes a second.
    pub max_rate: Option<f64>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub spool_limit: u64,
    /// The limit is on a payload. A broker hangs up on a message above its own limit.
    pub message_limit: u64,
    pub commands: bool,
    /// Home Assistant's discovery prefix, where it is wanted.
    pub home_assistant: Option<String>,
}

impl MqttSettings {
    pub fn new(host: &str, port: u16, tls: Option<TlsSettings>) -> Self {
        Self {
            host: host.into(),
            port,
            tls,
            prefix: "tasuki".into(),
            client_id: None,
            max_rate: None,
            username: None,
            password: None,
            spool_limit: 256 << 20,
            message_limit: 16 << 20,
            commands: false,
            home_assistant: None,
        }
    }

    pub fn url(&self) -> String {
        format!("{}://{}:{}", if self.tls.is_some() { "mqtts" } else { "mqtt" }, self.host, self.port)
    }

    pub(in crate::outlets) fn spool(&self) -> SpoolSettings {
        SpoolSettings { outlet: "MQTT", file_name: "spool.sqlite".into(), limit_bytes: self.spool_limit }
    }

    pub fn root(&self, device: &str) -> String {
        format!("{}/{device}", self.prefix)
    }
}
