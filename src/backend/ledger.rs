//! Counts a model's memory by allocation. Differences of free memory would blame the first model
//! for everything, and on a Jetson they move with the page cache.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// Whatever TensorRT allocates for an engine and its context.
    Weights,
    Scratch,
    /// The frame, the inputs, the outputs and what crosses cuts, on the device.
    Buffers,
    /// Page-locked host memory for copies.
    Pinned,
    /// Whatever a CPU runtime keeps for a loaded graph.
    HostWeights,
    /// Inputs and outputs in ordinary memory.
    HostBuffers,
}

/// Bytes by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage([u64; 6]);

impl Usage {
    pub fn of(&self, kinds: &[MemoryKind]) -> u64 {
        kinds.iter().map(|kind| self.0[*kind as usize]).sum()
    }

    pub fn on_gpu(&self) -> u64 {
        self.of(&[MemoryKind::Weights, MemoryKind::Scratch, MemoryKind::Buffers])
    }

    pub fn in_ram(&self) -> u64 {
        self.total() - self.on_gpu()
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), |sum, usage| Self(std::array::from_fn(|index| sum.0[index] + usage.0[index])))
    }
}

#[derive(Debug, Default)]
struct Balance {
    now: Usage,
    peak: Usage,
}

#[derive(Debug, Default)]
pub struct Ledger(Mutex<Balance>);

/// Counted for as long as it lives.
#[derive(Debug)]
pub struct Charge {
    ledger: Arc<Ledger>,
    kind: MemoryKind,
    bytes: u64,
}

impl Ledger {
    pub fn charge(self: &Arc<Self>, kind: MemoryKind, bytes: usize) -> Charge {
        let balance = &mut *self.0.lock();
        balance.now.0[kind as usize] += bytes as u64;
        if balance.now.total() > balance.peak.total() {
            balance.peak = balance.now;
        }
        Charge { ledger: self.clone(), kind, bytes: bytes as u64 }
    }

    pub fn now(&self) -> Usage {
        self.0.lock().now
    }

    /// As it was when its total was highest.
    pub fn peak(&self) -> Usage {
        self.0.lock().peak
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.ledger.0.lock().now.0[self.kind as usize] -= self.bytes;
    }
}
