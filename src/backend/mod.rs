//! The ways to run a model: TensorRT, ONNX Runtime, the built-in CPU runtime, and a simulation.

mod choose;
#[allow(unsafe_code)]
mod cuda;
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

pub use choose::{BackendKind, BackendSettings, Chosen, choose};
pub use cuda::{Gpu, Overtaking, Synthetic, measure_overtaking};
pub use engine::{Engine, InFlight, Input, Outputs, Signature};
pub use fast_paths::{FastPath, Verdict};
pub use host::Cpu;
pub use ledger::{Charge, Ledger, Purpose, Usage};
pub use placement::{Candidate, DeviceChoice, Placement, Request, place};
pub use sim::Sim;
pub use tensorrt::{Support as TensorRtSupport, support_for as tensorrt_support};
pub use tensorrt::{
    check_shim, forget_failed_builds, installed_version as tensorrt_version, recorded_verdicts, serve_build_request,
};

use crate::error::{Result, refuse};
use crate::model::{Declared, ModelFile, Plan, Sliced};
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
    pub precision: Precision,
    pub plugins: Vec<PathBuf>,
    pub input_size: Option<[usize; 2]>,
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

pub trait Backend: Send + Sync {
    fn name(&self) -> &'static str;

    /// Library, version and device. Costs measured under one description hold for no other.
    fn description(&self) -> String;

    /// Whether a tensor can cross a cut only if its first axis is 1.
    fn needs_batch_axis(&self) -> bool {
        false
    }

    /// How much a model's cost varies from run to run, for the simulator. Next to nothing on a
    /// device that runs one job at a time.
    fn cost_variation(&self) -> f64 {
        0.0
    }

    /// The GPU whose memory it counts, and the ledger of what its models share there.
    fn gpu(&self) -> Option<(&'static Gpu, Arc<Ledger>)> {
        None
    }

    /// The same back end on another GPU. `None` if this one serves every device.
    fn on_gpu(&self, _index: usize) -> Result<Option<Arc<dyn Backend>>> {
        Ok(None)
    }

    /// Brings a frame to the device, once for all models and crops, so that no turn has to.
    fn prepare(&self, _frame: &Frame) -> Result<()> {
        Ok(())
    }

    /// Whether a Jetson's cameras should leave their frames in NVMM memory, for `import_nvmm`.
    fn takes_nvmm(&self) -> bool {
        false
    }

    /// After a failure, `takes_nvmm` is false.
    fn import_nvmm(&self, _sample: &gstreamer::Sample) -> Result<Frame> {
        refuse!("the {} back end cannot read NVMM memory", self.name())
    }

    fn allows_fast_paths(&self) -> bool {
        false
    }

    /// Which optional ways it uses, and why or why not.
    fn fast_paths(&self) -> Vec<Verdict> {
        Vec::new()
    }

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>>;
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
