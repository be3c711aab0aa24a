//! Keeps tegrastats running, and gives the newest reading there is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;

use super::procfs::Proc;
use super::sysfs::Sysfs;
use super::{Board, GpuReading, MAX_LINE_BYTES, Reading, parse_power_mode, tegrastats};
use crate::error::{Context, Result, fail};
use crate::util::backoff::Backoff;
use crate::util::supervisor::Supervisor;

const TX2_THROTTLES_AT: f64 = 95.5;
const POWER_MODE_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct TelemetrySettings {
    pub interval: Duration,
    /// A path, or a name to look for on `PATH`.
    pub tegrastats: PathBuf,
    /// Waiting for tegrastats and nvpmodel takes a handler for SIGCHLD, which a library must not install.
    pub runs_programs: bool,
}

impl Default for TelemetrySettings {
    fn default() -> Self {
        Self { interval: Duration::from_secs(1), tegrastats: "tegrastats".into(), runs_programs: true }
    }
}

type Latest = Arc<Mutex<Option<(Reading, Instant)>>>;

/// All that is read from files.
pub(super) struct Sensors {
    root: PathBuf,
    board: Board,
    proc: Proc,
    sysfs: Sysfs,
}

impl Sensors {
    pub fn find(root: &Path) -> Self {
        let mut proc = Proc::default();
        proc.read(root);
        Self { root: root.into(), board: Board::read(root), proc, sysfs: Sysfs::find(root) }
    }

    /// Adds what a reading lacks. Sensors behind a slow bus are read only if it has none of their kind.
    pub fn complete(&mut self, mut reading: Reading) -> Reading {
        reading.fill_from("proc", self.proc.read(&self.root));
        let from_sysfs = Reading {
            gpu_load_pct: self.sysfs.gpu_load_pct(),
            gpu_mhz: self.sysfs.gpu_mhz(),
            temps_c: if reading.temps_c.is_empty() { self.sysfs.temps_c() } else { BTreeMap::new() },
            power_mw: if reading.power_mw.is_empty() { self.sysfs.power_mw() } else { BTreeMap::new() },
            ..Reading::default()
        };
        reading.fill_from("sysfs", from_sysfs);
        let too_hot = reading.hottest().filter(|(_, degrees)| self.board.is_tx2 && *degrees >= TX2_THROTTLES_AT);
        let sign = too_hot.map(|(sensor, degrees)| format!("{sensor} is at {degrees} °C"));
        let sign = sign.or_else(|| Some(format!("the kernel has engaged {}", self.sysfs.active_throttle()?)));
        reading.throttled = sign.map(|sign| format!("the board is throttling for heat: {sign}"));
        reading.board = self.board.name.is_some().then(|| self.board.clone());
        reading
    }
}

pub struct Monitor {
    latest: Latest,
    fresh_for: Duration,
    sensors: Sensors,
    power_mode: Arc<Mutex<Option<String>>>,
    tasks: Vec<tokio::task::JoinHandle<()>>,
}

/// Ends tegrastats too.
impl Drop for Monitor {
    fn drop(&mut self) {
        for task in &self.tasks {
            task.abort();
        }
    }
}

impl Monitor {
    /// Must be called on the tokio runtime.
    pub fn start(settings: &TelemetrySettings, supervisor: &Supervisor) -> Self {
        let mut tasks = Vec::new();
        let latest = Latest::default();
        let power_mode = Arc::<Mutex<_>>::default();
        match find_program(&settings.tegrastats) {
            _ if !settings.runs_programs => {}
            Some(program) => {
                tasks.push(supervisor.spawn_task("tegrastats", supervise(program, settings.interval, latest.clone())))
            }
            None => {
                tracing::info!("there is no {}, so telemetry comes from /proc and sysfs", settings.tegrastats.display())
            }
        }
        if let Some(program) = find_program(Path::new("nvpmodel")).filter(|_| settings.runs_programs) {
            tasks.push(supervisor.spawn_task("nvpmodel", follow_power_mode(program, power_mode.clone())));
        }
        Self { latest, fresh_for: settings.interval * 2, sensors: Sensors::find(Path::new("/")), power_mode, tasks }
    }

    /// `discrete` are the readings of the discrete GPUs in use, by index. The busiest stands for all.
    pub fn read(&mut self, discrete: &[(usize, GpuReading)]) -> Reading {
        let fresh = self.latest.lock().clone().filter(|(_, at)| at.elapsed() < self.fresh_for);
        let mut reading = self.sensors.complete(fresh.map(|(reading, _)| reading).unwrap_or_default());
        let busiest = discrete.iter().map(|(_, gpu)| gpu).max_by_key(|gpu| gpu.load_pct);
        let name = |index: &usize| if discrete.len() == 1 { "GPU".into() } else { format!("GPU{index}") };
        let from_nvml = Reading {
            gpu_load_pct: busiest.and_then(|gpu| gpu.load_pct),
            gpu_mhz: busiest.and_then(|gpu| gpu.mhz),
            temps_c: discrete.iter().filter_map(|(index, gpu)| Some((name(index), gpu.temp_c?))).collect(),
            power_mw: discrete.iter().filter_map(|(index, gpu)| Some((name(index), gpu.power_mw?))).collect(),
            ..Reading::default()
        };
        reading.fill_from("nvml", from_nvml);
        if let Some((index, _)) = discrete.iter().find(|(_, gpu)| gpu.throttled == Some(true)) {
            reading.throttled = Some(format!("GPU {index} is throttling for heat"));
        }
        if let Some(mode) = self.power_mode.lock().clone() {
            reading.board.get_or_insert_default().power_mode = Some(mode);
        }
        reading
    }
}

async fn follow_power_mode(program: PathBuf, mode: Arc<Mutex<Option<String>>>) {
    loop {
        let asked = Command::new(&program).arg("-q").stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(Duration::from_secs(10), asked).await.ok().and_then(Result::ok);
        *mode.lock() = output.and_then(|output| parse_power_mode(&String::from_utf8_lossy(&output.stdout)));
        tokio::time::sleep(POWER_MODE_INTERVAL).await;
    }
}

pub fn find_program(name: &Path) -> Option<PathBuf> {
    // Joining leaves an absolute path as it is.
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin".into()])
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
            tracing::warn!(
                "{}: {cause}. Telemetry comes from /proc and sysfs until it has been restarted",
                program.display()
            );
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
    let mut output = BufReader::new(output);
    let mut line = Vec::new();
    let timeout = interval * 3 + Duration::from_secs(2);
    let mut deadline = tokio::time::Instant::now() + timeout;
    loop {
        line.clear();
        match tokio::time::timeout_at(deadline, (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)).await {
            Ok(Ok(0) | Err(_)) => fail!("it ended"),
            Ok(Ok(length)) if length as u64 == MAX_LINE_BYTES => {
                fail!("it printed a line longer than the limit of 64 KiB")
            }
            Ok(Ok(_)) if tokio::time::Instant::now() < deadline => {}
            _ => fail!("it gave no reading for {} s", timeout.as_secs()),
        }
        if let Some(reading) = tegrastats::parse(&String::from_utf8_lossy(&line)).filter(|_| line.ends_with(b"\n")) {
            *latest.lock() = Some((reading, Instant::now()));
            deadline = tokio::time::Instant::now() + timeout;
        }
    }
}
