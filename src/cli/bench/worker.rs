//! One process of the experiment. It prints `Ready`, waits for a line, runs, prints `Measured`,
//! and stays until its standard input closes, so that its memory can still be seen.

use std::io::BufRead;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::backend::{Gpu, Sim, Synthetic};
use crate::cli::terminal::say;
use crate::config::Config;
use crate::error::{Context, Result, fail};
use crate::pipeline::{Appliance, Costs, Lineup, Mode, Report, Settings, Workshop};
use crate::schedule::{Sample, Seconds, Verdict, WARM_UP};
use crate::stop::Stop;

const CAMERA_PATIENCE: Duration = Duration::from_secs(20);
/// Libraries print to standard output too.
pub const PREFIX: &str = "tasuki-bench ";

#[derive(clap::Args)]
pub struct Arguments {
    /// A `Job`, as JSON
    job: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub config: PathBuf,
    /// An index into `Mode::ALL`.
    pub mode: usize,
    /// Under `processes`, the one model that this process runs.
    pub model: Option<usize>,
    pub synthetic: bool,
    pub sim_device: PathBuf,
    /// `None` only builds and measures, for the workers to come.
    pub seconds: Option<Seconds>,
}

#[derive(Serialize, Deserialize)]
pub struct Ready {
    pub backend: String,
    pub is_simulated: bool,
    pub on_discrete_gpu: bool,
    pub verdict: Verdict,
}

#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub from: Seconds,
    pub to: Seconds,
    pub models: Vec<MeasuredModel>,
    pub memory_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct MeasuredModel {
    pub results: Vec<Sample>,
    pub granted_fps: Option<f64>,
    pub missed: u64,
    pub slices: usize,
}

fn tell(message: &impl Serialize) -> Result<()> {
    say(format!("\n{PREFIX}{}", serde_json::to_string(message).or_fail("cannot report")?))
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let job: Job = serde_json::from_str(&arguments.job).or_refuse("the job is not understood")?;
    let settings = settings_for(&job)?;
    let mut workshop = Workshop::open(&settings)?;
    workshop.simulated =
        if job.synthetic { Arc::new(Synthetic::open()?) } else { Arc::new(Sim::shared_through(&job.sim_device)?) };
    workshop.among_processes = job.model.is_some();
    let mut lineup = Lineup::measure(
        &settings,
        &workshop,
        if job.seconds.is_some() { Costs::Cached } else { Costs::MeasuredAgain },
    )?;
    lineup.arrange()?;
    let ready = Ready {
        backend: lineup.chosen.backend.description(),
        is_simulated: lineup.networks.iter().any(|network| network.backend.name() == "sim"),
        on_discrete_gpu: Gpu::in_use().iter().any(|gpu| !gpu.integrated),
        verdict: lineup.verdict(),
    };
    let Some(seconds) = job.seconds else { return tell(&ready) };

    let results = Arc::new(Mutex::new(vec![Vec::new(); settings.models.len()]));
    let (stop, collected) = (Stop::default(), results.clone());
    let sink = move |report| {
        if let Report::Result { model, sample, .. } = report {
            collected.lock()[model].push(sample);
        }
    };
    let mut appliance = Appliance::new(lineup, Arc::new(sink), stop.clone())?;
    let mut orders = std::io::stdin().lock().lines();
    tell(&ready)?;
    if orders.next().is_none() {
        return Ok(());
    }
    let measured = appliance.start().and_then(|()| measure(&appliance, seconds, &results, &stop));
    if let (Ok(measured), false) = (&measured, stop.is_requested()) {
        tell(measured)?;
        orders.next();
    }
    appliance.finish().0.and(measured.map(drop))
}

fn settings_for(job: &Job) -> Result<Settings> {
    let mut settings = Config::load(&job.config)?.pipeline;
    settings.policy = Mode::ALL[job.mode % Mode::ALL.len()].policy();
    if let Some(mut model) = job.model.and_then(|index| settings.models.get(index).cloned()) {
        settings.cameras = vec![settings.cameras[model.task.camera].clone()];
        (model.task.camera, model.task.express, model.slices) = (0, false, Some(1));
        // By itself a cascade has no crops, so it takes whole frames at the same rate.
        (model.task.on_crops, model.on, model.feeds) = (false, None, Vec::new());
        settings.models = vec![model];
    }
    if job.synthetic {
        settings.models.iter_mut().for_each(|model| model.source = None);
    }
    Ok(settings)
}

fn measure(
    appliance: &Appliance,
    seconds: Seconds,
    results: &Mutex<Vec<Vec<Sample>>>,
    stop: &Stop,
) -> Result<Measured> {
    let (observer, started) = (appliance.observer(), Instant::now());
    let first_turn = loop {
        match observer.first_turn() {
            Some(first_turn) => break first_turn,
            None if started.elapsed() < CAMERA_PATIENCE && stop.sleep(Duration::from_millis(20)) => {}
            None => fail!("no frame came. A camera that only one process can open cannot be benchmarked: use a video"),
        }
    };
    let from = first_turn + Duration::from_secs_f64(WARM_UP);
    stop.sleep_until(from);
    let before = observer.status();
    stop.sleep_until(from + Duration::from_secs_f64(seconds));
    let after = observer.status();
    let models = results
        .lock()
        .iter()
        .zip(before.models)
        .zip(after.models)
        .map(|((results, before), after)| MeasuredModel {
            results: results.clone(),
            granted_fps: after.granted_fps,
            missed: after.missed - before.missed,
            slices: after.slices,
        })
        .collect();
    let from = observer.since_start(from);
    Ok(Measured {
        from,
        to: from + seconds,
        models,
        memory_bytes: crate::telemetry::proportional_set_size().unwrap_or(0),
    })
}
