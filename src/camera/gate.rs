//! Asks, before a frame is copied, converted or decoded, whether any model will use it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use super::consumer::Consumer;

/// The default admits every frame.
#[derive(Default)]
pub struct Gate {
    /// Weak, so that a thread that is stuck for good does not keep the consumer alive.
    consumer: Option<Weak<dyn Consumer>>,
    /// Until a frame has got through, nobody knows that the camera works.
    is_proven: AtomicBool,
    skipped: AtomicU64,
    dropped: AtomicU64,
}

/// Frames that never became a `Read`.
pub struct Unseen {
    /// No model would have used them.
    pub skipped: u64,
    /// They were lost on the way.
    pub dropped: u64,
}

impl Gate {
    pub fn new(consumer: &Arc<dyn Consumer>) -> Self {
        Self { consumer: Some(Arc::downgrade(consumer)), ..Self::default() }
    }

    /// For a frame that has just arrived.
    pub fn admits(&self) -> bool {
        let consumer = self.consumer.as_ref().and_then(Weak::upgrade);
        if !self.is_proven() || consumer.is_none_or(|consumer| consumer.wants_frame()) {
            return true;
        }
        self.skipped.fetch_add(1, Relaxed);
        false
    }

    pub fn count_dropped(&self, frames: u64) {
        self.dropped.fetch_add(frames, Relaxed);
    }

    pub fn mark_proven(&self) {
        self.is_proven.store(true, Relaxed);
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven.load(Relaxed)
    }

    /// Since the last call.
    pub fn take_unseen(&self) -> Unseen {
        Unseen { skipped: self.skipped.swap(0, Relaxed), dropped: self.dropped.swap(0, Relaxed) }
    }
}
