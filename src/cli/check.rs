//! `tasuki check`

use std::collections::BTreeMap;

use super::config_source::{CameraUse, ConfigArguments, ConfigSource};
use super::terminal::say;
use super::trial::TestEngine;
use crate::backend::BackendKind;
use crate::camera::sample_frame;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::{Cache, Hub, ModelFile, ModelSource};
use crate::pipeline::{AlertSpec, FoundInput, Interpretation, MAX_BLUR_GAP, ModelSpec, Spec, check_file};
use crate::vision::{Rotation, Tiles, rounded};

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
    input_size: Option<[usize; 2]>,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    arguments.config.run(CameraUse::Optional, check)
}

fn check(config: &ConfigSource) -> Result<()> {
    let Config { spec, outlets, .. } = config.load()?;
    let mut lines = Vec::new();
    let mut unchecked = Vec::new();
    let mut frame_sizes = BTreeMap::new();
    for camera in &spec.cameras {
        let mode = camera.expected_mode()?;
        let [width, height] = mode.size.map(|side| side as i32);
        let is_on_its_side = matches!(camera.rotation, Some(Rotation::Quarter | Rotation::ThreeQuarters));
        frame_sizes.insert(&camera.name, if is_on_its_side { [height, width] } else { [width, height] });
        spec.models.iter().try_for_each(|model| model.check_camera_fps(&camera.name, mode.fps))?;
        let how = if camera.source.is_live() { "not opened, and taken to be " } else { "" };
        lines.push(format!(
            "camera {}: {}, {how}{} × {} at {:.2} FPS",
            camera.name, camera.source, mode.size[0], mode.size[1], mode.fps
        ));
        lines.extend(describe_scene(&camera.name, &spec).into_iter().map(|setting| format!("  {setting}")));
    }
    for model in &spec.models {
        let subject = format!("model {}", model.name);
        let checked = check_model(model, &spec).map_err(|error| error.about(&subject))?;
        lines.push(format!("{subject}: {}", checked.description));
        for camera in &model.cameras {
            let settings = describe_on_camera(model, camera, frame_sizes[camera], checked.input_size);
            if !settings.is_empty() {
                lines.push(format!("  on {camera}: {}", settings.join("; ")));
            }
        }
        if !checked.is_complete {
            unchecked.push(&*model.name);
        }
    }
    lines.extend(spec.alerts().map(|(model, alert)| describe_alert(model, alert)));
    for webhook in &outlets.webhooks {
        lines.push(format!("webhook {}: {} to {}", webhook.name, webhook.events.join(", "), webhook.endpoint));
        if spec.alerts().next().is_none() && webhook.events.iter().all(|event| event.starts_with("alert")) {
            tracing::warn!("webhook {} sends only alerts, and there are none. Add one, or set `events`", webhook.name);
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

fn describe_scene(camera: &str, spec: &Spec) -> Vec<String> {
    let scene = spec.scene(camera);
    let mut settings = Vec::new();
    if !scene.privacy.is_empty() {
        settings.push(format!("areas that are black in every picture: {}", scene.privacy.0.len()));
    }
    for model in scene.blur.iter().filter_map(|name| spec.model(name)) {
        let is_slow = model.fps_on(camera).is_some_and(|fps| fps.recip() > MAX_BLUR_GAP.as_secs_f64());
        let caveat =
            if is_slow { ". At its rate most snapshots are blurred wholly, so give it 2 FPS or more" } else { "" };
        settings.push(format!("the boxes of {} are blurred{caveat}", model.name));
    }
    settings.extend(scene.ground.as_ref().map(|_| "its ground is known, so tracks have a speed".into()));
    settings
}

fn describe_alert(model: &ModelSpec, alert: &AlertSpec) -> String {
    let sites: Vec<String> = alert.sites.iter().map(ToString::to_string).collect();
    let mut text = format!("alert {}: {} of {}, at {}", alert.name, alert.trigger, model.name, sites.join(" and "));
    if let Some(filter) = &alert.attribute {
        let list = if filter.wants_listed { "one" } else { "none" };
        text += &format!(", if {} is {list} of {} values", filter.cascade, filter.values.len());
    }
    if let Some(hours) = &alert.between {
        let [from, until] = [hours.from, hours.until].map(|time| time.strftime("%H:%M").to_string());
        text += &format!(", from {from} to {until} in {}", hours.zone.iana_name().unwrap_or("local time"));
    }
    text
}

/// Returns what is special about the model on that camera.
fn describe_on_camera(
    model: &ModelSpec,
    camera: &str,
    frame_size: [i32; 2],
    input_size: Option<[usize; 2]>,
) -> Vec<String> {
    let own = model.by_camera.get(camera).cloned().unwrap_or_default();
    let mut settings = Vec::new();
    match (model.fps_on(camera), model.max_fps_on(camera)) {
        (Some(fps), Some(max_fps)) if max_fps > fps => {
            settings.push(format!("{fps} FPS, and up to {max_fps} while something happens"))
        }
        _ => settings.extend(own.fps.map(|fps| format!("{fps} FPS"))),
    }
    settings.extend(own.threshold.map(|threshold| format!("a threshold of {threshold}")));
    let tiling = model.tiling_on(camera);
    if tiling.region.is_some() {
        let [left, top, right, bottom] = tiling.region_in(frame_size);
        settings.push(format!("a region of {} × {} at ({left}, {top})", right - left, bottom - top));
    }
    let grid = match tiling.tiles {
        Some(Tiles::Grid(grid)) => Some(grid),
        _ => input_size.map(|input_size| tiling.grid(frame_size, input_size)),
    };
    settings.extend(tiling.tiles.map(|_| match grid {
        None => "tiles, which are chosen when it is loaded".into(),
        Some([1, 1]) => "no tiles, since they would gain nothing at this size".into(),
        Some([columns, rows]) => format!("{columns} × {rows} tiles, so {} inferences for a result", columns * rows + 1),
    }));
    match tiling.ignore.len() {
        0 => {}
        1 => settings.push("1 ignored area".into()),
        count => settings.push(format!("{count} ignored areas")),
    }
    settings
}

fn check_model(model: &ModelSpec, spec: &Spec) -> Result<Checked> {
    let is_simulated = spec.backend.kind == Some(BackendKind::Sim);
    let source = if is_simulated { None } else { model.engine.source.as_ref() };
    let Some(source) = source else {
        let description = format!("simulated, {} ms", rounded(model.engine.sim_cost.unwrap_or(0.0) * 1e3));
        return Ok(Checked { description, is_complete: true, input_size: Some(model.engine.simulated_input_size()) });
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
            input_size: None,
        });
    }
    let file = source.load(&hub, model.engine.feeding())?;
    let declared = check_file(&file, model, spec)?;
    if !model.needs_decoder() {
        let pictures =
            declared.map_or(String::new(), |interpretation| format!(", and for pictures with {interpretation}"));
        return Ok(Checked {
            description: format!("{source}, served for tensors{pictures}"),
            is_complete: true,
            input_size: None,
        });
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
    let interpretation = tried.or(declared);
    let input_size = interpretation.as_ref().map(Interpretation::input_size);
    let description = match interpretation {
        Some(interpretation) => format!("{source}, with {interpretation}"),
        None => format!("{source}, whose decoder is chosen when it is loaded"),
    };
    Ok(Checked { description, is_complete, input_size })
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
