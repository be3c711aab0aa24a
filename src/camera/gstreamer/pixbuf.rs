//! Decodes a picture file with GdkPixbuf, whose libtiff knows kinds of TIFF that no Rust library does.

use std::path::Path;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSink;
use image::RgbImage;

use super::elements::{ASSEMBLING, add_chain, element};
use super::sample::video_info;
use crate::camera::reader::FILE_TIMEOUT;
use crate::error::{Context, Error, Result, refuse};

pub fn decode_with_pixbuf(path: &Path) -> Result<RgbImage> {
    let file = element("filesrc")?;
    file.set_property("location", &*path.to_string_lossy());
    let sink: AppSink = element("appsink")?.downcast().map_err(|_| Error::failure(ASSEMBLING))?;
    sink.set_caps(Some(&gst::Caps::builder("video/x-raw").field("format", "RGB").build()));
    let bin = gst::Pipeline::new();
    add_chain(&bin, &[file, element("gdkpixbufdec")?, element("videoconvert")?, sink.clone().upcast()])?;
    // Waiting for the state, unlike waiting for a sample, ends as soon as an element fails.
    let is_decoded = bin.set_state(gst::State::Paused).is_ok()
        && bin.state(gst::ClockTime::from_seconds(FILE_TIMEOUT.as_secs())).0 == Ok(gst::StateChangeSuccess::Success);
    let sample = if is_decoded { sink.try_pull_preroll(gst::ClockTime::ZERO) } else { None };
    bin.set_state(gst::State::Null).ok();
    let Some(sample) = sample else { refuse!("it is damaged") };
    let info = video_info(&sample)?;
    let Some(buffer) = sample.buffer() else { refuse!("it is damaged") };
    let bytes = buffer.map_readable().or_fail("a frame's memory cannot be read")?;
    let rows = bytes.chunks(info.stride()[0] as usize);
    let pixels = rows.flat_map(|row| row.iter().take(3 * info.width() as usize)).copied().collect();
    RgbImage::from_raw(info.width(), info.height(), pixels).ok_or_else(|| Error::refusal("it lacks pixels"))
}
