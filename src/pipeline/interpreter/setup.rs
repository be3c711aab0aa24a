//! What an interpreter needs to know of the configuration. Making a setup can fail, but taking one into use cannot.

use std::sync::Arc;

use crate::error::Result;
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::spec::{ModelSpec, Spec};
use crate::vision::{ClassChoice, Detection, Place};

#[derive(Clone)]
pub struct Setup {
    pub(super) model: Arc<ModelSpec>,
    /// Only a model that takes nothing but clients' tensors has none.
    pub(super) interpretation: Option<Arc<Interpretation>>,
    /// The digest of the model's file shows whether a reload has brought other weights.
    pub(super) weights: Option<String>,
    pub(super) cameras: Vec<CameraSetup>,
    pub(super) cascades: Vec<CascadeSetup>,
}

#[derive(Clone)]
pub struct CameraSetup {
    pub name: String,
    /// A recording that waits for its models has a time of its own, which tracks go by. This is its frame rate.
    pub recording_fps: Option<f64>,
    pub places: Vec<Place>,
}

/// A model that runs on this one's boxes.
#[derive(Clone)]
pub struct CascadeSetup {
    pub name: String,
    /// `None` stands for every class.
    class_ids: Option<Vec<usize>>,
}

impl CascadeSetup {
    pub fn takes(&self, found: &Detection) -> bool {
        found.track_id.is_some() && self.class_ids.as_ref().is_none_or(|ids| ids.contains(&found.class.class_id))
    }
}

impl Setup {
    /// With no camera, the interpreter takes single pictures and tracks nothing.
    pub fn new(model: &ModelSpec, interpretation: Option<Arc<Interpretation>>) -> Self {
        Self {
            model: Arc::new(model.clone()),
            interpretation,
            weights: None,
            cameras: Vec::new(),
            cascades: Vec::new(),
        }
    }

    pub fn with_weights(self, digest: Option<String>) -> Self {
        Self { weights: digest, ..self }
    }

    /// Adds a camera, with the zones and lines that the model has there.
    pub fn with_camera(mut self, name: &str, recording_fps: Option<f64>) -> Result<Self> {
        let mut places = Vec::new();
        let all_places = self.model.tracking.iter().flat_map(|tracking| &tracking.places);
        for place in all_places.filter(|place| place.camera == name) {
            let class_ids = self.class_ids(place.classes.as_ref())?;
            places.push(Place { name: place.name.clone(), shape: place.shape.clone(), class_ids });
        }
        self.cameras.push(CameraSetup { name: name.into(), recording_fps, places });
        Ok(self)
    }

    /// Adds the models of `spec` that run on this one's boxes.
    pub fn with_cascades(mut self, spec: &Spec) -> Result<Self> {
        for (cascade, on) in spec.cascades_on(&self.model.name) {
            let class_ids = self.class_ids(on.classes.as_ref())?;
            self.cascades.push(CascadeSetup { name: cascade.name.clone(), class_ids });
        }
        Ok(self)
    }

    fn class_ids(&self, classes: Option<&Vec<ClassChoice>>) -> Result<Option<Vec<usize>>> {
        self.interpretation.as_ref().map_or(Ok(None), |interpretation| interpretation.class_ids(classes))
    }

    pub(super) fn threshold(&self) -> Option<f32> {
        self.model.decode.threshold.or_else(|| Some(self.interpretation.as_ref()?.decoder.usual_threshold()))
    }

    /// Returns whether that camera's jobs need a thumbnail, which tells a covered lens from an empty scene. A cascade
    /// sees as long as its parent does.
    pub fn needs_thumbnail(&self, camera: &str) -> bool {
        let finds_boxes =
            self.interpretation.as_ref().is_some_and(|interpretation| interpretation.decoder.finds_boxes());
        finds_boxes && self.model.on.is_none() && self.cameras.iter().any(|own| own.name == camera)
    }

    /// Returns whether snapshots or cascades may need a frame after the engine has read it.
    pub fn may_need_pixels(&self) -> bool {
        !self.cascades.is_empty() || self.model.tracking.as_ref().is_some_and(|tracking| !tracking.snapshots.is_empty())
    }
}
