//! Whether there is anything left to watch, where the cameras are files that do not loop.

use super::observer::StatusReader;
use crate::camera::CameraState;
use crate::error::{Error, Result};

impl StatusReader {
    /// `None` until every camera that is used has ended. An error if one of them broke off.
    pub fn end_of_cameras(&self) -> Option<Result<()>> {
        let roster = self.around.roster.get();
        let mut outcome = None;
        for camera in &roster.deployment.cameras {
            let status = roster.cameras[&camera.id].status.lock();
            match (status.state, &status.error) {
                (CameraState::Unused, _) => {}
                (CameraState::Ended, None) => outcome = outcome.or(Some(Ok(()))),
                (CameraState::Ended, Some(cause)) => {
                    // After a failure the service would start again, and count the file's first part once more.
                    outcome = Some(Err(Error::refusal(format!("camera {} broke off: {cause}", camera.settings.name))));
                }
                _ => return None,
            }
        }
        outcome
    }
}
