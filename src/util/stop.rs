//! The request to stop, which any thread can make and every sleeping thread hears.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// A stop has this long, from its request, to store everything that is under way. The systemd unit's
/// `TimeoutStopSec` must be longer.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

#[derive(Default)]
struct Shared {
    requested_at: Mutex<Option<Instant>>,
    requested: Condvar,
}

impl Stop {
    /// Returns the stop's one deadline, which counts from the first request.
    pub fn request(&self) -> Instant {
        let requested_at = *self.0.requested_at.lock().get_or_insert_with(Instant::now);
        self.0.requested.notify_all();
        requested_at + STOP_TIMEOUT
    }

    pub fn is_requested(&self) -> bool {
        self.0.requested_at.lock().is_some()
    }

    /// Returns once the stop has been requested.
    pub fn wait(&self) {
        self.0.requested.wait_while(&mut self.0.requested_at.lock(), |requested_at| requested_at.is_none());
    }

    /// Returns whether it slept to the end, rather than being stopped.
    pub fn sleep_until(&self, end: Instant) -> bool {
        let mut requested_at = self.0.requested_at.lock();
        self.0.requested.wait_while_until(&mut requested_at, |requested_at| requested_at.is_none(), end);
        requested_at.is_none()
    }

    pub fn sleep(&self, duration: Duration) -> bool {
        self.sleep_until(Instant::now() + duration)
    }
}
