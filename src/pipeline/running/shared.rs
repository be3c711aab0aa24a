//! What the threads of one pipeline share. Nothing outside `running` can reach it, except through the handles.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::boards::{CameraBoard, ModelBoard};
use super::clients::Workers;
use super::events::EventQueue;
use super::impairments::Impairments;
use super::planner::PlanBoard;
use super::status::ReloadStatus;
use super::submitter::Submitter;
use super::switched_off::SwitchedOff;
use super::totals::TotalsFile;
use crate::pipeline::interpreter::{Numbering, Setup};
use crate::pipeline::loading::{DeployedModel, Deployment, Loader};
use crate::pipeline::messages::{Identity, Sink};
use crate::schedule::{CameraId, ModelId};
use crate::util::state_folder::StateFolder;
use crate::util::supervisor::Supervisor;

pub struct Shared {
    pub identity: Identity,
    pub supervisor: Supervisor,
    pub loader: Arc<Loader>,
    pub sink: Arc<dyn Sink>,
    pub submitter: Submitter,
    pub events: EventQueue,
    pub state_folder: Option<StateFolder>,
    pub totals: Arc<TotalsFile>,
    pub impairments: Mutex<Impairments>,
    pub workers: Arc<Workers>,
    /// These threads push the frames that clients post.
    pub pushers: Workers,
    /// A command and a reload each hold this while they change the dispatcher, so that neither undoes the other.
    pub switched_off: Mutex<SwitchedOff>,
    pub roster: Mutex<Arc<Roster>>,
    /// An interpreter that ends leaves its numbering here, under the model's name.
    pub numberings: Mutex<BTreeMap<String, Numbering>>,
    /// This turns false when a stop begins. A push holds the lock, so a stop or a reload that takes it
    /// knows every frame that has been accepted.
    pub accepts_frames: RwLock<bool>,
    pub machine: Mutex<MachineState>,
    pub plan: Mutex<PlanBoard>,
    pub reloads: Mutex<ReloadStatus>,
}

impl Shared {
    pub fn roster(&self) -> Arc<Roster> {
        self.roster.lock().clone()
    }

    pub fn deployment(&self) -> Arc<Deployment> {
        self.roster.lock().deployment.clone()
    }

    /// Returns why the pipeline cannot do its job. A missing camera or a paused model is no such reason.
    pub fn health_error(&self) -> Option<String> {
        if let Some(failure) = self.supervisor.failure() {
            return Some(failure.to_string());
        }
        let roster = self.roster();
        let is_failing = |id: &ModelId| self.submitter.model(*id).is_some_and(|model| model.is_failing);
        let are_all_failing = !roster.models.is_empty() && roster.models.keys().all(is_failing);
        are_all_failing.then(|| "every model is failing".into())
    }
}

/// The deployment that is running, with a board for each of its cameras and models. A reload makes another roster.
pub struct Roster {
    pub deployment: Arc<Deployment>,
    pub cameras: BTreeMap<CameraId, Arc<CameraBoard>>,
    pub models: BTreeMap<ModelId, Arc<ModelBoard>>,
}

/// One model as one deployment has it. Engines and interpreters go by the configuration under which a job began.
pub struct ModelConfiguration {
    pub deployment: Arc<Deployment>,
    pub model: Arc<DeployedModel>,
    pub setup: Setup,
}

/// What telemetry last said of the machine.
#[derive(Default)]
pub struct MachineState {
    pub is_throttled: bool,
    pub cause_of_slowness: Option<String>,
}
