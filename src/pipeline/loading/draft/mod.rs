//! A deployment in the making. It goes from `measure` through `arrange` to `load`, and touches
//! nothing that is running: what has not changed is taken over as it is.

mod arrange;
mod load;
mod measure;
mod tasks;

use std::sync::Arc;

use super::deployment::{DeployedCamera, DeployedModel, Deployment};
use super::engine::{Arrangement, LoadedEngine, Measured};
use super::engine_loader::{Costs, EngineLoader};
use super::loader::Loader;
use super::proof::{CameraFrames, Fallback};
use super::turns::{Alone, TrialTurns};
use crate::backend::Placement;
use crate::error::Result;
use crate::pipeline::spec::{ModelSpec, Spec};
use crate::schedule::{EngineId, ModelId, Seconds, Workload};
use crate::vision::Frame;

/// What is running while the draft is made.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    pub deployment: &'a Deployment,
    /// With the costs and the cameras' rates as they are now.
    pub workload: &'a Workload,
    /// The user has asked for the change, so a model whose file has changed is replaced.
    pub is_reload: bool,
}

pub struct Draft<'a> {
    loader: &'a Loader,
    running: Option<Running<'a>>,
    turns: &'a dyn TrialTurns,
    camera_frames: Arc<CameraFrames<'a>>,
    costs: Costs,
    /// The models that run are asked for no other work than before, so nobody is waiting for a build.
    is_same_work: bool,
    spec: Spec,
    pub cameras: Vec<DeployedCamera>,
    pub models: Vec<DraftModel<'a>>,
    pub workload: Workload,
}

pub struct DraftModel<'a> {
    pub id: ModelId,
    spec: ModelSpec,
    pub placement: Placement,
    /// The running model, if neither its file nor its engine's settings have changed.
    kept: Option<&'a DeployedModel>,
    /// A frame as large as the largest camera's, to measure and warm up on.
    sample: Frame,
    /// This is found out only where `tiles = "auto"` needs it.
    input_size: Option<[usize; 2]>,
    pub engines: Vec<DraftEngine<'a>>,
}

pub struct DraftEngine<'a> {
    pub loader: EngineLoader<'a>,
    arrangement: Arrangement,
    measured: Measured,
    uncut: Seconds,
    /// The one under which `uncut` was measured.
    fallback: Option<Fallback>,
}

/// A deployment with the engines that are not running yet.
pub struct Loaded {
    pub deployment: Deployment,
    pub new_engines: Vec<(EngineId, LoadedEngine)>,
}

impl<'a> Draft<'a> {
    /// For when nothing is running.
    pub fn prepare(loader: &'a Loader, spec: &Spec, costs: Costs) -> Result<Self> {
        let mut draft = Self::measure(loader, spec, None, &Alone, costs)?;
        draft.arrange()?;
        Ok(draft)
    }
}
