//! What all the models of one process share while they load: the cache, the back end and the devices.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::memory::Accounts;
use super::settings::{ModelSettings, Settings};
use crate::backend::{self, Backend, BackendKind, Candidate, Chosen, DeviceChoice, Gpu, Placement, Request, Sim};
use crate::error::Result;
use crate::model::{Cache, Hub, ModelSource};
use crate::schedule::{CAPACITY, Policy, Task};
use crate::telemetry::DiscreteGpus;

/// For a model's scratch and buffers, and for one whose file is not here yet.
const USUAL_BYTES: u64 = 192 << 20;

pub struct Workshop {
    pub(super) cache: Cache,
    pub(super) hub: Hub,
    pub(super) accounts: Arc<Accounts>,
    pub(super) policy: Policy,
    pub(super) any_express: bool,
    /// For models with a file. `None` when every model goes by its `sim_ms`.
    real: Option<Chosen>,
    on_gpus: Mutex<BTreeMap<usize, Arc<dyn Backend>>>,
    candidates: Vec<Candidate>,
    /// For models that go by their `sim_ms`.
    pub simulated: Arc<dyn Backend>,
    /// A simulated device is shared in time slices with other processes.
    pub among_processes: bool,
}

/// By CUDA's index.
fn survey_gpus() -> Result<Vec<Candidate>> {
    let gpus = Gpu::survey()?;
    if gpus.len() == 1 {
        return Ok(vec![Candidate::default()]);
    }
    let candidate = |(index, bus_id): (usize, Option<&str>)| {
        let reading = bus_id.and_then(DiscreteGpus::read).unwrap_or_default();
        // CUDA tells only through a context. A GPU that has no room for one has none for a model.
        let from_cuda = || Gpu::open(index).and_then(Gpu::free_memory).unwrap_or(0) as u64;
        Candidate {
            free_bytes: Some(reading.memory_free.unwrap_or_else(from_cuda)),
            busy: reading.load_pct.unwrap_or(0) as f64 / 100.0,
        }
    };
    Ok(gpus.iter().map(|gpu| (gpu.index, gpu.bus_id.as_deref())).map(candidate).collect())
}

fn place(candidates: &[Candidate], settings: &Settings, measured: Option<&[Task]>) -> Result<Vec<Placement>> {
    let request = |(index, model): (usize, &'_ ModelSettings)| {
        // One with no rate takes all that it can get.
        let load = measured.map_or(0.1, |tasks| tasks[index].fps.map_or(CAPACITY, |_| tasks[index].load()));
        (load, USUAL_BYTES + model.source.as_ref().and_then(ModelSource::file_size).unwrap_or(0))
    };
    let needs = settings.models.iter().enumerate().map(request).zip(&settings.models);
    let requests: Vec<Request> = needs
        .map(|((load, bytes), model)| Request { name: &model.task.name, choice: &model.device, load, bytes })
        .collect();
    backend::place(candidates, &requests, settings.backend.fallback)
}

impl Workshop {
    pub fn open(settings: &Settings) -> Result<Self> {
        let cache = Cache::new(&settings.state_dir);
        let kind = settings.backend.kind;
        let first_real =
            settings.models.iter().position(|model| model.source.is_some() && kind != Some(BackendKind::Sim));
        let (real, candidates) = match first_real {
            Some(model) => {
                // If there are none, choosing the back end says why.
                let gpus = kind.is_none_or(|kind| kind == BackendKind::TensorRt).then(survey_gpus).and_then(Result::ok);
                let gpus = gpus.filter(|gpus| !gpus.is_empty());
                let device =
                    gpus.as_ref().map_or(Ok(0), |gpus| place(gpus, settings, None).map(|all| all[model].devices[0]))?;
                let chosen = backend::choose(&settings.backend, &cache, device)?;
                let gpus = gpus.filter(|_| chosen.backend.gpu().is_some());
                (Some(chosen), gpus.unwrap_or_else(|| vec![Candidate::default()]))
            }
            // A simulation has as many devices as the configuration names.
            None => {
                let listed = settings.models.iter().filter_map(|model| match &model.device {
                    DeviceChoice::Listed(devices) => devices.iter().max(),
                    _ => None,
                });
                (None, vec![Candidate::default(); 1 + listed.max().unwrap_or(&0)])
            }
        };
        let first_gpu = real.iter().filter_map(|chosen| Some((chosen.backend.gpu()?.0.index, chosen.backend.clone())));
        Ok(Self {
            on_gpus: Mutex::new(first_gpu.collect()),
            real,
            candidates,
            cache,
            hub: Hub::new(&settings.state_dir),
            accounts: Arc::new(Accounts::open(settings.memory_limit)),
            policy: settings.policy,
            any_express: settings.models.iter().any(|model| model.task.express),
            simulated: Arc::new(Sim::new()),
            among_processes: false,
        })
    }

    pub fn chosen(&self) -> Chosen {
        self.real.clone().unwrap_or_else(|| Chosen { backend: self.simulated.clone(), fallback_reason: None })
    }

    pub(super) fn runs_files(&self) -> bool {
        self.real.is_some()
    }

    pub(super) fn backend_on(&self, device: usize) -> Result<Arc<dyn Backend>> {
        let (mut on_gpus, first) = (self.on_gpus.lock(), self.chosen().backend);
        if let Some(backend) = on_gpus.get(&device) {
            return Ok(backend.clone());
        }
        let backend = first.on_gpu(device).map_err(|error| error.about(format!("GPU {device}")))?.unwrap_or(first);
        Ok(on_gpus.entry(device).or_insert(backend).clone())
    }

    /// By model. Until they are `measured`, all count as equally heavy.
    pub fn place(&self, settings: &Settings, measured: Option<&[Task]>) -> Result<Vec<Placement>> {
        place(&self.candidates, settings, measured)
    }

    pub fn log_placement(&self, model: &str, placement: &Placement) {
        if placement.fell_back {
            tracing::warn!("model {model} is on {placement}");
        } else if self.candidates.len() > 1 || self.chosen().backend.gpu().is_some() {
            tracing::info!("model {model} is on {placement}");
        }
    }
}
