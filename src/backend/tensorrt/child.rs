//! Runs one command in a child process: a build, which takes over a gigabyte that a process never gives
//! back, or a trial, which might crash or hang. `serve.rs` is the other side.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use serde::{Deserialize, Serialize};

use super::build_job::BuildSettings;
use crate::backend::fast_paths::{PictureSize, TableShape, TrialOutcome};
use crate::error::{Context, Result};
use crate::model::Cache;

/// TensorRT's parser prints to standard output too, so our lines are marked.
pub const PROGRESS_PREFIX: &str = "tasuki-progress ";
pub const REPLY_PREFIX: &str = "tasuki-reply ";

/// The first line of the child's input. An ONNX file or a plan may follow it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChildRequest {
    /// The parent's release, since the C library may find a program of another.
    pub release: String,
    pub device: usize,
    pub shim: PathBuf,
    pub plugins: Vec<PathBuf>,
    pub cache: Cache,
    pub command: ChildCommand,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ChildCommand {
    Build(BuildSettings),
    TryMappedFrames {
        frame: PictureSize,
        input: PictureSize,
    },
    TryNvmmFrames {
        frame: PictureSize,
    },
    TryThinning {
        table: TableShape,
    },
    /// Tries graphs on the plans in these entries of the cache, or else on the one that follows the request.
    TryGraphs {
        plan_entries: Vec<String>,
        input_size: Option<[usize; 2]>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ChildReply {
    Built,
    Tried(TrialOutcome),
    Refused(String),
    /// TensorRT has read the model, and found no way to run it.
    NotBuilt(String),
    OutOfMemory(String),
    /// CUDA has failed during a build, which may not happen again.
    GpuFailed(String),
    Failed(String),
}

pub enum ChildExit {
    Replied(ChildReply),
    /// It got SIGKILL, which is how Linux ends a process when memory runs out.
    Killed,
    TimedOut,
    /// It got the signal that stops the service, or Ctrl-C.
    Interrupted,
    Crashed(ExitStatus),
}

pub fn run(request: &ChildRequest, attachment: &[u8], title: &str) -> Result<ChildExit> {
    let doing = "cannot run the engine builder";
    let header = serde_json::to_string(request).or_fail(doing)? + "\n";
    let mut child = crate::util::child::command("build-engine")?
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::inherit())
        .spawn()
        .or_fail(doing)?;
    let spinner = crate::util::progress::spinner(title.into());
    if let Some(mut input) = child.stdin.take() {
        // If the child ends early, it says why below.
        input.write_all(header.as_bytes()).and_then(|()| input.write_all(attachment)).ok();
    }
    let mut reply = None;
    for line in
        child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).split(b'\n')).map_while(Result::ok)
    {
        let line = String::from_utf8_lossy(&line);
        if let Some(progress) = line.strip_prefix(PROGRESS_PREFIX) {
            if !crate::util::progress::is_shown() {
                tracing::info!("{title}: {progress}");
            }
            spinner.set_message(format!("{title}: {progress}"));
        } else if let Some(json) = line.strip_prefix(REPLY_PREFIX) {
            reply = serde_json::from_str(json).ok();
        } else {
            tracing::debug!("TensorRT: {line}");
        }
    }
    let status = child.wait().or_fail(doing)?;
    Ok(match (reply, status.signal()) {
        (Some(reply), _) => ChildExit::Replied(reply),
        (None, Some(libc::SIGKILL)) => ChildExit::Killed,
        (None, Some(libc::SIGALRM)) => ChildExit::TimedOut,
        (None, Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP)) => ChildExit::Interrupted,
        (None, _) => ChildExit::Crashed(status),
    })
}
