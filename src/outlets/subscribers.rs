//! Those who follow results and events as they come, each with a bounded queue of their own.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub const MAX_SUBSCRIBERS: usize = 16;
const MAX_WAITING_BYTES: usize = 2 << 20;

/// An empty list takes all.
#[derive(Default)]
pub struct Interest {
    pub types: Vec<String>,
    pub models: Vec<String>,
}

impl Interest {
    fn covers(&self, kind: &str, model: Option<&str>) -> bool {
        let is_among = |names: &[String], name| names.is_empty() || names.iter().any(|it| Some(&**it) == name);
        is_among(&self.types, Some(kind)) && is_among(&self.models, model)
    }
}

pub struct Delivery {
    pub json: Arc<str>,
    /// So many were given up just before it, since the reader had fallen behind.
    pub dropped: u64,
}

#[derive(Default)]
struct Backlog {
    messages: VecDeque<Arc<str>>,
    bytes: usize,
    dropped: u64,
}

pub struct Subscription {
    interest: Interest,
    backlog: Mutex<Backlog>,
    arrived: Notify,
}

impl Subscription {
    fn offer(&self, json: &Arc<str>) {
        let mut backlog = self.backlog.lock();
        while backlog.bytes + json.len() > MAX_WAITING_BYTES
            && let Some(oldest) = backlog.messages.pop_front()
        {
            backlog.bytes -= oldest.len();
            backlog.dropped += 1;
        }
        backlog.bytes += json.len();
        backlog.messages.push_back(json.clone());
        self.arrived.notify_one();
    }

    fn take(&self) -> Option<Delivery> {
        let mut backlog = self.backlog.lock();
        let json = backlog.messages.pop_front()?;
        backlog.bytes -= json.len();
        Some(Delivery { json, dropped: std::mem::take(&mut backlog.dropped) })
    }

    pub async fn next(&self) -> Delivery {
        loop {
            match self.take() {
                Some(delivery) => return delivery,
                None => self.arrived.notified().await,
            }
        }
    }
}

#[derive(Default)]
pub struct Subscribers(Mutex<Vec<Weak<Subscription>>>);

impl Subscribers {
    /// `None` if there are too many. Dropping the subscription ends it.
    pub fn subscribe(&self, interest: Interest) -> Option<Arc<Subscription>> {
        let mut all = self.0.lock();
        all.retain(|subscription| subscription.strong_count() > 0);
        let new = Arc::new(Subscription { interest, backlog: Mutex::default(), arrived: Notify::new() });
        (all.len() < MAX_SUBSCRIBERS).then(|| all.push(Arc::downgrade(&new))).map(|()| new)
    }

    /// `json` is called only if anybody wants the message.
    pub fn send(&self, kind: &str, model: Option<&str>, json: impl FnOnce() -> String) {
        let json = std::cell::LazyCell::new(|| Arc::<str>::from(json()));
        for subscription in self.0.lock().iter().filter_map(Weak::upgrade) {
            if subscription.interest.covers(kind, model) {
                subscription.offer(&json);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_falls_behind_loses_the_oldest_and_is_told_how_many() {
        let subscribers = Subscribers::default();
        let subscription = subscribers.subscribe(Interest::default()).unwrap();
        for number in 0..10 {
            subscribers.send("result", None, || number.to_string().repeat(MAX_WAITING_BYTES / 4));
        }
        let deliveries = std::iter::from_fn(|| subscription.take());
        let firsts: Vec<(u64, u8)> = deliveries.map(|it| (it.dropped, it.json.as_bytes()[0])).collect();
        assert_eq!(firsts, [(6, b'6'), (0, b'7'), (0, b'8'), (0, b'9')]);
    }
}
