//! The dispatcher's state, and the changes to what it runs.

mod clients;
mod inputs;
mod reading;
mod turns;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use reading::ModelReading;
pub use turns::Interpreted;

use super::crops::Crop;
use super::model::ModelState;
use super::notices::{Notice, Receipt};
use super::requests::{Answer, ClientJob, RequestId, Unserved};
use crate::camera::{Captured, Stamp};
use crate::schedule::{CameraId, EngineId, ModelId, Policy, Scheduler, Seconds, TaskId, Turn, Workload};

/// Tell it what happened with `apply` and `handle_*`. Then call each `poll_*` until it has nothing,
/// and again no later than `poll_wake` says.
pub struct Dispatcher<C> {
    /// It has the only copy of each rate.
    scheduler: Scheduler,
    /// Each task's engine.
    tasks: BTreeMap<TaskId, EngineId>,
    models: BTreeMap<ModelId, ModelState<C>>,
    /// The frames that the scheduler may still choose, the oldest first.
    frames: BTreeMap<CameraId, VecDeque<Arc<Captured>>>,
    jobs: BTreeMap<TaskId, Job>,
    client_jobs: BTreeMap<TaskId, ClientJob<C>>,
    answers: Vec<(RequestId, Answer<C>)>,
    /// They run no task any more, and go when their last result has ended.
    retiring: BTreeSet<EngineId>,
    /// Dropping a frame gives it back to its camera, which is left to the caller.
    released: Vec<Arc<Captured>>,
    is_stopped: bool,
}

/// A result between its first slice and its last.
struct Job {
    receipt: Receipt,
    engine: EngineId,
    stamp: Stamp,
    /// Until the first slice has ended.
    captured: Option<Arc<Captured>>,
    crop: Option<Crop>,
    threshold: Option<f32>,
    device_time: Seconds,
    /// The turn in progress, and when it was granted.
    turn: Option<(Turn, Seconds)>,
}

/// What the dispatcher needs to know of a model besides its tasks.
pub struct ModelPlan<C> {
    pub id: ModelId,
    pub parent: Option<ModelId>,
    pub threshold: Option<f32>,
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
            client_jobs: BTreeMap::new(),
            answers: Vec::new(),
            retiring: BTreeSet::new(),
            released: Vec::new(),
            is_stopped: false,
        }
    }

    /// Goes on with these models and that workload. Each model changes between two of its results.
    pub fn apply(&mut self, plans: Vec<ModelPlan<C>>, workload: &Workload, now: Seconds) {
        self.scheduler.apply(workload, now);
        let before = std::mem::replace(&mut self.tasks, workload.tasks.iter().map(|it| (it.id, it.engine)).collect());
        self.retiring
            .extend(before.values().filter(|engine| workload.tasks.iter().all(|task| task.engine != **engine)));
        for task in before.keys().filter(|task| workload.task(**task).is_none()) {
            if self.jobs.get(task).is_some_and(|job| job.turn.is_none()) {
                self.abandon(*task);
            }
            if self.client_jobs.get(task).is_some_and(|job| job.turn.is_none()) {
                self.abandon_request(*task, Unserved::Withdrawn);
            }
            if task.is_for_clients() {
                self.review_requests(task.model, now);
            } else if workload.copies(*task).next().is_none() {
                self.blind(task.model, task.camera, now);
            }
        }
        for plan in &plans {
            if self.models.get(&plan.id).is_some_and(|model| model.parent != plan.parent) {
                self.blind_on_every_camera(plan.id, now);
            }
        }
        let gone = self.frames.extract_if(.., |camera, _| !workload.cameras.contains_key(camera));
        self.released.extend(gone.flat_map(|(_, frames)| frames));

        for (id, model) in &mut self.models {
            if !model.is_removed && plans.iter().all(|plan| plan.id != *id) {
                model.is_removed = true;
                model.order.append(Notice::Retire);
            }
        }
        for plan in plans {
            let is_replaced = |task: &TaskId| before.get(task).is_some_and(|engine| self.retiring.contains(engine));
            let tasks: Vec<TaskId> = self.tasks.keys().copied().filter(|task| task.model == plan.id).collect();
            let replaced_devices: Vec<usize> =
                tasks.iter().filter(|task| is_replaced(task)).map(|it| it.device).collect();
            self.apply_to_model(plan, &tasks, &replaced_devices, now);
        }
    }

    fn apply_to_model(&mut self, plan: ModelPlan<C>, tasks: &[TaskId], replaced_devices: &[usize], now: Seconds) {
        let ModelPlan { id, parent, threshold, configuration } = plan;
        let model = match self.models.get_mut(&id) {
            Some(model) => {
                model.configuration = configuration.clone();
                model.order.append(Notice::Reconfigure(configuration));
                model.unapplied_configurations += 1;
                model
            }
            None => self.models.entry(id).or_insert(ModelState::new(configuration)),
        };
        (model.parent, model.threshold) = (parent, threshold);
        model.devices = tasks.iter().map(|task| task.device).collect::<BTreeSet<_>>().into_iter().collect();
        model.faults.retain(|device, _| model.devices.contains(device));
        // Only a camera's result ends a fault, and each client is told of its own.
        if tasks.iter().all(|task| task.is_for_clients()) && !std::mem::take(&mut model.faults).is_empty() {
            model.tell(Notice::WorksAgain);
        }
        // A new engine may well be the remedy, so it is tried at once.
        for device in replaced_devices {
            model.faults.entry(*device).and_modify(|fault| fault.rests_until = None);
        }
        model.sights.retain(|camera, _| tasks.iter().any(|task| task.camera == *camera));
        for task in tasks.iter().filter(|task| !task.is_for_clients()) {
            model.sights.entry(task.camera).or_default();
        }
        self.update_pauses(id, now);
    }

    /// The model asks for another rate from now on, on each of its cameras.
    pub fn handle_rate(&mut self, model: ModelId, fps: Option<f64>, now: Seconds) {
        if self.scheduler.asked_fps(model) != fps {
            self.scheduler.handle_rate(model, fps, now);
        }
    }

    /// For the results that begin from now on.
    pub fn handle_threshold(&mut self, model: ModelId, threshold: f32) {
        self.models.entry(model).and_modify(|model| model.threshold = Some(threshold));
    }

    pub fn handle_enabled(&mut self, id: ModelId, is_enabled: bool, now: Seconds) {
        self.models.entry(id).and_modify(|model| model.is_enabled = is_enabled);
        self.update_pauses(id, now);
        if !is_enabled {
            self.blind_on_every_camera(id, now);
        }
    }

    /// No turn is given from now on.
    pub fn handle_stop(&mut self) {
        self.is_stopped = true;
    }

    /// After a stop: gives up the results that are still under way, and retires every interpreter.
    pub fn handle_close(&mut self) {
        for task in self.jobs.keys().copied().collect::<Vec<_>>() {
            self.abandon(task);
        }
        for model in self.models.values_mut().filter(|model| !model.is_removed) {
            model.order.append(Notice::Retire);
        }
    }

    fn update_pauses(&mut self, id: ModelId, now: Seconds) {
        let Some(model) = self.models.get(&id) else { return };
        for task in self.tasks.keys().filter(|task| task.model == id) {
            self.scheduler.handle_pause(*task, !model.may_run_on(task.device), now);
        }
        self.scheduler.handle_hold(id, model.is_backed_up());
        self.review_requests(id, now);
    }

    /// The task's result will not come.
    fn abandon(&mut self, task: TaskId) {
        let Some(job) = self.jobs.remove(&task) else { return };
        self.released.extend(job.captured);
        self.models.entry(task.model).and_modify(|model| model.order.settle(job.receipt.ticket, None));
    }

    fn blind_on_every_camera(&mut self, id: ModelId, now: Seconds) {
        let cameras: Vec<CameraId> = self.models.get(&id).map_or(Vec::new(), |it| it.sights.keys().copied().collect());
        for camera in cameras {
            self.blind(id, camera, now);
        }
    }

    /// The one place where a model stops seeing. Its tracks end behind the results that are under
    /// way, and so do the answers of the cascades that follow those tracks.
    fn blind(&mut self, id: ModelId, camera: CameraId, now: Seconds) {
        let Some(model) = self.models.get_mut(&id) else { return };
        if let Some(sight) = model.sights.get_mut(&camera) {
            sight.crops.clear();
            if std::mem::take(&mut sight.is_seeing) {
                sight.seeing_from = model.order.append(Notice::Blind(camera));
            }
        }
        self.scheduler.handle_queue(id, camera, false, now);
        let cascades = self.models.iter().filter(|(_, other)| other.parent == Some(id) && !other.is_removed);
        for cascade in cascades.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.blind(cascade, camera, now);
        }
    }
}
