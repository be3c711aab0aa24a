//! Applies the rates and thresholds of a configuration that has changed.

use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::error::Result;
use crate::pipeline::{Change, Observer};

pub struct Reloader {
    path: PathBuf,
    /// The rest of what is running.
    fixed: String,
}

fn all_but_rates_and_thresholds(config: &Config) -> String {
    let mut config = config.clone();
    config.pipeline.models.iter_mut().for_each(|model| (model.task.fps, model.decode.threshold) = (None, None));
    format!("{config:?}")
}

impl Reloader {
    pub fn new(path: &Path, running: &Config) -> Self {
        Self { path: path.into(), fixed: all_but_rates_and_thresholds(running) }
    }

    /// Also says whether the file has changes that take a restart.
    fn load(&self) -> Result<(Config, bool)> {
        let config = Config::load(&self.path)?;
        let needs_restart = all_but_rates_and_thresholds(&config) != self.fixed;
        // Reading the models takes memory, and rates and thresholds alone cannot have made them wrong.
        if needs_restart {
            crate::cli::check::describe_all(&config.pipeline)?;
        }
        Ok((config, needs_restart))
    }

    pub fn reload(&self, observer: &Observer) {
        let (config, needs_restart) = match self.load() {
            Ok(loaded) => loaded,
            Err(error) => return tracing::error!("{error}. The running settings are kept"),
        };
        let running: Vec<&str> = observer.model_names().collect();
        let models: Vec<_> =
            config.pipeline.models.iter().filter(|model| running.contains(&&*model.task.name)).collect();
        for (index, model) in models.iter().enumerate() {
            let change = Change { fps: Some(model.task.fps), threshold: Some(model.decode.threshold), enabled: None };
            match observer.change(&model.task.name, change) {
                Ok(mut answer) => {
                    // Whether the rates fit is known only once all have changed.
                    answer.verdict.advice.retain(|_| index + 1 == models.len());
                    tracing::info!("model {}: reloaded, {answer}", model.task.name);
                }
                Err(error) => tracing::error!("model {}: {error}", model.task.name),
            }
        }
        if needs_restart {
            tracing::warn!("{} has changes other than rates and thresholds, which take a restart", self.path.display());
        }
    }
}
