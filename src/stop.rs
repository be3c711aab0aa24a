//! The request to stop, which any thread can make and every sleeping thread hears.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

#[derive(Clone, Default)]
pub struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    pub fn request(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    pub fn is_requested(&self) -> bool {
        *self.0.0.lock()
    }

    /// Returns whether it slept to the end, rather than being stopped.
    pub fn sleep_until(&self, deadline: Instant) -> bool {
        let mut requested = self.0.0.lock();
        self.0.1.wait_while_until(&mut requested, |requested| !*requested, deadline);
        !*requested
    }

    pub fn sleep(&self, duration: Duration) -> bool {
        self.sleep_until(Instant::now() + duration)
    }
}
