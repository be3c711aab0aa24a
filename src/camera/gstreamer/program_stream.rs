//! Two faults of `mpegpsdemux` with MPEG program streams, which is what video recorders export.

use std::sync::{Arc, OnceLock};

use gstreamer as gst;
use gstreamer::prelude::*;

use super::elements::{is_made_by, is_named, on_each_element};

const MPEG_VIDEO: &str = "video/mpeg";

pub fn adapt(bin: &gst::Pipeline) {
    on_each_element(bin, |element| {
        if is_made_by(element, "mpegpsdemux") {
            correct_codec(element);
            element.connect_pad_added(|_, pad| keep_every_frame(pad));
        }
    });
}

/// Where a stream has no map of its content, the demuxer takes any video for MPEG-2. `decodebin` connects to the
/// demuxer after this does, and so sees the corrected format.
fn correct_codec(demuxer: &gst::Element) {
    let Some(input) = demuxer.static_pad("sink") else { return };
    let codec = Arc::new(OnceLock::new());
    let found = codec.clone();
    input.add_probe(gst::PadProbeType::BUFFER, move |_, probed| {
        let bytes = probed.buffer().and_then(|buffer| buffer.map_readable().ok());
        let Some(name) = bytes.and_then(|bytes| first_codec_in(&bytes)) else { return gst::PadProbeReturn::Ok };
        found.get_or_init(|| name);
        gst::PadProbeReturn::Remove
    });
    demuxer.connect_pad_added(move |_, pad| {
        if let Some(name) = codec.get().filter(|name| **name != MPEG_VIDEO)
            && pad.current_caps().is_some_and(|caps| is_named(&caps, MPEG_VIDEO))
        {
            let caps = gst::Caps::builder(*name).field("stream-format", "byte-stream").build();
            pad.push_event(gst::event::Caps::new(&caps));
        }
    });
}

/// Returns the media type of the first header that only one codec has.
fn first_codec_in(bytes: &[u8]) -> Option<&'static str> {
    bytes.array_windows().find_map(|window| match window {
        // A sequence, a group of pictures, or an extension, which follows the header of each MPEG-2 picture.
        [0, 0, 1, 0xb0 | 0xb3 | 0xb5 | 0xb6 | 0xb8, _, _] => Some(MPEG_VIDEO),
        // A sequence parameter set of the Baseline, Main, Extended or a High profile.
        [0, 0, 1, 0x27 | 0x47 | 0x67, 66 | 77 | 88 | 100 | 110 | 122 | 244, _] => Some("video/x-h264"),
        // The first video parameter set.
        [0, 0, 1, 0x40, 0x01, 0x0c] => Some("video/x-h265"),
        _ => None,
    })
}

/// In a file, the demuxer ends its segment at the last timestamp that it finds at the start of a pack. Decoders drop
/// what lies beyond the segment, which is the last frame or more.
fn keep_every_frame(pad: &gst::Pad) {
    pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, |_, probed| {
        if let Some(gst::EventView::Segment(event)) = probed.event().map(|event| event.view())
            && let Ok(mut segment) = event.segment().clone().downcast::<gst::ClockTime>()
        {
            segment.set_start(gst::ClockTime::ZERO);
            segment.set_stop(gst::ClockTime::NONE);
            let unbounded = gst::event::Segment::builder(&segment).seqnum(event.seqnum()).build();
            probed.data = Some(gst::PadProbeData::Event(unbounded));
        }
        gst::PadProbeReturn::Ok
    });
}
