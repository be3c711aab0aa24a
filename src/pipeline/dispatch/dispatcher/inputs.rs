//! Frames, crops and clients' requests while they wait for a turn. Each input is a bounded queue, whose
//! entries expire.

use std::sync::Arc;

use super::Dispatcher;
use crate::camera::Captured;
use crate::pipeline::dispatch::job::ResultId;
use crate::pipeline::dispatch::notice::{CascadeBoxes, Notice};
use crate::pipeline::dispatch::requests::{ClientAnswer, ClientRequest, RequestId, Unserved};
use crate::schedule::{Camera, CameraId, ModelId, Seconds, TaskInput};

/// Crops wait at least this long.
const MIN_CROP_LIFETIME: Seconds = 2.0;
/// Otherwise they wait for this many of their parent's periods, by when its next result is overdue.
const CROP_LIFETIME_IN_PERIODS: f64 = 1.5;

impl<C: Clone> Dispatcher<C> {
    /// A frame is arriving. Returns whether any model would use it.
    pub fn handle_offer(&mut self, camera: CameraId, now: Seconds) -> bool {
        self.scheduler.handle_offer(camera, now)
    }

    /// Frame numbers must rise.
    pub fn handle_frame(&mut self, camera: CameraId, captured: Captured, now: Seconds) {
        self.scheduler.handle_frame(camera, captured.stamp.number, now);
        self.look_for_change(camera, &captured, now);
        self.frames.entry(camera).or_default().push_back(Arc::new(captured));
        self.release_frames(camera);
    }

    pub fn handle_camera_lost(&mut self, camera: CameraId, now: Seconds) {
        self.scheduler.handle_camera_lost(camera, now);
        self.forget_camera(camera, now);
    }

    /// Every model on the camera is told, since one that is paused or failing may still hold stays there.
    pub fn handle_file_ended(&mut self, camera: CameraId, now: Seconds) {
        self.scheduler.handle_file_ended(camera, now);
        self.forget_camera(camera, now);
        for model in self.models.values_mut().filter(|model| !model.is_removed && model.cameras.contains_key(&camera)) {
            model.order.append(Some(camera), Notice::FileEnded(camera));
        }
    }

    /// The camera has been given other settings, and starts again.
    pub fn handle_camera_replaced(&mut self, camera: CameraId, stated: Camera, now: Seconds) {
        self.scheduler.handle_camera_replaced(camera, stated);
        self.forget_camera(camera, now);
    }

    fn forget_camera(&mut self, camera: CameraId, now: Seconds) {
        self.release_frames(camera);
        for model in self.models.keys().copied().collect::<Vec<_>>() {
            self.interrupt(model, camera, now);
        }
    }

    fn release_frames(&mut self, camera: CameraId) {
        let Some(frames) = self.frames.get_mut(&camera) else { return };
        let oldest_wanted = self.scheduler.oldest_frame(camera).unwrap_or(u64::MAX);
        let unwanted = frames.partition_point(|captured| captured.stamp.number < oldest_wanted);
        self.released.extend(frames.drain(..unwanted));
    }

    /// Returns the frames that are no longer wanted.
    pub fn poll_released(&mut self) -> Vec<Arc<Captured>> {
        std::mem::take(&mut self.released)
    }

    /// Queues the boxes that the model `parent_id` has found for a cascade in `result`.
    pub(super) fn queue_crops(&mut self, parent_id: ModelId, result: ResultId, offer: CascadeBoxes, now: Seconds) {
        let camera = result.camera;
        let Some(parent) = self.models.get(&parent_id) else { return };
        if parent.cameras.get(&camera).is_none_or(|state| result.ticket < state.interrupted_at) {
            return;
        }
        // With nothing left to look at, the cascade's last answer is about something that has gone.
        if offer.boxes.is_empty() && parent.parent.is_none() {
            return self.interrupt(offer.cascade, camera, now);
        }
        let until_overdue =
            self.scheduler.asked_fps_on(parent_id, camera).map_or(0.0, |fps| CROP_LIFETIME_IN_PERIODS / fps);
        let lifetime = until_overdue.max(MIN_CROP_LIFETIME).max(self.scheduler.frame_lifetime(camera));
        if let Some(cascade) = self.models.get_mut(&offer.cascade)
            && cascade.parent == Some(parent_id)
            && cascade.is_enabled
            && let Some(state) = cascade.cameras.get_mut(&camera)
        {
            state.crops.offer(result.frame, offer.boxes, lifetime, now);
            self.scheduler.handle_queue(offer.cascade, TaskInput::Crops(camera), !state.crops.is_empty(), now);
        }
    }

    pub(super) fn expire_crops(&mut self, now: Seconds) {
        for (id, model) in self.models.iter_mut().filter(|(_, model)| model.parent.is_some()) {
            for (camera, state) in model.cameras.iter_mut().filter(|(_, state)| state.crops.has_expired(now)) {
                state.crops.clear();
                self.scheduler.handle_queue(*id, TaskInput::Crops(*camera), false, now);
            }
        }
    }

    /// The caller bounds the number of requests. Each one that is not withdrawn gets exactly one answer.
    pub fn handle_request(&mut self, model: ModelId, request: ClientRequest, now: Seconds) {
        match self.models.get_mut(&model) {
            Some(state) => state.requests.push(request),
            None => self.answers.push((request.id, Err(Unserved::Withdrawn))),
        }
        self.review_requests(model, now);
    }

    /// The request's client has gone. A request that has begun is finished all the same.
    pub fn handle_withdrawal(&mut self, model: ModelId, id: RequestId, now: Seconds) {
        if let Some(state) = self.models.get_mut(&model) {
            state.requests.remove_where(|request| request.id == id);
        }
        self.review_requests(model, now);
    }

    pub fn poll_answers(&mut self) -> Vec<(RequestId, ClientAnswer<C>)> {
        std::mem::take(&mut self.answers)
    }

    /// Answers the requests that cannot run, and tells the scheduler whether any are left.
    pub(super) fn review_requests(&mut self, id: ModelId, now: Seconds) {
        let Some(model) = self.models.get_mut(&id) else { return };
        let is_served = self.tasks.keys().any(|task| task.model == id && task.is_for_clients());
        let obstacle = match model.failures.values().next() {
            _ if self.is_stopped => Some(Unserved::Stopping),
            _ if !is_served => Some(Unserved::Withdrawn),
            _ if !model.is_enabled => Some(Unserved::Paused),
            Some(failure) if !model.may_run() => Some(Unserved::Failing(failure.reason.clone())),
            _ => None,
        };
        let refused = model.requests.remove_where(|request| obstacle.is_some() || request.expires_at <= now);
        let cause = obstacle.unwrap_or(Unserved::Expired);
        self.answers.extend(refused.into_iter().map(|request| (request, Err(cause.clone()))));
        self.scheduler.handle_queue(id, TaskInput::Clients, model.requests.count() > 0, now);
    }

    pub(super) fn expire_requests(&mut self, now: Seconds) {
        let overdue = self.models.iter().filter(|(_, model)| model.requests.first_expiry().is_some_and(|at| at <= now));
        for id in overdue.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.review_requests(id, now);
        }
    }
}
