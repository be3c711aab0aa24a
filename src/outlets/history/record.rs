//! An event, taken apart for storing.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

use super::moment::Moment;

/// What a row's place in its table and in the index adds, in bytes.
const ROW_OVERHEAD: u64 = 64;

pub struct Record {
    pub time: Moment,
    /// Its event, model, camera, label and place. What it lacks is empty.
    pub kind: [String; 5],
    /// The message, without its snapshot.
    pub json: String,
    pub jpeg: Option<Vec<u8>>,
}

impl Record {
    /// `None` for what is no event.
    pub fn parse(message: &str) -> Option<Self> {
        let mut fields: Map<String, Value> = serde_json::from_str(message).ok()?;
        let jpeg = fields.shift_remove("snapshot").and_then(|snapshot| STANDARD.decode(snapshot.as_str()?).ok());
        let text = |key: &str| fields.get(key).and_then(Value::as_str);
        let time = Moment::of(humantime::parse_rfc3339(text("time")?).ok()?);
        let kind = [Some(text("event")?), text("model"), text("camera"), text("label"), text("line").or(text("zone"))];
        let kind = kind.map(|part| part.unwrap_or_default().to_string());
        Some(Self { time, kind, json: Value::Object(fields).to_string(), jpeg })
    }

    pub fn bytes(&self) -> u64 {
        stored_bytes(self.json.len() + self.jpeg.as_ref().map_or(0, Vec::len))
    }

    pub fn drop_snapshot(&mut self, why: &str) {
        if let (Some(_), Ok(mut fields)) = (self.jpeg.take(), serde_json::from_str::<Map<_, _>>(&self.json)) {
            fields.insert("snapshot_error".into(), why.into());
            self.json = Value::Object(fields).to_string();
        }
    }
}

/// About what an event with that much text and picture takes in the file.
pub fn stored_bytes(content: usize) -> u64 {
    content as u64 + ROW_OVERHEAD
}
