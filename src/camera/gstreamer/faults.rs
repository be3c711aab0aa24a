//! What a pipeline's errors mean to its user.

use std::sync::atomic::Ordering::Relaxed;

use gstreamer as gst;
use gstreamer::prelude::*;

use super::elements::{PLUGINS_REMEDY, carries_video, is_made_by};
use super::{jetson, redirects};
use crate::camera::address::{Address, without_urls};
use crate::camera::reachability;
use crate::camera::reader::OpenContext;
use crate::error::{Error, Result, refuse};

const UNSUPPORTED_TRANSPORT: u32 = 461;
pub const VIDEO_REMEDY: &str = "Check that it is video, and whole. If it plays elsewhere, GStreamer may lack its pixel \
    format: convert it with `ffmpeg -i IN -pix_fmt yuv420p OUT.mp4`";

/// Also empties the bus, which would otherwise keep every message for ever.
pub fn first_fault(pipeline: &gst::Pipeline, context: &OpenContext) -> Result<()> {
    let Some(bus) = pipeline.bus() else { return Ok(()) };
    while let Some(message) = bus.pop() {
        match message.view() {
            gst::MessageView::Error(error) => return Err(explain(error, context)),
            gst::MessageView::Element(element) => {
                if let Some(name) = element.structure().and_then(missing_video_plugin) {
                    refuse!("GStreamer has no {name}. {PLUGINS_REMEDY}");
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn missing_video_plugin(message: &gst::StructureRef) -> Option<&str> {
    let is_for_video = message.get::<gst::Caps>("detail").is_ok_and(|caps| carries_video(&caps));
    if message.name() == "missing-plugin" && is_for_video { message.get("name").ok() } else { None }
}

fn explain(message: &gst::message::Error, context: &OpenContext) -> Error {
    let error = message.error();
    let address = context.settings.source.address();
    let element = message.src().and_then(|element| element.downcast_ref::<gst::Element>());
    if let Some(element) = element {
        jetson::note_failure(element, &context.quirks);
    }
    let is_from_source = element.is_some_and(|element| {
        element.element_flags().contains(gst::ElementFlags::SOURCE) || is_made_by(element, "rtspsrc")
    });
    let reported = Error::failure(match address {
        Some(address) => address.without_secrets(error.message()),
        None => without_urls(error.message()),
    });
    let status = if is_from_source { status_of(message) } else { None };
    if status == Some(401) || status.is_none() && error.matches(gst::ResourceError::NotAuthorized) {
        let elsewhere = element.zip(address).and_then(|(source, own)| redirects::explain_foreign_login(source, own));
        let refused = || Error::failure("the camera refused the login. Check its user and its password");
        return elsewhere.unwrap_or_else(refused);
    }
    // This is what `rtspsrc` makes of a camera that refuses to set up any stream.
    if is_rtsp(element) && error.matches(gst::StreamError::CodecNotFound) {
        return explain_transport(context);
    }
    if error.matches(gst::CoreError::MissingPlugin) || error.matches(gst::StreamError::CodecNotFound) {
        return reported.with_remedy(PLUGINS_REMEDY);
    }
    match (status, address) {
        (Some(status), _) => explain_status(status, context),
        (None, Some(_)) if error.matches(gst::ResourceError::NotFound) && is_rtsp(element) => {
            explain_status(404, context)
        }
        (None, Some(address)) if error.is::<gst::ResourceError>() => explain_network(reported, address, context),
        // This is all that some releases of `souphttpsrc` say of a certificate.
        (None, Some(address)) if is_from_source && error.matches(gst::StreamError::Failed) => {
            explain_network(reported, address, context)
        }
        _ if error.is::<gst::StreamError>() && !context.settings.source.is_live() => reported.with_remedy(VIDEO_REMEDY),
        _ if error.is::<gst::StreamError>() => reported.with_remedy("Check that it is video, and whole"),
        _ if error.is::<gst::ResourceError>() => reported.with_remedy("Check that it exists and can be read"),
        _ => reported,
    }
}

fn is_rtsp(element: Option<&gst::Element>) -> bool {
    element.is_some_and(|element| is_made_by(element, "rtspsrc"))
}

/// The status of the HTTP or RTSP answer that an error is about.
fn status_of(message: &gst::message::Error) -> Option<u32> {
    let details = message.details();
    let stated = ["http-status-code", "rtsp-status-code"].iter().find_map(|field| details?.get::<u32>(*field).ok());
    // Before GStreamer 1.24, `rtspsrc` has it only in a text for developers. That text is never
    // shown, since it quotes the URL.
    let in_text = || {
        let text = without_urls(message.debug()?.split_once('\n')?.1);
        if text.contains("authentication protocol") {
            return Some(401);
        }
        text.split([' ', '(', ')']).filter_map(|word| word.parse().ok()).find(|status| (400..600).contains(status))
    };
    stated.filter(|status| *status >= 300).or_else(in_text)
}

fn explain_status(status: u32, context: &OpenContext) -> Error {
    let remedy = match status {
        403 => "This user may not watch it: check the login, and the user's rights in the camera",
        404 | 410 => "Check the path in the camera's URL",
        429 | 453 | 503 => "It is busy or still starting: check how many viewers it allows",
        UNSUPPORTED_TRANSPORT => return explain_transport(context),
        500.. => "That is a fault of its own: see its log, or restart it",
        _ => "Check its URL against its manual",
    };
    Error::failure(format!("the camera answered with status {status}")).with_remedy(remedy)
}

fn explain_transport(context: &OpenContext) -> Error {
    let cause = Error::failure("the camera offers no video over this transport");
    if context.settings.transport.is_some() {
        return cause.with_remedy("Set the other `transport`, or leave it out");
    }
    context.quirks.needs_udp.fetch_not(Relaxed);
    cause.with_remedy("TCP and UDP are tried in turn")
}

fn explain_network(reported: Error, address: &Address, context: &OpenContext) -> Error {
    match reachability::check(address, &context.settings.trust) {
        Err(cause) => cause,
        Ok(()) if context.gate.has_delivered() => reported.about("the stream broke off"),
        Ok(()) => reported
            .about("the camera takes connections, but gave no stream")
            .with_remedy("Check the URL's scheme, port and path, and how many viewers the camera allows"),
    }
}
