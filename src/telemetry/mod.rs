//! The machine's load, memory, temperatures and power.

mod board;
mod clocks;
mod monitor;
mod nvml;
mod process;
mod procfs;
mod reading;
mod sysfs;
mod tegrastats;
#[cfg(test)]
mod tests;

pub use board::{Board, parse_power_mode};
pub use clocks::Clocks;
pub use monitor::{Monitor, TelemetrySettings, find_program};
pub use nvml::{DiscreteGpus, GpuReading};
#[cfg(any(test, fuzzing))]
pub use process::nvmap_bytes;
pub use process::{Resident, nvmap_bytes_of_this_process, proportional_set_size};
pub use procfs::{memory_info, nvmap_used_bytes};
pub use reading::Reading;
pub use tegrastats::{MAX_LINE_BYTES, parse as parse_tegrastats};
