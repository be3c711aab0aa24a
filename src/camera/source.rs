//! What a camera is set to, and opening it.

use std::fmt;
use std::path::PathBuf;

use super::{Reader, gstreamer, stills};
use crate::error::Result;
use crate::vision::Rotation;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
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
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Video(path) | Self::Picture(path) | Self::Folder(path) => path.display().fmt(f),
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mode {
    pub size: [usize; 2],
    pub fps: f64,
}

impl CameraSettings {
    pub fn new(name: &str, source: Source) -> Self {
        Self { name: name.into(), source, fps: None, size: None, rotation: Rotation::None }
    }

    pub(super) fn asked_mode(&self) -> Mode {
        Mode { size: self.size.unwrap_or([1280, 720]), fps: self.fps.unwrap_or(30.0) }
    }

    /// What it will deliver, for planning. Files are read to find out, and refused if they cannot be.
    pub fn expected_mode(&self) -> Result<Mode> {
        let mode = match &self.source {
            Source::Video(path) => gstreamer::video_mode(path, self),
            Source::Picture(_) | Source::Folder(_) | Source::Test => stills::mode(self),
        };
        mode.map_err(|error| error.about(format!("camera {}", self.name)))
    }

    pub(super) fn open(&self) -> Result<Box<dyn Reader>> {
        Ok(match &self.source {
            Source::Video(path) => Box::new(gstreamer::Video::open(path, self)?),
            Source::Picture(_) | Source::Folder(_) | Source::Test => Box::new(stills::Stills::open(self)?),
        })
    }
}
