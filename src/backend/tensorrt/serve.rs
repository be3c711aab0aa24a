//! The child process that builds an engine or tries a fast path. `child.rs` is the other side.

use std::io::{BufRead, Read};

use super::api::{self, Api};
use super::build_job::build;
use super::child::{ChildCommand, ChildReply, ChildRequest, REPLY_PREFIX};
use super::graph_trial::try_graphs;
use crate::backend::cuda::Gpu;
use crate::backend::fast_paths::{try_mapped_frames, try_thinning};
use crate::backend::nvmm::try_nvmm_frames;
use crate::error::{Context, Result, refuse};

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

pub fn tell(prefix: &str, text: &str) {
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
    let release = env!("CARGO_PKG_VERSION");
    if request.release != release {
        refuse!(
            "the `tasuki` program is of release {release}, and what has started it is of {}. Install the same release \
             of both, and restart",
            request.release
        );
    }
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
        ChildCommand::TryMappedFrames { frame, input } => try_mapped_frames(gpu, *frame, *input),
        ChildCommand::TryNvmmFrames { frame } => {
            api::reserve_thread_local_storage();
            try_nvmm_frames(gpu, *frame)
        }
        ChildCommand::TryThinning { table } => try_thinning(gpu, *table),
        ChildCommand::TryGraphs { plan_entries, input_size } => {
            try_graphs(tensorrt()?, gpu, &request.cache, plan_entries, attachment, *input_size)
        }
    };
    outcome.map(ChildReply::Tried)
}
