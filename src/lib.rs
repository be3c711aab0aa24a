//! An inference appliance for NVIDIA Jetson: several TensorRT engines in one process, each at a
//! steady rate. The interface is the `tasuki` command; `docs/architecture.md` maps the modules.

mod backend;
mod backoff;
mod camera;
mod child;
mod cli;
mod config;
mod crypto;
mod error;
#[cfg(any(test, fuzzing))]
mod fuzzing;
#[allow(unsafe_code)]
mod heap;
mod model;
mod pipeline;
mod progress;
mod publish;
mod schedule;
mod spelling;
mod state_file;
mod stop;
mod telemetry;
mod vision;

pub use cli::main;
#[cfg(fuzzing)]
pub use fuzzing::TARGETS;
