//! Writes pictures into a video file, of the kind that its extension names.

use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::{AppSrc, AppSrcCallbacks};
use gstreamer_video::{VideoFormat, VideoFrameFlags, VideoInfo, VideoMeta};
use image::RgbImage;

use super::elements::{PLUGINS_REMEDY, is_installed};
use crate::error::{Context, Error, Result, fail, refuse};

struct Encoder {
    /// These elements must be installed.
    elements: &'static [&'static str],
    description: &'static str,
}

/// The first that is installed is used. `BITS` is replaced with a rate that suits the picture.
const FOR_MP4: &[Encoder] = &[
    Encoder {
        elements: &["x264enc", "h264parse"],
        description: "x264enc speed-preset=ultrafast pass=quant quantizer=23 ! h264parse",
    },
    Encoder { elements: &["avenc_mpeg4"], description: "avenc_mpeg4 bitrate=BITS" },
];
const FOR_WEBM: &[Encoder] =
    &[Encoder { elements: &["vp8enc"], description: "vp8enc deadline=1 cpu-used=8 target-bitrate=BITS" }];
const FOR_AVI: &[Encoder] = &[Encoder { elements: &["jpegenc"], description: "jpegenc" }];
const BITS_PER_PIXEL: f64 = 0.4;
/// An encoder that takes no picture for this long is stuck.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PICTURES_QUEUED: u64 = 2;
/// While a write waits for the encoder, it checks this often whether the pipeline has failed.
const ERROR_CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub struct VideoWriter {
    pipeline: gst::Element,
    source: AppSrc,
    /// The source sends a signal each time that its queue has run empty.
    needs_data: Receiver<()>,
    frame_duration: Duration,
    rate: gst::Fraction,
    doing: String,
}

impl VideoWriter {
    /// Pictures of another size are scaled to this one.
    pub fn create(path: &Path, size: [usize; 2], fps: f64) -> Result<Self> {
        let doing = format!("cannot write {}", path.display());
        let (encoders, muxer) = match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "mp4" | "m4v" => (FOR_MP4, "mp4mux"),
            "mov" => (FOR_MP4, "qtmux"),
            "mkv" => (FOR_MP4, "matroskamux"),
            "webm" => (FOR_WEBM, "webmmux"),
            "avi" => (FOR_AVI, "avimux"),
            _ => refuse!("{doing}: the drawn copy of a video must end in .mp4, .mov, .mkv, .webm or .avi"),
        };
        let Some(encoder) = encoders.iter().find(|encoder| encoder.elements.iter().copied().all(is_installed)) else {
            refuse!("{doing}: GStreamer has no encoder for it. {PLUGINS_REMEDY}")
        };
        std::fs::File::create(path).or_refuse(&doing)?;
        // Encoders take only even sizes.
        let [width, height] = size.map(|side| side.next_multiple_of(2));
        let bits = ((width * height) as f64 * fps * BITS_PER_PIXEL).clamp(1e5, 1e8) as u32;
        let encoder = encoder.description.replace("BITS", &bits.to_string());
        let pipeline = gst::parse::launch(&format!(
            "appsrc name=source format=time ! videoconvert ! videoscale \
             ! video/x-raw,format=I420,width={width},height={height},pixel-aspect-ratio=1/1 \
             ! {encoder} ! {muxer} ! filesink name=file sync=false"
        ));
        let pipeline = pipeline.or_fail(&doing)?;
        let named = |name| pipeline.downcast_ref::<gst::Bin>().and_then(|bin| bin.by_name(name));
        let (Some(source), Some(file)) = (named("source").and_downcast::<AppSrc>(), named("file")) else {
            fail!("{doing}: GStreamer lacks an element. {PLUGINS_REMEDY}")
        };
        file.set_property("location", &*path.to_string_lossy());
        let rate = gst::Fraction::approximate_f64(fps).unwrap_or(gst::Fraction::new(30, 1));
        let (signal, needs_data) = sync_channel(1);
        source.set_callbacks(AppSrcCallbacks::builder().need_data(move |_, _| _ = signal.try_send(())).build());
        let writer =
            Self { pipeline, source, needs_data, frame_duration: Duration::from_secs_f64(fps.recip()), rate, doing };
        writer.pipeline.set_state(gst::State::Playing).or_fail(&writer.doing)?;
        Ok(writer)
    }

    /// Waits while the encoder is behind.
    pub fn write(&self, picture: RgbImage, position: Duration) -> Result<()> {
        let (width, height) = picture.dimensions();
        let info = VideoInfo::builder(VideoFormat::Rgb, width, height).fps(self.rate).build();
        self.source.set_caps(Some(&info.and_then(|info| info.to_caps()).or_fail(&self.doing)?));
        // The source's own blocking would never end if the disk filled up.
        let max_queued = MAX_PICTURES_QUEUED * picture.len() as u64;
        let start = Instant::now();
        loop {
            let has_ended = self.has_ended_within(Duration::ZERO)?;
            if has_ended || start.elapsed() > TIMEOUT {
                fail!("{}: the encoder takes no more pictures", self.doing);
            }
            if self.source.current_level_bytes() < max_queued {
                break;
            }
            self.needs_data.recv_timeout(ERROR_CHECK_INTERVAL).ok();
        }
        let mut buffer = gst::Buffer::from_mut_slice(picture.into_raw());
        let content = buffer.make_mut();
        content.set_pts(clock_time(position));
        content.set_duration(clock_time(self.frame_duration));
        // GStreamer would otherwise take each row to be padded to four bytes.
        VideoMeta::add_full(
            content,
            VideoFrameFlags::empty(),
            VideoFormat::Rgb,
            width,
            height,
            &[0],
            &[3 * width as i32],
        )
        .or_fail(&self.doing)?;
        self.source.push_buffer(buffer).map(drop).or_fail(&self.doing)
    }

    /// Without this, the file has no index and does not play.
    pub fn finish(self) -> Result<()> {
        self.source.end_of_stream().or_fail(&self.doing)?;
        if !self.has_ended_within(TIMEOUT)? {
            fail!("{}: the encoder does not finish", self.doing);
        }
        Ok(())
    }

    fn has_ended_within(&self, timeout: Duration) -> Result<bool> {
        let kinds = [gst::MessageType::Eos, gst::MessageType::Error];
        let message = self.pipeline.bus().and_then(|bus| bus.timed_pop_filtered(clock_time(timeout), &kinds));
        match message.as_ref().map(|message| message.view()) {
            Some(gst::MessageView::Error(error)) => Err(Error::failure(error.error()).about(&self.doing)),
            other => Ok(other.is_some()),
        }
    }
}

fn clock_time(duration: Duration) -> gst::ClockTime {
    gst::ClockTime::from_nseconds(duration.as_nanos() as u64)
}

impl Drop for VideoWriter {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).ok();
    }
}
