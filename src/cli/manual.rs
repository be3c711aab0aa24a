//! `tasuki completions`, and the man pages.

use std::path::Path;

use clap::CommandFactory;

use super::Arguments;
use crate::error::{Context, Result};

/// Without the subcommands that only tasuki itself calls.
fn for_people() -> clap::Command {
    let all = Arguments::command();
    let command = clap::Command::new("tasuki").version(env!("CARGO_PKG_VERSION")).args(all.get_arguments());
    let command = command
        .about(all.get_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default());
    command.subcommands(all.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()))
}

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut for_people(), "tasuki", &mut script);
    super::terminal::say(String::from_utf8_lossy(&script).trim_end())
}

pub fn write_pages(folder: &Path) -> Result<()> {
    clap_mangen::generate_to(for_people(), folder).or_refuse(format!("cannot write into {}", folder.display()))
}
