//! TensorRT's runtime, and one plan loaded into it with its execution context.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use parking_lot::Mutex;

use super::api::{Api, TensorDescription};
use super::{allocator, log};
use crate::backend::Ledger;
use crate::backend::cuda::{DeviceBuffer, Gpu, Stream};
use crate::error::{Error, Result, fail, refuse};
use crate::model::Declared;

pub struct Runtime {
    pub api: Api,
    gpu: &'static Gpu,
    /// Versions 6 and 7 promise no thread safety at all.
    handle: Mutex<*mut c_void>,
}

// SAFETY: the handle is used only under its lock, and belongs to no thread.
unsafe impl Send for Runtime {}
// SAFETY: as above.
unsafe impl Sync for Runtime {}

impl Runtime {
    pub fn new(api: Api, gpu: &'static Gpu) -> Result<Self> {
        gpu.bind()?;
        log::take_errors();
        // SAFETY: the GPU outlives everything. The result is not touched if an error was logged.
        unsafe {
            let handle = (api.runtime_create)(std::ptr::from_ref(gpu).cast());
            let errors = log::take_errors();
            if handle.is_null() || errors.is_some() {
                fail!(
                    "TensorRT cannot start: {}. Check that it supports this GPU and driver",
                    errors.as_deref().unwrap_or("it gave no reason")
                );
            }
            (api.runtime_count_memory)(handle);
            Ok(Self { api, gpu, handle: Mutex::new(handle) })
        }
    }

    pub fn load(self: &Arc<Self>, plan: &[u8], built_here: bool, ledger: &Arc<Ledger>) -> Result<LoadedPlan> {
        self.gpu.bind()?;
        let runtime = self.handle.lock();
        log::take_errors();
        // SAFETY: the plan's bytes last for the call, and TensorRT copies what it keeps.
        let handle = allocator::charging(ledger, || unsafe {
            (self.api.engine_load)(*runtime, plan.as_ptr(), plan.len(), built_here)
        });
        if handle.is_null() {
            return Err(self.explain(&log::cause()));
        }
        Ok(LoadedPlan { runtime: self.clone(), handle, ledger: ledger.clone(), scratch_address: 0 })
    }

    fn explain(&self, cause: &str) -> Error {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| cause.to_lowercase().contains(phrase));
        let rebuild = "An engine runs only on the TensorRT version and the GPU that built it: build it on this machine, \
                       or name the model's .onnx file and let tasuki build it";
        let (summary, remedy) = if log::tells_of_no_memory(cause) {
            return Error::failure(format!("the engine does not fit in the GPU's memory: {cause}"));
        } else if log::tells_of_gpu_fault(cause) {
            return Error::failure(format!("the GPU failed while the engine was loading: {cause}"));
        } else if says(&["plugin"]) {
            ("the engine needs a plugin that is not loaded".into(), "Name the plugin's library in `plugins`")
        } else if says(&["version tag", "this version of tensorrt"]) {
            (format!("the engine is from another version of TensorRT than this one, {}", self.api.version), rebuild)
        } else if says(&["incompatible device"]) {
            (format!("the engine was built for another GPU than this {}", self.gpu.name), rebuild)
        } else {
            (format!("the file is damaged, cut short, or not an engine of TensorRT {}", self.api.version), rebuild)
        };
        Error::refusal(format!("{summary} (TensorRT says: {cause})")).with_remedy(remedy)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.gpu.bind().ok();
        // SAFETY: every loaded plan holds the runtime, so none is left.
        unsafe { (self.api.runtime_destroy)(*self.handle.get_mut()) }
    }
}

/// Whoever enqueues it must wait for that work before dropping it.
pub struct LoadedPlan {
    runtime: Arc<Runtime>,
    handle: *mut c_void,
    ledger: Arc<Ledger>,
    scratch_address: u64,
}

// SAFETY: an execution context may move between threads, as long as one at a time uses it.
unsafe impl Send for LoadedPlan {}

pub struct Binding {
    pub index: i32,
    pub is_input: bool,
    pub declared: Declared,
}

impl LoadedPlan {
    /// With `resolved`, the shapes are those that follow from `set_shape`.
    pub fn bindings(&self, resolved: bool) -> Result<Vec<Binding>> {
        let api = &self.runtime.api;
        let describe = |index| {
            let mut found = TensorDescription {
                name: std::ptr::null(),
                shape: [0; 9],
                rank: 0,
                element: 0,
                is_input: false,
                is_linear: false,
            };
            // SAFETY: the index is in range, and the name lives as long as the engine.
            let name = unsafe {
                (api.tensor_describe)(self.handle, index, resolved, &mut found);
                CStr::from_ptr(found.name).to_string_lossy().into_owned()
            };
            if !found.is_linear {
                refuse!(
                    "the tensor {name:?} has a packed format. Build the engine with linear (chw) inputs and outputs"
                );
            }
            let shape =
                found.shape.iter().take(found.rank as usize).map(|extent| usize::try_from(*extent).ok()).collect();
            Ok(Binding { index, is_input: found.is_input, declared: Declared { name, element: found.element, shape } })
        };
        // SAFETY: the handle is live.
        (0..unsafe { (api.tensor_count)(self.handle) }).map(describe).collect()
    }

    pub fn set_shape(&mut self, index: i32, shape: &[usize]) -> Result<()> {
        let extents: [i32; 4] = std::array::from_fn(|axis| shape.get(axis).map_or(1, |extent| *extent as i32));
        // SAFETY: the shim reads at most four extents.
        if !allocator::charging(&self.ledger, || unsafe {
            (self.runtime.api.tensor_set_shape)(self.handle, index, extents.as_ptr())
        }) {
            refuse!(
                "the engine does not take the shape {shape:?} ({}). Set `input_size` within the range that it was built for",
                log::cause()
            );
        }
        Ok(())
    }

    pub fn bind(&mut self, index: i32, buffer: &DeviceBuffer) -> Result<()> {
        // SAFETY: this only notes the address.
        if !unsafe { (self.runtime.api.tensor_bind)(self.handle, index, buffer.address()) } {
            fail!("TensorRT does not take a buffer: {}", log::cause());
        }
        Ok(())
    }

    pub fn scratch_size(&self) -> usize {
        // SAFETY: the handle is live.
        unsafe { (self.runtime.api.scratch_size)(self.handle) }
    }

    /// # Safety
    /// Every tensor must be bound to a buffer of its size, and `scratch` must have `scratch_size`.
    /// They must all be left alone, and alive, until the stream has been waited for.
    pub unsafe fn enqueue(&mut self, scratch: &DeviceBuffer, stream: &Stream) -> Result<()> {
        let api = &self.runtime.api;
        self.runtime.gpu.bind()?;
        // SAFETY: the caller vouches for the memory.
        let queued = allocator::charging(&self.ledger, || unsafe {
            if self.scratch_address != scratch.address() {
                (api.scratch_set)(self.handle, scratch.address(), scratch.bytes());
                self.scratch_address = scratch.address();
            }
            (api.enqueue)(self.handle, stream.handle())
        });
        if !queued {
            fail!("TensorRT could not run the engine: {}", log::cause());
        }
        Ok(())
    }
}

impl Drop for LoadedPlan {
    fn drop(&mut self) {
        self.runtime.gpu.bind().ok();
        let _runtime = self.runtime.handle.lock();
        // SAFETY: the handle is ours, and is destroyed once.
        unsafe { (self.runtime.api.engine_destroy)(self.handle) }
    }
}
