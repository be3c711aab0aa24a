//! The commit at which each file of a branch is held. Other programs move the branches of the hub's cache and delete
//! from it, so the record that counts is in the state folder.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;

use super::file::{HubFile, is_commit};
use crate::error::{Context, Result, refuse};
use crate::util::state_file::{Access, read_if_present, write_atomically};

/// A change to the format gets a new folder.
const FOLDER: &str = "hub-pins-v1";

pub struct Pins {
    folder: PathBuf,
    warning: Once,
}

impl Pins {
    pub fn new(state_dir: &Path) -> Self {
        Self { folder: state_dir.join(FOLDER), warning: Once::new() }
    }

    fn path(&self, file: &HubFile) -> PathBuf {
        self.folder.join(&file.repository).join(&file.revision).join(&file.file)
    }

    /// Returns `false` also where this user cannot tell.
    pub fn is_missing(&self, file: &HubFile) -> bool {
        self.path(file).try_exists().is_ok_and(|exists| !exists)
    }

    /// A user who may not read the state folder gets `None`, and so can still try the configuration's models.
    pub fn get(&self, file: &HubFile) -> Result<Option<String>> {
        let path = self.path(file);
        if File::open(&path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            self.warning.call_once(|| {
                tracing::warn!(
                    "this user may not read {}, so hf:// files are taken as the hub's cache has them. The appliance \
                     may be held at other commits: run this as its user to be sure",
                    self.folder.display()
                );
            });
            return Ok(None);
        }
        let Some(bytes) = read_if_present(&path)? else { return Ok(None) };
        match parse_commit(&String::from_utf8_lossy(&bytes), file) {
            Some(commit) => Ok(Some(commit)),
            None => refuse!(
                "{} is damaged, so it is not known which revision of {file} is meant. Remove it, and run \
                 `tasuki models update` to pin the latest",
                path.display()
            ),
        }
    }

    pub fn set(&self, file: &HubFile, commit: &str) -> Result<()> {
        write_commit(&self.path(file), Access::Private, commit)
    }
}

/// A mirror that names no commits has its files kept under the branch's name.
fn parse_commit(text: &str, file: &HubFile) -> Option<String> {
    let text = text.trim();
    (is_commit(text) || text == file.revision).then(|| text.into())
}

pub fn read_commit(path: &Path, file: &HubFile) -> Option<String> {
    parse_commit(&std::fs::read_to_string(path).ok()?, file)
}

pub fn write_commit(path: &Path, access: Access, commit: &str) -> Result<()> {
    write_atomically(path, access, |file| file.write_all(commit.as_bytes()).or_fail("cannot note the revision"))
}
