//! `tasuki status`

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::live::{entries, rows, summary, text};
use super::run::Signals;
use super::terminal::{is_heard, say};
use crate::config::{Config, read_token};
use crate::error::{Context, Error, Result, fail, refuse};
use crate::outlets::{DEFAULT_ADDRESS, HttpSettings};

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
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let configured = match &arguments.config {
        Some(path) => Config::load(path)?.outlets.http,
        None => Some(HttpSettings::default()),
    };
    let Some(mut http) = configured else {
        refuse!("that appliance has listen = \"off\", so it cannot be asked. Remove that line")
    };
    http.token = arguments.token_file.as_deref().map(read_token).transpose()?.or(http.token);
    let own = |address: SocketAddr| {
        if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
    };
    let address = arguments.address.clone().unwrap_or_else(|| http.address.map_or(DEFAULT_ADDRESS, own).to_string());
    let show = |status: Value| if arguments.json { status.to_string() } else { to_text(&status) };
    if !arguments.watch {
        let status = ask(&address, &http)?;
        let is_failing = entries(&status["models"]).all(|(_, model)| model["state"] == "failing");
        say(show(status))?;
        return if is_failing { Err(Error::failure("every model is failing")) } else { Ok(()) };
    }
    Signals::listen(false)?;
    let clear = if crate::util::stdio::is_terminal() && !arguments.json { "\x1b[H\x1b[2J" } else { "" };
    loop {
        let shown = match ask(&address, &http) {
            Err(error) if error.is_refusal() => return Err(error),
            Err(error) if arguments.json => serde_json::json!({"error": error.to_string()}).to_string(),
            answer => answer.map_or_else(|error| error.to_string(), show),
        };
        if !is_heard(format!("{clear}{shown}"))? {
            return Ok(());
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn ask(address: &str, http: &HttpSettings) -> Result<Value> {
    let address = address.trim_start_matches("http://").trim_end_matches('/');
    let agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).timeout_global(Some(Duration::from_secs(4)));
    let mut request = agent.build().new_agent().get(format!("http://{address}/api/status"));
    if let Some(token) = &http.token {
        request = request.header("Authorization", format!("Bearer {}", token.0));
    }
    match request.call() {
        Ok(mut response) => {
            let doing = format!("what answers at {address} is not tasuki");
            let status: Value =
                serde_json::from_reader(response.body_mut().with_config().limit(16 << 20).reader()).or_fail(&doing)?;
            if status["models"].is_object() { Ok(status) } else { Err(Error::failure(doing)) }
        }
        Err(ureq::Error::StatusCode(401)) if http.token.is_some() => {
            refuse!("the appliance at {address} refused the token. Check the file")
        }
        Err(ureq::Error::StatusCode(401)) => {
            refuse!("the appliance at {address} needs its token. Name its configuration, or give --token-file")
        }
        Err(cause) => fail!(
            "no appliance answers at {address} ({cause}). It may be stopped or still loading; if it listens elsewhere, name its configuration"
        ),
    }
}

/// Shortfalls, rates that do not fit, and how a reload stands.
fn troubles(status: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    let clients =
        entries(&status["models"]).map(|(name, model)| (format!("{name} for clients"), model["serve"].clone()));
    for (title, figures) in rows(status).into_iter().chain(clients).filter(|(_, figures)| figures["short"].is_object())
    {
        let [fps, cause, advice] = ["fps", "cause", "advice"].map(|key| text(&figures["short"][key]));
        lines.push(format!("model {title} is short, at {fps} FPS ({cause}): {advice}"));
    }
    let advice = status["plan"]["advice"].as_array().into_iter().flatten().map(text);
    let unsaid: Vec<String> = advice.filter(|advice| !lines.iter().any(|line| line.contains(advice))).collect();
    lines.extend(unsaid.iter().map(|advice| format!("the rates do not fit: {advice}")));
    for (key, title) in [("loading", "now"), ("reload_error", "the last reload failed")] {
        if status[key].is_string() {
            lines.push(format!("{title}: {}", text(&status[key])));
        }
    }
    if let Some(keys) = status["needs_restart"].as_array() {
        lines.push(format!("not in effect until a restart: {}", keys.iter().map(text).collect::<Vec<_>>().join(", ")));
    }
    lines
}

fn to_text(status: &Value) -> String {
    let uptime = humantime::format_duration(Duration::from_secs(status["uptime_s"].as_u64().unwrap_or(0)));
    let mut lines =
        vec![format!("{}: up {uptime}, on {}\n", text(&status["device"]), text(&status["backend"]["description"]))];
    lines.push(summary(status) + "\n");
    for (name, model) in entries(&status["models"]).filter(|(_, model)| model["error"].is_string()) {
        lines.push(format!("model {name}: {}", text(&model["error"])));
    }
    lines.extend(troubles(status));
    for (name, camera) in entries(&status["cameras"]) {
        let detail =
            if camera["error"].is_string() { text(&camera["error"]) } else { format!("{} FPS", text(&camera["fps"])) };
        lines.push(format!("camera {name}: {}, {detail}", text(&camera["state"])));
    }
    let memory = &status["memory"];
    let sizes = entries(&memory["models"])
        .chain([(&"shared".to_string(), &memory["shared"])])
        .map(|(name, it)| format!("{name} {}", text(&it["total_mb"])))
        .collect::<Vec<_>>();
    lines.push(format!("memory, MiB: {}, unattributed {}", sizes.join(", "), text(&memory["unattributed_mb"])));
    lines.push(super::telemetry::describe(status));
    let link = &status["mqtt"];
    if link.is_object() {
        let state = if link["connected"] == true {
            "connected".into()
        } else {
            format!("not connected ({})", text(&link["error"]))
        };
        let [waiting, spooled, results, events] =
            ["waiting", "spooled", "dropped_results", "dropped_events"].map(|key| text(&link[key]));
        lines.push(format!(
            "{}: {state}; {waiting} waiting, {spooled} spooled; {results} results and {events} events dropped",
            text(&link["broker"])
        ));
    }
    lines.join("\n")
}
