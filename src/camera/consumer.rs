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
    /// No frame will follow. A file that broke off is reported as lost first.
    Ended,
}

pub trait Consumer: Send + Sync {
    /// Whether any model would use a frame that arrives now. If not, that frame is skipped.
    fn wants_frame(&self) -> bool;
    /// Returns once every model has taken the last frame, or on a stop.
    fn wait_until_taken(&self);
    /// Asked each time that the camera is opened. With `None`, all frames come through RAM.
    fn nvmm_importer(&self) -> Option<NvmmImporter> {
        None
    }
    fn deliver(&self, captured: Captured);
    fn health(&self, change: CameraHealth);
}
