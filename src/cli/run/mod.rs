//! `tasuki run`

mod reload;
mod signals;
mod systemd;
pub mod temporary_runs;
mod watch;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::config_source::{CameraUse, ConfigArguments, ConfigSource, KEYS_NEED_A_FILE, RATE_FOR_EACH};
use super::live::{LiveLines, closing_summary, summary};
use crate::camera::Source;
use crate::config::FileNoter;
use crate::error::{Context, Error, Result, refuse};
use crate::library::{Appliance, Hosting, Spec};
use crate::outlets::LocalOutputs;
use crate::pipeline::ModelStatus;
use reload::{Reloadable, Reloader};
pub use signals::Signals;
use watch::Watch;

const REFRESH: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    #[command(flatten)]
    flags: Flags,
    /// Reload when the configuration, or a file that it includes or names, has changed
    #[arg(long)]
    watch: bool,
}

#[derive(Clone, clap::Args)]
pub struct Flags {
    /// Stop this long after the first turn
    #[arg(long, value_name = "SECONDS", value_parser = super::parse_seconds)]
    duration: Option<f64>,
    /// Print each result and event as a line of JSON
    #[arg(long)]
    print: bool,
    /// Write the turns as a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Log each model's memory and rate at every reading of telemetry
    #[arg(long, value_name = "FILE.csv")]
    record: Option<PathBuf>,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let signals = Signals::listen(true)?;
    arguments.config.run(CameraUse::Required, |config| {
        let mut reloadable = Reloadable { config: config.clone(), watch: arguments.watch.then(Watch::new) };
        let spec = reloadable.load()?;
        let mut flags = arguments.flags.clone();
        if config.is_generated() {
            tracing::info!("this runs with no broker. {RATE_FOR_EACH}. {KEYS_NEED_A_FILE}");
            // With no broker, results that the terminal's live lines do not show would be seen nowhere.
            flags.print |= !crate::util::stdio::is_terminal() || !crate::util::progress::is_shown();
        }
        serve(&spec, Hosting::default(), &flags, &signals, Some(reloadable))
    })
}

/// Also looks for what only makes sense in a program that uses the library.
fn load(config: &ConfigSource, note: FileNoter) -> Result<Spec> {
    let spec = Spec { config: config.load_noting(note)?, origin: config.to_string() };
    let pipeline = &spec.config.spec;
    let outlets = &spec.config.outlets;
    if let Some(camera) = pipeline.cameras.iter().find(|camera| camera.source == Source::Pushed)
        && outlets.http.is_none()
    {
        refuse!(
            "camera {}: its frames come over HTTP, and `listen` under [http] is off. Turn that on, or give the camera \
             another `source`",
            camera.name
        );
    }
    for model in pipeline.models.iter().filter(|model| outlets.http.is_none() && model.serve.is_some()) {
        if outlets.frigate.iter().all(|frigate| frigate.model != model.name) {
            tracing::warn!("model {}: no client can reach it, since `listen` under [http] is off", model.name);
        }
    }
    Ok(spec)
}

/// Runs until it is stopped. It reloads `config`, if there is one.
pub fn serve(
    spec: &Spec,
    hosting: Hosting,
    flags: &Flags,
    signals: &Signals,
    config: Option<Reloadable>,
) -> Result<()> {
    // A run with no file has counts, a spool and a port of its own, whatever else runs on this machine.
    let is_temporary = config.as_ref().is_none_or(|reloadable| reloadable.config.is_generated());
    let records = is_temporary.then(crate::util::private::temporary_folder).transpose();
    let records = records.or_fail("cannot make a temporary folder")?;
    let own_signals = signals.clone();
    let hosting = Hosting {
        outputs: LocalOutputs { print: flags.print, trace: flags.trace.clone(), record: flags.record.clone() },
        is_the_command: true,
        records_folder: records.as_ref().map(|folder| folder.path().into()),
        page_may_move: is_temporary,
        on_loaded: Some(Box::new(move |stop| own_signals.stop_with(stop))),
        heartbeat: Some(systemd::feed_watchdog),
        ..hosting
    };
    let activity = hosting.activity.clone();
    let appliance = match systemd::while_starting(&activity, || Appliance::start_with(spec, hosting)) {
        Ok(appliance) => Arc::new(appliance),
        // A normal exit would run the libraries' destructors under a thread that is stuck, here and below.
        Err(error) if error.is_fatal() => crate::util::stdio::exit_now(super::report(&error)),
        Err(error) => return Err(error),
    };
    let _registration = match appliance.page_address() {
        Some(address) if is_temporary => temporary_runs::register(&spec.config.spec.state_dir, address)
            .inspect_err(|error| tracing::warn!("`tasuki status` needs --address {address} to find this run: {error}"))
            .ok(),
        _ => None,
    };
    let reloader = match config.zip(signals.take_hangups()) {
        Some((config, hangups)) => Some(Reloader::start(config, hangups, appliance.clone())?),
        None => None,
    };
    systemd::ready();
    let shown = show_until_the_end(&appliance, flags);
    if let Err(error) = &shown {
        appliance.supervisor().fail(error.clone());
    }
    systemd::stopping();
    let before_stop = json!(appliance.status_reader().status());

    let stopped = appliance.stopped();
    // A file that broke off keeps its own exit status, with which the service does not count it again.
    let outcome = match &stopped.outcome {
        Err(error) if shown.is_err() => Err(Error::refusal(error)),
        outcome => outcome.clone(),
    };
    let mut stuck = stopped.stuck.clone();
    let has_reloader_ended = reloader.is_none_or(Reloader::end);
    if !has_reloader_ended {
        stuck.push("the reload".into());
    }
    // The counts are read only now, since tracks that end with the appliance can still cross a line.
    if tracing::enabled!(tracing::Level::INFO) {
        let after_stop = json!(appliance.status_reader().status());
        writeln!(crate::util::stdio::LogWriter, "{}", closing_summary(&before_stop, &after_stop)).ok();
    }
    if !stuck.is_empty() {
        tracing::warn!("ending without waiting for {}", stuck.join(", "));
        crate::util::stdio::exit_now(outcome.as_ref().map_or_else(super::report, |()| 0));
    }
    outcome
}

/// Shows the live figures, and returns when it is time to stop. The error is that of a file that broke off.
fn show_until_the_end(appliance: &Appliance, flags: &Flags) -> Result<()> {
    let status = appliance.status_reader();
    let supervisor = appliance.supervisor();
    let shares_terminal = flags.print && crate::util::stdio::is_terminal();
    let mut lines = if shares_terminal { None } else { LiveLines::new() };
    // Unless some model takes a camera's frames, there may never be a turn, so the duration counts from now.
    let takes_frames = |model: &ModelStatus| model.enabled && model.camera.is_some() && model.on.is_none();
    let started = if status.status().models.iter().any(takes_frames) { None } else { Some(Instant::now()) };
    loop {
        let start = started.or(status.first_turn());
        let end = start.zip(flags.duration).map(|(start, seconds)| start + Duration::from_secs_f64(seconds));
        let refresh = Instant::now() + REFRESH;
        let is_last = end.is_some_and(|end| end <= refresh);
        let is_running = supervisor.stop.sleep_until(end.map_or(refresh, |end| end.min(refresh)));
        if !is_running || is_last {
            return Ok(());
        }
        if let Some(outcome) = status.end_of_cameras() {
            return outcome;
        }
        if let Some(lines) = &mut lines {
            lines.show(&summary(&json!(status.status())));
        }
    }
}
