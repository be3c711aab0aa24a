//! One attempt to build an engine, in the child process.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::api::{Api, BUILT, BuildArguments, NOT_PARSED, Names};
use super::build_needs::{BuildNeeds, Libraries, tells_of_small_workspace};
use super::child::{ChildReply, PROGRESS_PREFIX};
use super::log;
use super::serve::tell;
use crate::backend::cuda::Gpu;
use crate::error::Result;
use crate::model::Cache;
use crate::util::activity::in_whole_seconds;

/// Before version 10, TensorRT says nothing while it builds.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(20);

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildSettings {
    pub plan_entry: String,
    pub timings_entry: String,
    /// False where other work shares the GPU, since later builds would choose their kernels by what this one measures.
    pub keeps_timings: bool,
    pub fp16: bool,
    pub int8: bool,
    /// These inputs and outputs cross a cut, and are FP16.
    pub half_tensors: Vec<String>,
    /// A layer that reads or makes one of these computes in FP32.
    pub overflowing_tensors: Vec<String>,
    pub needs: BuildNeeds,
}

struct BuildOutput<'a> {
    settings: &'a BuildSettings,
    cache: &'a Cache,
    plan_stored: Result<()>,
    timings: Option<Vec<u8>>,
}

/// Tensors' names, in the form in which the shim takes them.
struct NameList {
    _texts: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl NameList {
    fn new(names: &[String]) -> Self {
        let texts: Vec<CString> = names.iter().filter_map(|name| CString::new(&**name).ok()).collect();
        Self { pointers: texts.iter().map(|text| text.as_ptr()).collect(), _texts: texts }
    }

    fn for_shim(&self) -> Names {
        Names { names: self.pointers.as_ptr(), count: self.pointers.len() }
    }
}

pub fn build(api: &Api, gpu: &Gpu, settings: &BuildSettings, cache: &Cache, onnx: &[u8]) -> Result<ChildReply> {
    LazyLock::force(&START);
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(PROGRESS_INTERVAL);
            tell_progress("timing kernels");
        }
    });
    let timings = cache.get(&settings.timings_entry).unwrap_or_default();
    let half_tensors = NameList::new(&settings.half_tensors);
    let overflowing_tensors = NameList::new(&settings.overflowing_tensors);
    let mut output = BuildOutput { settings, cache, plan_stored: Ok(()), timings: None };
    let for_shim = BuildArguments {
        onnx: onnx.as_ptr(),
        onnx_size: onnx.len(),
        timings: if timings.is_empty() { std::ptr::null() } else { timings.as_ptr() },
        timings_size: timings.len(),
        half_tensors: half_tensors.for_shim(),
        overflowing_tensors: overflowing_tensors.for_shim(),
        workspace: settings.needs.workspace(gpu.total_memory),
        fp16: settings.fp16,
        int8: settings.int8,
        may_use_cudnn: settings.needs.libraries >= Libraries::Cudnn,
        may_use_cublas: settings.needs.libraries == Libraries::CudnnAndCublas,
        user: (&raw mut output).cast(),
        deliver,
        progress,
    };
    // SAFETY: all that the arguments point to outlives the call.
    let status = unsafe { (api.build)(&for_shim) };
    let cause = log::cause();
    let lacked_memory = log::tells_of_no_memory(&cause) && !tells_of_small_workspace(&cause);
    let gpu_failed = log::tells_of_gpu_fault(&cause);
    // A builder that lacks memory or meets a fault passes over kernels, and would record a slower one as the best.
    if let Some(timings) = &output.timings
        && settings.keeps_timings
        && !lacked_memory
        && !gpu_failed
        && let Err(error) = cache.put(&settings.timings_entry, timings)
    {
        tracing::warn!("{error}");
    }
    let cannot_build = format!("TensorRT {} cannot build the engine: {cause}", api.version);
    match status {
        BUILT => output.plan_stored.map(|()| ChildReply::Built),
        NOT_PARSED => Ok(ChildReply::Refused(format!("TensorRT {} cannot read the model: {cause}", api.version))),
        _ if lacked_memory => Ok(ChildReply::OutOfMemory(cannot_build)),
        _ if gpu_failed => Ok(ChildReply::GpuFailed(cannot_build)),
        _ => Ok(ChildReply::NotBuilt(cannot_build)),
    }
}

fn tell_progress(doing: &str) {
    tell(PROGRESS_PREFIX, &format!("{doing}, {} so far", in_whole_seconds(START.elapsed())));
}

unsafe extern "C" fn deliver(user: *mut c_void, is_plan: bool, data: *const u8, size: usize) {
    if data.is_null() {
        return;
    }
    // SAFETY: `user` is the `BuildOutput` in `build`.
    let output = unsafe { &mut *user.cast::<BuildOutput>() };
    // SAFETY: the data last for the call.
    let bytes = unsafe { std::slice::from_raw_parts(data, size) };
    if is_plan {
        output.plan_stored = output.cache.put(&output.settings.plan_entry, bytes);
    } else {
        output.timings = Some(bytes.to_vec());
    }
}

unsafe extern "C" fn progress(phase: *const c_char, step: i32, steps: i32) {
    // SAFETY: TensorRT passes a string that lasts for the call.
    let phase = unsafe { CStr::from_ptr(phase) }.to_string_lossy();
    tell_progress(&format!("{phase}, step {step} of {steps}"));
}
