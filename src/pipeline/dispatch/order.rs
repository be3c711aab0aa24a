//! Puts a model's results back into the order in which they were begun, whichever copy ends first.

use std::collections::{BTreeMap, VecDeque};

/// Results wait for an earlier one on a slower copy, but no more than this many.
pub const MAX_WAITING: usize = 64;

/// A place in the order.
pub type Ticket = u64;

pub struct Order<T> {
    next_ticket: Ticket,
    /// All tickets before this one have been settled.
    first_open: Ticket,
    /// A job that was abandoned leaves `None`.
    settled: BTreeMap<Ticket, Option<T>>,
    pub ready: VecDeque<T>,
}

impl<T> Order<T> {
    pub fn new() -> Self {
        Self { next_ticket: 0, first_open: 0, settled: BTreeMap::new(), ready: VecDeque::new() }
    }

    pub fn take_ticket(&mut self) -> Ticket {
        self.next_ticket += 1;
        self.next_ticket - 1
    }

    /// Returns whether the order has gone on without that ticket.
    pub fn is_overtaken(&self, ticket: Ticket) -> bool {
        ticket < self.first_open
    }

    /// Returns whether that ticket's item would be ready as soon as it is settled.
    pub fn is_next(&self, ticket: Ticket) -> bool {
        ticket == self.first_open
    }

    /// Returns whether one more ticket could make it give up on a slow one.
    pub fn is_full(&self) -> bool {
        self.next_ticket - self.first_open >= MAX_WAITING as u64
    }

    pub fn settle(&mut self, ticket: Ticket, item: Option<T>) {
        if !self.is_overtaken(ticket) {
            self.settled.insert(ticket, item);
        }
        while let Some((first, _)) = self.settled.first_key_value()
            && (*first == self.first_open || self.settled.len() > MAX_WAITING)
            && let Some((first, item)) = self.settled.pop_first()
        {
            self.first_open = first + 1;
            self.ready.extend(item);
        }
    }

    /// Returns what has been settled, and not yet been taken from `ready`.
    pub fn unread(&self) -> impl Iterator<Item = &T> {
        self.ready.iter().chain(self.settled.values().flatten())
    }

    /// Puts the item behind everything that has a ticket so far.
    pub fn append(&mut self, item: T) -> Ticket {
        let ticket = self.take_ticket();
        self.settle(ticket, Some(item));
        ticket
    }
}
