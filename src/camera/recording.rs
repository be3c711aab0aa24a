//! A video or a folder of pictures, read once through, with no frame left out.

use std::time::{Duration, Instant};

use super::captured::Captured;
use super::gstreamer::Video;
use super::reader::{FILE_TIMEOUT, Read, Reader};
use super::source::{CameraSettings, Source};
use super::stills::{PictureFile, Stills};
use crate::error::{Result, refuse};
use crate::util::stop::Stop;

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
            Source::Sequence(_) | Source::Folder(_) => File::Pictures(Box::new(Stills::open(&settings)?)),
            other => refuse!("{other} is not a picture, a video or a folder"),
        };
        Ok(Self { file, settings, frames: 0, damaged: 0 })
    }

    /// Returns how long the file plays, if that is known. A video's duration is known only after its first frame.
    pub fn duration(&self) -> Option<Duration> {
        match &self.file {
            File::Video(video) => video.duration(),
            File::Pictures(pictures) => pictures.duration(),
        }
    }

    /// In a folder, returns the file that the last frame came from.
    pub fn picture_file(&self) -> Option<PictureFile<'_>> {
        match &self.file {
            File::Video(_) => None,
            File::Pictures(pictures) => pictures.file(),
        }
    }

    /// Returns `None` at the end of the file.
    pub fn next_frame(&mut self) -> Result<Option<Captured>> {
        let reader: &mut dyn Reader = match &mut self.file {
            File::Video(video) => &mut **video,
            File::Pictures(pictures) => &mut **pictures,
        };
        let source = &self.settings.source;
        let never_stopped = Stop::default();
        let mut last_activity = Instant::now();
        loop {
            match reader.read(&never_stopped).map_err(|error| error.about(source))? {
                Read::Frame { frame, captured_at, position } => {
                    let frame = frame.rotated(self.settings.rotation.unwrap_or_default());
                    self.frames += 1;
                    return Ok(Some(Captured::new(self.frames - 1, frame, captured_at).with_position(position)));
                }
                Read::Ended => return Ok(None),
                Read::Damaged(cause) => {
                    tracing::warn!("skipping a damaged frame: {cause}");
                    self.damaged += 1;
                    last_activity = Instant::now();
                }
                Read::Nothing | Read::NotDue if last_activity.elapsed() > FILE_TIMEOUT => {
                    refuse!("{source}: its decoder gives no more frames. Check that it is a video, and whole")
                }
                Read::Nothing | Read::NotDue => {}
            }
        }
    }
}
