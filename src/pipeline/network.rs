//! One model on its way to running: read, cut, loaded and measured.

use std::sync::Arc;

use super::runner::{Interpretation, Runner};
use super::settings::{ModelSettings, Settings};
use crate::backend::{self, Backend, BackendKind, Chosen, EngineSettings, Ledger, Program, Signature, Sim};
use crate::error::{Error, Result, refuse};
use crate::model::{Cache, Hub, ModelFile, Shapes, Sliced, Slicer, digest};
use crate::schedule::{Cuts, MAX_SLICES, PROCESS_TIME_SLICE, Policy, Seconds, Task, kernel_length};
use crate::vision::{DecoderKind, Frame};

/// What all the models of one process share while they load.
pub struct Workshop {
    cache: Cache,
    hub: Hub,
    policy: Policy,
    any_express: bool,
    /// For models with a file. `None` when every model goes by its `sim_ms`.
    real: Option<Chosen>,
    /// For models that go by their `sim_ms`.
    pub simulated: Arc<dyn Backend>,
    /// A simulated device is shared in time slices with other processes.
    pub among_processes: bool,
}

impl Workshop {
    pub fn open(settings: &Settings) -> Result<Self> {
        let cache = Cache::new(&settings.state_dir);
        let any_real = settings.backend.kind != Some(BackendKind::Sim)
            && settings.models.iter().any(|model| model.source.is_some());
        Ok(Self {
            real: any_real.then(|| backend::choose(&settings.backend, &cache)).transpose()?,
            cache,
            hub: Hub::new(&settings.state_dir),
            policy: settings.policy,
            any_express: settings.models.iter().any(|model| model.task.express),
            simulated: Arc::new(Sim::new()),
            among_processes: false,
        })
    }

    pub fn chosen(&self) -> Chosen {
        self.real.clone().unwrap_or_else(|| Chosen { backend: self.simulated.clone(), fallback_reason: None })
    }
}

enum Content {
    File(ModelFile),
    Cost(Seconds),
}

pub struct Network {
    pub settings: ModelSettings,
    pub backend: Arc<dyn Backend>,
    content: Content,
    cache: Cache,
    /// Made on first use. The error says why the model cannot be cut.
    slicer: Option<Result<Slicer>>,
    loaded: Option<Runner>,
}

/// Reads the model, and checks its decoder as far as the file states the shapes. Loads nothing.
pub fn check_model(settings: &ModelSettings, hub: &Hub) -> Result<Option<(ModelFile, Option<DecoderKind>)>> {
    let Some(source) = &settings.source else { return Ok(None) };
    let file = source.load(hub, settings.engine.input_size)?;
    let ModelFile::Onnx(onnx) = &file else { return Ok(Some((file, settings.decode.kind))) };
    let outputs = onnx.outputs().iter().map(backend::tensor_info).collect::<Result<Vec<_>>>()?;
    let decoder = match onnx.inputs().first().filter(|_| outputs.iter().all(|output| !output.shape.is_empty())) {
        Some(input) => {
            let signature = Signature { input: backend::tensor_info(input)?, outputs };
            Some(Interpretation::new(settings, file.metadata(), &signature)?.decoder.kind)
        }
        None => settings.decode.kind,
    };
    Ok(Some((file, decoder)))
}

fn simulated_costs(uncut: Seconds, slices: usize) -> Vec<Seconds> {
    Cuts::even(uncut).costs(slices).unwrap_or(&[uncut]).to_vec()
}

impl Network {
    pub fn open(settings: &ModelSettings, workshop: &Workshop) -> Result<Self> {
        let name = &settings.task.name;
        let file = match workshop.real {
            Some(_) => check_model(settings, &workshop.hub).map_err(|error| error.about(format!("model {name}")))?,
            None => None,
        };
        let (backend, content) = match (file, settings.sim_cost) {
            (Some((file, _)), _) => (workshop.chosen().backend, Content::File(file)),
            (None, Some(cost)) => (workshop.simulated.clone(), Content::Cost(cost)),
            (None, None) => {
                refuse!("model {name} has no `sim_ms`, which {} needs. Give it one", workshop.simulated.name())
            }
        };
        let is_contended = workshop.policy == Policy::Free || workshop.any_express && !settings.task.express;
        let quantum = if workshop.among_processes {
            Some(PROCESS_TIME_SLICE)
        } else {
            settings.sim_cost.filter(|_| is_contended).map(kernel_length)
        };
        let engine = EngineSettings {
            name: name.clone(),
            express: settings.task.express,
            takes_turns: workshop.policy != Policy::Free && !settings.task.express,
            quantum,
            ledger: Arc::default(),
            ..settings.engine.clone()
        };
        let task = Task { variation: backend.cost_variation(), ..settings.task.clone() };
        let settings = ModelSettings { task, engine, ..settings.clone() };
        Ok(Self { settings, backend, content, cache: workshop.cache.clone(), slicer: None, loaded: None })
    }

    pub fn ledger(&self) -> Arc<Ledger> {
        self.settings.engine.ledger.clone()
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.content, Content::Cost(_))
    }

    fn blame(&self, error: Error) -> Error {
        error.about(format!("model {}", self.settings.task.name))
    }

    /// `None` if it cannot be cut, which is logged once.
    fn slicer(&mut self) -> Option<&Slicer> {
        let Self { slicer, content, cache, backend, settings, .. } = self;
        let make = || match &*content {
            Content::File(ModelFile::Onnx(onnx)) => {
                let entry = format!("shapes/{}.json", onnx.digest());
                let probe =
                    || Shapes::probe(onnx, backend::run_once_on_cpu).inspect(|shapes| cache.keep_json(&entry, shapes));
                Slicer::new(
                    onnx,
                    &cache.get_json(&entry).map_or_else(probe, Ok)?,
                    MAX_SLICES,
                    backend.needs_batch_axis(),
                )
            }
            _ => refuse!(
                "it is a ready engine. Name its .onnx file instead, or put a short model beside it on lane = \"express\""
            ),
        };
        let warn =
            |error: &Error| tracing::warn!("model {} cannot be cut, and runs whole: {error}", settings.task.name);
        slicer.get_or_insert_with(|| make().inspect_err(warn)).as_ref().ok()
    }

    /// The ways to cut it, given what it costs whole.
    pub fn cuts(&mut self, uncut: Seconds) -> Cuts {
        if self.is_simulated() {
            return Cuts::even(uncut);
        }
        self.slicer().map_or_else(Cuts::default, |slicer| Cuts::from_shares(uncut, slicer.shares()))
    }

    /// The number that the configuration fixes, or else 1.
    pub fn configured_slices(&mut self) -> usize {
        self.settings.slices.filter(|count| *count == 1 || self.is_simulated() || self.slicer().is_some()).unwrap_or(1)
    }

    fn program(&mut self, slices: usize) -> Result<Program> {
        Ok(match &self.content {
            Content::Cost(cost) => Program::Costs(simulated_costs(*cost, slices)),
            Content::File(ModelFile::Plan(plan)) => Program::Plan(plan.clone()),
            Content::File(ModelFile::Onnx(onnx)) => {
                let whole = Sliced::whole(onnx);
                Program::Onnx(if slices == 1 {
                    whole
                } else {
                    self.slicer().map_or(Ok(whole), |slicer| slicer.cut(slices))?
                })
            }
        })
    }

    /// Hands over the model in that many slices, loading it unless it already is.
    pub fn take_runner(&mut self, slices: usize) -> Result<Runner> {
        // One that is cut otherwise goes first, so that the two never add up in memory.
        if let Some(runner) = self.loaded.take().filter(|runner| runner.slices == slices) {
            return Ok(runner);
        }
        let metadata = match &self.content {
            Content::File(file) => file.metadata(),
            Content::Cost(_) => Default::default(),
        };
        let engine = self.program(slices).and_then(|program| self.backend.load(&program, &self.settings.engine));
        engine
            .and_then(|engine| Runner::new(engine, slices, &self.settings, metadata))
            .map_err(|error| self.blame(error))
    }

    /// What each of that many slices costs on frames like this one.
    pub fn costs(&mut self, slices: usize, frame: &Frame, may_use_cache: bool) -> Result<Vec<Seconds>> {
        let key = match &self.content {
            Content::Cost(cost) => return Ok(simulated_costs(*cost, slices)),
            Content::File(file) => {
                let EngineSettings { precision, input_size, .. } = self.settings.engine;
                let conditions =
                    format!("{} {precision:?} {input_size:?} {:?} {slices}", self.backend.description(), frame.size());
                format!("costs/{}.json", digest(&[file.digest().as_bytes(), conditions.as_bytes()]))
            }
        };
        if let Some(costs) =
            self.cache.get_json::<Vec<Seconds>>(&key).filter(|costs| may_use_cache && costs.len() == slices)
        {
            return Ok(costs);
        }
        let mut runner = self.take_runner(slices)?;
        let _spinner = crate::progress::spinner(format!("measuring {}", self.settings.task.name));
        let costs = runner.measure(frame).map_err(|error| self.blame(error))?;
        self.cache.keep_json(&key, &costs);
        self.loaded = Some(runner);
        Ok(costs)
    }
}
