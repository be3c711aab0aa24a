//! The files that have come from addresses other than the hub's. Each is kept in the state folder under its checksum.

use std::path::{Path, PathBuf};

use super::client::Server;
use super::download::{Download, is_intact};
use super::web_file::WebFile;
use crate::error::Result;
use crate::model::format::Format;
use crate::util::state_file::Access;

/// A change to the layout gets a new folder.
const FOLDER: &str = "downloads-v1";

pub struct WebFiles {
    folder: PathBuf,
}

impl WebFiles {
    pub fn new(state_dir: &Path) -> Self {
        Self { folder: state_dir.join(FOLDER) }
    }

    /// Where the file is kept, whether or not it has come yet.
    pub fn path(&self, file: &WebFile) -> PathBuf {
        let extension = if file.format() == Some(Format::Engine) { "engine" } else { "onnx" };
        self.folder.join(format!("{}.{extension}", file.sha256))
    }

    /// Opens no connection, and warns of a damaged copy.
    pub fn has(&self, file: &WebFile) -> bool {
        is_intact(&self.path(file), Some(&file.sha256))
    }

    /// Downloads the file, unless an intact copy is there.
    pub fn get(&self, file: &WebFile) -> Result<PathBuf> {
        let path = self.path(file);
        if self.has(file) {
            return Ok(path);
        }
        tracing::info!("downloading {file}");
        let download = Download {
            name: file.to_string(),
            url: file.url().clone(),
            server: Server::Of(file),
            sha256: Some(&file.sha256),
            bytes: None,
            may_resume: true,
        };
        download.save_as(&path, Access::Private).map_err(|error| {
            let error = error.about(format!("cannot download {file}"));
            if error.is_refusal() {
                return error;
            }
            error.with_remedy(format!("With no network, copy the file to {}", path.display()))
        })?;
        Ok(path)
    }
}
