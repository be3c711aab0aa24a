//! What the headers of an HTTP answer say of its body.

use gstreamer as gst;

#[derive(Default)]
pub struct AnswerHeaders {
    /// In lower case, without its parameters.
    pub content_type: String,
    /// This is `None` for a body with no stated end.
    pub length: Option<u64>,
    /// The server can send the body from any offset on.
    pub has_ranges: bool,
    /// It has a length, and headers that only a server of stored files sends.
    pub is_stored_file: bool,
}

impl AnswerHeaders {
    /// `event` is a source's `http-headers` event.
    pub fn of(event: &gst::Event) -> Self {
        let headers = event.structure().and_then(|answer| answer.get::<gst::Structure>("response-headers").ok());
        let header = |wanted: &str| {
            let (_, value) = headers.as_ref()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(value.get::<&str>().ok()?.split(';').next()?.trim().to_lowercase())
        };
        let length = header("content-length").and_then(|length| length.parse().ok());
        let length = length.filter(|length| !stands_for_endless(*length));
        let has_ranges = header("accept-ranges").is_some_and(|unit| unit == "bytes");
        Self {
            content_type: header("content-type").unwrap_or_default(),
            length,
            has_ranges,
            is_stored_file: length.is_some() && (has_ranges || header("last-modified").or(header("etag")).is_some()),
        }
    }
}

/// Some cameras state a length for a live stream, since old players wanted one: 99999999, 2147483647 or the like.
fn stands_for_endless(length: u64) -> bool {
    const ROUND: u64 = 100_000_000;
    let is_round = |length: u64| length >= ROUND && (length.is_multiple_of(ROUND) || length.is_power_of_two());
    length >= 1 << 40 || is_round(length) || is_round(length + 1)
}
