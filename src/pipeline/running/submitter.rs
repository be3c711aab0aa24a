//! The dispatcher behind a lock, on a real clock.
//!
//! Whoever brings news (a frame, the end of a turn, a tick) also hands out the turns that follow
//! from it. So between two turns only one thread has to wake: the next engine's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;

use crate::camera::Captured;
use crate::error::{Result, fail};
use crate::pipeline::dispatch::{Answer, Dispatcher, Grant, Host, Notice, Request, RequestId, Unserved};
use crate::pipeline::loading::{Deployment, Trial, TrialTurns};
use crate::schedule::{EngineId, Lane, ModelId, Policy, Seconds, Turn};
use crate::util::priority::at_low_priority;
use crate::vision::RawTensor;

/// Engines and interpreters go by the deployment under which a result was begun.
pub type Configuration = Arc<Deployment>;

type Reply = oneshot::Sender<Answer<Configuration>>;

struct State {
    dispatcher: Dispatcher<Configuration>,
    engines: BTreeMap<EngineId, SyncSender<Grant<Configuration>>>,
    /// Each wakes an interpreter, which then fetches its notices.
    interpreters: BTreeMap<ModelId, SyncSender<()>>,
    replies: BTreeMap<RequestId, Reply>,
    requests_so_far: u64,
    trial: Option<TrialInProgress>,
    first_turn: Option<Instant>,
    /// When the clock's thread will wake by itself.
    alarm: Seconds,
}

#[derive(Clone)]
pub struct TrialInProgress {
    pub model: String,
    pub timeout: Option<Duration>,
    /// `None` while it waits for its turn.
    pub granted_at: Option<Seconds>,
}

/// What follows from some news, to be done once the lock has been let go.
#[derive(Default)]
struct Errands {
    grants: Vec<(SyncSender<Grant<Configuration>>, Grant<Configuration>)>,
    wakes: Vec<SyncSender<()>>,
    /// A client that has gone has no reply.
    answers: Vec<(Option<Reply>, Answer<Configuration>)>,
    released: Vec<Arc<Captured>>,
}

impl Errands {
    fn run(self) {
        // An engine has one turn at a time, so there is room. One that has died fails the appliance.
        for (engine, grant) in self.grants {
            engine.try_send(grant).ok();
        }
        for interpreter in self.wakes {
            interpreter.try_send(()).ok();
        }
        for (reply, answer) in self.answers {
            reply.and_then(|reply| reply.send(answer).ok());
        }
    }
}

pub struct Submitter {
    state: Mutex<State>,
    alarm_moved: Condvar,
    /// For those who wait for the dispatcher to stand in some way.
    changed: Condvar,
    epoch: Instant,
}

/// What the watchdog goes by.
pub struct Pulse {
    /// Each with the time at which it was granted.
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
            alarm: f64::INFINITY,
        };
        Self { state: Mutex::new(state), alarm_moved: Condvar::new(), changed: Condvar::new(), epoch: Instant::now() }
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

    pub fn read<T>(&self, read: impl FnOnce(&Dispatcher<Configuration>) -> T) -> T {
        read(&self.state.lock().dispatcher)
    }

    /// Tells the dispatcher something, and does what follows from it. `news` also gets the time.
    pub fn tell<T>(&self, news: impl FnOnce(&mut Dispatcher<Configuration>, Seconds) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = news(&mut state.dispatcher, self.now());
        let errands = self.hand_out(&mut state);
        drop(state);
        errands.run();
        self.changed.notify_all();
        outcome
    }

    /// Returns whether `is_so` came true in time.
    pub fn wait_until(&self, timeout: Duration, is_so: impl Fn(&Dispatcher<Configuration>) -> bool) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !is_so(&state.dispatcher), timeout);
        is_so(&state.dispatcher)
    }

    /// The engine's turns. They end when it has been retired, or on a stop.
    pub fn add_engine(&self, engine: EngineId) -> Receiver<Grant<Configuration>> {
        let (sender, grants) = sync_channel(1);
        self.state.lock().engines.insert(engine, sender);
        grants
    }

    /// The model's notices, up to and with `Retire`.
    pub fn add_model(self: &Arc<Self>, model: ModelId) -> impl Iterator<Item = Notice<Configuration>> + use<> {
        let (sender, wakes) = sync_channel(1);
        self.state.lock().interpreters.insert(model, sender);
        let submitter = self.clone();
        std::iter::from_fn(move || {
            loop {
                let mut state = submitter.state.lock();
                let notice = state.dispatcher.poll_notice(model);
                if matches!(notice, Some(Notice::Retire)) {
                    state.interpreters.remove(&model);
                    submitter.changed.notify_all();
                }
                drop(state);
                if notice.is_some() || wakes.recv().is_err() {
                    return notice;
                }
            }
        })
    }

    /// Waits for the model's outputs. Dropping the future withdraws the request.
    pub async fn serve(
        &self,
        model: ModelId,
        host: Host,
        tensors: Vec<RawTensor>,
        deadline: Instant,
    ) -> Answer<Configuration> {
        let (reply, answer) = oneshot::channel();
        let id = {
            let mut state = self.state.lock();
            state.requests_so_far += 1;
            let id = RequestId(state.requests_so_far);
            state.replies.insert(id, reply);
            id
        };
        let _withdrawal = Withdrawal { submitter: self, model, id };
        let (tensors, expires_at) = (tensors.into(), self.since_start(deadline));
        self.tell(|dispatcher, now| {
            dispatcher.handle_request(model, Request { id, host, tensors, arrived_at: now, expires_at }, now)
        });
        answer.await.unwrap_or(Err(Unserved::Stopping))
    }

    /// `None` if its lock cannot be had.
    pub fn pulse(&self) -> Option<Pulse> {
        let state = self.state.try_lock_for(Duration::from_millis(250))?;
        let turns = state.dispatcher.turns_in_progress().collect();
        Some(Pulse { turns, trial: state.trial.clone(), lateness: self.now() - state.alarm })
    }

    /// Brings the ticks, until stopped.
    pub fn keep_time(&self) {
        let mut state = self.state.lock();
        while !state.dispatcher.is_stopped() {
            let errands = self.hand_out(&mut state);
            MutexGuard::unlocked(&mut state, || {
                errands.run();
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

    /// Each engine's thread ends after its turn in progress.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.dispatcher.handle_stop();
        state.engines.clear();
        state.replies.clear();
        self.alarm_moved.notify_all();
        self.changed.notify_all();
    }

    fn hand_out(&self, state: &mut State) -> Errands {
        let (now, mut errands) = (self.now(), Errands::default());
        if let Some(trial) = &mut state.trial
            && state.dispatcher.poll_trial(now)
        {
            trial.granted_at = Some(now);
        }
        while let Some(grant) = state.dispatcher.poll_grant(now) {
            state.first_turn.get_or_insert_with(Instant::now);
            errands.grants.extend(state.engines.get(&grant.turn.engine).map(|engine| (engine.clone(), grant)));
        }
        errands.wakes.extend(state.dispatcher.poll_news().filter_map(|model| state.interpreters.get(&model).cloned()));
        while let Some(engine) = state.dispatcher.poll_retired() {
            state.engines.remove(&engine);
        }
        let answers = state.dispatcher.poll_answers().into_iter();
        errands.answers = answers.map(|(id, answer)| (state.replies.remove(&id), answer)).collect();
        errands.released = state.dispatcher.poll_released();
        if state.dispatcher.poll_wake().is_some_and(|wake| wake < state.alarm) {
            self.alarm_moved.notify_one();
        }
        errands
    }
}

/// Takes a request back, unless it has been answered.
struct Withdrawal<'a> {
    submitter: &'a Submitter,
    model: ModelId,
    id: RequestId,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let is_open = self.submitter.state.lock().replies.remove(&self.id).is_some();
        if is_open {
            self.submitter.tell(|dispatcher, now| dispatcher.handle_withdrawal(self.model, self.id, now));
        }
    }
}

/// In turns that the running models leave free.
impl TrialTurns for Submitter {
    fn take(&self, trial: &Trial, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<Seconds> {
        let asked = TrialInProgress { model: trial.model.into(), timeout: trial.timeout(), granted_at: None };
        self.state.lock().trial = Some(asked);
        self.tell(|dispatcher, now| dispatcher.handle_trial_request(trial.turn, now));
        let mut state = self.state.lock();
        let is_granted = |state: &State| state.trial.as_ref().is_some_and(|trial| trial.granted_at.is_some());
        self.changed.wait_while(&mut state, |state| !is_granted(state) && !state.dispatcher.is_stopped());
        if !is_granted(&state) {
            fail!("the appliance is stopping");
        }
        drop(state);

        let start = self.now();
        let outcome = if trial.turn.lane == Lane::Background { at_low_priority(work) } else { work() };
        let lasted = self.now() - start;
        self.state.lock().trial = None;
        let cost = self.tell(|dispatcher, now| dispatcher.handle_trial_end(lasted, now));
        outcome.map(|()| cost)
    }

    fn is_beside_others(&self) -> bool {
        true
    }
}
