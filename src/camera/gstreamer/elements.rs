//! Making elements, and joining them.

use std::path::Path;

use gstreamer as gst;
use gstreamer::prelude::*;

use crate::error::{Context, Error, Result};

pub const PLUGINS_REMEDY: &str = "Run `sudo apt install gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad gstreamer1.0-libav`";
pub const ASSEMBLING: &str = "cannot put the pipeline together";

pub fn start_gstreamer() -> Result<()> {
    gst::init().or_fail("GStreamer cannot start")
}

pub fn element(factory: &str) -> Result<gst::Element> {
    start_gstreamer()?;
    gst::ElementFactory::make(factory)
        .build()
        .map_err(|_| Error::refusal(format!("GStreamer has no {factory} element. {PLUGINS_REMEDY}")))
}

pub fn is_installed(factory: &str) -> bool {
    start_gstreamer().is_ok() && gst::ElementFactory::find(factory).is_some()
}

pub fn is_made_by(element: &gst::Element, factory: &str) -> bool {
    element.factory().is_some_and(|own| own.name() == factory)
}

/// For a property that only some releases of an element have.
pub fn set_if_present(element: &gst::Element, property: &str, value: &str) {
    if element.find_property(property).is_some() {
        element.set_property_from_str(property, value);
    }
}

pub fn carries_video(caps: &gst::CapsRef) -> bool {
    caps.structure(0).is_some_and(|format| {
        format.name().starts_with("video/")
            || format.name().starts_with("image/")
            || format.get::<&str>("media") == Ok("video")
    })
}

pub fn is_named(caps: &gst::CapsRef, name: &str) -> bool {
    caps.structure(0).is_some_and(|format| format.name() == name)
}

pub fn caps_of(pad: &gst::Pad) -> gst::Caps {
    pad.current_caps().unwrap_or_else(|| pad.query_caps(None))
}

/// The format that a probed event announces, if it is such an event.
pub fn announced_caps(probed: &gst::PadProbeInfo) -> Option<gst::Caps> {
    match probed.event()?.view() {
        gst::EventView::Caps(event) => Some(event.caps_owned()),
        _ => None,
    }
}

/// For each element that the pipeline has, and each that it gets later, at any depth.
pub fn on_each_element(bin: &gst::Pipeline, visit: impl Fn(&gst::Element) + Send + Sync + 'static) {
    for element in bin.iterate_recurse().into_iter().flatten() {
        visit(&element);
    }
    bin.connect_deep_element_added(move |_, _, element| visit(element));
}

pub fn add_chain(bin: &gst::Pipeline, chain: &[gst::Element]) -> Result<()> {
    bin.add_many(chain).or_fail(ASSEMBLING)?;
    for [from, to] in chain.array_windows() {
        let to = to.downgrade();
        on_video_pad(from, move |pad| match to.upgrade().and_then(|to| to.static_pad("sink")) {
            Some(sink) if !sink.is_linked() => pad.link(&sink).map(drop).or_refuse(ASSEMBLING),
            _ => Ok(()),
        })?;
    }
    Ok(())
}

/// Now, or for demuxers and decoders once they have seen the stream. The callback must not hold
/// the pipeline's elements strongly: that would leak the pipeline at every reconnection.
pub fn on_video_pad(
    element: &gst::Element,
    link: impl Fn(&gst::Pad) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    if let Some(pad) = element.static_pad("src") {
        return link(&pad);
    }
    element.connect_pad_added(move |element, pad| {
        if carries_video(&caps_of(pad))
            && let Err(error) = link(pad)
        {
            gst::element_error!(element, gst::CoreError::Negotiation, ("{}", error));
        }
    });
    Ok(())
}

/// A decoder for whatever comes. It leaves sound undecoded, and fails if there is nothing else.
pub fn video_decoder() -> Result<gst::Element> {
    let decoder = element("decodebin")?;
    decoder.connect("autoplug-continue", false, |arguments| {
        let caps = arguments.get(2).and_then(|caps| caps.get::<gst::Caps>().ok());
        let is_sound = |caps: gst::Caps| caps.structure(0).is_some_and(|format| format.name().starts_with("audio/"));
        Some((!caps.is_some_and(is_sound)).to_value())
    });
    decoder.connect_no_more_pads(|decoder| {
        if !decoder.src_pads().iter().any(|pad| carries_video(&caps_of(pad))) {
            gst::element_error!(decoder, gst::StreamError::WrongType, ("it has no video that GStreamer can decode"));
        }
    });
    Ok(decoder)
}

pub fn add_before(next: &gst::Element, new: gst::Element) -> Result<gst::Element> {
    let Some(bin) = next.parent().and_downcast::<gst::Bin>() else { return Err(Error::failure(ASSEMBLING)) };
    bin.add(&new).and_then(|()| new.link(next)).and_then(|()| new.sync_state_with_parent()).or_fail(ASSEMBLING)?;
    Ok(new)
}

/// The loader's own words for each plugin that is installed but cannot be loaded: those of these
/// elements, and any that GStreamer has given up on, whose elements it then does not list at all.
pub fn plugin_faults(elements: &[&str]) -> Vec<String> {
    if gst::init().is_err() {
        return Vec::new();
    }
    let is_given_up = |plugin: &gst::Plugin| plugin.plugin_flags().contains(gst::PluginFlags::BLACKLISTED);
    let of_elements = elements.iter().filter_map(|name| gst::ElementFactory::find(name)?.plugin());
    let plugins = of_elements.chain(gst::Registry::get().plugins().into_iter().filter(is_given_up));
    let files: std::collections::BTreeSet<_> = plugins.filter_map(|plugin| plugin.filename()).collect();
    files.iter().filter_map(|file| Some(gst::Plugin::load_file(file).err()?.message().to_string())).collect()
}

/// Whether a pipeline has a source whose bytes are gone once they have been read.
pub fn reads_a_pipe(description: &str) -> bool {
    let is_pipe = |element: gst::Element| match element.factory().map(|factory| factory.name()).as_deref() {
        Some("fdsrc") => true,
        Some("filesrc") => {
            !element.property::<Option<String>>("location").is_some_and(|path| Path::new(&path).is_file())
        }
        _ => false,
    };
    has_element(description, is_pipe)
}

pub fn reads_a_udp_port(description: &str) -> bool {
    has_element(description, |element| element.factory().is_some_and(|factory| factory.name() == "udpsrc"))
}

fn has_element(description: &str, is_it: impl Fn(gst::Element) -> bool) -> bool {
    let parsed = start_gstreamer().ok().and_then(|()| gst::parse::bin_from_description(description, false).ok());
    parsed.is_some_and(|bin| bin.iterate_recurse().into_iter().flatten().any(is_it))
}
