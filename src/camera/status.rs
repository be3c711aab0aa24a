//! What telemetry says of a camera.

use std::time::Instant;

use serde::Serialize;

use super::gate::UndeliveredFrames;
use crate::vision::Impairment;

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
    /// Why its frames do not show the scene. This stays as it is while the camera is lost.
    pub impaired: Option<Impairment>,
    /// The rate is measured over about the last second.
    pub fps: f64,
    width: Option<i32>,
    height: Option<i32>,
    pub frames: u64,
    /// Counts those of `frames` that no model would have used, and that were therefore not converted.
    skipped: u64,
    /// Frames that were damaged, or were lost before they reached us.
    pub dropped: u64,
    pub reconnections: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The start of the time over which the next `fps` is measured.
    #[serde(skip)]
    rate_window: Option<RateWindow>,
    /// The camera has been lost, and has given no frame since. Unlike `state`, this lasts through reloads.
    #[serde(skip)]
    has_open_loss: bool,
}

#[derive(Clone, Copy, Debug)]
struct RateWindow {
    start: Instant,
    frames_at_start: u64,
}

pub(super) struct CountedFrame {
    pub number: u64,
    /// This is the first frame after a loss.
    pub is_back: bool,
    pub previous_size: Option<[i32; 2]>,
}

pub(super) struct Loss {
    /// The camera was not lost already.
    pub is_new: bool,
    pub has_new_cause: bool,
}

impl CameraStatus {
    pub fn shows_scene(&self) -> bool {
        self.state == CameraState::Running && self.impaired.is_none()
    }

    /// A reload calls this for a camera that it reopens or closes. The counts go on. Returns the previous state.
    pub fn start_again(&mut self, state: CameraState) -> CameraState {
        self.reset_rate();
        self.error = None;
        if state == CameraState::Unused {
            self.impaired = None;
        }
        std::mem::replace(&mut self.state, state)
    }

    /// An unused camera stays unused, although its thread may still report something while it stops.
    fn enter(&mut self, state: CameraState) {
        if self.state != CameraState::Unused {
            self.state = state;
        }
    }

    pub(super) fn lose(&mut self, cause: &str) -> Loss {
        let loss =
            Loss { is_new: self.state != CameraState::Lost, has_new_cause: self.error.as_deref() != Some(cause) };
        self.reset_rate();
        self.has_open_loss = true;
        self.error = Some(cause.into());
        self.enter(CameraState::Lost);
        loss
    }

    /// A file that broke off keeps its `error`.
    pub(super) fn end(&mut self) {
        self.reset_rate();
        self.enter(CameraState::Ended);
    }

    pub(super) fn count_undelivered(&mut self, undelivered: &UndeliveredFrames) {
        self.frames += undelivered.skipped;
        self.skipped += undelivered.skipped;
        self.dropped += undelivered.dropped;
        self.update_rate(undelivered.skipped);
    }

    pub(super) fn count_frame(&mut self, [width, height]: [i32; 2]) -> CountedFrame {
        let previous_size = self.width.zip(self.height).map(<[i32; 2]>::from);
        let counted = CountedFrame { number: self.frames, is_back: self.has_open_loss, previous_size };
        if self.state == CameraState::Lost && previous_size.is_some() {
            self.reconnections += 1;
        }
        self.width = Some(width);
        self.height = Some(height);
        self.error = None;
        self.has_open_loss = false;
        self.frames += 1;
        self.update_rate(1);
        self.enter(CameraState::Running);
        counted
    }

    fn reset_rate(&mut self) {
        self.fps = 0.0;
        self.rate_window = None;
    }

    /// A window ends only when a frame arrives, so that the rate does not jump with where its edges fall.
    fn update_rate(&mut self, arrived: u64) {
        let next_window = RateWindow { start: Instant::now(), frames_at_start: self.frames };
        let window = *self.rate_window.get_or_insert(next_window);
        let elapsed = next_window.start.duration_since(window.start).as_secs_f64();
        if arrived > 0 && elapsed >= 1.0 {
            self.fps = ((self.frames - window.frames_at_start) as f64 / elapsed * 100.0).round() / 100.0;
            self.rate_window = Some(next_window);
        }
    }
}
