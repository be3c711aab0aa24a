//! How to reach the broker, and what to say to it.

use std::fmt;

use super::tls::TlsSettings;

/// Text that no log or error can show.
#[derive(Clone, PartialEq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("…")
    }
}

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
    /// Of a payload. A broker hangs up on a message above its own limit.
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

    pub fn root(&self, device: &str) -> String {
        format!("{}/{device}", self.prefix)
    }
}
