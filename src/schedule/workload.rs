//! What there is to schedule.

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

/// One model, as the scheduler sees it.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub name: String,
    pub camera: usize,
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
    pub fn load(&self) -> f64 {
        self.tasks.iter().map(Task::load).sum()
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
