//! Gives a live camera's frames to its health watch, and asks for frames while the models take too few.

use std::time::{Duration, Instant};

use super::captured::Captured;
use super::source::{CameraSettings, Source};
use crate::vision::{HealthWatch, Impairment, Rotation};

/// A frame whose shape differs by more than this share is of another part of the sensor, and so of another view.
const MAX_CHANGE_OF_SHAPE: f32 = 0.03;

/// This outlasts the camera's thread, so that a reload which reopens the camera forgets nothing about its view.
pub struct HealthCheck {
    subject: Subject,
    watch: HealthWatch,
    /// Files over HTTP are checked only if the user has asked for that.
    checks_files: bool,
    /// The frames' width, divided by their height.
    shape: Option<f32>,
    started: Instant,
    /// This is `None` until a frame has been checked.
    next_frame_due: Option<Instant>,
}

/// The settings that decide what the watch sees, and what it looks for.
#[derive(PartialEq)]
struct Subject {
    source: Source,
    rotation: Option<Rotation>,
    causes: Vec<Impairment>,
}

impl HealthCheck {
    /// Goes on with the `earlier` check if that is of the same view. `reported` is the impairment that was last
    /// published. Returns `None` for a camera that is not checked.
    pub fn resume(earlier: Option<Self>, settings: &CameraSettings, reported: Option<Impairment>) -> Option<Self> {
        let subject =
            Subject { source: settings.source.clone(), rotation: settings.rotation, causes: settings.watched_causes() };
        if subject.causes.is_empty() {
            return None;
        }
        let checks_files = settings.health.is_some();
        if let Some(mut earlier) = earlier.filter(|earlier| earlier.subject == subject) {
            earlier.interrupt();
            return Some(Self { checks_files, ..earlier });
        }
        let watch = HealthWatch::new(&subject.causes, reported);
        Some(Self { subject, watch, checks_files, shape: None, started: Instant::now(), next_frame_due: None })
    }

    pub fn impairment(&self) -> Option<Impairment> {
        self.watch.impairment()
    }

    /// Returns whether the frame that is arriving is needed, even if no model would use it.
    pub fn claim_frame(&mut self, now: Instant) -> bool {
        let is_due = self.next_frame_due.is_some_and(|due| due <= now);
        if is_due {
            // Further frames may arrive before this one has been converted.
            self.next_frame_due = Some(now + Duration::from_secs_f64(HealthWatch::INTERVAL));
        }
        is_due
    }

    /// Call this when the camera is lost.
    pub fn interrupt(&mut self) {
        self.watch.interrupt();
    }

    /// Marks the frame if it may not show the scene.
    pub fn check(&mut self, captured: &mut Captured, now: Instant) {
        if captured.stamp.position.is_some() && !self.checks_files {
            if self.watch.impairment().is_some() {
                self.watch = HealthWatch::new(&self.subject.causes, None);
            }
            self.next_frame_due = None;
            return;
        }
        let Some(thumbnail) = &captured.thumbnail else { return };
        let [width, height] = captured.stamp.size;
        let shape = width as f32 / height as f32;
        if self.shape.replace(shape).is_some_and(|before| (shape / before - 1.0).abs() > MAX_CHANGE_OF_SHAPE) {
            self.watch = HealthWatch::new(&self.subject.causes, self.watch.impairment());
        }
        self.watch.update(thumbnail, now.duration_since(self.started).as_secs_f64());
        self.next_frame_due = Some(now + Duration::from_secs_f64(HealthWatch::INTERVAL));
        captured.stamp.is_in_doubt = self.watch.is_in_doubt();
    }
}
