//! The state machine that hands out turns. Each device has its own turns and its own overload
//! control. They are in one machine because copies of a model must agree on who takes a frame.

mod catching_up;
mod changes;
mod gaps;
mod inputs;
mod lent_turns;
mod slack;
mod snapshot;
mod turns;

use std::collections::BTreeMap;

use super::arrivals::Arrivals;
use super::governor::Governor;
use super::ids::{CameraId, EngineId, TaskId};
use super::state::{Feed, TaskState};
use super::trial::Trials;
use super::workload::{Policy, Seconds, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    pub task: TaskId,
    pub engine: EngineId,
    /// Counts from 0, of `slices`.
    pub slice: usize,
    pub slices: usize,
    pub frame: u64,
    /// Its result is beyond those that were promised.
    pub is_lent: bool,
}

impl Turn {
    pub fn is_last(&self) -> bool {
        self.slice + 1 == self.slices
    }
}

/// Tell it what happened with `apply` and `handle_*`. Then call `poll_trial` and `poll_turn` until
/// they have nothing, and again no later than `poll_wake` says. Calling early is harmless.
#[derive(Debug)]
pub struct Scheduler {
    policy: Policy,
    /// In the workload's order.
    tasks: Vec<TaskState>,
    feeds: Vec<Feed>,
    cameras: Vec<(CameraId, Arrivals)>,
    devices: BTreeMap<usize, DeviceState>,
    trials: Trials,
    /// Where every model's ticks count from. If each followed its own camera, they would drift
    /// into each other's way; so there is one origin, and it follows the camera of `lead`.
    origin: Option<Seconds>,
    /// The place in `tasks` of the fastest one that takes frames.
    lead: Option<usize>,
    now: Seconds,
}

/// What each device decides for itself.
#[derive(Debug, Default)]
struct DeviceState {
    governor: Governor,
    /// Under `round-robin`: the place in `tasks` from which the next turn is looked for, and how
    /// many turns that task has had in a row.
    next_in_rotation: usize,
    turns_in_a_row: f64,
    /// Whether the last turn of the shared lane, and of the background lane, went to a task with a rate.
    shared_gap_is_fresh: bool,
    background_gap_is_fresh: bool,
    /// The device time that the other lanes have taken since the background lane's turn began.
    interruptions: Seconds,
    /// The most `LentTime` that any of its tasks had when it began a lent result.
    lent_level: Seconds,
}

impl Scheduler {
    pub fn new(workload: &Workload) -> Self {
        let mut scheduler = Self {
            policy: workload.policy,
            tasks: Vec::new(),
            feeds: Vec::new(),
            cameras: Vec::new(),
            devices: BTreeMap::new(),
            trials: Trials::default(),
            origin: None,
            lead: None,
            now: 0.0,
        };
        scheduler.apply(workload, 0.0);
        scheduler
    }

    fn since_origin(&self, now: Seconds) -> Seconds {
        now - self.origin.unwrap_or(now)
    }

    fn task_index(&self, id: TaskId) -> Option<usize> {
        self.tasks.iter().position(|state| state.task.id == id)
    }

    fn camera_index(&self, id: CameraId) -> Option<usize> {
        self.cameras.iter().position(|(known, _)| *known == id)
    }

    fn camera_of(&self, state: &TaskState) -> Option<&Arrivals> {
        state.camera.map(|index| &self.cameras[index].1)
    }

    fn is_camera_lost(&self, state: &TaskState) -> bool {
        self.camera_of(state).is_some_and(|camera| camera.is_lost)
    }

    fn has_input(&self, state: &TaskState) -> bool {
        !state.is_removed && state.has_input(self.camera_of(state), &self.feeds[state.feed])
    }

    /// The rate that time must be found for: a model cannot use more frames than there are.
    fn usable_fps(&self, state: &TaskState) -> f64 {
        if !state.is_governed() {
            return 0.0;
        }
        let Some(fps) = state.task.fps else { return 0.0 };
        let Some(camera) = self.camera_of(state) else { return fps };
        if state.task.id.input.is_queue() && !camera.is_lost {
            return fps;
        }
        let copies = state.copies as f64;
        camera.fps_if_below(fps * copies).map_or(fps, |real| real / copies)
    }
}
