//! Where a model comes from, and reading it from there.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::catalog::Entry;
use super::{Hub, HubFile, Metadata, Onnx, Plan};
use crate::error::{Context, Result, refuse};

pub const MAX_MODEL_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug)]
pub enum ModelSource {
    File(PathBuf),
    Hub(HubFile),
    Catalog(&'static Entry),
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
    pub fn load(&self, hub: &Hub, input_size: Option<[usize; 2]>) -> Result<ModelFile> {
        let path = match self {
            Self::File(path) => path.clone(),
            Self::Hub(file) => hub.get(file)?,
            Self::Catalog(entry) => return entry.build(hub, input_size).map(ModelFile::Onnx),
        };
        match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            Some("engine" | "plan" | "trt") => Ok(ModelFile::Plan(Plan::parse(read_model_bytes(&path)?))),
            Some(kind @ ("pt" | "pth" | "weights" | "safetensors" | "tflite" | "h5" | "pb" | "caffemodel" | "uff")) => {
                refuse!(
                    "{self} is a .{kind} file, and only .onnx and .engine files can be run. Export the model to ONNX"
                )
            }
            _ => self.fetch(hub)?.with_input_size(input_size).map(ModelFile::Onnx).map_err(|error| error.about(self)),
        }
    }

    /// The ONNX model just as it is, with any weights that it keeps in other files.
    pub fn fetch(&self, hub: &Hub) -> Result<Onnx> {
        let parsed = match self {
            Self::Catalog(entry) => return entry.build(hub, None),
            Self::File(path) => {
                Onnx::parse(read_model_bytes(path)?, |name| read_model_bytes(&path.with_file_name(name)))
            }
            Self::Hub(file) => Onnx::parse(read_model_bytes(&hub.get(file)?)?, |name| {
                let folder = file.file.rsplit_once('/').map_or(String::new(), |(folder, _)| format!("{folder}/"));
                read_model_bytes(&hub.get(&HubFile { file: folder + name, ..file.clone() })?)
            }),
        };
        parsed.map_err(|error| error.about(self))
    }
}

impl ModelFile {
    pub fn metadata(&self) -> Metadata {
        match self {
            Self::Onnx(onnx) => onnx.metadata(),
            Self::Plan(plan) => plan.metadata.clone(),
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

pub fn read_model_bytes(path: &Path) -> Result<Bytes> {
    let shown = path.display();
    match std::fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            refuse!("{shown} does not exist. Check the path: it is relative to the configuration file")
        }
        Ok(found) if !found.is_file() => refuse!("{shown} is not a file. Name the model's .onnx or .engine file"),
        Ok(found) if found.len() == 0 => refuse!("{shown} is empty. Download or copy it again"),
        Ok(found) if found.len() > MAX_MODEL_BYTES => {
            refuse!("{shown} is larger than the limit of 2 GiB for a model file")
        }
        _ => {}
    }
    let bytes = std::fs::read(path).or_refuse(format!("cannot read {shown}"))?;
    if bytes.starts_with(b"version https://git-lfs") {
        refuse!("{shown} is a Git LFS pointer, not the model. Run `git lfs pull` in its repository");
    }
    let start = bytes[..bytes.len().min(64)].trim_ascii_start().to_ascii_lowercase();
    if start.starts_with(b"<!doctype") || start.starts_with(b"<html") {
        refuse!("{shown} is a web page, not the model. Download it from the page's \"raw\" or \"download\" link");
    }
    Ok(bytes.into())
}
