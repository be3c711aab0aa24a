//! What all the models of one process share while they load: the cache, the back end and the devices.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::content::{Content, FileContent};
use super::devices::{DeviceNeed, Devices, place, simulated_devices};
use crate::backend::{Backend, CacheLock, Chosen, Placement, Sim};
use crate::camera::VideoMode;
use crate::error::{Result, refuse};
use crate::model::{Cache, Hub};
use crate::pipeline::interpretation::check_file;
use crate::pipeline::memory::{Accounts, Need};
use crate::pipeline::spec::{ModelSpec, Spec};
use crate::util::activity::Activity;

pub struct Loader {
    pub(super) cache: Cache,
    pub(super) hub: Hub,
    pub accounts: Arc<Accounts>,
    /// They are opened for the first model that has a file. The status reads this, so it has no lock to wait for.
    devices: OnceLock<Devices>,
    /// The back end of the models that go by their `sim_ms`.
    pub simulated: Arc<dyn Backend>,
    /// A simulated device is shared in time slices with other processes.
    pub among_processes: bool,
    /// The sizes and rates that live cameras have been found to have, by name. They replace the configured ones.
    pub camera_modes: BTreeMap<String, VideoMode>,
    /// Models, cameras and engines all take their ids from here.
    next_id: AtomicU64,
    /// What it is doing now, if that can take long.
    pub activity: Activity,
}

impl Loader {
    pub fn open(spec: &Spec) -> Result<Self> {
        Self::open_showing(spec, Activity::default())
    }

    pub fn open_showing(spec: &Spec, activity: Activity) -> Result<Self> {
        let cache = Cache::new(&spec.state_dir);
        let devices = activity.while_doing("opening the back end".into(), || Devices::open(spec, &cache))?;
        Ok(Self {
            devices: devices.map_or_else(OnceLock::new, OnceLock::from),
            cache,
            hub: Hub::new(&spec.state_dir),
            accounts: Arc::new(Accounts::open(spec.memory_limit)),
            simulated: Arc::new(Sim::new()),
            among_processes: false,
            camera_modes: BTreeMap::new(),
            next_id: AtomicU64::new(0),
            activity,
        })
    }

    /// Opens the back end, if the specification is the first to need it.
    pub(super) fn open_devices(&self, spec: &Spec) -> Result<()> {
        if self.devices.get().is_some() {
            return Ok(());
        }
        let open = || self.accounts.as_overhead(|| Devices::open(spec, &self.cache));
        if let Some(devices) = self.activity.while_doing("opening the back end".into(), open)? {
            self.devices.get_or_init(|| devices);
        }
        Ok(())
    }

    pub fn chosen(&self) -> Chosen {
        let simulated = || Chosen { backend: self.simulated.clone(), fallback_reason: None };
        self.devices.get().map_or_else(simulated, |devices| devices.chosen.clone())
    }

    pub(super) fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Whether this process, or another with the same cache, is building an engine.
    pub fn is_engine_being_built(&self) -> bool {
        self.chosen().backend.device().tensorrt.is_some() && CacheLock::Building.is_held(&self.cache)
    }

    /// For as long as the file is kept, a build in any process knows that it does not have the GPU to itself.
    pub fn note_running_engine(&self) -> Option<File> {
        CacheLock::Running.hold(&self.cache, &self.activity).inspect_err(|error| tracing::warn!("{error}")).ok()
    }

    /// Reads the model's file, and checks its decoder as far as that can be done without loading it.
    pub(super) fn read(&self, model: &ModelSpec, spec: &Spec) -> Result<Content> {
        let source = if self.devices.get().is_some() { model.engine.source.as_ref() } else { None };
        let read = |source: &crate::model::ModelSource| {
            self.accounts.admit(Need::in_ram(source.file_size().unwrap_or(0)))?;
            let content = FileContent::read(model, source, &self.hub)?;
            check_file(content.file(&self.hub)?, model, spec)?;
            Ok(Content::File(Box::new(content)))
        };
        match (source, model.engine.sim_cost) {
            (Some(source), _) => self
                .activity
                .while_doing(format!("reading model {}", model.name), || read(source))
                .map_err(|error: crate::error::Error| error.about(format!("model {}", model.name))),
            (None, Some(cost)) => Ok(Content::Cost(cost)),
            (None, None) => {
                refuse!("model {} has no `sim_ms`, which {} needs. Give it one", model.name, self.simulated.name())
            }
        }
    }

    pub(super) fn backend_for(&self, content: &Content, device: usize) -> Result<Arc<dyn Backend>> {
        match (content, self.devices.get()) {
            (Content::File(_), Some(devices)) => {
                self.activity.while_doing(format!("opening device {device}"), || devices.backend_on(device))
            }
            _ => Ok(self.simulated.clone()),
        }
    }

    pub(super) fn place(&self, spec: &Spec, needs: &[DeviceNeed]) -> Result<Vec<Placement>> {
        let states = self.devices.get().map_or_else(|| simulated_devices(spec), |devices| devices.states.clone());
        place(&states, needs, spec.backend.fallback)
    }

    pub(super) fn log_placement(&self, model: &str, placement: &Placement) {
        if placement.fell_back {
            tracing::warn!("model {model} is on {placement}");
        } else if placement.devices != [0] || self.chosen().backend.device().gpu().is_some() {
            tracing::info!("model {model} is on {placement}");
        }
    }
}
