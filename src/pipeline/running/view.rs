//! What a camera sees, for someone who is watching. No pixels are kept while nobody is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::boards::LatestResult;
use super::privacy_masks::BlurModels;
use super::shared::Shared;
use crate::camera::Captured;
use crate::pipeline::blur_history::MAX_BLUR_GAP;
use crate::pipeline::loading::DeployedModel;
use crate::pipeline::spec::SceneSettings;
use crate::schedule::CameraId;
use crate::vision::{Blur, Findings, Point, PrivacyMask, Shape, Tiling};

/// The first view may have to wait this long. A camera whose models are slow or paused converts a frame only once
/// somebody asks, and a model keeps its frames only from then on.
const FRAME_TIMEOUT: Duration = Duration::from_secs(1);
/// Of frames that are this close in time, the one with the most boxes is shown, so that the view
/// does not flicker between models.
const ABOUT_AS_NEW: Duration = Duration::from_millis(500);
/// A slow `blur` model's own frame is shown up to this age, rather than a newer one that is wholly blurred.
const MAX_BLUR_FRAME_AGE: Duration = Duration::from_secs(3);

pub struct View {
    pub captured: Arc<Captured>,
    pub mask: PrivacyMask,
    /// The mask has been made under these settings.
    pub scene: SceneSettings,
    /// The zones and lines of all models on this camera.
    pub places: Vec<Shape>,
    /// Each model's name comes with the boxes that it found in this very frame, or else with its latest result
    /// that has no boxes, such as a class.
    pub findings: Vec<(String, Arc<Findings>)>,
    /// The models that can find boxes on this camera.
    pub detectors: Vec<String>,
    /// The models that have a region, tiles or ignored areas on this camera, by name.
    pub tilings: BTreeMap<String, TilingInFrame>,
}

/// What a model sees of this frame. Everything is in fractions of the frame.
#[derive(Serialize)]
pub struct TilingInFrame {
    region: Option<[f32; 4]>,
    tiles: Vec<[f32; 4]>,
    ignore: Vec<Vec<Point>>,
}

impl View {
    pub(super) fn of(shared: &Shared, camera: CameraId, wanted_model: Option<&str>) -> Option<Self> {
        let roster = shared.roster();
        let board = roster.cameras.get(&camera)?;
        let was_watched = board.is_watched();
        board.watch();
        let newest = shared.submitter.wait_for_frame(camera, FRAME_TIMEOUT)?;

        let mut models: Vec<_> = roster.deployment.models.iter().collect();
        models
            .retain(|model| model.spec.on.is_none() && roster.deployment.cameras_of(model).any(|own| own.id == camera));
        let latest_of = |model: &DeployedModel| roster.models[&model.id].cameras.lock().get(&camera)?.latest.clone();
        let deployed_camera = roster.deployment.camera(camera)?;
        let blur_models = BlurModels::of(shared, &roster, deployed_camera);
        let is_blurred = |model: &DeployedModel| blur_models.ids.contains(&model.id);
        if !was_watched {
            let lacks_pixels = |model: &DeployedModel| {
                latest_of(model)
                    .is_some_and(|latest| (has_boxes(&latest) || is_blurred(model)) && latest.pixels.is_none())
            };
            shared.submitter.wait_until(FRAME_TIMEOUT, |_| !models.iter().any(|model| lacks_pixels(model)));
        }
        let mut results: Vec<_> =
            models.iter().filter_map(|model| Some((model.spec.name.clone(), latest_of(model)?))).collect();

        let wanted = results.iter().filter(|(name, _)| wanted_model.is_none_or(|wanted| wanted == name));
        let mut captured =
            best_frame(wanted.map(|(_, latest)| latest).collect()).unwrap_or_else(|| Arc::new(newest.detached()));
        // The camera needs its buffer back.
        drop(newest);
        if blur_models.may_soon_cover(captured.stamp) {
            blur_models.wait_for(captured.stamp, Instant::now() + MAX_BLUR_GAP);
        }
        let mut mask = blur_models.mask_for(captured.stamp);
        if mask.blur == Blur::Everything {
            let own_frames =
                models.iter().filter(|model| is_blurred(model)).filter_map(|model| latest_of(model)?.pixels);
            for frame in own_frames.filter(|frame| frame.stamp.at.elapsed() < MAX_BLUR_FRAME_AGE) {
                let own_mask = blur_models.mask_for(frame.stamp);
                if own_mask.blur != Blur::Everything {
                    captured = frame;
                    mask = own_mask;
                }
            }
        }
        results.retain(|(_, latest)| !has_boxes(latest) || latest.stamp.number == captured.stamp.number);
        let camera_name = &deployed_camera.settings.name;
        let scene = roster.deployment.spec.scene(camera_name);
        // A result may be from before the reload that has made an area private.
        if !scene.privacy.is_empty() {
            for (name, latest) in &mut results {
                if let (Findings::Detections(objects), Some(model)) =
                    (Arc::make_mut(&mut latest.findings), roster.deployment.spec.model(name))
                {
                    scene.privacy.remove_from(objects, latest.stamp.size, model.track_settings(camera_name).position);
                }
            }
        }
        let places = models.iter().flat_map(|model| model.spec.places()).filter(|place| place.camera == *camera_name);
        let places = places.map(|place| place.shape.clone()).collect();
        let tilings = models.iter().filter_map(|model| tiling_of(model, camera_name, captured.stamp.size)).collect();
        models.retain(|model| finds_boxes(model));
        Some(Self {
            captured,
            mask,
            scene: scene.clone(),
            places,
            tilings,
            findings: results.into_iter().map(|(name, latest)| (name, latest.findings)).collect(),
            detectors: models.iter().map(|model| model.spec.name.clone()).collect(),
        })
    }
}

pub(super) fn finds_boxes(model: &DeployedModel) -> bool {
    model.interpretation.as_ref().is_some_and(|interpretation| interpretation.decoder.finds_boxes())
}

fn tiling_of(model: &DeployedModel, camera: &str, frame_size: [i32; 2]) -> Option<(String, TilingInFrame)> {
    let tiling = model.spec.tiling_on(camera);
    if tiling == Tiling::default() {
        return None;
    }
    let layout = &model.interpretation.as_ref()?.preprocess.layout;
    let parts = tiling.parts(frame_size, [layout.width, layout.height]);
    let tiles = parts[1..].iter().map(|tile| tile.fractions(frame_size)).collect();
    Some((model.spec.name.clone(), TilingInFrame { region: tiling.region, tiles, ignore: tiling.ignore }))
}

fn has_boxes(result: &LatestResult) -> bool {
    !result.findings.detections().is_empty()
}

/// Boxes fit only the frame that they were found in, so such a frame is shown if there is any.
fn best_frame(mut results: Vec<&LatestResult>) -> Option<Arc<Captured>> {
    results.retain(|result| result.pixels.is_some());
    let newest = results.iter().map(|result| result.stamp.at).max()?;
    results.retain(|result| newest - result.stamp.at < ABOUT_AS_NEW);
    results.iter().max_by_key(|result| (result.findings.detections().len(), result.stamp.number))?.pixels.clone()
}
