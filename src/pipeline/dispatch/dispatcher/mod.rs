//! The dispatcher's state, and the changes to what it runs.

mod busy;
mod inputs;
mod interpreters;
mod long_jobs;
mod snapshot;
mod turns;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use snapshot::ModelSnapshot;

use super::attention::{Attention, CameraPlan};
use super::job::{Job, Recipient};
use super::model::{FailedPart, ModelState};
use super::notice::Notice;
use super::requests::{ClientAnswer, RequestId};
use crate::camera::Captured;
use crate::schedule::{CameraId, EngineId, ModelId, Policy, Scheduler, Seconds, TaskId, TaskInput, Workload};

/// Tell it what has happened with `apply` and `handle_*`. Then call each `poll_*` until it has nothing,
/// and again no later than `poll_wake` says.
pub struct Dispatcher<C> {
    /// The scheduler has the only copy of each rate.
    scheduler: Scheduler,
    /// The engine that runs each task.
    tasks: BTreeMap<TaskId, EngineId>,
    models: BTreeMap<ModelId, ModelState<C>>,
    /// The frames that the scheduler may still choose, the oldest first.
    frames: BTreeMap<CameraId, VecDeque<Arc<Captured>>>,
    jobs: BTreeMap<TaskId, Job<C>>,
    answers: Vec<(RequestId, ClientAnswer<C>)>,
    /// These engines have no task any more, and go when their last job has ended.
    retiring: BTreeSet<EngineId>,
    /// Dropping a frame gives its buffer back to the camera, which can take time and so is left to the caller.
    released: Vec<Arc<Captured>>,
    is_stopped: bool,
}

/// What the dispatcher needs to know of a model besides its tasks.
pub struct ModelPlan<C> {
    pub id: ModelId,
    pub parent: Option<ModelId>,
    pub threshold: Option<f32>,
    pub cameras: BTreeMap<CameraId, CameraPlan>,
    pub is_enabled: bool,
    /// Its outputs are decoded just as they were under the plan before.
    pub has_same_decoder: bool,
    pub configuration: C,
}

impl<C: Clone> Dispatcher<C> {
    pub fn new(policy: Policy) -> Self {
        Self {
            scheduler: Scheduler::new(&Workload::empty(policy)),
            tasks: BTreeMap::new(),
            models: BTreeMap::new(),
            frames: BTreeMap::new(),
            jobs: BTreeMap::new(),
            answers: Vec::new(),
            retiring: BTreeSet::new(),
            released: Vec::new(),
            is_stopped: false,
        }
    }

    /// Goes on with these models and that workload. Each model changes between two of its results.
    pub fn apply(&mut self, plans: Vec<ModelPlan<C>>, workload: &Workload, now: Seconds) {
        self.scheduler.apply(workload, now);
        let new_tasks = workload.tasks.iter().map(|task| (task.id, task.engine)).collect();
        let old_tasks = std::mem::replace(&mut self.tasks, new_tasks);
        for (task, engine) in &old_tasks {
            if !self.tasks.values().any(|kept| kept == engine) {
                self.retiring.insert(*engine);
            }
            if workload.task(*task).is_none() {
                self.remove_task(*task, workload, now);
            }
        }
        for plan in &plans {
            if self.models.get(&plan.id).is_some_and(|model| model.parent != plan.parent) {
                self.interrupt_all(plan.id, now);
            }
        }
        let unused = self.frames.extract_if(.., |camera, _| !workload.cameras.contains_key(camera));
        self.released.extend(unused.flat_map(|(_, frames)| frames));

        for (id, model) in &mut self.models {
            if !model.is_removed && plans.iter().all(|plan| plan.id != *id) {
                model.is_removed = true;
                model.order.append(None, Notice::Removed);
                model.order.append(None, Notice::Retire);
            }
        }
        for plan in plans {
            self.apply_to_model(plan, &old_tasks, now);
        }
    }

    fn remove_task(&mut self, task: TaskId, workload: &Workload, now: Seconds) {
        // A job that is in a turn is abandoned when that turn ends.
        if self.jobs.get(&task).is_some_and(|job| job.turn.is_none()) {
            self.abandon_job(task);
        }
        let has_other_copy = workload.copies(task).next().is_some();
        match task.input.camera() {
            None => self.review_requests(task.model, now),
            Some(camera) if !has_other_copy => self.interrupt(task.model, camera, now),
            Some(_) => {}
        }
    }

    fn apply_to_model(&mut self, mut plan: ModelPlan<C>, old_tasks: &BTreeMap<TaskId, EngineId>, now: Seconds) {
        let going_on = self.clear_way_for(&plan);
        let model = self.models.entry(plan.id).or_insert_with(|| ModelState::new(plan.configuration.clone()));
        model.configuration = plan.configuration.clone();
        model.order.append(None, Notice::Reconfigure(plan.configuration));
        for task in going_on {
            if let Some(Recipient::Interpreter { id, .. }) = self.jobs.get_mut(&task).map(|job| &mut job.recipient) {
                model.order.settle(id.ticket, None);
                id.ticket = model.order.take_ticket(Some(id.camera));
            }
        }
        model.unapplied_configurations += 1;
        model.parent = plan.parent;
        model.threshold = plan.threshold;

        let tasks: Vec<TaskId> = self.tasks.keys().copied().filter(|task| task.model == plan.id).collect();
        let devices: BTreeSet<usize> = tasks.iter().map(|task| task.device).collect();
        model.devices = devices.iter().copied().collect();
        model.failures.retain(|part, _| !matches!(part, FailedPart::Engine(device) if !devices.contains(device)));

        let cameras: BTreeSet<CameraId> = tasks.iter().filter_map(|task| task.input.camera()).collect();
        model.cameras.retain(|camera, _| cameras.contains(camera));
        for camera in &cameras {
            model.cameras.entry(*camera).or_default().attention =
                Attention::new(plan.cameras.remove(camera).unwrap_or_default());
        }
        // Only a camera's result ends a failure, so a model that has lost its last camera would keep one for ever.
        if cameras.is_empty() && !model.failures.is_empty() {
            model.failures.clear();
            model.notify(Notice::WorksAgain);
        }
        // A new engine or new settings for the decoder may well be the remedy, so they are tried at once.
        let replaced = tasks.iter().filter(|task| old_tasks.get(task).is_some_and(|old| self.retiring.contains(old)));
        for part in replaced.map(|task| FailedPart::Engine(task.device)).chain([FailedPart::Decoder]) {
            model.failures.entry(part).and_modify(|failure| failure.retry_at = None);
        }
        self.forget_pictures(plan.id, now);
        self.handle_enabled(plan.id, plan.is_enabled, now);
    }

    /// The model asks for another rate from now on, on each camera that has none of its own.
    pub fn handle_rate(&mut self, model: ModelId, fps: Option<f64>, now: Seconds) {
        if self.scheduler.asked_fps(model) != fps {
            self.scheduler.handle_rate(model, fps, now);
        }
    }

    /// The threshold holds for the jobs that begin from now on, on each camera that has none of its own.
    pub fn handle_threshold(&mut self, model: ModelId, threshold: f32, now: Seconds) {
        self.models.entry(model).and_modify(|model| model.threshold = Some(threshold));
        self.forget_pictures(model, now);
    }

    pub fn handle_enabled(&mut self, id: ModelId, is_enabled: bool, now: Seconds) {
        self.models.entry(id).and_modify(|model| model.is_enabled = is_enabled);
        self.update_pauses(id, now);
        if !is_enabled {
            self.interrupt_all(id, now);
        }
    }

    /// No turn is granted from now on.
    pub fn handle_stop(&mut self) {
        self.is_stopped = true;
    }

    /// Follows a stop. It gives up the jobs that are still under way, and retires every interpreter.
    pub fn handle_close(&mut self) {
        for task in self.jobs.keys().copied().collect::<Vec<_>>() {
            self.abandon_job(task);
        }
        for model in self.models.values_mut().filter(|model| !model.is_removed) {
            model.order.append(None, Notice::Retire);
        }
    }

    fn update_pauses(&mut self, id: ModelId, now: Seconds) {
        let Some(model) = self.models.get(&id) else { return };
        for task in self.tasks.keys().filter(|task| task.model == id) {
            self.scheduler.handle_pause(*task, !model.may_run_on(task.device), now);
        }
        self.scheduler.handle_hold(id, model.hold());
        self.review_requests(id, now);
    }

    fn interrupt_all(&mut self, id: ModelId, now: Seconds) {
        let Some(model) = self.models.get(&id) else { return };
        for camera in model.cameras.keys().copied().collect::<Vec<_>>() {
            self.interrupt(id, camera, now);
        }
    }

    /// This is the one place where a model stops seeing through a camera. Its interpreter is told after the
    /// jobs that are under way, and so are those of the cascades that follow its tracks.
    fn interrupt(&mut self, id: ModelId, camera: CameraId, now: Seconds) {
        let Some(model) = self.models.get_mut(&id) else { return };
        if let Some(state) = model.cameras.get_mut(&camera) {
            state.crops.clear();
            if state.is_seeing {
                state.is_seeing = false;
                state.interrupted_at = model.order.append(Some(camera), Notice::Interrupted(camera));
            }
        }
        self.scheduler.handle_queue(id, TaskInput::Crops(camera), false, now);
        self.update_attention(id, camera, now, Attention::forget);
        let cascades = self.models.iter().filter(|(_, other)| other.parent == Some(id) && !other.is_removed);
        for cascade in cascades.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.interrupt(cascade, camera, now);
        }
    }
}
