//! Sources of frames, and the supervisor that keeps each one running.

mod gstreamer;
mod mailbox;
mod pacing;
mod picture;
mod source;
mod stills;
mod supervisor;

use std::time::{Duration, Instant};

pub use mailbox::{Captured, Mailbox};
pub use picture::read_picture;
pub use source::{CameraSettings, Mode, Source};
pub use stills::test_pattern;
pub use supervisor::{CameraHealth, CameraStatus, Consumer, supervise};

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

/// An open source. Any error ends it, and the supervisor opens another.
trait Reader {
    fn read(&mut self, stop: &Stop) -> Result<Read>;
}
