//! Builds the stand-ins for NVIDIA's libraries, and reads their log.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{MeanColor, Project};

/// Runs `make` in `tests/standin`, once `configure` has added its arguments.
pub(super) fn make(configure: impl FnOnce(&mut Command) -> &mut Command) {
    // A mutex would not do, since `scripts/test` runs these tests in two processes.
    let lock = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("make.lock")).unwrap();
    lock.lock().unwrap();
    let mut command = Command::new("make");
    command.args(["-s", "-j2", "-C", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/standin")]);
    let output = configure(&mut command).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub struct Standin {
    pub root: PathBuf,
    log: PathBuf,
}

#[derive(Debug)]
pub struct Call {
    pub process: u32,
    pub thread: String,
    pub name: String,
    pub stream: String,
    pub detail: String,
}

impl Standin {
    /// Each TensorRT with the CUDA that JetPack gives it.
    pub const VERSIONS: [(&str, &str); 10] = [
        ("6.0.1", "10000"),
        ("7.1.3", "10020"),
        ("8.0.1", "10020"),
        ("8.2.1", "10020"),
        ("8.4.1", "11040"),
        ("8.5.2", "11040"),
        ("8.6.2", "12020"),
        ("10.0.1", "12000"),
        ("10.3.0", "12000"),
        ("11.4.1", "12000"),
    ];

    /// Makes the project's runs find that TensorRT as they would a real one.
    pub fn install(project: &mut Project, version: &str) -> Self {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("standin").join(version);
        let compute = Path::new(env!("CARGO_BIN_EXE_tasuki")).with_file_name("examples/libstandin_compute.so");
        assert!(compute.exists(), "run scripts/test, which builds {}", compute.display());
        let (_, cuda) = Self::VERSIONS.into_iter().find(|(known, _)| *known == version).unwrap();
        let variables = [
            format!("OUT={}", root.display()),
            format!("COMPUTE={}", compute.display()),
            format!("TENSORRT={version}"),
            format!("CUDA={cuda}"),
        ];
        make(|command| command.args(variables));
        let log = project.path("standin.log");
        project.set("LD_LIBRARY_PATH", root.join("lib")).set("TENSORRT_ROOT", &root).set("STANDIN_LOG", &log);
        let caching_compiler = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/standin/bin");
        project.set("PATH", format!("{caching_compiler}:{}", std::env::var("PATH").unwrap()));
        Self { root, log }
    }

    /// A project that has the default `MeanColor` with more `lines` in its table, and `color.png` as its camera.
    pub fn with_mean_color(version: &str, color: [u8; 3], lines: &str) -> (Project, Self) {
        let mut project = Project::new();
        let standin = Self::install(&mut project, version);
        project.write("mean.onnx", MeanColor::default().onnx());
        project.write_picture("color.png", color);
        Self::configure(&project, "source = 'color.png'", &format!("{}{lines}", MeanColor::TABLE));
        (project, standin)
    }

    /// It has no fast paths, whose trials are slow on the stand-ins.
    pub fn configure(project: &Project, camera: &str, rest: &str) {
        project.configure_with("backend = 'tensorrt'\nfallback = false\nfast_paths = false", camera, rest);
    }

    /// The precision of each engine that has been built since calls were last taken.
    pub fn take_precisions_built(&self) -> Vec<String> {
        Self::details(&self.take_clean_calls(), "build").iter().map(|build| build[..4].into()).collect()
    }

    /// As `take_all_calls`, but of the children that try fast paths only how they ended.
    pub fn take_calls(&self) -> Vec<Call> {
        let calls = self.take_all_calls();
        let making = |name: &str| -> Vec<u32> {
            calls.iter().filter(|call| call.name == name).map(|call| call.process).collect()
        };
        let (children, builders) = (making("child"), making("parse"));
        let is_of_trial = |call: &Call| children.contains(&call.process) && !builders.contains(&call.process);
        calls.into_iter().filter(|call| !is_of_trial(call) || ["exit", "VIOLATION"].contains(&&*call.name)).collect()
    }

    /// In the order in which they were made, since the last time that any were taken.
    pub fn take_all_calls(&self) -> Vec<Call> {
        let text = std::fs::read_to_string(&self.log).unwrap();
        std::fs::write(&self.log, "").unwrap();
        let call = |line: &str| {
            let [_, process, _, thread, name, stream, detail] = line.split('\t').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            Call {
                process: process.parse().unwrap(),
                thread: thread.into(),
                name: name.into(),
                stream: stream.into(),
                detail: detail.into(),
            }
        };
        text.lines().map(call).collect()
    }

    /// Also checks that every process which has ended left nothing behind.
    pub fn take_clean_calls(&self) -> Vec<Call> {
        let calls = self.take_calls();
        assert_eq!(Self::details(&calls, "VIOLATION"), [""; 0]);
        let exits = Self::details(&calls, "exit");
        assert!(!exits.is_empty() && exits.iter().all(|exit| *exit == "no leak"), "{exits:?}");
        calls
    }

    pub fn details<'a>(calls: &'a [Call], name: &str) -> Vec<&'a str> {
        calls.iter().filter(|call| call.name == name).map(|call| &*call.detail).collect()
    }

    /// A ready engine in the stand-ins' own format. `fields` are lines as in `tests/standin/network.h`.
    pub fn plan(fields: &str, onnx: &[u8]) -> Vec<u8> {
        [format!("ptrt\ncompute=6.2\n{fields}\nsize={}\n\n", onnx.len()).as_bytes(), onnx].concat()
    }
}
