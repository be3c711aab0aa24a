//! Which back end runs, and why.

use std::path::PathBuf;
use std::sync::Arc;

use super::tensorrt::TensorRt;
use super::{Backend, Sim, host};
use crate::error::{Error, Result};
use crate::model::Cache;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    TensorRt,
    OnnxRuntime,
    Cpu,
    Sim,
}

impl BackendKind {
    pub const NAMES: [(&str, Self); 4] =
        [("tensorrt", Self::TensorRt), ("onnxruntime", Self::OnnxRuntime), ("cpu", Self::Cpu), ("sim", Self::Sim)];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct BackendSettings {
    /// `None` is `auto`.
    pub kind: Option<BackendKind>,
    pub fallback: bool,
    /// `false` leaves only the plain way on the GPU.
    pub fast_paths: bool,
    pub tensorrt_shim: Option<PathBuf>,
    /// For inference on the CPU. `None` is one a core.
    pub threads: Option<usize>,
}

#[derive(Clone)]
pub struct Chosen {
    pub backend: Arc<dyn Backend>,
    /// Why it is not the one that was tried first.
    pub fallback_reason: Option<String>,
}

/// TensorRT is tried on the GPU `device`.
pub fn choose(settings: &BackendSettings, cache: &Cache, device: usize) -> Result<Chosen> {
    use BackendKind::*;
    let order = [TensorRt, OnnxRuntime, Cpu];
    let candidates: &[BackendKind] = match settings.kind {
        None => &order,
        Some(TensorRt) if settings.fallback => &order,
        Some(OnnxRuntime) if settings.fallback => &order[1..],
        Some(kind) => &[kind],
    };
    let mut reasons: Vec<String> = Vec::new();
    let mut last_error = Error::refusal("no back end was tried");
    for kind in candidates {
        match open(*kind, settings, cache, device) {
            Ok(backend) => {
                for reason in &reasons {
                    tracing::warn!("{reason}");
                }
                if reasons.is_empty() {
                    tracing::info!("running on {}", backend.device().description);
                } else {
                    tracing::warn!("falling back to {}", backend.device().description);
                }
                return Ok(Chosen { backend, fallback_reason: (!reasons.is_empty()).then(|| reasons.join("; ")) });
            }
            Err(error) => last_error = error.about(format!("the {} back end cannot run", kind.name())),
        }
        reasons.push(last_error.to_string());
    }
    Err(last_error)
}

fn open(kind: BackendKind, settings: &BackendSettings, cache: &Cache, device: usize) -> Result<Arc<dyn Backend>> {
    let threads = settings.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    Ok(match kind {
        BackendKind::TensorRt => Arc::new(TensorRt::open(device, settings, cache)?),
        BackendKind::OnnxRuntime => Arc::new(host::OnnxRuntime::open(threads)?),
        BackendKind::Cpu => Arc::new(host::Cpu::new(threads)),
        BackendKind::Sim => Arc::new(Sim::new()),
    })
}
