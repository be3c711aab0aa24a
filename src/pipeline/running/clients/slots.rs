//! Bounds what the clients of one model or camera can make the process hold. A request has its slot from before
//! its body is read until its answer has left.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::denial::{Denial, Reason};
use super::workers::Workers;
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

/// A request's place in a queue, and its share of the workers. It counts from the first bytes that it reserves until
/// its last clone is dropped.
#[derive(Clone)]
pub struct QueueSlot {
    place: Arc<Place>,
    workers: Arc<Workers>,
}

impl QueueSlot {
    pub(in crate::pipeline::running) fn new(
        slots: &Arc<QueueSlots>,
        host: Host,
        limits: Serving,
        workers: Arc<Workers>,
    ) -> Self {
        Self { place: Arc::new(Place::new(slots, host, limits)), workers }
    }

    /// Call this before that many more bytes are held for the request.
    pub fn reserve(&self, bytes: u64) -> Result<(), Denial> {
        self.place.reserve(bytes)
    }

    /// Does work that takes the CPU for more than a moment.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Denial> + Send + 'static,
    ) -> Result<T, Denial> {
        self.run_on(&self.workers, work).await
    }

    pub(in crate::pipeline::running) async fn run_on<T: Send + 'static>(
        &self,
        workers: &Workers,
        work: impl FnOnce() -> Result<T, Denial> + Send + 'static,
    ) -> Result<T, Denial> {
        let place = self.place.clone();
        let turn = place.workers_turn.clone().lock_owned().await;
        let while_holding_place = move || {
            let _held = (place, turn);
            work()
        };
        workers.run(while_holding_place).await
    }
}

struct Place {
    slots: Arc<QueueSlots>,
    number: u64,
    host: Host,
    limits: Serving,
    /// A host's requests in one queue share it, so that the workers have only one of those before another host's.
    workers_turn: Arc<WorkersTurn>,
}

impl Place {
    fn new(slots: &Arc<QueueSlots>, host: Host, limits: Serving) -> Self {
        let mut holdings = slots.0.lock();
        holdings.slots_so_far += 1;
        holdings.workers_turns.retain(|_, turn| turn.strong_count() > 0);
        let workers_turn = holdings.workers_turns.get(&host).and_then(Weak::upgrade).unwrap_or_default();
        holdings.workers_turns.insert(host, Arc::downgrade(&workers_turn));
        Self { slots: slots.clone(), number: holdings.slots_so_far, host, limits, workers_turn }
    }

    /// Adds to what it holds. A request that is alone always has room, whatever its size.
    fn reserve(&self, bytes: u64) -> Result<(), Denial> {
        let limits = &self.limits;
        let held = &mut self.slots.0.lock().held;
        let others = || held.iter().filter(|(number, _)| **number != self.number).map(|(_, holding)| holding);
        let factor = if others().any(|(host, _)| *host == self.host) { 1 } else { OVERFILL_FOR_NEW_HOSTS };
        let count = others().count();
        let total = held.values().map(|(_, bytes)| bytes).sum::<u64>();
        let is_one_too_many = !held.contains_key(&self.number) && count >= factor * limits.queue;
        if is_one_too_many || count > 0 && total + bytes > factor as u64 * limits.queue_limit {
            return Err(Reason::Full.because(format!(
                "the queue is full, with {count} requests of {} MiB together. Try again in a moment, or send \
                 fewer at once",
                total >> 20
            )));
        }
        held.entry(self.number).or_insert((self.host, 0)).1 += bytes;
        Ok(())
    }
}

impl Drop for Place {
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
            let slot = Place::new(&slots, Some([10, 0, 0, host].into()), limits.clone());
            slot.reserve(bytes).ok().map(|()| slot)
        };
        let alone = take(1, 1000).unwrap();
        assert!(take(1, 1).is_none() && take(2, 1).is_none());
        drop(alone);

        let flood: Vec<Place> = (0..9).filter_map(|_| take(1, 10)).collect();
        let newcomers: Vec<Place> = (2..9).filter_map(|host| take(host, 10)).collect();
        assert_eq!([flood.len(), newcomers.len()], [3, 3]);
        assert!(flood[0].reserve(40).is_ok() && flood[0].reserve(1).is_err());
        drop((flood, newcomers));
        assert_eq!((0..9).filter_map(|_| take(1, 45)).collect::<Vec<_>>().len(), 2);
    }
}
