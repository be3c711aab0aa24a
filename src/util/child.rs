//! This program, started again as a helper of itself.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Signal, set_parent_process_death_signal};

use crate::error::{Result, refuse};

/// Tells a child from a user who gives a host program the same argument.
const MARK: &str = "TASUKI_CHILD";

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

/// Says that this program knows what to do as a child. Any other would only do its own work twice.
pub fn allow() {
    IS_ALLOWED.store(true, Ordering::Relaxed);
}

pub fn command(subcommand: &str) -> Result<Command> {
    if !IS_ALLOWED.load(Ordering::Relaxed) {
        refuse!(
            "this takes a child process, and the program does not act as one. Call `tasuki::run_as_builder` first in `main`"
        );
    }
    // The path is stale once a package upgrade has replaced the file; the link in /proc is not.
    let path = std::env::current_exe().ok().filter(|path| path.exists());
    let mut command = Command::new(path.unwrap_or_else(|| "/proc/self/exe".into()));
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
