//! `[cameras.NAME]`

use std::path::Path;

use super::login::{self, Credentials};
use super::table::Table;
use super::value::{Value, resolve_path};
use crate::camera::{Address, CameraSettings, Login, Offer, Source, Transport, Trust};
use crate::error::{Context, Result, refuse};
use crate::util::spelling::nearest;
use crate::vision::{Impairment, Rotation};

pub const MAX_CAMERAS: usize = 32;
const KEYS: [&str; 16] = [
    "source",
    "fps",
    "width",
    "height",
    "rotate",
    "format",
    "transport",
    "realtime",
    "loop",
    "verify_tls",
    "ca_file",
    "b_frames",
    "health",
    "privacy",
    "blur",
    "ground",
];

pub fn tables<'a>(root: &Table<'a>) -> Result<Vec<(String, Table<'a>)>> {
    root.named_tables("cameras", &[&KEYS[..], &login::KEYS].concat(), MAX_CAMERAS)
}

/// Reads all but the keys that `scenes.rs` has.
pub fn read(name: &str, table: &Table) -> Result<CameraSettings> {
    let source = table
        .read("source", |value| parse_source(value.text()?, value.folder()).map_err(|error| value.error(error)))?;
    let mut source = source.ok_or_else(|| table.error("needs a `source`, such as \"/dev/video0\" or \"test://\""))?;
    check_keys_apply(table, &source)?;
    add_login(table, &mut source)?;
    let on_demand = table.read("realtime", Value::flag)? == Some(false);
    let side = |key| table.read(key, |value| value.whole(1..=8192));
    Ok(CameraSettings {
        name: name.into(),
        fps: table.read("fps", Value::fps)?,
        size: match (side("width")?, side("height")?) {
            (Some(width), Some(height)) => Some([width, height]),
            (None, None) => None,
            _ => return Err(table.error("has only one of `width` and `height`. Give both, or neither")),
        },
        rotation: table.read("rotate", rotation)?,
        format: table.read("format", |value| value.choice(&Offer::formats()))?,
        transport: table
            .read("transport", |value| value.choice(&[("tcp", Transport::Tcp), ("udp", Transport::Udp)]))?,
        trust: trust(table)?,
        may_have_b_frames: table.read("b_frames", Value::flag)?.unwrap_or(true),
        state_folder: None,
        on_demand,
        health: table.read("health", |value| health(value, on_demand))?,
        loops: table.read("loop", Value::flag)?.unwrap_or(source.loops_by_default()),
        source,
    })
}

/// Refuses a key that would have no effect on this kind of source.
fn check_keys_apply(table: &Table, source: &Source) -> Result<()> {
    let only_for = |key: &str, applies: bool, kind: &str| match table.get(key) {
        Some(value) if !applies => Err(value.error(format!("`{}` is only for {kind}. Remove it", value.key))),
        _ => Ok(()),
    };
    let uses_tls = source.address().is_some_and(|address| ["rtsps", "https"].contains(&address.scheme()));
    only_for("format", matches!(source, Source::V4l2(_)), "a /dev/video camera")?;
    only_for("transport", matches!(source, Source::Rtsp(_)), "an rtsp:// camera")?;
    let may_be_file = !source.is_live() || matches!(source, Source::Http(_));
    only_for("realtime", may_be_file || matches!(source, Source::Pipe(_) | Source::Pushed), "files")?;
    only_for("loop", may_be_file && *source != Source::Test, "a video, a picture or a folder")?;
    let takes_login = source.address().is_some_and(|address| !["srt", "tcp", "udp"].contains(&address.scheme()));
    for key in login::KEYS {
        only_for(key, takes_login, "an rtsp://, http:// or rtmp:// camera")?;
    }
    only_for("verify_tls", source.address().is_some(), "a camera on the network")?;
    only_for("ca_file", uses_tls, "an rtsps:// or https:// camera")?;
    only_for("width", !matches!(source, Source::Http(_)), "sources other than http://, whose size is set in the camera")
}

fn add_login(table: &Table, source: &mut Source) -> Result<()> {
    let Credentials { username: Some(user), password } = login::read(table)? else { return Ok(()) };
    if let Source::Rtsp(address) | Source::Http(address) | Source::Stream(address) = source {
        if address.login.is_some() {
            return Err(table.error("has a `username`, and a login in its `source` too. Take it out of the `source`"));
        }
        address.login = Some(Login { user, password: password.map_or(String::new(), |password| password.0) });
    }
    Ok(())
}

fn trust(table: &Table) -> Result<Trust> {
    let is_verified = table.read("verify_tls", Value::flag)?.unwrap_or(true);
    match table.get("ca_file") {
        Some(value) if !is_verified => Err(value.error("`ca_file` is of no use with `verify_tls = false`. Remove one")),
        Some(value) => {
            let path = value.existing_path()?;
            crate::util::tls::certificates(&path).map_err(|error| value.error(error))?;
            Ok(Trust::Authorities(path))
        }
        None if is_verified => Ok(Trust::System),
        None => Ok(Trust::Any),
    }
}

/// Reads `true`, `false`, or the impairments to watch for.
fn health(value: &Value, is_recording: bool) -> Result<Vec<Impairment>> {
    let causes = match value.flag() {
        Ok(true) => Impairment::ALL.into(),
        Ok(false) => Vec::new(),
        Err(_) => {
            let choices = Impairment::ALL.map(|cause| (cause.name(), cause));
            value
                .list(|item| item.choice(&choices))
                .map_err(|_| value.wrong(r#"true, false, or a list of some of "frozen", "covered" and "moved""#))?
        }
    };
    if is_recording && !causes.is_empty() {
        return Err(
            value.error("`health` goes by the clock, so it cannot watch a camera with `realtime = false`. Remove one")
        );
    }
    Ok(causes)
}

fn rotation(value: &Value) -> Result<Rotation> {
    match value.whole(0..=270) {
        Ok(0) => Ok(Rotation::None),
        Ok(90) => Ok(Rotation::Quarter),
        Ok(180) => Ok(Rotation::Half),
        Ok(270) => Ok(Rotation::ThreeQuarters),
        _ => Err(value.wrong("0, 90, 180 or 270 (degrees clockwise)")),
    }
}

/// A path in `text` is relative to `folder`. No error quotes a URL, which may hold a password.
pub fn parse_source(text: &str, folder: &Path) -> Result<Source> {
    const SCHEMES: [&str; 14] =
        ["csi", "rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "srt", "tcp", "udp", "gst", "test", "file", "v4l2"];
    let (scheme, rest) = text.split_once("://").unwrap_or(("file", text));
    match &*scheme.to_lowercase() {
        "test" => Ok(Source::Test),
        "push" => Ok(Source::Pushed),
        "csi" => rest.parse().map(Source::Csi).or_refuse("a CSI source is csi:// and the sensor's number"),
        "rtsp" | "rtsps" => Address::parse(text).map(Source::Rtsp),
        "http" | "https" => Address::parse(text).map(Source::Http),
        "rtmp" | "rtmps" | "srt" | "tcp" => Address::parse(text).map(Source::Stream),
        // VLC writes udp://@:PORT for all of this machine's addresses, and udp://@GROUP:PORT for a multicast group.
        "udp" => Address::parse(&text.replacen("//@:", "//0.0.0.0:", 1)).map(Source::Stream),
        "gst" if rest.trim().is_empty() => refuse!("gst:// must be followed by a pipeline, as in gst://videotestsrc"),
        "gst" => Ok(Source::Pipeline(rest.into())),
        "file" | "v4l2" => match resolve_path(folder, rest) {
            // A camera may be plugged in later.
            path if path.starts_with("/dev") && !path.is_file() && !path.is_dir() => Ok(Source::V4l2(path)),
            path if path.exists() => Ok(Source::of_path(path)),
            _ if rest.contains(['@', ':', '=']) => {
                refuse!("the source is not a file that exists. A network camera's URL starts with rtsp:// or http://")
            }
            path => refuse!("the source {} does not exist. Check the path", path.display()),
        },
        _ if scheme.contains(' ') => refuse!("a GStreamer pipeline must start with gst://"),
        // What comes before :// in a mangled URL may hold its password.
        _ if scheme.contains(['@', ':', '=']) => refuse!("a source starts with one of {}://", SCHEMES.join("://, ")),
        _ => match nearest(scheme, SCHEMES) {
            Some(nearest) => refuse!("a source cannot start with {scheme:?}. The nearest is {nearest}://"),
            None => refuse!("a source cannot start with {scheme:?}. Give a path, or {}://", SCHEMES.join("://, ")),
        },
    }
}
