//! `tasuki plan`

mod decoding;
mod lent_time;
mod timeline;

use std::path::{Path, PathBuf};

use super::comparison::{ModeFigures, ModelFigures, to_json, to_table, verdict_text};
use super::config_source::{CameraUse, ConfigArguments, ConfigSource};
use super::terminal::say;
use crate::error::Result;
use crate::pipeline::{Forecast, SimulatedRun};
use crate::schedule::{Lane, Policy, Task, Workload, busy_rates};
use crate::telemetry::Clocks;
use timeline::Timeline;

const DOES_NOT_FIT: u8 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Draw the turns as SVG
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

/// Returns the exit status.
pub fn execute(arguments: &Arguments) -> Result<u8> {
    arguments.config.run(CameraUse::Optional, |config| plan(config, arguments))
}

fn plan(config: &ConfigSource, arguments: &Arguments) -> Result<u8> {
    let spec = config.load()?.spec;
    let forecast = Forecast::of(&spec)?;
    if let Some(advice) = forecast.measured_on.as_ref().and_then(|_| Clocks::read(Path::new("/"))?.advice()) {
        tracing::warn!("{advice}");
    }
    let modes: Vec<ModeFigures> = forecast.runs.iter().map(figures).collect();
    let SimulatedRun { workload, outcome, .. } = &forecast.runs[spec.policy as usize];
    let timeline = Timeline::new(workload, outcome);
    let placements = || spec.models.iter().map(|model| &model.name).zip(&forecast.placements);
    if arguments.json {
        let mut json = to_json(&forecast.verdict, forecast.measured_on.as_deref().unwrap_or("sim"), &modes);
        json["placements"] =
            placements().map(|(name, placement)| (name.clone(), serde_json::json!(placement))).collect();
        json["decoding"] = decoding::to_json(&forecast.cpu);
        say(json)?;
    } else {
        let engines = workload.tasks.chunk_by(|a, b| a.id.shares_engine_with(b.id)).map(|tasks| &tasks[0]);
        let cost = |task: &Task| {
            let device = if workload.copies(task.id).count() > 1 {
                format!(" (copy on {})", task.id.device)
            } else {
                String::new()
            };
            let lane = if task.lane == Lane::Background { " in the background" } else { "" };
            format!("{}{device} {:.1} ms{lane}", task.name, task.inference_time() * 1e3)
        };
        let costs: Vec<String> = engines.map(cost).collect();
        let origin =
            forecast.measured_on.as_ref().map_or("from sim_ms".into(), |backend| format!("measured on {backend}"));
        say(format!(
            "{}\nCosts, {origin}: {}.{}\n\n{}\n",
            verdict_text(&forecast.verdict, config),
            costs.join(", "),
            costs_of_tiles(workload),
            to_table(&modes)
        ))?;
        if let Some(text) = lent_time::to_text(&modes[spec.policy as usize].models) {
            say(format!("{text}\n"))?;
        }
        if !forecast.cpu.cameras.is_empty() {
            say(format!("{}\n", decoding::to_text(&forecast.cpu)))?;
        }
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
        say(timeline.to_text(crate::util::stdio::terminal_columns().unwrap_or(100)))?;
    }
    if let Some(path) = &arguments.svg {
        timeline.save_svg(path)?;
    }
    Ok(if forecast.verdict.fits() { 0 } else { DOES_NOT_FIT })
}

/// Returns a line for each camera that has tiles, to append to the costs.
fn costs_of_tiles(workload: &Workload) -> String {
    let line = |task: &Task| {
        let total = task.items() as f64 * task.inference_time();
        let title = workload.title(task.id);
        format!("\nA result of {title} takes {} tiles and the whole picture: {:.1} ms.", task.tiles, total * 1e3)
    };
    workload.tasks.iter().filter(|task| task.tiles > 0).map(line).collect()
}

fn figures(SimulatedRun { sharing, workload, outcome }: &SimulatedRun) -> ModeFigures {
    let mut models = Vec::new();
    let is_paced = sharing.policy() == Policy::Paced;
    let busy_rates = if is_paced { busy_rates(workload) } else { Default::default() };
    for tasks in workload.models() {
        // A task's figures include those of its copies.
        let cameras: Vec<&Task> = tasks.iter().filter(|task| task.id.device == tasks[0].id.device).collect();
        let has_several = cameras.iter().filter(|task| !task.id.is_for_clients()).count() > 1;
        models.extend(cameras.iter().map(|task| ModelFigures {
            name: task.name.clone(),
            camera: if has_several { workload.camera_of(task.id).map(|camera| camera.name.clone()) } else { None },
            is_for_clients: task.id.is_for_clients(),
            target_fps: workload.fps_with_copies(task.id),
            slices: task.slices.len(),
            tiles: task.tiles,
            busy_rates: busy_rates.get(&task.id).copied(),
            missed: outcome.missed(task.id),
            measures: outcome.measures(task.id),
        }));
    }
    let mark = if sharing.policy() == Policy::Free { " (simulated)" } else { "" };
    ModeFigures { mode: *sharing, mark, simulated: true, memory_mb: None, models }
}
