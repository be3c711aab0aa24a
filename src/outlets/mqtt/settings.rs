//! How to reach the broker, and what to say to it.

use super::tls::TlsSettings;
use crate::outlets::outbox::SpoolSettings;
use crate::util::secret::Secret;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    V5,
    V3,
}

impl Protocol {
    pub const NAMES: [(&str, Self); 2] = [(Self::V5.name(), Self::V5), (Self::V3.name(), Self::V3)];

    pub const fn name(self) -> &'static str {
        match self {
            Self::V5 => "5",
            Self::V3 => "3.1.1",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MqttSettings {
    pub host: String,
    pub port: u16,
    pub tls: Option<TlsSettings>,
    /// `None` is MQTT 5 where the broker has it.
    pub protocol: Option<Protocol>,
    pub prefix: String,
    /// `None` is `<prefix>-<name>`.
    pub client_id: Option<String>,
    /// Publishes a second.
    pub max_rate: Option<f64>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub spool_limit: u64,
    /// The limit is on a payload.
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
            protocol: None,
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
        SpoolSettings { outlet: "MQTT".into(), file_name: "spool.sqlite".into(), limit_bytes: self.spool_limit }
    }

    pub fn root(&self, device: &str) -> String {
        format!("{}/{device}", self.prefix)
    }
}
