//! Where a command's configuration comes from: a file, or the text that `tasuki init` would write for the models that
//! are named on the command line.

mod argument;
mod options;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{Config, FileNoter, Starter, StarterModel};
use crate::error::{Error, Result, refuse};
pub use argument::{Argument, has_toml_extension, not_among_models};
pub use options::{CameraUse, Options};

pub const RATE_FOR_EACH: &str = "--fps takes a rate for each model, as in --fps 5,30";
pub const KEYS_NEED_A_FILE: &str =
    "Keys go in a configuration file, which `tasuki init` writes when it is given the same models and options";

#[derive(clap::Args)]
pub struct ConfigArguments {
    /// A configuration file; or models: .onnx or .engine files, names from the catalogue, or hf://owner/repo/file.onnx
    #[arg(required = true, value_name = "CONFIG|MODEL")]
    config_or_models: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
}

/// It has no `Debug`, since the text may hold a camera's password.
#[derive(Clone, Serialize, Deserialize)]
pub enum ConfigSource {
    File(PathBuf),
    Generated(String),
}

impl ConfigArguments {
    /// For a command that takes one configuration or model, and no options for it.
    pub fn of(config_or_model: &Path) -> Self {
        Self { config_or_models: vec![config_or_model.into()], options: Options::default() }
    }

    /// Runs a command on the configuration.
    pub fn run<T>(&self, camera_use: CameraUse, command: impl FnOnce(&ConfigSource) -> Result<T>) -> Result<T> {
        let source = self.source(camera_use)?;
        command(&source).map_err(|error| source.explain(error))
    }

    fn source(&self, camera_use: CameraUse) -> Result<ConfigSource> {
        let mut models = Vec::new();
        for typed in &self.config_or_models {
            match Argument::of(typed)? {
                Argument::Model(model) => models.push(model),
                Argument::Other(path) if self.config_or_models.len() == 1 => return self.file(path),
                Argument::Other(path) => return Err(not_among_models(path)),
            }
        }
        let starter = self.options.starter(models, camera_use)?;
        announce_names(&starter);
        Ok(ConfigSource::Generated(starter.text()))
    }

    fn file(&self, path: &Path) -> Result<ConfigSource> {
        argument::check_configuration(path)?;
        if let Some((option, key)) = self.options.first_given() {
            refuse!(
                "{option} is for models that are named on the command line, and {} is a configuration. Set {key} in it",
                path.display()
            );
        }
        Ok(ConfigSource::File(path.into()))
    }
}

/// Says which file a name stands for, where that is not plain.
fn announce_names(starter: &Starter) {
    for (model, name) in starter.models.iter().zip(starter.names()) {
        if let StarterModel::File(file) = model
            && Path::new(file).file_stem() != Some(name.as_ref())
        {
            tracing::info!("the model {file:?} is called {name}");
        }
    }
}

impl ConfigSource {
    pub fn load(&self) -> Result<Config> {
        self.load_noting(&|_| {})
    }

    pub fn load_noting(&self, note: FileNoter) -> Result<Config> {
        match self {
            Self::File(path) => Config::load_noting(path, note),
            Self::Generated(text) => Config::of_generated_noting(text.clone(), note),
        }
    }

    pub fn is_generated(&self) -> bool {
        matches!(self, Self::Generated(_))
    }

    /// Adds to advice that names a key how to get a file to put it in.
    pub fn explain(&self, error: Error) -> Error {
        if self.is_generated() && names_a_key(&error.to_string()) { error.with_remedy(KEYS_NEED_A_FILE) } else { error }
    }
}

/// Messages write a key as `key` or as key = value.
fn names_a_key(message: &str) -> bool {
    let is_key =
        |quoted: &str| quoted.chars().all(|letter| letter.is_ascii_lowercase() || "_.0123456789".contains(letter));
    message.contains(" = ") || message.split('`').skip(1).step_by(2).any(is_key)
}

impl fmt::Display for ConfigSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Generated(_) => f.write_str("the command line"),
        }
    }
}
