//! Cameras that send at their own pace: CSI, RTSP, MJPEG over HTTP, and the user's own pipeline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;

use super::pipeline::{Pipeline, Pulled, element, is_installed};
use super::sample::to_frame;
use crate::camera::address::{Address, without_urls};
use crate::camera::gate::Gate;
use crate::camera::pool::Pool;
use crate::camera::{CameraSettings, Read, Reader, mjpeg};
use crate::error::{Context, Error, Result, fail, refuse};
use crate::stop::Stop;

const ARGUS_REMEDY: &str = "Check the sensor's number, mode and cable, and run `sudo systemctl restart nvargus-daemon`";

pub struct Live {
    pipeline: Pipeline,
    gate: Arc<Gate>,
    /// For JPEG frames, which are decoded here.
    pool: Pool,
    is_argus: bool,
}

impl Live {
    pub fn csi(sensor: u8, settings: &CameraSettings, gate: Arc<Gate>) -> Result<Self> {
        if !is_installed("nvarguscamerasrc") {
            refuse!(
                "GStreamer has no nvarguscamerasrc, so this is not a Jetson, or it lacks the package nvidia-l4t-gstreamer"
            );
        }
        let (camera, filter, mode) = (element("nvarguscamerasrc")?, element("capsfilter")?, settings.asked_mode());
        camera.set_property("sensor-id", i32::from(sensor));
        let caps = gst::Caps::builder("video/x-raw").features(["memory:NVMM"]).field("format", "NV12");
        let caps = caps.field("width", mode.size[0] as i32).field("height", mode.size[1] as i32);
        filter.set_property("caps", caps.field("framerate", gst::Fraction::new(mode.fps.ceil() as i32, 1)).build());
        let live = Self::start(Pipeline::to_raw(vec![camera, filter], None, Some(&gate))?, gate);
        live.map(|live| Self { is_argus: true, ..live }).map_err(|error| error.with_remedy(ARGUS_REMEDY))
    }

    pub fn rtsp(
        address: &Address,
        settings: &CameraSettings,
        gate: Arc<Gate>,
        answer_within: Duration,
    ) -> Result<Self> {
        let source = network_source("rtspsrc", address)?;
        source.set_property_from_str("protocols", if settings.over_udp { "udp" } else { "tcp" });
        // Packets in order pass at once; this bounds the wait for a lost one, and with it the lag.
        source.set_property("latency", 500_u32);
        source.set_property("drop-on-latency", true);
        source.set_property("tcp-timeout", answer_within.as_micros() as u64);
        source.connect("select-stream", false, |arguments| {
            let is_video =
                |caps: gst::Caps| caps.structure(0).is_some_and(|format| format.get::<&str>("media") == Ok("video"));
            Some(arguments.get(2).and_then(|caps| caps.get().ok()).is_none_or(is_video).to_value())
        });
        // By rank, decodebin takes a Jetson's nvv4l2decoder before any software.
        Self::start(Pipeline::to_raw(vec![source, element("decodebin")?], settings.size, Some(&gate))?, gate)
    }

    pub fn http(
        address: &Address,
        settings: &CameraSettings,
        gate: Arc<Gate>,
        answer_within: Duration,
    ) -> Result<Self> {
        let source = network_source("souphttpsrc", address)?;
        source.set_property("is-live", true);
        source.set_property("do-timestamp", true);
        // This one also ends a stream that pauses, which is for the supervisor to judge.
        source.set_property("timeout", answer_within.as_secs().max(5) as u32);
        source.set_property("retries", 0_i32);
        let mut head = vec![source, element("multipartdemux")?];
        if !(is_installed("nvv4l2decoder") && is_installed("jpegparse")) {
            return Self::start(Pipeline::to_jpeg(head)?, gate);
        }
        let decoder = element("nvv4l2decoder")?;
        if decoder.find_property("mjpeg").is_some() {
            decoder.set_property_from_str("mjpeg", "true");
        }
        head.extend([element("jpegparse")?, decoder]);
        Self::start(Pipeline::to_raw(head, settings.size, Some(&gate))?, gate)
    }

    pub fn custom(description: &str, settings: &CameraSettings, gate: Arc<Gate>) -> Result<Self> {
        // Pipelines that were written for OpenCV end in a sink of their own.
        let description = description
            .rsplit_once('!')
            .filter(|(_, last)| last.trim().starts_with("appsink"))
            .map_or(description, |(rest, _)| rest);
        gst::init().or_fail("GStreamer cannot start")?;
        let parsed = gst::parse::launch_full(
            &format!("{description} ! identity name=tasuki_end"),
            None,
            gst::ParseFlags::FATAL_ERRORS,
        )
        .map_err(|error| {
            // This message would quote the value, which may be a password.
            let cause = if error.matches(gst::ParseError::CouldNotSetProperty) {
                "a property has a wrong value".into()
            } else {
                without_urls(error.message())
            };
            Error::refusal(cause).with_remedy("Try the pipeline with gst-launch-1.0, followed by `! fakesink`")
        })?;
        let bin = parsed.downcast::<gst::Pipeline>().ok();
        let Some((end, bin)) = bin.and_then(|bin| Some((bin.by_name("tasuki_end")?, bin))) else {
            refuse!("the pipeline has no source. Start it with one")
        };
        Self::start(Pipeline::continue_to_raw(bin, &end, settings.size, Some(&gate))?, gate)
    }

    fn start(pipeline: Pipeline, gate: Arc<Gate>) -> Result<Self> {
        pipeline.sink.set_property("drop", true);
        // What is not live, such as a file in a gst:// pipeline, is held to its timestamps.
        pipeline.sink.set_property("sync", !pipeline.is_live()?);
        pipeline.play()?;
        Ok(Self { pipeline, gate, pool: Pool::default(), is_argus: false })
    }

    fn capture_time(&self, sample: &gst::Sample) -> Instant {
        let stamped = || sample.segment()?.downcast_ref::<gst::ClockTime>()?.to_running_time(sample.buffer()?.pts()?);
        let age =
            self.pipeline.bin.current_running_time().zip(stamped()).and_then(|(now, stamped)| now.checked_sub(stamped));
        Instant::now() - age.map(Duration::from).filter(|age| *age < Duration::from_secs(2)).unwrap_or_default()
    }
}

/// The URL and the login are properties, so nothing in them can be taken for a pipeline's syntax.
fn network_source(factory: &str, address: &Address) -> Result<gst::Element> {
    let source = element(factory)?;
    source.set_property("location", address.location());
    if let Some((user, password)) = &address.login {
        source.set_property("user-id", user);
        source.set_property("user-pw", password);
    }
    Ok(source)
}

impl Reader for Live {
    fn read(&mut self, _: &Stop) -> Result<Read> {
        let sample = match self.pipeline.pull() {
            Ok(Pulled::Sample(sample)) => sample,
            Ok(Pulled::Nothing) => return Ok(Read::Nothing),
            // An Argus failure can look like the end of the stream.
            Ok(Pulled::End) if self.is_argus => fail!("Argus ended the stream. {ARGUS_REMEDY}"),
            Ok(Pulled::End) => fail!("the stream ended"),
            Err(error) => return Err(if self.is_argus { error.with_remedy(ARGUS_REMEDY) } else { error }),
        };
        self.gate.count_dropped(self.pipeline.take_overwritten());
        let at = self.capture_time(&sample);
        if !self.pipeline.gives_jpeg {
            return Ok(Read::of(to_frame(&sample), at));
        }
        let Some(jpeg) = sample.buffer().and_then(|buffer| buffer.map_readable().ok()).filter(|_| self.gate.admits())
        else {
            return Ok(Read::Nothing);
        };
        Ok(Read::of(mjpeg::decode(&jpeg, &mut self.pool), at))
    }
}
