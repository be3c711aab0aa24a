//! Keeps FFmpeg's decoders from crashing the process on a pixel format that GStreamer does not know.

use gstreamer as gst;
use gstreamer::prelude::*;

use super::elements::{announced_caps, on_each_element, set_if_present};

/// With direct rendering, a decoder writes into GStreamer's buffers, and for a format such as 10-bit grey it gets none.
/// That saves a copy of each frame, so it stays on for the format that cameras send.
pub fn adapt(bin: &gst::Pipeline) {
    on_each_element(bin, |element| {
        let is_libav = element.factory().is_some_and(|factory| factory.name().starts_with("avdec_"));
        if !is_libav {
            return;
        }
        let Some(input) = element.static_pad("sink") else { return };
        input.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, |input, probed| {
            if let Some(caps) = announced_caps(probed)
                && let Some(decoder) = input.parent_element()
                && !is_usual_format(&caps)
            {
                set_if_present(&decoder, "direct-rendering", "false");
            }
            gst::PadProbeReturn::Ok
        });
    });
}

fn is_usual_format(caps: &gst::Caps) -> bool {
    caps.structure(0).is_some_and(|format| {
        format.get::<&str>("chroma-format") == Ok("4:2:0") && format.get::<u32>("bit-depth-luma") == Ok(8)
    })
}
