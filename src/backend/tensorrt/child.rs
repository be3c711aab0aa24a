//! Runs a job in a child process: a build, which takes over a gigabyte that a process never gives
//! back, or a trial, which might crash or hang. `serve.rs` is the other side.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use serde::{Deserialize, Serialize};

use crate::backend::fast_paths::Outcome;
use crate::error::{Context, Result};
use crate::model::Cache;

/// TensorRT's parser prints to standard output too, so our lines are marked.
pub const PROGRESS_PREFIX: &str = "tasuki-progress ";
pub const ANSWER_PREFIX: &str = "tasuki-answer ";

/// The first line of the child's input. An ONNX file or a plan may follow it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub device: usize,
    pub shim: PathBuf,
    pub plugins: Vec<PathBuf>,
    pub cache: Cache,
    pub job: Job,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Job {
    Build(Build),
    TryMappedFrames,
    TryNvmmFrames,
    TryThinning,
    /// On the plans in these entries of the cache, or else on the one that follows the request.
    TryGraphs {
        plan_entries: Vec<String>,
        input_size: Option<[usize; 2]>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub plan_entry: String,
    pub timings_entry: String,
    pub fp16: bool,
    pub half_tensors: Vec<String>,
    pub without_libraries: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Built,
    Tried(Outcome),
    Refused(String),
    OutOfMemory(String),
    Failed(String),
}

pub enum Ending {
    Answered(Answer),
    /// By SIGKILL, which is how Linux ends a process when memory runs out.
    Killed,
    TimedOut,
    /// By the signal that stops the service, or by Ctrl-C.
    Interrupted,
    Crashed(ExitStatus),
}

pub fn run(request: &Request, attachment: &[u8], title: &str) -> Result<Ending> {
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
    let mut answer = None;
    for line in
        child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).split(b'\n')).map_while(Result::ok)
    {
        let line = String::from_utf8_lossy(&line);
        if let Some(progress) = line.strip_prefix(PROGRESS_PREFIX) {
            if !crate::util::progress::is_shown() {
                tracing::info!("{title}: {progress}");
            }
            spinner.set_message(format!("{title}: {progress}"));
        } else if let Some(json) = line.strip_prefix(ANSWER_PREFIX) {
            answer = serde_json::from_str(json).ok();
        } else {
            tracing::debug!("TensorRT: {line}");
        }
    }
    let status = child.wait().or_fail(doing)?;
    Ok(match (answer, status.signal()) {
        (Some(answer), _) => Ending::Answered(answer),
        (None, Some(libc::SIGKILL)) => Ending::Killed,
        (None, Some(libc::SIGALRM)) => Ending::TimedOut,
        (None, Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP)) => Ending::Interrupted,
        (None, _) => Ending::Crashed(status),
    })
}
