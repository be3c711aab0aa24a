//! The machine's load, memory, temperatures and power.

mod monitor;
mod nvml;
mod procfs;
mod reading;
mod tegrastats;

pub use monitor::{Monitor, TelemetrySettings};
pub use procfs::{nvmap_used_bytes, proportional_set_size};
pub use reading::Reading;
