//! `tasuki infer`

mod rate;
mod recording;

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::config_source::{CameraUse, ConfigArguments, ConfigSource};
use super::run::Signals;
use super::terminal::say;
use crate::camera::{CameraSettings, Captured, Source, read_picture};
use crate::error::{Context, Result, refuse};
use crate::pipeline::{FPS_RANGE, Loader, ModelSpec, Offline, OfflineInput, Spec};
use crate::util::secret::is_address_in_place_of_file;
use crate::util::spelling::hint;
use crate::util::stop::Stop;
use crate::vision::{Drawing, Rotation, rounded};
use rate::FramePicker;
use recording::{DrawnCopy, work_through};

/// What the results of a model that only serves have as their camera.
const NO_CAMERA: &str = "input";

#[derive(clap::Args)]
#[command(override_usage = "tasuki infer [OPTIONS] <CONFIG|MODEL> [NAME] <INPUT>")]
pub struct Arguments {
    /// A configuration file, or one model as `run` takes it
    #[arg(value_name = "CONFIG|MODEL")]
    config: PathBuf,
    /// The name of one of the configuration's models. It may be left out if there is only one
    #[arg(value_name = "NAME")]
    name_or_input: PathBuf,
    /// A PNG, JPEG, TIFF, GIF, WebP, BMP or PNM file, a folder of them, or a video
    input: Option<PathBuf>,
    /// Write a copy with the results drawn on it: a picture, a folder or a video, as the input is
    #[arg(long, value_name = "OUT")]
    draw: Option<PathBuf>,
    /// Which of the model's cameras the input stands for. The default is its first
    #[arg(long, value_name = "NAME")]
    camera: Option<String>,
    /// Take a recording's frames at this rate, to show what a slower model would count. The default is every frame
    #[arg(long, value_name = "N", value_parser = parse_fps, allow_negative_numbers = true)]
    fps: Option<f64>,
}

/// clap's own way to leave out a positional argument in the middle fails when an option follows that argument.
impl Arguments {
    fn model_name(&self) -> Option<String> {
        self.input.as_ref().map(|_| self.name_or_input.to_string_lossy().into())
    }

    fn input(&self) -> &Path {
        self.input.as_ref().unwrap_or(&self.name_or_input)
    }
}

fn parse_fps(text: &str) -> Result<f64, String> {
    let fps = text.parse().ok().filter(|fps| FPS_RANGE.contains(fps));
    let (min, max) = FPS_RANGE.into_inner();
    fps.ok_or(format!("give a number of frames a second from {min} to {max}, or leave it out to take every frame"))
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    ConfigArguments::of(&arguments.config).run(CameraUse::None, |config| infer(config, arguments))
}

fn infer(config: &ConfigSource, arguments: &Arguments) -> Result<()> {
    if is_address_in_place_of_file(&arguments.name_or_input) || is_address_in_place_of_file(arguments.input()) {
        refuse!("`infer` takes a file or a folder on this machine. For an address, use `tasuki run` with --source");
    }
    let spec = config.load()?.spec;
    let names: Vec<&str> = spec.models.iter().map(|model| &*model.name).collect();
    let name = match (arguments.model_name(), &names[..]) {
        (Some(name), _) => name,
        (None, [only]) => only.to_string(),
        (None, _) => refuse!("{config} has several models. Name one before the input: {}", names.join(", ")),
    };
    let Some(model) = spec.model(&name) else { refuse!("{config} has no model {name:?}. {}", hint(&name, names)) };
    let camera = match &arguments.camera {
        Some(name) if !model.cameras.contains(name) => {
            refuse!("the model {} is not on a camera {name:?}. It is on {}", model.name, model.cameras.join(", "))
        }
        Some(name) => name.as_str(),
        None => model.cameras.first().map_or(NO_CAMERA, |first| first),
    };
    match Source::of_path(arguments.input().into()) {
        source @ Source::Folder(_) => infer_recording(arguments, source, &spec, model, camera),
        Source::Picture(_) => infer_picture(arguments, &spec, model, camera),
        Source::Pipe(path) => {
            refuse!("{} is a pipe. Give a file, or make the pipe a camera's `source`", path.display())
        }
        source => infer_recording(arguments, source, &spec, model, camera),
    }
}

fn load(spec: &Spec, model: &ModelSpec, source: &CameraSettings, input: OfflineInput) -> Result<Offline> {
    // Here they get pictures, so each needs a decoder even if it only serves.
    let for_pictures = |model: &ModelSpec| ModelSpec { serve: None, ..model.clone() };
    let models = [model].into_iter().chain(Offline::other_models(spec, model, input)).map(for_pictures).collect();
    let loader = Loader::open(&Spec { models, ..spec.clone() })?;
    Offline::new(spec, model, input, |model| {
        let model = &for_pictures(model);
        let mut engine_loader = loader.open_alone(model, spec)?;
        engine_loader.prove_on(source);
        let engine = engine_loader.take_engine(engine_loader.arrangement(model.engine.slices.unwrap_or(1)))?;
        if let Some(interpretation) = &engine.interpretation {
            interpretation.announce(&model.name);
        }
        Ok(engine)
    })
}

/// The camera's own file is read as `run` reads it. Any other may well be upright already, so it is left as it is.
fn settings_for(source: Source, input: &Path, spec: &Spec, camera: &str) -> CameraSettings {
    let mut settings = CameraSettings::new(camera, source);
    let Some(configured) = spec.cameras.iter().find(|configured| configured.name == camera) else { return settings };
    // A folder or the pages of a TIFF have no rate of their own.
    let lacks_rate = matches!(settings.source, Source::Folder(_) | Source::Sequence(_));
    settings.fps = if lacks_rate { configured.fps } else { None };
    let is_its_file = match &configured.source {
        Source::Video(path) | Source::Sequence(path) | Source::Folder(path) | Source::Picture(path) => {
            same_file(path, input)
        }
        _ => false,
    };
    if is_its_file {
        settings.rotation = configured.rotation;
        settings.size = configured.size;
    } else if configured.rotation.is_some_and(|rotation| rotation != Rotation::None) {
        tracing::warn!(
            "camera {camera} has `rotate`, but {} is not its `source`, and so is not turned",
            input.display()
        );
    }
    settings
}

fn same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn infer_recording(arguments: &Arguments, source: Source, spec: &Spec, model: &ModelSpec, camera: &str) -> Result<()> {
    let input = arguments.input().canonicalize().or_refuse(format!("cannot read {}", arguments.input().display()))?;
    if arguments.draw.as_deref().is_some_and(|copy| same_file(copy, &input)) {
        refuse!("what `--draw` names is the input itself, which would be overwritten. Name another");
    }
    let settings = settings_for(source, &input, spec, camera);
    let mut mode = settings.mode_of_source()?;
    if matches!(settings.rotation, Some(Rotation::Quarter | Rotation::ThreeQuarters)) {
        mode.size.reverse();
    }
    let remedy = match settings.source {
        Source::Folder(_) => format!("Raise the `fps` of the camera {camera}"),
        _ => "Raise the recording's rate".into(),
    };
    model.check_lines_at(camera, mode.fps, &remedy)?;
    let mut copy_mode = mode;
    if let Some(fps) = arguments.fps {
        model.check_lines_at(camera, fps, "Raise `--fps`")?;
        if fps > mode.fps {
            tracing::warn!(
                "{} has only {} FPS, so it is taken at that rate, and not at {fps}",
                arguments.input().display(),
                rounded(mode.fps)
            );
        }
        copy_mode.fps = fps.min(mode.fps);
    }
    let picker = arguments.fps.map(|fps| FramePicker::new(fps, mode.fps));
    let input = OfflineInput { camera, recording_fps: Some(mode.fps), is_drawn: arguments.draw.is_some() };
    let offline = load(spec, model, &settings, input)?;
    let copy =
        arguments.draw.as_deref().map(|path| DrawnCopy::create(path, &settings.source, copy_mode)).transpose()?;
    let signals = Signals::listen(false)?;
    let stop = Stop::default();
    signals.exit_with(1);
    signals.stop_with(&stop);
    work_through(&settings, picker, offline, copy, &stop)
}

fn infer_picture(arguments: &Arguments, spec: &Spec, model: &ModelSpec, camera: &str) -> Result<()> {
    if arguments.fps.is_some() {
        refuse!("`--fps` is for a video or a folder, and {} is one picture. Leave it out", arguments.input().display());
    }
    let settings = settings_for(Source::Picture(arguments.input().into()), arguments.input(), spec, camera);
    let frame = read_picture(arguments.input(), settings.size)?.rotated(settings.rotation.unwrap_or_default());
    let input = OfflineInput { camera, recording_fps: None, is_drawn: arguments.draw.is_some() };
    let mut offline = load(spec, model, &settings, input)?;
    let captured = Captured::new(0, frame, Instant::now());
    let result = offline.process(&captured)?.result.map_err(|dropped| dropped.cause)?;
    say(serde_json::to_string(&result).or_fail("cannot write the result")?)?;
    let Some(path) = &arguments.draw else { return Ok(()) };
    let mask = offline.mask_for(captured.stamp);
    let drawing = Drawing {
        findings: &[&result.findings],
        tiling: Some(offline.tiling()),
        ..Drawing::of(&captured.frame, &mask)
    };
    drawing.render(i32::MAX).save(path).or_refuse(format!("cannot write {}", path.display()))
}
