//! `tasuki check`

use std::path::PathBuf;

use super::terminal::say;
use crate::backend::BackendKind;
use crate::config::Config;
use crate::error::Result;
use crate::model::Hub;
use crate::pipeline::{ModelSettings, Settings, check_model};

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration file
    config: PathBuf,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    say(describe_all(&Config::load(&arguments.config)?.pipeline)?.join("\n"))?;
    say(format!("{} is fine. `tasuki plan` says whether its rates fit.", arguments.config.display()))
}

/// A line for each camera and model.
pub fn describe_all(settings: &Settings) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for camera in &settings.cameras {
        let mode = camera.expected_mode()?;
        let how = if camera.source.is_live() { "not opened, and taken to be " } else { "" };
        lines.push(format!(
            "camera {}: {}, {how}{} × {} at {:.2} FPS",
            camera.name, camera.source, mode.size[0], mode.size[1], mode.fps
        ));
    }
    let (hub, is_simulated) = (Hub::new(&settings.state_dir), settings.backend.kind == Some(BackendKind::Sim));
    for model in &settings.models {
        let subject = format!("model {}", model.task.name);
        lines.push(format!(
            "{subject}: {}",
            describe(model, is_simulated, &hub).map_err(|error| error.about(&subject))?
        ));
    }
    Ok(lines)
}

fn describe(model: &ModelSettings, is_simulated: bool, hub: &Hub) -> Result<String> {
    Ok(match model.source.as_ref().filter(|_| !is_simulated) {
        None => format!("simulated, {} ms", crate::pipeline::rounded(model.sim_cost.unwrap_or(0.0) * 1e3)),
        Some(source) if !source.is_local(hub) => format!("{source}, which will be downloaded"),
        Some(source) => match check_model(model, hub)?.and_then(|(_, decoder)| decoder) {
            Some(decoder) => format!("{source}, with the {} decoder", decoder.name()),
            None => format!("{source}, whose decoder is chosen when it is loaded"),
        },
    })
}
