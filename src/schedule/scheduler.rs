//! The state machine that hands out turns.

use super::arrivals::Arrivals;
use super::cost::CostEstimate;
use super::governor::{Governor, RateChange};
use super::share::Demand;
use super::ticks::Ticks;
use super::workload::{HAND_OVER, Policy, Seconds, Task, Workload};

/// Deadlines closer than this are the same deadline, reached by different arithmetic.
const SAME_TIME: Seconds = 1e-5;
/// At first the ticks may jump to the camera's phase.
const LOCKING_TIME: Seconds = 1.5;
/// Later they only slide, by at most this share of a period: rates stay within it.
const MAX_SLIDE: f64 = 0.003;
/// A tick waits this share of its period for a frame. Later turns would be off the beat for good,
/// and in some other model's way.
const FRAME_WAIT: f64 = 0.25;
/// On the camera that the ticks follow, a late frame is worth a longer wait; and after one that was
/// on time, it is an exception that is waited for until the next tick.
const FOLLOWED_FRAME_WAIT: f64 = 0.5;
/// A model that has fitted no gap for this long is tried at the cost that it started with.
const GAP_RETRY: Seconds = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    pub task: usize,
    pub slice: usize,
    pub frame: u64,
}

/// One result in the making.
#[derive(Clone, Copy, Debug)]
struct Job {
    frame: u64,
    slice: usize,
    deadline: Seconds,
}

/// Its times are relative to the scheduler's origin.
#[derive(Debug)]
struct Runner {
    task: Task,
    costs: Vec<CostEstimate>,
    ticks: Option<Ticks>,
    /// The tick whose turn has not started yet. At most one waits (rule 5).
    due: Option<Seconds>,
    /// Whether there was a frame at the last tick but one, and at the last.
    had_frames: [bool; 2],
    job: Option<Job>,
    running: bool,
    used_frame: Option<u64>,
    last_turn: Seconds,
    missed: u64,
}

impl Runner {
    fn cost(&self, of_slice: impl Fn(&CostEstimate) -> Seconds) -> Seconds {
        self.costs.iter().map(|cost| of_slice(cost) + HAND_OVER).sum()
    }

    fn next_tick(&self) -> Seconds {
        self.ticks.as_ref().map_or(f64::INFINITY, Ticks::next)
    }

    fn deadline(&self) -> Seconds {
        self.job.map_or(self.next_tick(), |job| job.deadline)
    }

    /// Rule 3.
    fn goes_before(&self, other: &Self) -> bool {
        let gap = self.deadline() - other.deadline();
        let rank = |runner: &Self| (runner.task.priority, runner.cost(|cost| cost.at_start));
        if gap.abs() > SAME_TIME { gap < 0.0 } else { rank(self) < rank(other) }
    }

    /// An express model's time shows in the measured turns of the others, so it is not counted again.
    fn is_governed(&self) -> bool {
        self.ticks.is_some() && !self.task.express
    }
}

/// Tell it what happened with `handle_*`. Then call `poll_turn` until it has none, and call it
/// again no later than `poll_wake` says. Calling early is harmless.
#[derive(Debug)]
pub struct Scheduler {
    policy: Policy,
    runners: Vec<Runner>,
    cameras: Vec<Arrivals>,
    governor: Governor,
    /// Where every model's ticks count from. If each followed its own camera, they would drift
    /// into each other's way; so there is one origin, and it follows the camera of `lead`.
    origin: Option<Seconds>,
    lead: Option<usize>,
    /// Whose turn comes next in rotation, and how many it has had in a row.
    rotation: (usize, f64),
}

impl Scheduler {
    pub fn new(workload: &Workload) -> Self {
        let paced = workload.policy == Policy::Paced;
        let runner = |task: &Task| Runner {
            task: task.clone(),
            costs: task.slices.iter().copied().map(CostEstimate::new).collect(),
            ticks: task.fps.map(|fps| Ticks::new(fps, if paced { task.offset } else { 0.0 })),
            due: None,
            had_frames: [false; 2],
            job: None,
            running: false,
            used_frame: None,
            last_turn: 0.0,
            missed: 0,
        };
        let periods =
            workload.tasks.iter().enumerate().filter_map(|(index, task)| Some((index, task.period()?, task.cost())));
        let fastest = periods.min_by(|a, b| a.1.total_cmp(&b.1).then(a.2.total_cmp(&b.2)));
        Self {
            policy: workload.policy,
            runners: workload.tasks.iter().map(runner).collect(),
            cameras: workload.camera_fps.iter().copied().map(Arrivals::new).collect(),
            governor: Governor::new(workload.tasks.len()),
            origin: None,
            lead: fastest.filter(|_| paced).map(|(index, ..)| index),
            rotation: (0, 0.0),
        }
    }

    /// Frame numbers must rise. Only a camera's two newest frames are ever handed out.
    pub fn handle_frame(&mut self, camera: usize, frame: u64, now: Seconds) {
        self.origin.get_or_insert(now + self.cameras[camera].guard());
        self.advance(now);
        self.cameras[camera].record(frame, now);
    }

    /// A frame is arriving. Returns whether any model would use it; if none would, the camera can
    /// save itself converting it, and `handle_frame` is not called.
    pub fn handle_offer(&mut self, camera: usize, now: Seconds) -> bool {
        self.advance(now);
        let (arrivals, elapsed) = (&self.cameras[camera], self.since_origin(now));
        let would_use = |runner: &Runner| {
            runner.ticks.is_none() || runner.due.is_some() || !arrivals.will_be_superseded(elapsed, runner.next_tick())
        };
        let is_wanted = self.runners.iter().any(|runner| runner.task.camera == camera && would_use(runner));
        if !is_wanted {
            self.cameras[camera].record_skipped(now);
        }
        is_wanted
    }

    /// Whether every model on the camera has taken its newest frame.
    pub fn is_taken(&self, camera: usize) -> bool {
        self.runners
            .iter()
            .all(|runner| runner.task.camera != camera || !self.cameras[camera].has_frame_after(runner.used_frame))
    }

    /// The device has finished the task's turn, which took `cost`.
    pub fn handle_turn_end(&mut self, task: usize, cost: Seconds, now: Seconds) {
        let runner = &mut self.runners[task];
        let Some(job) = runner.job else { return };
        runner.running = false;
        runner.costs[job.slice].observe(cost);
        runner.job = (job.slice + 1 < runner.costs.len()).then_some(Job { slice: job.slice + 1, ..job });
        if self.policy == Policy::Paced && runner.job.is_none() {
            self.govern(now);
        }
    }

    pub fn poll_turn(&mut self, now: Seconds) -> Option<Turn> {
        self.advance(now);
        let outside_turns = |runner: &Runner| runner.task.express || self.policy == Policy::Free;
        let unhindered = self.ready().find(|(_, runner)| outside_turns(runner)).map(|(task, _)| task);
        let task = match unhindered {
            Some(task) => task,
            None if self.runners.iter().any(|runner| runner.running && !outside_turns(runner)) => return None,
            None if self.policy == Policy::RoundRobin => self.rotate()?,
            None => self.most_urgent().or_else(|| self.fill_gap(now))?,
        };
        self.start(task, now)
    }

    pub fn poll_wake(&self) -> Option<Seconds> {
        let origin = self.origin?;
        self.runners.iter().filter_map(|runner| Some(origin + runner.ticks.as_ref()?.next())).reduce(f64::min)
    }

    pub fn poll_rate_change(&mut self) -> Option<RateChange> {
        self.governor.changes.pop_front()
    }

    /// Ticks that had a frame, but no turn before the next tick.
    pub fn missed(&self, task: usize) -> u64 {
        self.runners[task].missed
    }

    /// The rate that the task is given now.
    pub fn granted_fps(&self, task: usize) -> Option<f64> {
        self.runners[task].ticks.as_ref().map(Ticks::fps)
    }

    fn since_origin(&self, now: Seconds) -> Seconds {
        now - self.origin.unwrap_or(now)
    }

    fn advance(&mut self, now: Seconds) {
        let Some(origin) = self.origin else { return };
        let elapsed = now - origin;
        let followed_camera = self.lead.map(|lead| self.runners[lead].task.camera);
        for (index, runner) in self.runners.iter_mut().enumerate() {
            let Some(ticks) = &mut runner.ticks else { continue };
            let camera = &self.cameras[runner.task.camera];
            let has_frame = camera.has_frame_after(runner.used_frame);
            if let Some((passed, tick)) = ticks.advance(elapsed) {
                if has_frame {
                    runner.missed += passed - u64::from(runner.due.is_none());
                }
                runner.due = Some(tick);
                runner.had_frames = [runner.had_frames[1], has_frame];
                if self.lead == Some(index)
                    && Some(ticks.fps()) == runner.task.fps
                    && let Some(error) = camera.phase_error(origin + tick, ticks.period())
                {
                    let limit = MAX_SLIDE * ticks.period();
                    let slide = if tick < LOCKING_TIME { 0.7 * error } else { (0.2 * error).clamp(-limit, limit) };
                    self.origin = Some(origin - slide);
                }
            }
            if !has_frame && let Some(followed) = followed_camera {
                let wait = match (followed == runner.task.camera, runner.had_frames[0]) {
                    (true, true) => 1.0,
                    (true, false) => FOLLOWED_FRAME_WAIT,
                    (false, _) => FRAME_WAIT,
                };
                runner.due.take_if(|tick| elapsed - *tick > wait * ticks.period());
            }
        }
    }

    fn is_ready(&self, runner: &Runner) -> bool {
        let may_start = runner.ticks.is_none() || runner.due.is_some();
        let has_frame = self.cameras[runner.task.camera].has_frame_after(runner.used_frame);
        !runner.running && (runner.job.is_some() || may_start && has_frame)
    }

    fn ready(&self) -> impl Iterator<Item = (usize, &Runner)> {
        self.runners.iter().enumerate().filter(|(_, runner)| self.is_ready(runner))
    }

    fn most_urgent(&self) -> Option<usize> {
        let due = self.ready().filter(|(_, runner)| runner.ticks.is_some());
        due.reduce(|best, next| if next.1.goes_before(best.1) { next } else { best }).map(|(task, _)| task)
    }

    fn fill_gap(&self, now: Seconds) -> Option<usize> {
        let elapsed = self.since_origin(now);
        let expecting = |runner: &&Runner| runner.is_governed() && self.cameras[runner.task.camera].is_delivering(now);
        let next_need = self.runners.iter().filter(expecting).map(|runner| runner.due.unwrap_or(runner.next_tick()));
        let gap = next_need.fold(f64::INFINITY, f64::min) - elapsed;
        let fits = |runner: &Runner, slice: usize| {
            // An estimate that one bad moment pushed past every gap would never be corrected.
            let cost = &runner.costs[slice];
            let stale = elapsed - runner.last_turn > GAP_RETRY;
            HAND_OVER + if stale { cost.expected.min(cost.at_start) } else { cost.expected } <= gap
        };
        // The longest wait goes first: a short model that came round again would spoil the gap
        // that a longer one needs.
        let fitting = self.ready().filter(|(_, runner)| fits(runner, runner.job.map_or(0, |job| job.slice)));
        fitting.min_by(|a, b| a.1.last_turn.total_cmp(&b.1.last_turn)).map(|(task, _)| task)
    }

    /// Strict turns in the file's order, `weight` in a row.
    fn rotate(&mut self) -> Option<usize> {
        let (first, had) = self.rotation;
        let count = self.runners.len();
        let task =
            (first..first + count).map(|index| index % count).find(|&task| self.is_ready(&self.runners[task]))?;
        let had = if task == first { had + 1.0 } else { 1.0 };
        let used_up = had >= self.runners[task].task.weight.unwrap_or(1.0);
        self.rotation = if used_up { ((task + 1) % count, 0.0) } else { (task, had) };
        Some(task)
    }

    fn start(&mut self, task: usize, now: Seconds) -> Option<Turn> {
        let origin = self.origin?;
        let runner = &mut self.runners[task];
        let job = match runner.job {
            Some(job) => job,
            None => {
                let tick = runner.due.take().map_or(now, |tick| origin + tick);
                let frame =
                    self.cameras[runner.task.camera].choose(runner.used_frame, tick, origin + runner.next_tick())?;
                Job { frame, slice: 0, deadline: runner.next_tick() }
            }
        };
        runner.job = Some(job);
        runner.used_frame = Some(job.frame);
        runner.running = true;
        runner.last_turn = now - origin;
        Some(Turn { task, slice: job.slice, frame: job.frame })
    }

    fn govern(&mut self, now: Seconds) {
        let governed = self.runners.iter().filter(|runner| runner.is_governed());
        let load = governed.map(|runner| self.usable_fps(runner) * runner.cost(CostEstimate::confirmed)).sum();
        if !self.governor.needs_review(load) {
            return;
        }
        let demand = |runner: &Runner| {
            let mut demand = Demand::new(&runner.task, runner.cost(|cost| cost.expected));
            demand.fps = self.usable_fps(runner);
            demand
        };
        let demands: Vec<Demand> = self.runners.iter().map(demand).collect();
        let elapsed = self.since_origin(now);
        let rates = self.governor.review(&demands, now);
        for ((runner, demand), fps) in self.runners.iter_mut().zip(demands).zip(rates) {
            if let (Some(ticks), Some(asked)) = (&mut runner.ticks, runner.task.fps) {
                ticks.set_fps(if fps == demand.fps { asked } else { fps }, elapsed);
            }
        }
    }

    /// The rate that time must be found for: a model cannot use more frames than there are.
    fn usable_fps(&self, runner: &Runner) -> f64 {
        let asked = runner.task.fps.filter(|_| runner.is_governed());
        asked.map_or(0.0, |fps| fps.min(self.cameras[runner.task.camera].highest_fps()))
    }
}
