//! How soon a camera may make the process exit. A new process takes the healthy cameras down for a
//! while too, so each exit that did not help for long doubles the wait before the next.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::source::CameraSettings;
use crate::util::state_folder::StateFile;

const FIRST_BACKOFF: Duration = Duration::from_secs(10 * 60);
const MAX_BACKOFF: Duration = Duration::from_secs(24 * 3600);
/// A camera that has worked for this long may have the next exit at once again.
pub const RESET_AFTER: Duration = Duration::from_secs(30 * 60);

/// This holds no time, since a board with no battery forgets the time.
#[derive(Serialize, Deserialize)]
struct RestartsFile {
    version: u32,
    exits: u32,
}

pub struct Restarts {
    /// `None` where there is no state folder, and so no service that would start it again.
    file: Option<Arc<StateFile>>,
    exits: u32,
    since: Instant,
}

impl Restarts {
    pub fn of(settings: &CameraSettings) -> Self {
        let file =
            settings.state_folder.as_ref().map(|folder| folder.file(&format!("restarts/{}.json", settings.name)));
        let exits = match file.as_ref().map(|file| file.read()) {
            // Even a damaged file shows that there has been an exit.
            Some(Ok(Some(bytes))) => serde_json::from_slice::<RestartsFile>(&bytes).map_or(1, |record| record.exits),
            _ => 0,
        };
        Self { file, exits, since: Instant::now() }
    }

    /// Returns how long the camera must have been supervised before it may cause an exit. Unless an exit
    /// `is_likely_to_help`, not even the first comes at once.
    pub fn backoff(&self, is_likely_to_help: bool) -> Duration {
        match self.exits {
            0 if is_likely_to_help => Duration::ZERO,
            0 => FIRST_BACKOFF,
            exits => FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(exits - 1)).min(MAX_BACKOFF),
        }
    }

    /// Returns whether the process may exit now, and if so records the exit.
    pub fn try_record_exit(&mut self, is_likely_to_help: bool) -> bool {
        if self.since.elapsed() < self.backoff(is_likely_to_help) {
            return false;
        }
        let Some(file) = &self.file else { return true };
        let record = serde_json::json!(RestartsFile { version: 1, exits: self.exits.saturating_add(1) });
        let written = file.write(record.to_string().into());
        // On a full disk the next process could not know of this exit, so this one does the waiting.
        if written.is_err() && self.exits == 0 {
            self.exits = 1;
            return false;
        }
        true
    }

    pub fn reset(&mut self) {
        if self.exits > 0 {
            self.exits = 0;
            if let Some(file) = &self.file {
                // The file reports an error itself, and is removed later.
                file.remove().ok();
            }
        }
    }
}

/// Tells one run of a daemon from the next, by the socket that each makes anew.
#[derive(PartialEq)]
pub struct DaemonRun {
    inode: u64,
    modified: SystemTime,
}

impl DaemonRun {
    pub fn behind(socket: &Path) -> Option<Self> {
        let socket = socket.metadata().ok()?;
        Some(Self { inode: socket.ino(), modified: socket.modified().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::camera::source::Source;
    use crate::util::state_folder::StateFolder;

    fn camera_with_state_in(folder: &Path) -> CameraSettings {
        let state_folder = Some(StateFolder::lock(folder).unwrap());
        CameraSettings { state_folder, ..CameraSettings::new("yard", Source::Csi(0)) }
    }

    #[test]
    fn each_exit_doubles_the_wait_for_the_next_until_the_camera_has_worked() {
        let folder = tempfile::tempdir().unwrap();
        let settings = camera_with_state_in(folder.path());
        assert!(!Restarts::of(&settings).try_record_exit(false));
        assert!(Restarts::of(&settings).try_record_exit(true));
        assert!(!Restarts::of(&settings).try_record_exit(true));

        let minutes = |exits| Restarts { exits, ..Restarts::of(&settings) }.backoff(true).as_secs() / 60;
        assert_eq!([1, 2, 3, 9, u32::MAX].map(minutes), [10, 20, 40, 1440, 1440]);
        Restarts::of(&settings).reset();
        assert!(Restarts::of(&settings).try_record_exit(true));
    }

    #[test]
    fn an_exit_that_cannot_be_noted_waits() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("restarts"), "").unwrap();
        let settings = camera_with_state_in(folder.path());
        let mut restarts = Restarts::of(&settings);
        assert!(!restarts.try_record_exit(true) && !restarts.try_record_exit(true));
    }
}
