//! Where results go. Every queue here is bounded, never makes a model wait, and counts what it drops.

mod broker;
mod csv_rows;
mod destinations;
mod discovery_parts;
mod filter;
mod frigate;
pub mod history;
mod home_assistant;
mod http;
mod json;
mod line_writer;
mod live;
mod mqtt;
mod outlets;
mod sensing;
mod subscribers;
mod trace;

pub use csv_rows::CsvRows;
pub use destinations::LocalOutputs;
pub use filter::Publish;
pub use frigate::{Endpoint, FrigateSettings, Subnet};
pub use http::{DEFAULT_ADDRESS, HttpSettings};
#[cfg(any(test, fuzzing))]
pub use mqtt::parse_command;
pub use mqtt::{MqttSettings, Secret, TlsSettings};
pub use outlets::{OutletSettings, Outlets};
#[cfg(any(test, fuzzing))]
pub use {
    frigate::protocol::Question, frigate::zmtp::FrameReader, http::kserve::request::parse as parse_infer_request,
};
