//! The checksums by which one box's configuration is compared with another's.

use std::path::Path;

use super::sources::{self, Source};
use crate::error::Result;
use crate::model::Checksum;
use crate::pipeline::ConfigDigests;

pub fn of(sources: &[Source]) -> ConfigDigests {
    let mut config_files = serde_json::Map::new();
    for source in sources {
        if let Some(name) = source.path.as_deref().and_then(Path::file_name) {
            let path = source.folder.join(name).to_string_lossy().into_owned();
            config_files.insert(path, Checksum::of(&source.bytes).to_string().into());
        }
    }
    let all = Checksum::of_parts(sources.iter().map(|source| &source.bytes));
    ConfigDigests { config_sha256: Some(all.to_string()), config_files }
}

/// It reads only the file and those that it includes, so it needs no right to read any secret.
pub fn digests_of_file(path: &Path) -> Result<ConfigDigests> {
    Ok(of(&sources::read(path, &|_| {})?))
}
