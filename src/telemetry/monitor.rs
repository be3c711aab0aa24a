//! Keeps tegrastats running, and gives the newest reading there is.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;

use super::nvml::DiscreteGpu;
use super::procfs::Proc;
use super::{Reading, tegrastats};
use crate::backoff::Backoff;
use crate::error::{Context, Result, fail};

const MAX_LINE_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct TelemetrySettings {
    pub interval: Duration,
    /// A path, or a name to look for on `PATH`.
    pub tegrastats: PathBuf,
}

impl Default for TelemetrySettings {
    fn default() -> Self {
        Self { interval: Duration::from_secs(1), tegrastats: "tegrastats".into() }
    }
}

type Latest = Arc<Mutex<Option<(Reading, Instant)>>>;

pub struct Monitor {
    latest: Latest,
    fresh_for: Duration,
    proc: Proc,
    gpu: Option<DiscreteGpu>,
}

impl Monitor {
    /// Must be called on the tokio runtime, whose end also ends tegrastats.
    pub fn start(settings: &TelemetrySettings, discrete_gpu_bus_id: Option<&str>) -> Self {
        let latest = Latest::default();
        match find_program(&settings.tegrastats) {
            Some(program) => drop(tokio::spawn(supervise(program, settings.interval, latest.clone()))),
            None => tracing::info!("there is no {}, so telemetry comes from /proc", settings.tegrastats.display()),
        }
        let mut proc = Proc::default();
        proc.read();
        Self { latest, fresh_for: settings.interval * 2, proc, gpu: discrete_gpu_bus_id.and_then(DiscreteGpu::open) }
    }

    pub fn read(&mut self) -> Reading {
        let mut from_proc = self.proc.read();
        self.gpu.iter().for_each(|gpu| gpu.add_to(&mut from_proc));
        self.latest
            .lock()
            .clone()
            .filter(|(_, at)| at.elapsed() < self.fresh_for)
            .map_or(from_proc, |(reading, _)| reading)
    }
}

fn find_program(name: &Path) -> Option<PathBuf> {
    // Joining leaves an absolute path as it is.
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

async fn supervise(program: PathBuf, interval: Duration, latest: Latest) {
    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    let mut last_cause = String::new();
    loop {
        let started = Instant::now();
        let Err(error) = follow(&program, interval, &latest).await;
        let cause = error.to_string();
        if latest.lock().take().is_some() || cause != last_cause {
            tracing::warn!("{}: {cause}. Telemetry comes from /proc until it has been restarted", program.display());
        }
        last_cause = cause;
        tokio::time::sleep(backoff.after_attempt_of(started.elapsed())).await;
    }
}

async fn follow(program: &Path, interval: Duration, latest: &Latest) -> Result<std::convert::Infallible> {
    // On a pipe it would hold its lines back until it had a few kilobytes.
    let mut command = Command::new(find_program(Path::new("stdbuf")).as_deref().unwrap_or(program));
    if command.as_std().get_program() != program {
        command.arg("-oL").arg(program);
    }
    command.arg("--interval").arg(interval.as_millis().to_string());
    // Killed, never stopped with `--stop`, which would end other people's instances too.
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .or_fail("it cannot be started")?;
    let Some(output) = child.stdout.take() else { fail!("its output cannot be read") };
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    let patience = interval * 3 + Duration::from_secs(2);
    let mut deadline = tokio::time::Instant::now() + patience;
    loop {
        line.clear();
        match tokio::time::timeout_at(deadline, (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)).await {
            Ok(Ok(0) | Err(_)) => fail!("it ended"),
            Ok(Ok(length)) if length as u64 == MAX_LINE_BYTES => {
                fail!("it printed a line longer than the limit of 64 KiB")
            }
            Ok(Ok(_)) if tokio::time::Instant::now() < deadline => {}
            _ => fail!("it gave no reading for {} s", patience.as_secs()),
        }
        if let Some(reading) = tegrastats::parse(&String::from_utf8_lossy(&line)).filter(|_| line.ends_with(b"\n")) {
            *latest.lock() = Some((reading, Instant::now()));
            deadline = tokio::time::Instant::now() + patience;
        }
    }
}
