//! A pipeline that ends in frames for us.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSink;

use super::faults::{PLUGINS_REMEDY, first_fault};
use super::sample::FORMATS;
use crate::camera::READ_PATIENCE;
use crate::camera::gate::Gate;
use crate::error::{Context, Error, Result};

const ASSEMBLING: &str = "cannot put the pipeline together";

pub fn element(factory: &str) -> Result<gst::Element> {
    gst::init().or_fail("GStreamer cannot start")?;
    gst::ElementFactory::make(factory)
        .build()
        .map_err(|_| Error::refusal(format!("GStreamer has no {factory} element. {PLUGINS_REMEDY}")))
}

pub fn is_installed(factory: &str) -> bool {
    gst::init().is_ok() && gst::ElementFactory::find(factory).is_some()
}

pub enum Pulled {
    Sample(gst::Sample),
    Nothing,
    End,
}

/// Stopped when dropped.
pub struct Pipeline {
    pub bin: gst::Pipeline,
    pub sink: AppSink,
    pub gives_jpeg: bool,
    /// Frames that have reached the sink and have not been pulled.
    unpulled: Arc<AtomicU64>,
}

impl Pipeline {
    /// `head` is the source and what follows it, in order. Its last must give raw video.
    pub fn to_raw(head: Vec<gst::Element>, size: Option<[usize; 2]>, gate: Option<&Arc<Gate>>) -> Result<Self> {
        let bin = gst::Pipeline::new();
        if let Some(gate) = gate.cloned() {
            bin.connect_deep_element_added(move |_, _, element| gate_jpeg_decoder(element, &gate));
        }
        add_chain(&bin, &head)?;
        Self::continue_to_raw(bin, &head[head.len() - 1], size, gate)
    }

    pub fn continue_to_raw(
        bin: gst::Pipeline,
        end: &gst::Element,
        size: Option<[usize; 2]>,
        gate: Option<&Arc<Gate>>,
    ) -> Result<Self> {
        let mut tail = vec![element("videoconvert")?];
        let mut caps = gstreamer_video::VideoCapsBuilder::new().format_list(FORMATS.map(|(format, _)| format));
        if let Some([width, height]) = size {
            tail.push(element("videoscale")?);
            caps = caps.width(width as i32).height(height as i32);
        }
        let pipeline = Self::with_sink(bin, &caps.build(), false)?;
        tail.push(pipeline.sink.clone().upcast());
        add_chain(&pipeline.bin, &tail)?;
        let (converter, gate) = (tail[0].downgrade(), gate.cloned());
        on_video_pad(end, move |pad| {
            let converter =
                converter.upgrade().filter(|converter| converter.sink_pads().iter().all(|pad| !pad.is_linked()));
            converter.map_or(Ok(()), |converter| link_raw(pad, &converter, gate.as_ref()))
        })?;
        Ok(pipeline)
    }

    /// `head` must end in whole JPEG frames.
    pub fn to_jpeg(mut head: Vec<gst::Element>) -> Result<Self> {
        let pipeline = Self::with_sink(gst::Pipeline::new(), &gst::Caps::new_empty_simple("image/jpeg"), true)?;
        head.push(pipeline.sink.clone().upcast());
        add_chain(&pipeline.bin, &head).map(|()| pipeline)
    }

    fn with_sink(bin: gst::Pipeline, caps: &gst::Caps, gives_jpeg: bool) -> Result<Self> {
        let sink: AppSink =
            element("appsink")?.downcast().map_err(|_| Error::failure("GStreamer's appsink is not one"))?;
        sink.set_caps(Some(caps));
        sink.set_max_buffers(1);
        sink.set_property("sync", false);
        sink.set_property("enable-last-sample", false);
        let unpulled = Arc::new(AtomicU64::new(0));
        for pad in sink.sink_pads() {
            let unpulled = unpulled.clone();
            pad.add_probe(gst::PadProbeType::BUFFER, move |_, _| {
                unpulled.fetch_add(1, Relaxed);
                gst::PadProbeReturn::Ok
            });
        }
        Ok(Self { bin, sink, gives_jpeg, unpulled })
    }

    fn change_to(&self, state: gst::State) -> Result<gst::StateChangeSuccess> {
        let changed = self.bin.set_state(state);
        first_fault(&self.bin)?;
        changed.or_fail("the pipeline does not start")
    }

    pub fn is_live(&self) -> Result<bool> {
        self.change_to(gst::State::Paused).map(|changed| changed == gst::StateChangeSuccess::NoPreroll)
    }

    pub fn play(&self) -> Result<()> {
        self.change_to(gst::State::Playing).map(drop)
    }

    pub fn pull(&self) -> Result<Pulled> {
        let sample = self.sink.try_pull_sample(gst::ClockTime::from_mseconds(READ_PATIENCE.as_millis() as u64));
        first_fault(&self.bin)?;
        Ok(sample.map_or_else(|| if self.sink.is_eos() { Pulled::End } else { Pulled::Nothing }, Pulled::Sample))
    }

    /// After a pull: how many frames newer ones have pushed out of the sink. Of the others that
    /// have reached it, one was just pulled and one may be waiting.
    pub fn take_overwritten(&self) -> u64 {
        let reached = self.unpulled.fetch_update(Relaxed, Relaxed, |reached| Some(reached.saturating_sub(1).min(1)));
        reached.unwrap_or(0).saturating_sub(2)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.bin.set_state(gst::State::Null).ok();
    }
}

pub fn carries_video(caps: &gst::CapsRef) -> bool {
    caps.structure(0).is_some_and(|format| {
        format.name().starts_with("video/")
            || format.name().starts_with("image/")
            || format.get::<&str>("media") == Ok("video")
    })
}

fn caps_of(pad: &gst::Pad) -> gst::Caps {
    pad.current_caps().unwrap_or_else(|| pad.query_caps(None))
}

fn add_chain(bin: &gst::Pipeline, chain: &[gst::Element]) -> Result<()> {
    bin.add_many(chain).or_fail(ASSEMBLING)?;
    for [from, to] in chain.array_windows() {
        let to = to.downgrade();
        on_video_pad(from, move |pad| {
            let free = to.upgrade().and_then(|to| to.static_pad("sink")).filter(|sink| !sink.is_linked());
            free.map_or(Ok(()), |sink| pad.link(&sink).map(drop).or_refuse(ASSEMBLING))
        })?;
    }
    Ok(())
}

/// Now, or for demuxers and decoders once they have seen the stream. The callback must not hold
/// the pipeline's elements strongly: that would leak the pipeline at every reconnection.
fn on_video_pad(element: &gst::Element, link: impl Fn(&gst::Pad) -> Result<()> + Send + Sync + 'static) -> Result<()> {
    if let Some(pad) = element.static_pad("src") {
        return link(&pad);
    }
    element.connect_pad_added(move |element, pad| {
        if let Some(Err(error)) = carries_video(&caps_of(pad)).then(|| link(pad)) {
            gst::element_error!(element, gst::CoreError::Negotiation, ("{}", error));
        }
    });
    Ok(())
}

/// Argus and a Jetson's decoder leave frames in memory that only `nvvidconv` brings out. That
/// element cannot go from ordinary memory to ordinary memory, so it is added only where needed.
fn link_raw(pad: &gst::Pad, converter: &gst::Element, gate: Option<&Arc<Gate>>) -> Result<()> {
    let mut first = converter.clone();
    if let Some(bin) = converter
        .parent()
        .and_downcast::<gst::Bin>()
        .filter(|_| caps_of(pad).features(0).is_some_and(|memory| memory.contains("memory:NVMM")))
    {
        first = element("nvvidconv")?;
        // Its default of four would all be held, by the sink, the mailbox and a turn.
        if first.find_property("output-buffers").is_some() {
            first.set_property_from_str("output-buffers", "8");
        }
        bin.add(&first)
            .and_then(|()| first.link(converter))
            .and_then(|()| first.sync_state_with_parent())
            .or_fail(ASSEMBLING)?;
    }
    for sink in first.sink_pads() {
        pad.link(&sink).or_refuse("the pipeline must end in raw video")?;
        if let Some(gate) = gate {
            add_gate(&sink, gate, "video/x-raw");
        }
    }
    Ok(())
}

/// Each JPEG frame stands alone, so one that is not wanted need not be decoded at all.
fn gate_jpeg_decoder(element: &gst::Element, gate: &Arc<Gate>) {
    if element.factory().is_some_and(|factory| factory.has_type(gst::ElementFactoryType::DECODER)) {
        element.sink_pads().iter().for_each(|pad| add_gate(pad, gate, "image/jpeg"));
    }
}

fn add_gate(pad: &gst::Pad, gate: &Arc<Gate>, only_for: &'static str) {
    let gate = gate.clone();
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, _| {
        let applies =
            pad.current_caps().is_some_and(|caps| caps.structure(0).is_some_and(|format| format.name() == only_for));
        if applies && !gate.admits() { gst::PadProbeReturn::Drop } else { gst::PadProbeReturn::Ok }
    });
}
