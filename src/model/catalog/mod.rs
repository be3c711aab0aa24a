//! Known models: weights from huggingface.co, turned into ONNX here, with no Python.

mod detr;
mod generated;
mod graph;
mod resnet;

use std::sync::LazyLock;

use safetensors::SafeTensors;
use serde::Deserialize;

use super::metadata::names_in;
use super::reading::read_model_bytes;
use super::{Hub, HubFile, Onnx};
use crate::error::{Context, Result, refuse};
pub use generated::{passing_through, residual_network};
use graph::GraphBuilder;

const FILES: [(&str, &str); 2] = [
    ("detr-resnet-50", include_str!("../../../models/detr-resnet-50.toml")),
    ("resnet18", include_str!("../../../models/resnet18.toml")),
];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Architecture {
    Detr,
    Resnet,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    #[serde(skip)]
    pub name: &'static str,
    pub summary: String,
    pub licence: String,
    architecture: Architecture,
    pub input_size: [usize; 2],
    pub decoder: String,
    pub threshold: Option<f32>,
    pub crop: Option<f32>,
    pub smoothing: Option<String>,
    pub weights: HubFile,
    labels: HubFile,
}

pub fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<[Entry; 2]> = LazyLock::new(|| {
        FILES.map(|(name, text)| Entry { name, ..toml::from_str(text).expect("the built-in catalogue is valid") })
    });
    &*ENTRIES
}

pub fn find(name: &str) -> Result<&'static Entry> {
    match entries().iter().find(|entry| entry.name.eq_ignore_ascii_case(name)) {
        Some(entry) => Ok(entry),
        None => refuse!(
            "the catalogue has no model {name:?}. {}; `tasuki models list` describes each",
            crate::util::spelling::hint(name, entries().iter().map(|entry| entry.name))
        ),
    }
}

impl Entry {
    pub fn is_downloaded(&self, hub: &Hub) -> bool {
        hub.cached(&self.weights).is_some() && hub.cached(&self.labels).is_some()
    }

    /// Downloads what is missing. The result has its labels in its metadata.
    pub fn build(&self, hub: &Hub, input_size: Option<[usize; 2]>) -> Result<Onnx> {
        let size = input_size.unwrap_or(self.input_size);
        let labels: serde_json::Value =
            serde_json::from_slice(&read_model_bytes(&hub.get(&self.labels)?)?).or_fail(&self.labels)?;
        let weights = read_model_bytes(&hub.get(&self.weights)?)?;
        let mut builder = GraphBuilder::new(SafeTensors::deserialize(&weights).or_fail(&self.weights)?);
        let image = builder.image(size);
        match self.architecture {
            Architecture::Detr => detr::detector(&mut builder, &image, size)?,
            Architecture::Resnet => resnet::classifier(&mut builder, &image)?,
        }
        Ok(builder.finish(self.name, &names_in(&labels["id2label"]).unwrap_or_default()))
    }
}
