//! A pipeline that ends in frames for us.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSink;
use parking_lot::Mutex;

use super::elements::{
    ASSEMBLING, add_before, add_chain, announced_caps, caps_of, element, is_named, on_each_element, on_video_pad,
};
use super::faults::first_fault;
use super::jetson::{self, NvmmBypass};
use super::libav;
use super::mp4;
use super::program_stream;
use super::sample::{BufferLoans, NVMM, check_intact, to_frame};
use super::shape::Shape;
use crate::camera::gate::Gate;
use crate::camera::orientation::{Orientation, upright};
use crate::camera::reader::OpenContext;
use crate::error::{Context, Error, Result};
use crate::vision::Frame;

/// After an element has failed, the decoder gets this long for each frame that it still has.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

pub enum Pulled {
    Sample(gst::Sample),
    Nothing,
    End,
}

/// Stopped when dropped, which can block for ever. So that a failure is reported before that, a
/// pipeline is started only once a reader owns it.
pub struct Pipeline {
    pub bin: gst::Pipeline,
    pub(super) sink: AppSink,
    /// Asked about each frame before it is decoded or converted, once it is set.
    early_gate: Arc<OnceLock<Arc<Gate>>>,
    orientation: Arc<Mutex<Orientation>>,
    loans: BufferLoans,
    /// Ends the pipeline, so that the next one brings its frames through RAM.
    import_failure: OnceLock<Error>,
    /// An element has failed, and a file's frames from before that are still being pulled.
    deferred_fault: OnceLock<Error>,
    context: OpenContext,
}

impl Pipeline {
    /// `head` is the source and what follows it, in order. Its last must give raw video.
    pub fn new(head: &[gst::Element], context: &OpenContext) -> Result<Self> {
        let bin = gst::Pipeline::new();
        add_chain(&bin, head)?;
        Self::continuing(bin, &head[head.len() - 1], context)
    }

    /// `end` is the element in `bin` that gives raw video.
    pub fn continuing(bin: gst::Pipeline, end: &gst::Element, context: &OpenContext) -> Result<Self> {
        jetson::adapt(&bin, context);
        libav::adapt(&bin);
        program_stream::adapt(&bin);
        mp4::tag_orientation(&bin);
        let shape = Shape::of(&context.settings);
        let converter = element("videoconvert")?;
        let filter = element("capsfilter")?;
        filter.set_property("caps", shape.caps(Orientation::NoTransforms));
        let sink: AppSink = element("appsink")?.downcast().map_err(|_| Error::failure(ASSEMBLING))?;
        // A full sink holds the pipeline up rather than drop a frame, so a burst arrives whole.
        sink.set_max_buffers(2);
        sink.set_property("sync", false);
        sink.set_property("enable-last-sample", false);

        let mut tail = vec![converter.clone()];
        if shape.may_scale() {
            let scaler = element("videoscale")?;
            scaler.set_property("add-borders", false);
            tail.push(scaler);
        }
        tail.extend([filter.clone(), sink.clone().upcast()]);
        add_chain(&bin, &tail)?;
        let orientation = Arc::new(Mutex::new(Orientation::NoTransforms));
        shape.watch_orientation(&converter, &filter, &orientation);
        let bypass = context.nvmm_importer.as_ref().map(|_| NvmmBypass::new(shape, &filter, &orientation));
        let junction = Junction { converter: converter.downgrade(), gate: Arc::default(), bypass };
        let early_gate = junction.gate.clone();
        on_video_pad(end, move |pad| junction.link_when_memory_is_known(pad))?;
        Ok(Self {
            bin,
            sink,
            early_gate,
            orientation,
            loans: BufferLoans::default(),
            import_failure: OnceLock::new(),
            deferred_fault: OnceLock::new(),
            context: context.clone(),
        })
    }

    /// Has frames that no model wants dropped as early as can be. That is only for a source that
    /// sets its own pace: any other would race through them.
    pub fn skip_unwanted_frames(&self) {
        self.early_gate.get_or_init(|| self.context.gate.clone());
        let gate = self.early_gate.clone();
        // Each JPEG frame stands alone, so one that is not wanted need not be decoded at all.
        on_each_element(&self.bin, move |element| {
            let is_decoder =
                element.factory().is_some_and(|factory| factory.has_type(gst::ElementFactoryType::DECODER));
            if is_decoder && let Some(pad) = element.static_pad("sink") {
                add_gate(&pad, gate.clone(), "image/jpeg");
            }
        });
    }

    fn change_to(&self, state: gst::State) -> Result<gst::StateChangeSuccess> {
        let changed = self.bin.set_state(state);
        self.check()?;
        changed.or_fail("the pipeline does not start")
    }

    /// Whether its source sets its own pace.
    pub fn is_live(&self) -> Result<bool> {
        self.change_to(gst::State::Paused).map(|changed| changed == gst::StateChangeSuccess::NoPreroll)
    }

    pub fn play(&self) -> Result<()> {
        self.change_to(gst::State::Playing).map(drop)
    }

    /// As `play`, but it leaves a failure further on in the file to `pull_from_file`.
    pub fn play_file(&self) -> Result<()> {
        let started = self.bin.set_state(gst::State::Playing);
        if started.is_err() {
            self.check()?;
        }
        started.map(drop).or_fail("the pipeline does not start")
    }

    /// Fails if an element has failed, or a frame could not be imported from NVMM memory.
    pub fn check(&self) -> Result<()> {
        first_fault(&self.bin, &self.context)?;
        self.check_import()
    }

    pub fn forget_faults(&self) {
        if let Some(bus) = self.bin.bus() {
            bus.iter().for_each(drop);
        }
    }

    fn check_import(&self) -> Result<()> {
        self.import_failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn pull(&self, timeout: Duration) -> Result<Pulled> {
        let pulled = self.pull_sample(timeout);
        self.check().map(|()| pulled)
    }

    /// As `pull`, but an element's failure is reported only after the frames that came before it. A demuxer runs
    /// ahead of the decoder, so it would otherwise depend on the machine's speed where a damaged file ends.
    pub fn pull_from_file(&self, timeout: Duration) -> Result<Pulled> {
        self.check_import()?;
        let mut pulled = self.pull_sample(timeout);
        if self.deferred_fault.get().is_none()
            && let Err(fault) = first_fault(&self.bin, &self.context)
        {
            self.deferred_fault.set(fault).ok();
        }
        let Some(fault) = self.deferred_fault.get() else { return Ok(pulled) };
        if let Pulled::Nothing = pulled {
            pulled = self.pull_sample(DRAIN_TIMEOUT);
        }
        if let Pulled::Sample(_) = pulled { Ok(pulled) } else { Err(fault.clone()) }
    }

    fn pull_sample(&self, timeout: Duration) -> Pulled {
        match self.sink.try_pull_sample(gst::ClockTime::from_mseconds(timeout.as_millis() as u64)) {
            Some(sample) => Pulled::Sample(sample),
            None if self.sink.is_eos() => Pulled::End,
            None => Pulled::Nothing,
        }
    }

    /// Returns the sample as a frame, turned upright.
    pub fn frame_of(&self, sample: &gst::Sample) -> Result<Frame> {
        let is_in_nvmm = sample.caps().and_then(|caps| caps.features(0)).is_some_and(|memory| memory.contains(NVMM));
        let frame = match &self.context.nvmm_importer {
            Some(import) if is_in_nvmm => check_intact(sample)
                .and_then(|()| import(sample).inspect_err(|error| _ = self.import_failure.set(error.clone()))),
            _ => to_frame(sample, &self.loans),
        };
        Ok(upright(frame?, *self.orientation.lock()))
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.bin.set_state(gst::State::Null).ok();
    }
}

/// Where the source's part of a pipeline meets ours.
#[derive(Clone)]
struct Junction {
    converter: gst::glib::WeakRef<gst::Element>,
    gate: Arc<OnceLock<Arc<Gate>>>,
    bypass: Option<NvmmBypass>,
}

impl Junction {
    /// Argus and a Jetson's decoder leave frames in memory that only `nvvidconv` brings out. That
    /// element cannot go from ordinary memory to ordinary memory, so it is added only where needed.
    /// Behind a decoder that has not been chosen yet, only the first format tells.
    fn link_when_memory_is_known(&self, pad: &gst::Pad) -> Result<()> {
        let offered = caps_of(pad);
        let in_nvmm = offered.iter_with_features().filter(|(_, memory)| memory.contains(NVMM)).count();
        if in_nvmm == 0 || in_nvmm == offered.size() {
            return self.link(pad, in_nvmm > 0);
        }
        let junction = self.clone();
        pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |pad, probed| {
            let Some(caps) = announced_caps(probed) else { return gst::PadProbeReturn::Ok };
            if let Err(error) = junction.link(pad, caps.features(0).is_some_and(|memory| memory.contains(NVMM)))
                && let Some(element) = pad.parent_element()
            {
                gst::element_error!(element, gst::CoreError::Negotiation, ("{}", error));
            }
            gst::PadProbeReturn::Remove
        });
        Ok(())
    }

    fn link(&self, pad: &gst::Pad, is_in_nvmm: bool) -> Result<()> {
        let Some(mut first) = self.converter.upgrade() else { return Ok(()) };
        let peer_of = |element: &gst::Element| element.static_pad("sink")?.peer()?.parent_element();
        let bypass = self.bypass.as_ref().filter(|bypass| bypass.is_taken() || is_in_nvmm && peer_of(&first).is_none());
        if let Some(bypass) = bypass {
            first = bypass.take()?;
            if !is_in_nvmm || peer_of(&first).is_some() {
                return Ok(());
            }
        }
        match peer_of(&first) {
            // It was added for a pad that has gone since, as when HLS changes its bit rate.
            Some(nvvidconv) if is_in_nvmm && peer_of(&nvvidconv).is_none() => first = nvvidconv,
            // Of several video streams, the first is used.
            Some(_) => return Ok(()),
            None if is_in_nvmm && bypass.is_none() => first = add_before(&first, jetson::converter()?)?,
            None => {}
        }
        let Some(sink) = first.static_pad("sink") else { return Err(Error::failure(ASSEMBLING)) };
        pad.link(&sink).or_refuse("the pipeline must end in raw video")?;
        add_gate(pad, self.gate.clone(), "video/x-raw");
        Ok(())
    }
}

fn add_gate(pad: &gst::Pad, gate: Arc<OnceLock<Arc<Gate>>>, only_for: &'static str) {
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, _| match (gate.get(), pad.current_caps()) {
        (Some(gate), Some(caps)) if is_named(&caps, only_for) && !gate.admits() => gst::PadProbeReturn::Drop,
        _ => gst::PadProbeReturn::Ok,
    });
}
