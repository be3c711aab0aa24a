//! The reader for each kind of source.

use std::path::Path;
use std::sync::mpsc::channel;

use super::attempt::Worker;
use super::gstreamer::{Http, Live, Video};
use super::reader::{FILE_TIMEOUT, Opening, Reader};
use super::source::{CameraSettings, Source, VideoMode};
use super::{stills, v4l2};
use crate::error::{Error, Result, refuse};

pub fn open(opening: &Opening) -> Result<Box<dyn Reader>> {
    let settings = &opening.settings;
    Ok(match &settings.source {
        Source::V4l2(path) => Box::new(v4l2::Capture::open(path, settings, opening.gate.clone())?),
        Source::Csi(sensor) => Box::new(Live::csi(*sensor, opening)?),
        Source::Rtsp(address) => Box::new(Live::rtsp(address, opening)?),
        Source::Http(address) => Box::new(Http::open(address, opening)?),
        Source::Stream(address) => Box::new(Live::stream(address, opening)?),
        Source::Pipeline(description) => Box::new(Live::custom(description, opening)?),
        Source::Pipe(path) => Box::new(Live::pipe(path, opening)?),
        Source::Video(path) => Box::new(Video::open(path, settings, opening.nvmm_importer.clone())?),
        Source::Picture(_) | Source::Folder(_) | Source::Test => Box::new(stills::Stills::open(settings)?),
        Source::Pushed => refuse!("only a program that uses tasuki as a library can push frames"),
    })
}

impl CameraSettings {
    /// What it will deliver, for planning. Files are read to find out, and refused if they cannot
    /// be. A camera is not opened, and is taken at the configuration's word.
    pub fn expected_mode(&self) -> Result<VideoMode> {
        self.mode_of_source().map_err(|error| error.about(format!("camera {}", self.name)))
    }

    /// The same, for a file that only stands in for the camera, and whose faults are not the camera's.
    pub fn mode_of_source(&self) -> Result<VideoMode> {
        match &self.source {
            Source::Video(path) => video_mode(path, self),
            source if source.is_live() => Ok(self.asked_mode()),
            _ => stills::mode(self),
        }
    }
}

/// On a thread of its own, since a decoder can block for ever as it starts or as it is closed.
fn video_mode(path: &Path, settings: &CameraSettings) -> Result<VideoMode> {
    let (answer, answered) = channel();
    let (file, camera) = (path.to_path_buf(), settings.clone());
    let worker = Worker::spawn(settings, move || match Video::open(&file, &camera, None) {
        Ok(mut video) => drop(answer.send(video.mode())),
        Err(error) => drop(answer.send(Err(error))),
    })?;
    let silent = || Error::refusal("its decoder gives no frames. Check that it is a video, and whole");
    let mode = answered.recv_timeout(FILE_TIMEOUT).unwrap_or_else(|_| Err(silent()));
    worker.finish();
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
