//! What a pipeline's errors mean to its user.

use gstreamer as gst;
use gstreamer::prelude::*;

use super::pipeline::carries_video;
use crate::camera::address::without_urls;
use crate::error::{Error, Result, refuse};

pub const PLUGINS_REMEDY: &str = "Run `sudo apt install gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad gstreamer1.0-libav`";

/// Also empties the bus, which would otherwise keep every message for ever.
pub fn first_fault(pipeline: &gst::Pipeline) -> Result<()> {
    let bus = pipeline.bus();
    while let Some(message) = bus.as_ref().and_then(|bus| bus.pop()) {
        match message.view() {
            gst::MessageView::Error(error) => return Err(explain(error)),
            gst::MessageView::Element(element) => {
                let missing = element.structure().filter(|structure| structure.name() == "missing-plugin");
                let is_video = |missing: &&gst::StructureRef| {
                    missing.get::<gst::Caps>("detail").is_ok_and(|caps| carries_video(&caps))
                };
                if let Some(name) = missing.filter(is_video).and_then(|missing| missing.get::<&str>("name").ok()) {
                    refuse!("GStreamer has no {name}. {PLUGINS_REMEDY}");
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn explain(message: &gst::message::Error) -> Error {
    let error = message.error();
    let source =
        message.src().and_then(|source| source.downcast_ref::<gst::Element>()?.factory()).map(|factory| factory.name());
    let source = source.as_deref().unwrap_or_default();
    // The detail is only searched, never shown: it quotes the URL.
    let says_401 = message
        .debug()
        .is_some_and(|detail| detail.contains("Unauthorized") || detail.contains("authentication protocol"));
    let remedy = if error.matches(gst::ResourceError::NotAuthorized) || says_401 {
        return Error::failure("the camera refused the login. Check the user and the password in its URL");
    } else if error.matches(gst::CoreError::MissingPlugin) || error.matches(gst::StreamError::CodecNotFound) {
        PLUGINS_REMEDY
    } else if source == "multipartdemux" {
        "The URL must give an MJPEG stream, not a page or one picture"
    } else if ["rtspsrc", "souphttpsrc"].contains(&source) {
        if error.matches(gst::ResourceError::NotFound) {
            "Check the path in the camera's URL"
        } else {
            "Check that the camera is on, and its address and port"
        }
    } else if error.is::<gst::StreamError>() {
        "Check that it is video, and whole"
    } else {
        "Check that it exists and can be read"
    };
    Error::failure(without_urls(error.message())).with_remedy(remedy)
}
