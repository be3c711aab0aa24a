//! What every open source has in common.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use super::captured::Position;
use super::consumer::NvmmImporter;
use super::gate::Gate;
use super::gstreamer::Pipeline;
use super::source::CameraSettings;
use crate::error::Result;
use crate::util::stop::Stop;
use crate::vision::Frame;

/// The longest that a reader waits, which bounds how long a stop takes.
pub const READ_TIMEOUT: Duration = Duration::from_millis(200);
/// Healthy IP cameras pause for half a second now and then.
pub const DEFAULT_MAX_SILENCE: Duration = Duration::from_secs(5);
/// How long a file's decoder may take over one frame. A hardware decoder's first start can be slow.
pub const FILE_TIMEOUT: Duration = Duration::from_secs(30);

pub enum Read {
    Frame {
        frame: Frame,
        captured_at: Instant,
        position: Option<Position>,
    },
    /// A frame that could not be used, and why.
    Damaged(String),
    /// Nothing came within `READ_TIMEOUT`.
    Nothing,
    /// Nothing is due yet, so this silence is no stall.
    NotDue,
    /// A file that does not loop has given its last frame.
    Ended,
}

impl Read {
    pub fn of(frame: Result<Frame>, captured_at: Instant) -> Self {
        match frame {
            Ok(frame) => Self::Frame { frame, captured_at, position: None },
            Err(error) => Self::Damaged(error.to_string()),
        }
    }

    pub fn at(self, position: Option<Position>) -> Self {
        match self {
            Self::Frame { frame, captured_at, .. } => Self::Frame { frame, captured_at, position },
            other => other,
        }
    }
}

/// An open source. Any error ends it, and the supervisor opens another.
pub trait Reader {
    fn read(&mut self, stop: &Stop) -> Result<Read>;

    /// What was negotiated with the camera, other than the size.
    fn describe(&self) -> Option<String> {
        None
    }

    /// The pipeline that its frames now come out of, if they do.
    fn frame_pipeline(&self) -> Option<&Pipeline> {
        None
    }

    /// A pause between frames that is longer than this means that the camera is lost.
    fn max_silence(&self) -> Duration {
        DEFAULT_MAX_SILENCE
    }
}

/// What one attempt finds out about a camera, for the attempts after it.
#[derive(Default)]
pub struct Quirks {
    /// A Jetson's decoder has been given JPEG frames, and no picture has come of them yet.
    pub hardware_jpeg_on_trial: AtomicBool,
    pub hardware_jpeg_fails: AtomicBool,
    /// An RTSP camera has refused TCP.
    pub needs_udp: AtomicBool,
    /// An HLS playlist has been seen without an end. If it has one later, that is a camera that has stopped.
    pub has_live_playlist: AtomicBool,
}

/// Everything that one attempt needs to open a source.
#[derive(Clone)]
pub struct OpenContext {
    pub settings: CameraSettings,
    pub gate: Arc<Gate>,
    pub quirks: Arc<Quirks>,
    pub nvmm_importer: Option<NvmmImporter>,
    /// How long a camera on the network may take to answer a request.
    pub response_timeout: Duration,
    /// Earlier attempts have delivered this many frames of a file that plays once, so those need no pacing.
    pub frames_to_skip: u64,
}
