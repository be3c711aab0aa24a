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

    /// Returns the files that are otherwise in `earlier`, or are not in it.
    pub fn changed_since(&self, earlier: &Self) -> Vec<&PathBuf> {
        self.0.iter().filter(|(path, state)| earlier.0.get(*path) != Some(state)).map(|(path, _)| path).collect()
    }

    fn content(&self, path: &Path) -> Option<&[u8]> {
        if let Some(FileState::Read(content)) = self.0.get(path) { Some(content) } else { None }
    }

    /// Returns whether some file lacks a last line break that it had in `earlier`, or that a new configuration file
    /// would usually have.
    pub fn has_unended_file(&self, earlier: &Self) -> bool {
        self.paths().any(|path| match (earlier.content(path), self.content(path)) {
            (Some(before), Some(now)) => has_lost_its_end(before, now),
            (None, Some(now)) => path.extension().is_some_and(|ending| ending == "toml") && !now.ends_with(b"\n"),
            _ => false,
        })
    }

    pub fn find_cut_off(&self, earlier: &Self) -> Option<&PathBuf> {
        self.paths().find(|path| {
            earlier.content(path).zip(self.content(path)).is_some_and(|(before, now)| is_cut_off(before, now))
        })
    }
}

fn has_lost_its_end(before: &[u8], now: &[u8]) -> bool {
    before.ends_with(b"\n") && !now.ends_with(b"\n")
}

/// An edit may leave the last line break out too, but seldom together with lines, or with the end of the last line.
fn is_cut_off(before: &[u8], now: &[u8]) -> bool {
    if now.is_empty() {
        return !before.is_empty();
    }
    // A small model may happen to end with the byte of a line break, and has no lines.
    let (Ok(text_before), Ok(text_now)) = (str::from_utf8(before), str::from_utf8(now)) else { return false };
    let has_fewer_lines = text_now.lines().count() < text_before.lines().count();
    let ends_within_last_line = text_before.strip_prefix(text_now).is_some_and(|rest| !rest.trim().is_empty());
    has_lost_its_end(before, now) && (has_fewer_lines || ends_within_last_line)
}
