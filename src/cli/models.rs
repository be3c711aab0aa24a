//! `tasuki models`

use std::path::PathBuf;

use super::terminal::{say, table};
use crate::error::{Context, Result};
use crate::model::{Hub, ModelSource, catalog};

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
}

pub fn execute(command: &Command) -> Result<()> {
    let hub = Hub::new(&crate::config::defaults(None)?.state_dir);
    match command {
        Command::List => {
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
            let (source, key) = match name.strip_prefix("hf://").and_then(crate::model::HubFile::parse) {
                Some(file) => (ModelSource::Hub(file), "file"),
                None => (ModelSource::Catalog(catalog::find(name)?), "catalog"),
            };
            let model = source.fetch(&hub)?;
            if let Some(path) = onnx {
                std::fs::write(path, model.to_bytes()).or_refuse(format!("cannot write {}", path.display()))?;
            }
            say(format!("{source} is ready, at opset {}. Use it with {key} = {name:?}", model.opset()))
        }
    }
}
