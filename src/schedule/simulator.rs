//! Runs the real scheduler on a virtual clock.

use std::collections::BTreeMap;
use std::ops::Range;

use super::driver_model::{Device, PREEMPTION, PROCESS_TIME_SLICE, Work, kernel_length};
use super::governor::RateChange;
use super::ids::{CameraId, TaskId, TaskInput};
use super::lending::Busy;
use super::measures::{Measures, Sample, WARM_UP, measure};
use super::scheduler::{Scheduler, Turn};
use super::shortfall::{Account, RateNews, ShortfallWatch};
use super::workload::{HAND_OVER, Lane, Policy, Seconds, Task, Workload};

/// How often the appliance looks for shortfalls.
const WATCH_INTERVAL: Seconds = 0.25;

/// How a camera differs from an even one at its stated rate.
#[derive(Clone, Copy, Debug)]
pub struct Quirks {
    /// Its real rate over its stated one.
    pub speed: f64,
    /// A frame arrives up to this long after it was captured.
    pub jitter: Seconds,
    /// Frames are held back until there are this many.
    pub burst: u64,
}

impl Default for Quirks {
    fn default() -> Self {
        Self { speed: 1.0, jitter: 0.000_2, burst: 1 }
    }
}

/// Something happens on that camera for all its models, and in all their tiles.
#[derive(Clone, Debug)]
pub struct BusySpan {
    pub camera: CameraId,
    pub span: Range<Seconds>,
    pub busy: Busy,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub duration: Seconds,
    pub seed: u64,
    /// The standard deviation of a turn's cost, as a share of it.
    pub noise: f64,
    /// For each camera in order. Those beyond the end have none.
    pub quirks: Vec<Quirks>,
    /// From then on, no camera has any quirks but its speed.
    pub calm_from: Seconds,
    /// Costs are multiplied by the factor during the span.
    pub slowdown: Option<(Range<Seconds>, f64)>,
    /// That camera is lost during the span.
    pub outage: Option<(CameraId, Range<Seconds>)>,
    /// Outside these spans, the cameras are quiet.
    pub busy: Vec<BusySpan>,
    /// Under `free`: each model is in a process of its own.
    pub separate_processes: bool,
    /// Whether to look for shortfalls, as the appliance does.
    pub is_watched: bool,
}

impl Scenario {
    /// What `plan` assumes. `duration` comes on top of the warm-up.
    pub fn typical(duration: Seconds) -> Self {
        Self {
            duration: WARM_UP + duration,
            seed: 1,
            noise: 0.025,
            quirks: Vec::new(),
            calm_from: f64::INFINITY,
            slowdown: None,
            outage: None,
            busy: Vec::new(),
            separate_processes: false,
            is_watched: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TurnRecord {
    pub turn: Turn,
    pub start: Seconds,
    pub end: Seconds,
    /// It was the last slice of its job's last item.
    pub ends_result: bool,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub duration: Seconds,
    pub turns: Vec<TurnRecord>,
    /// Each model's results on each camera, with how it stood at the end.
    feeds: Vec<(Account, Vec<Sample>)>,
    pub rate_changes: Vec<(Seconds, RateChange)>,
    pub rate_news: Vec<(Seconds, RateNews)>,
    /// Frames that no model would have used.
    pub skipped_frames: u64,
}

/// Each of these is of the task and its copies together.
impl Outcome {
    fn feed(&self, task: TaskId) -> &(Account, Vec<Sample>) {
        let is_its = |(account, _): &&(Account, _)| account.model == task.model && account.input == task.input;
        self.feeds.iter().find(is_its).expect("only tasks of the simulated workload are asked for")
    }

    pub fn results(&self, task: TaskId) -> &[Sample] {
        &self.feed(task).1
    }

    pub fn missed(&self, task: TaskId) -> u64 {
        self.feed(task).0.counts.missed
    }

    pub fn granted_fps(&self, task: TaskId) -> Option<f64> {
        self.feed(task).0.granted_fps()
    }

    pub fn measures(&self, task: TaskId) -> Measures {
        let granted = self.granted_fps(task);
        let mut measures = measure(&[(self.results(task), WARM_UP, self.duration)], granted);
        // A model that is too slow to be seen twice has its rate, unless it missed a turn.
        if let Some(fps) = granted.filter(|fps| fps * (self.duration - WARM_UP) < 2.0 && self.missed(task) == 0) {
            measures.fps = fps;
        }
        measures
    }
}

struct SimulatedCamera {
    id: CameraId,
    quirks: Quirks,
    start: Seconds,
    fps: f64,
    next_frame: u64,
    next_arrival: Seconds,
    is_lost: bool,
}

impl SimulatedCamera {
    fn capture_time(&self, frame: u64) -> Seconds {
        self.start + frame as f64 / self.fps
    }

    fn move_on(&mut self, is_calm: bool, random: &mut fastrand::Rng) {
        let Quirks { jitter, burst, .. } = if is_calm { Quirks::default() } else { self.quirks };
        self.next_frame += 1;
        let sent = self.capture_time(self.next_frame.next_multiple_of(burst));
        self.next_arrival = self.next_arrival.max(sent + jitter * random.f64());
    }
}

struct Simulation<'a> {
    workload: &'a Workload,
    scenario: &'a Scenario,
    random: fastrand::Rng,
    scheduler: Scheduler,
    devices: BTreeMap<usize, Device>,
    cameras: Vec<SimulatedCamera>,
    tasks: Vec<SimulatedTask<'a>>,
    outcome: Outcome,
}

struct SimulatedTask<'a> {
    task: &'a Task,
    /// The turn in progress, and when it started.
    turn: Option<(Turn, Seconds)>,
    /// The factor on the costs of the result that is under way.
    variation: f64,
    results: Vec<Sample>,
}

pub fn simulate(workload: &Workload, scenario: &Scenario) -> Outcome {
    let mut simulation = Simulation::new(workload, scenario);
    let mut watch = ShortfallWatch::default();
    let mut next_look = 0.0;
    let mut now = 0.0;
    while now < scenario.duration {
        simulation.deliver_frames(now);
        simulation.end_turns(now);
        simulation.start_turns(now);
        if scenario.is_watched && now >= next_look {
            let news = watch.observe(&simulation.scheduler.accounts(), now);
            simulation.outcome.rate_news.extend(news.into_iter().map(|news| (now, news)));
            next_look += WATCH_INTERVAL;
        }
        now = simulation.next_event(now);
    }
    simulation.finish()
}

impl<'a> Simulation<'a> {
    fn new(workload: &'a Workload, scenario: &'a Scenario) -> Self {
        let mut random = fastrand::Rng::with_seed(scenario.seed);
        let mut cameras = Vec::new();
        for (index, (id, stated)) in workload.cameras.iter().enumerate() {
            let quirks = scenario.quirks.get(index).copied().unwrap_or_default();
            let fps = stated.fps * quirks.speed;
            let start = if index == 0 { 0.0 } else { random.f64() / fps };
            cameras.push(SimulatedCamera {
                id: *id,
                quirks,
                start,
                fps,
                next_frame: 0,
                next_arrival: start,
                is_lost: false,
            });
        }
        let simulated = |task| SimulatedTask { task, turn: None, variation: 1.0, results: Vec::new() };
        let devices = workload.devices().into_iter();
        Self {
            workload,
            scenario,
            random,
            scheduler: Scheduler::new(workload),
            devices: devices.map(|index| (index, Device::new(scenario.separate_processes))).collect(),
            cameras,
            tasks: workload.tasks.iter().map(simulated).collect(),
            outcome: Outcome { duration: scenario.duration, ..Outcome::default() },
        }
    }

    fn deliver_frames(&mut self, now: Seconds) {
        for camera in self.cameras.iter_mut().filter(|camera| camera.next_arrival <= now) {
            let outage = self.scenario.outage.as_ref();
            let is_lost = outage.is_some_and(|(lost, span)| *lost == camera.id && span.contains(&now));
            if is_lost && !camera.is_lost {
                self.scheduler.handle_camera_lost(camera.id, now);
            }
            camera.is_lost = is_lost;
            if !is_lost && self.scheduler.handle_offer(camera.id, now) {
                self.scheduler.handle_frame(camera.id, camera.next_frame, now);
                let mut spans = self.scenario.busy.iter();
                let busy =
                    spans.find(|busy| busy.camera == camera.id && busy.span.contains(&now)).map(|span| span.busy);
                let input = TaskInput::Camera(camera.id);
                for task in self.workload.tasks.iter().filter(|task| task.max_fps.is_some() && task.id.input == input) {
                    self.scheduler.handle_busy(task.id.model, camera.id, busy, task.tiles, now);
                }
            } else {
                self.outcome.skipped_frames += 1;
            }
            camera.move_on(now >= self.scenario.calm_from, &mut self.random);
        }
    }

    fn end_turns(&mut self, now: Seconds) {
        for index in self.devices.values_mut().filter_map(|device| device.poll_finished(now)) {
            let simulated = &mut self.tasks[index];
            let Some((turn, start)) = simulated.turn.take() else { continue };
            self.scheduler.handle_turn_end(turn.task, now - start - HAND_OVER, now);
            let ends_result = !self.scheduler.has_job(turn.task);
            self.outcome.turns.push(TurnRecord { turn, start, end: now, ends_result });
            if ends_result {
                let camera = self.cameras.iter().find(|camera| TaskInput::Camera(camera.id) == turn.task.input);
                let captured = camera.map_or(start, |camera| camera.capture_time(turn.frame));
                simulated.results.push(Sample { at: now, latency: now - captured });
            }
            while let Some(change) = self.scheduler.poll_rate_change() {
                self.outcome.rate_changes.push((now, change));
            }
        }
    }

    fn start_turns(&mut self, now: Seconds) {
        // The worst case: a crowd that never runs out of crops, and clients that never stop asking.
        for task in self.workload.tasks.iter().filter(|task| task.id.input.is_queue()) {
            self.scheduler.handle_queue(task.id.model, task.id.input, true, now);
        }
        while let Some(turn) = self.scheduler.poll_turn(now) {
            let Some(index) = self.tasks.iter().position(|simulated| simulated.task.id == turn.task) else { continue };
            let work = self.work(index, turn, now);
            self.devices.entry(turn.task.device).or_default().submit(work);
            self.tasks[index].turn = Some((turn, now));
        }
    }

    fn work(&mut self, index: usize, turn: Turn, now: Seconds) -> Work {
        let simulated = &mut self.tasks[index];
        let scenario = self.scenario;
        let task = simulated.task;
        if turn.slice == 0 && task.is_on_cpu {
            simulated.variation = (task.variation * normal(&mut self.random)).exp();
        }
        let slowdown = scenario.slowdown.as_ref().filter(|(span, _)| span.contains(&now));
        let factor = slowdown.map_or(1.0, |(_, factor)| *factor) * (1.0 + scenario.noise * normal(&mut self.random));
        let is_contended = || {
            self.workload.policy == Policy::Free || self.workload.tasks.iter().any(|task| task.lane == Lane::Express)
        };
        let quantum = if scenario.separate_processes {
            PROCESS_TIME_SLICE
        } else if task.lane == Lane::Background {
            PREEMPTION
        } else if is_contended() {
            kernel_length(task.item_cost())
        } else {
            f64::INFINITY
        };
        Work {
            task: index,
            left: HAND_OVER + task.slices[turn.slice] * simulated.variation * factor,
            quantum,
            lane: if scenario.separate_processes { Lane::Shared } else { task.lane },
        }
    }

    /// Passes over the ends of quanta, which the scheduler never hears of.
    fn next_event(&mut self, mut now: Seconds) -> Seconds {
        let arrivals = self.cameras.iter().map(|camera| camera.next_arrival);
        let next = arrivals.chain(self.scheduler.poll_wake()).fold(self.scenario.duration, f64::min).max(now);
        loop {
            let wakes = self.devices.values_mut().filter_map(|device| device.poll_wake(now));
            now = wakes.fold(next, f64::min).max(now);
            if now >= next || self.devices.values().any(|device| device.completes_work_at(now)) {
                return now;
            }
            for device in self.devices.values_mut() {
                device.poll_finished(now);
            }
        }
    }

    fn finish(mut self) -> Outcome {
        for account in self.scheduler.accounts() {
            let is_its = |simulated: &&SimulatedTask| {
                simulated.task.id.model == account.model && simulated.task.id.input == account.input
            };
            let mut results: Vec<Sample> =
                self.tasks.iter().filter(is_its).flat_map(|simulated| simulated.results.clone()).collect();
            results.sort_by(|a, b| a.at.total_cmp(&b.at));
            self.outcome.feeds.push((account, results));
        }
        self.outcome
    }
}

/// A standard normal variate, by Box and Muller's method.
fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}
