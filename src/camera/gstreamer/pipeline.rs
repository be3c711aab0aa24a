//! A pipeline that ends in raw frames, and what its errors mean.

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSink;

use super::sample::FORMATS;
use crate::camera::READ_PATIENCE;
use crate::error::{Context, Error, Result};

const PLUGINS_REMEDY: &str = "Run `sudo apt install gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad gstreamer1.0-libav`";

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
}

impl Pipeline {
    /// `head` is the source and what follows it, in order. Its last must give raw video.
    pub fn new(head: Vec<gst::Element>, size: Option<[usize; 2]>) -> Result<Self> {
        let mut elements = head;
        // A Jetson's decoder and Argus leave frames in memory that only this element brings out.
        if is_installed("nvvidconv") {
            elements.push(element("nvvidconv")?);
        }
        elements.push(element("videoconvert")?);
        let mut caps = gstreamer_video::VideoCapsBuilder::new().format_list(FORMATS.map(|(format, _)| format));
        if let Some([width, height]) = size {
            elements.push(element("videoscale")?);
            caps = caps.width(width as i32).height(height as i32);
        }
        let sink: AppSink =
            element("appsink")?.downcast().map_err(|_| Error::failure("GStreamer's appsink is not one"))?;
        sink.set_caps(Some(&caps.build()));
        sink.set_max_buffers(1);
        sink.set_property("sync", false);
        sink.set_property("enable-last-sample", false);
        elements.push(sink.clone().upcast());

        let pipeline = Self { bin: gst::Pipeline::new(), sink };
        pipeline.bin.add_many(&elements).or_fail("cannot put the pipeline together")?;
        for pair in elements.windows(2) {
            link(&pair[0], &pair[1])?;
        }
        Ok(pipeline)
    }

    pub fn play(&self) -> Result<()> {
        let started = self.bin.set_state(gst::State::Playing);
        self.check_bus()?;
        started.map(drop).or_fail("the pipeline does not start")
    }

    pub fn pull(&self) -> Result<Pulled> {
        let sample = self.sink.try_pull_sample(gst::ClockTime::from_mseconds(READ_PATIENCE.as_millis() as u64));
        self.check_bus()?;
        Ok(sample.map_or_else(|| if self.sink.is_eos() { Pulled::End } else { Pulled::Nothing }, Pulled::Sample))
    }

    /// Also empties the bus, which would otherwise keep every message for ever.
    fn check_bus(&self) -> Result<()> {
        let bus = self.bin.bus();
        while let Some(message) = bus.as_ref().and_then(gst::Bus::pop) {
            match message.view() {
                gst::MessageView::Error(error) => return Err(explain(&error.error())),
                gst::MessageView::Element(element) => {
                    let missing = element.structure().filter(|structure| structure.name() == "missing-plugin");
                    let is_video = |missing: &&gst::StructureRef| {
                        missing.get::<gst::Caps>("detail").is_ok_and(|caps| carries_video(&caps))
                    };
                    if let Some(name) = missing.filter(is_video).and_then(|missing| missing.get::<&str>("name").ok()) {
                        return Err(Error::refusal(format!("GStreamer has no {name}. {PLUGINS_REMEDY}")));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.bin.set_state(gst::State::Null).ok();
    }
}

fn carries_video(caps: &gst::CapsRef) -> bool {
    caps.structure(0).is_some_and(|format| {
        format.name().starts_with("video/")
            || format.name().starts_with("image/")
            || format.get::<&str>("media") == Ok("video")
    })
}

/// Demuxers and decoders get their pads only once they have seen the stream.
fn link(from: &gst::Element, to: &gst::Element) -> Result<()> {
    if from.static_pad("src").is_some() {
        return from.link(to).or_refuse("cannot put the pipeline together");
    }
    let to = to.downgrade();
    from.connect_pad_added(move |_, pad| {
        let free = to.upgrade().and_then(|to| to.static_pad("sink")).filter(|sink| !sink.is_linked());
        if let Some(sink) = free.filter(|_| carries_video(&pad.current_caps().unwrap_or_else(|| pad.query_caps(None))))
        {
            // If it fails, the pipeline reports a stream that nothing reads.
            pad.link(&sink).ok();
        }
    });
    Ok(())
}

fn explain(error: &gst::glib::Error) -> Error {
    let remedy = if error.matches(gst::CoreError::MissingPlugin) || error.matches(gst::StreamError::CodecNotFound) {
        PLUGINS_REMEDY
    } else if error.is::<gst::StreamError>() {
        "Check that it is a video, and whole"
    } else {
        "Check that it exists and can be read"
    };
    Error::failure(error.message()).with_remedy(remedy)
}
