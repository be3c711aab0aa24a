//! The settings of all that connects the pipeline to other programs.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use super::history::HistorySettings;
use super::mqtt::{MqttSettings, Publish};
use super::outbox::SpoolSettings;
use super::webhooks::WebhookSettings;
use crate::serving::FrigateSettings;
use crate::telemetry::TelemetrySettings;
use crate::util::secret::Secret;

pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8420);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutletSettings {
    pub mqtt: Option<MqttSettings>,
    /// By model. A model that is not here publishes all its results.
    pub publish: BTreeMap<String, Publish>,
    pub webhooks: Vec<WebhookSettings>,
    pub http: Option<HttpSettings>,
    pub frigate: Vec<FrigateSettings>,
    pub history: Option<HistorySettings>,
    pub telemetry: TelemetrySettings,
}

impl OutletSettings {
    /// Lists the spool of every outlet that has an outbox, so that the history can leave them room on the disk.
    pub(super) fn spools(&self) -> Vec<SpoolSettings> {
        self.mqtt.iter().map(MqttSettings::spool).chain(self.webhooks.iter().map(WebhookSettings::spool)).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HttpSettings {
    /// `None` is the default address, which another appliance on this machine may have taken.
    pub address: Option<SocketAddr>,
    pub token: Option<Secret>,
}

/// The outlets that the command line asks for. A reload does not change them.
#[derive(Clone, Debug, Default)]
pub struct LocalOutputs {
    pub print: bool,
    pub trace: Option<PathBuf>,
    pub record: Option<PathBuf>,
}
