//! FP16 engines on TensorRT, through our own C++ shim.

mod allocator;
mod api;
mod build_child;
mod builder;
mod compile;
mod engine;
mod log;
mod operators;
mod runtime;
mod scratch;
mod version;

use std::path::Path;
use std::sync::Arc;

pub use build_child::serve_build_request;

use super::cuda::Gpu;
use super::{Backend, Engine, EngineSettings, Ledger, Program};
use crate::error::{Context, Result, refuse};
use crate::model::Cache;
use api::Api;
use builder::Builder;
use engine::GpuEngine;
use runtime::Runtime;
use scratch::Scratch;

pub struct TensorRt {
    runtime: Arc<Runtime>,
    builder: Builder,
    shared_scratch: Arc<Scratch>,
}

impl TensorRt {
    pub fn open(device: usize, ready_shim: Option<&Path>, cache: &Cache) -> Result<Self> {
        // CUDA first: TensorRT itself copes badly with a missing GPU.
        let gpu = Gpu::open(device)?;
        let version = api::load_libraries(false)?;
        let shim = ready_shim.map_or_else(|| compile::shim_for(version, cache), |path| Ok(path.into()))?;
        Self::start(Api::load(&shim, version)?, Builder { gpu, version, shim, cache: cache.clone() })
    }

    fn start(api: Api, builder: Builder) -> Result<Self> {
        let runtime = Arc::new(Runtime::new(api, builder.gpu)?);
        Ok(Self { runtime, shared_scratch: Scratch::new(builder.gpu, Arc::default()), builder })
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
        Ok(Some(Arc::new(Self::start(self.runtime.api, builder)?)))
    }

    fn load(&self, program: &Program, settings: &EngineSettings) -> Result<Box<dyn Engine>> {
        api::load_plugins(&settings.plugins)?;
        let (parts, outputs) = match program {
            Program::Onnx(sliced) => {
                (self.builder.load_parts(&self.runtime, sliced, settings)?, Some(&sliced.outputs[..]))
            }
            Program::Plan(plan) => (vec![self.runtime.load(&plan.bytes, false, &settings.ledger)?], None),
            Program::Costs(_) => refuse!("the model has only a `sim_ms`. Give it a `file`, or set backend = \"sim\""),
        };
        let gpu = self.builder.gpu;
        let scratch =
            if settings.takes_turns { self.shared_scratch.clone() } else { Scratch::new(gpu, settings.ledger.clone()) };
        Ok(Box::new(GpuEngine::new(gpu, parts, outputs, &scratch, settings)?))
    }
}
