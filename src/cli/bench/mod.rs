//! `tasuki bench`

mod experiment;
mod plot;
pub mod worker;

use std::path::PathBuf;

use super::comparison::{to_json, to_table, verdict_text};
use super::config_source::{CameraUse, ConfigArguments, ConfigSource};
use super::terminal::say;
use crate::error::Result;
use experiment::Experiment;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    /// How long to measure each mode, on top of warming up
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = super::parse_seconds)]
    duration: f64,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Plot FPS over time as SVG
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Run CUDA kernels that take each model's sim_ms, which needs only NVIDIA's driver
    #[arg(long)]
    synthetic: bool,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    arguments.config.run(CameraUse::Shared, |config| bench(config, arguments))
}

fn bench(config: &ConfigSource, arguments: &Arguments) -> Result<()> {
    let spec = worker::load_spec(config)?;
    let experiment = Experiment::prepare(config, &spec, arguments.synthetic)?;
    let modes = experiment.run(arguments.duration)?;
    let verdict = &experiment.ready.verdict;
    let backend = &experiment.ready.backend;
    if arguments.json {
        say(to_json(verdict, backend, &modes))?;
    } else {
        say(format!("Measured on {backend}.\n{}\n\n{}\n", verdict_text(verdict, config), to_table(&modes)))?;
        say("Jitter and latency are 99th percentiles. Memory is the proportional set size, plus the GPU's.\n")?;
        if spec.models.iter().any(|model| model.on.is_some()) {
            say(
                "A cascade runs only on the crops that are found, but as a process of its own it takes whole frames.\n",
            )?;
        }
        if spec.models.iter().any(|model| model.serve.is_some()) {
            say("No client asked for anything meanwhile. `tasuki plan` counts their budgets.\n")?;
        }
        say(plot::to_text(&modes))?;
    }
    arguments.svg.as_deref().map_or(Ok(()), |path| plot::save_svg(&modes, backend, path))
}
