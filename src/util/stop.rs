//! The request to stop, which any thread can make and every sleeping thread hears.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// A stop has this long, from its request, to store everything that is under way. The systemd unit's
/// `TimeoutStopSec` must be longer.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(8);

/// `wait_for` notices a stop within this time.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_requested: Mutex<bool>,
    deadline: OnceLock<Instant>,
    requested: Condvar,
}

impl Stop {
    /// Returns the stop's one deadline, which counts from the first call of this.
    pub fn request(&self) -> Instant {
        self.request_without_deadline();
        *self.0.deadline.get_or_init(|| Instant::now() + STOP_TIMEOUT)
    }

    /// After a failure, a host program may take any time to call for the stop, so the deadline must not begin yet.
    pub fn request_without_deadline(&self) {
        *self.0.is_requested.lock() = true;
        self.0.requested.notify_all();
    }

    pub fn is_requested(&self) -> bool {
        *self.0.is_requested.lock()
    }

    /// Returns once the stop has been requested.
    pub fn wait(&self) {
        self.0.requested.wait_while(&mut self.0.is_requested.lock(), |is_requested| !*is_requested);
    }

    /// Repeats a wait that has a timeout, until that returns true or the stop is requested. Returns false on a stop.
    pub fn wait_for(&self, mut wait: impl FnMut(Duration) -> bool) -> bool {
        while !self.is_requested() {
            if wait(CHECK_INTERVAL) {
                return true;
            }
        }
        false
    }

    /// Returns whether it slept to the end, rather than being stopped.
    pub fn sleep_until(&self, end: Instant) -> bool {
        let mut is_requested = self.0.is_requested.lock();
        self.0.requested.wait_while_until(&mut is_requested, |is_requested| !*is_requested, end);
        !*is_requested
    }

    pub fn sleep(&self, duration: Duration) -> bool {
        self.sleep_until(Instant::now() + duration)
    }
}
