//! What a camera sees, for someone who is watching. No pixels are kept while nobody is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::boards::LatestResult;
use super::shared::Shared;
use crate::camera::Captured;
use crate::pipeline::loading::DeployedModel;
use crate::schedule::CameraId;
use crate::vision::{Findings, Point, Tiling};

/// The first view may have to wait this long. A camera whose models are slow or paused converts a frame only once
/// somebody asks, and a model keeps its frames only from then on.
const FRAME_TIMEOUT: Duration = Duration::from_secs(1);
/// Of frames that are this close in time, the one with the most boxes is shown, so that the view
/// does not flicker between models.
const ABOUT_AS_NEW: Duration = Duration::from_millis(500);

pub struct View {
    pub captured: Arc<Captured>,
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
        if !was_watched {
            let lacks_pixels = |latest: LatestResult| has_boxes(&latest) && latest.pixels.is_none();
            shared
                .submitter
                .wait_until(FRAME_TIMEOUT, |_| !models.iter().filter_map(|model| latest_of(model)).any(lacks_pixels));
        }
        let mut results: Vec<_> =
            models.iter().filter_map(|model| Some((model.spec.name.clone(), latest_of(model)?))).collect();

        let wanted = results.iter().filter(|(name, _)| wanted_model.is_none_or(|wanted| wanted == name));
        let captured =
            best_frame(wanted.map(|(_, latest)| latest).collect()).unwrap_or_else(|| Arc::new(newest.detached()));
        results.retain(|(_, latest)| !has_boxes(latest) || latest.stamp.number == captured.stamp.number);
        let camera_name = &roster.deployment.camera(camera)?.settings.name;
        let tilings = models.iter().filter_map(|model| tiling_of(model, camera_name, captured.stamp.size)).collect();
        models.retain(|model| finds_boxes(model));
        Some(Self {
            captured,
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
