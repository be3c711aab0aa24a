//! An event as a notification for ntfy: a title, a sentence, and the picture as its attachment.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::client::Content;
use crate::vision::KM_PER_HOUR;

/// ntfy turns a text of over 4096 bytes into a file, and proxies limit a header to about twice that.
const MAX_LETTERS: usize = 700;

/// With a picture, that is the body and the text is a header. Otherwise the text is the body.
pub fn content_of(json: &[u8]) -> Content {
    let event: Value = serde_json::from_slice(json).unwrap_or_default();
    let title = title(&event);
    let message: String = message(&event, &TimeZone::system()).chars().take(MAX_LETTERS).collect();
    let mut headers = vec![("x-title", encoded(&title))];
    let body = match event["snapshot"].as_str().and_then(|base64| STANDARD.decode(base64).ok()) {
        Some(jpeg) => {
            headers.push(("content-type", "image/jpeg".into()));
            headers.push(("x-filename", "snapshot.jpg".into()));
            // In this header, ntfy takes a backslash and an n for a line break.
            headers.push(("x-message", encoded(&message.replace("\\n", "\\\u{200b}n"))));
            Bytes::from(jpeg)
        }
        None => {
            headers.push(("content-type", "text/plain; charset=utf-8".into()));
            Bytes::from(message)
        }
    };
    Content { headers, body }
}

/// ntfy decodes RFC 2047, in which any text fits into a header and stays text.
fn encoded(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) && !text.contains("=?");
    if is_plain { text.into() } else { format!("=?UTF-8?B?{}?=", STANDARD.encode(text)) }
}

fn title(event: &Value) -> String {
    let text = |key: &str| event[key].as_str().unwrap_or_default();
    let what = match text("event") {
        "alert" => text("alert").into(),
        "alert_ended" => format!("{} has ended", text("alert")),
        other => other.replace('_', " "),
    };
    format!("{}: {what}", text("device"))
}

/// The time is in it, since a notification may arrive long after an outage.
fn message(event: &Value, zone: &TimeZone) -> String {
    let text = |key: &str| event[key].as_str();
    let mut parts = Vec::from_iter(what_happened(event));
    for (name, attribute) in event["attributes"].as_object().into_iter().flatten() {
        parts.extend(attribute["value"].as_str().map(|value| format!("{name} {value}")));
    }
    parts.extend(["cause", "reason"].into_iter().filter_map(text).map(String::from));
    parts.extend(text("camera").map(|camera| format!("camera {camera}")));
    if let Some(time) = text("time").and_then(|time| time.parse::<Timestamp>().ok())
        && event["clock_unset"].is_null()
    {
        parts.push(time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S").to_string());
    }
    if parts.is_empty() { title(event) } else { parts.join(", ") }
}

fn what_happened(event: &Value) -> Option<String> {
    let text = |key: &str| event[key].as_str();
    let Some(label) = text("label") else { return text("model").map(|model| format!("model {model}")) };
    let place = match (text("zone"), text("line"), text("direction")) {
        (Some(zone), ..) => format!(" in {zone}"),
        (_, Some(line), Some(direction)) => format!(" crossed {line} ({direction})"),
        _ => String::new(),
    };
    let value = event["value"].as_f64().unwrap_or_default();
    Some(match text("trigger") {
        Some("stays") => format!("{label}{place} for {}", humantime::format_duration(whole_seconds(value))),
        Some("more_than") => format!("{value}{place}"),
        Some("faster_than") => format!("{label}{place} at {:.0} km/h", value * KM_PER_HOUR),
        _ => format!("{label}{place}"),
    })
}

fn whole_seconds(seconds: f64) -> std::time::Duration {
    std::time::Duration::from_secs(seconds as u64)
}

#[test]
fn each_kind_of_event_reads_as_a_line_in_local_time() {
    use serde_json::json;

    let zone = TimeZone::fixed(jiff::tz::offset(2));
    let line_of = |fields: Value| {
        let mut event =
            json!({"device": "shop", "camera": "door", "time": "2027-01-02T21:30:05.250Z", "event": "alert"});
        event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let message = message(&event, &zone);
        format!("{} | {}", title(&event), message.strip_suffix("camera door, 2027-01-02 23:30:05").unwrap())
    };
    let stay = json!({"alert": "loitering", "trigger": "stays", "label": "person", "zone": "porch", "value": 90.2});
    assert_eq!(line_of(stay), "shop: loitering | person in porch for 1m 30s, ");
    let crowd = json!({"alert": "queue", "trigger": "more_than", "label": "person", "zone": "till", "value": 4});
    assert_eq!(line_of(crowd), "shop: queue | 4 in till, ");
    let speed = json!({
        "alert": "fast", "trigger": "faster_than", "label": "car", "line": "gate", "direction": "in", "value": 15.0,
        "attributes": {"plate": {"value": "AD799KB"}},
    });
    assert_eq!(line_of(speed), "shop: fast | car crossed gate (in) at 54 km/h, plate AD799KB, ");
    assert_eq!(line_of(json!({"event": "camera_impaired", "cause": "covered"})), "shop: camera impaired | covered, ");
}
