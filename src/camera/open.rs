//! The reader for each kind of source.

use std::path::Path;
use std::sync::mpsc::channel;

use super::attempt::ReaderThread;
use super::gstreamer::{Http, Live, Video};
use super::reader::{FILE_TIMEOUT, OpenContext, Reader};
use super::source::{CameraSettings, Source, VideoMode};
use super::{stills, v4l2};
use crate::error::{Error, Result, refuse};

pub fn open(context: &OpenContext) -> Result<Box<dyn Reader>> {
    let settings = &context.settings;
    Ok(match &settings.source {
        Source::V4l2(path) => Box::new(v4l2::Capture::open(path, settings, context.gate.clone())?),
        Source::Csi(sensor) => Box::new(Live::csi(*sensor, context)?),
        Source::Rtsp(address) => Box::new(Live::rtsp(address, context)?),
        Source::Http(address) => Box::new(Http::open(address, context)?),
        Source::Stream(address) => Box::new(Live::stream(address, context)?),
        Source::Pipeline(description) => Box::new(Live::custom(description, context)?),
        Source::Pipe(path) => Box::new(Live::pipe(path, context)?),
        Source::Video(path) => {
            Box::new(Video::open(path, settings, context.nvmm_importer.clone())?.hurrying(context.frames_to_skip))
        }
        Source::Picture(_) | Source::Sequence(_) | Source::Folder(_) | Source::Test => {
            Box::new(stills::Stills::open(settings)?)
        }
        Source::Pushed => refuse!("only a program that uses tasuki as a library can push frames"),
    })
}

impl CameraSettings {
    /// Returns the size and rate to plan with. A file is read to find them, and is refused if it cannot be read.
    /// A live camera is not opened, so its configured size and rate are used.
    pub fn expected_mode(&self) -> Result<VideoMode> {
        self.mode_of_source().map_err(|error| error.about(format!("camera {}", self.name)))
    }

    /// As `expected_mode`, but errors do not name the camera. It is for a file that only stands in for the camera.
    pub fn mode_of_source(&self) -> Result<VideoMode> {
        match &self.source {
            Source::Video(path) => video_mode(path, self),
            source if source.is_live() => Ok(self.requested_mode()),
            _ => stills::mode(self),
        }
    }
}

/// Reads on a thread of its own, since a decoder can block for ever as it starts or as it is closed.
fn video_mode(path: &Path, settings: &CameraSettings) -> Result<VideoMode> {
    let (sender, receiver) = channel();
    let file = path.to_path_buf();
    let camera = settings.clone();
    let reader_thread = ReaderThread::spawn(settings, move || match Video::open(&file, &camera, None) {
        Ok(mut video) => drop(sender.send(video.mode())),
        Err(error) => drop(sender.send(Err(error))),
    })?;
    let silent = || Error::refusal("its decoder gives no frames. Check that it is a video, and whole");
    let mode = receiver.recv_timeout(FILE_TIMEOUT).unwrap_or_else(|_| Err(silent()));
    reader_thread.finish();
    let mode = mode.map_err(|error| Error::refusal(error).about(format!("cannot play {}", path.display())))?;
    if let Some(fps) = settings.fps
        && (fps / mode.fps - 1.0).abs() > 0.01
    {
        tracing::warn!(
            "camera {}: a video plays at its own rate, here {:.2} FPS, not at fps = {fps}",
            settings.name,
            mode.fps
        );
    }
    Ok(mode)
}
