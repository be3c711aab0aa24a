//! Bounds what one model's clients can make the process hold. A request has its slot from before
//! its body is read until its answer has left.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::denial::{Denial, Reason};
use crate::pipeline::dispatch::Host;
use crate::pipeline::spec::Serving;

/// A host that has no slot yet gets one until the queue is this many times full, so that another
/// host's flood cannot shut it out.
const OVERFILL_FOR_NEW_HOSTS: usize = 2;

#[derive(Default)]
pub struct QueueSlots(Mutex<Holdings>);

#[derive(Default)]
struct Holdings {
    slots_so_far: u64,
    /// Each slot's number leads to its host and its bytes.
    held: BTreeMap<u64, (Host, u64)>,
    workers_turns: BTreeMap<Host, Weak<WorkersTurn>>,
}

type WorkersTurn = tokio::sync::Mutex<()>;

/// A slot counts from the first bytes that it reserves until it is dropped.
pub struct QueueSlot {
    slots: Arc<QueueSlots>,
    number: u64,
    host: Host,
    /// A host's requests for one model share it, so that the workers have only one of those before another host's.
    pub(super) workers_turn: Arc<WorkersTurn>,
}

impl QueueSlot {
    pub(super) fn new(slots: &Arc<QueueSlots>, host: Host) -> Self {
        let mut holdings = slots.0.lock();
        holdings.slots_so_far += 1;
        holdings.workers_turns.retain(|_, turn| turn.strong_count() > 0);
        let workers_turn = holdings.workers_turns.get(&host).and_then(Weak::upgrade).unwrap_or_default();
        holdings.workers_turns.insert(host, Arc::downgrade(&workers_turn));
        Self { slots: slots.clone(), number: holdings.slots_so_far, host, workers_turn }
    }

    /// Adds to what it holds. A request that is alone always has room, whatever its size.
    pub(super) fn reserve(&self, bytes: u64, limits: &Serving) -> Result<(), Denial> {
        let held = &mut self.slots.0.lock().held;
        let others = || held.iter().filter(|(number, _)| **number != self.number).map(|(_, holding)| holding);
        let factor = if others().any(|(host, _)| *host == self.host) { 1 } else { OVERFILL_FOR_NEW_HOSTS };
        let count = others().count();
        let total = held.values().map(|(_, bytes)| bytes).sum::<u64>();
        let is_one_too_many = !held.contains_key(&self.number) && count >= factor * limits.queue;
        if is_one_too_many || count > 0 && total + bytes > factor as u64 * limits.queue_limit {
            return Err(Reason::Full.because(format!(
                "the model's queue is full, with {count} requests of {} MiB together. Try again in a moment, or send \
                 fewer at once",
                total >> 20
            )));
        }
        held.entry(self.number).or_insert((self.host, 0)).1 += bytes;
        Ok(())
    }
}

impl Drop for QueueSlot {
    fn drop(&mut self) {
        self.slots.0.lock().held.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_bounded_in_count_and_in_bytes_and_keeps_room_for_other_hosts() {
        let slots = Arc::default();
        let limits = Serving { queue: 3, queue_limit: 100, ..Serving::default() };
        let take = |host: u8, bytes| {
            let slot = QueueSlot::new(&slots, Some([10, 0, 0, host].into()));
            slot.reserve(bytes, &limits).ok().map(|()| slot)
        };
        let alone = take(1, 1000).unwrap();
        assert!(take(1, 1).is_none() && take(2, 1).is_none());
        drop(alone);

        let flood: Vec<QueueSlot> = (0..9).filter_map(|_| take(1, 10)).collect();
        let newcomers: Vec<QueueSlot> = (2..9).filter_map(|host| take(host, 10)).collect();
        assert_eq!([flood.len(), newcomers.len()], [3, 3]);
        assert!(flood[0].reserve(40, &limits).is_ok() && flood[0].reserve(1, &limits).is_err());
        drop((flood, newcomers));
        assert_eq!((0..9).filter_map(|_| take(1, 45)).collect::<Vec<_>>().len(), 2);
    }
}
