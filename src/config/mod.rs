//! The TOML file, checked once and turned into each part's own settings.

mod alerts;
mod cameras;
mod darknet;
mod decoding;
mod digests;
mod document;
#[cfg(test)]
mod include_tests;
mod keys;
mod labels;
mod lenient;
mod login;
mod model_cameras;
mod models;
mod outlets;
mod preprocessing;
mod rates;
mod regions;
mod scenes;
mod serving;
mod sources;
mod starter;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod tracking;
mod value;
mod webhooks;

use std::path::{Path, PathBuf};

pub use cameras::parse_source;
pub use digests::digests_of_file;
pub use keys::Keys;
pub use lenient::{Candidate, LenientConfig};
pub use models::{MAX_MODELS, catalog_model};
pub use outlets::{parse_broker, read_token};
pub use sources::FileNoter;
pub use starter::{Machine, Starter, StarterCamera, StarterModel, name_of_file};
pub use value::resolve_path;
#[cfg(any(test, fuzzing))]
pub use {darknet::parse_cfg, labels::parse_labels};

use crate::backend::{BackendKind, BackendSettings};
use crate::error::{Error, Result};
use crate::outlets::OutletSettings;
use crate::pipeline::{ConfigDigests, MemoryLimit, Spec};
use crate::schedule::Policy;
use document::Document;
use sources::{INCLUDE, Source};
use table::Table;
use value::Value;

const ROOT_KEYS: [&str; 12] = [
    INCLUDE,
    "name",
    "state_dir",
    "runtime",
    "cameras",
    "models",
    "alerts",
    "webhooks",
    "mqtt",
    "http",
    "telemetry",
    "history",
];
const RUNTIME_KEYS: [&str; 7] =
    ["backend", "policy", "memory_limit", "tensorrt_shim", "fallback", "threads", "fast_paths"];

#[derive(Clone, Debug)]
pub struct Config {
    pub spec: Spec,
    pub outlets: OutletSettings,
    pub keys: Keys,
    pub digests: ConfigDigests,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Self::load_noting(path, &|_| {})
    }

    /// `note` is told of the file itself, of those that it includes, and of those that they name.
    pub fn load_noting(path: &Path, note: FileNoter) -> Result<Self> {
        Self::of(&sources::read(path, note)?, note)
    }

    /// Reads text that a program has made. Paths are relative to the working folder.
    pub fn of_generated(text: String) -> Result<Self> {
        Self::of_generated_noting(text, &|_| {})
    }

    pub fn of_generated_noting(text: String, note: FileNoter) -> Result<Self> {
        Self::of(&sources::with_includes(Source::generated(text)?, note)?, note)
    }

    fn of(sources: &[Source], note: FileNoter) -> Result<Self> {
        let document = Document::new(sources, note);
        let parsed = document.parse()?;
        let root = Table::root(&document, &parsed, &ROOT_KEYS)?;
        let mut spec = defaults(root.read("state_dir", |value| Ok(resolve_path(value.folder(), value.text()?)))?)?;
        spec.name = root.read("name", |value| value.name())?.unwrap_or(spec.name);
        if let Some(runtime) = root.table("runtime", &RUNTIME_KEYS)? {
            read_runtime(&runtime, &mut spec)?;
        }
        let cameras = cameras::tables(&root)?;
        spec.cameras = cameras.iter().map(|(name, table)| cameras::read(name, table)).collect::<Result<_>>()?;
        if spec.cameras.is_empty() && !models::is_any_served(&root) {
            return Err(root.lacks("cameras", "source"));
        }
        let models = models::tables(&root)?;
        spec.models = models::read(&models, &spec)?;
        spec.scenes = scenes::read(&cameras, &spec.models)?;
        alerts::read(&root, &mut spec)?;
        let outlets = outlets::read(&root, &models)?;
        spec.accepts_commands = outlets.mqtt.as_ref().is_some_and(|mqtt| mqtt.commands);
        Ok(Self { spec, outlets, keys: Keys::of(&root), digests: digests::of(sources) })
    }
}

/// Returns the settings of an empty file.
pub fn defaults(state_dir: Option<PathBuf>) -> Result<Spec> {
    Ok(Spec {
        name: default_name(),
        state_dir: state_dir.map_or_else(default_state_dir, Ok)?,
        backend: BackendSettings { kind: None, fallback: true, fast_paths: true, tensorrt_shim: None, threads: None },
        policy: Policy::Paced,
        memory_limit: None,
        accepts_commands: false,
        cameras: Vec::new(),
        scenes: Default::default(),
        models: Vec::new(),
    })
}

fn default_name() -> String {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy().replace(|letter| !value::is_name_letter(letter), "-");
    if host.is_empty() { "tasuki".into() } else { host }
}

pub fn default_state_dir() -> Result<PathBuf> {
    let from_variable = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    match from_variable.or_else(|| Some(std::env::home_dir()?.join(".local/state"))) {
        Some(state_home) => Ok(state_home.join("tasuki")),
        None => Err(Error::refusal("there is no home folder to keep engines in. Set `state_dir`")),
    }
}

fn read_runtime(runtime: &Table, spec: &mut Spec) -> Result<()> {
    spec.memory_limit = runtime.read("memory_limit", memory_limit)?;
    spec.policy = runtime.read("policy", |value| value.choice(&Policy::NAMES))?.unwrap_or(spec.policy);
    spec.backend = BackendSettings {
        kind: runtime.read("backend", |value| value.choice_or_auto(&BackendKind::NAMES))?.flatten(),
        fallback: runtime.read("fallback", |value| value.flag())?.unwrap_or(true),
        fast_paths: runtime.read("fast_paths", |value| value.flag())?.unwrap_or(true),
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
