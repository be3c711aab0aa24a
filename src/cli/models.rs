//! `tasuki models`

use std::path::{Path, PathBuf};

use super::terminal::{say, table};
use crate::config::Config;
use crate::error::{Context, Result, refuse};
use crate::model::{Hub, HubFile, ModelSource, catalog};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the catalogue
    List,
    /// Download a model, so that a later start needs no network
    Get {
        /// A name from the catalogue, or hf://owner/repo/file.onnx
        name: String,
        /// Also write it as an ONNX file
        #[arg(long, value_name = "FILE")]
        onnx: Option<PathBuf>,
    },
    /// Move hf:// files on to the latest commit of their branch
    Update {
        /// A configuration, for all of its hf:// files; or hf://owner/repo/file.onnx, in the default state folder
        name: String,
    },
}

pub fn execute(command: &Command) -> Result<()> {
    match command {
        Command::List => {
            let hub = default_hub()?;
            let row = |entry: &catalog::Entry| {
                let input = format!("{} × {}", entry.input_size[0], entry.input_size[1]);
                vec![
                    entry.name.into(),
                    input,
                    entry.licence.clone(),
                    if entry.is_downloaded(&hub) { "yes" } else { "no" }.into(),
                    entry.summary.clone(),
                ]
            };
            say(table(
                &["name", "input", "licence", "downloaded", "what it is"],
                &catalog::entries().iter().map(row).collect::<Vec<_>>(),
            ))
        }
        Command::Get { name, onnx } => {
            let (source, key) = match name.strip_prefix("hf://").and_then(HubFile::parse) {
                Some(file) => (ModelSource::Hub(file), "file"),
                None => (ModelSource::Catalog(catalog::find(name)?), "catalog"),
            };
            let mut model = source.fetch(&default_hub()?)?;
            if let ModelSource::Catalog(entry) = &source {
                model = model.with_properties(entry.properties());
            }
            if let Some(path) = onnx {
                std::fs::write(path, model.to_bytes()).or_refuse(format!("cannot write {}", path.display()))?;
            }
            say(format!("{source} is ready, at opset {}. Use it with {key} = {name:?}", model.opset()))
        }
        Command::Update { name } => match name.strip_prefix("hf://").and_then(HubFile::parse) {
            Some(file) => update(&default_hub()?, &file),
            None => update_all(Path::new(name)),
        },
    }
}

fn default_hub() -> Result<Hub> {
    Ok(Hub::new(&crate::config::default_state_dir()?))
}

fn update_all(config: &Path) -> Result<()> {
    let spec = Config::load(config)?.spec;
    let mut files = Vec::new();
    for model in &spec.models {
        if let Some(ModelSource::Hub(file)) = &model.engine.source
            && !files.contains(&file)
        {
            files.push(file);
        }
    }
    if files.is_empty() {
        refuse!("{} has no hf:// file, so there is nothing to update", config.display());
    }
    let hub = Hub::new(&spec.state_dir);
    files.into_iter().try_for_each(|file| update(&hub, file))
}

fn update(hub: &Hub, file: &HubFile) -> Result<()> {
    let before = hub.commit_of(file).ok().flatten();
    let commit = hub.get_latest(file)?;
    // The pin moves only to a model that is whole and can be read.
    ModelSource::Hub(file.at(&commit)).read(hub, &|_| {})?;
    hub.move_pin(file, &commit)?;
    match before {
        Some(before) if before != commit => {
            say(format!("{file} has moved from {before} to {commit}. A reload or a restart runs it"))
        }
        _ => say(format!("{file} is at {commit}, the latest")),
    }
}
