//! Counts GPU memory by allocation. Differences of free memory would blame the first model for
//! everything, and on a Jetson they move with the page cache.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Whatever TensorRT allocates for an engine and its context.
    Weights,
    Scratch,
    /// The frame, the inputs, the outputs and what crosses cuts, on the device.
    Buffers,
    /// Page-locked host memory for copies.
    Pinned,
}

#[derive(Debug, Default)]
pub struct Ledger([AtomicU64; 4]);

/// Counted for as long as it lives.
#[derive(Debug)]
pub struct Charge {
    ledger: Arc<Ledger>,
    purpose: Purpose,
    bytes: u64,
}

impl Ledger {
    pub fn charge(self: &Arc<Self>, purpose: Purpose, bytes: usize) -> Charge {
        self.0[purpose as usize].fetch_add(bytes as u64, Relaxed);
        Charge { ledger: self.clone(), purpose, bytes: bytes as u64 }
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|bytes| bytes.load(Relaxed)).sum()
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.ledger.0[self.purpose as usize].fetch_sub(self.bytes, Relaxed);
    }
}
