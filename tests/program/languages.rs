//! Programs in C and in Python. Their checks are in `tests/c` and `tests/python`.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn every_call_of_the_c_library_is_right_and_clean_under_address_sanitizer() {
    let library = Path::new(env!("CARGO_BIN_EXE_tasuki")).with_file_name("libtasuki.so");
    assert!(library.exists(), "run scripts/test, which builds {}", library.display());
    let folder = library.parent().unwrap().display();
    let project = Project::new();
    project.shell(&format!(
        "python3 '{ROOT}/tests/c/write_models.py' .
        gcc -std=c99 -Wall -Wextra -Werror -pedantic -g -fsanitize=address -pthread -o interface \
            -I '{ROOT}/clients/c' '{ROOT}/tests/c/interface.c' -L '{folder}' -Wl,-rpath,'{folder}' -ltasuki"
    ));
    project.spawn(Command::new(project.path("interface")), &["."]).wait(0);
}

fn run_python_tests(python: impl AsRef<OsStr>) {
    let mut command = Command::new(python);
    command.args(["-m", "unittest", "discover", "-s", "tests/python"]).current_dir(ROOT).env("TASUKI", binary());
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains("Ran 0 tests"), "{log}");
}

#[test]
fn the_python_client_works_on_this_machine_s_python() {
    run_python_tests("python3");
}

#[test_with::env(TASUKI_TEST_PYTHON_3_6)]
#[test]
fn the_python_client_works_on_jetpack_4_s_python() {
    run_python_tests(path_in("TASUKI_TEST_PYTHON_3_6"));
}
