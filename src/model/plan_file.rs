//! A ready TensorRT engine, as found in a `.engine` file.

use bytes::Bytes;
use serde_json::Value;

use super::metadata::Metadata;

#[derive(Clone)]
pub struct Plan {
    pub bytes: Bytes,
    pub metadata: Box<Metadata>,
    pub digest: String,
}

impl Plan {
    /// Returns whether the bytes start as TensorRT's own files do.
    pub(super) fn starts(bytes: &[u8]) -> bool {
        bytes.starts_with(b"ptrt") || bytes.starts_with(b"ftrt")
    }

    /// Ultralytics puts a little-endian length and that much JSON before the plan.
    pub fn parse(file: Bytes) -> Self {
        let prefix = file.split_first_chunk().and_then(|(length, rest)| {
            let json = rest.get(..u32::from_le_bytes(*length) as usize)?;
            Some((4 + json.len(), serde_json::from_slice::<Value>(json).ok().filter(Value::is_object)?))
        });
        let (start, json) = prefix.unwrap_or_default();
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let entries = json.as_object().into_iter().flatten();
        let metadata = Metadata::from_properties(entries.map(|(key, value)| (key.clone(), text(value))).collect());
        Self { digest: super::digest(&[&file]), bytes: file.slice(start..), metadata: metadata.into() }
    }
}
