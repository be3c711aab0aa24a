//! Puts a model's results on each camera back into the order in which they were begun, whichever copy ends first.
//! One camera's results do not wait for another's, since a job with many tiles lasts through many other jobs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::schedule::CameraId;

/// Results wait for an earlier one on a slower copy, but no more than this many.
pub const MAX_WAITING: usize = 64;

/// A place in the order.
pub type Ticket = u64;

pub struct Order<T> {
    next_ticket: Ticket,
    /// The places of the jobs under way, and of what waits for them.
    places: BTreeMap<Ticket, Place<T>>,
    pub ready: VecDeque<T>,
}

struct Place<T> {
    /// An item for all cameras has none. It neither passes another item nor is passed.
    camera: Option<CameraId>,
    /// This is `None` until the job has ended.
    item: Option<T>,
}

impl<T> Place<T> {
    fn is_independent_of(&self, other: &Self) -> bool {
        self.camera.zip(other.camera).is_some_and(|(own, others)| own != others)
    }
}

impl<T> Order<T> {
    pub fn new() -> Self {
        Self { next_ticket: 0, places: BTreeMap::new(), ready: VecDeque::new() }
    }

    pub fn take_ticket(&mut self, camera: Option<CameraId>) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.places.insert(ticket, Place { camera, item: None });
        ticket
    }

    /// Returns whether the order has gone on without that ticket.
    pub fn is_overtaken(&self, ticket: Ticket) -> bool {
        !self.places.contains_key(&ticket)
    }

    /// Returns whether that ticket's item would be ready as soon as it is settled.
    pub fn is_next(&self, ticket: Ticket) -> bool {
        let Some(own) = self.places.get(&ticket) else { return false };
        self.places.range(..ticket).all(|(_, earlier)| own.is_independent_of(earlier))
    }

    /// Returns whether nothing has to wait for that ticket so far.
    pub fn is_last(&self, ticket: Ticket) -> bool {
        let Some(own) = self.places.get(&ticket) else { return false };
        self.places.range(ticket + 1..).all(|(_, later)| own.is_independent_of(later))
    }

    /// Returns whether one more ticket could make it give up on a slow one.
    pub fn is_full(&self) -> bool {
        self.places.len() >= MAX_WAITING
    }

    /// A job that was abandoned has no item.
    pub fn settle(&mut self, ticket: Ticket, item: Option<T>) {
        match item {
            Some(item) => drop(self.places.entry(ticket).and_modify(|place| place.item = Some(item))),
            None => drop(self.places.remove(&ticket)),
        }
        self.release();
        while self.waiting().count() > MAX_WAITING {
            self.give_up_on_oldest_obstacle();
            self.release();
        }
    }

    fn release(&mut self) {
        let tickets: Vec<Ticket> = self.places.keys().copied().collect();
        for ticket in tickets {
            if self.places[&ticket].item.is_some() && self.is_next(ticket) {
                self.ready.extend(self.places.remove(&ticket).and_then(|place| place.item));
            }
        }
    }

    /// A slow job that nothing waits for keeps its place.
    fn give_up_on_oldest_obstacle(&mut self) {
        let settled = self.places.values().filter(|place| place.item.is_some());
        let waiting_on: BTreeSet<Option<CameraId>> = settled.map(|place| place.camera).collect();
        let is_obstacle = |place: &Place<T>| waiting_on.contains(&None) || waiting_on.contains(&place.camera);
        self.places.extract_if(.., |_, place| is_obstacle(place)).next();
    }

    fn waiting(&self) -> impl Iterator<Item = &T> {
        self.places.values().filter_map(|place| place.item.as_ref())
    }

    /// Returns what has been settled, and not yet been taken from `ready`.
    pub fn unread(&self) -> impl Iterator<Item = &T> {
        self.ready.iter().chain(self.waiting())
    }

    /// Puts the item behind everything that has a ticket so far on that camera, or on any camera if there is none.
    pub fn append(&mut self, camera: Option<CameraId>, item: T) -> Ticket {
        let ticket = self.take_ticket(camera);
        self.settle(ticket, Some(item));
        ticket
    }
}
