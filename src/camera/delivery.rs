//! The last step for every kind of camera. It counts each frame and hands it to the consumer, and it reports
//! when the camera is lost, is back or has ended.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::captured::{Captured, Stamp, Timing};
use super::consumer::{CameraHealth, Consumer};
use super::gate::Gate;
use super::source::CameraSettings;
use super::status::CameraStatus;
use crate::util::heap::give_back_free_memory;
use crate::vision::Frame;

/// After frames have become smaller, decoders and models let go of the large ones within this time.
const TRIM_DELAY: Duration = Duration::from_secs(2);
/// Frames that shrink by fewer pixels than this leave too little memory free to be worth giving back.
const MIN_PIXELS_TO_TRIM: i64 = 500_000;

pub struct Delivery<'a> {
    settings: &'a CameraSettings,
    status: &'a Mutex<CameraStatus>,
    consumer: &'a dyn Consumer,
    /// When to give back the memory that larger frames have left free.
    trim_at: Option<Instant>,
}

impl<'a> Delivery<'a> {
    pub fn new(settings: &'a CameraSettings, status: &'a Mutex<CameraStatus>, consumer: &'a dyn Consumer) -> Self {
        Self { settings, status, consumer, trim_at: None }
    }

    /// With `realtime = false`, waits until every model has taken the last frame.
    pub fn wait_until_taken(&self) {
        if self.settings.on_demand {
            self.consumer.wait_until_taken();
        }
    }

    /// Returns the size of the frame as it was delivered, after any rotation.
    pub fn deliver(&mut self, frame: Frame, timing: Timing, gate: &Gate) -> [i32; 2] {
        let frame = frame.rotated(self.settings.rotation.unwrap_or_default());
        let size = frame.size();
        let counted = self.status.lock().count_frame(size);
        if counted.is_back {
            self.consumer.health(CameraHealth::Back);
        }
        if counted.previous_size.is_some_and(|previous| pixels(previous) - pixels(size) >= MIN_PIXELS_TO_TRIM) {
            self.trim_at = Some(Instant::now() + TRIM_DELAY);
        }
        gate.mark_delivered();
        let Timing { at, time, position } = timing;
        let stamp = Stamp { number: counted.number, size, at, time, position, is_in_doubt: false };
        self.consumer.deliver(Captured { stamp, frame, thumbnail: None });
        size
    }

    /// Counts the frames that were skipped or dropped before they got here. Returns whether any were skipped.
    pub fn count_undelivered(&self, gate: &Gate) -> bool {
        let undelivered = gate.take_undelivered();
        self.status.lock().count_undelivered(&undelivered);
        undelivered.skipped > 0
    }

    /// The camera's thread calls this several times a second, whether or not frames come.
    pub fn trim_if_due(&mut self) {
        if self.trim_at.is_some_and(|due| due <= Instant::now()) {
            self.trim_at = None;
            give_back_free_memory();
        }
    }

    /// `log_suffix` follows the cause in the log only.
    pub fn report_loss(&self, cause: &str, log_suffix: &str) {
        // A loss discards the frame that waits for the models.
        self.wait_until_taken();
        let loss = self.status.lock().lose(cause);
        if loss.is_new {
            self.consumer.health(CameraHealth::Lost(cause.into()));
        }
        // A camera can be away for weeks, and the log is on flash.
        if loss.has_new_cause {
            tracing::warn!("camera {}: {}{log_suffix}", self.settings.name, cause.trim_end_matches('.'));
        }
    }

    /// Returns once the consumer has finished all the work that the file's frames have caused.
    pub fn report_end(&self) {
        self.wait_until_taken();
        tracing::info!("camera {} has ended", self.settings.name);
        self.consumer.health(CameraHealth::Ended);
    }
}

fn pixels([width, height]: [i32; 2]) -> i64 {
    i64::from(width) * i64::from(height)
}
