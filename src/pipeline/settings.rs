//! What the pipeline is set to run.

use std::path::PathBuf;

use crate::backend::{BackendSettings, EngineSettings};
use crate::camera::CameraSettings;
use crate::model::ModelSource;
use crate::schedule::{Policy, Seconds, Task};
use crate::vision::{DecodeSettings, PreprocessSettings};

#[derive(Clone, Debug)]
pub struct Settings {
    pub name: String,
    pub state_dir: PathBuf,
    pub backend: BackendSettings,
    pub policy: Policy,
    pub cameras: Vec<CameraSettings>,
    pub models: Vec<ModelSettings>,
}

#[derive(Clone, Debug, Default)]
pub struct ModelSettings {
    /// Its name, camera and rate. The costs are filled in once they are measured.
    pub task: Task,
    /// At least one of these two is set.
    pub source: Option<ModelSource>,
    pub sim_cost: Option<Seconds>,
    /// `None` is `auto`.
    pub slices: Option<usize>,
    pub engine: EngineSettings,
    pub decode: DecodeSettings,
    pub preprocess: PreprocessSettings,
}
