//! What a build is given to work with. Libraries and workspace cost memory for as long as the engine runs, so a model
//! gets only what its graph is known to need, and more after a build has failed.

use serde::{Deserialize, Serialize};

use super::version::Version;
use crate::model::Onnx;

const POOLS: [&str; 4] = ["AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"];
/// TensorRT has no way to run these without a workspace of several times their input.
const SELECTIONS: [&str; 3] = ["ArgMax", "ArgMin", "TopK"];
const WORKSPACE_PER_INPUT_ELEMENT: usize = 32;

/// The libraries whose kernels the builder may choose. Only TensorRT 8 has a choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Libraries {
    #[default]
    None,
    Cudnn,
    CudnnAndCublas,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BuildNeeds {
    pub libraries: Libraries,
    pub needs_large_workspace: bool,
    /// The model is quantised, and could not be built in INT8.
    pub needs_floats: bool,
}

/// Up to version 7, TensorRT names the workspace and then reports its lack as "OutOfMemory".
pub fn tells_of_small_workspace(cause: &str) -> bool {
    cause.to_lowercase().contains("workspace")
}

impl BuildNeeds {
    /// Adds what can be foreseen for one graph.
    pub fn for_graph(self, onnx: &Onnx, version: Version, has_plugins: bool, gpu_memory: usize) -> Self {
        let has_pool = onnx.operators().any(|(operator, _)| POOLS.contains(&operator));
        let libraries = match (version.major, version.minor) {
            (..8, _) => Libraries::CudnnAndCublas,
            // A plugin may count on being handed both.
            (8, _) if has_plugins => Libraries::CudnnAndCublas,
            // These have no kernel of their own for some pools.
            (8, ..4) if has_pool => Libraries::Cudnn,
            _ => Libraries::None,
        };
        let workspace = onnx.largest_input_of(&SELECTIONS).saturating_mul(WORKSPACE_PER_INPUT_ELEMENT);
        Self {
            libraries: self.libraries.max(libraries),
            needs_large_workspace: self.needs_large_workspace || workspace > self.workspace(gpu_memory),
            ..self
        }
    }

    pub fn workspace(self, gpu_memory: usize) -> usize {
        let usual = (gpu_memory / 16).clamp(256 << 20, 2 << 30);
        if self.needs_large_workspace { 4 * usual } else { usual }
    }

    /// What to try after a build has failed with that cause, and how to tell the user. `None` if nothing is left.
    pub fn after_failure(self, cause: &str, version: Version) -> Option<(Self, &'static str)> {
        let larger = (Self { needs_large_workspace: true, ..self }, "a larger workspace");
        let with_cudnn = (Self { libraries: self.libraries.max(Libraries::Cudnn), ..self }, "cuDNN");
        let with_cublas = (Self { libraries: Libraries::CudnnAndCublas, ..self }, "cuBLAS");
        let names_selection = SELECTIONS.iter().any(|operator| cause.contains(operator));
        let remedies = match version.major {
            8 if tells_of_small_workspace(cause) || names_selection => vec![larger, with_cudnn, with_cublas],
            8 => vec![with_cudnn, larger, with_cublas],
            _ => vec![larger],
        };
        remedies.into_iter().find(|(needs, _)| *needs != self)
    }
}
