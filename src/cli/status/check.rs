//! `tasuki status --check`: whether the appliance does all that its configuration asks for.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::target::Target;
use super::{reload_problems, shortfalls};
use crate::cli::live::{entries, rows, text};
use crate::config::digests_of_file;
use crate::error::Result;
use crate::schedule::RATE_TOLERANCE;

/// A rate is found to be short within this time of a start or a reload, so it is not known to hold before that.
const JUDGED_AFTER_S: u64 = 6;
/// `--watch` notices a change in less time than this.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Findings {
    pub status: Value,
    pub faults: Vec<String>,
}

/// Asks until all is well, or until `wait` is over. `config` is the file that should be in effect.
pub fn run(target: &Target, config: Option<&Path>, wait: Duration) -> Result<Findings> {
    let deadline = Instant::now() + wait;
    // Reloads that follow each other closely must not put the answer off for ever.
    let last_moment = deadline + Duration::from_secs(JUDGED_AFTER_S);
    let mut was_well = false;
    loop {
        // An error is tried again too, since a reload may be about to change the token or the address.
        let findings = target.ask().map(|status| Findings { faults: faults(&status, config), status });
        match &findings {
            Ok(Findings { status, faults }) if faults.is_empty() => {
                // A change that was made just before the first answer shows only in the second.
                if was_well && (is_judged(status) || Instant::now() >= last_moment) {
                    return findings;
                }
                was_well = true;
            }
            _ if Instant::now() >= deadline => return findings,
            _ => was_well = false,
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

fn is_judged(status: &Value) -> bool {
    let seconds = |key: &str| status[key].as_u64().unwrap_or(0);
    seconds("uptime_s") >= seconds("applied_at_s") + JUDGED_AFTER_S
}

fn faults(status: &Value, config: Option<&Path>) -> Vec<String> {
    let mut faults = Vec::new();
    for (name, camera) in entries(&status["cameras"]) {
        if camera["state"] != "running" && camera["state"] != "unused" {
            faults.push(format!("camera {name} is {}{}", text(&camera["state"]), cause_in(camera)));
        }
    }
    for (name, model) in entries(&status["models"]).filter(|(_, model)| model["state"] != "running") {
        faults.push(format!("model {name} is {}{}", text(&model["state"]), cause_in(model)));
    }
    faults.extend(shortfalls(status));
    faults.extend(rows(status).iter().filter_map(|(title, figures)| unannounced_shortfall(title, figures)));
    faults.extend(reload_problems(status));
    faults.extend(config.and_then(|config| difference_from_file(status, config)));
    faults
}

fn cause_in(part: &Value) -> String {
    if part["error"].is_string() { format!(": {}", text(&part["error"])) } else { String::new() }
}

/// `short` is set only after some seconds, and a rate that has been lowered is known to be short at once.
fn unannounced_shortfall(title: &str, figures: &Value) -> Option<String> {
    let should_have_results = figures["state"] == "running" && figures["camera_state"] == "running";
    if !should_have_results || figures["short"].is_object() {
        return None;
    }
    // A cascade has no result until its parent finds something.
    if figures["results"] == 0 && figures["on"].is_null() {
        return Some(format!("model {title} has no result yet"));
    }
    let granted = figures["granted_fps"].as_f64()?;
    let target = figures["target_fps"].as_f64()?;
    let is_lowered = granted < (1.0 - RATE_TOLERANCE) * target;
    is_lowered.then(|| format!("model {title} can have only {granted} of its {target} FPS"))
}

/// An updater may ask before its change has been applied, and the old settings must not pass for the new.
fn difference_from_file(status: &Value, config: &Path) -> Option<String> {
    match digests_of_file(config) {
        Ok(digests) if digests.config_sha256.as_deref() == status["config_sha256"].as_str() => None,
        Ok(_) => Some(format!(
            "{} or a file that it includes has changed, and is not in effect. Reload, or give --wait",
            config.display()
        )),
        Err(error) => Some(format!("the configuration on the disk cannot be compared with what is in effect: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_of_not_running_is_a_fault_and_an_idle_cascade_or_an_unused_camera_is_none() {
        let model = json!({"state": "running", "camera": "a", "results": 9, "target_fps": 10, "granted_fps": 10});
        let healthy = json!({
            "cameras": {"a": {"state": "running"}, "b": {"state": "unused"}},
            "models": {"m": model, "crops": {"state": "running", "camera": "a", "on": "m", "results": 0}},
        });
        assert_eq!(faults(&healthy, None), [""; 0]);
        let short = json!({"fps": 4, "cause": "blocked", "advice": "cut it"});
        for (parent, key, value, words) in [
            ("/cameras/a", "state", json!("lost"), "camera a is lost"),
            ("/cameras/a", "state", json!("starting"), "camera a is starting"),
            ("/models/m", "state", json!("paused"), "model m is paused"),
            ("/models/m", "state", json!("failing"), "model m is failing"),
            ("/models/m", "results", json!(0), "model m has no result yet"),
            ("/models/m", "granted_fps", json!(9.7), "only 9.7 of its 10 FPS"),
            ("/models/m", "short", short.clone(), "model m is short, at 4 FPS"),
            ("/models/m", "serve", json!({"short": short}), "model m for clients is short"),
            ("", "pending_reload", json!("m.onnx has changed"), "not in effect yet: m.onnx has changed"),
            ("", "reload_error", json!("a typo"), "the last reload failed: a typo"),
            ("", "needs_restart", json!(["name"]), "until a restart: name"),
        ] {
            let mut status = healthy.clone();
            status.pointer_mut(parent).unwrap()[key] = value;
            let faults = faults(&status, None);
            assert!(faults.len() == 1 && faults[0].contains(words), "{faults:?}");
        }
    }
}
