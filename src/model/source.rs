//! Where a model comes from, and reading it from there.

use std::fmt;
use std::path::{Path, PathBuf};

use super::catalog::Entry;
use super::limits::MAX_MODEL_BYTES;
use super::reading::read_model_bytes;
use super::{Hub, HubFile, Metadata, Onnx, Plan};
use crate::error::{Result, refuse};

#[derive(Clone, Debug, PartialEq)]
pub enum ModelSource {
    File(PathBuf),
    Hub(HubFile),
    Catalog(&'static Entry),
}

/// What a model's inputs will get.
#[derive(Clone, Copy, Debug, Default)]
pub struct Feeding {
    /// For a picture whose size the file leaves open.
    pub input_size: Option<[usize; 2]>,
    /// Clients send tensors for all its inputs, so none has to be a picture.
    pub is_served: bool,
}

#[derive(Clone)]
pub enum ModelFile {
    Onnx(Onnx),
    Plan(Plan),
}

impl fmt::Display for ModelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Hub(file) => file.fmt(f),
            Self::Catalog(entry) => f.write_str(entry.name),
        }
    }
}

impl ModelSource {
    /// Whether `load` can do without the network.
    pub fn is_local(&self, hub: &Hub) -> bool {
        match self {
            Self::File(_) => true,
            Self::Hub(file) => hub.cached(file).is_some(),
            Self::Catalog(entry) => entry.is_downloaded(hub),
        }
    }

    /// Where that can be known without a download.
    pub fn file_size(&self) -> Option<u64> {
        let Self::File(path) = self else { return None };
        std::fs::metadata(path).ok().map(|file| file.len()).filter(|size| *size <= MAX_MODEL_BYTES)
    }

    /// An ONNX model comes back with a fixed input shape.
    pub fn load(&self, hub: &Hub, feeding: Feeding) -> Result<ModelFile> {
        self.load_noting(hub, feeding, &|_| {})
    }

    /// As `load`. `will_read` is told of each file of weights that lies beside a local model.
    pub fn load_noting(&self, hub: &Hub, feeding: Feeding, will_read: &dyn Fn(&Path)) -> Result<ModelFile> {
        let size = feeding.input_size;
        if let Self::Catalog(entry) = self {
            return entry.build(hub, size).map(ModelFile::Onnx);
        }
        match self.read(hub, will_read)? {
            ModelFile::Onnx(onnx) => {
                let fixed = if feeding.is_served { onnx.with_served_inputs(size) } else { onnx.with_input_size(size) };
                fixed.map(ModelFile::Onnx).map_err(|error| error.about(self))
            }
            plan => Ok(plan),
        }
    }

    /// As `load_noting`, with the inputs as the file has them.
    pub fn read(&self, hub: &Hub, will_read: &dyn Fn(&Path)) -> Result<ModelFile> {
        let path = match self {
            Self::File(path) => path.clone(),
            Self::Hub(file) => hub.get(file)?,
            Self::Catalog(entry) => return entry.build(hub, None).map(ModelFile::Onnx),
        };
        match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            Some("engine" | "plan" | "trt") => Ok(ModelFile::Plan(Plan::parse(read_model_bytes(&path)?))),
            Some(kind @ ("pt" | "pth" | "weights" | "safetensors" | "tflite" | "h5" | "pb" | "caffemodel" | "uff")) => {
                refuse!(
                    "{self} is a .{kind} file, and only .onnx and .engine files can be run. Export the model to ONNX"
                )
            }
            _ => self.fetch_noting(hub, will_read).map(ModelFile::Onnx),
        }
    }

    /// The ONNX model just as it is, with any weights that it keeps in other files.
    pub fn fetch(&self, hub: &Hub) -> Result<Onnx> {
        self.fetch_noting(hub, &|_| {})
    }

    fn fetch_noting(&self, hub: &Hub, will_read: &dyn Fn(&Path)) -> Result<Onnx> {
        let parsed = match self {
            Self::Catalog(entry) => return entry.build(hub, None),
            Self::File(path) => Onnx::parse(read_model_bytes(path)?, |name| {
                let beside = path.with_file_name(name);
                will_read(&beside);
                read_model_bytes(&beside)
            }),
            Self::Hub(file) => Onnx::parse(read_model_bytes(&hub.get(file)?)?, |name| {
                let folder = file.file.rsplit_once('/').map_or(String::new(), |(folder, _)| format!("{folder}/"));
                // Weights fit only the graph of their own commit.
                let revision = hub.commit_of(file)?.unwrap_or_else(|| file.revision.clone());
                read_model_bytes(&hub.get(&HubFile { file: folder + name, revision, ..file.clone() })?)
            }),
        };
        parsed.map_err(|error| error.about(self))
    }
}

impl ModelFile {
    pub fn metadata(&self) -> Metadata {
        match self {
            Self::Onnx(onnx) => onnx.metadata(),
            Self::Plan(plan) => (*plan.metadata).clone(),
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Onnx(onnx) => onnx.size(),
            Self::Plan(plan) => plan.bytes.len() as u64,
        }
    }

    /// Changes with the content, never with the path.
    pub fn digest(&self) -> &str {
        match self {
            Self::Onnx(onnx) => onnx.digest(),
            Self::Plan(plan) => &plan.digest,
        }
    }
}
