//! The ways to run a model: TensorRT, ONNX Runtime, the built-in CPU runtime, and a simulation.

mod cache_lock;
mod choose;
#[allow(unsafe_code)]
mod cuda;
mod device;
mod engine;
#[allow(unsafe_code)]
mod fast_paths;
mod host;
mod ledger;
#[allow(unsafe_code)]
mod nvmm;
mod placement;
mod sim;
#[allow(unsafe_code)]
mod tensorrt;

use std::path::PathBuf;
use std::sync::Arc;

pub use cache_lock::CacheLock;
pub use choose::{BackendKind, BackendSettings, Chosen, choose};
pub use cuda::{Frames, Gpu, Overtaking, Synthetic, measure_overtaking};
pub use device::{DeviceInfo, DeviceKind};
pub use engine::{Engine, EngineBuild, Finisher, InFlight, Input, Outputs, Signature, StagedOutputs};
pub use fast_paths::{FastPath, TrialResult};
pub use host::Cpu;
pub use ledger::{Charge, Ledger, MemoryKind, Usage};
pub use placement::{DeviceChoice, DeviceRequest, DeviceState, Placement, place};
pub use sim::Sim;
pub use tensorrt::{TensorRtDevice, TensorRtSupport, support_for as tensorrt_support};
pub use tensorrt::{
    check_shim, forget_failed_builds, installed_version as tensorrt_version, recorded_trials, serve_build_request,
};

use crate::error::{Result, refuse};
use crate::model::{Declared, ModelFile, Plan, Sliced};
use crate::util::activity::Activity;
use crate::vision::{Element, Frame, TensorInfo};

/// What a back end is asked to run.
#[derive(Clone)]
pub enum Program {
    Onnx(Sliced),
    Plan(Plan),
    /// Nothing but the time that each slice takes, in seconds.
    Costs(Vec<f64>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    Fp16,
    Fp32,
}

#[derive(Clone, Debug, Default)]
pub struct EngineSettings {
    pub name: String,
    pub device: usize,
    /// That of the whole model's file, whichever slices are loaded.
    pub model_digest: String,
    pub precision: Precision,
    /// A quantised model is folded to floats, even on a GPU that has INT8.
    pub must_use_floats: bool,
    /// In an FP16 engine, a layer that reads or makes one of these computes in FP32.
    pub overflowing_tensors: Vec<String>,
    /// An engine that is not in the cache is an error.
    pub must_not_build: bool,
    /// Other models are running on its device, so nothing that is timed now is sound.
    pub is_beside_others: bool,
    /// A build says here what it is doing.
    pub activity: Activity,
    pub plugins: Vec<PathBuf>,
    pub input_size: Option<[usize; 2]>,
    /// The size of the largest camera's frames, at which fast paths are tried.
    pub frame_size: Option<[usize; 2]>,
    /// It asks the device for preference.
    pub express: bool,
    /// It never runs beside another that takes turns, so they can share scratch memory.
    pub takes_turns: bool,
    /// On `sim`: how long it keeps the device before other work gets a go. `None` is to the end.
    pub quantum: Option<f64>,
    /// On a CPU: it computes on threads of its own, which have the priority of the thread that loads it.
    pub own_threads: bool,
    pub ledger: Arc<Ledger>,
}

/// One way to run models, on one device.
pub trait Backend: Send + Sync {
    fn device(&self) -> &DeviceInfo;

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>>;

    /// `None` if its engines read frames where they are, in ordinary memory.
    fn frame_importer(&self) -> Option<&dyn FrameImporter> {
        None
    }
}

/// Brings frames to a device that has memory of its own.
pub trait FrameImporter: Send + Sync {
    /// Brings a frame to the device, once for all models and crops, so that no turn has to.
    fn upload(&self, frame: &Frame) -> Result<()>;

    /// Whether a Jetson's cameras should leave their frames in NVMM memory, for `import_nvmm`.
    fn takes_nvmm(&self) -> bool;

    /// After a failure, `takes_nvmm` is false.
    fn import_nvmm(&self, sample: &gstreamer::Sample) -> Result<Frame>;
}

/// Shorthands, which are the same for every back end. None of them waits for a model that is being loaded.
impl dyn Backend {
    pub fn name(&self) -> &'static str {
        self.device().backend
    }

    pub fn description(&self) -> String {
        self.device().description.clone()
    }

    /// The GPU whose memory it counts, and the ledger of what its models share there.
    pub fn gpu(&self) -> Option<(&'static Gpu, Arc<Ledger>)> {
        self.device().tensorrt.as_ref().map(|tensorrt| (tensorrt.gpu(), tensorrt.shared_ledger.clone()))
    }

    pub fn fast_paths(&self) -> Vec<TrialResult> {
        self.device().tensorrt.as_ref().map_or(Vec::new(), TensorRtDevice::fast_paths)
    }
}

/// A dynamic shape comes out empty.
pub fn tensor_info(declared: &Declared) -> Result<TensorInfo> {
    let Some(element) = Element::from_onnx(declared.element) else {
        refuse!(
            "the tensor {:?} has ONNX type {}. Export the model with float or integer inputs and outputs",
            declared.name,
            declared.element
        );
    };
    Ok(TensorInfo { name: declared.name.clone(), shape: declared.fixed_shape().unwrap_or_default(), element })
}

impl Signature {
    /// `None` where only running the model can show its shapes.
    pub fn declared(file: &ModelFile) -> Result<Option<Self>> {
        let ModelFile::Onnx(onnx) = file else { return Ok(None) };
        let outputs = onnx.outputs().iter().map(tensor_info).collect::<Result<Vec<_>>>()?;
        let inputs = onnx.inputs().iter().map(tensor_info).collect::<Result<Vec<_>>>()?;
        let is_stated = !inputs.is_empty() && outputs.iter().all(|output| !output.shape.is_empty());
        Ok(is_stated.then_some(Self { inputs, outputs }))
    }
}
