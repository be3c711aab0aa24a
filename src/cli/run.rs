//! `tasuki run`

use std::fs::{File, TryLockError};
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use super::live::{LiveLines, summary};
use crate::config::Config;
use crate::error::{Context, Result, refuse};
use crate::pipeline::{Appliance, Costs, Lineup, Observer};
use crate::publish::{OutletSettings, Outlets};
use crate::stop::Stop;

const REFRESH: Duration = Duration::from_millis(250);
/// After a signal, whatever is stuck.
const LONGEST_STOP: Duration = Duration::from_millis(2800);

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
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let signals = Signals::listen()?;
    let config = Config::load(&arguments.config)?;
    let _lock = lock(&config.pipeline.state_dir)?;
    serve(Lineup::prepare(&config.pipeline, Costs::Cached)?, config.outlets, &arguments.flags, &signals)
}

/// Turns SIGTERM and SIGINT into a clean stop.
pub struct Signals(Arc<OnceLock<Stop>>);

impl Signals {
    pub fn listen() -> Result<Self> {
        let mut signals =
            signal_hook::iterator::Signals::new([SIGTERM, SIGINT]).or_fail("cannot listen for signals")?;
        let running = Arc::<OnceLock<Stop>>::default();
        let this = Self(running.clone());
        let listener = std::thread::Builder::new().name("signals".into()).spawn(move || {
            signals.forever().next();
            // Before the appliance runs there is nothing to flush: every file is written atomically.
            if let Some(stop) = running.get() {
                stop.request();
                std::thread::sleep(LONGEST_STOP);
            }
            signal_hook::low_level::exit(0);
        });
        listener.map(|_| this).or_fail("cannot start a thread")
    }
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

pub fn serve(mut lineup: Lineup, outlets: OutletSettings, flags: &Flags, signals: &Signals) -> Result<()> {
    for task in &lineup.workload.tasks {
        let rate = task.fps.map_or("in the time that the others leave".into(), |fps| format!("at {fps} FPS"));
        let slices = if task.slices.len() > 1 { format!(" in {} slices", task.slices.len()) } else { String::new() };
        tracing::info!("model {}: {:.1} ms{slices}, {rate}", task.name, task.inference_time() * 1e3);
    }
    for network in lineup.networks.iter().filter(|network| network.is_simulated()) {
        tracing::info!("model {} is simulated: it takes its sim_ms and sees nothing", network.settings.task.name);
    }
    for advice in lineup.verdict().advice {
        tracing::warn!("the rates do not fit: {advice}");
    }
    let stop = Stop::default();
    let settings = OutletSettings { print: flags.print, trace: flags.trace.clone(), ..outlets };
    let mut outlets = Outlets::open(&settings, &lineup.device_name, &lineup.workload.tasks, &stop)?;
    let mut appliance = Appliance::new(lineup, outlets.sink(), stop.clone())?;
    let observer = appliance.observer();
    signals.0.get_or_init(|| stop.clone());
    outlets.start(observer.clone());
    let started = appliance.start();
    if started.is_ok() {
        watch(&observer, flags, &stop);
    }
    let status = observer.status();
    let (finished, stuck) = appliance.finish();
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

fn watch(observer: &Observer, flags: &Flags, stop: &Stop) {
    let shares_terminal = flags.print && std::io::stdout().is_terminal();
    let lines = LiveLines::new(observer.status().models.len()).filter(|_| !shares_terminal);
    loop {
        let end =
            observer.first_turn().zip(flags.duration).map(|(first, seconds)| first + Duration::from_secs_f64(seconds));
        let refresh = Instant::now() + REFRESH;
        if !stop.sleep_until(end.map_or(refresh, |end| end.min(refresh))) || end.is_some_and(|end| end <= refresh) {
            return;
        }
        lines.iter().for_each(|lines| lines.show(&observer.status()));
    }
}
