//! `tasuki init`

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::config_source::{Argument, CameraUse, Options, has_toml_extension, not_among_models};
use super::terminal::say;
use crate::backend::Gpu;
use crate::camera::Source;
use crate::config::{Machine, Starter, StarterModel, parse_source, resolve_path};
use crate::error::{Context, Result, refuse};
use crate::model::catalog;
use crate::telemetry::Board;
use crate::util::private::folder_of;
use crate::util::spelling::nearest;

const DEFAULT_FILE: &str = "tasuki.toml";

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write, which is tasuki.toml by default, or - for standard output; and any models, as `run` takes them
    #[arg(value_name = "FILE|MODEL")]
    file_and_models: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub fn execute(arguments: &Arguments) -> Result<()> {
    let (file, models) = file_and_models(&arguments.file_and_models)?;
    let has_own_models = !models.is_empty();
    let mut starter = arguments.options.starter(models, CameraUse::Optional)?;
    starter.machine = this_machine();
    if file.as_os_str() == "-" {
        move_paths(&mut starter, None)?;
        return say(starter.text().trim_end());
    }
    let path = file.display();
    let doing = format!("cannot write {path}");
    move_paths(&mut starter, Some(&folder_of(file).canonicalize().or_refuse(&doing)?))?;
    let mode = if may_hold_a_password(&starter) { 0o600 } else { 0o666 };
    let created = std::fs::File::options().write(true).create_new(true).mode(mode).open(file);
    created
        .and_then(|mut file| file.write_all(starter.text().as_bytes()))
        .or_refuse(doing)
        .map_err(|error| error.with_remedy("Name another, such as other.toml; one that exists is never replaced"))?;
    let content = if has_own_models { "Try" } else { "It has a heavy model beside a light one: try" };
    say(format!("Wrote {path}. {content} `tasuki plan {path}`, and then `tasuki run {path}`."))
}

/// The file to write may have any name, but a mistyped model must not be taken for it.
fn file_and_models(typed: &[PathBuf]) -> Result<(&Path, Vec<StarterModel>)> {
    let mut file = None;
    let mut models = Vec::new();
    for argument in typed {
        let path = match Argument::of(argument)? {
            Argument::Model(model) => {
                models.push(model);
                continue;
            }
            Argument::Other(path) => path,
        };
        let is_plainly_the_file = path.as_os_str() == "-" || has_toml_extension(path);
        let near_entry = nearest(&path.to_string_lossy(), catalog::entries().iter().map(|entry| entry.name));
        if !is_plainly_the_file && (typed.len() > 1 || near_entry.is_some()) {
            return Err(not_among_models(path));
        }
        if let Some(earlier) = file.replace(path) {
            refuse!("`init` writes one file, and both {} and {} are named", earlier.display(), path.display());
        }
    }
    Ok((file.unwrap_or(Path::new(DEFAULT_FILE)), models))
}

fn this_machine() -> Machine {
    let gpu = Gpu::survey().ok().and_then(|gpus| gpus.into_iter().next());
    // A container has the GPU, but may not see the board's own files.
    let integrated_gpu = gpu.as_ref().filter(|gpu| gpu.integrated).map(|gpu| gpu.name.clone());
    Machine { jetson: Board::read(Path::new("/")).name.or(integrated_gpu), gpu: gpu.map(|gpu| gpu.name) }
}

/// Paths were typed relative to the working folder, and are read relative to the configuration's `folder`. They
/// stay relative where they lie within that, so that the folder can be moved or deployed as a whole.
fn move_paths(starter: &mut Starter, folder: Option<&Path>) -> Result<()> {
    let working_folder = std::env::current_dir().or_refuse("cannot find the working folder")?;
    if folder == Some(&working_folder) {
        return Ok(());
    }
    let moved = |path: &Path| {
        let within = folder.and_then(|folder| path.strip_prefix(folder).ok());
        within.map_or_else(|| path.into(), |within| Path::new(".").join(within)).to_string_lossy().into_owned()
    };
    for model in &mut starter.models {
        if let StarterModel::File(file) = model
            && !file.contains("://")
        {
            *file = moved(&resolve_path(&working_folder, file));
        }
    }
    for camera in &mut starter.cameras {
        if let Source::Video(path)
        | Source::Picture(path)
        | Source::Sequence(path)
        | Source::Folder(path)
        | Source::Pipe(path) = parse_source(&camera.source, &working_folder)?
        {
            camera.source = moved(&path);
        }
    }
    Ok(())
}

fn may_hold_a_password(starter: &Starter) -> bool {
    let mut sources = starter.cameras.iter().filter_map(|camera| parse_source(&camera.source, Path::new("")).ok());
    sources.any(|source| source.address().is_some() || matches!(source, Source::Pipeline(_)))
}
