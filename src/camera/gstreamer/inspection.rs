//! What a running pipeline shows of how it decodes.

use std::sync::Arc;
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use parking_lot::Mutex;

use super::elements::is_named;
use super::pipeline::Pipeline;

pub struct Decoder {
    /// The name of GStreamer's element.
    pub name: String,
    pub is_hardware: bool,
    pub is_for_jpeg: bool,
}

impl Pipeline {
    /// Returns `None` if the frames arrive raw, or if no decoder has been chosen yet.
    pub fn decoder(&self) -> Option<Decoder> {
        let decoders = self.bin.iterate_recurse().into_iter().flatten().filter_map(|element| {
            let factory = element.factory()?;
            let class = factory.klass();
            if class.contains("Bin") || !class.contains("Decoder") || class.contains("Audio") {
                return None;
            }
            let name = factory.name().to_string();
            // Elements that were written for GStreamer 1.14 have no such class.
            let is_hardware = class.contains("Hardware") || ["nv", "omx", "v4l2"].iter().any(|of| name.starts_with(of));
            let input = element.static_pad("sink")?.current_caps()?;
            Some(Decoder { name, is_hardware, is_for_jpeg: is_named(&input, "image/jpeg") })
        });
        decoders.max_by_key(|decoder| decoder.is_hardware)
    }

    /// Returns the rate that the stream says it has, which not every camera's does.
    pub fn stated_fps(&self) -> Option<f64> {
        let caps = self.sink.static_pad("sink")?.current_caps()?;
        let rate = caps.structure(0)?.get::<gst::Fraction>("framerate").ok()?;
        Some(f64::from(rate.numer()) / f64::from(rate.denom()))
    }

    /// Returns a list that gains the timestamp of each further frame, for as long as the pipeline runs.
    pub fn record_timestamps(&self) -> Arc<Mutex<Vec<Duration>>> {
        let timestamps = Arc::new(Mutex::new(Vec::new()));
        if let Some(pad) = self.sink.static_pad("sink") {
            let recorded = timestamps.clone();
            pad.add_probe(gst::PadProbeType::BUFFER, move |_, probed| {
                recorded.lock().extend(probed.buffer().and_then(|buffer| buffer.pts()).map(Duration::from));
                gst::PadProbeReturn::Ok
            });
        }
        timestamps
    }
}
