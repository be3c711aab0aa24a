//! What a camera is set to, and opening it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::gate::Gate;
use super::gstreamer::{Live, Video, video_mode};
use super::{Address, Reader, stills, v4l2};
use crate::error::Result;
use crate::vision::Rotation;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    V4l2(PathBuf),
    Csi(u8),
    Rtsp(Address),
    Http(Address),
    Pipeline(String),
    Video(PathBuf),
    Picture(PathBuf),
    Folder(PathBuf),
    Test,
}

impl Source {
    /// A path that exists, by what it holds.
    pub fn of_path(path: PathBuf) -> Self {
        if path.is_dir() {
            Self::Folder(path)
        } else if stills::is_picture(&path) {
            Self::Picture(path)
        } else {
            Self::Video(path)
        }
    }

    /// It sends at its own pace, and can be absent.
    pub fn is_live(&self) -> bool {
        !matches!(self, Self::Video(_) | Self::Picture(_) | Self::Folder(_) | Self::Test)
    }
}

/// Never shows a secret.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::V4l2(path) | Self::Video(path) | Self::Picture(path) | Self::Folder(path) => path.display().fmt(f),
            Self::Csi(sensor) => write!(f, "csi://{sensor}"),
            Self::Rtsp(address) | Self::Http(address) => address.fmt(f),
            Self::Pipeline(_) => f.write_str("its gst:// pipeline"),
            Self::Test => f.write_str("test://"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct CameraSettings {
    pub name: String,
    pub source: Source,
    pub fps: Option<f64>,
    pub size: Option<[usize; 2]>,
    pub rotation: Rotation,
    /// For V4L2: the one pixel format to use.
    pub format: Option<[u8; 4]>,
    /// For RTSP.
    pub over_udp: bool,
    /// A file gives its next frame when every model has taken the last, instead of at its rate.
    pub on_demand: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mode {
    pub size: [usize; 2],
    pub fps: f64,
}

impl Default for Mode {
    fn default() -> Self {
        Self { size: [1280, 720], fps: 30.0 }
    }
}

impl CameraSettings {
    pub fn new(name: &str, source: Source) -> Self {
        Self {
            name: name.into(),
            source,
            fps: None,
            size: None,
            rotation: Rotation::None,
            format: None,
            over_udp: false,
            on_demand: false,
        }
    }

    pub(super) fn asked_mode(&self) -> Mode {
        Mode { size: self.size.unwrap_or(Mode::default().size), fps: self.fps.unwrap_or(Mode::default().fps) }
    }

    /// What it will deliver, for planning. Files are read to find out, and refused if they cannot
    /// be. A camera is not opened, and is taken at the configuration's word.
    pub fn expected_mode(&self) -> Result<Mode> {
        let mode = match &self.source {
            Source::Video(path) => video_mode(path, self),
            source if source.is_live() => Ok(self.asked_mode()),
            _ => stills::mode(self),
        };
        mode.map_err(|error| error.about(format!("camera {}", self.name)))
    }

    /// `answer_within` is for a camera on the network.
    pub(super) fn open(&self, gate: Arc<Gate>, answer_within: Duration) -> Result<Box<dyn Reader>> {
        Ok(match &self.source {
            Source::V4l2(path) => Box::new(v4l2::Capture::open(path, self, gate)?),
            Source::Csi(sensor) => Box::new(Live::csi(*sensor, self, gate)?),
            Source::Rtsp(address) => Box::new(Live::rtsp(address, self, gate, answer_within)?),
            Source::Http(address) => Box::new(Live::http(address, self, gate, answer_within)?),
            Source::Pipeline(description) => Box::new(Live::custom(description, self, gate)?),
            Source::Video(path) => Box::new(Video::open(path, self)?),
            Source::Picture(_) | Source::Folder(_) | Source::Test => Box::new(stills::Stills::open(self)?),
        })
    }
}
