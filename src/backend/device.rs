//! What a back end says about the device that it runs on.

use super::{Gpu, TensorRtDevice};

/// A CPU shares its cores and caches with everything else. Slices chosen without allowing for that
/// are steady only as long as they happen to end between the ticks of another model.
const CPU_COST_VARIATION: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    Cpu,
    Gpu,
    Simulated,
}

pub struct DeviceInfo {
    /// The name of the back end, as in the configuration.
    pub backend: &'static str,
    /// The library, its version and the device. Costs measured under one description hold for no other.
    pub description: String,
    pub kind: DeviceKind,
    /// What only the TensorRT back end has.
    pub tensorrt: Option<TensorRtDevice>,
}

impl DeviceInfo {
    pub fn new(backend: &'static str, description: String, kind: DeviceKind) -> Self {
        Self { backend, description, kind, tensorrt: None }
    }

    pub fn is_cpu(&self) -> bool {
        self.kind == DeviceKind::Cpu
    }

    /// How much a model's cost varies from run to run, for the simulator. It is next to nothing on a device that
    /// runs one thing at a time.
    pub fn cost_variation(&self) -> f64 {
        if self.is_cpu() { CPU_COST_VARIATION } else { 0.0 }
    }

    /// The GPU, if tasuki allocates and counts the memory on it. ONNX Runtime keeps its GPU to itself.
    pub fn gpu(&self) -> Option<&'static Gpu> {
        self.tensorrt.as_ref().map(TensorRtDevice::gpu)
    }
}
