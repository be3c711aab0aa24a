//! Asks, before a frame is copied, converted or decoded, whether any model will use it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::Consumer;

pub struct Gate {
    consumer: Arc<dyn Consumer>,
    /// Until a frame has got through, nobody knows that the camera works.
    is_proven: AtomicBool,
    skipped: AtomicU64,
    dropped: AtomicU64,
}

impl Gate {
    pub fn new(consumer: Arc<dyn Consumer>) -> Arc<Self> {
        Arc::new(Self { consumer, is_proven: false.into(), skipped: 0.into(), dropped: 0.into() })
    }

    /// For a frame that has just arrived.
    pub fn admits(&self) -> bool {
        let admits = !self.is_proven.load(Relaxed) || self.consumer.wants_frame();
        self.skipped.fetch_add(u64::from(!admits), Relaxed);
        admits
    }

    /// For frames that were lost before they got here.
    pub fn count_dropped(&self, frames: u64) {
        self.dropped.fetch_add(frames, Relaxed);
    }

    pub fn mark_proven(&self) {
        self.is_proven.store(true, Relaxed);
    }

    /// Frames skipped and frames dropped, since the last call.
    pub fn take_counts(&self) -> (u64, u64) {
        (self.skipped.swap(0, Relaxed), self.dropped.swap(0, Relaxed))
    }
}
