//! Gives each model its turns: the scheduler behind a lock, on a real clock.
//!
//! Whoever brings news (a frame, the end of a turn, a tick) also hands out the turns that follow
//! from it. So between two turns only one thread has to wake: the next model's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::camera::{Captured, Mailbox};
use crate::schedule::{RateChange, Scheduler, Seconds, Turn, Workload};

pub struct Grant {
    pub turn: Turn,
    /// For the first slice. The later ones go on with the same frame.
    pub captured: Option<Arc<Captured>>,
}

struct State {
    scheduler: Scheduler,
    mailboxes: Vec<Mailbox>,
    /// By task.
    grants: Vec<Option<Grant>>,
    first_turn: Option<Instant>,
    /// When the clock's thread will wake by itself.
    alarm: Seconds,
    stopped: bool,
}

pub struct Submitter {
    state: Mutex<State>,
    camera_of: Vec<usize>,
    granted: Vec<Condvar>,
    alarm_moved: Condvar,
    frame_taken: Condvar,
    epoch: Instant,
}

impl Submitter {
    pub fn new(workload: &Workload) -> Self {
        let state = State {
            scheduler: Scheduler::new(workload),
            mailboxes: workload.camera_fps.iter().map(|_| Mailbox::default()).collect(),
            grants: workload.tasks.iter().map(|_| None).collect(),
            first_turn: None,
            alarm: f64::INFINITY,
            stopped: false,
        };
        Self {
            state: Mutex::new(state),
            camera_of: workload.tasks.iter().map(|task| task.camera).collect(),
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

    pub fn wants_frame(&self, camera: usize) -> bool {
        let mut state = self.state.lock();
        let is_wanted = state.scheduler.handle_offer(camera, self.now());
        self.hand_out(&mut state);
        is_wanted
    }

    pub fn wait_until_taken(&self, camera: usize) {
        self.frame_taken
            .wait_while(&mut self.state.lock(), |state| !state.stopped && !state.scheduler.is_taken(camera));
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

    /// Returns the changes of rate that this turn's cost brought about.
    pub fn end_turn(&self, task: usize, cost: Seconds) -> Vec<RateChange> {
        let mut state = self.state.lock();
        state.scheduler.handle_turn_end(task, cost, self.now());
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

    fn hand_out(&self, state: &mut State) {
        let now = self.now();
        while let Some(turn) = state.scheduler.poll_turn(now) {
            let captured = state.mailboxes[self.camera_of[turn.task]].get(turn.frame).filter(|_| turn.slice == 0);
            state.grants[turn.task] = Some(Grant { turn, captured });
            state.first_turn.get_or_insert_with(Instant::now);
            self.granted[turn.task].notify_one();
            self.frame_taken.notify_all();
        }
        if state.scheduler.poll_wake().is_some_and(|wake| wake < state.alarm) {
            self.alarm_moved.notify_one();
        }
    }
}
