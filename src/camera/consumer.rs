//! Where a camera's frames go.

use std::sync::Arc;

use super::captured::Captured;
use crate::error::Result;
use crate::vision::Frame;

/// Makes a frame of a sample in a Jetson's NVMM memory, without bringing its pixels to RAM.
pub type NvmmImporter = Arc<dyn Fn(&gstreamer::Sample) -> Result<Frame> + Send + Sync>;

pub enum CameraHealth {
    Lost(String),
    Back,
    /// No frame will follow. A file that broke off is reported as lost first. The camera's state becomes `Ended` only
    /// once the consumer has returned from this, so the consumer can wait here for the file's last results.
    Ended,
}

pub trait Consumer: Send + Sync {
    /// Returns whether any model would use a frame that arrives now. If not, that frame is skipped.
    fn wants_frame(&self) -> bool;
    /// Returns once every model has taken the last frame, or on a stop. No timeout of the camera runs meanwhile.
    fn wait_until_taken(&self);
    /// This is asked each time that the camera is opened. With `None`, all frames come through RAM.
    fn nvmm_importer(&self) -> Option<NvmmImporter> {
        None
    }
    fn deliver(&self, captured: Captured);
    fn health(&self, change: CameraHealth);
}
