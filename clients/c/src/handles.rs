//! A handle is a number and not an address, so that one thread can stop an appliance while others are using it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rust_library::Appliance;

use crate::call::{Error, Result};

/// This is `tasuki_t`, of which there never is a value.
pub enum Opaque {}

pub type Handle = *mut Opaque;

struct Handles {
    /// The highest number that has been given out.
    last: usize,
    open: BTreeMap<usize, Arc<Appliance>>,
}

static HANDLES: Mutex<Handles> = Mutex::new(Handles { last: 0, open: BTreeMap::new() });

pub fn add(appliance: Appliance) -> Handle {
    let mut handles = HANDLES.lock();
    let number = handles.last + 1;
    handles.last = number;
    handles.open.insert(number, Arc::new(appliance));
    std::ptr::without_provenance_mut(number)
}

pub fn get(handle: Handle) -> Result<Arc<Appliance>> {
    let handles = HANDLES.lock();
    if !(1..=handles.last).contains(&handle.addr()) {
        return Err(Error::invalid("the handle is NULL, or is not one that tasuki_start has returned"));
    }
    handles.open.get(&handle.addr()).cloned().ok_or_else(Error::stopped)
}

pub fn remove(handle: Handle) {
    HANDLES.lock().open.remove(&handle.addr());
}
