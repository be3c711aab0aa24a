//! A discrete GPU's readings, from NVML. A Jetson has none.

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};

use super::Reading;

pub struct DiscreteGpu {
    nvml: Nvml,
    /// NVML and CUDA number the GPUs in different orders.
    bus_id: String,
}

impl DiscreteGpu {
    pub fn open(bus_id: &str) -> Option<Self> {
        let nvml = Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init();
        let nvml = nvml
            .inspect_err(|cause| tracing::warn!("telemetry will lack the GPU, as NVML does not work: {cause}"))
            .ok()?;
        Some(Self { nvml, bus_id: bus_id.into() })
    }

    pub fn add_to(&self, reading: &mut Reading) {
        let Ok(gpu) = self.nvml.device_by_pci_bus_id(&*self.bus_id) else { return };
        reading.source = "proc+nvml";
        reading.gpu_load_pct = gpu.utilization_rates().ok().map(|load| load.gpu.into());
        reading.gpu_mhz = gpu.clock_info(Clock::Graphics).ok().map(u64::from);
        reading.temps_c.extend(gpu.temperature(TemperatureSensor::Gpu).map(|degrees| ("GPU".into(), degrees.into())));
        reading.power_mw.extend(gpu.power_usage().map(|milliwatts| ("GPU".into(), milliwatts.into())));
    }
}
