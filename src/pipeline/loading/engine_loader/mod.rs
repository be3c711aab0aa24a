//! One model on one device, on its way to running: cut, loaded, proved and measured.

mod examining;
mod proving;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::content::{Content, CuttingTools, Shares, simulated_costs};
use super::devices::{DeviceNeed, UNKNOWN_LOAD, largest_size};
use super::engine::{Arrangement, LoadedEngine, Measured, UNKNOWN_COST};
use super::loader::Loader;
use super::proof::{CameraFrames, Fallback, Proof, Reference};
use super::turns::{Alone, TrialTurns};
use crate::backend::{Backend, CacheLock, Cpu, Engine, EngineSettings, Precision, Program, TensorRtDevice};
use crate::error::{Error, Result, refuse};
use crate::model::{ModelFile, digest};
use crate::pipeline::facts::{FoundInput, ModelFacts};
use crate::pipeline::interpretation::{Interpretation, check_file};
use crate::pipeline::memory::{EngineMemory, Need, resident_kept_by};
use crate::pipeline::spec::{EngineSpec, ModelSpec, Spec};
use crate::schedule::{Lane, PROCESS_TIME_SLICE, Policy, Seconds, kernel_length};
use crate::telemetry::Clocks;
use crate::util::priority::at_low_priority;
use crate::vision::Frame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Costs {
    /// From the cache where it has them, so that a restart is quick and cuts as before.
    Cached,
    MeasuredAgain,
}

pub struct EngineLoader<'a> {
    loader: &'a Loader,
    turns: &'a dyn TrialTurns,
    model: ModelSpec,
    pub content: Arc<Content>,
    pub device: usize,
    pub backend: Arc<dyn Backend>,
    /// The size of the largest camera's frames, as far as it is known.
    pub(super) frame_size: Option<[usize; 2]>,
    policy: Policy,
    /// On `sim`: how long it keeps the device before other work gets a go.
    quantum: Option<Seconds>,
    /// Only engines that are in the cache may be loaded.
    pub(super) must_not_build: bool,
    /// `None` while no engine of the model has been found wrong.
    pub(super) fallback: Option<Fallback>,
    camera_frames: Arc<CameraFrames<'a>>,
    /// Each is worked out once, for all the engines that the model is tried as.
    found_input: OnceLock<FoundInput>,
    reference_in_floats: OnceLock<Result<Reference>>,
    reference_in_int8: OnceLock<Result<Reference>>,
    /// The engine that was last measured, in case it is wanted. The lock is only there to make this type `Sync`.
    loaded: Mutex<Option<LoadedEngine>>,
}

impl Loader {
    /// One model by itself, on the first device that it would get.
    pub fn open_alone(&self, model: &ModelSpec, spec: &Spec) -> Result<EngineLoader<'_>> {
        let placement = self.place(spec, &[DeviceNeed { model, load: UNKNOWN_LOAD, placed: None }])?.remove(0);
        self.log_placement(&model.name, &placement);
        let content = Arc::new(self.read(model, spec)?);
        let camera_frames = Arc::new(CameraFrames::new(spec.cameras.clone(), None, &Alone, &self.cache));
        EngineLoader::new(self, &Alone, model, spec, content, camera_frames, placement.devices[0])
    }
}

impl<'a> EngineLoader<'a> {
    pub(super) fn new(
        loader: &'a Loader,
        turns: &'a dyn TrialTurns,
        model: &ModelSpec,
        spec: &Spec,
        content: Arc<Content>,
        camera_frames: Arc<CameraFrames<'a>>,
        device: usize,
    ) -> Result<Self> {
        let is_beside_express = !model.engine.express && spec.models.iter().any(|other| other.engine.express);
        let quantum = if loader.among_processes {
            Some(PROCESS_TIME_SLICE)
        } else if spec.policy == Policy::Free || is_beside_express {
            model.engine.sim_cost.map(kernel_length)
        } else {
            None
        };
        let backend = loader.backend_for(&content, device)?;
        let mut engine_loader = Self {
            loader,
            turns,
            model: model.clone(),
            content,
            device,
            backend,
            frame_size: largest_size(spec.cameras.iter().map(|camera| camera.requested_mode().size)),
            policy: spec.policy,
            quantum,
            must_not_build: false,
            fallback: None,
            camera_frames,
            found_input: OnceLock::new(),
            reference_in_floats: OnceLock::new(),
            reference_in_int8: OnceLock::new(),
            loaded: Mutex::default(),
        };
        engine_loader.fallback = engine_loader.remembered_fallback();
        Ok(engine_loader)
    }

    fn tools(&self) -> CuttingTools<'a> {
        let needs_batch_axis = self.tensorrt().is_some_and(TensorRtDevice::needs_batch_axis);
        CuttingTools { hub: &self.loader.hub, needs_batch_axis }
    }

    fn tensorrt(&self) -> Option<&TensorRtDevice> {
        self.backend.device().tensorrt.as_ref()
    }

    /// `None` for a simulated model.
    fn file(&self) -> Result<Option<&ModelFile>> {
        self.content.as_file().map(|content| content.file(&self.loader.hub)).transpose()
    }

    /// Empty for a simulated model.
    fn file_digest(&self) -> &str {
        self.content.as_file().map_or("", |content| &content.fingerprint.digest)
    }

    /// Does work on the CPU without taking time from the models that are running.
    fn in_background<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.turns.is_beside_others() { at_low_priority(work) } else { work() }
    }

    fn with_model_name(&self, error: Error) -> Error {
        let discrete = self.backend.device().gpu().filter(|gpu| !gpu.integrated);
        let place = discrete.map_or(String::new(), |gpu| format!(" on GPU {}", gpu.index));
        error.about(format!("model {}{place}", self.model.name))
    }

    pub(super) fn shares(&self) -> Option<Shares> {
        self.in_background(|| self.content.shares(self.tools()))
    }

    /// The model in its own lane, and in that many slices if it can be cut.
    pub fn arrangement(&self, slices: usize) -> Arrangement {
        let slices =
            if slices > 1 && self.in_background(|| self.content.can_be_cut(self.tools())) { slices } else { 1 };
        Arrangement { slices, lane: if self.model.engine.express { Lane::Express } else { Lane::Shared } }
    }

    /// Refuses a model that its back end could not build, which is better known before other models' builds.
    pub(super) fn check(&self) -> Result<()> {
        let (Some(tensorrt), Some(ModelFile::Onnx(onnx))) = (self.tensorrt(), self.file()?) else { return Ok(()) };
        let settings = self.settings(Lane::Shared);
        self.in_background(|| tensorrt.check(onnx, &settings)).map_err(|error| self.with_model_name(error))
    }

    /// Loads an engine that has to be proved, and keeps it for `take_engine`.
    pub(super) fn prove_ahead(&mut self, arrangement: Arrangement) -> Result<()> {
        if self.tensorrt().is_some() {
            *self.loaded.get_mut() = Some(self.take_engine(arrangement)?);
        }
        Ok(())
    }

    /// That of the engine that is kept for `take_engine`.
    pub fn proof(&self) -> Option<Proof> {
        self.loaded.lock().as_ref()?.proof.clone()
    }

    /// Returns the size of the model's picture. Its engine is loaded only if its file does not state that.
    pub(super) fn input_size(&mut self, arrangement: Arrangement, spec: &Spec) -> Result<[usize; 2]> {
        if self.loaded.get_mut().is_none()
            && let Some(file) = self.file()?
            && let Ok(Some(declared)) = check_file(file, &self.model, spec)
        {
            return Ok(declared.input_size());
        }
        let engine = self.take_engine(arrangement)?;
        let size = engine.interpretation.as_ref().map(Interpretation::input_size).unwrap_or_default();
        *self.loaded.get_mut() = Some(engine);
        Ok(size)
    }

    /// Hands over the model as arranged, loading it unless it already is.
    pub fn take_engine(&mut self, arrangement: Arrangement) -> Result<LoadedEngine> {
        // One that is arranged otherwise goes first, so that the two never add up in memory.
        let measured = self.loaded.get_mut().take();
        if let Some(engine) = measured.filter(|engine| engine.arrangement == arrangement) {
            return Ok(engine);
        }
        let slices = if arrangement.slices > 1 { format!(" in {} slices", arrangement.slices) } else { String::new() };
        let activity = format!("building model {}{slices}", self.model.name);
        if self.turns.is_beside_others() {
            tracing::info!("{activity}, beside the running ones");
        }
        let loaded = self.loader.activity.while_doing(activity, || {
            let mut loaded = self.load_proved(arrangement)?;
            self.examine(&mut loaded, self.turns).map(|()| loaded)
        });
        loaded.map_err(|error| self.with_model_name(error))
    }

    fn load(&self, arrangement: Arrangement) -> Result<LoadedEngine> {
        let accounts = &self.loader.accounts;
        let program = self.in_background(|| self.content.program(arrangement.slices, self.tools()))?;
        let settings = self.settings(arrangement.lane);
        let file_size = self.file()?.map_or(0, ModelFile::size);
        let gpu = self.backend.device().gpu();
        let is_halved = matches!(program, Program::Onnx(_)) && settings.precision == Precision::Fp16;
        let plan_size = if is_halved { file_size / 2 } else { file_size };
        // While it loads, the weights are there twice: as they are handed over, and as they are kept.
        accounts.admit(match gpu {
            Some(gpu) => Need { ram: plan_size, on_gpu: Some((gpu, plan_size)) },
            None => Need::in_ram(2 * file_size),
        })?;

        let load = || accounts.loading(gpu, &settings.ledger, || self.backend.load(&program, &settings));
        // Threads that the engine starts keep the priority of the one that loads it.
        let (engine, kept) = if settings.own_threads {
            resident_kept_by(|| at_low_priority(load))
        } else {
            (self.in_background(load), 0)
        };
        let engine = engine?;
        if let Some(tensorrt) = self.tensorrt() {
            let allocated = if settings.takes_turns { tensorrt.shared_ledger.now().total() } else { 0 };
            let more_scratch = engine.scratch_bytes().saturating_sub(allocated);
            accounts.admit(Need { ram: 0, on_gpu: Some((tensorrt.gpu(), more_scratch)) })?;
        }
        let mut loaded = self.wrap(engine, arrangement, &settings, gpu.is_some())?;
        if settings.own_threads {
            // It may hold on to the scratch memory of the run that loading makes.
            loaded.memory.scratch = kept.saturating_sub(settings.ledger.now().in_ram());
        }
        Ok(loaded)
    }

    fn settings(&self, lane: Lane) -> EngineSettings {
        let mut settings = EngineSettings {
            model_digest: self.file_digest().into(),
            must_use_floats: false,
            overflowing_tensors: Vec::new(),
            must_not_build: self.must_not_build,
            is_beside_others: self.turns.is_beside_others() || self.is_beside_another_process(),
            activity: self.loader.activity.clone(),
            name: self.model.name.clone(),
            device: self.device,
            precision: self.model.engine.precision,
            plugins: self.model.engine.plugins.clone(),
            input_size: self.model.engine.input_size,
            frame_size: self.frame_size,
            express: lane == Lane::Express,
            takes_turns: self.policy != Policy::Free && lane == Lane::Shared,
            quantum: self.quantum,
            own_threads: lane == Lane::Background,
            ledger: Arc::default(),
        };
        if let Some(fallback) = &self.fallback {
            fallback.arithmetic.apply_to(&mut settings);
        }
        settings
    }

    /// Whether another process with the same cache is using the GPU, and takes no turns with this one.
    fn is_beside_another_process(&self) -> bool {
        let cache = &self.loader.cache;
        self.tensorrt().is_some()
            && (self.turns.is_another_process_running(cache) || CacheLock::Building.is_held(cache))
    }

    fn wrap(
        &self,
        engine: Box<dyn Engine>,
        arrangement: Arrangement,
        settings: &EngineSettings,
        is_on_gpu: bool,
    ) -> Result<LoadedEngine> {
        let metadata = self.file()?.map(ModelFile::metadata).unwrap_or_default();
        let facts = ModelFacts::new(metadata, engine.signature().clone());
        Ok(LoadedEngine {
            name: self.model.name.clone(),
            device: self.device,
            arrangement,
            interpretation: Interpretation::if_any(&self.model, &facts)?,
            facts,
            proof: None,
            memory: EngineMemory {
                ledger: settings.ledger.clone(),
                after_load: settings.ledger.now(),
                after_first_inference: None,
                scratch: engine.scratch_bytes(),
                kept_outputs: None,
                takes_turns: settings.takes_turns,
                is_on_gpu,
            },
            expected: vec![UNKNOWN_COST / arrangement.slices as f64; arrangement.slices],
            engine,
        })
    }

    /// The model, uncut, on the built-in runtime.
    pub fn on_cpu(&self) -> Result<LoadedEngine> {
        self.load_on_cpu(&self.content.program(1, self.tools())?)
    }

    fn load_on_cpu(&self, program: &Program) -> Result<LoadedEngine> {
        let Some(file) = self.file()? else { refuse!("a simulated model computes nothing") };
        self.loader.accounts.admit(Need::in_ram(2 * file.size()))?;
        let settings = EngineSettings::default();
        let engine = Cpu::new(2).load(program, &settings)?;
        let mut loaded = self.wrap(engine, Arrangement { slices: 1, lane: Lane::Shared }, &settings, false)?;
        self.examine(&mut loaded, &Alone).map(|()| loaded)
    }

    /// Where the cache has its measured costs. `None` for a simulated model.
    fn costs_entry(&self, slices: usize, frame: &Frame) -> Option<String> {
        let file = &self.content.as_file()?.fingerprint.digest;
        let backend = &self.backend.device().description;
        let EngineSpec { precision, input_size, .. } = &self.model.engine;
        let mut conditions = format!("{backend} {precision:?} {input_size:?} {:?} {slices}", frame.size());
        if let Some(tensorrt) = self.tensorrt() {
            let clocks = Clocks::read(Path::new("/")).map_or(String::new(), |clocks| clocks.to_string());
            let fast_paths = tensorrt.allows_fast_paths();
            conditions += &format!(", warmed up, with clocks {clocks} and fast_paths = {fast_paths}");
        }
        if let Some(fallback) = &self.fallback {
            conditions += &format!(", in {:?}", fallback.arithmetic);
        }
        Some(format!("costs/{}.json", digest(&[file.as_bytes(), conditions.as_bytes()])))
    }

    /// Whether it has been measured in that many slices, so that its engines are in the cache too.
    pub(super) fn has_been_built(&self, slices: usize, frame: &Frame) -> bool {
        let is_slow_to_build = self.tensorrt().is_some();
        is_slow_to_build && self.costs_entry(slices, frame).is_some_and(|entry| self.loader.cache.path(&entry).exists())
    }

    /// What it costs as arranged, on frames like this one.
    pub(super) fn measure(&mut self, arrangement: Arrangement, frame: &Frame, costs: Costs) -> Result<Measured> {
        let entry = match (&*self.content, self.costs_entry(arrangement.slices, frame)) {
            (Content::Cost(cost), _) => {
                return Ok(Measured { slices: simulated_costs(*cost, arrangement.slices), ..Measured::default() });
            }
            (Content::File(_), entry) => entry.unwrap_or_default(),
        };
        let cache = &self.loader.cache;
        if costs == Costs::Cached
            && let Some(slices) = cache.get_json::<Vec<Seconds>>(&entry)
            && slices.len() == arrangement.slices
        {
            return Ok(Measured { slices, ..Measured::default() });
        }
        let mut engine = self.take_engine(arrangement)?;
        let activity = format!("measuring {}", self.model.name);
        let _spinner = crate::util::progress::spinner(activity.clone());
        let measured = self.loader.activity.while_doing(activity, || engine.measure(frame, self.turns));
        let measured = measured.map_err(|error| self.with_model_name(error))?;
        // Figures from beside work that takes no turns are too high, and would mislead every later start.
        let is_disturbed =
            !engine.memory.is_on_gpu && self.turns.is_beside_others() || self.is_beside_another_process();
        // The proof may have changed the engine's precision, and with it the entry.
        if !is_disturbed && let Some(entry) = self.costs_entry(arrangement.slices, frame) {
            cache.keep_json(&entry, &measured.slices);
        }
        *self.loaded.get_mut() = Some(engine);
        Ok(measured)
    }

    /// Gives the engine its first run, and admits the memory that this shows it to need.
    pub(super) fn warm_up(&self, engine: &mut LoadedEngine, frame: &Frame) -> Result<()> {
        engine.warm_up(frame, self.model.engine.is_served, self.turns).map_err(|error| self.with_model_name(error))?;
        let scratch = if engine.memory.is_on_gpu { 0 } else { engine.memory.scratch };
        self.loader.accounts.admit(Need::in_ram(scratch)).map_err(|error| self.with_model_name(error))
    }
}
