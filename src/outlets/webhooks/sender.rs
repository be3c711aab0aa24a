//! One webhook's thread, which sends the events of its outbox one at a time, and waits when that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use super::client::{Client, Undelivered};
use super::refusals::{Refusals, Step};
use super::settings::WebhookSettings;
use crate::outlets::outbox::{Message, Outbox, OutboxStatus};
use crate::util::backoff::Backoff;
use crate::util::blocking::wait_for;

const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A receiver that has taken this long over one event is slow. That shows in the status, and nobody waits for it.
const SLOW_AFTER: Duration = Duration::from_secs(2);
/// A receiver can fail and work by turns for weeks, and the log is on flash.
const LOG_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Serialize)]
pub struct WebhookStatus {
    /// The scheme, the host and the port.
    pub receiver: String,
    /// Why the last attempt has failed, or that the receiver is slow.
    pub error: Option<String>,
    pub delivered: u64,
    /// These were given up, since the receiver refused them both before and after it took a later one.
    pub refused: u64,
    #[serde(flatten)]
    pub outbox: OutboxStatus,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Running,
    /// The appliance stops, so the sender ends at its first failure, or when nothing is left.
    Draining,
    Closed,
}

struct State {
    client: Arc<Client>,
    phase: Phase,
    /// The request that is under way began at this time.
    sending_since: Option<Instant>,
    was_slow: bool,
    failure: Option<String>,
    logged: Option<(String, Instant)>,
    delivered: u64,
    refused: u64,
}

impl State {
    fn is_slow(&self) -> bool {
        self.was_slow || self.sending_since.is_some_and(|since| since.elapsed() > SLOW_AFTER)
    }
}

pub struct Sender {
    pub outbox: Outbox,
    state: Mutex<State>,
    changed: Condvar,
}

impl Sender {
    pub fn new(settings: WebhookSettings, outbox: Outbox) -> Self {
        let state = State {
            client: Arc::new(Client::new(settings)),
            phase: Phase::Running,
            sending_since: None,
            was_slow: false,
            failure: None,
            logged: None,
            delivered: 0,
            refused: 0,
        };
        Self { outbox, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// What waits goes to the new address, and is tried at once.
    pub fn configure(&self, settings: WebhookSettings) {
        self.outbox.set_limit(settings.spool_limit);
        let mut state = self.state.lock();
        if state.client.settings != settings {
            state.client = Arc::new(Client::new(settings));
            state.failure = None;
            state.was_slow = false;
            state.logged = None;
            self.changed.notify_all();
        }
    }

    pub fn set_phase(&self, phase: Phase) {
        self.state.lock().phase = phase;
        self.changed.notify_all();
        self.outbox.wake_sender();
    }

    pub fn wants(&self, event: &str) -> bool {
        self.state.lock().client.settings.events.contains(&event)
    }

    pub fn status(&self) -> WebhookStatus {
        let outbox = self.outbox.status();
        let state = self.state.lock();
        let slowness = || format!("the receiver is slow: it takes over {} s for an event", SLOW_AFTER.as_secs());
        WebhookStatus {
            receiver: state.client.settings.endpoint.to_string(),
            error: state.failure.clone().or_else(|| state.is_slow().then(slowness)),
            delivered: state.delivered,
            refused: state.refused,
            outbox,
        }
    }

    /// Returns whether, by the deadline, nothing is left that a quick and working receiver is about to take.
    pub fn wait_until_idle(&self, deadline: Instant) -> bool {
        let is_delivering = |state: &mut State| {
            let has_work = state.sending_since.is_some() || !self.outbox.is_all_sent();
            let works = state.failure.is_none() && !state.is_slow() && !self.outbox.status().is_spool_failing;
            has_work && works && state.phase == Phase::Running
        };
        let mut state = self.state.lock();
        self.changed.wait_while_until(&mut state, is_delivering, deadline);
        !is_delivering(&mut state)
    }

    /// This is the whole work of its thread.
    pub fn run(&self) {
        let mut backoff = Backoff::up_to(MAX_BACKOFF);
        let mut refusals = Refusals::default();
        loop {
            self.outbox.rewind();
            refusals.begin_round();
            let delivered_before = self.state.lock().delivered;
            let Some((client, undelivered)) = self.send_until_failure(&mut refusals) else { return };
            let mut state = self.state.lock();
            if !Arc::ptr_eq(&client, &state.client) {
                state.failure = None;
                refusals = Refusals::default();
                continue;
            }
            if state.phase != Phase::Running {
                return;
            }
            let delay = backoff.after_attempt(state.delivered > delivered_before);
            let delay = delay.max(undelivered.retry_after.unwrap_or_default());
            let is_unchanged = |state: &mut State| state.phase == Phase::Running && Arc::ptr_eq(&client, &state.client);
            self.changed.wait_while_for(&mut state, is_unchanged, delay);
            if !Arc::ptr_eq(&client, &state.client) {
                refusals = Refusals::default();
            }
            // A stop makes one last attempt, unless the receiver has asked to be left alone.
            if state.phase != Phase::Running && undelivered.retry_after.is_some() {
                return;
            }
        }
    }

    /// Returns the failure with the client that met it, or `None` when the sender is to end.
    fn send_until_failure(&self, refusals: &mut Refusals) -> Option<(Arc<Client>, Undelivered)> {
        let mut refusal: Option<(Arc<Client>, Undelivered)> = None;
        loop {
            let mut state = self.state.lock();
            let client = state.client.clone();
            let is_outdated = refusal.as_ref().is_some_and(|(old, _)| !Arc::ptr_eq(old, &client));
            if state.phase == Phase::Closed || is_outdated {
                return refusal;
            }
            let Some((id, event)) = self.outbox.next() else {
                if self.outbox.is_all_sent() && (refusal.is_some() || state.phase == Phase::Draining) {
                    return refusal;
                }
                drop(state);
                wait_for(self.outbox.wait_for_messages());
                continue;
            };
            if refusals.skips(id.number) {
                continue;
            }
            state.sending_since = Some(Instant::now());
            drop(state);

            let outcome = self.deliver(&client, &event.with_true_time());
            let mut state = self.state.lock();
            state.was_slow = state.sending_since.take().is_some_and(|since| since.elapsed() > SLOW_AFTER);
            let Err(undelivered) = outcome else {
                self.outbox.acknowledge(id);
                state.delivered += 1;
                state.failure = None;
                refusals.note_delivery(id.number);
                // Those that have been passed over get one more try.
                if refusal.take().is_some() {
                    self.outbox.rewind();
                }
                self.changed.notify_all();
                continue;
            };
            let newest = self.outbox.count_made() - 1;
            let step = if undelivered.may_be_the_event { refusals.note_refusal(id.number, newest) } else { Step::Wait };
            if step == Step::GiveUp {
                self.outbox.acknowledge(id);
                self.count_refused(&mut state, &undelivered.cause);
                continue;
            }
            self.note_failure(&mut state, undelivered.cause.clone());
            refusal = Some((client, undelivered));
            if step == Step::Wait {
                return refusal;
            }
        }
    }

    fn deliver(&self, client: &Client, event: &Message) -> Result<(), Undelivered> {
        let Err(undelivered) = client.post(event) else { return Ok(()) };
        let without_picture = if undelivered.may_be_the_picture {
            event.without_snapshot("the receiver would not take it")
        } else {
            None
        };
        client.post(&without_picture.ok_or(undelivered)?)?;
        self.outbox
            .count_oversized_snapshot("Lower `snapshot_limit`, or let the receiver take attachments and larger bodies");
        Ok(())
    }

    fn count_refused(&self, state: &mut State, cause: &str) {
        if state.refused == 0 {
            tracing::warn!(
                "webhook {}: an event is given up, since {cause} for it and takes later ones. The status counts such \
                 ones in `refused`",
                state.client.settings.name
            );
        }
        state.refused += 1;
        self.changed.notify_all();
    }

    fn note_failure(&self, state: &mut State, cause: String) {
        let is_new_outage = state.failure.is_none();
        let is_news = state
            .logged
            .as_ref()
            .is_none_or(|(logged, at)| at.elapsed() > LOG_INTERVAL && (is_new_outage || *logged != cause));
        if is_news {
            let WebhookSettings { name, endpoint, .. } = &state.client.settings;
            tracing::warn!("webhook {name}: {endpoint}: {cause}. Events are spooled while it is tried again");
            state.logged = Some((cause.clone(), Instant::now()));
        }
        state.failure = Some(cause);
        self.changed.notify_all();
    }
}
