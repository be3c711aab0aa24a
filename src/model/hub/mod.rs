//! Files from huggingface.co, kept in the same cache folder and layout as its Python client's.

mod client;
mod download;
mod environment;
mod file;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::limits::MAX_MODEL_BYTES;
use crate::error::{Context, Result, refuse};
use crate::util::state_file::{Access, write_atomically};
use client::Retries;
use download::{TOO_LARGE, sha256_of};
pub use file::HubFile;

pub struct Hub {
    folder: PathBuf,
    access: Access,
}

impl Hub {
    /// `state_dir` holds the files where there is no home folder, as for a service.
    pub fn new(state_dir: &Path) -> Self {
        match environment::cache_folder() {
            Some(folder) => Self { folder, access: Access::Shared },
            None => Self { folder: state_dir.join("hub"), access: Access::Private },
        }
    }

    fn repository_folder(&self, file: &HubFile) -> PathBuf {
        self.folder.join(format!("models--{}", file.repository.replace('/', "--")))
    }

    fn snapshot(&self, file: &HubFile, commit: &str) -> PathBuf {
        self.repository_folder(file).join("snapshots").join(commit).join(&file.file)
    }

    fn branch_file(&self, file: &HubFile) -> PathBuf {
        self.repository_folder(file).join("refs").join(&file.revision)
    }

    /// Holds the commit that this one file was taken from. A branch has one commit for all its
    /// files, and they may have been fetched months apart.
    fn pin_file(&self, file: &HubFile) -> PathBuf {
        self.repository_folder(file).join(".tasuki-v1").join(&file.revision).join(&file.file)
    }

    /// Where the file is, if it has been downloaded. Opens no connection.
    pub fn cached(&self, file: &HubFile) -> Option<PathBuf> {
        let noted = [self.branch_file(file), self.pin_file(file)].map(|note| std::fs::read_to_string(note).ok());
        let commits = noted.into_iter().flatten().chain([file.revision.clone()]);
        commits.map(|commit| self.snapshot(file, commit.trim())).find(|path| path.is_file())
    }

    /// A cached file is used without asking the hub: an appliance must not change models by itself.
    pub fn get(&self, file: &HubFile) -> Result<PathBuf> {
        let cached = self.cached(file);
        if let Some(path) = &cached {
            let is_intact =
                |sum: &String| File::open(path).and_then(|file| sha256_of(&file)).is_ok_and(|found| found == *sum);
            if file.sha256.as_ref().is_none_or(is_intact) {
                return Ok(path.clone());
            }
            tracing::warn!("{} is damaged, and will be downloaded again", path.display());
        }
        if environment::is_offline() {
            refuse!(
                "{file} is not in {}, and HF_HUB_OFFLINE is set. Unset it once, or copy the file there",
                self.folder.display()
            );
        }
        let path = self.download(file).map_err(|error| error.about(format!("cannot download {file}")))?;
        // It would be found before the new one.
        if let Some(damaged) = cached.filter(|damaged| *damaged != path) {
            std::fs::remove_file(damaged).ok();
        }
        Ok(path)
    }

    fn download(&self, file: &HubFile) -> Result<PathBuf> {
        let mut retries = Retries::default();
        let metadata = loop {
            match client::describe(file) {
                Ok(metadata) => break metadata,
                Err(failure) => retries.wait_after(failure, file)?,
            }
        };
        if metadata.bytes > Some(MAX_MODEL_BYTES) {
            refuse!("{TOO_LARGE}");
        }
        let size = metadata.bytes.map_or(String::new(), |bytes| format!(" ({})", indicatif::HumanBytes(bytes)));
        tracing::info!("downloading {file}{size}");
        let commit = metadata.commit.as_ref().unwrap_or(&file.revision);
        let path = self.snapshot(file, commit);
        download::download(file, &metadata, &path, self.access)?;
        if *commit != file.revision {
            let note = |path| {
                write_atomically(path, self.access, |out| {
                    out.write_all(commit.as_bytes()).or_fail("cannot note the revision")
                })
            };
            let pin = self.pin_file(file);
            let branch = self.branch_file(file);
            note(&pin)?;
            // Moving the branch would hide the files that were fetched before.
            if !branch.exists() {
                note(&branch)?;
            }
        }
        Ok(path)
    }
}
