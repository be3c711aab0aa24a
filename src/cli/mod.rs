//! The command line: one file a subcommand, with wiring and printing only.

mod bench;
mod build;
mod check;
mod comparison;
mod config_source;
mod demo;
mod devices;
mod doctor;
mod events;
mod history_file;
mod infer;
mod init;
mod inspect;
mod live;
mod manual;
mod memory;
mod models;
mod plan;
mod report;
mod run;
mod selftest;
mod status;
mod svg;
mod telemetry;
mod terminal;
mod trial;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::Level;

use crate::error::{Error, Result};

#[derive(Parser)]
#[command(
    version,
    about = "Runs several networks on one Jetson, in one process, each at a steady FPS",
    after_help = "To start, run two networks on the first camera: tasuki run a.onnx b.onnx --fps 10\n\nExit status: 0 fine; 1 failed, and a restart may help; 2 wrong usage or configuration; 3 the rates do not fit (plan)."
)]
struct Arguments {
    /// Log details too, and TensorRT's own messages
    #[arg(short, long, global = true)]
    verbose: bool,
    /// Log only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    #[arg(long, global = true, hide = true)]
    silent: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Get two real models and run them side by side
    Demo(demo::Arguments),
    /// Run the appliance, from a configuration or from models alone
    Run(run::Arguments),
    /// Write a configuration for the cameras and the GPU that are found, and for any models that are named
    Init(init::Arguments),
    /// List the GPUs, and the cameras with their modes
    Devices(devices::Arguments),
    /// Say what is wrong with this machine, and how to mend it
    Doctor,
    /// Prove the GPU path on this machine against the CPU, with no download
    Selftest(selftest::Arguments),
    /// Check a configuration and the files that it names
    Check(check::Arguments),
    /// Say what a model's file holds, how it would be read, and which TensorRT can run it
    Inspect(inspect::Arguments),
    /// Put a picture, a video or a folder through one model
    Infer(infer::Arguments),
    /// Say whether the rates will hold, and what to change if not
    Plan(plan::Arguments),
    /// Measure the models as separate processes and under each policy
    Bench(bench::Arguments),
    /// Build and cache the engines ahead of time
    Build(build::Arguments),
    /// Show what each model costs in RAM and GPU memory
    Memory(memory::Arguments),
    /// Show the machine's load, temperatures and power, or read a log of tegrastats
    Telemetry(telemetry::Arguments),
    /// Show a running appliance's rates and problems, or check that all is well
    Status(status::Arguments),
    /// List past events, from the history
    Events(events::Arguments),
    /// Show the counts and stays at each zone and line by hour or day, from the history
    Report(report::Arguments),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Manual { folder: std::path::PathBuf },
    /// List the catalogue, or download or update models
    #[command(subcommand)]
    Models(models::Command),
    #[command(hide = true)]
    BuildEngine,
    #[command(hide = true)]
    BenchWorker(bench::worker::Arguments),
}

/// Runs the `tasuki` command with this process's arguments.
pub fn main() -> ExitCode {
    crate::util::heap::tune();
    crate::util::child::allow();
    let arguments = Arguments::parse_from(std::env::args_os().map(crate::util::stdio::with_real_stdout));
    crate::util::progress::show_on_terminal();
    start_log(&arguments);
    if matches!(arguments.command, Command::Run(_) | Command::Demo(_)) {
        crate::util::stdio::queue_the_log();
    }
    // The builder's parent reads what TensorRT's parser prints.
    if !matches!(arguments.command, Command::BuildEngine) {
        crate::util::stdio::reserve_stdout(arguments.verbose);
    }
    let status = execute(arguments.command).unwrap_or_else(|error| report(&error));
    crate::telemetry::DiscreteGpus::close();
    if crate::camera::has_stuck_threads() {
        crate::util::stdio::exit_now(status);
    }
    crate::util::stdio::flush_log();
    ExitCode::from(status)
}

/// Returns the exit status.
fn report(error: &Error) -> u8 {
    crate::util::stdio::LogWriter
        .write_all(format!("error: {}\n", terminal::printable(&error.to_string())).as_bytes())
        .ok();
    error.exit_status()
}

fn execute(command: Command) -> Result<u8> {
    match command {
        Command::Demo(arguments) => demo::execute(&arguments)?,
        Command::Run(arguments) => run::execute(&arguments)?,
        Command::Init(arguments) => init::execute(&arguments)?,
        Command::Devices(arguments) => devices::execute(&arguments)?,
        Command::Doctor => return doctor::execute(),
        Command::Selftest(arguments) => return selftest::execute(&arguments),
        Command::Memory(arguments) => memory::execute(&arguments)?,
        Command::Telemetry(arguments) => telemetry::execute(&arguments)?,
        Command::Status(arguments) => status::execute(&arguments)?,
        Command::Report(arguments) => report::execute(&arguments)?,
        Command::Events(arguments) => events::execute(&arguments)?,
        Command::Completions { shell } => manual::completions(shell)?,
        Command::Manual { folder } => manual::write_pages(&folder)?,
        Command::Check(arguments) => check::execute(&arguments)?,
        Command::Inspect(arguments) => inspect::execute(&arguments)?,
        Command::Infer(arguments) => infer::execute(&arguments)?,
        Command::Plan(arguments) => return plan::execute(&arguments),
        Command::Bench(arguments) => bench::execute(&arguments)?,
        Command::Build(arguments) => build::execute(&arguments)?,
        Command::Models(command) => models::execute(&command)?,
        Command::BuildEngine => {
            crate::util::child::die_with_parent();
            return Ok(crate::backend::serve_build_request());
        }
        Command::BenchWorker(arguments) => {
            crate::util::child::die_with_parent();
            bench::worker::execute(&arguments)?;
        }
    }
    Ok(0)
}

fn start_log(arguments: &Arguments) {
    let level = match (arguments.verbose, arguments.quiet) {
        _ if arguments.silent => Level::ERROR,
        (true, _) => Level::DEBUG,
        (_, true) => Level::WARN,
        _ => Level::INFO,
    };
    let log = tracing_subscriber::fmt()
        .with_writer(|| crate::util::stdio::LogWriter)
        .with_max_level(level)
        .with_target(false);
    let log = log.with_ansi(console::colors_enabled_stderr()).log_internal_errors(false);
    // A person does not need the time, and systemd's journal adds its own.
    if std::io::stderr().is_terminal() || std::env::var_os("JOURNAL_STREAM").is_some() {
        log.without_time().init()
    } else {
        log.init()
    }
}

fn parse_seconds(text: &str) -> Result<f64, String> {
    let seconds = text.parse().ok().or_else(|| Some(humantime::parse_duration(text).ok()?.as_secs_f64()));
    seconds
        .filter(|seconds| *seconds > 0.0 && *seconds <= 1e9)
        .ok_or_else(|| "give a number of seconds above 0, or a time such as 5min".into())
}
