//! `tasuki infer`

use std::path::PathBuf;
use std::time::Instant;

use super::terminal::say;
use crate::camera::{Captured, read_picture};
use crate::config::Config;
use crate::error::{Context, Result, refuse};
use crate::pipeline::{Identity, Network, ResultMessage, Workshop};
use crate::spelling::nearest;
use crate::vision::draw;

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration file
    config: PathBuf,
    /// The name of one of its models
    model: String,
    /// A PNG, JPEG, BMP or WebP file
    image: PathBuf,
    /// Write the picture with the result drawn on it
    #[arg(long, value_name = "OUT.png")]
    draw: Option<PathBuf>,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let mut settings = Config::load(&arguments.config)?.pipeline;
    let Some(model) = settings.models.iter().find(|model| model.task.name == arguments.model).cloned() else {
        let nearest =
            nearest(&arguments.model, settings.models.iter().map(|model| &*model.task.name)).unwrap_or_default();
        refuse!("{} has no model {:?}. The nearest is {nearest:?}", arguments.config.display(), arguments.model);
    };
    settings.models = vec![model.clone()];
    let frame = read_picture(&arguments.image, None)?;
    let workshop = Workshop::open(&settings)?;
    let placement = workshop.place(&settings, None)?.remove(0);
    workshop.log_placement(&model.task.name, &placement);
    let mut network = Network::open(&model, placement.devices[0], &workshop)?;
    let slices = network.configured_slices();
    let mut runner = network.take_runner(slices)?;

    let captured = Captured::new(0, frame, Instant::now());
    runner.run_whole(&captured.frame)?;
    let names = [&*model.task.name, &settings.cameras[model.task.camera].name];
    let result = ResultMessage::new(&Identity::new(&settings.name), names, 0, captured.stamp, runner.finish());
    say(serde_json::to_string(&result).or_fail("cannot write the result")?)?;
    match &arguments.draw {
        Some(path) => draw(&captured.frame, [&*result.findings], i32::MAX)
            .save(path)
            .or_refuse(format!("cannot write {}", path.display())),
        None => Ok(()),
    }
}
