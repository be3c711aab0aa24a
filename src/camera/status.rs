//! What telemetry says of a camera.

use std::time::Instant;

use serde::Serialize;

use super::gate::Unseen;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CameraState {
    #[default]
    Starting,
    Running,
    Lost,
    /// A file that does not loop has been played.
    Ended,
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
    pub error: Option<String>,
    /// When `fps` was last worked out, and `frames` then.
    #[serde(skip)]
    mark: Option<(Instant, u64)>,
    /// It has been lost, and has given no frame since, whatever reloads there have been.
    #[serde(skip)]
    is_missed: bool,
}

impl CameraStatus {
    /// For a camera that a reload opens anew or closes. Its counts go on. Returns the state that it had.
    pub fn start_again(&mut self, state: CameraState) -> CameraState {
        (self.fps, self.mark, self.error) = (0.0, None, None);
        std::mem::replace(&mut self.state, state)
    }

    /// Returns the state that it had. The thread of a camera that is no longer used can still have a last word.
    fn enter(&mut self, state: CameraState) -> CameraState {
        if self.state == CameraState::Unused { self.state } else { std::mem::replace(&mut self.state, state) }
    }

    /// Returns the state and the cause that it had before.
    pub(super) fn lose(&mut self, cause: &str) -> (CameraState, Option<String>) {
        (self.fps, self.mark, self.is_missed) = (0.0, None, true);
        (self.enter(CameraState::Lost), self.error.replace(cause.into()))
    }

    /// One that broke off keeps its `error`.
    pub(super) fn end(&mut self) {
        (self.fps, self.mark) = (0.0, None);
        self.enter(CameraState::Ended);
    }

    pub(super) fn count_unseen(&mut self, unseen: &Unseen) {
        self.frames += unseen.skipped;
        self.skipped += unseen.skipped;
        self.dropped += unseen.dropped;
        self.update_rate(unseen.skipped);
    }

    /// Returns whether it is back after a loss, and the frame's number.
    pub(super) fn count_frame(&mut self, [width, height]: [i32; 2]) -> (bool, u64) {
        if self.state == CameraState::Lost && self.width.is_some() {
            self.reconnections += 1;
        }
        (self.width, self.height, self.error) = (Some(width), Some(height), None);
        self.frames += 1;
        self.update_rate(1);
        self.enter(CameraState::Running);
        (std::mem::take(&mut self.is_missed), self.frames - 1)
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
