//! One model on its way to running: read, cut, loaded and measured.

use std::sync::Arc;

use super::drift;
use super::memory::{Accounts, Need};
use super::runner::{Interpretation, Runner};
use super::settings::ModelSettings;
use super::workshop::Workshop;
use crate::backend::{self, Backend, Cpu, EngineSettings, Precision, Program, Signature};
use crate::error::{Error, Result, refuse};
use crate::model::{Cache, Hub, ModelFile, ModelSource, Shapes, Sliced, Slicer, digest};
use crate::schedule::{Cuts, MAX_SLICES, PROCESS_TIME_SLICE, Policy, Seconds, Task, kernel_length};
use crate::vision::{DecoderKind, Frame};

#[derive(Clone)]
enum Content {
    File(ModelFile),
    Cost(Seconds),
}

pub struct Network {
    pub settings: ModelSettings,
    pub backend: Arc<dyn Backend>,
    content: Content,
    cache: Cache,
    accounts: Arc<Accounts>,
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
    pub fn open(settings: &ModelSettings, device: usize, workshop: &Workshop) -> Result<Self> {
        let name = &settings.task.name;
        let read = || {
            workshop
                .accounts
                .admit(Need::in_ram(settings.source.as_ref().and_then(ModelSource::file_size).unwrap_or(0)))?;
            check_model(settings, &workshop.hub)
        };
        let file =
            if workshop.runs_files() { read().map_err(|error| error.about(format!("model {name}")))? } else { None };
        let content = match (file, settings.sim_cost) {
            (Some((file, _)), _) => Content::File(file),
            (None, Some(cost)) => Content::Cost(cost),
            (None, None) => {
                refuse!("model {name} has no `sim_ms`, which {} needs. Give it one", workshop.simulated.name())
            }
        };
        Self::new(settings, content, device, workshop)
    }

    /// The same model on another device, without reading its file again.
    pub fn copy_to(&self, device: usize, workshop: &Workshop) -> Result<Self> {
        Self::new(&self.settings, self.content.clone(), device, workshop)
    }

    fn new(settings: &ModelSettings, content: Content, device: usize, workshop: &Workshop) -> Result<Self> {
        let backend = match content {
            Content::File(_) => workshop.backend_on(device)?,
            Content::Cost(_) => workshop.simulated.clone(),
        };
        let is_contended = workshop.policy == Policy::Free || workshop.any_express && !settings.task.express;
        let quantum = if workshop.among_processes {
            Some(PROCESS_TIME_SLICE)
        } else {
            settings.sim_cost.filter(|_| is_contended).map(kernel_length)
        };
        let engine = EngineSettings {
            name: settings.task.name.clone(),
            device,
            express: settings.task.express,
            takes_turns: workshop.policy != Policy::Free && !settings.task.express,
            quantum,
            ..settings.engine.clone()
        };
        let task = Task { variation: backend.cost_variation(), device, ..settings.task.clone() };
        let settings = ModelSettings { task, engine, ..settings.clone() };
        let (cache, accounts) = (workshop.cache.clone(), workshop.accounts.clone());
        Ok(Self { settings, backend, content, cache, accounts, slicer: None, loaded: None })
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.content, Content::Cost(_))
    }

    fn blame(&self, error: Error) -> Error {
        let place =
            self.backend.gpu().filter(|(gpu, _)| !gpu.integrated).map(|(gpu, _)| format!(" on GPU {}", gpu.index));
        error.about(format!("model {}{}", self.settings.task.name, place.unwrap_or_default()))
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
        self.load(slices).map_err(|error| self.blame(error))
    }

    fn load(&mut self, slices: usize) -> Result<Runner> {
        let (metadata, size) = match &self.content {
            Content::File(file) => (file.metadata(), file.size()),
            Content::Cost(_) => Default::default(),
        };
        let program = self.program(slices)?;
        let gpu = self.backend.gpu().map(|(gpu, _)| gpu);
        let is_halved = matches!(program, Program::Onnx(_)) && self.settings.engine.precision == Precision::Fp16;
        // While it loads, the weights are there twice: as they are handed over, and as they are kept.
        self.accounts.admit(match (gpu, size >> u8::from(is_halved)) {
            (Some(gpu), plan) => Need { ram: plan, on_gpu: Some((gpu, plan)) },
            (None, _) => Need::in_ram(2 * size),
        })?;
        let settings = EngineSettings { ledger: Arc::default(), ..self.settings.engine.clone() };
        let engine = self.accounts.loading(gpu, &settings.ledger, || self.backend.load(&program, &settings))?;
        if let Some((gpu, shared)) = self.backend.gpu() {
            let there = if settings.takes_turns { shared.now().total() } else { 0 };
            self.accounts.admit(Need { ram: 0, on_gpu: Some((gpu, engine.scratch_bytes().saturating_sub(there))) })?;
        }
        let is_newly_built = engine.is_newly_built();
        let mut runner = Runner::new(engine, slices, &self.settings, metadata, settings.ledger, gpu.is_some())?;
        if is_newly_built {
            self.compare_with_cpu(&mut runner)?;
        }
        Ok(runner)
    }

    /// The model, uncut, on the built-in runtime.
    pub fn reference(&mut self) -> Result<Runner> {
        let Content::File(file) = &self.content else { refuse!("a simulated model computes nothing") };
        let (metadata, settings) = (file.metadata(), EngineSettings::default());
        self.accounts.admit(Need::in_ram(2 * file.size()))?;
        let engine = Cpu::new(2).load(&self.program(1)?, &settings)?;
        Runner::new(engine, 1, &self.settings, metadata, settings.ledger, false)
    }

    /// FP16 can overflow, and an engine then detects nothing without any error.
    fn compare_with_cpu(&mut self, runner: &mut Runner) -> Result<()> {
        let (name, frame) = (self.settings.task.name.clone(), crate::camera::test_pattern([640, 480])?);
        let expected = self.reference().and_then(|mut reference| reference.outputs_for(&frame));
        let is_ordered = runner.interpretation.as_ref().is_some_and(|it| !it.decoder.ranks_its_outputs());
        let fault = match expected {
            Ok(expected) => drift::between(&runner.outputs_for(&frame)?, &expected).fault(is_ordered),
            Err(error) => {
                tracing::info!("model {name}: the new engine cannot be compared with the CPU: {error}");
                return Ok(());
            }
        };
        match fault {
            Some(fault) => tracing::warn!(
                "model {name}: in the new engine {fault}. It may detect nothing: try precision = \"fp32\""
            ),
            None => tracing::info!("model {name}: the new engine agrees with the CPU"),
        }
        Ok(())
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
