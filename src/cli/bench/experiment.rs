//! Runs every mode in fresh processes, a round of each at a time, so that a chip that warms up or
//! a neighbour that wakes up touches all modes alike.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::worker::{Measured, MeasuredModel, PREFIX, Ready, WorkerSettings};
use crate::backend::Gpu;
use crate::cli::comparison::{ModeFigures, ModelFigures};
use crate::cli::config_source::ConfigSource;
use crate::error::{Context, Error, Result};
use crate::pipeline::{Sharing, Spec};
use crate::schedule::{Seconds, measure};

struct Worker {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Worker {
    fn start(settings: &WorkerSettings) -> Result<(Self, Ready)> {
        let doing = "cannot start a process of the benchmark";
        let mut command = crate::util::child::command("bench-worker")?;
        command.arg(serde_json::to_string(settings).or_fail(doing)?).stdin(Stdio::piped()).stdout(Stdio::piped());
        // The first worker has logged all that the others would.
        if settings.seconds.is_some() {
            command.arg("--silent");
        }
        let mut child = command.spawn().or_fail(doing)?;
        let output = BufReader::new(child.stdout.take().ok_or_else(|| Error::failure(doing))?);
        let mut worker = Self { child, output };
        worker.receive().map(|ready| (worker, ready))
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut lines = (&mut self.output).split(b'\n').map_while(Result::ok);
        match lines.find(|line| line.starts_with(PREFIX.as_bytes())) {
            Some(line) => {
                serde_json::from_slice(&line[PREFIX.len()..]).or_fail("a process of the benchmark is not understood")
            }
            None => Err(Error::from_exit_status(
                self.child.wait().ok().and_then(|status| status.code()),
                "a process of the benchmark ended early",
            )),
        }
    }
}

/// Waiting closes its standard input, which tells it to end. The next must have the device alone.
impl Drop for Worker {
    fn drop(&mut self) {
        self.child.wait().ok();
    }
}

struct Round {
    processes: Vec<Measured>,
    memory_bytes: u64,
}

pub struct Experiment<'a> {
    spec: &'a Spec,
    settings: WorkerSettings,
    pub ready: Ready,
    _sim_device: NamedTempFile,
}

impl<'a> Experiment<'a> {
    /// Builds every engine, in a process of its own so that this one stays small.
    pub fn prepare(config: &ConfigSource, spec: &'a Spec, synthetic: bool) -> Result<Self> {
        let sim_device = NamedTempFile::new().or_fail("cannot make a temporary file")?;
        let settings = WorkerSettings {
            config: config.clone(),
            mode: 0,
            model: None,
            synthetic,
            sim_device: sim_device.path().into(),
            seconds: None,
        };
        let (_, ready) = Worker::start(&settings)?;
        Ok(Self { spec, settings, ready, _sim_device: sim_device })
    }

    pub fn run(&self, duration: Seconds) -> Result<Vec<ModeFigures>> {
        // Whole seconds, and enough of them in a round to see a slow model more than once.
        let count = (duration / 5.0).floor().clamp(1.0, 3.0);
        let seconds = (duration / count).ceil();
        let mut rounds: [Vec<Round>; 4] = Default::default();
        for round in 0..count as usize {
            for mode in (0..Sharing::ALL.len()).map(|index| (index + round) % Sharing::ALL.len()) {
                tracing::info!("round {} of {count}: {} for {seconds} s", round + 1, Sharing::ALL[mode].name());
                rounds[mode].push(self.round(mode, seconds)?);
            }
        }
        Ok(Sharing::ALL.into_iter().zip(&rounds).map(|(mode, rounds)| self.figures(mode, rounds)).collect())
    }

    /// Of all processes. What a Jetson's GPU holds is largely missing from their own figures.
    fn gpu_bytes_used(&self) -> Result<u64> {
        if !self.ready.on_discrete_gpu {
            return Ok(crate::telemetry::nvmap_used_bytes().unwrap_or(0));
        }
        let gpu = Gpu::open(0)?;
        Ok(gpu.total_memory.saturating_sub(gpu.free_memory()?) as u64)
    }

    fn round(&self, mode: usize, seconds: Seconds) -> Result<Round> {
        let models = if Sharing::ALL[mode] == Sharing::Processes {
            (0..self.spec.models.len()).map(Some).collect()
        } else {
            vec![None]
        };
        let gpu_before = self.gpu_bytes_used()?;
        let start = |model| {
            Worker::start(&WorkerSettings { mode, model, seconds: Some(seconds), ..self.settings.clone() })
                .map(|(worker, _)| worker)
        };
        let mut workers = models.into_iter().map(start).collect::<Result<Vec<_>>>()?;
        for input in workers.iter_mut().filter_map(|worker| worker.child.stdin.as_mut()) {
            // One that has died shows below.
            input.write_all(b"go\n").ok();
        }
        let processes = workers.iter_mut().map(Worker::receive).collect::<Result<Vec<Measured>>>()?;
        let on_gpu = self.gpu_bytes_used()?.saturating_sub(gpu_before);
        Ok(Round {
            memory_bytes: on_gpu + processes.iter().map(|process| process.memory_bytes).sum::<u64>(),
            processes,
        })
    }

    fn figures(&self, mode: Sharing, rounds: &[Round]) -> ModeFigures {
        let mut models = Vec::new();
        for (index, model) in self.spec.models.iter().enumerate() {
            let processes =
                || rounds.iter().map(|round| &round.processes[if mode == Sharing::Processes { index } else { 0 }]);
            for camera in &model.cameras {
                let is_its = |run: &&MeasuredModel| run.model == model.name && run.camera == *camera;
                let runs: Vec<_> =
                    processes().filter_map(|process| Some((process, process.models.iter().find(is_its)?))).collect();
                let stretches: Vec<_> =
                    runs.iter().map(|(process, run)| (&run.results[..], process.from, process.to)).collect();
                let granted_fps = runs.iter().filter_map(|(_, run)| run.granted_fps).reduce(f64::max);
                models.push(ModelFigures {
                    name: model.name.clone(),
                    camera: (model.cameras.len() > 1).then(|| camera.clone()),
                    is_for_clients: false,
                    target_fps: model.fps_on(camera),
                    tiles: 0,
                    busy_rates: None,
                    slices: runs.first().map_or(1, |(_, run)| run.slices),
                    missed: runs.iter().map(|(_, run)| run.missed).sum(),
                    measures: measure(&stretches, granted_fps),
                });
            }
        }
        ModeFigures {
            mode,
            mark: "",
            simulated: self.ready.is_simulated,
            memory_mb: Some(
                rounds.iter().map(|round| round.memory_bytes as f64).sum::<f64>()
                    / rounds.len() as f64
                    / f64::from(1 << 20),
            ),
            models,
        }
    }
}
