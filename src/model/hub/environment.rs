//! The variables that the hub's Python client reads too.

use std::path::{Path, PathBuf};
use std::time::Duration;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn hub_home() -> Option<PathBuf> {
    let cache =
        || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(Path::new(&variable("HOME")?).join(".cache")));
    variable("HF_HOME").map(PathBuf::from).or_else(|| Some(cache()?.join("huggingface")))
}

pub fn cache_folder() -> Option<PathBuf> {
    variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(hub_home()?.join("hub")))
}

pub fn endpoint() -> String {
    variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into())
}

pub fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}

pub fn token() -> Option<String> {
    let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(hub_home()?.join("token")).ok())?;
    Some(token.trim().into())
}

/// For a connection, an answer, and each read of a body.
pub fn timeout() -> Duration {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
    Duration::from_secs(seconds.map_or(30, u64::from))
}
