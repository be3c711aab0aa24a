//! The trial of NVMM frames: a moving test pattern, from NVMM memory to a network's input.

use std::sync::Arc;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSink;
use gstreamer_video::VideoInfo;

use super::Nvmm;
use crate::backend::cuda::{Frames, Gpu, Stream};
use crate::backend::fast_paths::{Preprocessor, TrialOutcome, Way, race};
use crate::error::{Context, Error, Result, fail};
use crate::vision::{Frame, PixelFormat, Plane, YuvEncoding};

const SIZE: [usize; 2] = [1280, 720];
const IN_NVMM: &str = "nvvidconv ! video/x-raw(memory:NVMM),format=NV12";
/// These two are what a camera's pipeline ends in.
const STAYING: &str = "nvvidconv bl-output=false ! video/x-raw(memory:NVMM),format=NV12";
const IN_RAM: &str = "nvvidconv ! video/x-raw,format=NV12";
const TIMEOUT: gst::ClockTime = gst::ClockTime::from_seconds(20);

/// Stopped when dropped.
struct Pattern {
    pipeline: gst::Element,
    sink: AppSink,
}

impl Pattern {
    fn play(conversions: &str) -> Result<Self> {
        let [width, height] = SIZE;
        let description = format!(
            "videotestsrc pattern=smpte75 horizontal-speed=16 ! video/x-raw,format=NV12,width={width},height={height} \
             ! {conversions} ! appsink name=sink sync=false max-buffers=1 enable-last-sample=false"
        );
        let pipeline = gst::parse::launch(&description).or_fail("its pipeline cannot be made")?;
        let sink = pipeline.downcast_ref::<gst::Bin>().and_then(|bin| bin.by_name("sink")).and_downcast();
        let this = Self { pipeline, sink: sink.ok_or_else(|| Error::failure("its pipeline has no sink"))? };
        this.pipeline.set_state(gst::State::Playing).or_fail("its pipeline does not start")?;
        Ok(this)
    }

    fn next(&self) -> Result<gst::Sample> {
        self.sink.try_pull_sample(TIMEOUT).ok_or_else(|| Error::failure("nvvidconv gives no frames"))
    }
}

impl Drop for Pattern {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).ok();
    }
}

pub fn try_nvmm_frames(gpu: &'static Gpu) -> Result<TrialOutcome> {
    let frames = Frames::new(gpu, Arc::default(), false)?;
    let nvmm = match Nvmm::open(frames.clone()) {
        Ok(nvmm) => nvmm,
        Err(error) => return Ok(TrialOutcome::Absent(error.to_string())),
    };
    gst::init().or_fail("GStreamer cannot start")?;
    if let Some(lacking) =
        ["nvvidconv", "videotestsrc"].into_iter().find(|name| gst::ElementFactory::find(name).is_none())
    {
        return Ok(TrialOutcome::Absent(format!("GStreamer has no {lacking}")));
    }
    let plain = Pattern::play(&format!("{IN_NVMM} ! {IN_RAM}"))?;
    let fast = Pattern::play(&format!("{IN_NVMM} ! {STAYING}"))?;
    let stream = Stream::new(gpu, false)?;
    // The pipelines work ahead while the other way has its turn, so what is timed is the way from
    // the sink on. That leaves out the plain way's pass through RAM, to its advantage.
    let work = |preprocessor: &mut Preprocessor, way, round| {
        if round == 0 {
            // The plain way has this round to itself, and the two must stay at the same frame.
            fast.next()?;
        }
        let sample = if way == Way::Fast { fast.next()? } else { plain.next()? };
        let (Some(buffer), Some(caps)) = (sample.buffer_owned(), sample.caps()) else { fail!("a frame came empty") };
        let frame = if way == Way::Fast {
            nvmm.import(&sample)?
        } else {
            let info = VideoInfo::from_caps(caps).or_fail("a frame's format is not understood")?;
            let planes =
                [0, 1].map(|plane| Plane { offset: info.offset()[plane], stride: info.stride()[plane] as usize });
            let Ok(pixels) = buffer.into_mapped_buffer_readable() else { fail!("a frame's memory cannot be read") };
            Frame::new(PixelFormat::Nv12, YuvEncoding::default(), SIZE, &planes, Arc::new(pixels))?
        };
        preprocessor.run(&frames, &frame)
    };
    race(&stream, &mut Preprocessor::new(gpu, &stream)?, work, Preprocessor::values)
}
