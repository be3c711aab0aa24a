//! A folder with a configuration in it, and the binary run there.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Site, wait_for};

/// `scripts/test-package` names another build to be tested.
pub fn binary() -> OsString {
    std::env::var_os("TASUKI_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tasuki").into())
}

pub struct Project {
    folder: TempDir,
    environment: Vec<(String, OsString)>,
    runs: AtomicUsize,
}

impl Project {
    pub fn new() -> Self {
        // Every test thereby also shows that a space in a path does no harm.
        let folder = tempfile::Builder::new().prefix("tasuki test ").tempdir().unwrap();
        let environment =
            vec![("XDG_STATE_HOME".into(), folder.path().into()), ("ORT_DYLIB_PATH".into(), "/absent.so".into())];
        Self { folder, environment, runs: AtomicUsize::new(0) }
    }

    /// With the library that the back end needs.
    pub fn for_backend(backend: &str) -> Self {
        let mut project = Self::new();
        match backend {
            "tensorrt" => drop(super::Standin::install(&mut project, "8.2.1")),
            "onnxruntime" => drop(project.set("ORT_DYLIB_PATH", super::path_in("ORT_DYLIB_PATH"))),
            _ => {}
        }
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn set(&mut self, variable: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.environment.push((variable.into(), value.as_ref().into()));
        self
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn write_script(&self, name: &str, body: &str) {
        let path = self.write(name, format!("#!/bin/sh\ncd \"$(dirname \"$0\")\"\n{body}\n"));
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn write_picture(&self, name: &str, color: [u8; 3]) {
        image::RgbImage::from_pixel(48, 32, image::Rgb(color)).save(self.write(name, "")).unwrap();
    }

    /// Writes `tasuki.toml`, with one camera. `runtime` and `camera` are those tables' lines.
    pub fn configure_with(&self, runtime: &str, camera: &str, rest: &str) {
        let http = if rest.contains("[http]") { "" } else { "[http]\nlisten = 'off'\n" };
        self.write(
            "tasuki.toml",
            format!(
                "name = 'gate'\nstate_dir = 'state'\n{http}[runtime]\n{runtime}\n[cameras.front]\n{camera}\n{rest}\n"
            ),
        );
    }

    pub fn configure(&self, backend: &str, rest: &str) {
        self.configure_with(
            &format!("backend = '{backend}'\nfallback = false"),
            "source = 'test://'\nwidth = 64\nheight = 48",
            rest,
        );
    }

    /// The JSON that a subcommand prints for `tasuki.toml`.
    #[track_caller]
    pub fn report(&self, subcommand: &str) -> Value {
        self.run(&[subcommand, "tasuki.toml", "--json"], 0).messages().remove(0)
    }

    /// Runs a shell command in the folder, which must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) {
        let output = Command::new("sh").args(["-ec", script]).current_dir(self.path("")).output().unwrap();
        assert!(
            output.status.success(),
            "{script}: {}{}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
    }

    /// Runs a GStreamer pipeline in the folder, to its end.
    pub fn launch(&self, pipeline: &str) {
        let status = Command::new("gst-launch-1.0")
            .arg("-q")
            .args(pipeline.split_whitespace())
            .current_dir(self.path(""))
            .status();
        assert!(status.unwrap().success(), "{pipeline}");
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        self.spawn(Command::new(binary()), arguments)
    }

    /// The appliance, in a mount namespace of its own that this script has set up.
    pub fn appliance_after(&self, mounts: &str) -> Running {
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-ec", &format!("{mounts}; exec \"$0\" \"$@\"")])
            .arg(binary());
        self.spawn(command, &["run", "tasuki.toml", "--print"])
    }

    pub fn spawn(&self, mut command: Command, arguments: &[&str]) -> Running {
        let run = self.runs.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|stream| self.path(&format!("{run}.{stream}")));
        command.args(arguments).current_dir(self.path("")).envs(self.environment.iter().cloned());
        let child =
            command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap()).spawn().unwrap();
        Running { child, stdout, stderr }
    }

    /// Runs it to its end, which must come with that exit status.
    #[track_caller]
    pub fn run(&self, arguments: &[&str], status: i32) -> Running {
        let mut running = self.start(arguments);
        running.wait(status);
        running
    }

    /// The result of the model `m`.
    #[track_caller]
    pub fn infer(&self, picture: impl AsRef<Path>) -> Value {
        self.run(&["infer", "tasuki.toml", "m", picture.as_ref().to_str().unwrap()], 0).messages().remove(0)
    }

    pub fn appliance(&self) -> Running {
        self.start(&["run", "tasuki.toml", "--print"])
    }
}

const LOG_LINES_SHOWN: usize = 30;

/// Killed when dropped. If its test has failed, the end of its log is shown.
pub struct Running {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Threads, descriptors and resident KiB.
    pub fn resources(&self) -> [usize; 3] {
        let count = |folder: &str| std::fs::read_dir(format!("/proc/{}/{folder}", self.id())).unwrap().count();
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let resident =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
        [count("task"), count("fd"), resident.unwrap()]
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    /// Each whole line of standard output so far.
    pub fn messages(&self) -> Vec<Value> {
        self.output()
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Without the events about that model, which a busy machine adds to.
    pub fn results(&self, model: &str) -> Vec<Value> {
        self.messages().into_iter().filter(|it| it["type"] == "result" && it["model"] == model).collect()
    }

    /// The first `count` or more results of that model.
    #[track_caller]
    pub fn wait_for_results(&mut self, model: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} results of {model}"), || {
            assert_eq!(self.child.try_wait().unwrap(), None, "{}", self.log());
            Some(self.results(model)).filter(|results| results.len() >= count)
        })
    }

    /// The first `count` or more messages whose `field` has that value.
    #[track_caller]
    pub fn wait_for_messages(&mut self, field: &str, value: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} messages with {field} {value}"), || {
            assert_eq!(self.child.try_wait().unwrap(), None, "{}", self.log());
            Some(self.messages().into_iter().filter(|message| message[field] == value).collect::<Vec<_>>())
                .filter(|found| found.len() >= count)
        })
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_for(text, || self.log().contains(text).then_some(()));
    }

    #[track_caller]
    pub fn wait(&mut self, expected: i32) {
        let status = wait_for("the program end", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(expected), "{status}: {}", self.log());
        assert!(!self.log().contains("panicked"), "{}", self.log());
    }

    #[track_caller]
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
        self.wait(0);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// For one that has `HTTP` in its configuration.
    #[track_caller]
    pub fn site(&self) -> Site {
        Site(wait_for("the page's address", || {
            Some(self.log().split_once("the page is at http://")?.1.split_once("/\n")?.0.into())
        }))
    }

    #[track_caller]
    pub fn assert_logged(&self, phrases: &[&str]) {
        assert!(
            phrases.iter().all(|phrase| self.log().contains(phrase)),
            "not all of {phrases:?} are in: {}",
            self.log()
        );
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = std::fs::read_to_string(&self.stderr).unwrap_or_default();
            let earlier_lines = log.lines().count().saturating_sub(LOG_LINES_SHOWN);
            eprintln!("the log ended with:\n{}", log.lines().skip(earlier_lines).collect::<Vec<_>>().join("\n"));
        }
    }
}

/// In libfaketime's notation. Calling it again steps the clock of what is running.
pub fn set_wall_clock(project: &mut Project, time: &str) {
    std::fs::rename(project.write("clock.new", time), project.path("clock")).unwrap();
    let (library, file) =
        (format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH), project.path("clock"));
    project.set("LD_PRELOAD", library).set("FAKETIME_TIMESTAMP_FILE", file).set("FAKETIME_NO_CACHE", "1");
    project.set("FAKETIME_DONT_FAKE_MONOTONIC", "1").set("TZ", "UTC");
}
