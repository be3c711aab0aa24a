//! Where each task stands: its ticks, its costs, its input and the result that it is making.

use super::arrivals::Arrivals;
use super::cost::CostEstimate;
use super::ids::{EngineId, ModelId, TaskInput};
use super::lending::{Lending, LentTime};
use super::playout::Playout;
use super::ticks::Ticks;
use super::workload::{HAND_OVER, Lane, Seconds, Task};

/// One result in the making. It stays on the engine that began it, even if that is replaced.
#[derive(Clone, Copy, Debug)]
pub struct JobProgress {
    pub engine: EngineId,
    pub lane: Lane,
    pub frame: u64,
    pub slice: usize,
    pub slices: usize,
    /// The items that follow the current one. Each of them takes every slice again.
    pub items_left: usize,
    /// A lent job has the deadline of its task's next tick, which cannot be served until the job has ended.
    pub deadline: Seconds,
    pub is_lent: bool,
}

/// What a model may not start until its earlier results have been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Nothing,
    LentResults,
    AllResults,
}

/// One input of one model. The model's copies share it.
#[derive(Debug, Default)]
pub struct Feed {
    pub model: ModelId,
    pub input: TaskInput,
    pub used_frame: Option<u64>,
    pub has_queued: bool,
    pub playout: Playout,
    pub counts: TickCounts,
    pub lending: Lending,
    /// The clients' requests so far have used up their budget to this moment. It is `None` before the first.
    pub budget_spent_until: Option<Seconds>,
}

/// What became of a feed's ticks, from its start.
#[derive(Clone, Copy, Debug, Default)]
pub struct TickCounts {
    pub results: u64,
    /// They had an input, but no turn before the next tick.
    pub missed: u64,
    /// Of `missed`, those for which the model's earlier results were still being read.
    pub held: u64,
    pub frameless: u64,
}

/// Its times are relative to the scheduler's origin.
#[derive(Debug)]
pub struct TaskState {
    pub task: Task,
    /// Indices into the scheduler's lists, which it sets again whenever those change. Clients have no camera.
    pub camera: Option<usize>,
    pub feed: usize,
    /// How many tasks share its feed, itself included.
    pub copies: usize,
    pub costs: Vec<CostEstimate>,
    pub ticks: Option<Ticks>,
    /// The tick whose turn has not started yet. At most one waits (rule 5).
    pub due: Option<Seconds>,
    /// A result that began shortly before the next tick counts for that tick (rule 17).
    pub is_next_tick_served: bool,
    pub had_frame_at_last_tick: bool,
    pub had_frame_at_tick_before: bool,
    pub job: Option<JobProgress>,
    pub is_running: bool,
    /// Its camera is a file that waits for it. Its `fps` is then only a maximum, and it runs in the time that
    /// live cameras leave.
    pub is_on_recording: bool,
    /// It starts nothing new, and is owed nothing.
    pub is_paused: bool,
    pub hold: Hold,
    /// It is kept only until its turn in progress has ended.
    pub is_removed: bool,
    pub last_turn: Seconds,
    pub lent_time: LentTime,
}

impl TaskState {
    pub fn new(task: Task, elapsed: Seconds) -> Self {
        let mut state = Self {
            camera: None,
            is_on_recording: false,
            feed: 0,
            copies: 1,
            costs: task.slices.iter().copied().map(CostEstimate::new).collect(),
            ticks: None,
            task,
            due: None,
            is_next_tick_served: false,
            had_frame_at_last_tick: false,
            had_frame_at_tick_before: false,
            job: None,
            is_running: false,
            is_paused: false,
            hold: Hold::Nothing,
            is_removed: false,
            last_turn: elapsed,
            lent_time: LentTime::default(),
        };
        state.restart_ticks(elapsed);
        state
    }

    /// Ticks at the asked rate, from the first one that is still to come.
    pub fn restart_ticks(&mut self, elapsed: Seconds) {
        self.due = None;
        self.is_next_tick_served = false;
        self.ticks = self.task.fps.map(|fps| Ticks::new(fps, self.task.offset));
        if elapsed > 0.0
            && let Some(ticks) = &mut self.ticks
        {
            ticks.advance(elapsed);
        }
    }

    /// The cost of a promised result.
    pub fn cost(&self, of_slice: impl Fn(&CostEstimate) -> Seconds) -> Seconds {
        self.task.items() as f64 * self.item_cost(of_slice)
    }

    pub fn item_cost(&self, of_slice: impl Fn(&CostEstimate) -> Seconds) -> Seconds {
        self.costs.iter().map(|cost| of_slice(cost) + HAND_OVER).sum()
    }

    pub fn cost_of_item_left(&self, of_slice: impl Fn(&CostEstimate) -> Seconds) -> Seconds {
        self.costs_left().iter().map(|cost| of_slice(cost) + HAND_OVER).sum()
    }

    /// What the result that is under way still costs.
    pub fn cost_left(&self, of_slice: impl Fn(&CostEstimate) -> Seconds) -> Seconds {
        self.job
            .map_or(0.0, |job| self.cost_of_item_left(&of_slice) + job.items_left as f64 * self.item_cost(&of_slice))
    }

    /// The costs of the turns that its item still needs, or that its next one will.
    pub fn costs_left(&self) -> &[CostEstimate] {
        let next = self.job.map_or(0, |job| job.slice);
        &self.costs[next.min(self.costs.len() - 1)..]
    }

    pub fn next_tick(&self) -> Seconds {
        self.ticks.as_ref().map_or(f64::INFINITY, Ticks::next)
    }

    /// The earliest tick for which no result has begun. It is in the past if the task is due.
    pub fn next_unserved_tick(&self) -> Seconds {
        let skipped = if self.is_next_tick_served { self.granted_period() } else { 0.0 };
        self.due.unwrap_or(self.next_tick() + skipped)
    }

    pub fn has_lent_job(&self) -> bool {
        self.job.is_some_and(|job| job.is_lent)
    }

    /// An item keeps the engine's buffers from its first slice to its last. Between two items they are free.
    pub fn holds_engine(&self) -> bool {
        self.job.is_some_and(|job| self.is_running || job.slice > 0)
    }

    pub fn deadline(&self) -> Seconds {
        self.job.map_or(self.next_tick(), |job| job.deadline)
    }

    pub fn lane(&self) -> Lane {
        self.job.map_or(self.task.lane, |job| job.lane)
    }

    pub fn granted_fps(&self) -> Option<f64> {
        self.ticks.as_ref().map(Ticks::fps)
    }

    /// This is infinite for a task with no rate.
    pub fn granted_period(&self) -> Seconds {
        self.ticks.as_ref().map_or(f64::INFINITY, Ticks::period)
    }

    pub fn is_lowered(&self) -> bool {
        self.granted_fps() < self.task.fps
    }

    pub fn has_promised_rate(&self) -> bool {
        self.ticks.is_some() && !self.is_on_recording
    }

    /// An express model's time shows in the measured turns of the others, so it is not counted again.
    pub fn is_governed(&self) -> bool {
        self.has_promised_rate() && self.task.lane != Lane::Express && !self.is_paused
    }

    pub fn takes_frames(&self) -> bool {
        !self.task.id.input.is_queue() && !self.is_paused
    }

    pub fn has_input(&self, camera: Option<&Arrivals>, feed: &Feed) -> bool {
        if self.is_paused {
            false
        } else if self.task.id.input.is_queue() {
            feed.has_queued
        } else {
            camera.is_some_and(|camera| camera.has_frame_after(feed.used_frame))
        }
    }
}
