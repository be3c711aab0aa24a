//! What a Jetson's decoder and converter need, wherever in a pipeline they turn up.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gstreamer as gst;
use gstreamer::glib;
use gstreamer::prelude::*;
use gstreamer_video::VideoInfo;
use parking_lot::Mutex;

use super::elements::{
    ASSEMBLING, add_before, announced_caps, element, is_made_by, is_named, on_each_element, set_if_present,
};
use super::sample::NVMM;
use super::shape::Shape;
use crate::camera::orientation::Orientation;
use crate::camera::reader::{OpenContext, Quirks};
use crate::error::{Result, fail};

pub const DECODER: &str = "nvv4l2decoder";
pub const CONVERTER: &str = "nvvidconv";

pub fn adapt(bin: &gst::Pipeline, context: &OpenContext) {
    let quirks = context.quirks.clone();
    let may_have_b_frames = context.settings.may_have_b_frames;
    on_each_element(bin, move |element| {
        if is_made_by(element, "decodebin") {
            guide_choice_of_decoder(element, quirks.clone());
        } else if is_made_by(element, DECODER) {
            shorten_lag(element, may_have_b_frames);
        } else if is_made_by(element, CONVERTER) {
            state_colorimetry(element);
        }
    });
}

/// The element that brings frames out of NVMM memory.
pub fn converter() -> Result<gst::Element> {
    let converter = element(CONVERTER)?;
    // Its default of four would all be held: in the sink, on their way, and by the models.
    set_if_present(&converter, "output-buffers", "12");
    Ok(converter)
}

/// A way round a pipeline's own converters, for frames that stay in NVMM memory: `nvvidconv` alone,
/// straight into the filter before the sink.
#[derive(Clone)]
pub struct NvmmBypass {
    shape: Shape,
    filter: glib::WeakRef<gst::Element>,
    orientation: Arc<Mutex<Orientation>>,
}

impl NvmmBypass {
    pub fn new(shape: Shape, filter: &gst::Element, orientation: &Arc<Mutex<Orientation>>) -> Self {
        Self { shape: shape.in_nvmm(), filter: filter.downgrade(), orientation: orientation.clone() }
    }

    fn before_filter(&self) -> Option<gst::Element> {
        self.filter.upgrade()?.static_pad("sink")?.peer()?.parent_element()
    }

    pub fn is_taken(&self) -> bool {
        self.before_filter().is_some_and(|element| is_made_by(&element, CONVERTER))
    }

    /// Returns its first element.
    pub fn take(&self) -> Result<gst::Element> {
        let Some(filter) = self.filter.upgrade() else { fail!("{ASSEMBLING}") };
        let Some(before) = self.before_filter() else { fail!("{ASSEMBLING}") };
        if self.is_taken() {
            return Ok(before);
        }
        before.unlink(&filter);
        filter.set_property("caps", self.shape.caps(Orientation::NoTransforms));
        let converter = element(CONVERTER)?;
        // The frames then come from its own few buffers, each of which is registered with CUDA once.
        set_if_present(&converter, "bl-output", "false");
        self.shape.watch_orientation(&converter, &filter, &self.orientation);
        add_before(&filter, converter)
    }
}

/// Must come before the decoder is started. Unless a picture then comes, the next attempt does without it.
pub fn set_up_for_jpeg(decoder: &gst::Element, quirks: &Arc<Quirks>) {
    set_if_present(decoder, "mjpeg", "true");
    quirks.hardware_jpeg_on_trial.store(true, Relaxed);
    for pad in decoder.src_pads() {
        let quirks = quirks.clone();
        pad.add_probe(gst::PadProbeType::BUFFER, move |_, _| {
            quirks.hardware_jpeg_on_trial.store(false, Relaxed);
            gst::PadProbeReturn::Remove
        });
    }
}

/// A decoder that fails on a later JPEG frame is given up too.
pub fn note_failure(element: &gst::Element, quirks: &Quirks) {
    let takes_jpeg = |pad: &gst::Pad| pad.current_caps().is_some_and(|caps| is_named(&caps, "image/jpeg"));
    if is_made_by(element, DECODER) && element.sink_pads().iter().any(takes_jpeg) {
        quirks.hardware_jpeg_on_trial.store(true, Relaxed);
    }
}

/// By rank, `decodebin` takes the hardware decoder before any software, but sets no property on it.
fn guide_choice_of_decoder(decodebin: &gst::Element, quirks: Arc<Quirks>) {
    let is_next_for_jpeg = Arc::new(AtomicBool::new(false));
    let chosen = is_next_for_jpeg.clone();
    let known = quirks.clone();
    decodebin.connect("autoplug-select", false, move |arguments| {
        let caps = arguments.get(2).and_then(|caps| caps.get::<gst::Caps>().ok());
        let factory = arguments.get(3).and_then(|factory| factory.get::<gst::ElementFactory>().ok());
        let is_hardware_jpeg = caps.is_some_and(|caps| is_named(&caps, "image/jpeg"))
            && factory.is_some_and(|factory| [DECODER, "nvjpegdec"].contains(&factory.name().as_str()));
        chosen.store(is_hardware_jpeg, Relaxed);
        let answer = if is_hardware_jpeg && known.hardware_jpeg_fails.load(Relaxed) { "skip" } else { "try" };
        glib::EnumClass::with_type(glib::Type::from_name("GstAutoplugSelectResult")?)?.to_value_by_nick(answer)
    });
    if let Some(decodebin) = decodebin.downcast_ref::<gst::Bin>() {
        decodebin.connect_element_added(move |_, element| {
            let is_for_jpeg = is_next_for_jpeg.swap(false, Relaxed);
            if is_for_jpeg {
                set_up_for_jpeg(element, &quirks);
            }
        });
    }
}

/// The decoder holds six to ten frames back in case they need reordering, which only B-frames do.
fn shorten_lag(decoder: &gst::Element, may_have_b_frames: bool) {
    for pad in decoder.sink_pads() {
        pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |pad, probed| {
            if let Some((caps, decoder)) = announced_caps(probed).zip(pad.parent_element()) {
                let profile = caps.structure(0).and_then(|format| format.get::<&str>("profile").ok());
                if !may_have_b_frames || matches!(profile, Some("baseline" | "constrained-baseline")) {
                    set_if_present(&decoder, "disable-dpb", "true");
                }
            }
            gst::PadProbeReturn::Ok
        });
    }
}

/// JetPack 4's converter gives BT.601 and does not say so. Above 576 lines, GStreamer would assume BT.709.
fn state_colorimetry(converter: &gst::Element) {
    for pad in converter.src_pads() {
        pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, |_, probed| {
            if let Some(mut caps) = announced_caps(probed)
                && caps.features(0).is_none_or(|memory| !memory.contains(NVMM))
                && caps.structure(0).is_some_and(|format| !format.has_field("colorimetry"))
                && VideoInfo::from_caps(&caps).is_ok_and(|info| info.is_yuv())
            {
                caps.make_mut().set("colorimetry", "bt601");
                probed.data = Some(gst::PadProbeData::Event(gst::event::Caps::new(&caps)));
            }
            gst::PadProbeReturn::Ok
        });
    }
}
