//! `tasuki build`

use super::config_source::{CameraUse, ConfigArguments, ConfigSource};
use super::terminal::{say, table};
use crate::backend::forget_failed_builds;
use crate::error::Result;
use crate::model::Cache;
use crate::pipeline::{Costs, Draft, Loader};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    arguments.config.run(CameraUse::Optional, build)
}

fn build(config: &ConfigSource) -> Result<()> {
    let spec = config.load()?.spec;
    forget_failed_builds(&Cache::new(&spec.state_dir));
    let loader = Loader::open(&spec)?;
    let draft = Draft::prepare(&loader, &spec, Costs::MeasuredAgain)?;
    let mut rows = Vec::new();
    for (model, tasks) in draft.models.iter().zip(draft.workload.models()) {
        for (engine, tasks) in model.engines.iter().zip(tasks.chunk_by(|a, b| a.id.device == b.id.device)) {
            let task = &tasks[0];
            let proof = engine.loader.proof();
            let proof = proof.as_ref();
            rows.push(vec![
                task.name.clone(),
                engine.loader.backend.name().into(),
                task.id.device.to_string(),
                task.slices.len().to_string(),
                proof.and_then(|proof| proof.precision).unwrap_or("-").into(),
                proof.map_or("-", |proof| proof.state.name()).into(),
                format!("{:.1}", task.inference_time() * 1e3),
            ]);
        }
    }
    say(table(&["model", "back end", ">device", ">slices", "precision", "proof", ">cost ms"], &rows))
}
