//! Downloads. Files from huggingface.co are kept in the same cache folder and layout as its Python client's.

mod client;
mod download;
mod environment;
mod file;
mod pins;
mod web_file;
mod web_files;

use std::path::{Path, PathBuf};

use super::limits::MAX_MODEL_BYTES;
use crate::error::{Result, refuse};
use crate::util::state_file::Access;
use client::{FileMetadata, Retries, Server};
use download::{Download, TOO_LARGE, is_intact};
pub use environment::is_offline;
pub use file::HubFile;
use file::is_commit;
use pins::{Pins, read_commit, write_commit};
pub use web_file::WebFile;
use web_files::WebFiles;

pub struct Hub {
    folder: PathBuf,
    access: Access,
    pins: Pins,
    pub web_files: WebFiles,
}

impl Hub {
    /// `state_dir` holds the pins and the files from other servers, and where there is no home folder also the hub's.
    pub fn new(state_dir: &Path) -> Self {
        let pins = Pins::new(state_dir);
        let web_files = WebFiles::new(state_dir);
        match environment::cache_folder() {
            Some(folder) => Self { folder, access: Access::Shared, pins, web_files },
            None => Self { folder: state_dir.join("hub"), access: Access::Private, pins, web_files },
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
    fn note_file(&self, file: &HubFile) -> PathBuf {
        self.repository_folder(file).join(".tasuki-v1").join(&file.revision).join(&file.file)
    }

    /// Returns the commit at which the file is held. One that has no pin yet is at the commit that the cache has it
    /// from. Opens no connection.
    pub fn commit_of(&self, file: &HubFile) -> Result<Option<String>> {
        if is_commit(&file.revision) {
            return Ok(Some(file.revision.clone()));
        }
        let mut others = read_commit(&self.branch_file(file), file).into_iter().chain([file.revision.clone()]);
        let commit = self.pins.get(file)?.or_else(|| read_commit(&self.note_file(file), file));
        Ok(commit.or_else(|| others.find(|commit| self.snapshot(file, commit).is_file())))
    }

    /// Where the file is, if it has been downloaded. Opens no connection.
    pub fn cached(&self, file: &HubFile) -> Option<PathBuf> {
        Some(self.snapshot(file, &self.commit_of(file).ok()??)).filter(|path| path.is_file())
    }

    /// A cached file is used without asking the hub, and one that has left the cache comes again from the same commit:
    /// an appliance must not change models by itself.
    pub fn get(&self, file: &HubFile) -> Result<PathBuf> {
        let commit = match self.commit_of(file)? {
            Some(commit) if self.is_intact(file, &commit) => commit,
            commit => self.download(file, commit)?,
        };
        if !is_commit(&file.revision) && self.pins.is_missing(file) {
            // A full disk must not keep a model that is there from running.
            if let Err(error) = self.pins.set(file, &commit) {
                tracing::warn!("{file} is not pinned to its revision yet: {error}");
            }
            if !self.note_file(file).exists() {
                self.note_commit(file, &commit);
            }
        }
        Ok(self.snapshot(file, &commit))
    }

    /// Downloads the file as its branch has it now, and returns that commit. The pin stays where it is.
    pub fn get_latest(&self, file: &HubFile) -> Result<String> {
        let latest = || {
            if environment::is_offline() {
                return self.latest_in_cache(file);
            }
            let metadata = self.describe(file)?;
            match &metadata.commit {
                Some(commit) if self.is_intact(file, commit) => Ok(commit.clone()),
                _ => self.transfer(file, &metadata),
            }
        };
        latest().map_err(|error| error.about(format!("cannot update {file}")))
    }

    /// A file that was fetched after the cache's branch was written is only at the commit of its note.
    fn latest_in_cache(&self, file: &HubFile) -> Result<String> {
        let records = [self.branch_file(file), self.note_file(file)];
        let mut commits = records.iter().filter_map(|path| read_commit(path, file)).chain([file.revision.clone()]);
        let Some(commit) = commits.find(|commit| self.is_intact(file, commit)) else {
            refuse!(
                "HF_HUB_OFFLINE is set, and {} does not have the file. Unset it once, or copy that folder from a \
                 cache that does",
                self.repository_folder(file).display()
            );
        };
        Ok(commit)
    }

    pub fn move_pin(&self, file: &HubFile, commit: &str) -> Result<()> {
        if !is_commit(&file.revision) {
            self.pins.set(file, commit)?;
            self.note_commit(file, commit);
            // An offline update follows the cache's branch, and would otherwise go back to an older commit.
            if is_commit(commit) {
                write_commit(&self.branch_file(file), self.access, commit).ok();
            }
        }
        Ok(())
    }

    /// The note serves only other state folders that have no pin yet, and the cache may be read-only.
    fn note_commit(&self, file: &HubFile, commit: &str) {
        write_commit(&self.note_file(file), self.access, commit).ok();
    }

    fn is_intact(&self, file: &HubFile, commit: &str) -> bool {
        is_intact(&self.snapshot(file, commit), file.sha256.as_ref())
    }

    /// Takes the file from that commit, or else as its branch has it now. Returns the commit.
    fn download(&self, file: &HubFile, commit: Option<String>) -> Result<String> {
        let downloaded = match &commit {
            Some(commit) => {
                let held = file.at(commit);
                self.describe(&held).and_then(|metadata| {
                    // A mirror that names no commits must go on being treated as one.
                    let commit = Some(commit.clone()).filter(|commit| is_commit(commit));
                    self.transfer(&held, &FileMetadata { commit, ..metadata })
                })
            }
            None => self.describe(file).and_then(|metadata| self.transfer(file, &metadata)),
        };
        downloaded.map_err(|error| {
            let error = error.about(format!("cannot download {file}"));
            match commit {
                Some(commit) if commit != file.revision => error
                    .with_remedy(format!("It is held at the commit {commit}, and `tasuki models update` moves it on")),
                _ => error,
            }
        })
    }

    fn describe(&self, file: &HubFile) -> Result<FileMetadata> {
        if environment::is_offline() {
            let path = self.snapshot(file, &file.revision);
            refuse!("HF_HUB_OFFLINE is set. Unset it once, or copy the file to {}", path.display());
        }
        let mut retries = Retries::default();
        loop {
            match client::describe(file) {
                Ok(metadata) => return Ok(metadata),
                Err(failure) => retries.wait_after(failure, file)?,
            }
        }
    }

    /// Returns the commit under which the file has been stored.
    fn transfer(&self, file: &HubFile, metadata: &FileMetadata) -> Result<String> {
        if metadata.bytes > Some(MAX_MODEL_BYTES) {
            refuse!("{TOO_LARGE}");
        }
        let size = metadata.bytes.map_or(String::new(), |bytes| format!(" ({})", indicatif::HumanBytes(bytes)));
        tracing::info!("downloading {file}{size}");
        let commit = metadata.commit.as_ref().unwrap_or(&file.revision);
        let sha256 = file.sha256.as_ref().or(metadata.sha256.as_ref());
        let download = Download {
            name: file.to_string(),
            url: client::address(file, commit)?,
            server: Server::Hub,
            sha256,
            bytes: metadata.bytes,
            may_resume: metadata.commit.is_some() || sha256.is_some(),
        };
        download.save_as(&self.snapshot(file, commit), self.access)?;
        // The branch is for the hub's own client, and moving it would hide the files that were fetched before.
        if *commit != file.revision && !self.branch_file(file).exists() {
            write_commit(&self.branch_file(file), self.access, commit)?;
        }
        Ok(commit.clone())
    }
}
