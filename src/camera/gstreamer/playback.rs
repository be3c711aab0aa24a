//! Plays a pipeline that would otherwise run as fast as it can, by its frames' timestamps.

use std::time::Duration;

use gstreamer as gst;

use super::pipeline::Pipeline;
use super::sample::video_info;
use crate::camera::pacing::Pacer;
use crate::camera::reader::Read;
use crate::util::stop::Stop;

/// A longer gap between two timestamps is a break in them, as where two recordings were joined,
/// unless the stated rate is that slow.
const MAX_INTERVAL: Duration = Duration::from_secs(30);

pub struct Playback {
    pub pacer: Pacer,
    /// This rate is for frames with no timestamp and no stated rate. With `None`, frames that have no timestamp pass at once.
    default_fps: Option<f64>,
    last_timestamp: Option<gst::ClockTime>,
    /// How long the last frame is shown, for when no timestamp follows it.
    last_duration: Option<Duration>,
    /// The time from the first frame to the last one so far.
    pub position: Option<Duration>,
}

pub fn stated_fps(sample: &gst::Sample) -> Option<f64> {
    let rate = video_info(sample).ok()?.fps();
    Some(f64::from(rate.numer()) / f64::from(rate.denom())).filter(|fps| (0.001..=10_000.0).contains(fps))
}

impl Playback {
    pub fn new(pacer: Pacer, default_fps: Option<f64>) -> Self {
        Self { pacer, default_fps, last_timestamp: None, last_duration: None, position: None }
    }

    /// The next frame is the first of a file again.
    pub fn rewind(&mut self) {
        self.last_timestamp = None;
        self.position = None;
    }

    /// Returns the time since the frame before.
    pub fn advance(&mut self, sample: &gst::Sample) -> Duration {
        let timestamp = sample.buffer().and_then(gst::BufferRef::pts);
        let stated = stated_fps(sample).or(self.default_fps).map(|fps| Duration::from_secs_f64(fps.recip()));
        let max_interval = MAX_INTERVAL.max(stated.unwrap_or_default() * 10);
        let stamped = match (self.last_timestamp, timestamp) {
            (Some(before), Some(now)) if now > before => Some(Duration::from(now - before)),
            _ => None,
        };
        let interval = match stamped {
            Some(interval) if interval < max_interval => interval,
            _ if timestamp.is_none() && self.default_fps.is_none() => Duration::ZERO,
            _ => self.last_duration.or(stated).unwrap_or_default(),
        };
        self.last_timestamp = timestamp;
        self.position = Some(self.position.map_or(Duration::ZERO, |before| before + stamped.unwrap_or(interval)));
        let duration = sample.buffer().and_then(gst::BufferRef::duration).map(Duration::from);
        self.last_duration = duration.filter(|duration| !duration.is_zero() && *duration < max_interval);
        interval
    }

    /// Takes a sample, and gives its frame if that is due soon. Later calls of `pacer.release` give it otherwise.
    pub fn play(&mut self, pipeline: &Pipeline, sample: &gst::Sample, stop: &Stop) -> Read {
        let interval = self.advance(sample);
        match pipeline.frame_of(sample) {
            Ok(frame) => self.pacer.hold(frame, interval),
            Err(error) => return Read::Damaged(error.to_string()),
        }
        self.pacer.release(stop)
    }
}
