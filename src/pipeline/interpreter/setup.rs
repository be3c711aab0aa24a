//! What an interpreter needs to know of the configuration. Making a setup can fail, but taking one into use cannot.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::alerts::AlertRule;
use crate::error::Result;
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::spec::{ModelSpec, SceneSettings, Spec};
use crate::vision::{ClassChoice, Detection, LOW_SCORE, Place, PrivateAreas};

#[derive(Clone)]
pub struct Setup {
    pub(super) model: Arc<ModelSpec>,
    /// Only a model that takes nothing but clients' tensors has none.
    pub(super) interpretation: Option<Arc<Interpretation>>,
    /// The digest of the model's file shows whether a reload has brought other weights.
    pub(super) weights: Option<String>,
    pub(super) cameras: Vec<CameraSetup>,
    pub(super) cascades: Vec<CascadeSetup>,
    /// The cascades, at any depth, whose answers are attributes of its tracks.
    pub(super) attributes: Vec<String>,
    /// By the camera's name.
    pub(super) scenes: BTreeMap<String, SceneSettings>,
}

static NOTHING_HIDDEN: PrivateAreas = PrivateAreas(Vec::new());

#[derive(Clone)]
pub struct CameraSetup {
    pub name: String,
    /// A recording that waits for its models has a time of its own, which tracks go by. This is its frame rate.
    pub recording_fps: Option<f64>,
    pub places: Vec<Place>,
    pub alerts: Vec<AlertRule>,
}

/// A model that runs on this one's boxes.
#[derive(Clone)]
pub struct CascadeSetup {
    pub name: String,
    /// `None` stands for every class.
    class_ids: Option<Vec<usize>>,
    /// The attributes that its crops lead to: its own answer, or those of the cascades below it.
    attributes: Vec<String>,
}

impl CascadeSetup {
    /// Returns whether another crop of that track is unlikely to change anything.
    pub fn is_settled_for(&self, found: &Detection) -> bool {
        self.attributes.iter().all(|name| found.attributes.get(&**name).is_some_and(|answer| answer.is_settled))
    }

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
            attributes: Vec::new(),
            scenes: BTreeMap::new(),
        }
    }

    pub fn with_weights(self, digest: Option<String>) -> Self {
        Self { weights: digest, ..self }
    }

    /// Adds a camera, with the zones, lines and alerts that the model has there. Call `within` first.
    pub fn with_camera(mut self, name: &str, recording_fps: Option<f64>) -> Result<Self> {
        let mut places = Vec::new();
        for place in self.model.places().iter().filter(|place| place.camera == name) {
            let class_ids = self.class_ids(place.classes.as_ref())?;
            places.push(Place { name: place.name.clone(), shape: place.shape.clone(), class_ids });
        }
        let mut alerts = Vec::new();
        for alert in self.model.alerts() {
            let mut class_ids = Vec::from_iter(self.class_ids(alert.classes.as_ref())?);
            // What the cascade never looks at is not "on no list", or every walker would be an unknown car.
            if let Some(filter) = &alert.attribute {
                let cascade = self.cascades.iter().find(|cascade| cascade.attributes.contains(&filter.cascade));
                class_ids.extend(cascade.and_then(|cascade| cascade.class_ids.clone()));
            }
            let spec = Arc::new(alert.clone());
            for site in alert.sites.iter().filter(|site| site.camera == name) {
                alerts.push(AlertRule { spec: spec.clone(), place: site.place.clone(), class_ids: class_ids.clone() });
            }
        }
        self.cameras.push(CameraSetup { name: name.into(), recording_fps, places, alerts });
        Ok(self)
    }

    /// Adds what the rest of `spec` means for the model: its cascades, and its cameras' scenes.
    pub fn within(mut self, spec: &Spec) -> Result<Self> {
        for (cascade, on) in spec.cascades_on(&self.model.name) {
            let class_ids = self.class_ids(on.classes.as_ref())?;
            let mut attributes = spec.attributes_of(&cascade.name);
            if attributes.is_empty() {
                attributes.push(cascade.name.clone());
            }
            self.cascades.push(CascadeSetup { name: cascade.name.clone(), class_ids, attributes });
        }
        self.attributes = spec.attributes_of(&self.model.name);
        self.scenes = spec.scenes.clone();
        Ok(self)
    }

    pub(super) fn scene(&self, camera: &str) -> &SceneSettings {
        SceneSettings::of(camera, &self.scenes)
    }

    /// A simulated model sees no faces, so it cannot say where there are none.
    pub(super) fn finds_blur_on(&self, camera: &str) -> bool {
        self.finds_boxes() && self.scene(camera).blur.contains(&self.model.name)
    }

    /// Returns the score from which boxes are decoded. Tracking and blurring also want those below the threshold.
    pub fn lowest_score(&self, threshold: f32, camera: Option<&str>) -> f32 {
        let is_tracked = |name| self.model.tracking.is_some() && self.cameras.iter().any(|own| own.name == name);
        let wants_unsure_boxes = camera.is_some_and(|name| is_tracked(name) || self.finds_blur_on(name));
        if wants_unsure_boxes { threshold.min(LOW_SCORE) } else { threshold }
    }

    /// Returns the areas that must be black in the model's input. A detector on the camera gets the frame as it is,
    /// which spares a copy, since its boxes say where they are and can be dropped.
    pub fn hidden_from_model(&self, camera: &str) -> &PrivateAreas {
        let is_simulated = self.interpretation.as_ref().is_none_or(|interpretation| interpretation.decoder.is_null());
        let is_detector_on_camera = self.finds_boxes() && self.model.on.is_none();
        if is_simulated || is_detector_on_camera { &NOTHING_HIDDEN } else { &self.scene(camera).privacy }
    }

    fn finds_boxes(&self) -> bool {
        self.interpretation.as_ref().is_some_and(|interpretation| interpretation.decoder.finds_boxes())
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
        self.finds_boxes() && self.model.on.is_none() && self.cameras.iter().any(|own| own.name == camera)
    }

    /// Returns whether snapshots or cascades may need a frame after the engine has read it.
    pub fn may_need_pixels(&self) -> bool {
        !self.cascades.is_empty() || self.model.tracking.as_ref().is_some_and(|tracking| tracking.has_pictures())
    }
}
