//! Changes to what is scheduled, while it runs. A task that does not change is not touched.

use super::Scheduler;
use crate::schedule::arrivals::Arrivals;
use crate::schedule::cost::CostEstimate;
use crate::schedule::ids::{ModelId, TaskId};
use crate::schedule::offsets::spread;
use crate::schedule::state::{Feed, Hold, TaskState};
use crate::schedule::workload::{Policy, Seconds, Task, Workload};

impl Scheduler {
    /// Goes on with that workload. A result that is under way is finished on the engine that began
    /// it, unless its task has gone.
    pub fn apply(&mut self, workload: &Workload, now: Seconds) {
        self.advance(now);
        let elapsed = self.since_origin(now);

        let mut old_cameras = std::mem::take(&mut self.cameras);
        for (id, stated) in &workload.cameras {
            let kept = take_first(&mut old_cameras, |(known, _)| known == id).map(|(_, arrivals)| arrivals);
            self.cameras.push((*id, kept.unwrap_or_else(|| Arrivals::new(stated.clone()))));
        }

        let mut old_tasks = std::mem::take(&mut self.tasks);
        let mut rate_changed = Vec::new();
        for task in &workload.tasks {
            // Only `paced` plans its offsets, but copies must tick in rotation under any policy.
            let has_offset = self.policy == Policy::Paced || workload.copies(task.id).count() > 1;
            let task = Task { offset: if has_offset { task.offset } else { 0.0 }, ..task.clone() };
            let Some(mut state) = take_first(&mut old_tasks, |state| state.task.id == task.id) else {
                self.tasks.push(TaskState::new(task, elapsed));
                continue;
            };
            if task.engine != state.task.engine {
                state.costs = task.slices.iter().copied().map(CostEstimate::new).collect();
            }
            if state.is_removed {
                state.is_removed = false;
                state.is_paused = false;
                state.restart_ticks(elapsed);
            }
            // A rate that was lowered for a live camera must not stay so for a recording.
            let is_on_recording = workload.camera_of(task.id).is_some_and(|camera| camera.on_demand);
            if task.fps == state.task.fps && is_on_recording == state.is_on_recording {
                state.task = Task { offset: state.task.offset, ..task };
            } else {
                rate_changed.push(task.id);
                state.task = task;
            }
            self.tasks.push(state);
        }
        for mut gone in old_tasks {
            if let Some(device) = self.devices.get_mut(&gone.task.id.device) {
                device.governor.restore(gone.task.id, None, 0.0);
            }
            if gone.is_running {
                gone.is_removed = true;
                gone.is_paused = true;
                gone.ticks = None;
                gone.due = None;
                self.tasks.push(gone);
            }
        }
        self.link_tasks();
        for id in rate_changed {
            self.restart_at_asked_rate(id, elapsed);
        }
        self.choose_lead();
    }

    /// Points each task at its camera and its feed.
    pub(super) fn link_tasks(&mut self) {
        let mut old_feeds = std::mem::take(&mut self.feeds);
        let ids = self.live_ids();
        for index in 0..self.tasks.len() {
            let id = self.tasks[index].task.id;
            self.devices.entry(id.device).or_default();
            if self.tasks[index].is_removed {
                self.tasks[index].camera = None;
                continue;
            }
            let camera = id.input.camera().and_then(|camera| self.camera_index(camera));
            let arrivals = camera.map(|camera| &self.cameras[camera].1);
            let is_its = |feed: &Feed| feed.model == id.model && feed.input == id.input;
            let feed = self.feeds.iter().position(is_its).unwrap_or_else(|| {
                // A model that had this camera a moment ago may have used the frames that are waiting.
                let used_frame = arrivals.and_then(|arrivals| arrivals.frames().next_back());
                let new = || Feed { model: id.model, input: id.input, used_frame, ..Feed::default() };
                self.feeds.push(take_first(&mut old_feeds, is_its).unwrap_or_else(new));
                self.feeds.len() - 1
            });
            let state = &mut self.tasks[index];
            state.camera = camera;
            state.feed = feed;
            state.is_on_recording = arrivals.is_some_and(|arrivals| arrivals.stated.on_demand);
            state.copies = ids.iter().filter(|other| other.is_copy_of(id)).count();
        }
    }

    fn live_ids(&self) -> Vec<TaskId> {
        self.tasks.iter().filter(|state| !state.is_removed).map(|state| state.task.id).collect()
    }

    pub(super) fn choose_lead(&mut self) {
        let watching = self.tasks.iter().enumerate();
        let watching = watching.filter(|(_, state)| state.takes_frames() && !self.is_camera_lost(state));
        let paces = watching.filter_map(|(index, state)| Some((index, state.task.period()?, state.task.cost())));
        let fastest = paces.min_by(|(_, period, cost), (_, other_period, other_cost)| {
            period.total_cmp(other_period).then(cost.total_cmp(other_cost))
        });
        self.lead = if self.policy == Policy::Paced { fastest.map(|(index, ..)| index) } else { None };
    }

    fn restart_at_asked_rate(&mut self, id: TaskId, elapsed: Seconds) {
        let Some(index) = self.task_index(id) else { return };
        self.tasks[index].restart_ticks(elapsed);
        let load = self.load_of(id.device, |cost| cost.expected);
        // A paused task is not back at any rate.
        let fps = if self.tasks[index].is_paused { None } else { self.tasks[index].task.fps };
        self.devices.entry(id.device).or_default().governor.restore(id, fps, load);
    }

    /// The model asks for another rate from now on, on each camera that has none of its own.
    pub fn handle_rate(&mut self, model: ModelId, fps: Option<f64>, now: Seconds) {
        let mut workload = self.workload();
        workload.set_fps(model, fps);
        spread(&mut workload, model);
        self.apply(&workload, now);
    }

    /// A result that is under way is still finished. A lowered rate stays lowered through a pause.
    pub fn handle_pause(&mut self, id: TaskId, is_paused: bool, now: Seconds) {
        let Some(index) = self.task_index(id).filter(|index| self.tasks[*index].is_paused != is_paused) else { return };
        self.advance(now);
        let state = &mut self.tasks[index];
        state.is_paused = is_paused || state.is_removed;
        state.due = None;
        self.choose_lead();
    }

    /// While a model is held, it is still owed its rate.
    pub fn handle_hold(&mut self, model: ModelId, hold: Hold) {
        for state in self.tasks.iter_mut().filter(|state| state.task.id.model == model) {
            state.hold = hold;
        }
    }
}

fn take_first<T>(items: &mut Vec<T>, matches: impl Fn(&T) -> bool) -> Option<T> {
    items.iter().position(matches).map(|index| items.remove(index))
}
