//! Keeps results and events until their receiver has acknowledged them: in memory at first, and in a spool file
//! once they have waited for most of a second. Any outlet can have one. Only the spooler's thread touches the disk.

mod in_memory;
mod message;
mod spool;
mod spooler;
mod state;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::outgoing::Outgoing;
use crate::error::{Result, fail};
use crate::pipeline::{Event, Report};
use crate::util::stop::STOP_TIMEOUT;
use crate::util::supervisor::{Supervisor, Thread};
pub use message::{Kind, Message, MessageId};
use spooler::Spooler;
pub use state::OutboxStatus;
use state::{Shared, State};

#[derive(Clone, Debug, PartialEq)]
pub struct SpoolSettings {
    /// The outlet's name, for the log.
    pub outlet: Arc<str>,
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

    /// A snapshot that has waited in the spool for this long is erased. Its event is kept.
    pub fn set_max_age(&self, max_age: Option<Duration>) {
        self.shared.state.lock().max_age = max_age;
    }

    /// `topic` is stored with the message, and tells the sender where it goes. A turn is not kept.
    pub fn push(&self, topic: String, outgoing: &Outgoing) {
        let Some(json) = outgoing.json() else { return };
        let (kind, header, has_snapshot) = match &outgoing.report {
            Report::Event(message) => {
                let has_snapshot = matches!(&message.event, Event::Track(event) if event.snapshot.is_some());
                (Kind::Event, &message.header, has_snapshot)
            }
            Report::Result { message, .. } => (Kind::Result, &message.header, false),
            Report::Turn(_) => return,
        };
        let message = Message { unset_clock: header.unset_clock.clone(), ..Message::new(topic, json) };
        self.push_message(kind, message, has_snapshot);
    }

    fn push_message(&self, kind: Kind, message: Message, has_snapshot: bool) {
        let mut state = self.shared.state.lock();
        let dropped = state.in_memory.push(kind, message, has_snapshot, Instant::now());
        state.count_dropped_for_room(dropped);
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

    /// Has `next` begin again at the oldest messages that have not been acknowledged, as for a new connection.
    pub fn rewind(&self) {
        for kind in Kind::ALL {
            self.rewind_to(MessageId { kind, number: 0 });
        }
    }

    /// Has `next` give the unacknowledged messages of that kind again, from that one on.
    pub fn rewind_to(&self, id: MessageId) {
        let mut state = self.shared.state.lock();
        state.has_sender = true;
        state.rewind_to(id);
        self.wake_sender();
    }

    /// The sender has gone, so nothing is read from the spool until the next rewind.
    pub fn stop_reading(&self) {
        let mut state = self.shared.state.lock();
        state.has_sender = false;
        for kind in Kind::ALL {
            state.rewind_to(MessageId { kind, number: 0 });
        }
    }

    /// Returns the next event, or else the next result. It also returns `None` while that is being read from the disk.
    /// A message that the sender skips stays, and comes again after a rewind.
    pub fn next(&self) -> Option<(MessageId, Message)> {
        let state = &mut *self.shared.state.lock();
        let kind = Kind::ALL.into_iter().find(|kind| has_unsent(state, *kind))?;
        let queue = &mut state.queues[kind];
        let mut next = queue.read_ahead.pop_front();
        if next.is_none()
            && !queue.has_unread()
            && let Some(entry) = state.in_memory.first_from(kind, queue.cursor)
        {
            queue.cursor = entry.id.number + 1;
            next = Some((entry.id.number, entry.message.clone()));
        }
        if state.needs_any_read_ahead() {
            self.shared.spooler_needed.notify_one();
        }
        next.map(|(number, message)| (MessageId { kind, number }, message))
    }

    /// The message is forgotten, and erased from the spool.
    pub fn acknowledge(&self, id: MessageId) {
        let mut state = self.shared.state.lock();
        state.in_memory.forget(id);
        let was_dropped = state.queues[id.kind].read_and_dropped.remove(&id.number);
        if id.number < state.stored_before && !was_dropped {
            state.queues[id.kind].acknowledged.insert(id.number);
        }
        self.shared.memory_freed.notify_all();
    }

    /// Counts a message that is given up, since the receiver takes none above `max_bytes`.
    pub fn count_oversized(&self, message: &Message, max_bytes: usize) {
        let mut state = self.shared.state.lock();
        if state.status.dropped_oversized == 0 {
            tracing::warn!(
                "{}: a message of {} bytes on {} is above the limit of {max_bytes}. Such ones are dropped; telemetry \
                 counts them. Raise the broker's limit, and `message_limit` if it is set",
                state.outlet,
                message.payload.len(),
                message.topic
            );
        }
        state.status.dropped_oversized += 1;
    }

    /// Counts an event that has been sent without its snapshot, since the receiver would not take the whole.
    pub fn count_oversized_snapshot(&self, remedy: &str) {
        let mut state = self.shared.state.lock();
        if state.status.dropped_snapshots == 0 {
            tracing::warn!(
                "{}: an event is too large with its snapshot, so such ones go without. {remedy}",
                state.outlet
            );
        }
        state.status.dropped_snapshots += 1;
    }

    /// The count rises by one with each message.
    pub fn count_made(&self) -> u64 {
        self.shared.state.lock().in_memory.next_number()
    }

    pub fn is_all_sent(&self) -> bool {
        let state = self.shared.state.lock();
        !Kind::ALL.into_iter().any(|kind| has_unsent(&state, kind))
    }

    pub fn status(&self) -> OutboxStatus {
        let state = self.shared.state.lock();
        OutboxStatus { waiting: state.in_memory.count() + state.status.spooled, ..state.status.clone() }
    }

    pub fn wait_for_room(&self, deadline: Instant) -> bool {
        self.wait_until(deadline, |state| !state.is_crowded())
    }

    /// A message is flushed once it is in the spool or acknowledged, so this never depends on the receiver.
    pub fn wait_until_flushed(&self, queued_by: Instant, deadline: Instant) -> bool {
        self.wait_until(deadline, |state| state.in_memory.oldest().is_none_or(|oldest| oldest.queued_at > queued_by))
    }

    /// Returns whether the condition held by the deadline, or the spool does not work and waiting would not help.
    fn wait_until(&self, deadline: Instant, condition: impl Fn(&State) -> bool) -> bool {
        let is_waiting = |state: &mut State| !state.status.is_spool_failing && !condition(state);
        let mut state = self.shared.state.lock();
        self.shared.memory_freed.wait_while_until(&mut state, is_waiting, deadline);
        !is_waiting(&mut state)
    }

    /// Puts all that is left into the spool. The error says how much did not get there by the deadline.
    pub fn close(&self, deadline: Instant) -> Result<()> {
        let dropped_events_before = self.shared.state.lock().status.dropped_events;
        self.end_spooler(deadline);
        let state = self.shared.state.lock();
        let outlet = &state.outlet;
        let OutboxStatus { spooled, dropped_results, dropped_events, spool_error, is_spool_failing, .. } =
            &state.status;
        if *spooled > 0 {
            tracing::info!("{outlet}: {spooled} results and events wait in the spool for the next start");
        }
        if dropped_results + dropped_events > 0 {
            tracing::warn!(
                "{outlet}: {dropped_results} results and {dropped_events} events were dropped for lack of room"
            );
        }
        let lost = state.in_memory.count() + dropped_events - dropped_events_before;
        if lost > 0 {
            let cause = match spool_error {
                Some(error) if *is_spool_failing => error,
                _ if state.in_memory.count() == 0 => "the spool has no room",
                _ => "the disk is too slow",
            };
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

fn has_unsent(state: &State, kind: Kind) -> bool {
    let queue = &state.queues[kind];
    !queue.read_ahead.is_empty() || queue.has_unread() || state.in_memory.first_from(kind, queue.cursor).is_some()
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
