//! Frames and crops. Each input is one bounded queue, whose entries expire.

use std::sync::Arc;

use super::Dispatcher;
use crate::camera::Captured;
use crate::pipeline::dispatch::crops::Crop;
use crate::pipeline::dispatch::model::ModelState;
use crate::pipeline::dispatch::notices::Receipt;
use crate::schedule::{Camera, CameraId, ModelId, Seconds};

/// Crops wait at least this long, and otherwise until their parent's next result is overdue.
const CROP_LIFETIME: Seconds = 2.0;
const PARENT_PERIODS: f64 = 1.5;

impl<C: Clone> Dispatcher<C> {
    /// A frame is arriving. Returns whether any model would use it.
    pub fn handle_offer(&mut self, camera: CameraId, now: Seconds) -> bool {
        self.scheduler.handle_offer(camera, now)
    }

    /// Frame numbers must rise.
    pub fn handle_frame(&mut self, camera: CameraId, captured: Captured, now: Seconds) {
        self.scheduler.handle_frame(camera, captured.stamp.number, now);
        self.frames.entry(camera).or_default().push_back(Arc::new(captured));
        self.release_frames(camera);
    }

    pub fn handle_camera_lost(&mut self, camera: CameraId, now: Seconds) {
        self.scheduler.handle_camera_lost(camera, now);
        self.forget_camera(camera, now);
    }

    /// The camera has been given other settings, and starts again.
    pub fn handle_camera_replaced(&mut self, camera: CameraId, stated: Camera, now: Seconds) {
        self.scheduler.handle_camera_replaced(camera, stated);
        self.forget_camera(camera, now);
    }

    fn forget_camera(&mut self, camera: CameraId, now: Seconds) {
        self.release_frames(camera);
        for model in self.models.keys().copied().collect::<Vec<_>>() {
            self.blind(model, camera, now);
        }
    }

    fn release_frames(&mut self, camera: CameraId) {
        let Some(frames) = self.frames.get_mut(&camera) else { return };
        let oldest = self.scheduler.oldest_frame(camera).unwrap_or(u64::MAX);
        let count = frames.partition_point(|captured| captured.stamp.number < oldest);
        self.released.extend(frames.drain(..count));
    }

    /// The frames that are no longer wanted.
    pub fn poll_released(&mut self) -> Vec<Arc<Captured>> {
        std::mem::take(&mut self.released)
    }

    /// What `parent` has found for a cascade in its result `receipt`.
    pub(super) fn offer_crops(
        &mut self,
        parent: ModelId,
        receipt: Receipt,
        cascade: ModelId,
        crops: Vec<Crop>,
        now: Seconds,
    ) {
        let (camera, Some(finder)) = (receipt.camera, self.models.get(&parent)) else { return };
        if finder.sights.get(&camera).is_none_or(|sight| receipt.ticket < sight.seeing_from) {
            return;
        }
        // With nothing to look at, what the cascade said last is of something that has gone.
        if crops.is_empty() && finder.parent.is_none() {
            return self.blind(cascade, camera, now);
        }
        let until_overdue = self.scheduler.asked_fps(parent).map_or(0.0, |fps| PARENT_PERIODS / fps);
        let lifetime = until_overdue.max(CROP_LIFETIME).max(self.scheduler.frame_lifetime(camera));
        let taker = self.models.get_mut(&cascade).filter(|model| model.parent == Some(parent) && model.is_enabled);
        if let Some(sight) = taker.and_then(|model| model.sights.get_mut(&camera)) {
            sight.crops.offer(receipt.frame, crops, lifetime, now);
            self.scheduler.handle_queue(cascade, camera, !sight.crops.is_empty(), now);
        }
    }

    pub(super) fn expire_crops(&mut self, now: Seconds) {
        for (id, model) in self.models.iter_mut().filter(|(_, model)| model.parent.is_some()) {
            for (camera, sight) in model.sights.iter_mut().filter(|(_, sight)| sight.crops.has_expired(now)) {
                sight.crops.clear();
                self.scheduler.handle_queue(*id, *camera, false, now);
            }
        }
    }

    /// For a file on demand: whether every model has taken its newest frame, and none would have to
    /// give up on a slow copy's result if one more came.
    pub fn is_taken(&self, camera: CameraId) -> bool {
        let mut watchers = self.models.values().filter(|it| it.parent.is_none() && it.sights.contains_key(&camera));
        self.is_stopped || self.scheduler.is_taken(camera) && watchers.all(|model| !model.order.is_full())
    }

    /// Whether all that its frames lead to has been published: results, their crops, and the ends of tracks.
    pub fn is_drained(&self, camera: CameraId) -> bool {
        let is_busy = |model: &ModelState<C>| {
            model.interpreting == Some(camera)
                || model.order.untold().any(|notice| notice.camera() == Some(camera))
                || model.sights.get(&camera).is_some_and(|sight| !sight.crops.is_empty())
        };
        let has_job = self.jobs.values().any(|job| job.receipt.camera == camera);
        self.is_stopped || !(has_job || self.scheduler.has_frame_to_take(camera) || self.models.values().any(is_busy))
    }

    /// Whether the camera's frames may wait for longer than it can spare its own buffers.
    pub fn is_queued(&self, camera: CameraId) -> bool {
        self.scheduler.is_queued(camera)
    }

    /// `None` if the camera's newest frame has expired.
    pub fn newest_frame(&self, camera: CameraId) -> Option<&Arc<Captured>> {
        self.scheduler.oldest_frame(camera).and(self.frames.get(&camera)?.back())
    }
}
