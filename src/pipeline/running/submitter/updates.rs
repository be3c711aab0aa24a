//! What cameras, engines, interpreters, commands and reloads can tell the dispatcher.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use super::{Configuration, Submitter};
use crate::camera::Captured;
use crate::pipeline::dispatch::{Grant, ModelPlan, ModelSnapshot, Notice, ResultReview, TurnEnd};
use crate::pipeline::running::control::Command;
use crate::schedule::{CameraId, EngineId, ModelId, Workload};
use crate::util::stop::Stop;

impl Submitter {
    /// A frame is arriving. Returns whether any model would use it, or the newest frame is older than `max_age`.
    pub fn offer_frame(&self, camera: CameraId, max_age: Option<Duration>) -> bool {
        self.update(|state, now| {
            let is_wanted = state.dispatcher.handle_offer(camera, now);
            let newest = state.dispatcher.newest_frame(camera);
            is_wanted || max_age.is_some_and(|max_age| newest.is_none_or(|newest| newest.stamp.at.elapsed() >= max_age))
        })
    }

    /// The frame is ignored once its camera has been stopped. Returns whether the camera's frames wait in a queue.
    pub fn deliver_frame(&self, camera: CameraId, captured: Captured, camera_stop: &Stop) -> bool {
        self.update(|state, now| {
            if !camera_stop.is_requested() {
                state.dispatcher.handle_frame(camera, captured, now);
            }
            state.dispatcher.is_queued(camera)
        })
    }

    pub fn lose_camera(&self, camera: CameraId) {
        self.update(|state, now| state.dispatcher.handle_camera_lost(camera, now));
    }

    pub fn end_file(&self, camera: CameraId) {
        self.update(|state, now| state.dispatcher.handle_file_ended(camera, now));
    }

    /// Frames and crops expire only when the dispatcher is told the time.
    fn expire_inputs(&self) {
        self.update(|_, _| ());
    }

    /// Returns whether all that the camera's frames lead to has been interpreted.
    pub fn wait_until_drained(&self, camera: CameraId, timeout: Duration) -> bool {
        self.expire_inputs();
        self.wait_until(timeout, |dispatcher| dispatcher.is_drained(camera))
    }

    /// Returns the camera's newest frame, and waits for one if that has expired.
    pub fn wait_for_frame(&self, camera: CameraId, timeout: Duration) -> Option<Arc<Captured>> {
        self.expire_inputs();
        self.wait_until(timeout, |dispatcher| dispatcher.newest_frame(camera).is_some());
        self.state.lock().dispatcher.newest_frame(camera).cloned()
    }

    /// Returns the engine's turns. They end when the engine has been retired, or on a stop.
    pub fn add_engine(&self, engine: EngineId) -> Receiver<Grant<Configuration>> {
        let (sender, grants) = sync_channel(1);
        self.state.lock().engines.insert(engine, sender);
        grants
    }

    pub fn end_turn(&self, turn_end: TurnEnd) {
        self.update(|state, now| {
            if let Some(camera) = turn_end.task.input.camera() {
                state.last_turn_ends.insert(camera, now);
            }
            state.dispatcher.handle_turn_end(turn_end, now);
        });
    }

    /// Returns the channel that `next_notice` waits on.
    pub fn add_interpreter(&self, model: ModelId) -> Receiver<()> {
        let (sender, wakes) = sync_channel(1);
        self.state.lock().interpreters.insert(model, sender);
        wakes
    }

    /// Waits for the model's next notice. Returns `None` once the model has been retired.
    pub fn next_notice(&self, model: ModelId, wakes: &Receiver<()>) -> Option<Notice<Configuration>> {
        loop {
            let notice = self.state.lock().dispatcher.poll_notice(model);
            // Asking for a notice shows that the last one has been dealt with, which a recording may be waiting for.
            self.changed.notify_all();
            match notice {
                Some(Notice::Retire) => {
                    self.state.lock().interpreters.remove(&model);
                    return None;
                }
                Some(notice) => return Some(notice),
                None => wakes.recv().ok()?,
            }
        }
    }

    pub fn review_result(&self, model: ModelId, review: ResultReview) {
        self.update(|state, now| state.dispatcher.handle_review(model, review, now));
    }

    pub fn confirm_configuration(&self, model: ModelId) {
        self.update(|state, _| state.dispatcher.handle_reconfigured(model));
    }

    /// This follows `stop`. Each interpreter works through the notices that it has, and then ends.
    pub fn retire_interpreters(&self) {
        self.update(|state, _| state.dispatcher.handle_close());
    }

    /// Returns the model's settings after the command, or `None` if the model has gone.
    pub fn run_command(&self, model: ModelId, command: Command) -> Option<ModelSnapshot> {
        self.update(|state, now| {
            if let Some(fps) = command.fps {
                state.dispatcher.handle_rate(model, fps, now);
            }
            if let Some(threshold) = command.threshold {
                state.dispatcher.handle_threshold(model, threshold, now);
            }
            if let Some(is_enabled) = command.enabled {
                state.dispatcher.handle_enabled(model, is_enabled, now);
            }
            state.dispatcher.model(model)
        })
    }

    /// Those of `stopped_cameras` that the workload still has will start again with other settings.
    pub fn apply(
        &self,
        plans: Vec<ModelPlan<Configuration>>,
        workload: &Workload,
        stopped_cameras: impl Iterator<Item = CameraId>,
    ) {
        self.update(|state, now| {
            state.dispatcher.apply(plans, workload, now);
            state.last_turn_ends.retain(|camera, _| workload.cameras.contains_key(camera));
            for camera in stopped_cameras {
                if let Some(stated) = workload.cameras.get(&camera) {
                    state.dispatcher.handle_camera_replaced(camera, stated.clone(), now);
                }
            }
        });
    }
}
