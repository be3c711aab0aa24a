//! An open camera.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use v4l::buffer::{Flags, Metadata, Type};
use v4l::format::{Colorspace, Quantization};
use v4l::io::mmap::Stream;
use v4l::io::traits::CaptureStream;
use v4l::video::Capture as _;
use v4l::video::capture::Parameters;
use v4l::{Format, FourCC, Fraction};

use super::faults::{explain, guarded};
use super::modes::{Offer, offers, rate_of};
use super::nodes;
use crate::camera::gate::Gate;
use crate::camera::jpeg;
use crate::camera::pool::Pool;
use crate::camera::reader::{READ_TIMEOUT, Read, Reader};
use crate::camera::source::{CameraSettings, VideoMode};
use crate::error::{Error, Result};
use crate::util::stop::Stop;
use crate::vision::{Frame, PixelFormat, Plane, YuvEncoding};

const BUFFERS: u32 = 4;
const READABLE: i16 = 1;

#[derive(PartialEq)]
enum Phase {
    New,
    /// `next` timed out while it started the stream, and must not be called with no buffer in hand.
    Empty,
    Holding,
}

pub struct Capture {
    /// Only `None` while dropping.
    stream: Option<Stream<'static>>,
    phase: Phase,
    format: Format,
    offer: Offer,
    sequence: Option<u32>,
    gate: Arc<Gate>,
    pool: Pool,
}

impl Capture {
    pub fn open(path: &Path, settings: &CameraSettings, gate: Arc<Gate>) -> Result<Self> {
        guarded(|| {
            let no_camera = || Error::refusal("it is not a camera's video node. `tasuki devices` lists those that are");
            let device = nodes::open(path)?.ok_or_else(no_camera)?;
            let asked = settings.requested_mode();
            let mut offers = offers(&device, Some(asked))?;
            offers.retain(|offer| settings.format.is_none_or(|code| code == offer.code));
            let offer = Offer::nearest(&offers, asked)
                .ok_or_else(|| Error::refusal("it does not have that `format`. `tasuki devices` lists its formats"))?;
            let [width, height] = offer.mode.size.map(|extent| extent as u32);
            let format = device.set_format(&Format::new(width, height, FourCC::new(&offer.code))).map_err(explain)?;
            if format.fourcc.repr != offer.code {
                return Err(Error::failure(format!(
                    "it lists {}, but grants {}. Set another `format`",
                    offer.format_name(),
                    format.fourcc
                )));
            }
            // Many drivers have one rate, and refuse to be asked.
            let granted =
                device.set_params(&Parameters::new(Fraction::new(1000, (offer.mode.fps * 1000.0).round() as u32)));
            let fps = granted.ok().and_then(|granted| rate_of(granted.interval)).unwrap_or(offer.mode.fps);
            let mut stream = Stream::with_buffers(&device, Type::VideoCapture, BUFFERS).map_err(explain)?;
            stream.set_timeout(READ_TIMEOUT);
            let offer =
                Offer { mode: VideoMode { size: [format.width as usize, format.height as usize], fps }, ..offer };
            Ok(Self {
                stream: Some(stream),
                phase: Phase::New,
                format,
                offer,
                sequence: None,
                gate,
                pool: Pool::default(),
            })
        })
    }
}

impl Reader for Capture {
    fn describe(&self) -> Option<String> {
        Some(format!("{} at {:.4} FPS", self.offer.format_name(), self.offer.mode.fps).replace(".0000", ""))
    }

    fn read(&mut self, _: &Stop) -> Result<Read> {
        let Some(stream) = &mut self.stream else { return Ok(Read::Nothing) };
        let node = stream.handle();
        let is_ready = |wait: Duration| node.poll(READABLE, wait.as_millis() as i32).is_ok_and(|ready| ready > 0);
        if self.phase != Phase::New && !is_ready(READ_TIMEOUT) {
            return Ok(Read::Nothing);
        }
        if self.phase == Phase::Empty {
            self.phase = Phase::Holding;
            return CaptureStream::dequeue(stream).map(|_| Read::Nothing).map_err(explain);
        }
        let (bytes, metadata) = match stream.next() {
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                self.phase = Phase::Empty;
                return Ok(Read::Nothing);
            }
            taken => taken.map_err(explain)?,
        };
        self.phase = Phase::Holding;
        let lost = self
            .sequence
            .replace(metadata.sequence)
            .and_then(|before| metadata.sequence.checked_sub(before)?.checked_sub(1));
        self.gate.count_dropped(lost.unwrap_or(0).into());
        // With a newer frame already waiting, this one would only be lag.
        if is_ready(Duration::ZERO) {
            self.gate.count_dropped(1);
            return Ok(Read::Nothing);
        }
        if metadata.flags.contains(Flags::ERROR) {
            return Ok(Read::Damaged("the driver marked a frame as damaged".into()));
        }
        if !self.gate.admits() {
            return Ok(Read::Nothing);
        }
        let bytes = &bytes[..bytes.len().min(metadata.bytesused as usize)];
        let frame = match self.offer.pixel_format() {
            Some(pixel_format) => copy_frame(bytes, pixel_format, &self.format, &mut self.pool),
            None => jpeg::decode(bytes, &mut self.pool),
        };
        Ok(Read::of(frame, capture_time(metadata)))
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        guarded(|| Ok(self.stream.take().map(drop))).ok();
    }
}

/// The driver needs its buffer back long before a slow model is done with the frame.
fn copy_frame(bytes: &[u8], pixel_format: PixelFormat, format: &Format, pool: &mut Pool) -> Result<Frame> {
    let stride = format.stride as usize;
    let height = format.height as usize;
    let chroma_stride = if pixel_format == PixelFormat::I420 { stride / 2 } else { stride };
    let chroma = |index: usize| Plane {
        offset: stride * height + index * chroma_stride * height.div_ceil(2),
        stride: chroma_stride,
    };
    let full_range = match format.quantization {
        Quantization::Default => matches!(format.colorspace, Colorspace::JPEG),
        stated => matches!(stated, Quantization::FullRange),
    };
    let yuv = YuvEncoding { bt709: matches!(format.colorspace, Colorspace::Rec709), full_range };
    let (pixels, ()) = pool.fill(|pixels| bytes.clone_into(pixels));
    Frame::new(
        pixel_format,
        yuv,
        [format.width as usize, height],
        &[Plane { offset: 0, stride }, chroma(0), chroma(1)],
        pixels,
    )
}

/// The driver's timestamp, where it is on our clock and believable.
fn capture_time(metadata: &Metadata) -> Instant {
    let now = Instant::now();
    let clock = clock_gettime(ClockId::Monotonic);
    let age = (clock.tv_sec - metadata.timestamp.sec) as f64 + clock.tv_nsec as f64 / 1e9
        - metadata.timestamp.usec as f64 / 1e6;
    let is_believable = metadata.flags.contains(Flags::TIMESTAMP_MONOTONIC) && (0.0..1.0).contains(&age);
    if is_believable { now - Duration::from_secs_f64(age) } else { now }
}
