//! What the pipeline is set to run.

use std::path::PathBuf;

use super::memory::MemoryLimit;
use crate::backend::{BackendSettings, DeviceChoice, EngineSettings};
use crate::camera::CameraSettings;
use crate::model::ModelSource;
use crate::schedule::{Policy, Seconds, Task};
use crate::vision::{ClassChoice, DecodeSettings, PreprocessSettings, Shape};

#[derive(Clone, Debug)]
pub struct Settings {
    pub name: String,
    pub state_dir: PathBuf,
    pub backend: BackendSettings,
    pub policy: Policy,
    pub memory_limit: Option<MemoryLimit>,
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
    pub device: DeviceChoice,
    /// The model on whose boxes it runs.
    pub on: Option<usize>,
    /// The models that run on its boxes.
    pub feeds: Vec<Feed>,
    pub tracking: Option<Tracking>,
}

#[derive(Clone, Debug)]
pub struct Feed {
    pub model: usize,
    /// `None` is every class.
    pub classes: Option<Vec<ClassChoice>>,
}

#[derive(Clone, Debug)]
pub struct Tracking {
    pub places: Vec<PlaceSettings>,
    /// The events that carry a picture, by name.
    pub snapshots: Vec<&'static str>,
    pub snapshot_limit: usize,
}

impl Default for Tracking {
    fn default() -> Self {
        Self { places: Vec::new(), snapshots: Vec::new(), snapshot_limit: 64 << 10 }
    }
}

/// A zone or a line.
#[derive(Clone, Debug)]
pub struct PlaceSettings {
    pub name: String,
    pub shape: Shape,
    pub classes: Option<Vec<ClassChoice>>,
}
