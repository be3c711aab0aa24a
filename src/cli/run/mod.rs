//! `tasuki run`

mod reload;
mod signals;
mod systemd;

use std::fs::{File, TryLockError};
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;

use super::live::{LiveLines, summary};
use crate::config::Config;
use crate::error::{Context, Result, refuse};
use crate::pipeline::{Appliance, Costs, Lineup};
use crate::publish::{HttpSettings, OutletSettings, Outlets};
use crate::stop::Stop;
use reload::Reloader;
pub use signals::Signals;

const REFRESH: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration file
    config: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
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
    let config = Config::load(&arguments.config)?;
    let state_dir = &config.pipeline.state_dir;
    let _lock = lock(state_dir)?;
    config.outlets.http.iter().try_for_each(HttpSettings::check_port)?;
    let lineup = systemd::while_starting(|| Lineup::prepare(&config.pipeline, Costs::Cached))?;
    let reloader = Some(Reloader::new(&arguments.config, &config));
    Service { outlets: config.outlets.clone(), state_dir, flags: &arguments.flags, signals: &signals, reloader }
        .serve(lineup)
}

fn lock(state_dir: &Path) -> Result<File> {
    let doing = format!("cannot use {} as `state_dir`", state_dir.display());
    let file =
        std::fs::create_dir_all(state_dir).and_then(|()| File::create(state_dir.join("run.lock"))).or_refuse(&doing)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => refuse!(
            "another tasuki is running on {}. Stop it, or give this one its own `state_dir`",
            state_dir.display()
        ),
        locked => locked.map(|()| file).or_fail(doing),
    }
}

pub struct Service<'a> {
    pub outlets: OutletSettings,
    /// For the spool and the totals.
    pub state_dir: &'a Path,
    pub flags: &'a Flags,
    pub signals: &'a Signals,
    pub reloader: Option<Reloader>,
}

impl Service<'_> {
    pub fn serve(self, mut lineup: Lineup) -> Result<()> {
        introduce(&mut lineup);
        let (stop, Flags { print, trace, record, .. }) = (Stop::default(), self.flags);
        let settings =
            OutletSettings { print: *print, trace: trace.clone(), record: record.clone(), ..self.outlets.clone() };
        let (mut outlets, mut appliance) = systemd::while_starting(|| {
            let outlets = Outlets::open(&settings, &lineup, self.state_dir, &stop)?;
            Appliance::new(lineup, outlets.sink(), stop.clone()).map(|appliance| (outlets, appliance))
        })?;
        appliance.keep_totals_in(self.state_dir)?;
        self.signals.stop_with(&stop);
        let started = outlets.start(appliance.observer()).and_then(|()| appliance.start());
        if started.is_ok() {
            systemd::ready();
            self.watch(&mut appliance, &stop);
        }
        systemd::stopping();
        let status = json!(appliance.observer().status());
        let (finished, stuck) = appliance.finish();
        self.signals.exit_with(finished.as_ref().map_or_else(|error| error.exit_status(), |()| 0));
        let outcome = started.and(finished).and(outlets.finish());
        if tracing::enabled!(tracing::Level::INFO) {
            writeln!(std::io::stderr(), "{}", summary(&status)).ok();
        }
        if !stuck.is_empty() {
            tracing::warn!("ending without waiting for {}", stuck.join(", "));
            // A normal exit would run the libraries' destructors under those threads.
            signal_hook::low_level::exit(outcome.map_or_else(|error| super::report(&error), |()| 0).into());
        }
        outcome
    }

    fn watch(&self, appliance: &mut Appliance, stop: &Stop) {
        let shares_terminal = self.flags.print && std::io::stdout().is_terminal();
        let (observer, mut lines) = (appliance.observer(), LiveLines::new().filter(|_| !shares_terminal));
        loop {
            let end = observer
                .first_turn()
                .zip(self.flags.duration)
                .map(|(first, seconds)| first + Duration::from_secs_f64(seconds));
            let refresh = Instant::now() + REFRESH;
            if !stop.sleep_until(end.map_or(refresh, |end| end.min(refresh))) || end.is_some_and(|end| end <= refresh) {
                return;
            }
            if appliance.tend() {
                systemd::feed_watchdog();
            }
            if let Some(reloader) = self.reloader.as_ref().filter(|_| self.signals.take_hangup()) {
                reloader.reload(&observer);
            }
            lines.iter_mut().for_each(|lines| lines.show(&summary(&json!(observer.status()))));
        }
    }
}

fn introduce(lineup: &mut Lineup) {
    for copies in lineup.workload.models() {
        let task = &lineup.workload.tasks[copies.start];
        let unit = if task.on_crops { "crops a second at most" } else { "FPS" };
        let rate = lineup
            .workload
            .fps_of(copies.clone())
            .map_or("in the time that the others leave".into(), |fps| format!("at {fps} {unit}"));
        let slices = if task.slices.len() > 1 { format!(" in {} slices", task.slices.len()) } else { String::new() };
        tracing::info!("model {}: {:.1} ms{slices}, {rate}", task.name, task.inference_time() * 1e3);
        if lineup.networks[copies.start].is_simulated() {
            tracing::info!("model {} is simulated: it takes its sim_ms and sees nothing", task.name);
        }
    }
    for advice in lineup.verdict().advice {
        tracing::warn!("the rates do not fit: {advice}");
    }
}
