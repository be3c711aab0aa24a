//! This program, started again as a helper of itself.

use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};

pub fn command(subcommand: &str) -> Command {
    // The path is stale once a package upgrade has replaced the file; the link in /proc is not.
    let path = std::env::current_exe().ok().filter(|path| path.exists());
    let mut command = Command::new(path.unwrap_or_else(|| "/proc/self/exe".into()));
    command.arg(subcommand);
    command
}

/// For the child to call: however the parent ends, no builder is left holding the GPU.
pub fn die_with_parent() {
    set_parent_process_death_signal(Some(Signal::KILL)).ok();
}
