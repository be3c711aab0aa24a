//! `models/<model>/set`, and its answers on `reply`.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::error::{Result, refuse};
use crate::pipeline::{Command, FPS_RANGE, Handles};
use crate::util::spelling::key_hint;

const MAX_BYTES: usize = 64 << 10;
const KEYS: [&str; 4] = ["fps", "threshold", "enabled", "id"];
pub const TOO_LARGE: &str = "the command is larger than the limit of 64 KiB";

pub struct ParsedCommand {
    /// The reply repeats it, even if the command is wrong.
    pub id: Value,
    pub command: Result<Command>,
}

pub fn parse(payload: &[u8]) -> ParsedCommand {
    if payload.len() > MAX_BYTES {
        return ParsedCommand { id: Value::Null, command: Err(crate::error::Error::refusal(TOO_LARGE)) };
    }
    let json = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload);
    let command: Value = serde_json::from_slice(json).unwrap_or_default();
    let id = command.as_object().and_then(|fields| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case("id")));
    ParsedCommand { id: id.map(|(_, id)| id.clone()).unwrap_or_default(), command: change_of(&command) }
}

fn change_of(command: &Value) -> Result<Command> {
    let Some(fields) = command.as_object() else { refuse!(r#"a command is a JSON object, such as {{"fps":5}}"#) };
    let mut change = Command::default();
    for (key, value) in fields {
        let within = |range: RangeInclusive<f64>| value.as_f64().filter(|number| range.contains(number));
        match (&*key.to_ascii_lowercase(), value) {
            ("id", _) => {}
            ("enabled", Value::Bool(enabled)) => change.enabled = Some(*enabled),
            ("enabled", _) => refuse!("`enabled` must be true or false"),
            ("fps", _) if value.is_null() || within(FPS_RANGE).is_some() => change.fps = Some(value.as_f64()),
            ("fps", _) => {
                let (min, max) = FPS_RANGE.into_inner();
                refuse!(r#"`fps` must be a number from {min} to {max}, or null. To pause, send {{"enabled":false}}"#)
            }
            ("threshold", _) if within(0.0..=1.0).is_some() => {
                change.threshold = value.as_f64().map(|score| score as f32)
            }
            ("threshold", _) => refuse!("`threshold` must be a number from 0 to 1"),
            _ => {
                let key: String = key.chars().take(40).collect();
                refuse!("unknown key {key:?} in the command. {}", key_hint(&key, &KEYS))
            }
        }
    }
    if change == Command::default() {
        refuse!("the command changes nothing. Give `fps`, `threshold` or `enabled`");
    }
    Ok(change)
}

/// Carries the command out, and returns the answer.
pub fn obey(handles: &Handles, model: &str, payload: &[u8], is_retained: bool) -> Value {
    let ParsedCommand { id, command } = parse(payload);
    let outcome = command.and_then(|change| {
        if is_retained {
            refuse!("the command is retained, so it would be repeated at every connection. Clear it, and send it without that flag");
        }
        handles.control.run_command(model, change).inspect(|answer| tracing::info!("model {model}: by command, {answer}"))
    });
    reply(handles, Some(model), id, outcome.map(|answer| json!(answer)))
}

pub fn reply(handles: &Handles, model: Option<&str>, id: Value, outcome: Result<Value>) -> Value {
    let mut reply = json!(handles.status.identity().header("reply", std::time::SystemTime::now()));
    reply["model"] = model.into();
    reply["id"] = id;
    reply["ok"] = outcome.is_ok().into();
    let details = outcome.unwrap_or_else(|error| json!({"error": error.to_string()}));
    details.as_object().into_iter().flatten().for_each(|(key, value)| reply[key] = value.clone());
    reply
}
