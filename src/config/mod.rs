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
mod tracking;
mod value;

use std::path::{Path, PathBuf};

pub use cameras::parse_source;
pub use models::catalog_model;
pub use outlets::{parse_broker, read_token};
pub use starter::starter;

use crate::backend::{BackendKind, BackendSettings};
use crate::error::{Error, Result};
use crate::pipeline::{MemoryLimit, Settings};
use crate::publish::OutletSettings;
use crate::schedule::Policy;
use document::{Document, Table};
use value::Value;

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
        let models = models::tables(&root)?;
        pipeline.models = models::read(&models, &pipeline)?;
        Ok(Self { pipeline, outlets: outlets::read(&root, &models)? })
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
        memory_limit: None,
        cameras: Vec::new(),
        models: Vec::new(),
    })
}

fn read_runtime(runtime: &Table, settings: &mut Settings) -> Result<()> {
    settings.memory_limit = runtime.read("memory_limit", memory_limit)?;
    settings.policy = runtime.read("policy", |value| value.choice(&Policy::NAMES))?.unwrap_or(settings.policy);
    settings.backend = BackendSettings {
        kind: runtime.read("backend", |value| value.choice_or_auto(&BackendKind::NAMES))?.flatten(),
        fallback: runtime.read("fallback", |value| value.flag())?.unwrap_or(true),
        tensorrt_shim: runtime.read("tensorrt_shim", |value| value.existing_path())?,
        threads: runtime.read("threads", |value| value.whole(1..=256))?,
    };
    Ok(())
}

fn memory_limit(value: &Value) -> Result<MemoryLimit> {
    let percent = value.text().ok().and_then(|text| text.strip_suffix('%')?.trim().parse::<f64>().ok());
    let share = percent
        .filter(|percent| *percent > 0.0 && *percent <= 100.0)
        .map(|percent| MemoryLimit::Share(percent / 100.0));
    share
        .or(value.size(1 << 20).ok().map(MemoryLimit::Bytes))
        .ok_or_else(|| value.wrong("a share such as \"70%\", or a size such as \"1.5GiB\""))
}
