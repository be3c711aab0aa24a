//! Questions about the dispatcher's state. None of them changes it.

use std::sync::Arc;

use super::Dispatcher;
use crate::camera::Captured;
use crate::pipeline::dispatch::model::ModelState;
use crate::schedule::{Account, CameraId, ModelId, Seconds, Turn, Workload};

#[derive(Clone, Debug)]
pub struct ModelSnapshot {
    pub fps: Option<f64>,
    pub threshold: Option<f32>,
    /// This is `threshold`, unless every camera has its own. Then it is the first camera's.
    pub threshold_in_use: Option<f32>,
    pub is_enabled: bool,
    /// None of the model's devices gives results.
    pub is_failing: bool,
    /// This is also set while only some of them fail.
    pub error: Option<String>,
    pub waiting_requests: usize,
}

impl<C> Dispatcher<C> {
    pub fn model(&self, id: ModelId) -> Option<ModelSnapshot> {
        let model = self.models.get(&id).filter(|model| !model.is_removed)?;
        let has_own_threshold = |camera: &CameraId| model.cameras[camera].attention.plan.threshold.is_some();
        Some(ModelSnapshot {
            fps: self.scheduler.asked_fps(id),
            threshold: model.threshold,
            threshold_in_use: model.threshold_on(model.cameras.keys().copied().min_by_key(has_own_threshold)),
            is_enabled: model.is_enabled,
            is_failing: model.is_enabled && model.is_failing(),
            error: model.failures.values().next().map(|failure| failure.reason.clone()),
            waiting_requests: model.requests.count(),
        })
    }

    pub fn accounts(&self) -> Vec<Account> {
        self.scheduler.accounts()
    }

    /// Returns every task, with the rate that it asks for and the costs that it has now.
    pub fn workload(&self) -> Workload {
        let mut workload = self.scheduler.workload();
        for task in workload.tasks.iter_mut().filter(|task| !task.id.is_for_clients()) {
            let measured = self.models.get(&task.id.model).and_then(|model| model.interpretation_time);
            task.interpretation = measured.unwrap_or(task.interpretation);
        }
        workload
    }

    /// Returns the workload without the tasks that are paused, or whose camera is lost.
    pub fn active_workload(&self) -> Workload {
        let mut workload = self.workload();
        workload.tasks.retain(|task| !self.scheduler.is_idle(task.id));
        workload
    }

    /// Each turn comes with the time at which it was granted.
    pub fn turns_in_progress(&self) -> impl Iterator<Item = (Turn, Seconds)> {
        self.jobs.values().filter_map(|job| job.turn)
    }

    /// Returns whether the last `apply` has reached every interpreter.
    pub fn is_settled(&self) -> bool {
        self.models.values().all(|model| model.unapplied_configurations == 0 && !model.is_removed)
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// Returns whether a recording can give its next frame without anything being lost.
    pub fn is_ready_for_next_frame(&self, camera: CameraId) -> bool {
        let mut models = self.models.values().filter(|model| model.cameras.contains_key(&camera));
        // A frame's crops replace those of the frame before, so with a cascade one frame is done at a time.
        let has_cascade = models.clone().any(|model| model.parent.is_some());
        let has_room = if has_cascade { self.is_drained(camera) } else { models.all(|model| !model.order.is_full()) };
        self.scheduler.is_taken(camera) && has_room
    }

    /// Returns whether all that the camera's frames lead to has been interpreted: results, their crops, and the
    /// ends of tracks. It does not wait for a model whose engine has failed.
    pub fn is_drained(&self, camera: CameraId) -> bool {
        let is_busy = |model: &ModelState<C>| {
            model.interpreting == Some(camera)
                || model.order.unread().any(|notice| notice.camera() == Some(camera))
                || model.may_run() && model.cameras.get(&camera).is_some_and(|state| !state.crops.is_empty())
        };
        let has_job = self.jobs.keys().any(|task| task.input.camera() == Some(camera));
        !(has_job || self.scheduler.has_frame_to_take(camera) || self.models.values().any(is_busy))
    }

    /// Unlike `is_drained`, this also waits for a model whose engine has failed to be tried again.
    pub fn is_finished_with(&self, camera: CameraId) -> bool {
        let is_in_backoff =
            |model: &ModelState<C>| model.is_enabled && !model.may_run() && model.cameras.contains_key(&camera);
        self.is_drained(camera) && !self.models.values().any(is_in_backoff)
    }

    /// Returns whether any model that takes the camera's frames is switched on.
    pub fn has_enabled_model(&self, camera: CameraId) -> bool {
        self.models
            .values()
            .any(|model| model.parent.is_none() && model.cameras.contains_key(&camera) && model.is_enabled)
    }

    /// Returns whether the camera's frames may wait for longer than it can spare its own buffers.
    pub fn is_queued(&self, camera: CameraId) -> bool {
        self.scheduler.is_queued(camera)
    }

    /// Returns `None` if the camera's newest frame has expired.
    pub fn newest_frame(&self, camera: CameraId) -> Option<&Arc<Captured>> {
        self.scheduler.oldest_frame(camera).and(self.frames.get(&camera)?.back())
    }
}
