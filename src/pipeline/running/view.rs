//! What a camera sees, for someone who is watching. No pixels are kept while nobody is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::figures::Latest;
use super::observer::StatusReader;
use crate::camera::{CameraState, Captured};
use crate::schedule::CameraId;
use crate::vision::Findings;

/// A camera whose models are slow or paused converts a frame only once somebody asks, and a model
/// keeps its frames only from then on.
const FRAME_TIMEOUT: Duration = Duration::from_secs(1);
/// Of frames that are this close in time, the one with the most boxes is shown, so that the view
/// does not flicker between models.
const ABOUT_AS_NEW: Duration = Duration::from_millis(500);

pub struct View {
    pub captured: Arc<Captured>,
    /// By model: the boxes that were found in this very frame, and the latest of what has no place in it.
    pub findings: Vec<(String, Arc<Findings>)>,
    /// The models that can find boxes on this camera.
    pub detectors: Vec<String>,
}

impl StatusReader {
    pub fn camera_id(&self, name: &str) -> Option<CameraId> {
        self.around.roster.get().deployment.camera_named(name).map(|camera| camera.id)
    }

    pub fn is_camera_running(&self, camera: CameraId) -> bool {
        self.around.roster.get().cameras.get(&camera).is_some_and(|it| it.status.lock().state == CameraState::Running)
    }

    /// `None` unless the camera is giving frames now. It may wait a moment for one. With `model`,
    /// it is the last frame in which that one found boxes.
    pub fn view(&self, camera: CameraId, model: Option<&str>) -> Option<View> {
        let (submitter, roster) = (&self.around.submitter, self.around.roster.get());
        let board = roster.cameras.get(&camera)?;
        let deadline = Instant::now() + if board.is_watched() { Duration::ZERO } else { FRAME_TIMEOUT };
        board.watch();
        // Telling it the time makes it let go of frames that have expired.
        submitter.tell(|_, _| ());
        submitter.wait_until(FRAME_TIMEOUT, |dispatcher| dispatcher.newest_frame(camera).is_some());
        let newest = submitter.read(|dispatcher| dispatcher.newest_frame(camera).cloned())?;

        let mut models: Vec<_> = roster.deployment.models.iter().collect();
        models.retain(|it| it.spec.on.is_none() && roster.deployment.cameras_of(it).any(|own| own.id == camera));
        let read_latest = || -> Vec<(String, Latest)> {
            let latest_of = |id| roster.models[id].cameras.lock().get(&camera)?.latest.clone();
            models.iter().filter_map(|it| Some((it.spec.name.clone(), latest_of(&it.id)?))).collect()
        };
        let mut latest = read_latest();
        while Instant::now() < deadline && latest.iter().any(|(_, it)| it.has_boxes() && it.pixels.is_none()) {
            std::thread::sleep(Duration::from_millis(20));
            latest = read_latest();
        }

        let offered = latest.iter().filter(|(name, _)| model.is_none_or(|model| model == name));
        let captured = best_frame(offered.map(|(_, it)| it).collect()).unwrap_or_else(|| Arc::new(newest.detached()));
        latest.retain(|(_, it)| !it.has_boxes() || it.stamp.number == captured.stamp.number);
        let detectors =
            models.iter().filter(|it| it.interpretation.as_ref().is_some_and(|it| it.decoder.finds_boxes()));
        Some(View {
            captured,
            findings: latest.into_iter().map(|(name, it)| (name, it.findings)).collect(),
            detectors: detectors.map(|it| it.spec.name.clone()).collect(),
        })
    }
}

impl Latest {
    fn has_boxes(&self) -> bool {
        !self.findings.detections().is_empty()
    }
}

/// Boxes fit only the frame that they were found in, so such a frame is shown if there is any.
fn best_frame(mut results: Vec<&Latest>) -> Option<Arc<Captured>> {
    results.retain(|it| it.has_boxes() && it.pixels.is_some());
    let newest = results.iter().map(|it| it.stamp.at).max()?;
    results.retain(|it| newest - it.stamp.at < ABOUT_AS_NEW);
    results.iter().max_by_key(|it| (it.findings.detections().len(), it.stamp.number))?.pixels.clone()
}
