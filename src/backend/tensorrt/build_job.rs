//! One attempt to build an engine, in the child process.

use std::ffi::{CStr, CString, c_char, c_void};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::api::{Api, BUILT, BuildArguments, NOT_PARSED};
use super::child::{ChildReply, PROGRESS_PREFIX};
use super::log;
use super::serve::tell;
use crate::backend::cuda::Gpu;
use crate::error::Result;
use crate::model::Cache;

/// Before version 10, TensorRT says nothing while it builds.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildSettings {
    pub plan_entry: String,
    pub timings_entry: String,
    pub fp16: bool,
    pub half_tensors: Vec<String>,
    pub without_libraries: bool,
}

struct BuildOutput<'a> {
    settings: &'a BuildSettings,
    cache: &'a Cache,
    plan_stored: Result<()>,
}

pub fn build(api: &Api, gpu: &Gpu, settings: &BuildSettings, cache: &Cache, onnx: &[u8]) -> Result<ChildReply> {
    let start = Instant::now();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(PROGRESS_INTERVAL);
            tell(PROGRESS_PREFIX, &format!("timing kernels, {} s so far", start.elapsed().as_secs()));
        }
    });
    let timings = cache.get(&settings.timings_entry).unwrap_or_default();
    let names: Vec<CString> = settings.half_tensors.iter().filter_map(|name| CString::new(&**name).ok()).collect();
    let half_tensors: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
    let mut delivery = BuildOutput { settings, cache, plan_stored: Ok(()) };
    let for_shim = BuildArguments {
        onnx: onnx.as_ptr(),
        onnx_size: onnx.len(),
        timings: if timings.is_empty() { std::ptr::null() } else { timings.as_ptr() },
        timings_size: timings.len(),
        half_tensors: half_tensors.as_ptr(),
        half_tensor_count: half_tensors.len(),
        // A tactic's workspace stays in the engine's scratch, so a small board gets little.
        workspace: (gpu.total_memory / 16).clamp(256 << 20, 2 << 30),
        fp16: settings.fp16,
        without_libraries: settings.without_libraries,
        user: (&raw mut delivery).cast(),
        deliver,
        progress,
    };
    // SAFETY: all that the arguments point to outlives the call.
    let status = unsafe { (api.build)(&for_shim) };
    let cause = log::cause();
    let cannot_build = format!("TensorRT {} cannot build the engine: {cause}", api.version);
    match status {
        BUILT => delivery.plan_stored.map(|()| ChildReply::Built),
        NOT_PARSED => Ok(ChildReply::Refused(format!("TensorRT {} cannot read the model: {cause}", api.version))),
        _ if log::tells_of_no_memory(&cause) => Ok(ChildReply::OutOfMemory(cannot_build)),
        _ => Ok(ChildReply::Failed(format!("{cannot_build}. Free some memory, or try precision = \"fp32\""))),
    }
}

unsafe extern "C" fn deliver(user: *mut c_void, is_plan: bool, data: *const u8, size: usize) {
    if data.is_null() {
        return;
    }
    // SAFETY: `user` is the `Delivery` in `build`, and the data last for the call.
    let (delivery, bytes) = unsafe { (&mut *user.cast::<BuildOutput>(), std::slice::from_raw_parts(data, size)) };
    if is_plan {
        delivery.plan_stored = delivery.cache.put(&delivery.settings.plan_entry, bytes);
    } else if let Err(error) = delivery.cache.put(&delivery.settings.timings_entry, bytes) {
        tracing::warn!("{error}");
    }
}

unsafe extern "C" fn progress(phase: *const c_char, step: i32, steps: i32) {
    // SAFETY: TensorRT passes a string that lasts for the call.
    let phase = unsafe { CStr::from_ptr(phase) }.to_string_lossy();
    tell(PROGRESS_PREFIX, &format!("{phase}, step {step} of {steps}"));
}
