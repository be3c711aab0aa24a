//! What there is to schedule.

use std::collections::BTreeSet;
use std::ops::Range;

/// A span of time, or a moment counted from any fixed start.
pub type Seconds = f64;

/// Allowed for between the end of one turn and the start of the next.
pub const HAND_OVER: Seconds = 0.000_15;
/// Allowed for each cut, until the parts themselves have been measured.
pub const CUT_COST: Seconds = 0.000_5;
/// The share of the device's time that may be promised.
pub const CAPACITY: f64 = 0.95;
pub const MAX_SLICES: usize = 64;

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

/// One model on one device, as the scheduler sees it.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub name: String,
    pub device: usize,
    /// The first of the tasks that run the same model on other devices, where this is a later one.
    /// Copies share the model's frames and its rate.
    pub copy_of: Option<usize>,
    pub camera: usize,
    /// It runs on crops that another model finds, and its `fps` is a budget of those.
    pub on_crops: bool,
    /// `None` takes whatever time the others leave.
    pub fps: Option<f64>,
    pub priority: Priority,
    pub weight: Option<f64>,
    /// Runs outside the turns, on a stream that the device prefers.
    pub express: bool,
    /// The cost of each turn that one result takes. Never empty.
    pub slices: Vec<Seconds>,
    /// How much its whole cost varies from result to result, as a standard deviation over the
    /// mean. This is on top of the noise of single turns.
    pub variation: f64,
    /// How long after the common start its first tick falls.
    pub offset: Seconds,
}

impl Task {
    /// Device time for one result, hand-overs included.
    pub fn cost(&self) -> Seconds {
        self.slices.iter().map(|slice| slice + HAND_OVER).sum()
    }

    /// The same without the hand-overs: what the model itself takes.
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
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub policy: Policy,
    pub tasks: Vec<Task>,
    /// Each camera's nominal rate.
    pub camera_fps: Vec<f64>,
}

impl Workload {
    /// Of the busiest device.
    pub fn load(&self) -> f64 {
        let load_of = |device| self.tasks.iter().filter(|task| task.device == device).map(Task::load).sum();
        self.devices().into_iter().map(load_of).fold(0.0, f64::max)
    }

    /// Those that have a task, in order.
    pub fn devices(&self) -> BTreeSet<usize> {
        self.tasks.iter().map(|task| task.device).collect()
    }

    /// The tasks that run the same model as this one, itself included.
    pub fn copies(&self, task: usize) -> impl Iterator<Item = usize> + Clone {
        let first = |task: usize| self.tasks[task].copy_of.unwrap_or(task);
        (0..self.tasks.len()).filter(move |other| first(*other) == first(task))
    }

    /// The model's name, and which copy this is if there are several.
    pub fn title(&self, task: usize) -> String {
        let Task { name, device, .. } = &self.tasks[task];
        if self.copies(task).count() > 1 { format!("{name} (copy on {device})") } else { name.clone() }
    }

    /// Each model's tasks, which follow one another.
    pub fn models(&self) -> Vec<Range<usize>> {
        let firsts = (0..self.tasks.len()).filter(|task| self.tasks[*task].copy_of.is_none());
        firsts.map(|first| first..first + self.copies(first).count()).collect()
    }

    /// What those copies of a model ask for together.
    pub fn fps_of(&self, copies: Range<usize>) -> Option<f64> {
        self.tasks[copies].iter().map(|task| task.fps).sum::<Option<f64>>().map(|fps| (fps * 1e9).round() / 1e9)
    }

    /// Each device's own workload, with the indices that its tasks have here.
    pub fn by_device(&self) -> Vec<(Vec<usize>, Self)> {
        let of_device = |device| {
            let indices: Vec<usize> = (0..self.tasks.len()).filter(|task| self.tasks[*task].device == device).collect();
            let alone = |task: &usize| Task { copy_of: None, name: self.title(*task), ..self.tasks[*task].clone() };
            let tasks = indices.iter().map(alone).collect();
            (indices, Self { policy: self.policy, tasks, camera_fps: self.camera_fps.clone() })
        };
        self.devices().into_iter().map(of_device).collect()
    }

    pub fn periods(&self) -> impl Iterator<Item = Seconds> {
        self.tasks.iter().filter_map(Task::period)
    }

    /// Long enough to see `rounds` results of the slowest model, within the given bounds.
    pub fn time_for(&self, rounds: f64, at_least: Seconds, at_most: Seconds) -> Seconds {
        (rounds * self.periods().fold(0.0, f64::max)).clamp(at_least, at_most)
    }
}

/// The ways in which one model can be cut: entry `n - 1` holds the costs of its `n` slices.
#[derive(Clone, Debug, Default)]
pub struct Cuts(Vec<Vec<Seconds>>);

impl Cuts {
    /// `shares` yields, for 1, 2, 3 … slices, each slice's fraction of the uncut cost.
    pub fn from_shares(uncut: Seconds, shares: impl IntoIterator<Item = Vec<f64>>) -> Self {
        let costs = |shares: Vec<f64>| {
            let cut = |index| if index == 0 { 0.0 } else { CUT_COST };
            shares.iter().enumerate().map(|(index, share)| uncut * share + cut(index)).collect()
        };
        Self(shares.into_iter().map(costs).collect())
    }

    pub fn even(uncut: Seconds) -> Self {
        Self::from_shares(uncut, (1..=MAX_SLICES).map(|count| vec![1.0 / count as f64; count]))
    }

    pub fn costs(&self, count: usize) -> Option<&[Seconds]> {
        self.0.get(count.checked_sub(1)?).map(Vec::as_slice)
    }

    /// The fewest slices with which no turn, hand-over included, is longer than `limit`.
    pub fn fewest_within(&self, limit: Seconds) -> Option<usize> {
        self.0.iter().find(|costs| costs.iter().all(|cost| cost + HAND_OVER <= limit)).map(Vec::len)
    }
}

/// The highest rate up to `limit` that takes every nth frame of the camera, for a round n.
pub fn round_rate_within(limit: f64, camera_fps: f64) -> f64 {
    let round_numbers = (0..6).flat_map(|power| [1.0, 2.0, 4.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
    let mut rates = round_numbers.map(|every| (camera_fps / every * 1e4).round() / 1e4);
    rates.find(|fps| *fps <= limit && *fps > 0.0).unwrap_or(limit)
}
