//! Known models: their makers' own ONNX files, or weights from huggingface.co that are turned into ONNX here.

mod detr;
mod generated;
mod graph;
mod resnet;

use std::sync::LazyLock;

use safetensors::SafeTensors;
use serde::Deserialize;

use super::hub::is_offline;
use super::metadata::names_in;
use super::reading::read_model_bytes;
use super::{Checksum, Hub, HubFile, ModelSource, Onnx, WebFile};
use crate::error::{Context, Result, refuse};
use crate::util::private;
use crate::util::secret::may_be_an_address;
pub use generated::{passing_through, residual_network};
use graph::GraphBuilder;

const FILES: [(&str, &str); 5] = [
    ("detr-resnet-50", include_str!("../../../models/detr-resnet-50.toml")),
    ("resnet18", include_str!("../../../models/resnet18.toml")),
    ("yolox-nano", include_str!("../../../models/yolox-nano.toml")),
    ("yolox-tiny", include_str!("../../../models/yolox-tiny.toml")),
    ("yolox-s", include_str!("../../../models/yolox-s.toml")),
];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Architecture {
    Detr,
    Resnet,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Origin {
    /// The graph is built here, with the labels in its metadata.
    Built {
        architecture: Architecture,
        weights: HubFile,
        labels: HubFile,
    },
    Exported {
        onnx: WebFile,
    },
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Entry {
    #[serde(skip)]
    pub name: &'static str,
    pub summary: String,
    pub licence: String,
    pub input_size: [usize; 2],
    pub decoder: String,
    pub threshold: Option<f32>,
    pub crop: Option<f32>,
    pub smoothing: Option<String>,
    /// This takes the remaining keys, and refuses any that it does not know.
    #[serde(flatten)]
    origin: Origin,
}

pub fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<[Entry; 5]> = LazyLock::new(|| {
        FILES.map(|(name, text)| Entry { name, ..toml::from_str(text).expect("the built-in catalogue is valid") })
    });
    &*ENTRIES
}

pub fn find(name: &str) -> Result<&'static Entry> {
    match entries().iter().find(|entry| entry.name.eq_ignore_ascii_case(name)) {
        Some(entry) => Ok(entry),
        // An address may hold a secret, so it is not quoted.
        None if may_be_an_address(name) => refuse!(
            "an address is not a name from the catalogue. Give it as a model's `file`: hf://owner/repo/file.onnx, or \
             https://… with a `sha256`. `tasuki build CONFIG` then downloads it"
        ),
        None => refuse!(
            "the catalogue has no model {name:?}. {}; `tasuki models list` describes each",
            crate::util::spelling::hint(name, entries().iter().map(|entry| entry.name))
        ),
    }
}

impl Entry {
    /// Its settings as metadata, so that a file that is written of it gives the same answers.
    pub fn properties(&self) -> Vec<(String, String)> {
        let stated = [
            ("model_info confidence_threshold", self.threshold.map(|threshold| threshold.to_string())),
            ("crop_pct", self.crop.map(|share| share.to_string())),
            ("interpolation", self.smoothing.clone()),
        ];
        stated.into_iter().filter_map(|(key, text)| Some((key.into(), text?))).collect()
    }

    /// Returns `None` for a model whose graph is built here.
    #[cfg(test)]
    pub fn onnx_file(&self) -> Option<&WebFile> {
        match &self.origin {
            Origin::Exported { onnx } => Some(onnx),
            Origin::Built { .. } => None,
        }
    }

    /// Returns the checksum of the download that has its weights.
    pub fn sha256(&self) -> Option<&Checksum> {
        match &self.origin {
            Origin::Built { weights, .. } => weights.sha256.as_ref(),
            Origin::Exported { onnx } => Some(&onnx.sha256),
        }
    }

    pub fn is_downloaded(&self, hub: &Hub) -> bool {
        match &self.origin {
            Origin::Built { weights, labels, .. } => hub.cached(weights).is_some() && hub.cached(labels).is_some(),
            Origin::Exported { onnx } => hub.web_files.has(onnx),
        }
    }

    /// Downloads what is missing.
    pub fn build(&self, hub: &Hub, input_size: Option<[usize; 2]>) -> Result<Onnx> {
        match &self.origin {
            Origin::Built { architecture, weights, labels } => {
                let size = input_size.unwrap_or(self.input_size);
                let config: serde_json::Value =
                    serde_json::from_slice(&read_model_bytes(&hub.get(labels)?)?).or_fail(labels)?;
                let tensors = read_model_bytes(&hub.get(weights)?)?;
                let mut builder = GraphBuilder::new(SafeTensors::deserialize(&tensors).or_fail(weights)?);
                let image = builder.image(size);
                match architecture {
                    Architecture::Detr => detr::detector(&mut builder, &image, size)?,
                    Architecture::Resnet => resnet::classifier(&mut builder, &image)?,
                }
                Ok(builder.finish(self.name, &names_in(&config["id2label"]).unwrap_or_default()))
            }
            Origin::Exported { onnx } => self.download(onnx, hub)?.with_input_size(input_size),
        }
    }

    fn download(&self, file: &WebFile, hub: &Hub) -> Result<Onnx> {
        // The catalogue's addresses are public, and a user with no network needs the whole of one.
        let address = format!("Its address is {}", file.url());
        if is_offline() && !hub.web_files.has(file) {
            let path = hub.web_files.path(file);
            // The user then only has to copy the file. If the folder cannot be made, the copy will say why.
            private::create_folder(private::folder_of(&path)).ok();
            refuse!(
                "cannot download {}: HF_HUB_OFFLINE is set. {address}. Unset the variable once, or copy the file to {}",
                self.name,
                path.display()
            );
        }
        ModelSource::Web(file.clone()).fetch(hub).map_err(|error| error.with_remedy(address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Checksum;

    /// The makers' files cannot be had in a test, so a small network takes the place of each.
    #[test]
    fn an_exported_model_is_taken_from_the_state_folder_by_its_checksum() {
        let state = tempfile::tempdir().unwrap();
        let hub = Hub::new(state.path());
        for (name, side) in [("yolox-nano", 416), ("yolox-tiny", 416), ("yolox-s", 640)] {
            let entry = find(name).unwrap();
            let pinned = entry.onnx_file().unwrap();
            assert!(pinned.url().as_str().ends_with(&format!("/0.1.1rc0/{}.onnx", name.replace('-', "_"))));
            assert_eq!((entry.input_size, &*entry.decoder), ([side; 2], "yolox"));

            let bytes = passing_through([side; 2]).to_bytes();
            let sha256 = Checksum::of(&bytes);
            let text = FILES.iter().find(|(own, _)| *own == name).unwrap().1;
            let entry: Entry = toml::from_str(&text.replace(&pinned.sha256.to_string(), &sha256.to_string())).unwrap();
            std::fs::create_dir_all(state.path().join("downloads-v1")).unwrap();
            std::fs::write(state.path().join(format!("downloads-v1/{sha256}.onnx")), bytes).unwrap();
            assert!(entry.is_downloaded(&hub) && !find(name).unwrap().is_downloaded(&hub));
            assert_eq!(entry.build(&hub, None).unwrap().inputs()[0].shape[3], Some(side));
            assert!(entry.build(&hub, Some([320; 2])).is_err_and(|error| error.to_string().contains("fixed size")));
            assert!(toml::from_str::<Entry>(&format!("treshold = 0.5\n{text}")).is_err());
        }
    }
}
