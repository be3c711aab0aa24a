//! What there is to schedule.

use std::collections::{BTreeMap, BTreeSet};

use super::ids::{CameraId, EngineId, ModelId, TaskId};

/// A span of time, or a moment counted from any fixed start.
pub type Seconds = f64;

/// Allowed for between the end of one turn and the start of the next.
pub const HAND_OVER: Seconds = 0.000_15;
/// The share of the device's time that may be promised.
pub const CAPACITY: f64 = 0.95;
/// A 29.97 FPS camera serves a model that asks for 30: ticks slide that far to follow it.
const CAMERA_TOLERANCE: f64 = 1.002;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Paced,
    RoundRobin,
    Free,
}

impl Policy {
    pub const NAMES: [(&str, Self); 3] =
        [("paced", Self::Paced), ("round-robin", Self::RoundRobin), ("free", Self::Free)];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// Ordered as they are served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    High,
    #[default]
    Normal,
    Low,
}

/// Ordered as the device prefers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    /// Outside the turns, on a stream that the device prefers.
    Express,
    #[default]
    Shared,
    /// On a CPU: turns of its own, on threads that the kernel interrupts for the other lanes.
    Background,
}

/// One model on one input and one device, at one rate.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub id: TaskId,
    pub engine: EngineId,
    /// The model's name.
    pub name: String,
    /// This copy's share of the model's rate. `None` takes whatever time the others leave.
    pub fps: Option<f64>,
    /// Its camera has an `fps` of its own, which a change of the model's rate leaves as it is.
    pub has_own_fps: bool,
    /// The rate up to which it and its copies together are lent time while their camera is busy.
    pub max_fps: Option<f64>,
    /// A result looks at this many tiles beside the whole region. Each of them takes every slice again.
    pub tiles: usize,
    pub priority: Priority,
    pub weight: Option<f64>,
    pub lane: Lane,
    pub is_on_cpu: bool,
    /// The cost of each turn that one item takes. Never empty.
    pub slices: Vec<Seconds>,
    /// How much its whole cost varies from result to result, as a standard deviation over the
    /// mean. This is on top of the noise of single turns.
    pub variation: f64,
    /// The CPU time that decoding and tracking one item take, outside its turns.
    pub interpretation: Seconds,
    /// How long after the common start its first tick falls.
    pub offset: Seconds,
}

impl Task {
    /// Device time for one result, hand-overs included.
    pub fn cost(&self) -> Seconds {
        self.items() as f64 * self.item_cost()
    }

    pub fn items(&self) -> usize {
        1 + self.tiles
    }

    /// Device time for one item, hand-overs included.
    pub fn item_cost(&self) -> Seconds {
        self.slices.iter().map(|slice| slice + HAND_OVER).sum()
    }

    /// Device time for one item, without the hand-overs.
    pub fn inference_time(&self) -> Seconds {
        self.slices.iter().sum()
    }

    pub fn longest_turn(&self) -> Seconds {
        self.slices.iter().copied().fold(0.0, f64::max) + HAND_OVER
    }

    pub fn period(&self) -> Option<Seconds> {
        self.fps.map(f64::recip)
    }

    pub fn load(&self) -> f64 {
        self.fps.unwrap_or(0.0) * self.cost()
    }

    /// Returns whether its rate is the model's `fps`, which holds for every camera that has none of its own.
    pub fn has_models_fps(&self) -> bool {
        !self.has_own_fps && !self.id.is_for_clients()
    }

    /// Returns whether one key of the configuration sets the rates of both.
    pub fn shares_rate_with(&self, other: &Self) -> bool {
        self.id.is_copy_of(other.id)
            || self.id.model == other.id.model && self.has_models_fps() && other.has_models_fps()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Camera {
    pub name: String,
    pub fps: f64,
    /// A file that gives its next frame when every model has taken the last, and so has no rate.
    pub on_demand: bool,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub policy: Policy,
    /// A model's tasks follow one another, and within those, each device's do.
    pub tasks: Vec<Task>,
    pub cameras: BTreeMap<CameraId, Camera>,
}

impl Workload {
    pub fn empty(policy: Policy) -> Self {
        Self { policy, tasks: Vec::new(), cameras: BTreeMap::new() }
    }

    /// The load of the busiest device.
    pub fn load(&self) -> f64 {
        let load_of = |device| self.tasks.iter().filter(|task| task.id.device == device).map(Task::load).sum();
        self.devices().into_iter().map(load_of).fold(0.0, f64::max)
    }

    /// The devices that have a task.
    pub fn devices(&self) -> BTreeSet<usize> {
        self.tasks.iter().map(|task| task.id.device).collect()
    }

    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.tasks.iter().find(|task| task.id == id)
    }

    /// `None` for a task that serves clients.
    pub fn camera_of(&self, id: TaskId) -> Option<&Camera> {
        self.cameras.get(&id.input.camera()?)
    }

    /// The tasks that share this one's frames and rate, itself included.
    pub fn copies(&self, id: TaskId) -> impl Iterator<Item = &Task> + Clone {
        self.tasks.iter().filter(move |task| task.id.is_copy_of(id))
    }

    /// Each model's tasks.
    pub fn models(&self) -> impl Iterator<Item = &[Task]> {
        self.tasks.chunk_by(|a, b| a.id.model == b.id.model)
    }

    /// The first task of each rate that can be set.
    pub fn rate_holders(&self) -> impl Iterator<Item = &Task> {
        self.models().flat_map(|tasks| {
            let is_first =
                |(place, task): &(usize, &Task)| !tasks[..*place].iter().any(|other| other.shares_rate_with(task));
            tasks.iter().enumerate().filter(is_first).map(|(_, task)| task)
        })
    }

    pub fn tasks_of_mut(&mut self, model: ModelId) -> impl Iterator<Item = &mut Task> {
        self.tasks.iter_mut().filter(move |task| task.id.model == model)
    }

    /// The model's name, with the camera and the device where it has several.
    pub fn title(&self, id: TaskId) -> String {
        let siblings = || self.tasks.iter().filter(|task| task.id.model == id.model);
        let mut title = siblings().next().map_or(String::new(), |task| task.name.clone());
        let has_other_cameras = siblings().any(|task| task.id.input != id.input && !task.id.is_for_clients());
        match self.camera_of(id) {
            None => title += " for clients",
            Some(camera) if has_other_cameras => title += &format!(" on {}", camera.name),
            Some(_) => {}
        }
        if siblings().any(|task| task.id.device != id.device) {
            title += &format!(" (copy on {})", id.device);
        }
        title
    }

    /// What this task and its copies ask for together.
    pub fn fps_with_copies(&self, id: TaskId) -> Option<f64> {
        self.copies(id).map(|task| task.fps).sum::<Option<f64>>().map(|fps| (fps * 1e9).round() / 1e9)
    }

    /// Gives the model that rate on each camera that has none of its own.
    pub fn set_fps(&mut self, model: ModelId, fps: Option<f64>) {
        if let Some(task) = self.tasks.iter().find(|task| task.id.model == model && task.has_models_fps()) {
            self.set_rate_of(task.id, fps);
        }
    }

    /// Gives that rate to the task, and to all that share its rate.
    pub fn set_rate_of(&mut self, id: TaskId, fps: Option<f64>) {
        let Some(changed) = self.task(id).cloned() else { return };
        let copies = self.copies(id).count() as f64;
        for task in self.tasks.iter_mut().filter(|task| task.shares_rate_with(&changed)) {
            task.fps = fps.map(|fps| fps / copies);
        }
    }

    /// The camera's rate, if the task and its copies ask for more frames than that.
    pub fn camera_limit(&self, task: &Task) -> Option<f64> {
        let camera = self.camera_of(task.id)?;
        let is_limited = !task.id.input.is_queue()
            && !camera.on_demand
            && self.fps_with_copies(task.id).is_some_and(|fps| fps > camera.fps * CAMERA_TOLERANCE);
        is_limited.then_some(camera.fps)
    }

    /// The same workload, with no task asking for more frames than there are. A task on a recording asks for
    /// no rate at all, since the recording waits for it.
    pub fn within_cameras(&self) -> Self {
        let limited = |task: &Task| match self.camera_limit(task) {
            Some(limit) => Task { fps: Some(limit / self.copies(task.id).count() as f64), ..task.clone() },
            None if self.camera_of(task.id).is_some_and(|camera| camera.on_demand) => {
                Task { fps: None, ..task.clone() }
            }
            None => task.clone(),
        };
        self.with_tasks(self.tasks.iter().map(limited).collect())
    }

    pub fn with_costs_times(&self, factor: f64) -> Self {
        let slower =
            |task: &Task| Task { slices: task.slices.iter().map(|cost| cost * factor).collect(), ..task.clone() };
        self.with_tasks(self.tasks.iter().map(slower).collect())
    }

    pub fn with_tasks(&self, tasks: Vec<Task>) -> Self {
        Self { policy: self.policy, tasks, cameras: self.cameras.clone() }
    }

    pub fn on_device(&self, device: usize) -> Self {
        self.with_tasks(self.tasks.iter().filter(|task| task.id.device == device).cloned().collect())
    }

    /// Changes each task to agree with the one of the same id in `other`, if there is one.
    pub fn copy_from(&mut self, other: &Self, copy: impl Fn(&mut Task, &Task)) {
        for task in &mut self.tasks {
            if let Some(source) = other.task(task.id) {
                copy(task, source);
            }
        }
    }
}

/// The highest rate up to `limit` that takes every nth frame of the camera, for a round n.
pub fn round_rate_within(limit: f64, camera_fps: f64) -> f64 {
    let round_numbers = (0..6).flat_map(|power| [1.0, 2.0, 4.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
    let mut rates = round_numbers.map(|every| (camera_fps / every * 1e4).round() / 1e4);
    rates.find(|fps| *fps <= limit && *fps > 0.0).unwrap_or(limit)
}
