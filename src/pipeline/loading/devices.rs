//! The back end, and the devices that it has.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::backend::{self, Backend, BackendKind, Candidate, Chosen, DeviceChoice, Gpu, Placement, Request};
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
    pub candidates: Vec<Candidate>,
    by_index: BTreeMap<usize, Arc<dyn Backend>>,
}

/// What one model needs of a device.
pub struct DeviceNeed<'a> {
    pub model: &'a ModelSpec,
    pub load: f64,
    /// Where it is running already.
    pub placed: Option<&'a Placement>,
}

/// By CUDA's index.
fn survey_gpus() -> Result<Vec<Candidate>> {
    let gpus = Gpu::survey()?;
    if gpus.len() == 1 {
        return Ok(vec![Candidate::default()]);
    }
    let candidate = |index: usize, bus_id: Option<&str>| {
        let reading = bus_id.and_then(DiscreteGpus::read).unwrap_or_default();
        // CUDA tells only through a context. A GPU that has no room for one has none for a model.
        let from_cuda = || Gpu::open(index).and_then(Gpu::free_memory).unwrap_or(0) as u64;
        Candidate {
            free_bytes: Some(reading.memory_free.unwrap_or_else(from_cuda)),
            busy: reading.load_pct.unwrap_or(0) as f64 / 100.0,
        }
    };
    Ok(gpus.iter().map(|gpu| candidate(gpu.index, gpu.bus_id.as_deref())).collect())
}

/// A simulation has as many devices as the specification names.
pub fn simulated_devices(spec: &Spec) -> Vec<Candidate> {
    let listed = spec.models.iter().filter_map(|model| match &model.engine.device {
        DeviceChoice::Listed(devices) => devices.iter().max(),
        _ => None,
    });
    vec![Candidate::default(); 1 + listed.max().unwrap_or(&0)]
}

/// A placement for each need. A model that is running stays where it is.
pub fn place(candidates: &[Candidate], needs: &[DeviceNeed], may_fall_back: bool) -> Result<Vec<Placement>> {
    let choice = |need: &DeviceNeed| match need.placed {
        Some(placed) => DeviceChoice::Listed(placed.devices.clone()),
        None => need.model.engine.device.clone(),
    };
    let choices: Vec<DeviceChoice> = needs.iter().map(choice).collect();
    let mut requests = Vec::new();
    for (need, choice) in needs.iter().zip(&choices) {
        let file_bytes = need.model.engine.source.as_ref().and_then(ModelSource::file_size).unwrap_or(0);
        requests.push(Request { name: &need.model.name, choice, load: need.load, bytes: USUAL_BYTES + file_bytes });
    }
    let placements = backend::place(candidates, &requests, may_fall_back)?;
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
        let first_gpu = chosen.backend.gpu().map(|(gpu, _)| (gpu.index, chosen.backend.clone()));
        let candidates = gpus.filter(|_| first_gpu.is_some()).unwrap_or_else(|| vec![Candidate::default()]);
        Ok(Some(Self { chosen, candidates, by_index: first_gpu.into_iter().collect() }))
    }

    pub fn backend_on(&mut self, device: usize) -> Result<Arc<dyn Backend>> {
        if let Some(backend) = self.by_index.get(&device) {
            return Ok(backend.clone());
        }
        let first = &self.chosen.backend;
        let backend = first.on_gpu(device).map_err(|error| error.about(format!("GPU {device}")))?;
        Ok(self.by_index.entry(device).or_insert(backend.unwrap_or_else(|| first.clone())).clone())
    }
}
