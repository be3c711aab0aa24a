//! Finds an appliance's history, for `events` and `report`.

use std::path::{Path, PathBuf};

use crate::config::{Candidate, Config, LenientConfig, default_state_dir};
use crate::error::{Context, Result, refuse};
use crate::outlets::history::{Reader, path_in};

const SERVICE_STATE_DIR: &str = "/var/lib/tasuki";

fn state_dir_without_config() -> Result<PathBuf> {
    let own = default_state_dir()?;
    let is_the_service = !path_in(&own).exists() && Path::new(SERVICE_STATE_DIR).exists();
    Ok(if is_the_service { SERVICE_STATE_DIR.into() } else { own })
}

/// The appliance keeps running when a mistake is made in its file, so a mistake does not stop this either.
fn state_dir_of(config: &Path) -> Result<PathBuf> {
    let state_dir = match LenientConfig::read(config)?.state_dir() {
        Some(Candidate { value, is_guess: false }) => return Ok(value),
        Some(guess) => guess.value,
        None => default_state_dir()?,
    };
    if let Err(error) = Config::load(config) {
        let error = error.to_string();
        tracing::warn!("{}. Its state folder is taken to be {}", error.trim_end_matches('.'), state_dir.display());
    }
    Ok(state_dir)
}

pub fn open(config: Option<&Path>) -> Result<Reader> {
    let state_dir = config.map_or_else(state_dir_without_config, state_dir_of)?;
    let path = path_in(&state_dir);
    let doing = format!("cannot look into {} (for the service, use sudo)", state_dir.display());
    if !path.try_exists().or_refuse(doing)? {
        refuse!(
            "there is no history at {}. Name the appliance's configuration, and give that a [history] table",
            path.display()
        );
    }
    Reader::open(&path)
}
