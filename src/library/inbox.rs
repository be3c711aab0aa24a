//! The messages that wait for the host program.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::messages::{Event, Inference, Message};
use crate::pipeline::Report;

const MAX_WAITING: usize = 1024;

#[derive(Default)]
struct Waiting {
    reports: VecDeque<Report>,
    dropped: u64,
    /// A receiver that stays behind must get messages too, and not only the news of its losses.
    has_just_told: bool,
}

#[derive(Default)]
pub struct Inbox {
    waiting: Mutex<Waiting>,
    arrived: Condvar,
}

impl Inbox {
    /// Where there is no room, the oldest result goes before any event does.
    pub fn put(&self, report: &Report) {
        if matches!(report, Report::Turn(_)) {
            return;
        }
        let mut waiting = self.waiting.lock();
        if waiting.reports.len() == MAX_WAITING {
            let oldest = waiting.reports.iter().position(|report| matches!(report, Report::Result { .. }));
            waiting.reports.remove(oldest.unwrap_or(0));
            waiting.dropped += 1;
        }
        waiting.reports.push_back(report.clone());
        self.arrived.notify_one();
    }

    pub fn take(&self, timeout: Duration) -> Option<Message> {
        let mut waiting = self.waiting.lock();
        self.arrived.wait_while_for(&mut waiting, |waiting| waiting.reports.is_empty(), timeout);
        waiting.has_just_told = waiting.dropped > 0 && !waiting.has_just_told;
        if waiting.has_just_told {
            return Some(Message::Dropped(std::mem::take(&mut waiting.dropped)));
        }
        let report = waiting.reports.pop_front()?;
        drop(waiting);
        match report {
            Report::Result { message, .. } => Some(Message::Result(Inference::of(message))),
            Report::Event(message) => Some(Message::Event(Event::of(&message))),
            Report::Turn(_) => None,
        }
    }
}

#[test]
fn a_receiver_that_stays_behind_gets_messages_and_the_exact_count_of_its_losses() {
    use crate::pipeline::{self, EventMessage, Identity};

    let (inbox, header) = (Inbox::default(), Identity::new("gate").header("event", std::time::UNIX_EPOCH));
    let report = Report::Event(EventMessage { header, seq: 0, event: pipeline::Event::ThrottleEnded });
    let (mut received, mut dropped) = (0, 0);
    let mut take = || match inbox.take(Duration::ZERO) {
        Some(Message::Dropped(count)) => dropped += count,
        Some(_) => received += 1,
        None => {}
    };
    for _ in 0..2000 {
        inbox.put(&report);
        inbox.put(&report);
        take();
    }
    assert!(received > 1400 && dropped > 0);
    let waiting = inbox.waiting.lock();
    assert_eq!(received + dropped + waiting.dropped + waiting.reports.len() as u64, 4000);
}
