//! What some files held at one moment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::util::file_stamp::FileStamp;

/// Files up to this size are compared by their content, so that writing the same again is no change.
const MAX_READ_BYTES: u64 = 1 << 20;

/// It has no `Debug`, since a file may hold a password.
#[derive(Clone, PartialEq)]
enum FileState {
    Read(Vec<u8>),
    /// The file is large, cannot be read, or is not there.
    Unread(Option<FileStamp>),
}

impl FileState {
    fn of(path: &Path) -> Self {
        match path.metadata() {
            Ok(file) if file.is_file() && file.len() <= MAX_READ_BYTES => {
                std::fs::read(path).map_or_else(|_| Self::Unread(FileStamp::of(path)), Self::Read)
            }
            Ok(file) if file.is_file() => Self::Unread(FileStamp::of(path)),
            _ => Self::Unread(None),
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Snapshot(BTreeMap<PathBuf, FileState>);

impl Snapshot {
    /// Adds the file as it is now, unless it has been added before.
    pub fn add(&mut self, path: &Path) {
        self.0.entry(path.into()).or_insert_with(|| FileState::of(path));
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }

    /// Returns the same files as they are now.
    pub fn taken_again(&self) -> Self {
        Self(self.paths().map(|path| (path.clone(), FileState::of(path))).collect())
    }

    pub fn is_part_of(&self, other: &Self) -> bool {
        self.0.iter().all(|(path, state)| other.0.get(path) == Some(state))
    }

    /// Returns a file of which `test` holds, given its content in `earlier` and its content here.
    fn find(&self, earlier: &Self, test: fn(&[u8], &[u8]) -> bool) -> Option<&Path> {
        self.0.iter().find_map(|(path, state)| match (earlier.0.get(path), state) {
            (Some(FileState::Read(before)), FileState::Read(now)) if test(before, now) => Some(path.as_path()),
            _ => None,
        })
    }

    /// Returns a file that ended with a line break in `earlier`, and no longer does.
    pub fn find_unended(&self, earlier: &Self) -> Option<&Path> {
        self.find(earlier, has_lost_its_end)
    }

    /// Returns a file that has become empty, or is its earlier self up to the middle of a line. No edit leaves that.
    pub fn find_cut_off(&self, earlier: &Self) -> Option<&Path> {
        self.find(earlier, |before, now| match before.strip_prefix(now) {
            Some([next, ..]) => now.is_empty() || has_lost_its_end(before, now) && !b"\r\n".contains(next),
            _ => false,
        })
    }
}

fn has_lost_its_end(before: &[u8], now: &[u8]) -> bool {
    before.ends_with(b"\n") && !now.ends_with(b"\n")
}
