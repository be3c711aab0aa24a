//! The program that builds engines and runs trials: this one started again, or for a host in another language the
//! installed `tasuki`.

use std::path::PathBuf;
use std::process::Command;

use parking_lot::Mutex;
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::error::{Result, refuse};

/// Tells a child from a user who gives a host program the same argument.
const MARK: &str = "TASUKI_CHILD";
/// This link leads to the running program even after a package upgrade has replaced its file.
const RUNNING_PROGRAM: &str = "/proc/self/exe";

#[derive(Clone)]
enum Program {
    /// The host has not said that it can be a child, and would only do its own work twice.
    Unknown,
    This,
    Other(PathBuf),
}

static PROGRAM: Mutex<Program> = Mutex::new(Program::Unknown);

/// Says that this program knows what to do as a child.
pub fn allow() {
    *PROGRAM.lock() = Program::This;
}

pub fn use_program(path: PathBuf) {
    *PROGRAM.lock() = Program::Other(path);
}

/// Returns the place of the program's file, beside which its package has other files.
pub fn program_path() -> PathBuf {
    if let Program::Other(path) = PROGRAM.lock().clone() {
        return path;
    }
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or(RUNNING_PROGRAM.into())
}

/// Returns a path from which the program's code can be read.
pub fn program_file() -> PathBuf {
    if let Program::Other(path) = PROGRAM.lock().clone() { path } else { RUNNING_PROGRAM.into() }
}

pub fn command(subcommand: &str) -> Result<Command> {
    let program = PROGRAM.lock().clone();
    match program {
        Program::Unknown => refuse!(
            "this takes a child process, and the program does not act as one. Call `tasuki::run_as_builder` first in `main`"
        ),
        Program::Other(path) if !path.is_file() => refuse!(
            "this takes the `tasuki` program, which is not at {}. Install it, or name it in TASUKI_PROGRAM",
            path.display()
        ),
        _ => {}
    }
    let mut command = Command::new(program_path());
    command.arg(subcommand).env(MARK, "1");
    Ok(command)
}

pub fn is_running_as(subcommand: &str) -> bool {
    std::env::var_os(MARK).is_some() && std::env::args_os().nth(1).is_some_and(|first| first == subcommand)
}

/// For the child to call: however the parent ends, no builder is left holding the GPU.
pub fn die_with_parent() {
    set_parent_process_death_signal(Some(Signal::KILL)).ok();
}
