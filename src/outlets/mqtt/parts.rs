//! Makes telemetry and replies fit within a broker's limit.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::util::json::to_json;

/// Every part of telemetry has these.
const HEADER: [&str; 5] = ["schema", "type", "device", "boot", "time"];
/// For `"part":N,"parts":N`.
const NUMBERING_BYTES: usize = 26;

enum Step {
    Key(String),
    /// To the end of a list.
    Append,
}

fn size_of(value: &Value) -> usize {
    value.to_string().len()
}

/// Parts that give the whole when their objects are merged and their lists joined. Top-level values
/// that are neither come first. A single value that is too large by itself makes its part too large.
pub fn split_telemetry(message: &impl Serialize, limit: usize) -> Vec<String> {
    let whole = to_json(message);
    if whole.len() <= limit {
        return vec![whole];
    }
    let mut tree = json!(message);
    narrow_fractions(&mut tree);
    let Value::Object(fields) = tree else { return vec![whole] };
    let (header, rest): (Map<_, _>, Map<_, _>) = fields.into_iter().partition(|(key, _)| HEADER.contains(&&**key));
    let (nested, plain): (Vec<_>, Vec<_>) =
        rest.into_iter().partition(|(_, value)| value.is_object() || value.is_array());
    let header = Value::Object(header);
    let room = limit.saturating_sub(size_of(&header) + NUMBERING_BYTES);
    let mut pieces = Vec::new();
    for (key, value) in plain.into_iter().chain(nested) {
        cut(&mut vec![Step::Key(key)], value, room, &mut pieces);
    }

    let mut parts = vec![header.clone()];
    let mut used = 0;
    for piece in pieces {
        if used > 0 && used + size_of(&piece) > room {
            parts.push(header.clone());
            used = 0;
        }
        used += size_of(&piece);
        if let Some(part) = parts.last_mut() {
            merge(part, piece);
        }
    }
    let count = parts.len();
    let numbered = |(index, mut part): (usize, Value)| {
        merge(&mut part, json!({"part": index + 1, "parts": count}));
        part.to_string()
    };
    parts.into_iter().enumerate().map(numbered).collect()
}

/// A `Value` holds an `f32`, such as a threshold of 0.3, as 0.30000001192092896. This gives it its own digits back.
fn narrow_fractions(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(narrow_fractions),
        Value::Array(items) => items.iter_mut().for_each(narrow_fractions),
        Value::Number(number) if number.is_f64() => {
            let wide = number.as_f64().unwrap_or_default();
            if wide.abs() < 1.0 && f64::from(wide as f32) == wide {
                *value = (wide as f32).to_string().parse().unwrap_or(wide).into();
            }
        }
        _ => {}
    }
}

/// Each piece is an object with one value in it, at the place that it has in the whole.
fn cut(path: &mut Vec<Step>, value: Value, room: usize, pieces: &mut Vec<Value>) {
    let piece = path.iter().rev().fold(value.clone(), |inner, step| match step {
        Step::Key(key) => json!({key: inner}),
        Step::Append => json!([inner]),
    });
    // An item of a list stays whole, since its halves could not be told from two items.
    let may_cut = size_of(&piece) > room && matches!(path.last(), Some(Step::Key(_)));
    let inside: Vec<(Step, Value)> = match value {
        Value::Object(fields) if may_cut => fields.into_iter().map(|(key, value)| (Step::Key(key), value)).collect(),
        Value::Array(items) if may_cut => items.into_iter().map(|item| (Step::Append, item)).collect(),
        _ => return pieces.push(piece),
    };
    for (step, value) in inside {
        path.push(step);
        cut(path, value, room, pieces);
        path.pop();
    }
}

fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            for (key, value) in from {
                merge(into.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(into), Value::Array(from)) => into.extend(from),
        (into, from) => *into = from,
    }
}

/// Leaves out the largest fields until it fits, and names them in `left_out`.
pub fn shorten_reply(reply: Value, limit: usize) -> String {
    let json = reply.to_string();
    let mut fields = match reply {
        Value::Object(fields) if json.len() > limit => fields,
        _ => return json,
    };
    let mut left_out = Vec::new();
    loop {
        let largest = fields.iter().max_by_key(|(_, value)| size_of(value)).map(|(key, _)| key.clone());
        let Some(largest) = largest else { return json };
        fields.shift_remove(&largest);
        left_out.push(largest);
        let mut reply = Value::Object(fields.clone());
        reply["left_out"] = json!(left_out);
        if size_of(&reply) <= limit {
            return reply.to_string();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn telemetry_s_parts_fit_and_give_the_whole_again() {
        let model =
            json!({"fps": 5.0, "counts": {"person": 2}, "zones": {}, "sees": "x".repeat(300), "more": "y".repeat(600)});
        let models: Map<_, _> = (0..8).map(|index| (format!("model {index}"), model.clone())).collect();
        let memory: Vec<Value> = (0..40).map(|index| json!({"name": index, "weights_mb": 12.5})).collect();
        let whole = json!({"schema": 1, "type": "telemetry", "models": models, "memory": {"models": memory}, "throttled": null});
        assert_eq!(split_telemetry(&whole, 1 << 20), [whole.to_string()]);
        for limit in [1024, 1500, 4000, 9000] {
            let parts = split_telemetry(&whole, limit);
            let mut merged = Value::Null;
            assert!(parts[0].contains("throttled"));
            for (number, part) in (1..).zip(&parts) {
                let value: Value = serde_json::from_str(part).unwrap();
                assert!(part.len() <= limit && value["type"] == "telemetry", "{part}");
                assert!(value["part"] == number && value["parts"] == parts.len());
                merge(&mut merged, value);
            }
            merged.as_object_mut().unwrap().retain(|key, _| !key.starts_with("part"));
            assert_eq!(merged, whole);
        }
    }

    #[test]
    fn a_part_has_the_same_digits_as_the_whole() {
        let thresholds = std::collections::BTreeMap::from([("thresholds", vec![0.3_f32; 500])]);
        let parts = split_telemetry(&thresholds, 1024);
        assert!(parts.len() > 1 && parts[0].contains("[0.3,0.3,"), "{}", parts[0]);
    }

    #[test]
    fn a_reply_loses_its_largest_field() {
        let reply = json!({"id": "x".repeat(2000), "ok": true});
        assert_eq!(shorten_reply(reply, 1024), r#"{"ok":true,"left_out":["id"]}"#);
    }
}
