//! What telemetry says of a camera.

use std::time::Instant;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CameraState {
    #[default]
    Starting,
    Running,
    Lost,
    /// No model watches it, so it is not opened.
    Unused,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct CameraStatus {
    pub state: CameraState,
    /// Over the last second or so.
    pub fps: f64,
    width: Option<i32>,
    height: Option<i32>,
    pub frames: u64,
    /// Of `frames`, those that no model would have used, which were not converted.
    skipped: u64,
    /// Frames that were damaged, or were lost before they reached us.
    pub dropped: u64,
    pub reconnections: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// When `fps` was last worked out, and `frames` then.
    #[serde(skip)]
    mark: Option<(Instant, u64)>,
}

impl CameraStatus {
    /// Returns the state and the cause that it had before.
    pub(super) fn lose(&mut self, cause: &str) -> (CameraState, Option<String>) {
        (self.fps, self.mark) = (0.0, None);
        (std::mem::replace(&mut self.state, CameraState::Lost), self.error.replace(cause.into()))
    }

    pub(super) fn count_unseen(&mut self, skipped: u64, dropped: u64) {
        self.frames += skipped;
        self.skipped += skipped;
        self.dropped += dropped;
        self.update_rate(skipped);
    }

    /// Returns the state that it had before, and the frame's number.
    pub(super) fn count_frame(&mut self, [width, height]: [i32; 2]) -> (CameraState, u64) {
        self.reconnections += u64::from(self.state == CameraState::Lost && self.width.is_some());
        (self.width, self.height, self.error) = (Some(width), Some(height), None);
        self.frames += 1;
        self.update_rate(1);
        (std::mem::replace(&mut self.state, CameraState::Running), self.frames - 1)
    }

    /// From one arrival to another, so that the figure does not jump with the window's edges.
    fn update_rate(&mut self, arrived: u64) {
        let now = Instant::now();
        let (since, frames_then) = *self.mark.get_or_insert((now, self.frames));
        let elapsed = now.duration_since(since).as_secs_f64();
        if arrived > 0 && elapsed >= 1.0 {
            self.fps = ((self.frames - frames_then) as f64 / elapsed * 100.0).round() / 100.0;
            self.mark = Some((now, self.frames));
        }
    }
}
