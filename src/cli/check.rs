//! `tasuki check`

use super::config_source::{CameraUse, ConfigArguments, ConfigSource};
use super::terminal::say;
use super::trial::TestEngine;
use crate::backend::BackendKind;
use crate::camera::sample_frame;
use crate::error::{Error, Result};
use crate::model::{Cache, Hub, ModelFile, ModelSource};
use crate::pipeline::{FoundInput, Interpretation, ModelSpec, Spec, check_file};
use crate::vision::rounded;

/// `check` often runs beside the appliance, so a larger model is run only if nothing else can show that it fits.
const ALWAYS_TRIED_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
}

/// What is known about one model.
struct Checked {
    description: String,
    /// Its decoder is known to fit its outputs.
    is_complete: bool,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    arguments.config.run(CameraUse::Optional, check)
}

fn check(config: &ConfigSource) -> Result<()> {
    let spec = config.load()?.spec;
    let mut lines = Vec::new();
    let mut unchecked = Vec::new();
    for camera in &spec.cameras {
        let mode = camera.expected_mode()?;
        spec.models.iter().try_for_each(|model| model.check_camera_fps(&camera.name, mode.fps))?;
        let how = if camera.source.is_live() { "not opened, and taken to be " } else { "" };
        lines.push(format!(
            "camera {}: {}, {how}{} × {} at {:.2} FPS",
            camera.name, camera.source, mode.size[0], mode.size[1], mode.fps
        ));
    }
    for model in &spec.models {
        let subject = format!("model {}", model.name);
        let checked = check_model(model, &spec).map_err(|error| error.about(&subject))?;
        lines.push(format!("{subject}: {}", checked.description));
        if !checked.is_complete {
            unchecked.push(&*model.name);
        }
    }
    say(lines.join("\n"))?;
    say(match &unchecked[..] {
        [] => format!("{config} is fine. `tasuki plan` says whether its rates fit."),
        names => format!(
            "{config} has no mistake so far, but the outputs of {} are not checked. `tasuki plan` loads every model, and says whether the rates fit.",
            names.join(", ")
        ),
    })
}

fn check_model(model: &ModelSpec, spec: &Spec) -> Result<Checked> {
    let is_simulated = spec.backend.kind == Some(BackendKind::Sim);
    let source = if is_simulated { None } else { model.engine.source.as_ref() };
    let Some(source) = source else {
        let description = format!("simulated, {} ms", rounded(model.engine.sim_cost.unwrap_or(0.0) * 1e3));
        return Ok(Checked { description, is_complete: true });
    };
    let hub = Hub::new(&spec.state_dir);
    if let ModelSource::Hub(file) = source {
        // A damaged pin would otherwise look like a file that is still to be downloaded.
        hub.commit_of(file)?;
    }
    let is_from_catalog = matches!(source, ModelSource::Catalog(_));
    if !source.is_local(&hub) {
        return Ok(Checked {
            description: format!("{source}, which will be downloaded"),
            is_complete: is_from_catalog,
        });
    }
    let file = source.load(&hub, model.engine.feeding())?;
    let declared = check_file(&file, model, spec)?;
    if !model.needs_decoder() {
        let pictures =
            declared.map_or(String::new(), |interpretation| format!(", and for pictures with {interpretation}"));
        return Ok(Checked { description: format!("{source}, served for tensors{pictures}"), is_complete: true });
    }
    let is_known = declared.as_ref().is_some_and(|declared| {
        let decoder = &declared.decoder;
        let has_open_input = decoder.has_open_input(&model.preprocess) && !is_from_catalog;
        !decoder.depends_on_values() && !decoder.hides_its_classes() && !has_open_input
    });
    let is_worth_running = !is_known || !is_from_catalog && file.size() <= ALWAYS_TRIED_BYTES;
    // A ready engine would take the GPU from an appliance that is running.
    let tried = match file {
        ModelFile::Onnx(_) if is_worth_running => try_out(&file, model, spec)?,
        _ => None,
    };
    let is_complete = is_known || tried.is_some();
    let description = match tried.or(declared) {
        Some(interpretation) => format!("{source}, with {interpretation}"),
        None => format!("{source}, whose decoder is chosen when it is loaded"),
    };
    Ok(Checked { description, is_complete })
}

/// `None` if the CPU cannot run it, which says nothing about the back end that will, or if its input is still unknown.
fn try_out(file: &ModelFile, model: &ModelSpec, spec: &Spec) -> Result<Option<Interpretation>> {
    let cannot_run = |error: Error| {
        tracing::debug!("model {} cannot be tried here: {error}", model.name);
        Ok(None)
    };
    let cache = Cache::new(&spec.state_dir);
    let mut engine = match TestEngine::load(file, model.engine.input_size, &cache) {
        Ok(engine) => engine,
        Err(error) => return cannot_run(error),
    };
    // A live camera is not opened, since an appliance may be reading it.
    let recorded =
        spec.cameras.iter().filter(|camera| model.cameras.contains(&camera.name) && !camera.source.is_live());
    let frames = || recorded.clone().filter_map(|camera| sample_frame(camera).ok()).collect();
    engine.facts.found_input = cache.get_json(&FoundInput::cache_entry(file.digest()));
    let examined = engine.examine(model, &frames);
    // Where it is the decoder that has failed, that is the error to report.
    let mut interpretation = Interpretation::new(model, &engine.facts)?;
    if let Err(error) = examined {
        return cannot_run(error);
    }
    if let Some(question) = engine.facts.open_question() {
        tracing::warn!("model {}: {question}", model.name);
        return Ok(None);
    }
    interpretation.check_users(model, spec)?;
    for doubt in interpretation.decoder.take_doubts() {
        tracing::warn!("model {}: {doubt}", model.name);
    }
    Ok(Some(interpretation))
}
