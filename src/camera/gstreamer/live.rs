//! Sources that come and go by themselves: CSI, RTSP and other streams, pipes, and the user's own pipeline.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;

use super::elements::{element, is_installed, start_gstreamer, video_decoder};
use super::jetson;
use super::network;
use super::pipeline::{Pipeline, Pulled};
use super::playback::Playback;
use super::redirects;
use super::sample::NVMM;
use crate::camera::address::{Address, without_urls};
use crate::camera::captured::Position;
use crate::camera::pacing::{Pace, Pacer};
use crate::camera::reader::{DEFAULT_MAX_SILENCE, FILE_TIMEOUT, OpenContext, READ_TIMEOUT, Read, Reader};
use crate::camera::source::{Source, Transport};
use crate::error::{Context, Error, Result, fail, refuse};
use crate::util::stop::Stop;

const ARGUS_REMEDY: &str = "Check the sensor's number, mode and cable, and run `sudo systemctl restart nvargus-daemon`";
/// A timestamp that makes a frame older than this is not on our clock.
const MAX_FRAME_AGE: Duration = Duration::from_secs(3);
/// HLS comes in segments of up to ten seconds, and the next can be late.
const MAX_SILENCE_OF_SEGMENTS: Duration = Duration::from_secs(15);

enum Pacing {
    /// Nothing has been started.
    Unknown,
    /// The source sends each frame at its time.
    Source,
    /// The source gives frames as fast as they are taken, or as its network does.
    Timestamps(Playback),
    /// As `Timestamps`, for a file that comes over HTTP, and so has an end.
    File(Playback),
    /// As `Timestamps`, but still waiting for the first frame, which tells a recording from a live stream.
    FirstFrame,
}

pub struct Live {
    pipeline: Pipeline,
    pacing: Pacing,
    context: OpenContext,
    is_segmented: bool,
    /// The server has said how many bytes it will send.
    pub has_length: bool,
    /// This keeps a pipe open. It comes after `pipeline`, which must be dropped first.
    _input: Option<File>,
}

impl Live {
    pub fn new(pipeline: Pipeline, context: &OpenContext) -> Self {
        Self {
            pipeline,
            pacing: Pacing::Unknown,
            context: context.clone(),
            is_segmented: false,
            has_length: false,
            _input: None,
        }
    }

    pub fn csi(sensor: u8, context: &OpenContext) -> Result<Self> {
        if !is_installed("nvarguscamerasrc") {
            refuse!(
                "GStreamer has no nvarguscamerasrc, so this is not a Jetson, or it lacks the package nvidia-l4t-gstreamer"
            );
        }
        let camera = element("nvarguscamerasrc")?;
        let filter = element("capsfilter")?;
        camera.set_property("sensor-id", i32::from(sensor));
        let mode = context.settings.requested_mode();
        let caps = gst::Caps::builder("video/x-raw")
            .features([NVMM])
            .field("format", "NV12")
            .field("width", mode.size[0] as i32)
            .field("height", mode.size[1] as i32)
            .field("framerate", gst::Fraction::new(mode.fps.ceil() as i32, 1));
        filter.set_property("caps", caps.build());
        Ok(Self::new(Pipeline::new(&[camera, filter], context)?, context))
    }

    pub fn rtsp(address: &Address, context: &OpenContext) -> Result<Self> {
        let pipeline = Pipeline::new(&[network::rtsp_source(address, context)?, video_decoder()?], context)?;
        redirects::guard_rtsp_login(&pipeline.bin, address);
        network::bound_lag(&pipeline.bin, context);
        Ok(Self::new(pipeline, context))
    }

    pub fn stream(address: &Address, context: &OpenContext) -> Result<Self> {
        let head = [network::stream_source(address, context)?, video_decoder()?];
        Ok(Self::new(Pipeline::new(&head, context)?, context))
    }

    pub fn pipe(path: &Path, context: &OpenContext) -> Result<Self> {
        // An ordinary `open` would block until there is a writer, and nothing could interrupt it.
        let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).or_fail("cannot open it")?;
        let source = element("fdsrc")?;
        source.set_property("fd", pipe.as_raw_fd());
        let pipeline = Pipeline::new(&[source, video_decoder()?], context)?;
        Ok(Self { _input: Some(pipe), ..Self::new(pipeline, context) })
    }

    pub fn custom(description: &str, context: &OpenContext) -> Result<Self> {
        // Pipelines that were written for OpenCV end in a sink of their own.
        let description = match description.rsplit_once('!') {
            Some((rest, last)) if last.trim().starts_with("appsink") => rest,
            _ => description,
        };
        start_gstreamer()?;
        // The filter keeps a demuxer's or a decoder's sound from being linked in place of its video.
        let in_nvmm = if is_installed(jetson::CONVERTER) { format!(";video/x-raw({NVMM})") } else { String::new() };
        let whole = format!("{description} ! capsfilter name=tasuki_end caps=\"video/x-raw{in_nvmm}\"");
        let parsed = gst::parse::launch_full(&whole, None, gst::ParseFlags::FATAL_ERRORS).map_err(explain_syntax)?;
        let bin = parsed.downcast::<gst::Pipeline>().ok();
        let Some((end, bin)) = bin.and_then(|bin| Some((bin.by_name("tasuki_end")?, bin))) else {
            refuse!("the pipeline has no source. Start it with one")
        };
        Ok(Self::new(Pipeline::continuing(bin, &end, context)?, context))
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Does nothing the second time.
    pub fn start(&mut self) -> Result<()> {
        if !matches!(self.pacing, Pacing::Unknown) {
            return Ok(());
        }
        let settings = &self.context.settings;
        self.pacing = match settings.source {
            Source::Pipe(_) => {
                let pacer = Pacer::for_file(settings.on_demand);
                Pacing::Timestamps(Playback::new(pacer, Some(settings.requested_mode().fps)))
            }
            Source::Http(_) | Source::Stream(_) => Pacing::FirstFrame,
            _ if self.pipeline.is_live()? => {
                self.pipeline.skip_unwanted_frames();
                Pacing::Source
            }
            _ => Pacing::Timestamps(Playback::new(Pacer::new(Pace::Recording), None)),
        };
        self.pipeline.play()
    }

    /// A file, or a live stream that comes in segments, arrives faster than it plays.
    fn pacing_of_stream(&mut self) -> Result<Pacing> {
        let OpenContext { settings, quirks, frames_to_skip, .. } = &self.context;
        let is_adaptive =
            |element: &gst::Element| element.factory().is_some_and(|made| made.klass().contains("Adaptive"));
        let playlist = self.pipeline.bin.iterate_recurse().into_iter().flatten().find(is_adaptive);
        self.is_segmented = playlist.is_some();
        let has_end = match playlist {
            Some(playlist) => playlist.src_pads().iter().any(|pad| pad.query_duration::<gst::ClockTime>().is_some()),
            None => self.has_length,
        };
        if !has_end || !matches!(settings.source, Source::Http(_)) {
            check_is_real_time(&self.context)?;
            quirks.has_live_playlist.store(self.is_segmented, Relaxed);
            let pace = if self.is_segmented { Pace::Recording } else { Pace::Live };
            return Ok(Pacing::Timestamps(Playback::new(Pacer::new(pace), None)));
        }
        if quirks.has_live_playlist.load(Relaxed) {
            fail!("the stream ended");
        }
        let mut pacer = Pacer::for_file(settings.on_demand);
        pacer.hurry(*frames_to_skip);
        Ok(Pacing::File(Playback::new(pacer, Some(settings.requested_mode().fps))))
    }

    fn capture_time(&self, sample: &gst::Sample) -> Instant {
        let stamped = || sample.segment()?.downcast_ref::<gst::ClockTime>()?.to_running_time(sample.buffer()?.pts()?);
        let age = || Some(Duration::from(self.pipeline.bin.current_running_time()?.checked_sub(stamped()?)?));
        Instant::now() - age().filter(|age| *age < MAX_FRAME_AGE).unwrap_or_default()
    }

    fn next_frame(&mut self, stop: &Stop) -> Result<Read> {
        self.start()?;
        if let Pacing::Timestamps(playback) | Pacing::File(playback) = &mut self.pacing
            && playback.pacer.is_holding()
        {
            return Ok(playback.pacer.release(stop).at(self.position()));
        }
        let is_file = matches!(self.pacing, Pacing::File(_));
        let may_be_file = is_file || self.has_length && matches!(self.pacing, Pacing::FirstFrame);
        let pulled =
            if may_be_file { self.pipeline.pull_from_file(READ_TIMEOUT) } else { self.pipeline.pull(READ_TIMEOUT) };
        let sample = match pulled? {
            Pulled::Sample(sample) => sample,
            Pulled::Nothing => return Ok(Read::Nothing),
            Pulled::End if is_file => return Ok(Read::Ended),
            // An Argus failure can look like the end of the stream.
            Pulled::End if self.context.settings.source.uses_argus() => {
                return Err(Error::failure("Argus ended the stream"));
            }
            Pulled::End => return Err(Error::failure("the stream ended")),
        };
        if let Pacing::FirstFrame = self.pacing {
            self.pacing = self.pacing_of_stream()?;
        }
        let read = match &mut self.pacing {
            Pacing::Timestamps(playback) | Pacing::File(playback) => playback.play(&self.pipeline, &sample, stop),
            _ => Read::of(self.pipeline.frame_of(&sample), self.capture_time(&sample)),
        };
        Ok(read.at(self.position()))
    }

    fn position(&self) -> Option<Position> {
        let Pacing::File(playback) = &self.pacing else { return None };
        Some(Position { round: 0, from_start: playback.position? })
    }
}

/// A live source cannot wait for the models, and a URL tells only by its answer whether it is one.
pub fn check_is_real_time(context: &OpenContext) -> Result<()> {
    if context.settings.on_demand {
        refuse!("it is live, and `realtime = false` is only for files. Remove that key");
    }
    Ok(())
}

fn explain_syntax(error: gst::glib::Error) -> Error {
    let cause = match error.kind() {
        // This message would quote the value, which may be a password.
        Some(gst::ParseError::CouldNotSetProperty) => "a property has a wrong value".into(),
        Some(gst::ParseError::Link) => format!("{}. It must end in raw video", without_urls(error.message())),
        _ => without_urls(error.message()),
    };
    Error::refusal(cause).with_remedy("Try the pipeline with gst-launch-1.0, followed by `! fakesink`")
}

impl Reader for Live {
    fn read(&mut self, stop: &Stop) -> Result<Read> {
        let is_argus = self.context.settings.source.uses_argus();
        self.next_frame(stop).map_err(|error| if is_argus { error.with_remedy(ARGUS_REMEDY) } else { error })
    }

    fn describe(&self) -> Option<String> {
        let is_rtsp = matches!(self.context.settings.source, Source::Rtsp(_));
        (is_rtsp && network::rtsp_transport(&self.context) == Transport::Udp).then(|| "over UDP".into())
    }

    fn frame_pipeline(&self) -> Option<&Pipeline> {
        Some(&self.pipeline)
    }

    fn max_silence(&self) -> Duration {
        match self.pacing {
            Pacing::File(_) => FILE_TIMEOUT,
            _ if self.is_segmented => MAX_SILENCE_OF_SEGMENTS,
            _ => DEFAULT_MAX_SILENCE,
        }
    }
}
