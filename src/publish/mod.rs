//! Where results go. Every queue here is bounded, never makes a model wait, and counts what it drops.

mod csv_rows;
mod http;
mod line_writer;
mod live;
mod mqtt;
mod outlets;
mod trace;

pub use csv_rows::CsvRows;
pub use http::{DEFAULT_ADDRESS, HttpSettings};
#[cfg(any(test, fuzzing))]
pub use mqtt::parse_command;
pub use mqtt::{MqttSettings, Publish, Secret, TlsSettings};
pub use outlets::{OutletSettings, Outlets};
