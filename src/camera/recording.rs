//! A video or a folder of pictures, read once through, with no frame left out.

use std::path::Path;
use std::time::{Duration, Instant};

use super::captured::Captured;
use super::gstreamer::Video;
use super::reader::{Read, Reader};
use super::source::{CameraSettings, Source};
use super::stills::Stills;
use crate::error::{Result, refuse};
use crate::util::stop::Stop;

/// A hardware decoder's first start can be slow.
const FRAME_WITHIN: Duration = Duration::from_secs(30);

enum File {
    Video(Box<Video>),
    Pictures(Box<Stills>),
}

pub struct Recording {
    file: File,
    settings: CameraSettings,
    frames: u64,
    /// Frames that could not be read.
    pub damaged: u64,
}

impl Recording {
    pub fn open(settings: &CameraSettings) -> Result<Self> {
        let settings = CameraSettings { on_demand: true, loops: false, ..settings.clone() };
        let file = match &settings.source {
            Source::Video(path) => File::Video(Box::new(Video::open(path, &settings, None)?)),
            Source::Folder(_) => File::Pictures(Box::new(Stills::open(&settings)?)),
            other => refuse!("{other} is not a picture, a video or a folder"),
        };
        Ok(Self { file, settings, frames: 0, damaged: 0 })
    }

    /// How long it plays, if it says so. A video does only once its first frame has been read.
    pub fn duration(&self) -> Option<Duration> {
        match &self.file {
            File::Video(video) => video.duration(),
            File::Pictures(pictures) => {
                Some(Duration::from_secs_f64(pictures.count() as f64 / self.settings.asked_mode().fps))
            }
        }
    }

    /// In a folder, the picture that the last frame came from.
    pub fn picture_path(&self) -> Option<&Path> {
        match &self.file {
            File::Video(_) => None,
            File::Pictures(pictures) => pictures.path(),
        }
    }

    /// `None` at its end.
    pub fn next_frame(&mut self) -> Result<Option<Captured>> {
        let (reader, source): (&mut dyn Reader, _) = match &mut self.file {
            File::Video(video) => (&mut **video, &self.settings.source),
            File::Pictures(pictures) => (&mut **pictures, &self.settings.source),
        };
        let (never, mut heard) = (Stop::default(), Instant::now());
        loop {
            match reader.read(&never).map_err(|error| error.about(source))? {
                Read::Frame { frame, captured_at, position } => {
                    let frame = frame.rotated(self.settings.rotation.unwrap_or_default());
                    self.frames += 1;
                    return Ok(Some(Captured::new(self.frames - 1, frame, captured_at).with_position(position)));
                }
                Read::Ended => return Ok(None),
                Read::Damaged(cause) => {
                    tracing::warn!("skipping a damaged frame: {cause}");
                    (self.damaged, heard) = (self.damaged + 1, Instant::now());
                }
                Read::Nothing | Read::Early if heard.elapsed() > FRAME_WITHIN => {
                    refuse!("{source}: its decoder gives no more frames. Check that it is a video, and whole")
                }
                Read::Nothing | Read::Early => {}
            }
        }
    }
}
