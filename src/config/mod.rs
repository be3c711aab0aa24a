//! The TOML file, checked once and turned into each part's own settings.

mod cameras;
mod document;
mod labels;
mod models;
mod outlets;
mod starter;
#[cfg(test)]
mod tests;
mod text;
mod value;

use std::path::{Path, PathBuf};

pub use cameras::parse_source;
pub use models::catalog_model;
pub use outlets::parse_broker;
pub use starter::starter;

use crate::backend::{BackendKind, BackendSettings};
use crate::error::{Error, Result};
use crate::pipeline::Settings;
use crate::publish::OutletSettings;
use crate::schedule::Policy;
use document::{Document, Table};

#[derive(Clone, Debug)]
pub struct Config {
    pub pipeline: Settings,
    pub outlets: OutletSettings,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let document = Document::read(path)?;
        let parsed = document.parse()?;
        let root = document
            .root(&parsed, &["name", "state_dir", "runtime", "cameras", "models", "mqtt", "http", "telemetry"])?;
        let mut pipeline = defaults(root.read("state_dir", |value| value.path())?)?;
        pipeline.name = root.read("name", |value| value.name())?.unwrap_or(pipeline.name);
        if let Some(runtime) =
            root.table("runtime", &["backend", "policy", "memory_limit", "tensorrt_shim", "fallback", "threads"])?
        {
            read_runtime(&runtime, &mut pipeline)?;
        }
        pipeline.cameras = cameras::read(&root)?;
        pipeline.models = models::read(&root, &pipeline)?;
        Ok(Self { pipeline, outlets: outlets::read(&root)? })
    }
}

/// The settings of an empty file.
pub fn defaults(state_dir: Option<PathBuf>) -> Result<Settings> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || {
        Some(variable("XDG_STATE_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("tasuki"))
    };
    let host =
        rustix::system::uname().nodename().to_string_lossy().replace(|letter| !value::is_name_letter(letter), "-");
    Ok(Settings {
        name: if host.is_empty() { "tasuki".into() } else { host },
        state_dir: state_dir
            .or_else(usual)
            .ok_or_else(|| Error::refusal("there is no home folder to keep engines in. Set `state_dir`"))?,
        backend: BackendSettings { kind: None, fallback: true, tensorrt_shim: None, threads: None },
        policy: Policy::Paced,
        cameras: Vec::new(),
        models: Vec::new(),
    })
}

fn read_runtime(runtime: &Table, settings: &mut Settings) -> Result<()> {
    runtime.refuse_unbuilt(&["memory_limit"])?;
    settings.policy = runtime.read("policy", |value| value.choice(&Policy::NAMES))?.unwrap_or(settings.policy);
    settings.backend = BackendSettings {
        kind: runtime.read("backend", |value| value.choice_or_auto(&BackendKind::NAMES))?.flatten(),
        fallback: runtime.read("fallback", |value| value.flag())?.unwrap_or(true),
        tensorrt_shim: runtime.read("tensorrt_shim", |value| value.existing_path())?,
        threads: runtime.read("threads", |value| value.whole(1..=256))?,
    };
    Ok(())
}
