//! Discrete GPUs' readings, from NVML. A Jetson has none.

use std::sync::OnceLock;

use nvml_wrapper::Nvml;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::enums::device::UsedGpuMemory;
use parking_lot::Mutex;
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct GpuReading {
    pub load_pct: Option<u64>,
    pub mhz: Option<u64>,
    pub temp_c: Option<f64>,
    pub power_mw: Option<u64>,
    /// By all processes.
    pub memory_used_mb: Option<u64>,
    #[serde(skip)]
    pub memory_free: Option<u64>,
    pub throttled: Option<bool>,
}

/// GPUs go by their bus ids, since NVML and CUDA number them differently, and CUDA_VISIBLE_DEVICES
/// renumbers only CUDA's.
pub struct DiscreteGpus;

static SESSION: OnceLock<Mutex<Option<Nvml>>> = OnceLock::new();

impl DiscreteGpus {
    fn ask<T>(bus_id: &str, question: impl FnOnce(nvml_wrapper::Device) -> Option<T>) -> Option<T> {
        let open = || {
            let nvml = Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init();
            Mutex::new(
                nvml.inspect_err(|cause| tracing::warn!("the GPU's load is unknown, as NVML does not work: {cause}"))
                    .ok(),
            )
        };
        question(SESSION.get_or_init(open).lock().as_ref()?.device_by_pci_bus_id(bus_id).ok()?)
    }

    pub fn read(bus_id: &str) -> Option<GpuReading> {
        let for_heat = ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN;
        Self::ask(bus_id, |gpu| {
            let memory = gpu.memory_info().ok();
            Some(GpuReading {
                load_pct: gpu.utilization_rates().ok().map(|load| load.gpu.into()),
                mhz: gpu.clock_info(Clock::Graphics).ok().map(u64::from),
                temp_c: gpu.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
                power_mw: gpu.power_usage().ok().map(u64::from),
                memory_used_mb: memory.as_ref().map(|memory| memory.used >> 20),
                memory_free: memory.map(|memory| memory.free),
                throttled: gpu.current_throttle_reasons().ok().map(|reasons| reasons.intersects(for_heat)),
            })
        })
    }

    /// `None` in a container too, where NVML has the host's process ids.
    pub fn bytes_of_this_process(bus_id: &str) -> Option<u64> {
        Self::ask(bus_id, |gpu| {
            let processes = gpu.running_compute_processes().ok()?;
            match processes.into_iter().find(|process| process.pid == std::process::id())?.used_gpu_memory {
                UsedGpuMemory::Used(bytes) => Some(bytes),
                UsedGpuMemory::Unavailable => None,
            }
        })
    }

    /// For the end of the process.
    pub fn close() {
        drop(SESSION.get().and_then(|session| session.try_lock()?.take()));
    }
}
