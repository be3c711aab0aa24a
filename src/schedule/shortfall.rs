//! Notices when a model is short of its rate, and why (rule 11).
//!
//! It counts ticks that gave no result rather than results, so a model that has its rate is short
//! by exactly nothing, however few results fall into a window.

use std::collections::{BTreeMap, VecDeque};

use super::ids::{ModelId, TaskInput};
use super::lending::Busy;
use super::state::TickCounts;
use super::workload::Seconds;

/// The share of its rate that a model may lack without being short of it.
pub const RATE_TOLERANCE: f64 = 0.02;
/// The first tells within 5 s. The longer ones catch losses that are too rare to show in it.
const WINDOWS: [Seconds; 3] = [4.5, 30.0, 120.0];
/// For a slow model, windows grow until the shortest holds this many ticks.
const MIN_TICKS: f64 = 3.0;
const SAMPLES_IN_SHORTEST_WINDOW: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The camera gives too few frames.
    Camera,
    /// The device has too little time.
    Overload,
    /// The device has the time, but other turns are in the way.
    Blocked,
    /// Its results are made faster than they can be decoded.
    Cpu,
    /// An engine is being built, which takes the device between the turns and in them.
    Build,
}

impl Cause {
    pub const ALL: [Self; 5] = [Self::Camera, Self::Overload, Self::Blocked, Self::Cpu, Self::Build];

    pub fn name(self) -> &'static str {
        match self {
            Self::Camera => "camera",
            Self::Overload => "overload",
            Self::Blocked => "blocked",
            Self::Cpu => "cpu",
            Self::Build => "build",
        }
    }
}

/// How one model stands on one camera, with all its copies.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    pub model: ModelId,
    pub input: TaskInput,
    pub target_fps: Option<f64>,
    pub max_fps: Option<f64>,
    /// Why it would take lent time now. This is `None` on a quiet camera.
    pub busy: Option<Busy>,
    /// The rate of its ticks, which overload lowers.
    pub ticking_fps: f64,
    /// The camera's rate, if that is below the target.
    pub camera_fps: Option<f64>,
    pub counts: TickCounts,
    /// Device time for one result.
    pub cost: Seconds,
    /// False while it is paused, on a recording, after a file's end, and before its camera has given or failed to give a frame.
    pub is_owed: bool,
    /// An input waits for it, or a result is under way.
    pub has_supply: bool,
    /// It takes frames, and its camera is lost.
    pub is_camera_lost: bool,
    /// False for crops, clients and a file on demand, which promise no rate of their own.
    pub is_paced_by_camera: bool,
    pub is_held: bool,
    pub is_overloaded: bool,
    pub is_beside_build: bool,
}

impl Account {
    /// The most that it can get now, from the device and from its camera.
    pub fn granted_fps(&self) -> Option<f64> {
        let target = self.target_fps?;
        let is_whole = self.ticking_fps == 0.0 || self.ticking_fps >= target * (1.0 - 1e-9);
        Some(if is_whole { target } else { self.ticking_fps }.min(self.camera_fps.unwrap_or(target)))
    }

    fn cause_of_missed_turns(&self) -> Cause {
        if self.is_overloaded || self.is_beside_build { self.cause_of_lowered_rate() } else { Cause::Blocked }
    }

    fn cause_of_lowered_rate(&self) -> Cause {
        if self.is_beside_build { Cause::Build } else { Cause::Overload }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortfall {
    pub cause: Cause,
    pub fps: f64,
}

/// A shortfall has begun or got another cause, or it has ended.
#[derive(Clone, Copy, Debug)]
pub struct RateNews {
    pub account: Account,
    pub fps: f64,
    /// `None` if the rate is met again.
    pub cause: Option<Cause>,
}

/// Running sums, in results.
#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    at: Seconds,
    owed: f64,
    made: f64,
    /// By `Cause`.
    lost: [f64; Cause::ALL.len()],
}

impl Sums {
    fn since(&self, earlier: &Self) -> Self {
        Self {
            at: self.at - earlier.at,
            owed: self.owed - earlier.owed,
            made: self.made - earlier.made,
            lost: std::array::from_fn(|cause| self.lost[cause] - earlier.lost[cause]),
        }
    }

    fn share_lost(&self) -> f64 {
        if self.owed > 0.0 { (self.lost.iter().sum::<f64>() / self.owed).min(1.0) } else { 0.0 }
    }

    fn is_short(&self) -> bool {
        self.share_lost() > RATE_TOLERANCE
    }

    fn main_cause(&self) -> Cause {
        let by_loss = |a: &Cause, b: &Cause| self.lost[*a as usize].total_cmp(&self.lost[*b as usize]);
        Cause::ALL.into_iter().max_by(by_loss).unwrap_or(Cause::Blocked)
    }
}

#[derive(Debug)]
struct FeedHistory {
    last: Account,
    now: Sums,
    /// The oldest first.
    past_sums: VecDeque<Sums>,
    shortfall: Option<Shortfall>,
    /// The window in which the shortfall was found.
    window: Seconds,
}

#[derive(Debug, Default)]
pub struct ShortfallWatch(BTreeMap<(ModelId, TaskInput), FeedHistory>);

impl ShortfallWatch {
    /// To be called at least twice a second.
    pub fn observe(&mut self, accounts: &[Account], now: Seconds) -> Vec<RateNews> {
        let mut before = std::mem::take(&mut self.0);
        let mut news = Vec::new();
        for account in accounts {
            let key = (account.model, account.input);
            let mut history = before.remove(&key).unwrap_or_else(|| FeedHistory::new(account, now));
            if account.is_owed && history.last.is_owed {
                history.add(account, now);
                news.extend(history.judge());
            } else {
                // A shortfall outlasts a pause or a change of camera, so that its end is told too.
                history = FeedHistory { shortfall: history.shortfall, ..FeedHistory::new(account, now) };
            }
            self.0.insert(key, history);
        }
        news
    }

    pub fn shortfalls(&self) -> impl Iterator<Item = (&Account, Shortfall)> {
        self.0
            .values()
            .filter(|history| history.last.is_owed)
            .filter_map(|history| Some((&history.last, history.shortfall?)))
    }
}

impl FeedHistory {
    fn new(account: &Account, at: Seconds) -> Self {
        let now = Sums { at, ..Sums::default() };
        Self { last: *account, now, past_sums: VecDeque::from([now]), shortfall: None, window: WINDOWS[0] }
    }

    /// How many times longer than usual this model's windows are.
    fn stretch(&self) -> f64 {
        let period = self.last.target_fps.map_or(self.last.cost, f64::recip);
        (MIN_TICKS * period / WINDOWS[0]).max(1.0)
    }

    fn add(&mut self, account: &Account, at: Seconds) {
        let last = std::mem::replace(&mut self.last, *account);
        let step = at - self.now.at;
        let sums = &mut self.now;
        let counts = account.counts;
        let earlier = last.counts;
        sums.at = at;
        sums.made += (counts.results - earlier.results) as f64;
        match account.target_fps {
            Some(target) if account.is_camera_lost => {
                sums.owed += target * step;
                sums.lost[Cause::Camera as usize] += target * step;
            }
            Some(target) => {
                let held = counts.held - earlier.held;
                sums.owed += target * step;
                sums.lost[Cause::Cpu as usize] += held as f64;
                sums.lost[account.cause_of_missed_turns() as usize] += (counts.missed - earlier.missed - held) as f64;
                if account.is_paced_by_camera {
                    sums.lost[Cause::Camera as usize] += (counts.frameless - earlier.frameless) as f64;
                }
                if account.is_paced_by_camera || account.has_supply {
                    sums.lost[account.cause_of_lowered_rate() as usize] +=
                        (target - account.ticking_fps).max(0.0) * step;
                }
            }
            // A model with no rate is owed some result for the time in which it had an input.
            None => sums.owed += if account.has_supply { step } else { 0.0 },
        }

        // What it lost at another target says nothing of this one.
        if account.target_fps != last.target_fps {
            self.past_sums = VecDeque::new();
            self.window = WINDOWS[0];
        }
        let spacing = self.stretch() * WINDOWS[0] / SAMPLES_IN_SHORTEST_WINDOW;
        if self.past_sums.back().is_none_or(|last| at - last.at >= spacing) {
            self.past_sums.push_back(self.now);
        }
        while self.past_sums.get(1).is_some_and(|second| at - second.at > self.stretch() * WINDOWS[2]) {
            self.past_sums.pop_front();
        }
    }

    /// Returns the latest sums that are at least that old.
    fn ago(&self, time: Seconds) -> Option<&Sums> {
        let count = self.past_sums.partition_point(|sums| sums.at <= self.now.at - time * self.stretch() + 1e-6);
        self.past_sums.get(count.checked_sub(1)?)
    }

    /// The sums of the last `window`, if it is short at both ends: one stall is no shortfall.
    fn short_throughout(&self, window: Seconds) -> Option<Sums> {
        let start = self.ago(window)?;
        let whole = self.now.since(start);
        let is_short = match self.last.target_fps {
            Some(_) => {
                let first_third = self.ago(window * 2.0 / 3.0)?.since(start);
                whole.is_short() && first_third.is_short() && self.now.since(self.ago(window / 3.0)?).is_short()
            }
            None => whole.made == 0.0 && whole.owed > whole.at / 3.0,
        };
        is_short.then_some(whole)
    }

    fn fps_in(&self, span: &Sums) -> f64 {
        self.last.target_fps.map_or(span.made / span.at, |target| target * (1.0 - span.share_lost()))
    }

    fn judge(&mut self) -> Option<RateNews> {
        let account = self.last;
        let was = self.shortfall;
        if was.is_some() {
            let recent = self.now.since(self.ago((self.window / 3.0).max(WINDOWS[0]))?);
            let is_met = account.target_fps.map_or(recent.made >= 2.0 || recent.owed == 0.0, |_| !recent.is_short());
            if is_met {
                self.shortfall = None;
                self.past_sums = VecDeque::from([self.now]);
                return Some(RateNews { account, fps: self.fps_in(&recent), cause: None });
            }
        }
        let (window, span) = WINDOWS.into_iter().find_map(|window| Some((window, self.short_throughout(window)?)))?;
        let mut cause = match account.target_fps {
            Some(_) => span.main_cause(),
            None if account.is_held => Cause::Cpu,
            None => account.cause_of_missed_turns(),
        };
        // Two causes of about the same weight would otherwise take turns.
        if let Some(was) = was.filter(|was| span.lost[was.cause as usize] >= 0.5 * span.lost[cause as usize]) {
            cause = was.cause;
        }
        let fps = self.fps_in(&span);
        self.shortfall = Some(Shortfall { cause, fps });
        if was.is_some_and(|was| was.cause == cause) {
            return None;
        }
        self.window = window;
        Some(RateNews { account, fps, cause: Some(cause) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_shortfall_is_told_after_its_camera_has_been_replaced() {
        let mut watch = ShortfallWatch::default();
        let mut told = Vec::new();
        for now in (0..120).map(|step| f64::from(step) / 4.0) {
            let account = Account {
                max_fps: None,
                busy: None,
                model: ModelId(0),
                input: TaskInput::default(),
                target_fps: Some(10.0),
                ticking_fps: 10.0,
                camera_fps: None,
                counts: TickCounts::default(),
                cost: 0.01,
                is_owed: !(10.0..12.0).contains(&now),
                has_supply: true,
                is_camera_lost: now < 10.0,
                is_paced_by_camera: true,
                is_held: false,
                is_overloaded: false,
                is_beside_build: false,
            };
            told.extend(watch.observe(&[account], now).iter().map(|news| news.cause));
            assert!(account.is_owed || watch.shortfalls().count() == 0);
        }
        assert_eq!(told, [Some(Cause::Camera), None]);
    }
}
