//! Gives each model its turns: the scheduler behind a lock, on a real clock.
//!
//! Whoever brings news (a frame, the end of a turn, a tick) also hands out the turns that follow
//! from it. So between two turns only one thread has to wake: the next model's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::crops::{Crop, Crops};
use crate::camera::{Captured, Mailbox};
use crate::pipeline::messages::Subject;
use crate::schedule::{RateChange, Scheduler, Seconds, Turn, Workload};

/// Results wait for an earlier one on a slower copy, but no more than this many.
pub const MOST_WAITING: usize = 64;

pub struct Grant {
    pub turn: Turn,
    /// For the first slice. The later ones go on with the same frame.
    pub input: Option<Input>,
}

pub struct Input {
    /// Its place among the model's results, whichever copy finishes first.
    pub ticket: u64,
    pub captured: Arc<Captured>,
    /// For a cascade.
    pub subject: Option<Subject>,
}

struct State {
    scheduler: Scheduler,
    mailboxes: Vec<Mailbox>,
    /// By model, as are the next two.
    crops: Vec<Crops>,
    next_tickets: Vec<u64>,
    /// Kept only for a camera that waits for its models.
    settled_tickets: Vec<u64>,
    /// By task, as is the next.
    grants: Vec<Option<Grant>>,
    granted_at: Vec<Option<Instant>>,
    first_turn: Option<Instant>,
    /// When the clock's thread will wake by itself.
    alarm: Seconds,
    stopped: bool,
}

/// Where a task's input comes from.
struct Origin {
    model: usize,
    /// `None` for crops.
    camera: Option<usize>,
}

pub struct Submitter {
    state: Mutex<State>,
    origins: Vec<Origin>,
    granted: Vec<Condvar>,
    alarm_moved: Condvar,
    frame_taken: Condvar,
    epoch: Instant,
}

/// What the watchdog goes by.
pub struct Pulse {
    /// By task: when its turn in progress was granted.
    pub granted_at: Vec<Option<Instant>>,
    /// How long the clock's thread has overslept.
    pub lateness: Seconds,
}

impl Submitter {
    pub fn new(workload: &Workload) -> Self {
        let models = workload.models();
        let state = State {
            scheduler: Scheduler::new(workload),
            mailboxes: workload.camera_fps.iter().map(|_| Mailbox::default()).collect(),
            crops: models.iter().map(|_| Crops::default()).collect(),
            next_tickets: vec![0; models.len()],
            settled_tickets: vec![0; models.len()],
            grants: workload.tasks.iter().map(|_| None).collect(),
            granted_at: vec![None; workload.tasks.len()],
            first_turn: None,
            alarm: f64::INFINITY,
            stopped: false,
        };
        let origins = models.into_iter().enumerate().flat_map(|(model, tasks)| {
            workload.tasks[tasks]
                .iter()
                .map(move |task| Origin { model, camera: (!task.on_crops).then_some(task.camera) })
        });
        Self {
            state: Mutex::new(state),
            origins: origins.collect(),
            granted: workload.tasks.iter().map(|_| Condvar::new()).collect(),
            alarm_moved: Condvar::new(),
            frame_taken: Condvar::new(),
            epoch: Instant::now(),
        }
    }

    /// On the monotonic clock, so that a step of the wall clock disturbs no rate.
    pub fn now(&self) -> Seconds {
        self.since_start(Instant::now())
    }

    pub fn since_start(&self, moment: Instant) -> Seconds {
        moment.duration_since(self.epoch).as_secs_f64()
    }

    pub fn first_turn(&self) -> Option<Instant> {
        self.state.lock().first_turn
    }

    pub fn inspect<T>(&self, read: impl FnOnce(&Scheduler) -> T) -> T {
        read(&self.state.lock().scheduler)
    }

    /// `change` also gets the time.
    pub fn adjust(&self, change: impl FnOnce(&mut Scheduler, Seconds)) {
        let mut state = self.state.lock();
        change(&mut state.scheduler, self.now());
        self.hand_out(&mut state);
        self.frame_taken.notify_all();
    }

    /// `None` if its lock cannot be had.
    pub fn pulse(&self) -> Option<Pulse> {
        let state = self.state.try_lock_for(Duration::from_millis(250))?;
        Some(Pulse { granted_at: state.granted_at.clone(), lateness: self.now() - state.alarm })
    }

    pub fn newest_frame(&self, camera: usize) -> Option<Arc<Captured>> {
        self.state.lock().mailboxes[camera].newest()
    }

    /// `task` is any copy of the model that they are for.
    pub fn offer_crops(&self, task: usize, frame: u64, crops: Vec<Crop>) {
        let state = &mut *self.state.lock();
        let queue = &mut state.crops[self.origins[task].model];
        queue.offer(frame, crops, self.now());
        state.scheduler.handle_crops(task, !queue.is_empty(), self.now());
        self.hand_out(state);
    }

    pub fn wants_frame(&self, camera: usize) -> bool {
        let mut state = self.state.lock();
        let is_wanted = state.scheduler.handle_offer(camera, self.now());
        self.hand_out(&mut state);
        is_wanted
    }

    /// Also waits while one more frame could make a model give up on a slow copy's result.
    pub fn wait_until_taken(&self, camera: usize) {
        let is_backed_up = |state: &State| {
            let mut models = self.origins.iter().filter(|origin| origin.camera == Some(camera)).map(|it| it.model);
            models.any(|model| state.next_tickets[model] - state.settled_tickets[model] >= MOST_WAITING as u64)
        };
        self.frame_taken.wait_while(&mut self.state.lock(), |state| {
            !state.stopped && (!state.scheduler.is_taken(camera) || is_backed_up(state))
        });
    }

    /// Their results have been published, or have failed.
    pub fn settle_tickets_below(&self, model: usize, ticket: u64) {
        self.state.lock().settled_tickets[model] = ticket;
        self.frame_taken.notify_all();
    }

    pub fn deliver(&self, camera: usize, captured: Captured) {
        let mut state = self.state.lock();
        state.scheduler.handle_frame(camera, captured.stamp.number, self.now());
        let pushed_out = state.mailboxes[camera].put(captured);
        self.hand_out(&mut state);
        drop(state);
        drop(pushed_out);
    }

    /// `None` once stopped.
    pub fn wait_for_turn(&self, task: usize) -> Option<Grant> {
        let mut state = self.state.lock();
        self.granted[task].wait_while(&mut state, |state| state.grants[task].is_none() && !state.stopped);
        state.grants[task].take().filter(|_| !state.stopped)
    }

    /// A turn that failed has no cost. Returns the changes of rate that this turn brought about.
    pub fn end_turn(&self, task: usize, cost: Option<Seconds>) -> Vec<RateChange> {
        let mut state = self.state.lock();
        state.granted_at[task] = None;
        match cost {
            Some(cost) => state.scheduler.handle_turn_end(task, cost, self.now()),
            None => state.scheduler.handle_turn_failure(task),
        }
        self.hand_out(&mut state);
        std::iter::from_fn(|| state.scheduler.poll_rate_change()).collect()
    }

    /// Brings the ticks, until stopped.
    pub fn keep_time(&self) {
        let mut state = self.state.lock();
        while !state.stopped {
            self.hand_out(&mut state);
            state.alarm = state.scheduler.poll_wake().unwrap_or(f64::INFINITY);
            match Duration::try_from_secs_f64(state.alarm.max(0.0)) {
                Ok(alarm) => drop(self.alarm_moved.wait_until(&mut state, self.epoch + alarm)),
                Err(_) => self.alarm_moved.wait(&mut state),
            }
        }
    }

    pub fn stop(&self) {
        self.state.lock().stopped = true;
        for waiting in self.granted.iter().chain([&self.alarm_moved, &self.frame_taken]) {
            waiting.notify_all();
        }
    }

    fn take_input(&self, state: &mut State, turn: Turn, now: Seconds) -> Option<Input> {
        let Origin { model, camera } = self.origins[turn.task];
        let (captured, subject) = match camera {
            Some(camera) => (state.mailboxes[camera].get(turn.frame)?, None),
            None => {
                let Crop { captured, subject } = state.crops[model].take()?;
                state.scheduler.handle_crops(turn.task, !state.crops[model].is_empty(), now);
                (captured, Some(subject))
            }
        };
        state.next_tickets[model] += 1;
        Some(Input { ticket: state.next_tickets[model] - 1, captured, subject })
    }

    fn hand_out(&self, state: &mut State) {
        let now = self.now();
        while let Some(turn) = state.scheduler.poll_turn(now) {
            let input = if turn.slice == 0 { self.take_input(state, turn, now) } else { None };
            state.grants[turn.task] = Some(Grant { turn, input });
            state.granted_at[turn.task] = Some(Instant::now());
            state.first_turn.get_or_insert_with(Instant::now);
            self.granted[turn.task].notify_one();
            self.frame_taken.notify_all();
        }
        if state.scheduler.poll_wake().is_some_and(|wake| wake < state.alarm) {
            self.alarm_moved.notify_one();
        }
    }
}
