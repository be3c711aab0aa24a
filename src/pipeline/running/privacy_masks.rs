//! Gives a frame its privacy mask, from the camera's settings of the moment and its `blur` models' results.

use std::time::{Duration, Instant};

use super::shared::{Roster, Shared};
use crate::camera::Stamp;
use crate::pipeline::blur_history::BlurHistory;
use crate::pipeline::loading::DeployedCamera;
use crate::schedule::ModelId;
use crate::vision::{Blur, PrivacyMask};

/// A snapshot waits for the `blur` models until its frame is this old, and is then blurred wholly.
const MAX_SNAPSHOT_AGE: Duration = Duration::from_millis(1500);
/// A recording must give the same pictures on any machine, so only a model that hangs is given up on.
const RECORDING_TIMEOUT: Duration = Duration::from_secs(60);

/// One camera's `blur` models, under one roster.
pub struct BlurModels<'a> {
    shared: &'a Shared,
    roster: &'a Roster,
    camera: &'a DeployedCamera,
    pub ids: Vec<ModelId>,
}

impl<'a> BlurModels<'a> {
    pub fn of(shared: &'a Shared, roster: &'a Roster, camera: &'a DeployedCamera) -> Self {
        let deployment = &roster.deployment;
        let names = &deployment.spec.scene(&camera.settings.name).blur;
        let ids = deployment.models.iter().filter(|model| names.contains(&model.spec.name)).map(|model| model.id);
        Self { shared, roster, camera, ids: ids.collect() }
    }

    fn with_history<T>(&self, model: ModelId, read: impl FnOnce(&BlurHistory) -> T) -> T {
        read(self.roster.models[&model].blur_histories.lock().entry(self.camera.id).or_default())
    }

    pub fn may_soon_cover(&self, frame: Stamp) -> bool {
        self.ids.iter().all(|id| self.with_history(*id, |history| history.may_soon_cover(frame)))
    }

    /// Waits until each of them that works has got as far as that frame.
    pub fn wait_for(&self, frame: Stamp, deadline: Instant) {
        if self.ids.is_empty() {
            return;
        }
        self.shared.submitter.wait_until(deadline.saturating_duration_since(Instant::now()), |dispatcher| {
            let is_awaited = |id: &ModelId| {
                let works = dispatcher.model(*id).is_some_and(|model| model.is_enabled && !model.is_failing);
                works && !self.with_history(*id, |history| history.has_reached(frame))
            };
            dispatcher.is_stopped() || !self.ids.iter().any(is_awaited)
        });
    }

    pub fn mask_for(&self, frame: Stamp) -> PrivacyMask {
        let settings = &self.camera.settings;
        let is_continuous = !settings.on_demand && !settings.source.may_be_still_pictures();
        let blurs = self.ids.iter().map(|id| self.with_history(*id, |history| history.blur_for(frame, is_continuous)));
        PrivacyMask {
            black: self.roster.deployment.spec.scene(&settings.name).privacy.clone(),
            blur: blurs.fold(Blur::default(), Blur::and),
        }
    }
}

/// Returns `None` if a reload has removed the camera, since what is private there is then no longer known.
pub fn mask_for_snapshot(shared: &Shared, camera: &str, frame: Stamp) -> Option<PrivacyMask> {
    let roster = shared.roster();
    let camera = roster.deployment.camera_named(camera)?;
    let models = BlurModels::of(shared, &roster, camera);
    let is_recording = camera.settings.on_demand;
    models.wait_for(frame, if is_recording { Instant::now() + RECORDING_TIMEOUT } else { frame.at + MAX_SNAPSHOT_AGE });
    Some(models.mask_for(frame))
}
