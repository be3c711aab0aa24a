//! Keeps results and events until their receiver has acknowledged them: in memory at first, and in a spool file
//! once they have waited for most of a second. Any outlet can have one. Only the spooler's thread touches the disk.

mod backlog;
mod spool;
mod spooler;
mod state;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::outgoing::{BareEvent, Outgoing};
use crate::error::{Result, fail};
use crate::pipeline::Report;
use crate::util::stop::STOP_TIMEOUT;
use crate::util::supervisor::{Supervisor, Thread};
use backlog::Kind;
pub use backlog::Message;
use spooler::Spooler;
pub use state::OutboxStatus;
use state::{Shared, State};

#[derive(Clone, Debug, PartialEq)]
pub struct SpoolSettings {
    /// The outlet's name, for the log.
    pub outlet: &'static str,
    /// The file's name in the state folder.
    pub file_name: String,
    pub limit_bytes: u64,
}

/// It has one sender at a time, which calls `rewind` for each new connection and then `next` and `acknowledge`.
pub struct Outbox {
    shared: Arc<Shared>,
    /// `None` in tests that step the spooler by hand.
    thread: Option<Thread>,
}

impl Outbox {
    pub fn open(state_dir: &Path, settings: &SpoolSettings, supervisor: &Supervisor) -> Result<Self> {
        let spooler = Spooler::open(state_dir, settings)?;
        let shared = spooler.shared.clone();
        let thread = supervisor.spawn("spool", move || {
            spooler.run();
            Ok(())
        })?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub fn set_limit(&self, limit_bytes: u64) {
        self.shared.state.lock().status.spool_limit_bytes = limit_bytes;
    }

    /// `topic` is stored with the message, and tells the sender where it goes. A turn is not kept.
    pub fn push(&self, topic: String, outgoing: &Outgoing) {
        let Some(json) = outgoing.json() else { return };
        let message = Message::new(topic, json);
        match &outgoing.report {
            Report::Event(event) => {
                self.push_message(Kind::Event, message, BareEvent::split(event).map(|(bare, _)| bare));
            }
            _ => self.push_message(Kind::Result, message, None),
        }
    }

    fn push_message(&self, kind: Kind, message: Message, without_snapshot: Option<BareEvent>) {
        let mut state = self.shared.state.lock();
        let dropped = state.backlog.push(kind, message, without_snapshot, Instant::now());
        state.count_dropped(dropped);
        if state.is_crowded() {
            self.shared.spooler_needed.notify_one();
        }
        self.wake_sender();
    }

    /// Returns when `next` may have something new to give, or when `wake_sender` has been called.
    pub async fn wait_for_messages(&self) {
        self.shared.sender_needed.notified().await;
    }

    pub fn wake_sender(&self) {
        self.shared.sender_needed.notify_one();
    }

    /// Starts a new connection, on which sending begins again at the first message that was not acknowledged.
    pub fn rewind(&self) {
        let mut state = self.shared.state.lock();
        state.cursor = state.acknowledged;
        state.connection += 1;
        state.read_ahead.clear();
    }

    /// Returns a message and its number. It also returns `None` while the next is being read from the disk.
    pub fn next(&self) -> Option<(u64, Message)> {
        let mut state = self.shared.state.lock();
        let next = if state.cursor < state.spool_end {
            state.read_ahead.pop_front()
        } else {
            state.backlog.first_from(state.cursor).map(|entry| (entry.number, entry.message.clone()))
        };
        if let Some((number, _)) = &next {
            state.cursor = number + 1;
        }
        if state.needs_read_ahead() {
            self.shared.spooler_needed.notify_one();
        }
        next
    }

    /// Acknowledges the message with that number, and all before it.
    pub fn acknowledge(&self, number: u64) {
        let mut state = self.shared.state.lock();
        state.acknowledged = number + 1;
        state.backlog.forget_before(number + 1);
        self.shared.backlog_shrunk.notify_all();
    }

    /// Counts messages that the sender has given up, since the receiver will never take them.
    pub fn count_oversized(&self, messages: u64) {
        let mut state = self.shared.state.lock();
        if state.status.dropped_oversized == 0 && messages > 0 {
            tracing::warn!(
                "{}: a message is above `message_limit`, or is refused. Such ones are dropped; telemetry counts them",
                state.outlet
            );
        }
        state.status.dropped_oversized += messages;
    }

    /// The count rises by one with each message.
    pub fn count_made(&self) -> u64 {
        self.shared.state.lock().backlog.next_number()
    }

    pub fn is_all_sent(&self) -> bool {
        let state = self.shared.state.lock();
        state.cursor >= state.spool_end && state.backlog.first_from(state.cursor).is_none()
    }

    pub fn status(&self) -> OutboxStatus {
        let state = self.shared.state.lock();
        OutboxStatus { waiting: state.backlog.count() + state.status.spooled, ..state.status.clone() }
    }

    pub fn wait_for_room(&self, deadline: Instant) -> bool {
        self.wait_until(deadline, |state| !state.is_crowded())
    }

    /// A message is flushed once it is in the spool or acknowledged, so this never depends on the receiver.
    pub fn wait_until_flushed(&self, queued_by: Instant, deadline: Instant) -> bool {
        self.wait_until(deadline, |state| state.backlog.oldest().is_none_or(|oldest| oldest.queued_at > queued_by))
    }

    /// Returns whether the condition held by the deadline, or the spool does not work and waiting would not help.
    fn wait_until(&self, deadline: Instant, condition: impl Fn(&State) -> bool) -> bool {
        let is_waiting = |state: &mut State| state.status.spool_error.is_none() && !condition(state);
        let mut state = self.shared.state.lock();
        self.shared.backlog_shrunk.wait_while_until(&mut state, is_waiting, deadline);
        !is_waiting(&mut state)
    }

    /// Puts all that is left into the spool. The error says how much did not get there by the deadline.
    pub fn close(&self, deadline: Instant) -> Result<()> {
        self.end_spooler(deadline);
        let state = self.shared.state.lock();
        let outlet = state.outlet;
        let OutboxStatus { spooled, dropped_results, dropped_events, spool_error, .. } = &state.status;
        if *spooled > 0 {
            tracing::info!("{outlet}: {spooled} results and events wait in the spool for the next start");
        }
        if dropped_results + dropped_events > 0 {
            tracing::warn!(
                "{outlet}: {dropped_results} results and {dropped_events} events were dropped for lack of room"
            );
        }
        let lost = state.backlog.count();
        if lost > 0 {
            let cause = spool_error.as_deref().unwrap_or("the disk is too slow");
            fail!("{outlet}: {lost} results and events were lost, since they could not be spooled: {cause}");
        }
        Ok(())
    }

    fn end_spooler(&self, deadline: Instant) {
        self.shared.state.lock().is_closing = true;
        self.shared.spooler_needed.notify_one();
        if let Some(thread) = &self.thread {
            thread.join_until(deadline);
        }
    }
}

/// An outbox that was opened for a change that failed lets go of its file, so that the next change can open it.
impl Drop for Outbox {
    fn drop(&mut self) {
        let is_closed = self.shared.state.lock().is_closing;
        if !is_closed {
            self.end_spooler(Instant::now() + STOP_TIMEOUT);
        }
    }
}
