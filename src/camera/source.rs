//! What a camera is set to.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;

use super::address::Address;
use super::picture::FileKind;
use crate::util::state_folder::StateFolder;
use crate::vision::{Impairment, Rotation};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    V4l2(PathBuf),
    Csi(u8),
    Rtsp(Address),
    /// MJPEG, one picture for each request, HLS, a container such as FLV, or a file.
    Http(Address),
    /// A container over RTMP, SRT, TCP or UDP.
    Stream(Address),
    Pipeline(String),
    /// A FIFO into which another program writes a video.
    Pipe(PathBuf),
    Video(PathBuf),
    Picture(PathBuf),
    /// An animated GIF, PNG or WebP, or a TIFF with several pages.
    Sequence(PathBuf),
    Folder(PathBuf),
    Test,
    /// Another program hands in the frames, through the library or over HTTP.
    Pushed,
}

impl Source {
    /// Tells the kind of source from what an existing path holds.
    pub fn of_path(path: PathBuf) -> Self {
        if path.is_dir() {
            Self::Folder(path)
        } else if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
            Self::Pipe(path)
        } else {
            match FileKind::of_file(&path) {
                FileKind::Picture => Self::Picture(path),
                FileKind::Sequence => Self::Sequence(path),
                FileKind::Other => Self::Video(path),
            }
        }
    }

    /// A live source sends at its own pace, and can be absent.
    pub fn is_live(&self) -> bool {
        !matches!(self, Self::Video(_) | Self::Picture(_) | Self::Sequence(_) | Self::Folder(_) | Self::Test)
    }

    /// A device or a pipe has only one reader, and a pipeline may be of either.
    pub fn has_one_reader(&self) -> bool {
        !matches!(
            self,
            Self::Test
                | Self::Picture(_)
                | Self::Video(_)
                | Self::Rtsp(_)
                | Self::Http(_)
                | Self::Folder(_)
                | Self::Sequence(_)
        )
    }

    /// A file ends unless it is told to loop, also one that comes over HTTP. One picture stands for a scene that does
    /// not change.
    /// Returns whether its frames may be separate pictures, which have nothing to do with each other.
    pub fn may_be_still_pictures(&self) -> bool {
        matches!(self, Self::Folder(_) | Self::Sequence(_) | Self::Pushed)
    }

    pub fn loops_by_default(&self) -> bool {
        !matches!(self, Self::Video(_) | Self::Sequence(_) | Self::Folder(_) | Self::Http(_))
    }

    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::Rtsp(address) | Self::Http(address) | Self::Stream(address) => Some(address),
            _ => None,
        }
    }

    pub(super) fn uses_argus(&self) -> bool {
        match self {
            Self::Csi(_) => true,
            Self::Pipeline(description) => description.contains("nvarguscamerasrc"),
            _ => false,
        }
    }
}

/// Never shows a secret.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::V4l2(path)
            | Self::Pipe(path)
            | Self::Video(path)
            | Self::Picture(path)
            | Self::Sequence(path)
            | Self::Folder(path) => path.display().fmt(f),
            Self::Csi(sensor) => write!(f, "csi://{sensor}"),
            Self::Rtsp(address) | Self::Http(address) | Self::Stream(address) => address.fmt(f),
            Self::Pipeline(_) => f.write_str("its gst:// pipeline"),
            Self::Test => f.write_str("test://"),
            Self::Pushed => f.write_str("push://"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    Udp,
}

/// Which certificates a camera may show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    System,
    /// Only certificates that are signed by an authority in this PEM file are accepted.
    Authorities(PathBuf),
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CameraSettings {
    pub name: String,
    pub source: Source,
    pub fps: Option<f64>,
    pub size: Option<[usize; 2]>,
    /// `None` turns a video as its own metadata say.
    pub rotation: Option<Rotation>,
    /// A V4L2 camera must use this pixel format.
    pub format: Option<[u8; 4]>,
    /// With `None`, an RTSP camera uses TCP unless it refuses that.
    pub transport: Option<Transport>,
    pub trust: Trust,
    /// `false` is the user's promise that lets a Jetson's decoder give each frame at once.
    pub may_have_b_frames: bool,
    /// A file gives its next frame when every model has taken the last, instead of at its rate.
    pub on_demand: bool,
    /// A file starts again at its end. A live stream is reopened whatever this says.
    pub loops: bool,
    /// The impairments to watch for. `None` leaves that to the kind of source.
    pub health: Option<Vec<Impairment>>,
    /// The exits that this camera has caused are recorded here, so that it cannot cause them in a loop.
    pub state_folder: Option<StateFolder>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VideoMode {
    pub size: [usize; 2],
    pub fps: f64,
}

impl Default for VideoMode {
    fn default() -> Self {
        Self { size: [1280, 720], fps: 30.0 }
    }
}

impl CameraSettings {
    pub fn new(name: &str, source: Source) -> Self {
        Self {
            name: name.into(),
            loops: source.loops_by_default(),
            source,
            fps: None,
            size: None,
            rotation: None,
            format: None,
            transport: None,
            trust: Trust::System,
            may_have_b_frames: true,
            on_demand: false,
            health: None,
            state_folder: None,
        }
    }

    /// A file on this machine that does not loop is opened only once, since it would fail in the same way again.
    pub(super) fn has_one_attempt(&self) -> bool {
        !self.loops && !self.source.is_live()
    }

    /// Unless the user says otherwise, live cameras are watched for every impairment, and files and test patterns for none.
    pub fn watched_causes(&self) -> Vec<Impairment> {
        let is_pattern = matches!(&self.source, Source::Pipeline(description) if description.contains("videotestsrc"));
        match &self.health {
            Some(causes) => causes.clone(),
            None if self.source.is_live() && !self.on_demand && !is_pattern => Impairment::ALL.into(),
            None => Vec::new(),
        }
    }

    /// No timeout is shorter than three frames, so that a camera that is set to be slow is not lost between two.
    pub(super) fn min_timeout(&self) -> Duration {
        Duration::from_secs_f64(3.0 / self.requested_mode().fps)
    }

    pub fn requested_mode(&self) -> VideoMode {
        let default = VideoMode::default();
        VideoMode { size: self.size.unwrap_or(default.size), fps: self.fps.unwrap_or(default.fps) }
    }
}
