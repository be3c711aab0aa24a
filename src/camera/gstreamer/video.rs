//! A video file, played in a loop at its own rate.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;

use super::pipeline::{Pipeline, Pulled, element};
use super::sample::{to_frame, video_info};
use crate::camera::pacing::Pacer;
use crate::camera::{CameraSettings, Mode, Read, Reader};
use crate::error::{Error, Result, fail, refuse};
use crate::stop::Stop;
use crate::vision::check_frame_size;

/// A hardware decoder's first start can be slow.
const FIRST_FRAME_PATIENCE: Duration = Duration::from_secs(15);

pub struct Video {
    pipeline: Pipeline,
    path: PathBuf,
    size: Option<[usize; 2]>,
    pacer: Pacer,
    /// This round began with a seek, not with a new pipeline.
    has_sought: bool,
    /// Of the last frame in this round through the file.
    timestamp: Option<gst::ClockTime>,
    is_round_empty: bool,
    /// For a file that states no rate.
    default_fps: f64,
}

pub fn video_mode(path: &Path, settings: &CameraSettings) -> Result<Mode> {
    let first_frame = || {
        let (video, opened) = (Video::open(path, settings)?, Instant::now());
        loop {
            match video.pipeline.pull()? {
                Pulled::Sample(sample) => return video.mode_of(&sample),
                Pulled::Nothing if opened.elapsed() < FIRST_FRAME_PATIENCE => {}
                _ => refuse!("it has no frames. Check that it is a video, and whole"),
            }
        }
    };
    let mode = first_frame().map_err(|error| Error::refusal(error).about(format!("cannot play {}", path.display())))?;
    if let Some(fps) = settings.fps.filter(|fps| (fps / mode.fps - 1.0).abs() > 0.01) {
        tracing::warn!(
            "camera {}: a video plays at its own rate, here {:.2} FPS, not at fps = {fps}",
            settings.name,
            mode.fps
        );
    }
    check_frame_size(mode.size[0], mode.size[1]).map(|()| mode)
}

impl Video {
    pub fn open(path: &Path, settings: &CameraSettings) -> Result<Self> {
        Ok(Self {
            pipeline: play(path, settings.size)?,
            path: path.into(),
            size: settings.size,
            has_sought: false,
            pacer: Pacer::new(settings.on_demand),
            timestamp: None,
            is_round_empty: true,
            default_fps: settings.asked_mode().fps,
        })
    }

    fn mode_of(&self, sample: &gst::Sample) -> Result<Mode> {
        let info = video_info(sample)?;
        let fps = Some(f64::from(info.fps().numer()) / f64::from(info.fps().denom()))
            .filter(|fps| (0.001..=10_000.0).contains(fps));
        Ok(Mode { size: [info.width() as usize, info.height() as usize], fps: fps.unwrap_or(self.default_fps) })
    }

    /// Timestamps, for files whose rate varies; the stated rate across a loop or a broken one.
    fn interval_before(&mut self, sample: &gst::Sample) -> Result<Duration> {
        let timestamp = sample.buffer().and_then(gst::BufferRef::pts);
        let stamped = std::mem::replace(&mut self.timestamp, timestamp)
            .zip(timestamp)
            .and_then(|(before, now)| now.checked_sub(before));
        let stated = Duration::from_secs_f64(self.mode_of(sample)?.fps.recip());
        Ok(stamped
            .map(Duration::from)
            .filter(|interval| !interval.is_zero() && *interval < stated * 10)
            .unwrap_or(stated))
    }

    fn rewind(&mut self) -> Result<()> {
        let was_empty = std::mem::replace(&mut self.is_round_empty, true);
        self.timestamp = None;
        if was_empty && !self.has_sought {
            fail!("the video has no frames");
        }
        // Seeking is quick and keeps the decoder, but not every container can do it.
        self.has_sought =
            !was_empty && self.pipeline.bin.seek_simple(gst::SeekFlags::FLUSH, gst::ClockTime::ZERO).is_ok();
        if !self.has_sought {
            self.pipeline = play(&self.path, self.size)?;
        }
        Ok(())
    }
}

fn play(path: &Path, size: Option<[usize; 2]>) -> Result<Pipeline> {
    let file = element("filesrc")?;
    file.set_property("location", &*path.to_string_lossy());
    let pipeline = Pipeline::to_raw(vec![file, element("decodebin")?], size, None)?;
    pipeline.play().map(|()| pipeline)
}

impl Reader for Video {
    fn read(&mut self, stop: &Stop) -> Result<Read> {
        if !self.pacer.is_holding() {
            let sample = match self.pipeline.pull()? {
                Pulled::Sample(sample) => sample,
                Pulled::Nothing => return Ok(Read::Nothing),
                Pulled::End => return self.rewind().map(|()| Read::Nothing),
            };
            self.is_round_empty = false;
            let interval = self.interval_before(&sample)?;
            match to_frame(&sample) {
                Ok(frame) => self.pacer.hold(frame, interval),
                Err(error) => return Ok(Read::Damaged(error.to_string())),
            }
        }
        Ok(self.pacer.release(stop))
    }
}
