//! FP16 engines on TensorRT, through our own C++ shim.

mod allocator;
mod api;
mod bound;
mod builder;
mod child;
mod compile;
mod engine;
mod graph_trial;
mod log;
mod operators;
mod outputs;
mod runtime;
mod scratch;
mod serve;
mod staging;
mod trials;
mod version;

use std::sync::Arc;

use gstreamer as gst;

pub use builder::forget_failed_builds;
pub use operators::{Support, support_for};
pub use serve::serve_build_request;
pub use trials::recorded_verdicts;

use super::cuda::{Frames, Gpu};
use super::fast_paths::{FastPath, Verdict};
use super::nvmm::Nvmm;
use super::{Backend, BackendSettings, Engine, EngineSettings, Ledger, Program};
use crate::error::{Context, Result, refuse};
use crate::model::Cache;
use crate::vision::Frame;
use api::Api;
use builder::Builder;
use engine::{GpuEngine, Surroundings};
use outputs::Assembly;
use runtime::Runtime;
use scratch::Scratch;
use trials::Trials;

pub struct TensorRt {
    runtime: Arc<Runtime>,
    builder: Builder,
    shared_scratch: Arc<Scratch>,
    frames: Arc<Frames>,
    trials: Arc<Trials>,
    has_fast_paths: bool,
}

impl TensorRt {
    pub fn open(device: usize, settings: &BackendSettings, cache: &Cache) -> Result<Self> {
        // CUDA first: TensorRT itself copes badly with a missing GPU.
        let gpu = Gpu::open(device)?;
        let version = api::load_libraries(false)?;
        let shim = settings.tensorrt_shim.clone().map_or_else(|| compile::shim_for(version, cache), Ok)?;
        Self::start(
            Api::load(&shim, version)?,
            Builder { gpu, version, shim, cache: cache.clone() },
            settings.fast_paths,
        )
    }

    fn start(api: Api, builder: Builder, has_fast_paths: bool) -> Result<Self> {
        let (gpu, shared_ledger) = (builder.gpu, Arc::<Ledger>::default());
        let runtime = Arc::new(Runtime::new(api, gpu)?);
        let trials = Arc::new(Trials::hold(builder.clone(), has_fast_paths));
        let frames = Frames::new(gpu, shared_ledger.clone(), trials.is_used(FastPath::MappedFrames, None))?;
        Ok(Self { runtime, builder, shared_scratch: Scratch::new(gpu, shared_ledger), frames, trials, has_fast_paths })
    }
}

/// Says where a shim would come from, or why there can be none.
pub fn check_shim() -> Result<String> {
    let (version, folder) =
        (api::load_libraries(false)?, tempfile::tempdir().or_fail("cannot make a temporary folder")?);
    let shim = compile::shim_for(version, &Cache::new(folder.path()))?;
    Ok(if shim.starts_with(&folder) {
        "the shim compiles against them".into()
    } else {
        format!("not needed, as there is {}", shim.display())
    })
}

pub fn installed_version() -> Result<String> {
    api::load_libraries(true).map(|version| version.to_string())
}

impl Backend for TensorRt {
    fn name(&self) -> &'static str {
        "tensorrt"
    }

    fn description(&self) -> String {
        format!("tensorrt {} on {}", self.builder.version, self.builder.gpu.description())
    }

    fn needs_batch_axis(&self) -> bool {
        self.builder.version.major == 6
    }

    fn gpu(&self) -> Option<(&'static Gpu, Arc<Ledger>)> {
        Some((self.builder.gpu, self.shared_scratch.ledger.clone()))
    }

    fn on_gpu(&self, index: usize) -> Result<Option<Arc<dyn Backend>>> {
        let builder = Builder { gpu: Gpu::open(index)?, ..self.builder.clone() };
        Ok(Some(Arc::new(Self::start(self.runtime.api, builder, self.has_fast_paths)?)))
    }

    fn prepare(&self, frame: &Frame) -> Result<()> {
        self.frames.address_of(frame).map(drop)
    }

    fn takes_nvmm(&self) -> bool {
        self.trials.is_used(FastPath::NvmmFrames, None)
    }

    fn import_nvmm(&self, sample: &gst::Sample) -> Result<Frame> {
        let imported = Nvmm::open(self.frames.clone()).and_then(|nvmm| nvmm.import(sample));
        imported.inspect_err(|error| self.trials.withdraw(FastPath::NvmmFrames, None, error))
    }

    fn allows_fast_paths(&self) -> bool {
        self.has_fast_paths
    }

    fn fast_paths(&self) -> Vec<Verdict> {
        self.trials.verdicts()
    }

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>> {
        api::load_plugins(&settings.plugins)?;
        let (plans, assembly) = match program {
            Program::Onnx(sliced) => {
                let built = self.builder.load_parts(&self.runtime, sliced, settings)?;
                self.trials.try_graphs(settings, built.entries, &[]);
                (built.plans, Assembly::of_onnx(sliced, built.tails)?)
            }
            Program::Plan(plan) => {
                let loaded = self.runtime.load(&plan.bytes, false, &settings.ledger)?;
                self.trials.try_graphs(settings, Vec::new(), &plan.bytes);
                (vec![loaded], Assembly::of_plan(&plan.bytes, self.builder.version, &settings.name))
            }
            Program::Costs(_) => refuse!("the model has only a `sim_ms`. Give it a `file`, or set backend = \"sim\""),
        };
        let scratch = if settings.takes_turns {
            self.shared_scratch.clone()
        } else {
            Scratch::new(self.builder.gpu, settings.ledger.clone())
        };
        let surroundings = Surroundings { frames: self.frames.clone(), scratch, trials: self.trials.clone() };
        Ok(Box::new(GpuEngine::new(plans, assembly, surroundings, settings)?))
    }
}
