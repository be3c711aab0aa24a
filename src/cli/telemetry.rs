//! `tasuki telemetry`

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::live::{entries, text};
use super::run::Signals;
use super::terminal::is_heard;
use crate::backend::Gpu;
use crate::error::{Context, Result, refuse};
use crate::outlets::CsvRows;
use crate::telemetry::{DiscreteGpus, MAX_LINE_BYTES, Monitor, TelemetrySettings, parse_tegrastats};
use crate::util::stop::Stop;

#[derive(clap::Args)]
pub struct Arguments {
    /// Read lines of tegrastats from this file, or - for standard input, and print each as JSON
    #[arg(long, value_name = "FILE", conflicts_with_all = ["interval", "count"])]
    parse: Option<PathBuf>,
    /// Print each reading as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print CSV, for recording
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// The time between readings
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = super::parse_seconds)]
    interval: f64,
    /// Stop after this many readings
    #[arg(long, value_name = "N")]
    count: Option<usize>,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let mut rows = CsvRows::default();
    let print = |reading: &Value| match arguments {
        Arguments { csv: true, .. } => is_heard(rows.row(reading)),
        Arguments { json: false, parse: None, .. } => is_heard(describe(reading)),
        _ => is_heard(reading),
    };
    match &arguments.parse {
        Some(path) => parse(path, print),
        None => watch(arguments, print),
    }
}

fn parse(path: &Path, mut print: impl FnMut(&Value) -> Result<bool>) -> Result<()> {
    let doing = format!("cannot read {}", path.display());
    let mut input: Box<dyn BufRead> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin().lock()),
        _ => Box::new(BufReader::new(std::fs::File::open(path).or_refuse(&doing)?)),
    };
    let mut line = Vec::new();
    let mut readings = 0;
    let mut others = 0;
    for number in 1.. {
        line.clear();
        match input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).or_refuse(&doing)? as u64 {
            0 => break,
            1..=MAX_LINE_BYTES => {}
            _ => refuse!("line {number} is longer than the limit of 64 KiB. Is this a log of tegrastats?"),
        }
        // The log is ASCII. A zero is UTF-16's, and anything else a byte order mark or some kind of space.
        let text: String = line
            .iter()
            .filter(|byte| **byte != 0)
            .map(|byte| if byte.is_ascii() { char::from(*byte) } else { ' ' })
            .collect();
        for line in console::strip_ansi_codes(&text).split('\r') {
            match parse_tegrastats(line) {
                Some(reading) if print(&json!(reading))? => readings += 1,
                Some(_) => return Ok(()),
                None => others += usize::from(!line.trim().is_empty()),
            }
        }
    }
    if readings == 0 && others > 0 {
        refuse!("none of the {others} lines is one of tegrastats. Record some with `tegrastats --logfile FILE`");
    } else if others > 0 {
        tracing::warn!("{others} lines had no reading in them, and were skipped");
    }
    Ok(())
}

fn watch(arguments: &Arguments, mut print: impl FnMut(&Value) -> Result<bool>) -> Result<()> {
    let stop = Stop::default();
    Signals::listen(false)?.stop_with(&stop);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .or_fail("cannot start a thread")?;
    let _inside = runtime.enter();
    let interval = Duration::from_secs_f64(arguments.interval.clamp(0.1, 3600.0));
    let mut monitor =
        Monitor::start(&TelemetrySettings { interval, ..TelemetrySettings::default() }, &Default::default());
    let gpus = Gpu::survey().unwrap_or_default();
    // By then tegrastats has printed its first line.
    let mut next = std::time::Instant::now() + interval + Duration::from_millis(200).min(interval / 2);
    for _ in 0..arguments.count.unwrap_or(usize::MAX) {
        if !stop.sleep_until(next) {
            break;
        }
        next = (next + interval).max(std::time::Instant::now());
        let discrete: Vec<_> =
            gpus.iter().filter_map(|gpu| Some((gpu.index, DiscreteGpus::read(gpu.bus_id.as_ref()?)?))).collect();
        let mut reading = json!({"time": humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string()});
        entries(&json!(monitor.read(&discrete))).for_each(|(key, value)| reading[key] = value.clone());
        if !print(&reading)? {
            break;
        }
    }
    Ok(())
}

/// One line, from a reading as it is published.
pub fn describe(reading: &Value) -> String {
    let known = |key: &str, before: &str, after: &str| {
        Some(&reading[key]).filter(|value| !value.is_null()).map(|value| format!("{before}{}{after}", text(value)))
    };
    let cores = reading["cpu_load_pct"].as_array().map(|cores| {
        format!(
            "CPU {}",
            cores
                .iter()
                .map(|load| load.as_u64().map_or("off".into(), |load| format!("{load}%")))
                .collect::<Vec<_>>()
                .join(" ")
        )
    });
    let ram = known("ram_used_mb", "RAM ", &format!(" of {} MiB", text(&reading["ram_total_mb"])));
    let loads = [
        ram,
        cores,
        known("gpu_load_pct", "GPU ", "%"),
        known("gpu_mhz", "", " MHz"),
        known("emc_load_pct", "EMC ", "%"),
    ];
    let temperatures = entries(&reading["temps_c"])
        .filter(|(name, _)| *name != "PMIC")
        .map(|(name, degrees)| format!("{name} {} °C", text(degrees)));
    let power = entries(&reading["power_mw"]).map(|(name, milliwatts)| format!("{name} {milliwatts} mW"));
    let mode = reading["board"]["power_mode"].as_str().map(|mode| format!("mode {mode}"));
    let parts: Vec<String> = loads
        .into_iter()
        .flatten()
        .chain(temperatures)
        .chain(power)
        .chain(mode)
        .chain(known("throttled", "", ""))
        .collect();
    if parts.is_empty() {
        "There is no reading yet.".into()
    } else {
        super::terminal::printable(&format!("{} (from {})", parts.join(", "), text(&reading["source"])))
    }
}
