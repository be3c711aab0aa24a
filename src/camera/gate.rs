//! Asks, before a frame is copied, converted or decoded, whether any model will use it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use super::consumer::Consumer;

/// The default gate admits every frame.
#[derive(Default)]
pub struct Gate {
    /// The reference is weak, so that a thread that is stuck for good does not keep the consumer alive.
    consumer: Option<Weak<dyn Consumer>>,
    /// Every frame is admitted until one has been delivered, since only that shows that the camera works.
    has_delivered: AtomicBool,
    skipped: AtomicU64,
    dropped: AtomicU64,
}

/// Frames that never became a `Read`.
pub struct UndeliveredFrames {
    /// Counts the frames that no model would have used.
    pub skipped: u64,
    /// Counts the frames that were lost on the way.
    pub dropped: u64,
}

impl Gate {
    pub fn new(consumer: &Arc<dyn Consumer>) -> Self {
        Self { consumer: Some(Arc::downgrade(consumer)), ..Self::default() }
    }

    /// Returns whether a frame that has just arrived is wanted. If it is not, it is counted as skipped.
    pub fn admits(&self) -> bool {
        let consumer = self.consumer.as_ref().and_then(Weak::upgrade);
        if !self.has_delivered() || consumer.is_none_or(|consumer| consumer.wants_frame()) {
            return true;
        }
        self.skipped.fetch_add(1, Relaxed);
        false
    }

    pub fn count_dropped(&self, frames: u64) {
        self.dropped.fetch_add(frames, Relaxed);
    }

    pub fn mark_delivered(&self) {
        self.has_delivered.store(true, Relaxed);
    }

    pub fn has_delivered(&self) -> bool {
        self.has_delivered.load(Relaxed)
    }

    /// Returns the counts since the last call.
    pub fn take_undelivered(&self) -> UndeliveredFrames {
        UndeliveredFrames { skipped: self.skipped.swap(0, Relaxed), dropped: self.dropped.swap(0, Relaxed) }
    }
}
