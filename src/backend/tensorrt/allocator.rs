//! TensorRT's allocations go through here, so that each is put down to the model that caused it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::backend::cuda::{DeviceBuffer, Gpu};
use crate::backend::{Ledger, MemoryKind};

static LIVE: Mutex<BTreeMap<u64, DeviceBuffer>> = Mutex::new(BTreeMap::new());

thread_local! {
    static PAYER: RefCell<Option<Arc<Ledger>>> = const { RefCell::new(None) };
}

pub fn charging<T>(ledger: &Arc<Ledger>, call_tensorrt: impl FnOnce() -> T) -> T {
    let previous = PAYER.replace(Some(ledger.clone()));
    let outcome = call_tensorrt();
    PAYER.set(previous);
    outcome
}

pub extern "C" fn allocate(gpu: &'static Gpu, bytes: u64) -> *mut c_void {
    let ledger = PAYER.with_borrow(|payer| payer.clone().unwrap_or_default());
    match DeviceBuffer::new(gpu, bytes as usize, &ledger, MemoryKind::Weights) {
        Ok(buffer) => {
            let address = buffer.address();
            LIVE.lock().insert(address, buffer);
            address as *mut c_void
        }
        Err(error) => {
            super::log::remember(&error.to_string());
            std::ptr::null_mut()
        }
    }
}

pub extern "C" fn release(memory: *mut c_void) {
    let buffer = LIVE.lock().remove(&(memory as u64));
    drop(buffer);
}
