//! `tasuki status`

mod check;
mod target;

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::live::{entries, rows, summary, text};
use super::run::Signals;
use super::terminal::{is_heard, say};
use crate::error::{Error, Result};
use crate::util::activity::in_whole_seconds;
use check::Findings;
use target::{Target, find_target};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// The appliance's configuration, if that sets [http]
    config: Option<PathBuf>,
    /// Where it listens, instead of 127.0.0.1:8420
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
    /// The file with its token, if it has one
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Show it again every second
    #[arg(long)]
    watch: bool,
    /// Exit with 0 only if every camera runs, every model has its rate, and the configuration is in effect
    #[arg(long, conflicts_with = "watch")]
    check: bool,
    /// Keep checking for this long until that is so
    #[arg(long, value_name = "SECONDS", requires = "check", value_parser = super::parse_seconds)]
    wait: Option<f64>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let target = find_target(arguments)?;
    if arguments.check {
        return run_check(arguments, &target);
    }
    let show = |status: Value| if arguments.json { status.to_string() } else { to_text(&status) };
    if !arguments.watch {
        let status = target.ask()?;
        let is_failing = entries(&status["models"]).all(|(_, model)| model["state"] == "failing");
        say(show(status))?;
        return if is_failing { Err(Error::failure("every model is failing")) } else { Ok(()) };
    }
    Signals::listen(false)?;
    let clear = if crate::util::stdio::is_terminal() && !arguments.json { "\x1b[H\x1b[2J" } else { "" };
    loop {
        let shown = match target.ask() {
            Ok(status) => show(status),
            Err(error) if error.is_refusal() => return Err(error),
            Err(error) if arguments.json => serde_json::json!({"error": error.to_string()}).to_string(),
            Err(error) => error.to_string(),
        };
        let has_reader = is_heard(format!("{clear}{shown}"))?;
        if !has_reader {
            return Ok(());
        }
        std::thread::sleep(WATCH_INTERVAL);
    }
}

fn run_check(arguments: &Arguments, target: &Target) -> Result<()> {
    // With another address, the file is not that appliance's own.
    let config = if arguments.address.is_some() { None } else { arguments.config.as_deref() };
    let wait = Duration::from_secs_f64(arguments.wait.unwrap_or(0.0));
    let Findings { mut status, faults } = check::run(target, config, wait)?;
    if arguments.json {
        status["faults"] = faults.clone().into();
        say(status.to_string())?;
    } else if faults.is_empty() {
        say("every camera runs, and every model has its rate".to_string())?;
    }
    if faults.is_empty() { Ok(()) } else { Err(Error::failure(faults.join("; "))) }
}

fn shortfalls(status: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    let clients =
        entries(&status["models"]).map(|(name, model)| (format!("{name} for clients"), model["serve"].clone()));
    for (title, figures) in rows(status).into_iter().chain(clients).filter(|(_, figures)| figures["short"].is_object())
    {
        let fps = text(&figures["short"]["fps"]);
        let cause = text(&figures["short"]["cause"]);
        let advice = text(&figures["short"]["advice"]);
        lines.push(format!("model {title} is short, at {fps} FPS ({cause}): {advice}"));
    }
    lines
}

/// Returns a line for each model that is short of its rate or needs a higher one, for rates that do not fit, and for
/// the state of a reload.
fn problems(status: &Value) -> Vec<String> {
    let mut lines = shortfalls(status);
    for (title, figures) in rows(status).into_iter().filter(|(_, figures)| figures["needed_fps"].is_number()) {
        lines.push(format!(
            "model {title} may count wrongly, since things move too far between its results. It needs about {} FPS: \
             raise its `fps`, and its camera's if that is lower",
            text(&figures["needed_fps"])
        ));
    }
    let advice = status["plan"]["advice"].as_array().into_iter().flatten().map(text);
    let further_advice: Vec<String> = advice.filter(|advice| !lines.iter().any(|line| line.contains(advice))).collect();
    lines.extend(further_advice.iter().map(|advice| format!("the rates do not fit: {advice}")));
    if let (Some(doing), Some(seconds)) = (status["loading"].as_str(), status["loading_s"].as_u64()) {
        lines.push(format!("now: {doing}, {} so far", in_whole_seconds(Duration::from_secs(seconds))));
    }
    lines.extend(reload_problems(status));
    lines
}

fn reload_problems(status: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    if status["pending_reload"].is_string() {
        lines.push(format!("a change is not in effect yet: {}", text(&status["pending_reload"])));
    }
    if status["reload_error"].is_string() {
        lines.push(format!("the last reload failed: {}", text(&status["reload_error"])));
    }
    if let Some(keys) = status["needs_restart"].as_array() {
        lines.push(format!("not in effect until a restart: {}", keys.iter().map(text).collect::<Vec<_>>().join(", ")));
    }
    lines
}

/// Returns a line for each engine that is unchecked, and for each that is slower because a faster one was wrong.
fn engine_problems(status: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, model) in entries(&status["models"]) {
        if model["proof"] == "unchecked" {
            lines.push(format!("model {name} is unchecked: {}", text(&model["proof_reason"])));
        }
        if model["precision_reason"].is_string() {
            let precision = text(&model["precision"]);
            lines.push(format!(
                "model {name} has the precision {precision}, since {}",
                text(&model["precision_reason"])
            ));
        }
    }
    lines
}

/// Returns a line for each thing that cannot be stored or dated, and one for all that has been lost.
fn storage_problems(status: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (title, pointer) in [
        ("commands", "/mqtt/commands_error"),
        ("spool", "/mqtt/spool_error"),
        ("history", "/history/error"),
        ("totals", "/totals_error"),
        ("state folder", "/state_error"),
    ] {
        if let Some(error @ Value::String(_)) = status.pointer(pointer) {
            lines.push(format!("{title}: {}", text(error)));
        }
    }
    let mut losses = Vec::new();
    for (what, pointer) in [
        ("events before any output", "/events_dropped"),
        ("events for the broker", "/mqtt/dropped_events"),
        ("results for the broker", "/mqtt/dropped_results"),
        ("snapshots for the broker", "/mqtt/dropped_snapshots"),
        ("messages too large for the broker", "/mqtt/dropped_oversized"),
        ("events for the history", "/history/dropped"),
        ("snapshots for the history", "/history/dropped_snapshots"),
        ("lines of --print", "/print_dropped"),
    ] {
        if let Some(count @ 1..) = status.pointer(pointer).and_then(Value::as_u64) {
            losses.push(format!("{count} {what}"));
        }
    }
    for (name, webhook) in entries(&status["webhooks"]) {
        if webhook["spool_error"].is_string() {
            lines.push(format!("spool of webhook {name}: {}", text(&webhook["spool_error"])));
        }
        for (what, key) in
            [("events for", "dropped_events"), ("snapshots for", "dropped_snapshots"), ("events refused by", "refused")]
        {
            if let Some(count @ 1..) = webhook[key].as_u64() {
                losses.push(format!("{count} {what} webhook {name}"));
            }
        }
    }
    if !losses.is_empty() {
        lines.push(format!("lost since the start: {}", losses.join(", ")));
    }
    if status["clock_unset"] == true {
        lines.push(format!(
            "the clock is not set: it says {}. Events get their true time once it is. Run `sudo timedatectl set-ntp true`",
            text(&status["time"])
        ));
    }
    lines
}

fn to_text(status: &Value) -> String {
    let uptime = in_whole_seconds(Duration::from_secs(status["uptime_s"].as_u64().unwrap_or(0)));
    let mut lines =
        vec![format!("{}: up {uptime}, on {}\n", text(&status["device"]), text(&status["backend"]["description"]))];
    lines.push(summary(status) + "\n");
    for (name, model) in entries(&status["models"]).filter(|(_, model)| model["error"].is_string()) {
        lines.push(format!("model {name}: {}", text(&model["error"])));
    }
    lines.extend(engine_problems(status));
    lines.extend(problems(status));
    lines.extend(storage_problems(status));
    for (name, camera) in entries(&status["cameras"]) {
        let detail =
            if camera["error"].is_string() { text(&camera["error"]) } else { format!("{} FPS", text(&camera["fps"])) };
        let impairment = camera["impaired"].as_str().map_or(String::new(), |cause| format!(", impaired ({cause})"));
        lines.push(format!("camera {name}: {}{impairment}, {detail}", text(&camera["state"])));
    }
    let memory = &status["memory"];
    let sizes = entries(&memory["models"])
        .chain([(&"shared".to_string(), &memory["shared"])])
        .map(|(name, amount)| format!("{name} {}", text(&amount["total_mb"])))
        .collect::<Vec<_>>();
    lines.push(format!("memory, MiB: {}, unattributed {}", sizes.join(", "), text(&memory["unattributed_mb"])));
    lines.push(super::telemetry::describe(status));
    lines.extend(checksums(status));
    let link = &status["mqtt"];
    if link.is_object() {
        let state = match (link["connected"] == true, &link["error"]) {
            (true, Value::Null) => format!("connected with MQTT {}", text(&link["protocol"])),
            (true, error) => format!("connected, but it refuses messages ({})", text(error)),
            (false, error) => format!("not connected ({})", text(error)),
        };
        let waiting = text(&link["waiting"]);
        let spooled = text(&link["spooled"]);
        let results = text(&link["dropped_results"]);
        let events = text(&link["dropped_events"]);
        lines.push(format!(
            "{}: {state}; {waiting} waiting, {spooled} spooled; {results} results and {events} events dropped",
            text(&link["broker"])
        ));
    }
    lines.extend(alerts_and_webhooks(status));
    lines.join("\n")
}

/// The first digits are enough to compare two boxes by eye.
fn checksums(status: &Value) -> Option<String> {
    let mut parts = vec![format!("configuration {:.12}", status["config_sha256"].as_str()?)];
    for (name, model) in entries(&status["models"]) {
        parts.extend(model["sha256"].as_str().map(|sha256| format!("{name} {sha256:.12}")));
    }
    Some(format!("SHA-256: {}", parts.join(", ")))
}

fn alerts_and_webhooks(status: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, alert) in entries(&status["alerts"]) {
        let active = alert["active"].as_u64().filter(|active| *active > 0).map(|active| format!("{active} active; "));
        let last = alert["last"].as_str().map_or(String::new(), |last| format!(", the last at {last}"));
        lines.push(format!(
            "alert {name}: {}{} since the start{last}",
            active.unwrap_or_default(),
            text(&alert["count"])
        ));
    }
    for (name, webhook) in entries(&status["webhooks"]) {
        let [receiver, delivered, waiting] = ["receiver", "delivered", "waiting"].map(|key| text(&webhook[key]));
        let error = if webhook["error"].is_string() { format!("; {}", text(&webhook["error"])) } else { String::new() };
        lines.push(format!("webhook {name} to {receiver}: {delivered} delivered, {waiting} waiting{error}"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_fault_and_loss_is_shown_and_a_healthy_status_has_none() {
        let status = json!({
            "time": "1970-01-01T00:00:40.000Z", "clock_unset": true, "events_dropped": 11, "print_dropped": 12,
            "totals_error": "no room for totals", "state_error": "no room for commands",
            "history": {"error": "set aside", "dropped": 13, "dropped_snapshots": 14},
            "mqtt": {
                "connected": true, "error": "not authorized", "spool_error": "deleted", "commands_error": "denied",
                "dropped_events": 15, "dropped_results": 16, "dropped_snapshots": 17, "dropped_oversized": 18,
            },
        });
        let shown = to_text(&status);
        for part in ["it says 1970", "refuses messages (not authorized)", "spool: deleted", "history: set aside"] {
            assert!(shown.contains(part), "{part} in {shown}");
        }
        for part in ["totals: no room for totals", "state folder: no room for commands", "commands: denied"] {
            assert!(shown.contains(part), "{part} in {shown}");
        }
        let losses = shown.lines().find(|line| line.starts_with("lost")).unwrap();
        assert!((11..=18).all(|count| losses.contains(&format!(" {count} "))), "{losses}");

        let healthy =
            json!({"events_dropped": 0, "totals_error": null, "history": null, "mqtt": {"dropped_events": 0}});
        assert_eq!(storage_problems(&healthy), [""; 0]);
    }
}
