//! Sources of frames, and the supervisor that keeps each one running.

mod address;
mod gate;
mod gstreamer;
mod mailbox;
mod mjpeg;
mod pacing;
mod picture;
mod pool;
mod source;
mod status;
mod stills;
mod supervisor;
mod v4l2;

use std::time::{Duration, Instant};

pub use address::Address;
pub use mailbox::{Captured, Mailbox, Stamp};
pub use picture::read_picture;
pub use source::{CameraSettings, Mode, Source};
pub use status::{CameraState, CameraStatus};
pub use stills::test_pattern;
pub use supervisor::{CameraHealth, Consumer, supervise};
pub use v4l2::{Found, Offer, find_cameras};

use crate::error::Result;
use crate::stop::Stop;
use crate::vision::Frame;

/// The longest that a reader waits, which bounds how long a stop takes.
const READ_PATIENCE: Duration = Duration::from_millis(200);

enum Read {
    Frame(Frame, Instant),
    /// A frame that could not be used, and why.
    Damaged(String),
    /// Nothing came within `READ_PATIENCE`.
    Nothing,
    /// Nothing is due yet, so this silence is no stall.
    Early,
}

impl Read {
    fn of(frame: Result<Frame>, at: Instant) -> Self {
        frame.map_or_else(|error| Self::Damaged(error.to_string()), |frame| Self::Frame(frame, at))
    }
}

pub fn has_argus() -> bool {
    has_element("nvarguscamerasrc")
}

pub fn has_element(name: &str) -> bool {
    gstreamer::is_installed(name)
}

/// An open source. Any error ends it, and the supervisor opens another.
trait Reader {
    fn read(&mut self, stop: &Stop) -> Result<Read>;

    /// What was negotiated with the camera, other than the size.
    fn describe(&self) -> Option<String> {
        None
    }
}
