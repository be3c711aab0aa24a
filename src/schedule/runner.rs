//! Where one task stands: its ticks, its costs and the result that it is making.

use super::arrivals::Arrivals;
use super::cost::CostEstimate;
use super::ticks::Ticks;
use super::workload::{HAND_OVER, Seconds, Task};

/// Deadlines closer than this are the same deadline, reached by different arithmetic.
const SAME_TIME: Seconds = 1e-5;

/// One result in the making.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub frame: u64,
    pub slice: usize,
    pub deadline: Seconds,
}

/// Its times are relative to the scheduler's origin.
#[derive(Debug)]
pub struct Runner {
    pub task: Task,
    /// The same for all copies of one model.
    pub first_copy: usize,
    pub costs: Vec<CostEstimate>,
    pub ticks: Option<Ticks>,
    /// The tick whose turn has not started yet. At most one waits (rule 5).
    pub due: Option<Seconds>,
    /// Whether there was a frame at the last tick but one, and at the last.
    pub had_frames: [bool; 2],
    pub job: Option<Job>,
    pub running: bool,
    /// It starts nothing new, and is owed nothing.
    pub paused: bool,
    /// By any of its copies.
    pub used_frame: Option<u64>,
    pub has_crop: bool,
    pub last_turn: Seconds,
    pub missed: u64,
}

impl Runner {
    pub fn new(index: usize, task: Task) -> Self {
        Self {
            first_copy: task.copy_of.unwrap_or(index),
            costs: task.slices.iter().copied().map(CostEstimate::new).collect(),
            ticks: task.fps.map(|fps| Ticks::new(fps, task.offset)),
            task,
            due: None,
            had_frames: [false; 2],
            job: None,
            running: false,
            paused: false,
            used_frame: None,
            has_crop: false,
            last_turn: 0.0,
            missed: 0,
        }
    }

    pub fn cost(&self, of_slice: impl Fn(&CostEstimate) -> Seconds) -> Seconds {
        self.costs.iter().map(|cost| of_slice(cost) + HAND_OVER).sum()
    }

    pub fn next_tick(&self) -> Seconds {
        self.ticks.as_ref().map_or(f64::INFINITY, Ticks::next)
    }

    fn deadline(&self) -> Seconds {
        self.job.map_or(self.next_tick(), |job| job.deadline)
    }

    /// Rule 3.
    pub fn goes_before(&self, other: &Self) -> bool {
        let gap = self.deadline() - other.deadline();
        let rank = |runner: &Self| (runner.task.priority, runner.cost(|cost| cost.at_start));
        if gap.abs() > SAME_TIME { gap < 0.0 } else { rank(self) < rank(other) }
    }

    /// An express model's time shows in the measured turns of the others, so it is not counted again.
    pub fn is_governed(&self) -> bool {
        self.ticks.is_some() && !self.task.express && !self.paused
    }

    pub fn watches(&self, camera: usize) -> bool {
        self.task.camera == camera && !self.task.on_crops && !self.paused
    }

    pub fn has_input(&self, camera: &Arrivals) -> bool {
        !self.paused && if self.task.on_crops { self.has_crop } else { camera.has_frame_after(self.used_frame) }
    }
}
