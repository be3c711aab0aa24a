//! The source element for each kind of URL. The URL and the login are properties, so nothing in
//! them can be taken for a pipeline's syntax.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;

use super::elements::{carries_video, element, is_installed, is_made_by, on_each_element, set_if_present};
use super::tls_database;
use crate::camera::address::Address;
use crate::camera::attempt::stuck_threads_of;
use crate::camera::reachability;
use crate::camera::reader::{DEFAULT_MAX_SILENCE, OpenContext};
use crate::camera::source::{Transport, Trust};
use crate::error::{Result, refuse};

/// How long a packet that UDP has lost or delayed is waited for. Packets in order pass at once.
const REORDERING_MS: u32 = 300;
/// A decoder that is this far behind its camera skips ahead to a key frame.
const MAX_LAG: Duration = Duration::from_secs(2);

pub fn rtsp_transport(context: &OpenContext) -> Transport {
    let learned = if context.quirks.needs_udp.load(Relaxed) { Transport::Udp } else { Transport::Tcp };
    context.settings.transport.unwrap_or(learned)
}

pub fn rtsp_source(address: &Address, context: &OpenContext) -> Result<gst::Element> {
    let source = element("rtspsrc")?;
    source.set_property("location", address.location());
    set_login(&source, address, "user-id", "user-pw");
    match &context.settings.trust {
        Trust::System => {}
        Trust::Authorities(path) => source.set_property("tls-database", tls_database::load(path)?),
        Trust::Any => source.set_property_from_str("tls-validation-flags", "0"),
    }
    let (protocols, latency) = match rtsp_transport(context) {
        Transport::Tcp => ("tcp", 0),
        Transport::Udp => ("udp", REORDERING_MS),
    };
    source.set_property_from_str("protocols", protocols);
    source.set_property("latency", latency);
    source.set_property("tcp-timeout", context.response_timeout.as_micros() as u64);
    source.connect("select-stream", false, |arguments| {
        let caps = arguments.get(2).and_then(|caps| caps.get::<gst::Caps>().ok());
        let is_video = |caps: gst::Caps| caps.structure(0).is_some_and(|format| format.get("media") == Ok("video"));
        Some(caps.is_none_or(is_video).to_value())
    });
    Ok(source)
}

/// Packets wait without limit for a decoder that is too slow, and dropping the oldest would take
/// key frames too. So whole runs of frames are dropped instead, up to a key frame that is fresh.
pub fn bound_lag(bin: &gst::Pipeline, context: &OpenContext) {
    let gate = context.gate.clone();
    let camera = context.settings.name.clone();
    let warning = Arc::new(Once::new());
    on_each_element(bin, move |element| {
        let is_decoder = element.factory().is_some_and(|factory| factory.has_type(gst::ElementFactoryType::DECODER));
        if !is_decoder || is_made_by(element, "decodebin") {
            return;
        }
        let Some(pad) = element.static_pad("sink") else { return };
        let gate = gate.clone();
        let camera = camera.clone();
        let warning = warning.clone();
        let is_skipping = AtomicBool::new(false);
        pad.add_probe(gst::PadProbeType::BUFFER, move |pad, probed| {
            if !gate.has_delivered() { return gst::PadProbeReturn::Ok; }
let Some(frame) = probed.buffer() else { return gst::PadProbeReturn::Ok };
            let lag = lag_of(frame, pad).unwrap_or_default();
            if lag > MAX_LAG {
                is_skipping.store(true, Relaxed);
                warning.call_once(|| {
                    tracing::warn!(
                        "camera {camera}: its decoder does not keep up, so frames are dropped. Use a smaller or slower stream"
                    );
                });
            } else if lag < MAX_LAG / 2 && !frame.flags().contains(gst::BufferFlags::DELTA_UNIT) {
                is_skipping.store(false, Relaxed);
            }
            if is_skipping.load(Relaxed) {
                gate.count_dropped(1);
                return gst::PadProbeReturn::Drop;
            }
            gst::PadProbeReturn::Ok
        });
    });
}

fn lag_of(frame: &gst::BufferRef, pad: &gst::Pad) -> Option<Duration> {
    pad.current_caps().filter(|caps| carries_video(caps))?;
    let segment = pad.sticky_event::<gst::event::Segment>(0)?;
    let arrived = segment.segment().downcast_ref::<gst::ClockTime>()?.to_running_time(frame.pts()?)?;
    Some(pad.parent_element()?.current_running_time()?.checked_sub(arrived)?.into())
}

pub fn http_source(address: &Address, context: &OpenContext) -> Result<gst::Element> {
    let source = element("souphttpsrc")?;
    source.set_property("location", address.with_login_if_own(address.url()));
    // This timeout also ends a stream that pauses, so it must outlast the pauses that are allowed.
    let timeout = context.response_timeout.max(DEFAULT_MAX_SILENCE).max(context.settings.min_timeout());
    source.set_property("timeout", timeout.as_secs().min(3600) as u32);
    source.set_property("retries", 0_i32);
    source.set_property("iradio-mode", false);
    source.set_property("keep-alive", true);
    set_login(&source, address, "user-id", "user-pw");
    set_http_trust(&source, &context.settings.trust)?;
    Ok(source)
}

/// HLS fetches its playlists and segments with sources of its own, which need the same trust. Not
/// all are in the pipeline, but each asks it for a session before it connects.
pub fn share_http_trust(bin: &gst::Pipeline, trust: Trust) {
    let Some(bus) = bin.bus() else { return };
    bus.set_sync_handler(move |_, message| {
        if let gst::MessageView::NeedContext(_) = message.view()
            && let Some(source) = message.src().and_then(|source| source.downcast_ref::<gst::Element>())
            && is_made_by(source, "souphttpsrc")
        {
            // Without it the source trusts no more than the system does, and then says why it fails.
            set_http_trust(source, &trust).ok();
        }
        gst::BusSyncReply::Pass
    });
}

fn set_http_trust(source: &gst::Element, trust: &Trust) -> Result<()> {
    match trust {
        Trust::System => {}
        Trust::Authorities(path) => source.set_property("tls-database", tls_database::load(path)?),
        Trust::Any => source.set_property("ssl-strict", false),
    }
    Ok(())
}

/// Makes the source for RTMP, SRT, TCP and UDP.
pub fn stream_source(address: &Address, context: &OpenContext) -> Result<gst::Element> {
    let (factory, property) = match address.scheme() {
        "srt" if is_installed("srtsrc") => ("srtsrc", "uri"),
        "srt" => ("srtclientsrc", "uri"),
        "udp" => ("udpsrc", "uri"),
        "tcp" => return tcp_source(address),
        // The older element works with more servers, but takes no login and checks no certificate.
        "rtmp" if is_installed("rtmpsrc") && address.login.is_none() => ("rtmpsrc", "location"),
        _ => ("rtmp2src", "location"),
    };
    let source = element(factory)?;
    source.set_property(property, address.location());
    if factory == "rtmp2src" {
        set_login(&source, address, "username", "password");
    } else if factory == "rtmpsrc" {
        // Nothing can interrupt its reads, so it can be closed only once this has passed.
        set_if_present(&source, "timeout", "8");
        // That does not cover connecting, which blocks for minutes where a host does not answer. Only
        // after such an attempt is the host tried first, since some servers take just one connection.
        if stuck_threads_of(&context.settings.source) > 0 {
            reachability::check(address, &context.settings.trust)?;
        }
    }
    if context.settings.trust == Trust::Any {
        set_if_present(&source, "tls-validation-flags", "0");
    }
    Ok(source)
}

fn tcp_source(address: &Address) -> Result<gst::Element> {
    let Some((host, port)) = address.tcp_endpoint() else { refuse!("a tcp:// source needs a port") };
    let source = element("tcpclientsrc")?;
    source.set_property("host", host);
    source.set_property("port", i32::from(port));
    Ok(source)
}

pub fn set_login(source: &gst::Element, address: &Address, user_property: &str, password_property: &str) {
    if let Some(login) = &address.login {
        source.set_property(user_property, &login.user);
        source.set_property(password_property, &login.password);
    }
}
