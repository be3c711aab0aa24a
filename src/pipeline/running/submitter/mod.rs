//! The dispatcher behind a lock, on a real clock.
//!
//! Whoever brings news (a frame, the end of a turn, a tick) also hands out the turns that follow
//! from it. So between two turns only one thread has to wake: the next engine's.

mod clients;

mod trials;
mod updates;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::shared::ModelConfiguration;
use crate::camera::Captured;
use crate::pipeline::dispatch::{ClientAnswer, Dispatcher, Grant, ModelSnapshot, RequestId};
use crate::schedule::{Account, CameraId, EngineId, ModelId, Policy, Seconds, Turn, Workload};
pub use trials::TrialInProgress;

pub type Configuration = Arc<ModelConfiguration>;

type Reply = oneshot::Sender<ClientAnswer<Configuration>>;

pub struct Submitter {
    state: Mutex<State>,
    /// This wakes the clock's thread when it must wake sooner than it had planned.
    alarm_moved: Condvar,
    /// This wakes the threads that wait for some condition of the dispatcher.
    changed: Condvar,
    epoch: Instant,
}

struct State {
    dispatcher: Dispatcher<Configuration>,
    engines: BTreeMap<EngineId, SyncSender<Grant<Configuration>>>,
    /// Each of these wakes an interpreter's thread, which then fetches its notices.
    interpreters: BTreeMap<ModelId, SyncSender<()>>,
    replies: BTreeMap<RequestId, Reply>,
    requests_so_far: u64,
    trial: Option<TrialInProgress>,
    first_turn: Option<Instant>,
    /// The time at which each camera's last turn ended.
    last_turn_ends: BTreeMap<CameraId, Seconds>,
    /// The time at which the clock's thread will wake by itself.
    alarm: Seconds,
}

/// What follows from some news. It is done after the lock has been let go.
#[derive(Default)]
struct PendingActions {
    grants: Vec<(SyncSender<Grant<Configuration>>, Grant<Configuration>)>,
    wakes: Vec<SyncSender<()>>,
    /// A client that has gone has no reply.
    answers: Vec<(Option<Reply>, ClientAnswer<Configuration>)>,
    /// These frames are only dropped, which gives their buffers back to the camera.
    released: Vec<Arc<Captured>>,
}

impl PendingActions {
    fn run(self) {
        // An engine has one turn at a time, so its channel has room. One that has died fails the pipeline.
        for (engine, grant) in self.grants {
            engine.try_send(grant).ok();
        }
        for interpreter in self.wakes {
            interpreter.try_send(()).ok();
        }
        for (reply, answer) in self.answers {
            if let Some(reply) = reply {
                reply.send(answer).ok();
            }
        }
    }
}

/// What the watchdog goes by.
pub struct Progress {
    /// Each turn in progress comes with the time at which it was granted.
    pub turns: Vec<(Turn, Seconds)>,
    pub trial: Option<TrialInProgress>,
    /// How long the clock's thread has overslept.
    pub lateness: Seconds,
}

impl Submitter {
    pub fn new(policy: Policy) -> Self {
        let state = State {
            dispatcher: Dispatcher::new(policy),
            engines: BTreeMap::new(),
            interpreters: BTreeMap::new(),
            replies: BTreeMap::new(),
            requests_so_far: 0,
            trial: None,
            first_turn: None,
            last_turn_ends: BTreeMap::new(),
            alarm: f64::INFINITY,
        };
        Self { state: Mutex::new(state), alarm_moved: Condvar::new(), changed: Condvar::new(), epoch: Instant::now() }
    }

    /// The clock is monotonic, so that a step of the wall clock disturbs no rate.
    pub fn now(&self) -> Seconds {
        self.since_start(Instant::now())
    }

    pub fn since_start(&self, moment: Instant) -> Seconds {
        moment.duration_since(self.epoch).as_secs_f64()
    }

    pub fn first_turn(&self) -> Option<Instant> {
        self.state.lock().first_turn
    }

    /// Returns for how long no turn has been in progress for the camera's frames or crops.
    pub fn idle_time(&self, camera: CameraId) -> Duration {
        let state = self.state.lock();
        let is_busy = state.dispatcher.turns_in_progress().any(|(turn, _)| turn.task.input.camera() == Some(camera));
        let last_turn_end = state.last_turn_ends.get(&camera).copied().unwrap_or(0.0);
        if is_busy { Duration::ZERO } else { Duration::from_secs_f64(self.now() - last_turn_end) }
    }

    pub fn model(&self, id: ModelId) -> Option<ModelSnapshot> {
        self.state.lock().dispatcher.model(id)
    }

    pub fn accounts(&self) -> Vec<Account> {
        self.state.lock().dispatcher.accounts()
    }

    pub fn workload(&self) -> Workload {
        self.state.lock().dispatcher.workload()
    }

    pub fn active_workload(&self) -> Workload {
        self.state.lock().dispatcher.active_workload()
    }

    pub fn has_enabled_model(&self, camera: CameraId) -> bool {
        self.state.lock().dispatcher.has_enabled_model(camera)
    }

    /// Returns `None` if the lock cannot be had, which means that the submitter has stalled.
    pub fn progress(&self) -> Option<Progress> {
        let state = self.state.try_lock_for(Duration::from_millis(250))?;
        let turns = state.dispatcher.turns_in_progress().collect();
        Some(Progress { turns, trial: state.trial.clone(), lateness: self.now() - state.alarm })
    }

    /// Returns whether the condition has come true in time.
    pub fn wait_until(&self, timeout: Duration, condition: impl Fn(&Dispatcher<Configuration>) -> bool) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !condition(&state.dispatcher), timeout);
        condition(&state.dispatcher)
    }

    /// This is the whole work of the clock's thread. It brings the ticks until the stop.
    pub fn keep_time(&self) {
        let mut state = self.state.lock();
        while !state.dispatcher.is_stopped() {
            let actions = self.collect_actions(&mut state);
            MutexGuard::unlocked(&mut state, || {
                actions.run();
                self.changed.notify_all();
            });
            state.alarm = state.dispatcher.poll_wake().unwrap_or(f64::INFINITY);
            match Duration::try_from_secs_f64(state.alarm.max(0.0)) {
                Ok(alarm) => drop(self.alarm_moved.wait_until(&mut state, self.epoch + alarm)),
                Err(_) if state.dispatcher.is_stopped() => {}
                Err(_) => self.alarm_moved.wait(&mut state),
            }
        }
    }

    /// Each engine's thread ends after its turn in progress, and each open request is refused.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.dispatcher.handle_stop();
        state.engines.clear();
        state.replies.clear();
        self.alarm_moved.notify_all();
        self.changed.notify_all();
    }

    /// Tells the dispatcher something, and does what follows from it. `news` also gets the time.
    fn update<T>(&self, news: impl FnOnce(&mut State, Seconds) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = news(&mut state, self.now());
        let actions = self.collect_actions(&mut state);
        drop(state);
        actions.run();
        self.changed.notify_all();
        outcome
    }

    fn collect_actions(&self, state: &mut State) -> PendingActions {
        let now = self.now();
        let mut actions = PendingActions::default();
        if let Some(trial) = &mut state.trial
            && state.dispatcher.poll_trial(now)
        {
            trial.granted_at = Some(now);
        }
        while let Some(grant) = state.dispatcher.poll_grant(now) {
            state.first_turn.get_or_insert_with(Instant::now);
            if let Some(engine) = state.engines.get(&grant.turn.engine) {
                actions.grants.push((engine.clone(), grant));
            }
        }
        for model in state.dispatcher.poll_models_with_notices() {
            actions.wakes.extend(state.interpreters.get(&model).cloned());
        }
        while let Some(engine) = state.dispatcher.poll_retired() {
            state.engines.remove(&engine);
        }
        for (request, answer) in state.dispatcher.poll_answers() {
            actions.answers.push((state.replies.remove(&request), answer));
        }
        actions.released = state.dispatcher.poll_released();
        if state.dispatcher.poll_wake().is_some_and(|wake| wake < state.alarm) {
            self.alarm_moved.notify_one();
        }
        actions
    }
}
