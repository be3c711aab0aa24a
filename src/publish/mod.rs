//! Where results go. Every queue here is bounded, never makes a model wait, and counts what it drops.

mod line_writer;
mod mqtt;
mod outlets;
mod trace;

pub use mqtt::MqttSettings;
pub use outlets::{OutletSettings, Outlets};
