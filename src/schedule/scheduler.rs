//! The state machine that hands out turns. Each device has its own turns and its own overload
//! control. They are in one machine because copies of a model must agree on who takes a frame.

use std::collections::BTreeMap;

use super::arrivals::Arrivals;
use super::cost::CostEstimate;
use super::governor::{Governor, RateChange};
use super::runner::{Job, Runner};
use super::share::Demand;
use super::ticks::Ticks;
use super::workload::{HAND_OVER, Policy, Seconds, Task, Workload};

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

/// Tell it what happened with `handle_*`. Then call `poll_turn` until it has none, and call it
/// again no later than `poll_wake` says. Calling early is harmless.
#[derive(Debug)]
pub struct Scheduler {
    policy: Policy,
    runners: Vec<Runner>,
    cameras: Vec<Arrivals>,
    /// By device.
    lanes: BTreeMap<usize, Lane>,
    /// Where every model's ticks count from. If each followed its own camera, they would drift
    /// into each other's way; so there is one origin, and it follows the camera of `lead`.
    origin: Option<Seconds>,
    lead: Option<usize>,
}

/// What each device decides for itself.
#[derive(Debug)]
struct Lane {
    governor: Governor,
    /// Whose turn comes next in rotation, and how many it has had in a row.
    rotation: (usize, f64),
}

impl Scheduler {
    pub fn new(workload: &Workload) -> Self {
        let paced = workload.policy == Policy::Paced;
        let runner = |(index, task): (usize, &Task)| {
            let offset = if paced || task.copy_of.is_some() { task.offset } else { 0.0 };
            Runner::new(index, Task { offset, ..task.clone() })
        };
        let lane = |device| (device, Lane { governor: Governor::new(workload.tasks.len()), rotation: (0, 0.0) });
        let mut scheduler = Self {
            policy: workload.policy,
            runners: workload.tasks.iter().enumerate().map(runner).collect(),
            cameras: workload.camera_fps.iter().copied().map(Arrivals::new).collect(),
            lanes: workload.devices().into_iter().map(lane).collect(),
            origin: None,
            lead: None,
        };
        scheduler.choose_lead();
        scheduler
    }

    /// The fastest model that takes frames.
    fn choose_lead(&mut self) {
        let watching = self.runners.iter().enumerate().filter(|(_, runner)| runner.watches(runner.task.camera));
        let periods = watching.filter_map(|(index, runner)| Some((index, runner.task.period()?, runner.task.cost())));
        let fastest = periods.min_by(|a, b| a.1.total_cmp(&b.1).then(a.2.total_cmp(&b.2)));
        self.lead = fastest.filter(|_| self.policy == Policy::Paced).map(|(index, ..)| index);
    }

    /// The task asks for another rate from now on.
    pub fn handle_rate(&mut self, task: usize, fps: Option<f64>, now: Seconds) {
        let elapsed = self.since_origin(now);
        let first = self.runners[task].first_copy;
        // Copies tick evenly apart, as they did from the start.
        let place = (task - first) as f64 / self.copies(task).count() as f64;
        let start = self.runners[first].task.offset;
        let runner = &mut self.runners[task];
        (runner.task.fps, runner.task.offset, runner.due) = (fps, start + fps.map_or(0.0, |fps| place / fps), None);
        runner.ticks = fps.map(|fps| Ticks::new(fps, runner.task.offset));
        runner.ticks.iter_mut().for_each(|ticks| _ = ticks.advance(elapsed));
        let device = runner.task.device;
        let load = self.on(device).map(|(_, runner)| self.usable_fps(runner) * runner.cost(|cost| cost.expected)).sum();
        self.lanes.values_mut().for_each(|lane| lane.governor.restore(task, fps, load));
        self.choose_lead();
    }

    /// A result that is under way is still finished.
    pub fn handle_pause(&mut self, task: usize, paused: bool, now: Seconds) {
        self.advance(now);
        let runner = &mut self.runners[task];
        if std::mem::replace(&mut runner.paused, paused) != paused {
            let fps = runner.task.fps;
            self.handle_rate(task, fps, now);
        }
    }

    /// The task's turn failed, and its result will not come.
    pub fn handle_turn_failure(&mut self, task: usize) {
        (self.runners[task].job, self.runners[task].running) = (None, false);
    }

    /// Whether a crop waits for the task and its copies. Starting on one uses this up.
    pub fn handle_crops(&mut self, task: usize, has_crop: bool, now: Seconds) {
        self.advance(now);
        self.copies(task).for_each(|runner| runner.has_crop = has_crop);
    }

    fn copies(&mut self, task: usize) -> impl Iterator<Item = &mut Runner> {
        let first = self.runners[task].first_copy;
        self.runners.iter_mut().filter(move |runner| runner.first_copy == first)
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
        let is_wanted = self.runners.iter().any(|runner| runner.watches(camera) && would_use(runner));
        if !is_wanted {
            self.cameras[camera].record_skipped(now);
        }
        is_wanted
    }

    /// Whether every model on the camera has taken its newest frame. While all are paused, none has.
    pub fn is_taken(&self, camera: usize) -> bool {
        let mut watching = self.runners.iter().filter(|runner| runner.watches(camera)).peekable();
        watching.peek().is_some() && watching.all(|runner| !self.cameras[camera].has_frame_after(runner.used_frame))
    }

    /// The device has finished the task's turn, which took `cost`.
    pub fn handle_turn_end(&mut self, task: usize, cost: Seconds, now: Seconds) {
        let runner = &mut self.runners[task];
        let Some(job) = runner.job else { return };
        runner.running = false;
        runner.costs[job.slice].observe(cost);
        runner.job = (job.slice + 1 < runner.costs.len()).then_some(Job { slice: job.slice + 1, ..job });
        if self.policy == Policy::Paced && runner.job.is_none() {
            self.govern(self.runners[task].task.device, now);
        }
    }

    pub fn poll_turn(&mut self, now: Seconds) -> Option<Turn> {
        self.advance(now);
        let outside_turns = |runner: &Runner| runner.task.express || self.policy == Policy::Free;
        if let Some(task) = self.runners.iter().position(|runner| outside_turns(runner) && self.is_ready(runner)) {
            return self.start(task, now);
        }
        let choose = |device: usize| {
            if self.on(device).any(|(_, runner)| runner.running && !outside_turns(runner)) {
                None
            } else if self.policy == Policy::RoundRobin {
                self.next_in_rotation(device)
            } else {
                self.most_urgent(device).or_else(|| self.fill_gap(device, now))
            }
        };
        // Of copies that could take the same frame, the one that has rested longest gets it.
        let rested = |task: &usize| self.runners[*task].last_turn;
        let task = self.lanes.keys().copied().filter_map(choose).min_by(|a, b| rested(a).total_cmp(&rested(b)))?;
        self.rotate_past(task);
        self.start(task, now)
    }

    pub fn poll_wake(&self) -> Option<Seconds> {
        let origin = self.origin?;
        self.runners.iter().filter_map(|runner| Some(origin + runner.ticks.as_ref()?.next())).reduce(f64::min)
    }

    pub fn poll_rate_change(&mut self) -> Option<RateChange> {
        self.lanes.values_mut().find_map(|lane| lane.governor.changes.pop_front())
    }

    /// Ticks that had a frame, but no turn before the next tick.
    pub fn missed(&self, task: usize) -> u64 {
        self.runners[task].missed
    }

    /// What each of its turns is expected to take.
    pub fn costs(&self, task: usize) -> Vec<Seconds> {
        self.runners[task].costs.iter().map(|cost| cost.expected).collect()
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
            let camera = &self.cameras[runner.task.camera];
            let has_frame = runner.has_input(camera);
            let Some(ticks) = &mut runner.ticks else { continue };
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
            if !has_frame
                && !runner.task.on_crops
                && let Some(followed) = followed_camera
            {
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
        !runner.running && (runner.job.is_some() || may_start && runner.has_input(&self.cameras[runner.task.camera]))
    }

    fn on(&self, device: usize) -> impl Iterator<Item = (usize, &Runner)> {
        self.runners.iter().enumerate().filter(move |(_, runner)| runner.task.device == device)
    }

    fn ready(&self, device: usize) -> impl Iterator<Item = (usize, &Runner)> {
        self.on(device).filter(|(_, runner)| self.is_ready(runner))
    }

    fn most_urgent(&self, device: usize) -> Option<usize> {
        let due = self.ready(device).filter(|(_, runner)| runner.ticks.is_some());
        due.reduce(|best, next| if next.1.goes_before(best.1) { next } else { best }).map(|(task, _)| task)
    }

    fn fill_gap(&self, device: usize, now: Seconds) -> Option<usize> {
        let elapsed = self.since_origin(now);
        let expects_input = |runner: &Runner| match runner.task.on_crops {
            true => runner.has_crop,
            false => self.cameras[runner.task.camera].is_delivering(now),
        };
        let expecting = self.on(device).filter(|(_, runner)| runner.is_governed() && expects_input(runner));
        let next_need = expecting.map(|(_, runner)| runner.due.unwrap_or(runner.next_tick()));
        let gap = next_need.fold(f64::INFINITY, f64::min) - elapsed;
        let fits = |runner: &Runner, slice: usize| {
            // An estimate that one bad moment pushed past every gap would never be corrected.
            let cost = &runner.costs[slice];
            let stale = elapsed - runner.last_turn > GAP_RETRY;
            HAND_OVER + if stale { cost.expected.min(cost.at_start) } else { cost.expected } <= gap
        };
        // The longest wait goes first: a short model that came round again would spoil the gap
        // that a longer one needs.
        let fitting = self.ready(device).filter(|(_, runner)| fits(runner, runner.job.map_or(0, |job| job.slice)));
        fitting.min_by(|a, b| a.1.last_turn.total_cmp(&b.1.last_turn)).map(|(task, _)| task)
    }

    /// Strict turns in the file's order, `weight` in a row.
    fn next_in_rotation(&self, device: usize) -> Option<usize> {
        let (first, _) = self.lanes[&device].rotation;
        self.ready(device).map(|(task, _)| task).min_by_key(|task| (*task < first, *task))
    }

    fn rotate_past(&mut self, task: usize) {
        let Task { device, weight, .. } = self.runners[task].task;
        let Some(Lane { rotation, .. }) = self.lanes.get_mut(&device) else { return };
        let had = if task == rotation.0 { rotation.1 + 1.0 } else { 1.0 };
        *rotation = if had >= weight.unwrap_or(1.0) { ((task + 1) % self.runners.len(), 0.0) } else { (task, had) };
    }

    fn start(&mut self, task: usize, now: Seconds) -> Option<Turn> {
        let origin = self.origin?;
        let runner = &mut self.runners[task];
        let job = match runner.job {
            Some(job) => job,
            None => {
                let tick = runner.due.take().map_or(now, |tick| origin + tick);
                let deadline = runner.next_tick();
                let frame = match runner.task.on_crops {
                    true => 0,
                    false => self.cameras[runner.task.camera].choose(runner.used_frame, tick, origin + deadline)?,
                };
                self.copies(task).for_each(|copy| (copy.used_frame, copy.has_crop) = (Some(frame), false));
                Job { frame, slice: 0, deadline }
            }
        };
        let runner = &mut self.runners[task];
        (runner.job, runner.running, runner.last_turn) = (Some(job), true, now - origin);
        Some(Turn { task, slice: job.slice, frame: job.frame })
    }

    fn govern(&mut self, device: usize, now: Seconds) {
        let fps_here = |runner: &Runner| if runner.task.device == device { self.usable_fps(runner) } else { 0.0 };
        let load = self.on(device).map(|(_, runner)| fps_here(runner) * runner.cost(CostEstimate::confirmed)).sum();
        if !self.lanes[&device].governor.needs_review(load) {
            return;
        }
        let demand = |runner: &Runner| {
            let mut demand = Demand::new(&runner.task, runner.cost(|cost| cost.expected));
            demand.fps = fps_here(runner);
            demand
        };
        let demands: Vec<Demand> = self.runners.iter().map(demand).collect();
        let elapsed = self.since_origin(now);
        let Some(lane) = self.lanes.get_mut(&device) else { return };
        for ((runner, demand), fps) in self.runners.iter_mut().zip(&demands).zip(lane.governor.review(&demands, now)) {
            if let (Some(ticks), Some(asked), true) = (&mut runner.ticks, runner.task.fps, runner.task.device == device)
            {
                ticks.set_fps(if fps == demand.fps { asked } else { fps }, elapsed);
            }
        }
    }

    /// The rate that time must be found for: a model cannot use more frames than there are.
    fn usable_fps(&self, runner: &Runner) -> f64 {
        let most = if runner.task.on_crops { f64::INFINITY } else { self.cameras[runner.task.camera].highest_fps() };
        runner.task.fps.filter(|_| runner.is_governed()).map_or(0.0, |fps| fps.min(most))
    }
}
