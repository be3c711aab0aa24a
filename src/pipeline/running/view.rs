//! What a camera sees, for someone who is watching. No pixels are kept while nobody is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Camera, Observer};
use crate::camera::Captured;
use crate::vision::Findings;

const WATCHED_FOR: Duration = Duration::from_secs(3);

pub struct View {
    pub captured: Arc<Captured>,
    /// Each model's latest.
    pub findings: Vec<(Arc<str>, Arc<Findings>)>,
}

impl Camera {
    pub(super) fn is_watched(&self) -> bool {
        self.watched_until.lock().is_some_and(|until| Instant::now() < until)
    }
}

impl Observer {
    pub fn camera_index(&self, name: &str) -> Option<usize> {
        self.0.cameras.iter().position(|camera| camera.settings.name == name)
    }

    /// `None` until the camera has given a frame.
    pub fn view(&self, camera: usize) -> Option<View> {
        *self.0.cameras[camera].watched_until.lock() = Some(Instant::now() + WATCHED_FOR);
        let (mut findings, mut frames) = (Vec::new(), Vec::new());
        for model in self.0.models.iter().filter(|model| model.camera == camera && model.on.is_none()) {
            if let Some(latest) = &model.progress.lock().latest {
                findings.push((model.name.clone(), latest.findings.clone()));
                frames.extend(latest.kept.clone().filter(|_| !latest.findings.detections().is_empty()));
            }
        }
        // Boxes fit only the frame that they were found in, so that one is shown if there are any.
        let with_boxes = frames.into_iter().max_by_key(|captured| captured.stamp.number);
        let captured = with_boxes.or_else(|| Some(Arc::new(self.0.submitter.newest_frame(camera)?.detached())))?;
        Some(View { captured, findings })
    }
}
