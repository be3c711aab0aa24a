//! A camera at an http:// or https:// URL: MJPEG, one picture for each request, a video stream, or a file.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSrc;

use super::elements::{ASSEMBLING, element, is_installed, video_decoder};
use super::http_body::{self, Part, TOO_LARGE};
use super::live::{Live, check_is_real_time};
use super::pipeline::{Pipeline, Pulled};
use super::redirects::HttpRedirects;
use super::{jetson, network};
use crate::camera::address::Address;
use crate::camera::captured::Position;
use crate::camera::jpeg;
use crate::camera::open::open;
use crate::camera::orientation::{Orientation, upright};
use crate::camera::picture::decode_picture;
use crate::camera::pool::Pool;
use crate::camera::reader::{FILE_TIMEOUT, OpenContext, READ_TIMEOUT, Read, Reader};
use crate::camera::source::{CameraSettings, Source};
use crate::error::{Context, Error, Result, fail};
use crate::util::stop::Stop;
use crate::vision::Rotation;

/// While the hardware decoder has frames, it is asked for them this often.
const DECODER_POLL_INTERVAL: Duration = Duration::from_millis(3);
/// A decoder that has taken this many frames and given none for a while does not work.
const MAX_UNDECODED: u32 = 16;
const DECODE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Receiving,
    /// A URL that gives one picture is asked again at this time.
    Waiting(Instant),
    /// GStreamer decodes it.
    Video,
}

/// A file that was downloaded, and is played as one on this machine is.
struct Downloaded {
    reader: Box<dyn Reader>,
    _file: File,
}

pub struct Http {
    /// It comes before `live`, and so is dropped first.
    parts: Receiver<Part>,
    live: Live,
    redirects: HttpRedirects,
    phase: Phase,
    /// The URL gives one picture for each request.
    is_snapshot: bool,
    asked_at: Instant,
    context: OpenContext,
    pool: Pool,
    may_use_hardware: bool,
    hardware: Option<HardwareJpeg>,
    downloaded: Option<Downloaded>,
    /// Counts how often a file that loops has been asked for again.
    round: u64,
}

impl Http {
    pub fn open(address: &Address, context: &OpenContext) -> Result<Self> {
        let source = network::http_source(address, context)?;
        let parts = http_body::tap(&source);
        let pipeline = Pipeline::new(&[source.clone(), video_decoder()?], context)?;
        network::share_http_trust(&pipeline.bin, context.settings.trust.clone());
        let has_hardware = is_installed(jetson::DECODER) && is_installed("jpegparse");
        Ok(Self {
            parts,
            redirects: HttpRedirects::new(&pipeline.bin, &source, address),
            live: Live::new(pipeline, context),
            phase: Phase::Receiving,
            is_snapshot: false,
            asked_at: Instant::now(),
            context: context.clone(),
            pool: Pool::default(),
            may_use_hardware: has_hardware && !context.quirks.hardware_jpeg_fails.load(Relaxed),
            hardware: None,
            downloaded: None,
            round: 0,
        })
    }

    fn receive(&mut self) -> Result<Read> {
        self.live.start()?;
        let mut timeout = READ_TIMEOUT;
        if let Some(hardware) = self.hardware.as_mut().filter(|hardware| hardware.undecoded > 0) {
            if let Some(read) = hardware.pull()? {
                return Ok(read);
            }
            timeout = DECODER_POLL_INTERVAL;
        }
        let Ok(part) = self.parts.recv_timeout(timeout) else {
            return self.live.pipeline().check().map(|()| Read::Nothing);
        };
        if let Part::Jpeg(..) | Part::OtherPicture(..) = part {
            check_is_real_time(&self.context)?;
        }
        match part {
            // A picture that was asked for is wanted.
            Part::Jpeg(..) if !self.is_snapshot && !self.context.gate.admits() => {}
            Part::Jpeg(jpeg, came_at) => return self.decode_jpeg(jpeg, came_at),
            Part::OtherPicture(picture, came_at) => return Ok(Read::of(decode_picture(&picture), came_at)),
            Part::Damaged(cause) => return Ok(Read::Damaged(cause)),
            Part::Video { has_length } => {
                self.live.has_length = has_length;
                self.phase = Phase::Video;
            }
            Part::Progress => return Ok(Read::NotDue),
            Part::Downloaded(file) => self.play_downloaded(file)?,
            Part::Failed(error) => return Err(error),
            Part::End { was_stream } => {
                // An error also ends the answer.
                self.live.pipeline().check()?;
                if was_stream && self.context.gate.has_delivered() {
                    fail!("the stream ended");
                } else if was_stream {
                    fail!("its answer has no pictures in it. Check the path in the camera's URL");
                }
                self.is_snapshot = true;
                self.phase = Phase::Waiting(self.asked_at + self.interval());
            }
        }
        Ok(Read::Nothing)
    }

    fn play_downloaded(&mut self, file: File) -> Result<()> {
        // An error also ends the answer.
        self.live.pipeline().check()?;
        let source = Source::of_path(format!("/proc/self/fd/{}", file.as_raw_fd()).into());
        if let Source::Picture(_) = source {
            fail!("{TOO_LARGE}");
        }
        let settings = CameraSettings { source, ..self.context.settings.clone() };
        let reader = open(&OpenContext { settings, ..self.context.clone() })?;
        self.downloaded = Some(Downloaded { reader, _file: file });
        Ok(())
    }

    /// A file that loops is asked for again at its end, since not every server can send it from an offset.
    fn read_video(&mut self, stop: &Stop) -> Result<Read> {
        match (self.live.read(stop)?, self.context.settings.source.address()) {
            (Read::Ended, Some(address)) if self.context.settings.loops => {
                if !self.context.settings.on_demand {
                    stop.sleep(self.interval());
                }
                *self = Self { round: self.round + 1, ..Self::open(address, &self.context)? };
                Ok(Read::NotDue)
            }
            (Read::Frame { frame, captured_at, position: Some(position) }, _) => {
                Ok(Read::Frame { frame, captured_at, position: Some(Position { round: self.round, ..position }) })
            }
            (read, _) => Ok(read),
        }
    }

    fn interval(&self) -> Duration {
        Duration::from_secs_f64(self.context.settings.requested_mode().fps.recip())
    }

    /// A picture that no model would use is not asked for.
    fn ask_again(&mut self, due: Instant, stop: &Stop) -> Result<Read> {
        stop.sleep_until(due.min(Instant::now() + READ_TIMEOUT));
        if Instant::now() < due {
            return Ok(Read::Nothing);
        }
        // The schedule holds unless answers take longer than the interval.
        self.asked_at = if due.elapsed() < self.interval() { due } else { Instant::now() };
        if !self.context.gate.admits() {
            self.phase = Phase::Waiting(self.asked_at + self.interval());
            return Ok(Read::Nothing);
        }
        self.phase = Phase::Receiving;
        self.redirects.start_again(&self.live.pipeline().bin)?;
        self.live.pipeline().play().map(|()| Read::Nothing)
    }

    fn follow_redirection(&mut self) -> Result<Read> {
        let pipeline = self.live.pipeline();
        self.redirects.follow(&pipeline.bin)?;
        // The errors and the end that the redirection has left say nothing of the next answer.
        pipeline.forget_faults();
        self.parts.try_iter().for_each(drop);
        pipeline.play().map(|()| Read::Nothing)
    }

    fn decode_jpeg(&mut self, jpeg: Vec<u8>, came_at: Instant) -> Result<Read> {
        // The user's `rotate` takes the place of the metadata.
        let orientation = match jpeg::Headers::of(&jpeg) {
            Ok(headers) if self.context.settings.rotation.is_none() => headers.orientation,
            _ => Orientation::NoTransforms,
        };
        // The first frame is decoded here in any case, which gives a picture at once. So is one
        // with no end marker, since only our decoder can tell whether it is whole.
        let is_for_hardware = self.may_use_hardware && !self.is_snapshot && self.context.gate.has_delivered();
        if !is_for_hardware || !jpeg.ends_with(&jpeg::END_OF_IMAGE) {
            let frame = jpeg::decode(&jpeg, &mut self.pool);
            return Ok(Read::of(frame.map(|frame| upright(frame, orientation)), came_at));
        }
        let hardware = match &mut self.hardware {
            Some(hardware) => hardware,
            none => {
                self.pool = Pool::default();
                let hardware = none.insert(HardwareJpeg::new(&self.context, came_at)?);
                hardware.pipeline.play()?;
                hardware
            }
        };
        hardware.orientation = orientation;
        hardware.push(jpeg, came_at).map(|()| Read::Nothing)
    }
}

impl Reader for Http {
    fn read(&mut self, stop: &Stop) -> Result<Read> {
        if let Some(downloaded) = &mut self.downloaded {
            return downloaded.reader.read(stop);
        }
        let mut read = match self.phase {
            Phase::Receiving => self.receive(),
            Phase::Waiting(due) => self.ask_again(due, stop),
            Phase::Video => self.read_video(stop),
        };
        while read.is_err() && self.phase == Phase::Receiving && self.redirects.is_pending() {
            read = self.follow_redirection();
        }
        read
    }

    fn frame_pipeline(&self) -> Option<&Pipeline> {
        match (&self.downloaded, &self.hardware) {
            (Some(downloaded), _) => downloaded.reader.frame_pipeline(),
            (None, Some(hardware)) => Some(&hardware.pipeline),
            (None, None) => (self.phase == Phase::Video).then(|| self.live.pipeline()),
        }
    }

    fn max_silence(&self) -> Duration {
        if self.downloaded.is_some() { FILE_TIMEOUT } else { self.live.max_silence() }
    }
}

/// A Jetson's decoder, fed with whole JPEG frames.
struct HardwareJpeg {
    pipeline: Pipeline,
    input: AppSrc,
    /// Timestamps count from here.
    epoch: Instant,
    undecoded: u32,
    last_decoded: Instant,
    /// This is the latest frame's.
    orientation: Orientation,
    context: OpenContext,
}

impl HardwareJpeg {
    fn new(context: &OpenContext, epoch: Instant) -> Result<Self> {
        let input: AppSrc = element("appsrc")?.downcast().map_err(|_| Error::failure(ASSEMBLING))?;
        input.set_caps(Some(&gst::Caps::new_empty_simple("image/jpeg")));
        input.set_format(gst::Format::Time);
        let decoder = element(jetson::DECODER)?;
        jetson::set_up_for_jpeg(&decoder, &context.quirks);
        // Only some releases of the parser report EXIF's orientation, so the pipeline must not apply it.
        let mut context = context.clone();
        context.settings.rotation = Some(Rotation::None);
        let pipeline = Pipeline::new(&[input.clone().upcast(), element("jpegparse")?, decoder], &context)?;
        let orientation = Orientation::NoTransforms;
        Ok(Self { pipeline, input, epoch, undecoded: 0, last_decoded: Instant::now(), orientation, context })
    }

    fn push(&mut self, jpeg: Vec<u8>, came_at: Instant) -> Result<()> {
        if self.undecoded >= MAX_UNDECODED {
            if self.last_decoded.elapsed() > DECODE_TIMEOUT {
                self.context.quirks.hardware_jpeg_on_trial.store(true, Relaxed);
                fail!("the hardware decoder gives no pictures");
            }
            self.context.gate.count_dropped(1);
            return Ok(());
        }
        let mut buffer = gst::Buffer::from_slice(jpeg);
        buffer.make_mut().set_pts(gst::ClockTime::try_from(came_at - self.epoch).ok());
        self.undecoded += 1;
        let pushed = self.input.push_buffer(buffer);
        self.pipeline.check()?;
        pushed.map(drop).or_fail("the hardware decoder takes no frames")
    }

    fn pull(&mut self) -> Result<Option<Read>> {
        let Pulled::Sample(sample) = self.pipeline.pull(Duration::ZERO)? else { return Ok(None) };
        self.undecoded -= 1;
        self.last_decoded = Instant::now();
        let stamped = sample.buffer().and_then(gst::BufferRef::pts).map(|since| self.epoch + Duration::from(since));
        let came_at = stamped.unwrap_or(self.last_decoded).min(self.last_decoded);
        Ok(Some(Read::of(self.pipeline.frame_of(&sample).map(|frame| upright(frame, self.orientation)), came_at)))
    }
}
