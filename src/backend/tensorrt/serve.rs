//! The child process that builds an engine or tries a fast path. `child.rs` is the other side.

use std::ffi::{CStr, CString, c_char, c_void};
use std::io::{BufRead, Read};
use std::time::{Duration, Instant};

use super::api::{self, Api, BUILT, BuildArguments, NOT_PARSED};
use super::child::{BuildSettings, ChildCommand, ChildReply, ChildRequest, PROGRESS_PREFIX, REPLY_PREFIX};
use super::graph_trial::try_graphs;
use super::log;
use crate::backend::cuda::Gpu;
use crate::backend::fast_paths::{try_mapped_frames, try_thinning};
use crate::backend::nvmm::try_nvmm_frames;
use crate::error::{Context, Result};
use crate::model::Cache;

/// Before version 10, TensorRT says nothing while it builds.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(20);
/// A trial takes a few seconds, after libraries that may take half a minute to load on a Nano.
pub const MAX_TRIAL_SECONDS: u32 = 120;

/// Returns the exit status.
pub fn serve_build_request() -> u8 {
    // When memory runs out, Linux is to end this process rather than the running appliance.
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    let reply = read_request().and_then(|(request, attachment)| serve(&request, &attachment));
    let reply = reply.unwrap_or_else(|error| {
        if error.is_refusal() { ChildReply::Refused(error.to_string()) } else { ChildReply::Failed(error.to_string()) }
    });
    tell(REPLY_PREFIX, &serde_json::to_string(&reply).unwrap_or_default());
    0
}

fn tell(prefix: &str, text: &str) {
    crate::util::stdio::print_line(&format!("\n{prefix}{}", text.replace('\n', " "))).ok();
}

fn read_request() -> Result<(ChildRequest, Vec<u8>)> {
    let doing = "cannot read the build request";
    let mut input = std::io::stdin().lock();
    let mut header = String::new();
    let mut attachment = Vec::new();
    input.read_line(&mut header).and_then(|_| input.read_to_end(&mut attachment)).or_fail(doing)?;
    Ok((serde_json::from_str(&header).or_fail(doing)?, attachment))
}

fn serve(request: &ChildRequest, attachment: &[u8]) -> Result<ChildReply> {
    let is_build = matches!(request.command, ChildCommand::Build(_));
    if !is_build {
        // SAFETY: it takes no pointer, and nothing else here uses the alarm, which ends the process.
        unsafe { libc::alarm(MAX_TRIAL_SECONDS) };
    }
    let gpu = Gpu::open(request.device)?;
    let tensorrt = || {
        let api = Api::load(&request.shim, api::load_libraries(is_build)?)?;
        api::load_plugins(&request.plugins).map(|()| api)
    };
    let outcome = match &request.command {
        ChildCommand::Build(settings) => return build(&tensorrt()?, gpu, settings, &request.cache, attachment),
        ChildCommand::TryMappedFrames => try_mapped_frames(gpu),
        ChildCommand::TryNvmmFrames => {
            api::reserve_thread_local_storage();
            try_nvmm_frames(gpu)
        }
        ChildCommand::TryThinning => try_thinning(gpu),
        ChildCommand::TryGraphs { plan_entries, input_size } => {
            try_graphs(tensorrt()?, gpu, &request.cache, plan_entries, attachment, *input_size)
        }
    };
    outcome.map(ChildReply::Tried)
}

struct BuildOutput<'a> {
    settings: &'a BuildSettings,
    cache: &'a Cache,
    plan_stored: Result<()>,
}

fn build(api: &Api, gpu: &Gpu, settings: &BuildSettings, cache: &Cache, onnx: &[u8]) -> Result<ChildReply> {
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
