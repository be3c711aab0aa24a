//! The outlet in which messages wait for the host program. No recording waits for it, since the thread that
//! pushes the frames may be the one that receives.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::messages::{Event, Inference, Message};
use crate::outlets::{Outgoing, Outlet, dropped_notice};
use crate::pipeline::Report;
use crate::util::queue::BoundedQueue;

const MAX_QUEUED: usize = 1024;

struct State {
    queue: BoundedQueue<Report>,
    /// The last message was `Dropped`. A receiver that stays behind must get other messages too.
    has_just_reported_drops: bool,
    is_stopping: bool,
}

pub struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
}

impl Inbox {
    pub fn new() -> Self {
        let state = State { queue: BoundedQueue::new(MAX_QUEUED), has_just_reported_drops: false, is_stopping: false };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Ends every wait in `receive`, now and from now on.
    pub fn note_stop(&self) {
        self.state.lock().is_stopping = true;
        self.changed.notify_all();
    }

    pub fn receive(&self, timeout: Duration) -> Option<Received> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| state.queue.is_empty() && !state.is_stopping, timeout);
        let dropped = if state.has_just_reported_drops { 0 } else { state.queue.take_dropped() };
        state.has_just_reported_drops = dropped > 0;
        if dropped > 0 {
            return Some(Received::Dropped(dropped));
        }
        state.queue.pop().map(|report| Received::Report(Box::new(report)))
    }
}

pub enum Received {
    Report(Box<Report>),
    Dropped(u64),
}

impl Received {
    pub fn into_message(self) -> Option<Message> {
        match self {
            Self::Dropped(count) => Some(Message::Dropped(count)),
            Self::Report(report) => match *report {
                Report::Result { message, .. } => Some(Message::Result(Inference::of(message))),
                Report::Event(message) => Some(Message::Event(Event::of(&message))),
                Report::Turn(_) => None,
            },
        }
    }

    pub fn into_json(self) -> Option<String> {
        match self {
            Self::Dropped(count) => Some(dropped_notice(count)),
            Self::Report(report) => Outgoing::new(*report).json().map(|json| json.to_string()),
        }
    }
}

impl Outlet for Inbox {
    /// Where there is no room, the oldest result goes before any event does.
    fn take(&self, outgoing: &Outgoing) {
        if !matches!(outgoing.report, Report::Turn(_)) {
            let is_result = |report: &Report| matches!(report, Report::Result { .. });
            self.state.lock().queue.push_dropping_first(outgoing.report.clone(), 1, is_result);
            self.changed.notify_one();
        }
    }
}

#[test]
fn a_receiver_that_stays_behind_gets_messages_and_the_exact_count_of_its_losses() {
    use crate::pipeline::{self, EventMessage, Identity};

    let inbox = Inbox::new();
    let header = Identity::new("gate").header("event", std::time::UNIX_EPOCH);
    let outgoing = Outgoing::new(Report::Event(EventMessage { header, seq: 0, event: pipeline::Event::ThrottleEnded }));
    let mut received = 0;
    let mut dropped = 0;
    for _ in 0..2000 {
        inbox.take(&outgoing);
        inbox.take(&outgoing);
        match inbox.receive(Duration::ZERO) {
            Some(Received::Dropped(count)) => dropped += count,
            Some(_) => received += 1,
            None => {}
        }
    }
    assert!(received > 1400 && dropped > 0);
    let queue = &mut inbox.state.lock().queue;
    assert_eq!(received + dropped + queue.take_dropped() + queue.len() as u64, 4000);
}
