//! The processes that run tests/real_builder/check.py, each with one release of TensorRT-RTX.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde::Deserialize;
use serde_json::json;

const PYTHON: &str = "TASUKI_TEST_RTX_PYTHON";
/// Like the parsers of JetPack 5 and 6, this release's takes a mode whose name it does not know for the default.
const OLD_PYTHON: &str = "TASUKI_TEST_OLD_RTX_PYTHON";

#[derive(Default, Deserialize)]
pub struct Findings {
    pub faults: Vec<String>,
    /// The operator of each node whose modes were compared with the original's.
    pub read_back: Vec<String>,
    /// It is 0 if the graph was parsed into the same layers as one that has been built.
    pub builds: usize,
}

fn script(python: &str, name: &str) -> Command {
    let python =
        std::env::var_os(python).unwrap_or_else(|| panic!("{python} is not set: run scripts/test-real-builder"));
    let mut command = Command::new(python);
    // With -B, Python leaves no compiled modules in the checkout.
    command.arg("-B").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/real_builder").join(name));
    command
}

/// The folder `modes` has forms that the test models lack, and `wrong` has faults.
pub fn small_graphs() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    assert!(script(PYTHON, "small_graphs.py").arg(folder.path()).status().unwrap().success());
    folder
}

/// None of the test models has Q/DQ nodes, so ONNX Runtime's quantiser makes some that do.
pub fn quantised_copies(model: &Path) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    assert!(script(PYTHON, "quantise.py").args([model, folder.path()]).status().unwrap().success());
    folder
}

struct Process {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Process {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        Self { child, replies }
    }

    fn check(&mut self, graph: &Path, original: &Path) -> Findings {
        let request = json!({ "graph": graph, "original": original });
        writeln!(self.child.stdin.as_ref().unwrap(), "{request}").unwrap();
        let mut reply = String::new();
        self.replies.read_line(&mut reply).unwrap();
        assert!(!reply.is_empty(), "check.py ended ({}) on {}", self.child.wait().unwrap(), graph.display());
        serde_json::from_str(&reply).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        self.child.wait().ok();
    }
}

/// Both releases parse each graph, and the newer one builds it.
pub struct Checker {
    new: Process,
    old: Process,
}

impl Checker {
    pub fn start() -> Self {
        Self {
            new: Process::start(script(PYTHON, "check.py").arg("--build")),
            old: Process::start(&mut script(OLD_PYTHON, "check.py")),
        }
    }

    /// A file that has been given as `original` must not change, since the processes keep what they have read of it.
    pub fn check(&mut self, graph: &Path, original: &Path) -> Findings {
        let mut findings = self.new.check(graph, original);
        findings.faults.extend(self.old.check(graph, original).faults);
        findings
    }
}
