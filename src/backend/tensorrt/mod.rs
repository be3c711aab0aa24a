//! FP16 engines on TensorRT, through our own C++ shim.

mod allocator;
mod api;
mod bound;
mod build_attempts;
mod build_job;
mod build_needs;
mod builder;
mod child;
mod compile;
mod engine;
mod graph_trial;
mod log;
mod operators;
mod outputs;
#[cfg(test)]
mod real_builder;
mod runtime;
mod scratch;
mod serve;
mod staging;
mod trial_cache;
mod trials;
mod version;

use std::sync::Arc;

use gstreamer as gst;

pub use build_attempts::forget_failed_builds;
pub use operators::{TensorRtSupport, support_for};
pub use serve::serve_build_request;
pub use trial_cache::recorded_trials;

use super::cuda::{Frames, Gpu};
use super::fast_paths::{FastPath, TrialResult, TrialSizes};
use super::nvmm::Nvmm;
use super::{Backend, BackendSettings, DeviceInfo, DeviceKind, Engine, EngineSettings, FrameImporter, Ledger, Program};
use crate::error::{Context, Result, refuse};
use crate::model::Cache;
use crate::vision::Frame;
use api::Api;
use builder::Builder;
use engine::{GpuEngine, SharedOnGpu};
use outputs::Assembly;
use runtime::Runtime;
use scratch::Scratch;
use trials::Trials;

pub struct TensorRt {
    device: DeviceInfo,
    runtime: Arc<Runtime>,
    builder: Builder,
    shared_scratch: Arc<Scratch>,
    frames: Arc<Frames>,
    trials: Arc<Trials>,
}

/// What loading and the status need to know about TensorRT on one GPU.
pub struct TensorRtDevice {
    /// Counts what the models on this GPU share: frames, and one scratch block.
    pub shared_ledger: Arc<Ledger>,
    api: Api,
    builder: Builder,
    trials: Arc<Trials>,
}

impl TensorRtDevice {
    pub fn gpu(&self) -> &'static Gpu {
        self.builder.gpu
    }

    /// Whether a tensor can cross a cut only if its first axis is 1.
    pub fn needs_batch_axis(&self) -> bool {
        self.builder.version.major == 6
    }

    /// A `TopK` that keeps more values than this runs on the CPU, after the engine.
    pub fn top_k_limit(&self) -> i64 {
        self.builder.version.top_k_limit()
    }

    /// Refuses a model that this TensorRT could not read, without building anything.
    pub fn check(&self, onnx: &crate::model::Onnx, settings: &EngineSettings) -> Result<()> {
        self.builder.check(onnx, settings)
    }

    pub fn allows_fast_paths(&self) -> bool {
        self.trials.are_enabled
    }

    /// Which fast paths it uses, and why or why not.
    pub fn fast_paths(&self) -> Vec<TrialResult> {
        self.trials.results()
    }

    /// Has the fast paths tried at the sizes of a typical detector and camera, unless larger ones come into use.
    pub fn expect_typical_sizes(&self) {
        self.trials.include_sizes(TrialSizes::TYPICAL);
    }

    /// Opens the same TensorRT on another GPU.
    pub fn open_on_gpu(&self, index: usize) -> Result<Arc<dyn Backend>> {
        let builder = Builder { gpu: Gpu::open(index)?, ..self.builder.clone() };
        Ok(Arc::new(TensorRt::start(self.api, builder, self.allows_fast_paths())?))
    }
}

impl TensorRt {
    pub fn open(device: usize, settings: &BackendSettings, cache: &Cache) -> Result<Self> {
        // CUDA is opened first, since TensorRT itself copes badly with a missing GPU.
        let gpu = Gpu::open(device)?;
        let version = api::load_libraries(false)?;
        let shim = settings.tensorrt_shim.clone().map_or_else(|| compile::shim_for(version, cache), Ok)?;
        Self::start(
            Api::load(&shim, version)?,
            Builder { gpu, version, shim, cache: cache.clone() },
            settings.fast_paths,
        )
    }

    fn start(api: Api, builder: Builder, allows_fast_paths: bool) -> Result<Self> {
        let gpu = builder.gpu;
        let shared_ledger = Arc::<Ledger>::default();
        let runtime = Arc::new(Runtime::new(api, gpu)?);
        let trials = Arc::new(Trials::new(builder.clone(), allows_fast_paths));
        let frames = Frames::new(gpu, shared_ledger.clone())?;
        let shared_scratch = Scratch::new(gpu, shared_ledger.clone());
        let device = DeviceInfo {
            backend: "tensorrt",
            description: format!("tensorrt {} on {}", builder.version, gpu.description()),
            kind: DeviceKind::Gpu,
            tensorrt: Some(TensorRtDevice { shared_ledger, api, builder: builder.clone(), trials: trials.clone() }),
        };
        Ok(Self { device, runtime, builder, shared_scratch, frames, trials })
    }
}

/// Says where a shim would come from, or why there can be none.
pub fn check_shim() -> Result<String> {
    let version = api::load_libraries(false)?;
    let folder = crate::util::private::temporary_folder().or_fail("cannot make a temporary folder")?;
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

impl FrameImporter for TensorRt {
    fn upload(&self, frame: &Frame) -> Result<()> {
        self.frames.address_of(frame).map(drop)
    }

    fn takes_nvmm(&self) -> bool {
        self.trials.is_used(FastPath::NvmmFrames, None)
    }

    fn import_nvmm(&self, sample: &gst::Sample) -> Result<Frame> {
        let imported = Nvmm::open(self.frames.clone()).and_then(|nvmm| nvmm.import(sample));
        imported.inspect_err(|error| self.trials.withdraw(FastPath::NvmmFrames, None, error))
    }
}

impl Backend for TensorRt {
    fn device(&self) -> &DeviceInfo {
        &self.device
    }

    fn frame_importer(&self) -> Option<&dyn FrameImporter> {
        Some(self)
    }

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>> {
        api::load_plugins(&settings.plugins)?;
        let (plans, build, assembly) = match program {
            Program::Onnx(sliced) => {
                let built = self.builder.load_parts(&self.runtime, sliced, settings)?;
                self.trials.try_graphs(settings, built.entries, &[]);
                (built.plans, Some(built.build), Assembly::of_onnx(sliced, built.tails)?)
            }
            Program::Plan(plan) => {
                let loaded = self.runtime.load(&plan.bytes, false, &settings.ledger)?;
                self.trials.try_graphs(settings, Vec::new(), &plan.bytes);
                (vec![loaded], None, Assembly::of_plan(&plan.bytes, self.builder.version, &settings.name))
            }
            Program::Costs(_) => refuse!("the model has only a `sim_ms`. Give it a `file`, or set backend = \"sim\""),
        };
        let scratch = if settings.takes_turns {
            self.shared_scratch.clone()
        } else {
            Scratch::new(self.builder.gpu, settings.ledger.clone())
        };
        let shared = SharedOnGpu { frames: self.frames.clone(), scratch, trials: self.trials.clone() };
        Ok(Box::new(GpuEngine::new(plans, build, assembly, shared, settings)?))
    }
}
