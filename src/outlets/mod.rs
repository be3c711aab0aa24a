//! Where results, events and telemetry go. `outlet.rs` has the trait, and `list.rs` names every outlet.

mod csv_rows;
pub mod history;
mod line_writer;
mod list;
mod metrics;
mod mqtt;
mod outbox;
mod outgoing;
mod outlet;
mod record;
mod settings;
mod standard_output;
mod status;
pub mod subscribers;
mod telemetry;
#[cfg(test)]
mod tests;
mod trace;
mod webhooks;

pub use csv_rows::{CsvRows, for_a_spreadsheet};
pub use list::Outlets;
pub use metrics::{Labels, Metrics};
#[cfg(any(test, fuzzing))]
pub use mqtt::parse_command;
pub use mqtt::{ClientIdentity, MqttSettings, Protocol, Publish, TlsSettings};
pub use outgoing::{EventKind, Outgoing, dropped_notice};
pub use outlet::{Outlet, Resources};
pub use settings::{DEFAULT_ADDRESS, HttpSettings, LocalOutputs, OutletSettings};
pub use status::{StatusSource, TelemetryMessage};
pub use telemetry::Telemetry;
pub use webhooks::{Endpoint, WebhookFormat, WebhookSettings};
