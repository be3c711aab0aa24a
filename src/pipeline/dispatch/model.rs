//! What the dispatcher knows of one model: whether it may run, and what waits for its interpreter.

use std::collections::BTreeMap;

use super::crops::Crops;
use super::notices::Notice;
use super::order::{Order, Ticket};
use super::requests::Requests;
use crate::schedule::{CameraId, ModelId, Seconds};

/// An engine that fails rests this long, and twice as long each time that it fails again.
const FIRST_BACKOFF: Seconds = 0.25;
const MAX_BACKOFF: Seconds = 30.0;
/// A model starts no new result while this many wait for its interpreter.
const MAX_UNREAD: usize = 3;

pub struct ModelState<C> {
    pub configuration: C,
    pub parent: Option<ModelId>,
    /// `None` for a model that is only a cost.
    pub threshold: Option<f32>,
    pub is_enabled: bool,
    /// It is kept only until its interpreter has been told.
    pub is_removed: bool,
    pub devices: Vec<usize>,
    /// By device.
    pub faults: BTreeMap<usize, Fault>,
    pub sights: BTreeMap<CameraId, Sight>,
    pub requests: Requests,
    pub order: Order<Notice<C>>,
    /// The camera of the notice that its interpreter took last, until that asks for the next.
    pub interpreting: Option<CameraId>,
    /// A moving average of the CPU time that its interpreter takes for a result.
    pub interpretation: Option<Seconds>,
    pub unapplied_configurations: usize,
}

pub struct Fault {
    pub reason: String,
    /// `None` once it is being tried again.
    pub rests_until: Option<Seconds>,
    rest: Seconds,
    /// Only a result from this ticket on shows that the engine works again.
    since: Ticket,
}

/// One model's view through one camera.
#[derive(Default)]
pub struct Sight {
    pub crops: Crops,
    /// Whether it has begun a result since it was last blind.
    pub is_seeing: bool,
    /// Results before this ticket are of tracks that have ended since, and give no crops.
    pub seeing_from: Ticket,
}

impl<C> ModelState<C> {
    pub fn new(configuration: C) -> Self {
        Self {
            configuration,
            parent: None,
            threshold: None,
            is_enabled: true,
            is_removed: false,
            devices: Vec::new(),
            faults: BTreeMap::new(),
            sights: BTreeMap::new(),
            requests: Requests::default(),
            order: Order::new(),
            interpreting: None,
            interpretation: None,
            unapplied_configurations: 0,
        }
    }

    /// Whether every one of its engines is failing.
    pub fn is_failing(&self) -> bool {
        self.devices.iter().all(|device| self.faults.contains_key(device))
    }

    pub fn may_run_on(&self, device: usize) -> bool {
        self.is_enabled && self.faults.get(&device).is_none_or(|fault| fault.rests_until.is_none())
    }

    pub fn is_backed_up(&self) -> bool {
        let unread = self.order.ready.iter().filter(|notice| matches!(notice, Notice::Result(_))).count();
        unread >= MAX_UNREAD
    }

    /// Out of order: it does not wait for results that are under way.
    pub fn tell(&mut self, notice: Notice<C>) {
        self.order.ready.push_back(notice);
    }

    pub fn fail(&mut self, device: usize, reason: String, ticket: Ticket, now: Seconds) {
        let rest = match self.faults.get(&device) {
            Some(fault) => (2.0 * fault.rest).min(MAX_BACKOFF),
            None => {
                self.tell(Notice::Failed(reason.clone()));
                FIRST_BACKOFF
            }
        };
        self.faults.insert(device, Fault { reason, rests_until: Some(now + rest), rest, since: ticket });
    }

    /// Returns whether that ends a fault.
    pub fn succeed(&mut self, device: usize, ticket: Ticket) -> bool {
        let is_mended = self.faults.get(&device).is_some_and(|fault| ticket > fault.since);
        if is_mended {
            self.faults.remove(&device);
            self.tell(Notice::WorksAgain);
        }
        is_mended
    }
}
