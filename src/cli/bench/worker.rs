//! One process of the experiment. It prints `Ready`, waits for a line, runs, prints `Measured`,
//! and stays until its standard input closes, so that its memory can still be seen.

use std::collections::HashMap;
use std::io::BufRead;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::backend::{Gpu, Sim, Synthetic};
use crate::cli::config_source::ConfigSource;
use crate::cli::terminal::say;
use crate::error::{Context, Result, fail, refuse};
use crate::pipeline::{Alone, Costs, Draft, Loader, Pipeline, Report, Sharing, Spec};
use crate::schedule::{Sample, Seconds, Verdict, WARM_UP};
use crate::util::stop::Stop;
use crate::util::supervisor::Supervisor;

const CAMERA_TIMEOUT: Duration = Duration::from_secs(20);
/// Libraries print to standard output too.
pub const PREFIX: &str = "tasuki-bench ";

#[derive(clap::Args)]
pub struct Arguments {
    /// A `WorkerSettings`, as JSON
    settings: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerSettings {
    pub config: ConfigSource,
    /// An index into `Sharing::ALL`.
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
    pub model: String,
    pub camera: String,
    pub results: Vec<Sample>,
    pub granted_fps: Option<f64>,
    pub missed: u64,
    pub slices: usize,
}

/// By model and camera.
type Results = Mutex<HashMap<(String, String), Vec<Sample>>>;

fn tell(message: &impl Serialize) -> Result<()> {
    say(format!("\n{PREFIX}{}", serde_json::to_string(message).or_fail("cannot report")?))
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let settings: WorkerSettings =
        serde_json::from_str(&arguments.settings).or_refuse("the settings is not understood")?;
    work(&settings).map_err(|error| settings.config.explain(error))
}

fn work(settings: &WorkerSettings) -> Result<()> {
    let spec = spec_for(settings)?;
    let mut loader = Loader::open(&spec)?;
    loader.simulated = if settings.synthetic {
        Arc::new(Synthetic::open()?)
    } else {
        Arc::new(Sim::shared_through(&settings.sim_device)?)
    };
    loader.among_processes = settings.model.is_some();
    let loader = Arc::new(loader);
    let ready = |verdict| {
        let has_stated_cost = spec.models.iter().any(|model| model.engine.source.is_none());
        let backend = loader.chosen().backend;
        Ready {
            is_simulated: !settings.synthetic && (has_stated_cost || backend.name() == "sim"),
            backend: backend.description(),
            on_discrete_gpu: Gpu::in_use().iter().any(|gpu| !gpu.integrated),
            verdict,
        }
    };
    let Some(seconds) = settings.seconds else {
        let draft = Draft::prepare(&loader, &spec, Costs::MeasuredAgain)?;
        return tell(&ready(draft.verdict_on(&draft.workload)));
    };

    let results = Arc::<Results>::default();
    let supervisor = Supervisor::default();
    let collected = results.clone();
    let sink = move |report| {
        if let Report::Result { sample, message } = report {
            collected.lock().entry((message.model, message.camera.unwrap_or_default())).or_default().push(sample);
        }
    };
    let pipeline = Pipeline::new(&spec, loader.clone(), None, Arc::new(sink), &supervisor)?;
    let change = pipeline.prepare(&spec, &Alone)?;
    let mut orders = std::io::stdin().lock().lines();
    tell(&ready(change.verdict.clone()))?;
    if orders.next().is_none() {
        return Ok(());
    }
    change.commit();
    let measured = measure(&pipeline, seconds, &results, &supervisor.stop);
    if let (Ok(measured), false) = (&measured, supervisor.stop.is_requested()) {
        tell(measured)?;
        orders.next();
    }
    pipeline.finish().outcome.and(measured.map(drop))
}

/// The benchmark has no clients, so it leaves out the models that only serve.
pub fn load_spec(config: &ConfigSource) -> Result<Spec> {
    let mut spec = config.load()?.spec;
    // A file must last for as long as the measurement does.
    for camera in &mut spec.cameras {
        camera.loops = true;
    }
    spec.models.retain(|model| !model.cameras.is_empty());
    // Only `paced` can lend time, and the modes must do the same work.
    for model in &mut spec.models {
        for settings in model.by_camera.values_mut().chain([&mut model.on_all_cameras]) {
            settings.max_fps = None;
        }
    }
    if spec.models.is_empty() {
        refuse!("`bench` measures models on cameras, and these only serve. `tasuki plan` says what clients would get");
    }
    Ok(spec)
}

fn spec_for(settings: &WorkerSettings) -> Result<Spec> {
    let mut spec = load_spec(&settings.config)?;
    spec.policy = Sharing::ALL[settings.mode % Sharing::ALL.len()].policy();
    if let Some(mut model) = settings.model.and_then(|index| spec.models.get(index).cloned()) {
        spec.cameras.retain(|camera| model.cameras.contains(&camera.name));
        model.engine.express = false;
        model.engine.slices = Some(1);
        // By itself a cascade has no crops, so it takes whole frames at the same rate.
        model.on = None;
        spec.models = vec![model];
    }
    if settings.synthetic {
        for model in &mut spec.models {
            model.engine.source = None;
        }
    }
    Ok(spec)
}

fn measure(pipeline: &Pipeline, seconds: Seconds, results: &Results, stop: &Stop) -> Result<Measured> {
    let status = pipeline.handles().status;
    let started = Instant::now();
    let first_turn = loop {
        match status.first_turn() {
            Some(first_turn) => break first_turn,
            None if started.elapsed() < CAMERA_TIMEOUT && stop.sleep(Duration::from_millis(20)) => {}
            None => fail!("no frame came. A camera that only one process can open cannot be benchmarked: use a video"),
        }
    };
    let from = first_turn + Duration::from_secs_f64(WARM_UP);
    stop.sleep_until(from);
    let before = status.status();
    stop.sleep_until(from + Duration::from_secs_f64(seconds));
    let after = status.status();
    let results = results.lock().clone();
    let mut models = Vec::new();
    for (before, after) in before.models.iter().zip(&after.models) {
        for (camera, figures) in &after.cameras {
            models.push(MeasuredModel {
                model: after.name.clone(),
                camera: camera.clone(),
                results: results.get(&(after.name.clone(), camera.clone())).cloned().unwrap_or_default(),
                granted_fps: figures.granted_fps,
                missed: figures.missed - before.cameras.get(camera).map_or(0, |before| before.missed),
                slices: after.slices,
            });
        }
    }
    let from = status.since_start(from);
    Ok(Measured {
        from,
        to: from + seconds,
        models,
        memory_bytes: crate::telemetry::proportional_set_size().unwrap_or(0),
    })
}
