//! What the dispatcher knows of one model: whether it may run, and what waits for its interpreter.

use std::collections::BTreeMap;

use super::attention::Attention;
use super::crops::CropQueue;
use super::notice::Notice;
use super::order::{Order, Ticket};
use super::requests::RequestQueue;
use crate::schedule::{CameraId, Hold, ModelId, Seconds};

/// After a failure the model waits this long, and twice as long each time that it fails again.
const FIRST_BACKOFF: Seconds = 0.25;
const MAX_BACKOFF: Seconds = 30.0;
/// A model starts no new job while this many finished ones wait for its interpreter.
const MAX_UNREAD: usize = 3;
/// Lent jobs stop sooner, so that they are never the reason why a promised one has to wait.
const MAX_UNREAD_FOR_LENDING: usize = 2;

pub struct ModelState<C> {
    pub configuration: C,
    pub parent: Option<ModelId>,
    /// A simulated model has no threshold.
    pub threshold: Option<f32>,
    pub is_enabled: bool,
    /// A removed model is kept only until its interpreter has been told.
    pub is_removed: bool,
    pub devices: Vec<usize>,
    pub failures: BTreeMap<FailedPart, Failure>,
    pub cameras: BTreeMap<CameraId, ModelCamera>,
    pub requests: RequestQueue,
    pub order: Order<Notice<C>>,
    /// The camera of the notice that the interpreter is working on.
    pub interpreting: Option<CameraId>,
    /// A moving average of the CPU time that the interpreter takes for one item.
    pub interpretation_time: Option<Seconds>,
    pub unapplied_configurations: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailedPart {
    /// The engine on this device has failed. The model's copies on other devices go on.
    Engine(usize),
    /// The outputs cannot be decoded, whichever device they come from.
    Decoder,
}

pub struct Failure {
    pub reason: String,
    /// This is `None` once the model is being tried again.
    pub retry_at: Option<Seconds>,
    backoff: Seconds,
    /// Only a result that began after this one shows that the failure is over.
    failed_ticket: Ticket,
}

/// One model's state for one of its cameras.
#[derive(Default)]
pub struct ModelCamera {
    pub attention: Attention,
    pub crops: CropQueue,
    /// A job has begun since the last interruption.
    pub is_seeing: bool,
    /// The last interruption has this ticket, so earlier results give no crops.
    pub interrupted_at: Ticket,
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
            failures: BTreeMap::new(),
            cameras: BTreeMap::new(),
            requests: RequestQueue::default(),
            order: Order::new(),
            interpreting: None,
            interpretation_time: None,
            unapplied_configurations: 0,
        }
    }

    fn failures_on(&self, device: usize) -> impl Iterator<Item = &Failure> {
        [FailedPart::Engine(device), FailedPart::Decoder].into_iter().filter_map(|part| self.failures.get(&part))
    }

    /// Returns whether none of the model's devices gives results.
    pub fn is_failing(&self) -> bool {
        self.devices.iter().all(|device| self.failures_on(*device).next().is_some())
    }

    pub fn may_run_on(&self, device: usize) -> bool {
        self.is_enabled && self.failures_on(device).all(|failure| failure.retry_at.is_none())
    }

    pub fn may_run(&self) -> bool {
        self.devices.iter().any(|device| self.may_run_on(*device))
    }

    pub fn threshold_on(&self, camera: Option<CameraId>) -> Option<f32> {
        let own = camera.and_then(|camera| self.cameras.get(&camera)?.attention.plan.threshold);
        own.or(self.threshold)
    }

    pub fn hold(&self) -> Hold {
        let unread = self.order.ready.iter().filter(|notice| matches!(notice, Notice::Finished(_))).count();
        match unread {
            MAX_UNREAD.. => Hold::AllResults,
            MAX_UNREAD_FOR_LENDING => Hold::LentResults,
            _ => Hold::Nothing,
        }
    }

    /// Queues a notice that does not wait for the jobs under way.
    pub fn notify(&mut self, notice: Notice<C>) {
        self.order.ready.push_back(notice);
    }

    pub fn fail(&mut self, part: FailedPart, reason: String, ticket: Ticket, now: Seconds) {
        let backoff = match self.failures.get(&part) {
            Some(failure) => (2.0 * failure.backoff).min(MAX_BACKOFF),
            None => {
                self.notify(Notice::Failed(reason.clone()));
                FIRST_BACKOFF
            }
        };
        self.failures.insert(part, Failure { reason, retry_at: Some(now + backoff), backoff, failed_ticket: ticket });
    }

    /// Takes note of a good result from that device. Returns whether it ends a failure.
    pub fn succeed(&mut self, device: usize, ticket: Ticket) -> bool {
        let failures_before = self.failures.len();
        self.failures.retain(|part, failure| {
            let was_used = [FailedPart::Engine(device), FailedPart::Decoder].contains(part);
            !was_used || ticket <= failure.failed_ticket
        });
        let has_recovered = self.failures.len() < failures_before;
        if has_recovered {
            self.notify(Notice::WorksAgain);
        }
        has_recovered
    }
}
