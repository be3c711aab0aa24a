//! An inference appliance for NVIDIA Jetson: several TensorRT engines in one process, each at a
//! steady rate. This is the library under the `tasuki` command.
//!
//! Make a [`Spec`], start an [`Appliance`], and receive its results. Frames come from cameras, or
//! from your own program:
//!
//! ```
//! use std::time::{Duration, SystemTime};
//!
//! use tasuki::{Appliance, Message, Picture, PixelFormat, Spec};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! // `sim_ms` simulates a network. A real one comes with `.model("people", "yolov8n.onnx", 10.0)`.
//! let spec = Spec::builder().camera("door", "push://").set("models.people.sim_ms", 20);
//! # let spec = spec.set("state_dir", folder.path()).set("cameras.door.realtime", false);
//! let appliance = Appliance::start(&spec.build()?)?;
//!
//! let captured = SystemTime::now();
//! appliance.push("door", Picture::new(640, 480, PixelFormat::Bgr, vec![0; 640 * 480 * 3])?, captured)?;
//!
//! let Some(Message::Result(result)) = appliance.receive(Duration::from_secs(60))? else { panic!() };
//! assert_eq!((result.model.as_str(), result.time), ("people", captured));
//! appliance.stop()?;
//! # Ok::<(), tasuki::Error>(())
//! ```
//!
//! It installs no signal handler and no logger, and never ends the process. It logs through
//! [`tracing`](https://docs.rs/tracing). For TensorRT, the program calls [`run_as_builder`] first.

#![warn(missing_docs)]

mod backend;
mod camera;
mod cli;
mod config;
mod error;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod http;
mod library;
mod model;
mod outlets;
mod pipeline;
mod schedule;
mod serving;
mod telemetry;
mod util;
mod vision;

pub use cli::main;
#[cfg(fuzzing)]
pub use fuzzing::TARGETS;
pub use library::{
    Appliance, Attribute, Class, Detection, Error, ErrorKind, Event, Findings, Inference, Input, Keypoint, Message,
    Picture, PixelFormat, Setting, Spec, SpecBuilder, Tensor, ValueType, Values,
};

/// Call this first in `main`, and return at once if it gives `true`.
///
/// TensorRT engines are built, and fast paths are tried, in a child process: a build takes over a
/// gigabyte that a process never gives back, and a trial may crash. That child is your own program,
/// started again with the argument `build-engine` and the variable `TASUKI_CHILD` set. In the child,
/// this does the work and returns `true`. Anywhere else it returns `false` at once.
///
/// Without this call no child is started, and a model whose engine is not in the cache is refused.
///
/// ```
/// fn main() {
///     if tasuki::run_as_builder() {
///         return;
///     }
///     println!("the program's own work");
/// }
/// ```
#[must_use]
#[allow(clippy::needless_doctest_main)]
pub fn run_as_builder() -> bool {
    util::child::allow();
    let is_builder = util::child::is_running_as("build-engine");
    if is_builder {
        util::child::die_with_parent();
        backend::serve_build_request();
    }
    is_builder
}

/// Has engines built and fast paths tried by the `tasuki` program at that path, which must be of this release.
///
/// This is for a host that cannot call [`run_as_builder`], such as a program in another language.
pub fn build_with(program: impl Into<std::path::PathBuf>) {
    util::child::use_program(program.into());
}
