//! `--watch`: notices when the configuration, or a file that it names, has changed and is whole.
//!
//! The files are looked at again and again through their names. A mounted ConfigMap changes by a swap of a symbolic
//! link far from those names, and a network file system sends no events at all.

mod snapshot;
#[cfg(test)]
mod tests;
mod writers;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::config::FileNoter;
use crate::error::{Result, refuse};
use snapshot::Snapshot;
use writers::Writers;

pub const INTERVAL: Duration = Duration::from_millis(500);
/// A change is applied once no file has changed for this long, so that several files can arrive as one change.
const QUIET_TIME: Duration = Duration::from_secs(2);
/// A file that has lost its last line break is more likely to be unfinished.
const QUIET_TIME_FOR_UNENDED: Duration = Duration::from_secs(10);
/// Exporters put a model's weights beside it under these endings. They may arrive after a load has failed for lack
/// of them.
const WEIGHTS_ENDINGS: [&str; 2] = ["onnx.data", "onnx_data"];

pub struct Watch {
    /// The files as the running configuration has read them.
    in_effect: Snapshot,
    /// The files as the last load has read them, whether or not that could be applied.
    loaded: Snapshot,
    /// The files at the last look, and since when they have been so.
    seen: Snapshot,
    seen_since: Instant,
    writers: Option<Writers>,
    /// This file has changed, and its writer still has it open.
    awaited: Option<PathBuf>,
}

/// Runs `load`, and returns the files as they were just before it read them.
fn load_noting<T>(load: impl FnOnce(FileNoter) -> T) -> (T, Snapshot) {
    let snapshot = RefCell::new(Snapshot::default());
    let outcome = load(&|path: &Path| {
        let mut snapshot = snapshot.borrow_mut();
        snapshot.add(path);
        if path.extension().is_some_and(|extension| extension == "onnx") {
            WEIGHTS_ENDINGS.iter().for_each(|ending| snapshot.add(&path.with_extension(ending)));
        }
    });
    (outcome, snapshot.into_inner())
}

impl Watch {
    pub fn new() -> Self {
        let writers = Writers::new().inspect_err(|error| {
            tracing::warn!(
                "--watch cannot tell whether a file is still being written ({error}). Raise \
                 fs.inotify.max_user_instances, or replace files only by renaming"
            );
        });
        Self {
            in_effect: Snapshot::default(),
            loaded: Snapshot::default(),
            seen: Snapshot::default(),
            seen_since: Instant::now(),
            writers: writers.ok(),
            awaited: None,
        }
    }

    /// Loads the files as they are, as for the start or a signal.
    pub fn load<T>(&mut self, load: impl FnOnce(FileNoter) -> Result<T>) -> Result<T> {
        let (outcome, snapshot) = load_noting(load);
        self.loaded = snapshot.clone();
        self.seen = snapshot;
        // The first look sets the watches up, without which a write would go unnoticed.
        self.look_for_writer();
        outcome
    }

    /// Call this after each `INTERVAL`. Returns `None` unless there is a change to apply or to refuse.
    pub fn load_if_changed<T>(&mut self, now: Instant, load: impl FnOnce(FileNoter) -> Result<T>) -> Option<Result<T>> {
        if !self.has_settled_on_a_change(now) {
            return None;
        }
        let (outcome, snapshot) = load_noting(load);
        // A file that is named for the first time may be on its way too.
        if !snapshot.changed_since(&self.seen).is_empty() {
            snapshot.paths().for_each(|path| self.seen.add(path));
            self.seen_since = now;
            return None;
        }
        let outcome = self.check_whole(&snapshot).and(outcome);
        // A load that fails may not have come to all the files, so those are watched until one succeeds.
        if outcome.is_ok() {
            self.seen = snapshot;
        }
        self.loaded = self.seen.clone();
        Some(outcome)
    }

    /// Describes a change that has been noticed, and has not been loaded yet.
    pub fn pending_change(&self) -> Option<String> {
        match &self.awaited {
            Some(path) => Some(format!("{} is being written, and has not been closed", path.display())),
            None if self.seen != self.loaded => Some("a file has just changed".into()),
            None => None,
        }
    }

    /// What was last loaded is in effect.
    pub fn note_applied(&mut self) {
        self.in_effect = self.loaded.clone();
    }

    /// Adds files that the configuration does not name itself.
    pub fn add(&mut self, paths: &[PathBuf]) {
        for path in paths {
            self.loaded.add(path);
            self.seen.add(path);
        }
    }

    fn has_settled_on_a_change(&mut self, now: Instant) -> bool {
        let current = self.seen.taken_again();
        let has_just_changed = current != self.seen;
        self.seen = current;
        self.look_for_writer();
        if has_just_changed || self.awaited.is_some() {
            self.seen_since = now;
        }
        let quiet_time = if self.seen.has_unended_file(&self.in_effect) { QUIET_TIME_FOR_UNENDED } else { QUIET_TIME };
        self.seen != self.loaded && now >= self.seen_since + quiet_time
    }

    /// A file whose content is as it was loaded holds nothing up. Setting its time counts as a write with no close.
    fn look_for_writer(&mut self) {
        let Some(writers) = &mut self.writers else { return };
        let changed = self.seen.changed_since(&self.loaded);
        let awaited = writers.unfinished(self.seen.paths()).into_iter().find(|path| changed.contains(path)).cloned();
        if let Some(path) = &awaited
            && awaited != self.awaited
        {
            tracing::info!("{} is being written. It is applied once its writer has closed it", path.display());
        }
        self.awaited = awaited;
    }

    fn check_whole(&self, snapshot: &Snapshot) -> Result<()> {
        if let Some(path) = snapshot.find_cut_off(&self.in_effect) {
            refuse!(
                "{} is empty, or ends in the middle of a line, so it seems to be half written. If it is whole, end \
                 it with a line break",
                path.display()
            );
        }
        Ok(())
    }
}
