//! The memory in which engines keep what passes between their layers. Engines that take turns
//! never run together, so they share one block, the size of the largest need.

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::backend::cuda::{DeviceBuffer, Gpu};
use crate::backend::{Ledger, MemoryKind};
use crate::error::{Result, fail};

pub struct Scratch {
    gpu: &'static Gpu,
    pub ledger: Arc<Ledger>,
    needs: Mutex<Vec<usize>>,
    block: Mutex<Option<DeviceBuffer>>,
}

/// One engine's need of the block.
pub struct Claim {
    scratch: Arc<Scratch>,
    pub bytes: usize,
    /// It counts only once the block has been that large, so that an engine for which there is no
    /// room fails alone.
    is_granted: bool,
}

impl Scratch {
    pub fn new(gpu: &'static Gpu, ledger: Arc<Ledger>) -> Arc<Self> {
        Arc::new(Self { gpu, ledger, needs: Mutex::default(), block: Mutex::default() })
    }

    pub fn claim(self: &Arc<Self>, bytes: usize) -> Claim {
        Claim { scratch: self.clone(), bytes, is_granted: false }
    }
}

impl Claim {
    /// To be held until the work that uses the block has ended. The block is resized first if
    /// engines have come or gone.
    pub fn block(&mut self) -> Result<MappedMutexGuard<'_, DeviceBuffer>> {
        let Scratch { gpu, ledger, needs, block } = &*self.scratch;
        let Some(mut block) = block.try_lock() else {
            fail!("two engines ran at once in one scratch block, which is a bug in tasuki")
        };
        let largest = needs.lock().iter().copied().fold(self.bytes.max(1), usize::max);
        // Freed before its successor is made, so that the two never add up.
        let fitting = block.take().filter(|block| block.bytes() == largest);
        let buffer = fitting.map_or_else(|| DeviceBuffer::new(gpu, largest, ledger, MemoryKind::Scratch), Ok)?;
        if !std::mem::replace(&mut self.is_granted, true) {
            needs.lock().push(self.bytes);
        }
        Ok(MutexGuard::map(block, |block| block.insert(buffer)))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut needs = self.scratch.needs.lock();
        if self.is_granted
            && let Some(index) = needs.iter().position(|bytes| *bytes == self.bytes)
        {
            needs.swap_remove(index);
        }
    }
}
