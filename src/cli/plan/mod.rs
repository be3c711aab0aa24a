//! `tasuki plan`

mod timeline;

use std::path::PathBuf;

use super::comparison::{ModeFigures, ModelFigures, to_json, to_table, verdict_text};
use super::terminal::say;
use crate::config::Config;
use crate::error::Result;
use crate::pipeline::{Forecast, Mode};
use crate::schedule::{Outcome, Policy, Workload};
use timeline::Timeline;

const DOES_NOT_FIT: u8 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration file
    config: PathBuf,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Draw the turns as SVG
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

/// Returns the exit status.
pub fn execute(arguments: &Arguments) -> Result<u8> {
    let settings = Config::load(&arguments.config)?.pipeline;
    let forecast = Forecast::of(&settings)?;
    let modes: Vec<ModeFigures> = forecast.modes.iter().map(figures).collect();
    let (_, workload, outcome) = &forecast.modes[settings.policy as usize];
    let timeline = Timeline::new(workload, outcome);
    let placements = || settings.models.iter().map(|model| &model.task.name).zip(&forecast.placements);
    if arguments.json {
        let mut json = to_json(&forecast.verdict, forecast.measured_on.as_deref().unwrap_or("sim"), &modes);
        json["placements"] =
            placements().map(|(name, placement)| (name.clone(), serde_json::json!(placement))).collect();
        say(json)?;
    } else {
        let costs: Vec<String> = workload
            .tasks
            .iter()
            .enumerate()
            .map(|(index, task)| format!("{} {:.1} ms", workload.title(index), task.inference_time() * 1e3))
            .collect();
        let origin =
            forecast.measured_on.as_ref().map_or("from sim_ms".into(), |backend| format!("measured on {backend}"));
        say(format!(
            "{}\nCosts, {origin}: {}.\n\n{}\n",
            verdict_text(&forecast.verdict),
            costs.join(", "),
            to_table(&modes)
        ))?;
        if workload.devices().len() > 1
            || placements().any(|(_, placement)| placement.fell_back || placement.devices != [0])
        {
            placements().try_for_each(|(name, placement)| say(format!("{name} is on {placement}.")))?;
            say("")?;
        }
        say(
            "Jitter and latency are 99th percentiles. paced and round-robin are the real scheduler on a virtual clock.",
        )?;
        say(
            "Simulated rows also assume a driver: streams alternate kernel by kernel, and processes every 1.024 ms.\n",
        )?;
        say(timeline.to_text(console::Term::stdout().size_checked().map_or(100, |(_, columns)| columns.into())))?;
    }
    if let Some(path) = &arguments.svg {
        timeline.save_svg(path)?;
    }
    Ok(if forecast.verdict.fits() { 0 } else { DOES_NOT_FIT })
}

fn figures((mode, workload, outcome): &(Mode, Workload, Outcome)) -> ModeFigures {
    let of_model = |copies: std::ops::Range<usize>| ModelFigures {
        name: workload.tasks[copies.start].name.clone(),
        target_fps: workload.fps_of(copies.clone()),
        slices: workload.tasks[copies.start].slices.len(),
        missed: outcome.missed[copies.clone()].iter().sum(),
        measures: outcome.combined_measures(copies),
    };
    ModeFigures {
        mode: *mode,
        mark: if mode.policy() == Policy::Free { " (simulated)" } else { "" },
        simulated: true,
        memory_mb: None,
        models: workload.models().into_iter().map(of_model).collect(),
    }
}
