//! Frigate's ZeroMQ detector: it sends regions of its frames, and gets boxes back.

mod conversation;
mod listeners;
pub mod protocol;
mod settings;
pub mod zmtp;

pub use listeners::{Frigate, FrigateChange};
pub use settings::{Endpoint, FrigateSettings, Subnet};
