//! The trial of NVMM frames: moving colour bars, from a pipeline's sink to a network's input and to a thumbnail.

use std::sync::Arc;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::{AppSink, AppSrc};
use gstreamer_video::VideoInfo;

use super::Nvmm;
use crate::backend::cuda::{Frames, Gpu, Stream};
use crate::backend::fast_paths::{Contest, PictureSize, Preprocessor, TrialOutcome, Way, race};
use crate::error::{Context, Error, Result, fail};
use crate::vision::{Frame, PixelFormat, Plane, Thumbnail, YuvEncoding};

const IN_NVMM: &str = "nvvidconv ! video/x-raw(memory:NVMM),format=NV12";
/// These two are what a camera's pipeline ends in.
const STAYING: &str = "nvvidconv bl-output=false ! video/x-raw(memory:NVMM),format=NV12";
const IN_RAM: &str = "nvvidconv ! video/x-raw,format=NV12";
/// `nvvidconv` takes its frames from a pool of this many buffers, in turn.
const POOL_BUFFERS: usize = 4;
const TIMEOUT: gst::ClockTime = gst::ClockTime::from_seconds(20);
/// Either way the turn reads the frame from the device's own memory, so the size of the input decides nothing.
const INPUT: PictureSize = PictureSize { width: 320, height: 180 };

/// A pipeline that is idle unless it has been given a frame, so that it never works while a way is timed. It is
/// stopped when dropped.
struct Converter {
    pipeline: gst::Bin,
    source: AppSrc,
    sink: AppSink,
}

impl Converter {
    fn start(size: PictureSize, last_conversion: &str) -> Result<Self> {
        let PictureSize { width, height } = size;
        // The plain way reads its frames as BT.601. Unless that is stated, GStreamer assumes BT.709 for large frames.
        let description = format!(
            "appsrc name=source format=time \
             ! video/x-raw,format=NV12,width={width},height={height},framerate=30/1,colorimetry=bt601 \
             ! {IN_NVMM} ! {last_conversion} ! appsink name=sink sync=false enable-last-sample=false"
        );
        let incomplete = || Error::failure("its pipeline is not complete");
        let pipeline = gst::parse::launch(&description).or_fail("its pipeline cannot be made")?;
        let pipeline: gst::Bin = pipeline.downcast().map_err(|_| incomplete())?;
        let this = Self {
            source: pipeline.by_name("source").and_downcast().ok_or_else(incomplete)?,
            sink: pipeline.by_name("sink").and_downcast().ok_or_else(incomplete)?,
            pipeline,
        };
        this.pipeline.set_state(gst::State::Playing).or_fail("its pipeline does not start")?;
        Ok(this)
    }

    fn convert(&self, picture: &gst::Buffer) -> Result<gst::Sample> {
        self.source.push_buffer(picture.clone()).or_fail("its pipeline takes no frames")?;
        self.sink.try_pull_sample(TIMEOUT).ok_or_else(|| Error::failure("nvvidconv gives no frames"))
    }
}

impl Drop for Converter {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).ok();
    }
}

/// One picture as each pipeline has given it.
struct Samples {
    in_ram: gst::Sample,
    in_nvmm: gst::Sample,
}

/// The fields drop in this order: the pipelines get their buffers back before they stop.
struct NvmmFrames<'a> {
    preprocessor: Preprocessor<'a>,
    frame: Option<Frame>,
    samples: Option<Samples>,
    to_ram: Converter,
    within_nvmm: Converter,
    nvmm: Nvmm,
    size: PictureSize,
}

impl Contest for NvmmFrames<'_> {
    /// Each buffer is registered with CUDA when it first comes, and never again.
    const WARM_UP_ROUNDS: usize = POOL_BUFFERS;

    /// Both frames are pulled here, so that neither way is charged for the wait for its source.
    fn prepare(&mut self, round: usize) -> Result<()> {
        self.samples = None;
        let picture = color_bars(self.size, round);
        self.samples =
            Some(Samples { in_ram: self.to_ram.convert(&picture)?, in_nvmm: self.within_nvmm.convert(&picture)? });
        Ok(())
    }

    fn before_turn(&mut self, way: Way) -> Result<()> {
        let Some(samples) = &self.samples else { fail!("no frame has been pulled") };
        let frame = if way == Way::Fast { self.nvmm.import(&samples.in_nvmm)? } else { frame_in_ram(&samples.in_ram)? };
        self.frame = Some(frame.clone());
        self.preprocessor.bring_to_device(&self.nvmm.frames, frame)
    }

    fn in_turn(&mut self, _: Way) -> Result<()> {
        self.preprocessor.run()
    }

    fn outputs(&mut self) -> Result<Vec<f32>> {
        let mut values = self.preprocessor.finish()?;
        if let Some(frame) = self.frame.take() {
            let is_in_nvmm = frame.only_on_device().is_some();
            let thumbnail = if is_in_nvmm { self.nvmm.frames.thumbnail_of(&frame)? } else { Thumbnail::of(&frame) };
            values.extend(thumbnail.samples().iter().copied().map(f32::from));
        }
        Ok(values)
    }
}

pub fn try_nvmm_frames(gpu: &'static Gpu, size: PictureSize) -> Result<TrialOutcome> {
    let nvmm = match Nvmm::open(Frames::new(gpu, Arc::default())?) {
        Ok(nvmm) => nvmm,
        Err(error) => return Ok(TrialOutcome::Absent(error.to_string())),
    };
    gst::init().or_fail("GStreamer cannot start")?;
    if gst::ElementFactory::find("nvvidconv").is_none() {
        return Ok(TrialOutcome::Absent("GStreamer has no nvvidconv".into()));
    }
    let stream = Stream::new(gpu, false)?;
    let mut contest = NvmmFrames {
        preprocessor: Preprocessor::new(gpu, &stream, INPUT)?,
        frame: None,
        samples: None,
        to_ram: Converter::start(size, IN_RAM)?,
        within_nvmm: Converter::start(size, STAYING)?,
        nvmm,
        size,
    };
    race(&stream, &mut contest)
}

fn frame_in_ram(sample: &gst::Sample) -> Result<Frame> {
    let Some(buffer) = sample.buffer_owned() else { fail!("a frame came empty") };
    let Some(caps) = sample.caps() else { fail!("a frame came with no format") };
    let info = VideoInfo::from_caps(caps).or_fail("a frame's format is not understood")?;
    let size = [info.width() as usize, info.height() as usize];
    let planes = [0, 1].map(|plane| Plane { offset: info.offset()[plane], stride: info.stride()[plane] as usize });
    let Ok(pixels) = buffer.into_mapped_buffer_readable() else { fail!("a frame's memory cannot be read") };
    Frame::new(PixelFormat::Nv12, YuvEncoding::default(), size, &planes, Arc::new(pixels))
}

/// An NV12 picture of eight bars, which move on by one in each round and in each band of rows.
fn color_bars(size: PictureSize, round: usize) -> gst::Buffer {
    const BARS: usize = 8;
    const ROWS_IN_BAND: usize = 16;
    let rows = size.height * 3 / 2;
    let mut pixels = Vec::with_capacity(size.width * rows);
    for y in 0..rows {
        let level = |x: usize| {
            let bar = (x / 2 * 2 * BARS / size.width + y / ROWS_IN_BAND + round) % BARS;
            // The two channels of chroma differ, so that they cannot be swapped unnoticed.
            let is_second_chroma = y >= size.height && x % 2 == 1;
            (64 + 16 * bar + 8 * usize::from(is_second_chroma)) as u8
        };
        if y % ROWS_IN_BAND == 0 || y == size.height {
            pixels.extend((0..size.width).map(level));
        } else {
            pixels.extend_from_within(pixels.len() - size.width..);
        }
    }
    let mut buffer = gst::Buffer::from_mut_slice(pixels);
    buffer.make_mut().set_pts(gst::ClockTime::SECOND * round as u64 / 30);
    buffer
}
