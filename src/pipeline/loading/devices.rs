//! The back end, and the devices that it has.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::backend::{self, Backend, BackendKind, Chosen, DeviceChoice, DeviceRequest, DeviceState, Gpu, Placement};
use crate::error::Result;
use crate::model::{Cache, ModelSource};
use crate::pipeline::spec::{ModelSpec, Spec};
use crate::telemetry::DiscreteGpus;

/// For a model's scratch and buffers, and for one whose file is not here yet.
const USUAL_BYTES: u64 = 192 << 20;
/// Until they are measured, all models count as this heavy.
pub const UNKNOWN_LOAD: f64 = 0.1;

/// What runs the models that have a file.
pub struct Devices {
    pub chosen: Chosen,
    pub states: Vec<DeviceState>,
    /// TensorRT on each GPU that has been used, by CUDA's index. Only loading takes this lock.
    on_gpus: Mutex<BTreeMap<usize, Arc<dyn Backend>>>,
}

/// What one model needs of a device.
pub struct DeviceNeed<'a> {
    pub model: &'a ModelSpec,
    pub load: f64,
    /// Where it is running already.
    pub placed: Option<&'a Placement>,
}

/// The GPUs, in the order of CUDA's indices.
fn survey_gpus() -> Result<Vec<DeviceState>> {
    let gpus = Gpu::survey()?;
    if gpus.len() == 1 {
        return Ok(vec![DeviceState::default()]);
    }
    let state = |index: usize, bus_id: Option<&str>| {
        let reading = bus_id.and_then(DiscreteGpus::read).unwrap_or_default();
        // CUDA tells only through a context. A GPU that has no room for one has none for a model.
        let from_cuda = || Gpu::open(index).and_then(Gpu::free_memory).unwrap_or(0) as u64;
        DeviceState {
            free_bytes: Some(reading.memory_free.unwrap_or_else(from_cuda)),
            busy: reading.load_pct.unwrap_or(0) as f64 / 100.0,
        }
    };
    Ok(gpus.iter().map(|gpu| state(gpu.index, gpu.bus_id.as_deref())).collect())
}

/// Returns the width and height that have the most pixels.
pub fn largest_size(sizes: impl Iterator<Item = [usize; 2]>) -> Option<[usize; 2]> {
    sizes.max_by_key(|[width, height]| width * height)
}

/// A simulation has as many devices as the specification names.
pub fn simulated_devices(spec: &Spec) -> Vec<DeviceState> {
    let listed = spec.models.iter().filter_map(|model| match &model.engine.device {
        DeviceChoice::Listed(devices) => devices.iter().max(),
        _ => None,
    });
    vec![DeviceState::default(); 1 + listed.max().unwrap_or(&0)]
}

/// A placement for each need. A model that is running stays where it is.
pub fn place(states: &[DeviceState], needs: &[DeviceNeed], may_fall_back: bool) -> Result<Vec<Placement>> {
    let choice = |need: &DeviceNeed| match need.placed {
        Some(placed) => DeviceChoice::Listed(placed.devices.clone()),
        None => need.model.engine.device.clone(),
    };
    let choices: Vec<DeviceChoice> = needs.iter().map(choice).collect();
    let mut requests = Vec::new();
    for (need, choice) in needs.iter().zip(&choices) {
        let file_bytes = need.model.engine.source.as_ref().and_then(ModelSource::file_size).unwrap_or(0);
        requests.push(DeviceRequest {
            name: &need.model.name,
            choice,
            load: need.load,
            bytes: USUAL_BYTES + file_bytes,
        });
    }
    let placements = backend::place(states, &requests, may_fall_back)?;
    Ok(needs.iter().zip(placements).map(|(need, new)| need.placed.cloned().unwrap_or(new)).collect())
}

impl Devices {
    /// `None` if every model goes by its `sim_ms`.
    pub fn open(spec: &Spec, cache: &Cache) -> Result<Option<Self>> {
        let kind = spec.backend.kind;
        let is_real = |model: &ModelSpec| model.engine.source.is_some() && kind != Some(BackendKind::Sim);
        let Some(first_real) = spec.models.iter().position(is_real) else { return Ok(None) };

        // If there are none, choosing the back end says why.
        let gpus = kind.is_none_or(|kind| kind == BackendKind::TensorRt).then(survey_gpus).and_then(Result::ok);
        let gpus = gpus.filter(|gpus| !gpus.is_empty());
        let needs: Vec<DeviceNeed> =
            spec.models.iter().map(|model| DeviceNeed { model, load: UNKNOWN_LOAD, placed: None }).collect();
        let first_device = match &gpus {
            Some(gpus) => place(gpus, &needs, spec.backend.fallback)?[first_real].devices[0],
            None => 0,
        };
        let chosen = backend::choose(&spec.backend, cache, first_device)?;
        let first_gpu = chosen.backend.device().gpu().map(|gpu| (gpu.index, chosen.backend.clone()));
        let states = match gpus {
            Some(gpus) if first_gpu.is_some() => gpus,
            _ => vec![DeviceState::default()],
        };
        Ok(Some(Self { chosen, states, on_gpus: Mutex::new(first_gpu.into_iter().collect()) }))
    }

    /// The first use of a GPU opens TensorRT on it.
    pub fn backend_on(&self, device: usize) -> Result<Arc<dyn Backend>> {
        let Some(tensorrt) = &self.chosen.backend.device().tensorrt else { return Ok(self.chosen.backend.clone()) };
        let mut on_gpus = self.on_gpus.lock();
        if let Some(backend) = on_gpus.get(&device) {
            return Ok(backend.clone());
        }
        let backend = tensorrt.open_on_gpu(device).map_err(|error| error.about(format!("GPU {device}")))?;
        on_gpus.insert(device, backend.clone());
        Ok(backend)
    }
}
