//! The readers of `/api/stream`, each with a bounded queue of its own. No recording waits for them.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::outgoing::Outgoing;
use super::outlet::Outlet;
use crate::pipeline::Report;
use crate::util::queue::BoundedQueue;

pub const MAX_SUBSCRIBERS: usize = 16;
const MAX_QUEUED_BYTES: usize = 2 << 20;

/// Which messages a reader wants. An empty list takes all.
#[derive(Default)]
pub struct Interest {
    pub types: Vec<String>,
    pub models: Vec<String>,
}

impl Interest {
    fn covers(&self, report: &Report) -> bool {
        let is_among = |wanted: &[String], name: Option<&str>| {
            wanted.is_empty() || wanted.iter().any(|wanted| Some(wanted.as_str()) == name)
        };
        let matches = |kind, model| is_among(&self.types, Some(kind)) && is_among(&self.models, model);
        match report {
            Report::Result { message, .. } => matches("result", Some(&message.model)),
            Report::Event(message) => matches("event", message.event.model()),
            Report::Turn(_) => false,
        }
    }
}

pub struct StreamMessage {
    pub json: Arc<str>,
    /// How many messages were dropped just before this one, since the reader had fallen behind.
    pub dropped: u64,
}

pub struct Subscription {
    interest: Interest,
    queue: Mutex<BoundedQueue<Arc<str>>>,
    arrived: Notify,
}

impl Subscription {
    fn push(&self, json: Arc<str>) {
        let size = json.len();
        self.queue.lock().push(json, size);
        self.arrived.notify_one();
    }

    fn pop(&self) -> Option<StreamMessage> {
        let mut queue = self.queue.lock();
        Some(StreamMessage { json: queue.pop()?, dropped: queue.take_dropped() })
    }

    pub async fn next(&self) -> StreamMessage {
        loop {
            match self.pop() {
                Some(delivery) => return delivery,
                None => self.arrived.notified().await,
            }
        }
    }
}

#[derive(Default)]
pub struct Subscribers(Mutex<Vec<Weak<Subscription>>>);

impl Subscribers {
    /// Returns `None` if there are too many. Dropping the subscription ends it.
    pub fn subscribe(&self, interest: Interest) -> Option<Arc<Subscription>> {
        let mut all = self.0.lock();
        all.retain(|subscription| subscription.strong_count() > 0);
        if all.len() == MAX_SUBSCRIBERS {
            return None;
        }
        let queue = Mutex::new(BoundedQueue::new(MAX_QUEUED_BYTES));
        let subscription = Arc::new(Subscription { interest, queue, arrived: Notify::new() });
        all.push(Arc::downgrade(&subscription));
        Some(subscription)
    }
}

impl Outlet for Subscribers {
    fn take(&self, outgoing: &Outgoing) {
        for subscription in self.0.lock().iter().filter_map(Weak::upgrade) {
            if subscription.interest.covers(&outgoing.report)
                && let Some(json) = outgoing.json()
            {
                subscription.push(json);
            }
        }
    }
}

#[test]
fn a_reader_that_falls_behind_loses_the_oldest_and_is_told_how_many() {
    let subscription = Subscribers::default().subscribe(Interest::default()).unwrap();
    for number in 0..10 {
        subscription.push(number.to_string().repeat(MAX_QUEUED_BYTES / 4).into());
    }
    let deliveries = std::iter::from_fn(|| subscription.pop());
    let seen: Vec<(u64, u8)> = deliveries.map(|delivery| (delivery.dropped, delivery.json.as_bytes()[0])).collect();
    assert_eq!(seen, [(6, b'6'), (0, b'7'), (0, b'8'), (0, b'9')]);
}
