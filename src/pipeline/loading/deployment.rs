//! A `Spec` as it has been carried out: with ids, devices, engines and costs. It never changes, and
//! a reload makes another.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::content::{Fingerprint, Shares, cuts_of};
use super::engine::Arrangement;
use super::proof::{Proof, ProofState};
use crate::backend::{Backend, Gpu, Ledger, Placement};
use crate::camera::{CameraSettings, VideoMode};
use crate::error::Error;
use crate::pipeline::facts::ModelFacts;
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::memory::{Accounts, EngineMemory, MemoryReport, ModelMemory};
use crate::pipeline::spec::{ModelSpec, Spec};
use crate::schedule::{CameraId, CutTable, EngineId, ModelId, Seconds, Workload};
use crate::vision::Rotation;

pub struct Deployment {
    pub spec: Spec,
    /// The cameras and the models are in the specification's order.
    pub cameras: Vec<DeployedCamera>,
    pub models: Vec<Arc<DeployedModel>>,
    /// The workload as it was planned. Only the dispatcher knows the rates and costs of the moment.
    pub workload: Workload,
}

#[derive(Clone)]
pub struct DeployedCamera {
    pub id: CameraId,
    pub settings: CameraSettings,
    pub mode: VideoMode,
}

pub struct DeployedModel {
    pub id: ModelId,
    pub spec: ModelSpec,
    pub placement: Placement,
    /// There is one for each of its devices.
    pub engines: Vec<DeployedEngine>,
    /// This is `None` for a simulated model, which has no file.
    pub fingerprint: Option<Fingerprint>,
    pub facts: Arc<ModelFacts>,
    /// It stays the same from deployment to deployment, while nothing that it depends on changes. `None` for a
    /// model that takes only clients' tensors.
    pub interpretation: Option<Arc<Interpretation>>,
    /// These are known only once it has had to be cut.
    pub shares: Option<Shares>,
    /// A job keeps the outputs of all its tiles until it ends. This is the most that all its cameras' jobs can keep.
    pub tile_output_bytes: u64,
}

#[derive(Clone)]
pub struct DeployedEngine {
    pub id: EngineId,
    pub device: usize,
    pub backend: Arc<dyn Backend>,
    pub arrangement: Arrangement,
    /// Its cost when uncut, over its cost as arranged.
    pub uncut_share: f64,
    pub memory: EngineMemory,
    /// `None` unless it is on TensorRT.
    pub proof: Option<Proof>,
}

impl DeployedCamera {
    /// Returns the size that its frames are expected to have, after any rotation.
    pub fn frame_size(&self) -> [i32; 2] {
        let [width, height] = self.mode.size.map(|side| side as i32);
        let is_on_its_side = matches!(self.settings.rotation, Some(Rotation::Quarter | Rotation::ThreeQuarters));
        if is_on_its_side { [height, width] } else { [width, height] }
    }
}

impl DeployedModel {
    pub fn memory(&self) -> ModelMemory {
        ModelMemory {
            name: self.spec.name.clone(),
            tile_output_bytes: self.tile_output_bytes,
            engines: self.engines.iter().map(|engine| engine.memory.clone()).collect(),
        }
    }

    /// Of several copies, it is that of one with something to report, if there is one.
    pub fn proof(&self) -> Option<&Proof> {
        let proofs = self.engines.iter().filter_map(|engine| engine.proof.as_ref());
        proofs.max_by_key(|proof| (proof.state != ProofState::Proved, proof.precision_reason.is_some()))
    }

    pub fn is_simulated(&self) -> bool {
        self.fingerprint.is_none()
    }

    /// `None` for a model that gives no scores: a simulated one, or one that takes only tensors.
    pub fn threshold(&self) -> Option<f32> {
        let decoder = &self.interpretation.as_ref()?.decoder;
        if decoder.is_null() { None } else { Some(self.spec.decode.threshold.unwrap_or(decoder.usual_threshold())) }
    }

    /// A model that takes only tensors has no picture to cut into tiles, and gives zeros.
    pub fn input_size(&self) -> [usize; 2] {
        self.interpretation.as_ref().map(|interpretation| interpretation.input_size()).unwrap_or_default()
    }

    pub fn has_same_decoder_as(&self, other: &Self) -> bool {
        self.interpretation.as_ref().map(Arc::as_ptr) == other.interpretation.as_ref().map(Arc::as_ptr)
    }

    /// Why it has no decoder, if it has a file and none.
    pub fn lack_of_decoder(&self) -> Option<Error> {
        if self.interpretation.is_some() { None } else { Interpretation::new(&self.spec, &self.facts).err() }
    }
}

impl Deployment {
    pub fn empty(spec: &Spec) -> Self {
        Self {
            spec: Spec { cameras: Vec::new(), models: Vec::new(), ..spec.clone() },
            cameras: Vec::new(),
            models: Vec::new(),
            workload: Workload::empty(spec.policy),
        }
    }

    pub fn camera(&self, id: CameraId) -> Option<&DeployedCamera> {
        self.cameras.iter().find(|camera| camera.id == id)
    }

    pub fn camera_named(&self, name: &str) -> Option<&DeployedCamera> {
        self.cameras.iter().find(|camera| camera.settings.name == name)
    }

    pub fn model(&self, id: ModelId) -> Option<&Arc<DeployedModel>> {
        self.models.iter().find(|model| model.id == id)
    }

    pub fn model_named(&self, name: &str) -> Option<&Arc<DeployedModel>> {
        self.models.iter().find(|model| model.spec.name == name)
    }

    pub fn cameras_of<'a>(&'a self, model: &'a DeployedModel) -> impl Iterator<Item = &'a DeployedCamera> {
        model.spec.cameras.iter().filter_map(|name| self.camera_named(name))
    }

    /// The models with a file that get that camera's frames, or crops of them.
    pub fn models_on(&self, camera: CameraId) -> impl Iterator<Item = &Arc<DeployedModel>> {
        let sees_it = move |model: ModelId| {
            self.workload.tasks.iter().any(|task| task.id.model == model && task.id.input.camera() == Some(camera))
        };
        self.models.iter().filter(move |model| !model.is_simulated() && sees_it(model.id))
    }

    /// The GPUs in use, each with the ledger of its shared scratch block.
    pub fn gpus(&self) -> Vec<(&'static Gpu, Arc<Ledger>)> {
        let used = self.models.iter().flat_map(|model| &model.engines).filter_map(|engine| engine.backend.gpu());
        used.map(|(gpu, ledger)| (gpu.index, (gpu, ledger))).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub fn memory(&self, accounts: &Accounts) -> MemoryReport {
        MemoryReport::new(accounts, &self.models.iter().map(|model| model.memory()).collect::<Vec<_>>(), &self.gpus())
    }

    /// How the models could be cut at their costs in `workload`, as far as is known without their files.
    pub fn cuts(&self, workload: &Workload) -> CutTable {
        let mut table = CutTable::default();
        for tasks in workload.tasks.chunk_by(|a, b| a.id.shares_engine_with(b.id)) {
            let task = &tasks[0];
            let Some(model) = self.model(task.id.model) else { continue };
            let Some(engine) = model.engines.iter().find(|engine| engine.device == task.id.device) else { continue };
            let uncut: Seconds = engine.uncut_share * task.inference_time();
            table.insert(task.id, cuts_of(&model.spec, model.shares.as_ref(), uncut, &task.slices));
        }
        table
    }
}
