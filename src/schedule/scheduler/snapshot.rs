//! Questions about the scheduler's state. None of them changes it.

use super::Scheduler;
use crate::schedule::governor::RateChange;
use crate::schedule::ids::{CameraId, ModelId, TaskId};
use crate::schedule::shortfall::Account;
use crate::schedule::state::{Hold, TaskState};
use crate::schedule::workload::{CAPACITY, Camera, Seconds, Task, Workload};

impl Scheduler {
    /// What is scheduled now, with the costs and the cameras' rates as they were last seen.
    pub fn workload(&self) -> Workload {
        let task = |state: &TaskState| Task {
            slices: state.costs.iter().map(|cost| cost.expected).collect(),
            ..state.task.clone()
        };
        let cameras = self.cameras.iter();
        Workload {
            policy: self.policy,
            tasks: self.tasks.iter().filter(|state| !state.is_removed).map(task).collect(),
            cameras: cameras
                .map(|(id, arrivals)| (*id, Camera { fps: arrivals.planned_fps(), ..arrivals.stated.clone() }))
                .collect(),
        }
    }

    /// Whether the task takes no time for now, as it is paused or its camera is lost.
    pub fn is_idle(&self, id: TaskId) -> bool {
        let state = self.task_index(id).map(|index| &self.tasks[index]);
        state.is_none_or(|state| state.is_paused || self.is_camera_lost(state))
    }

    /// What the model asks for on each camera that has no rate of its own. If all have one, this is the first one's.
    pub fn asked_fps(&self, model: ModelId) -> Option<f64> {
        let tasks = self.tasks.iter().filter(|state| state.task.id.model == model && !state.is_removed);
        let on_cameras = tasks.filter(|state| !state.task.id.is_for_clients());
        self.asked_fps_of(on_cameras.min_by_key(|state| state.task.has_own_fps)?.task.id)
    }

    /// What the model asks for on that camera.
    pub fn asked_fps_on(&self, model: ModelId, camera: CameraId) -> Option<f64> {
        let mut ids = self.tasks.iter().map(|state| state.task.id);
        self.asked_fps_of(ids.find(|id| id.model == model && id.input.camera() == Some(camera))?)
    }

    /// What the task and its copies ask for together.
    pub fn asked_fps_of(&self, id: TaskId) -> Option<f64> {
        let state = self.tasks.iter().find(|state| state.task.id.is_copy_of(id) && !state.is_removed)?;
        state.task.fps.map(|fps| (fps * state.copies as f64 * 1e9).round() / 1e9)
    }

    /// Returns whether a result of that task has begun, and has not ended.
    pub fn has_job(&self, id: TaskId) -> bool {
        self.task_index(id).is_some_and(|index| self.tasks[index].job.is_some())
    }

    /// What the changed task and its copies get together.
    pub fn fps_with_copies_after(&self, change: &RateChange) -> f64 {
        let fps_of = |state: &TaskState| match state.task.id == change.task {
            true if change.fps < change.asked_fps => Some(change.fps),
            true => state.task.fps,
            false => state.granted_fps(),
        };
        self.tasks.iter().filter(|state| state.task.id.is_copy_of(change.task)).filter_map(fps_of).sum()
    }

    /// How each model stands on each of its cameras.
    pub fn accounts(&self) -> Vec<Account> {
        let mut accounts: Vec<Option<Account>> = vec![None; self.feeds.len()];
        let loads: Vec<(usize, f64)> =
            self.devices.keys().map(|device| (*device, self.load_of(*device, |cost| cost.expected))).collect();
        for state in self.tasks.iter().filter(|state| !state.is_removed) {
            let camera = self.camera_of(state);
            let feed = &self.feeds[state.feed];
            let source_of_frames = if feed.input.is_queue() { None } else { camera };
            let target_fps = self.asked_fps_of(state.task.id);
            let account = accounts[state.feed].get_or_insert_with(|| Account {
                model: feed.model,
                input: feed.input,
                target_fps,
                max_fps: state.task.max_fps,
                busy: self.lent_interval(state).and(feed.lending.busy),
                ticking_fps: 0.0,
                camera_fps: target_fps.and_then(|fps| source_of_frames?.fps_if_below(fps)),
                counts: feed.counts,
                cost: state.cost(|cost| cost.expected),
                is_owed: false,
                has_supply: state.job.is_some() || self.has_input(state),
                is_camera_lost: source_of_frames.is_some_and(|camera| camera.is_lost),
                is_paced_by_camera: source_of_frames.is_some() && !state.is_on_recording,
                is_held: state.hold == Hold::AllResults,
                is_overloaded: false,
                is_beside_build: false,
            });
            if !state.is_paused {
                account.ticking_fps += state.granted_fps().unwrap_or(0.0);
            }
            account.is_owed |= !state.is_paused
                && !state.is_on_recording
                && camera.is_none_or(|camera| camera.has_started() && !camera.has_ended);
            account.is_overloaded |=
                loads.iter().any(|(device, load)| *device == state.task.id.device && *load > CAPACITY);
        }
        accounts.into_iter().flatten().collect()
    }

    pub fn is_recording(&self, camera: CameraId) -> bool {
        self.camera_index(camera).is_some_and(|index| self.cameras[index].1.stated.on_demand)
    }

    /// Returns how long a frame of that camera shows the present.
    pub fn frame_lifetime(&self, camera: CameraId) -> Seconds {
        self.camera_index(camera).map_or(0.0, |index| self.cameras[index].1.lifetime())
    }
}
