//! Memory on the device, and page-locked memory for copies to and from it.

use std::sync::Arc;

use super::Gpu;
use super::driver::call;
use crate::backend::ledger::{Charge, Ledger, MemoryKind};
use crate::error::Result;

/// Whoever queues work on it must wait for that work before dropping it.
pub struct DeviceBuffer {
    gpu: &'static Gpu,
    address: u64,
    bytes: usize,
    _charges: [Charge; 2],
}

impl DeviceBuffer {
    pub fn new(gpu: &'static Gpu, bytes: usize, ledger: &Arc<Ledger>, kind: MemoryKind) -> Result<Self> {
        // The driver refuses an empty allocation.
        let mut address = 0;
        let bytes = bytes.max(1);
        gpu.bind()?;
        // SAFETY: the pointer is to a live local.
        unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) }
            .map_err(|error| error.about(format!("allocating {bytes} bytes")))?;
        Ok(Self { gpu, address, bytes, _charges: [ledger, &gpu.ledger].map(|ledger| ledger.charge(kind, bytes)) })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and is freed once.
        self.gpu.release(|| unsafe { call!(cuMemFree_v2(self.address)) });
    }
}

/// A TX2 does not cache this memory, so it is only ever written or read whole, in order.
pub struct PinnedBuffer {
    gpu: &'static Gpu,
    pub(super) pointer: *mut u8,
    bytes: usize,
    _charges: [Charge; 2],
}

// SAFETY: it owns its memory, which belongs to no thread.
unsafe impl Send for PinnedBuffer {}
// SAFETY: only `&mut self` reaches the memory.
unsafe impl Sync for PinnedBuffer {}

impl PinnedBuffer {
    pub fn new(gpu: &'static Gpu, bytes: usize, ledger: &Arc<Ledger>) -> Result<Self> {
        Self::allocate(gpu, bytes, ledger, 0)
    }

    /// One that kernels can read, and its address for them.
    pub fn mapped(gpu: &'static Gpu, bytes: usize, ledger: &Arc<Ledger>) -> Result<(Self, u64)> {
        const DEVICE_MAP: u32 = 2;
        let this = Self::allocate(gpu, bytes, ledger, DEVICE_MAP)?;
        let mut address = 0;
        // SAFETY: the memory was allocated for this, and the other pointer is to a live local.
        unsafe { call!(cuMemHostGetDevicePointer_v2(&mut address, this.pointer.cast(), 0)) }.map(|()| (this, address))
    }

    fn allocate(gpu: &'static Gpu, bytes: usize, ledger: &Arc<Ledger>, flags: u32) -> Result<Self> {
        let mut pointer = std::ptr::null_mut();
        gpu.bind()?;
        // SAFETY: the driver sets the pointer to that many bytes, which are then initialised.
        unsafe {
            call!(cuMemHostAlloc(&mut pointer, bytes.max(1), flags))
                .map_err(|error| error.about(format!("allocating {bytes} bytes")))?;
            pointer.cast::<u8>().write_bytes(0, bytes);
        }
        Ok(Self {
            gpu,
            pointer: pointer.cast(),
            bytes,
            _charges: [ledger, &gpu.ledger].map(|ledger| ledger.charge(MemoryKind::Pinned, bytes)),
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn contents(&mut self) -> &mut [u8] {
        // SAFETY: the memory is ours and initialised; those who queue copies promise to wait first.
        unsafe { std::slice::from_raw_parts_mut(self.pointer, self.bytes) }
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and is freed once.
        self.gpu.release(|| unsafe { call!(cuMemFreeHost(self.pointer.cast())) });
    }
}
