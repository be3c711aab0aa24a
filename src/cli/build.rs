//! `tasuki build`

use std::path::PathBuf;

use super::terminal::{say, table};
use crate::config::Config;
use crate::error::Result;
use crate::pipeline::{Costs, Lineup, Network};
use crate::schedule::Task;

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration file
    config: PathBuf,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let lineup = Lineup::prepare(&Config::load(&arguments.config)?.pipeline, Costs::MeasuredAgain)?;
    let row = |(task, network): (&Task, &Network)| {
        let cost = format!("{:.1}", task.inference_time() * 1e3);
        vec![
            task.name.clone(),
            network.backend.name().into(),
            task.device.to_string(),
            task.slices.len().to_string(),
            cost,
        ]
    };
    say(table(
        &["model", "back end", ">device", ">slices", ">cost ms"],
        &lineup.workload.tasks.iter().zip(&lineup.networks).map(row).collect::<Vec<_>>(),
    ))
}
