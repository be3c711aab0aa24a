//! The commit at which each file of a branch is held. Other programs move the branches of the hub's cache and delete
//! from it, so the record that counts is in the state folder.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::file::{HubFile, is_commit};
use crate::error::{Context, Result, refuse};
use crate::util::state_file::{Access, read_if_present, write_atomically};

/// A change to the format gets a new folder.
const FOLDER: &str = "hub-pins-v1";

pub struct Pins {
    folder: PathBuf,
}

impl Pins {
    pub fn new(state_dir: &Path) -> Self {
        Self { folder: state_dir.join(FOLDER) }
    }

    fn path(&self, file: &HubFile) -> PathBuf {
        self.folder.join(&file.repository).join(&file.revision).join(&file.file)
    }

    pub fn get(&self, file: &HubFile) -> Result<Option<String>> {
        let path = self.path(file);
        let Some(bytes) = read_if_present(&path)? else { return Ok(None) };
        match parse_commit(&String::from_utf8_lossy(&bytes), file) {
            Some(commit) => Ok(Some(commit)),
            None => refuse!(
                "{} is damaged, so it is not known which revision of {file} is meant. Remove it to use the one in the \
                 hub's cache",
                path.display()
            ),
        }
    }

    pub fn set(&self, file: &HubFile, commit: &str) -> Result<()> {
        write_commit(&self.path(file), Access::Private, commit)
    }
}

/// A mirror that names no commits has its files kept under the branch's name.
pub fn parse_commit(text: &str, file: &HubFile) -> Option<String> {
    let text = text.trim();
    (is_commit(text) || text == file.revision).then(|| text.into())
}

pub fn write_commit(path: &Path, access: Access, commit: &str) -> Result<()> {
    write_atomically(path, access, |file| file.write_all(commit.as_bytes()).or_fail("cannot note the revision"))
}
