//! The ways to run a model: TensorRT, ONNX Runtime, the built-in CPU runtime, and a simulation.

mod choose;
#[allow(unsafe_code)]
mod cuda;
mod host;
mod ledger;
mod placement;
mod sim;
#[allow(unsafe_code)]
mod tensorrt;

use std::path::PathBuf;
use std::sync::Arc;

pub use choose::{BackendKind, BackendSettings, Chosen, choose};
pub use cuda::{Gpu, Synthetic};
pub use host::{Cpu, run_once_on_cpu};
pub use ledger::{Ledger, Purpose, Usage};
pub use placement::{Candidate, DeviceChoice, Placement, Request, place};
pub use sim::Sim;
pub use tensorrt::{check_shim, installed_version as tensorrt_version, serve_build_request};

use crate::error::{Result, refuse};
use crate::model::{Declared, Plan, Sliced};
use crate::vision::{Element, Frame, Sampling, Tensor, TensorInfo};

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
    pub ledger: Arc<Ledger>,
}

#[derive(Clone, Debug)]
pub struct Signature {
    pub input: TensorInfo,
    pub outputs: Vec<TensorInfo>,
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

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>>;
}

/// For each result: `stage`, then `run` for every slice in order, then `outputs`.
pub trait Engine: Send {
    /// `None` for a model that is only a cost, and takes no picture.
    fn signature(&self) -> Option<&Signature> {
        None
    }

    /// What it needs of a GPU's scratch block, which is allocated at its first run.
    fn scratch_bytes(&self) -> u64 {
        0
    }

    /// It did not come from the cache.
    fn is_newly_built(&self) -> bool {
        false
    }

    fn stage(&mut self, _frame: &Frame, _sampling: &Sampling) -> Result<()> {
        Ok(())
    }

    /// Returns when the device has finished the slice.
    fn run(&mut self, slice: usize) -> Result<()>;

    /// Needs no turn.
    fn outputs(&mut self) -> &[Tensor] {
        &[]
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
