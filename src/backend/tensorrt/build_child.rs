//! The child process that builds one engine. It reads a line of JSON and then the ONNX file from
//! standard input, and leaves the plan in the cache.

use std::ffi::{CStr, CString, c_char, c_void};
use std::io::{BufRead, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::api::{self, Api, BUILT, BuildJob, NOT_PARSED};
use super::log;
use crate::backend::cuda::Gpu;
use crate::error::{Context, Result, fail, refuse};
use crate::model::Cache;

/// TensorRT's parser prints to standard output too, so our lines are marked.
pub const PROGRESS_PREFIX: &str = "tasuki-progress ";
pub const ERROR_PREFIX: &str = "tasuki-error ";
/// Before version 10, TensorRT says nothing while it builds.
const SIGN_OF_LIFE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildRequest {
    pub device: usize,
    pub shim: PathBuf,
    pub plugins: Vec<PathBuf>,
    pub cache: Cache,
    pub plan_entry: String,
    pub timings_entry: String,
    pub fp16: bool,
    pub half_tensors: Vec<String>,
    pub without_libraries: bool,
}

/// Returns the exit status.
pub fn serve_build_request() -> u8 {
    let start = Instant::now();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(SIGN_OF_LIFE);
            tell(PROGRESS_PREFIX, &format!("timing kernels, {} s so far", start.elapsed().as_secs()));
        }
    });
    read_request().and_then(|(request, onnx)| build(&request, &onnx)).map_or_else(
        |error| {
            tell(ERROR_PREFIX, &error.to_string());
            error.exit_status()
        },
        |()| 0,
    )
}

fn tell(prefix: &str, text: &str) {
    writeln!(std::io::stdout(), "\n{prefix}{}", text.replace('\n', " ")).ok();
}

fn read_request() -> Result<(BuildRequest, Vec<u8>)> {
    let doing = "cannot read the build request";
    let (mut input, mut header, mut onnx) = (std::io::stdin().lock(), String::new(), Vec::new());
    input.read_line(&mut header).and_then(|_| input.read_to_end(&mut onnx)).or_fail(doing)?;
    Ok((serde_json::from_str(&header).or_fail(doing)?, onnx))
}

struct Delivery<'a> {
    request: &'a BuildRequest,
    plan_stored: Result<()>,
}

fn build(request: &BuildRequest, onnx: &[u8]) -> Result<()> {
    let gpu = Gpu::open(request.device)?;
    let api = Api::load(&request.shim, api::load_libraries(true)?)?;
    api::load_plugins(&request.plugins)?;
    let timings = request.cache.get(&request.timings_entry).unwrap_or_default();
    let names: Vec<CString> = request.half_tensors.iter().filter_map(|name| CString::new(&**name).ok()).collect();
    let half_tensors: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
    let mut delivery = Delivery { request, plan_stored: Ok(()) };
    let job = BuildJob {
        onnx: onnx.as_ptr(),
        onnx_size: onnx.len(),
        timings: if timings.is_empty() { std::ptr::null() } else { timings.as_ptr() },
        timings_size: timings.len(),
        half_tensors: half_tensors.as_ptr(),
        half_tensor_count: half_tensors.len(),
        // A tactic's workspace stays in the engine's scratch, so a small board gets little.
        workspace: (gpu.total_memory / 16).clamp(256 << 20, 2 << 30),
        fp16: request.fp16,
        without_libraries: request.without_libraries,
        user: (&raw mut delivery).cast(),
        deliver,
        progress,
    };
    // SAFETY: all that the job points to outlives the call.
    match unsafe { (api.build)(&job) } {
        BUILT => delivery.plan_stored,
        NOT_PARSED => refuse!("TensorRT {} cannot read the model: {}", api.version, log::cause()),
        _ => fail!(
            "TensorRT {} cannot build the engine: {}. Free some memory, or try precision = \"fp32\"",
            api.version,
            log::cause()
        ),
    }
}

unsafe extern "C" fn deliver(user: *mut c_void, is_plan: bool, data: *const u8, size: usize) {
    if data.is_null() {
        return;
    }
    // SAFETY: `user` is the `Delivery` in `build`, and the data last for the call.
    let (delivery, bytes) = unsafe { (&mut *user.cast::<Delivery>(), std::slice::from_raw_parts(data, size)) };
    let BuildRequest { cache, plan_entry, timings_entry, .. } = delivery.request;
    if is_plan {
        delivery.plan_stored = cache.put(plan_entry, bytes);
    } else if let Err(error) = cache.put(timings_entry, bytes) {
        tracing::warn!("{error}");
    }
}

unsafe extern "C" fn progress(phase: *const c_char, step: i32, steps: i32) {
    // SAFETY: TensorRT passes a string that lasts for the call.
    let phase = unsafe { CStr::from_ptr(phase) }.to_string_lossy();
    tell(PROGRESS_PREFIX, &format!("{phase}, step {step} of {steps}"));
}
