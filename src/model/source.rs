//! Where a model comes from, and reading it from there.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::catalog::Entry;
use super::limits::MAX_MODEL_BYTES;
use super::reading::read_model_bytes;
use super::{Checksum, Format, Hub, HubFile, Metadata, Onnx, Plan, WebFile};
use crate::error::{Result, refuse};

#[derive(Clone, Debug, PartialEq)]
pub enum ModelSource {
    File(PathBuf),
    /// A local file that must have this checksum.
    CheckedFile {
        path: PathBuf,
        sha256: Checksum,
    },
    Hub(HubFile),
    Web(WebFile),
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

pub struct ReadModel {
    pub file: ModelFile,
    /// This is of the file, followed by any files of weights in the order of their names. For a model whose graph
    /// is built here, it is of the weights.
    pub sha256: Option<Checksum>,
}

#[derive(Clone)]
pub enum ModelFile {
    Onnx(Onnx),
    Plan(Plan),
}

impl fmt::Display for ModelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) | Self::CheckedFile { path, .. } => path.display().fmt(f),
            Self::Web(file) => file.fmt(f),
            Self::Hub(file) => file.fmt(f),
            Self::Catalog(entry) => f.write_str(entry.name),
        }
    }
}

impl ModelSource {
    /// Whether `load` can do without the network.
    pub fn is_local(&self, hub: &Hub) -> bool {
        match self {
            Self::File(_) | Self::CheckedFile { .. } => true,
            Self::Web(file) => hub.web_files.has(file),
            Self::Hub(file) => hub.cached(file).is_some(),
            Self::Catalog(entry) => entry.is_downloaded(hub),
        }
    }

    /// Returns `None` for a model that is downloaded.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::CheckedFile { path, .. } => Some(path),
            _ => None,
        }
    }

    /// Where that can be known without a download.
    pub fn file_size(&self) -> Option<u64> {
        std::fs::metadata(self.path()?).ok().map(|file| file.len()).filter(|size| *size <= MAX_MODEL_BYTES)
    }

    /// An ONNX model comes back with a fixed input shape.
    pub fn load(&self, hub: &Hub, feeding: Feeding) -> Result<ModelFile> {
        Ok(self.load_noting(hub, feeding, &|_| {})?.file)
    }

    /// As `load`. `will_read` is told of each file of weights that lies beside a local model.
    pub fn load_noting(&self, hub: &Hub, feeding: Feeding, will_read: &dyn Fn(&Path)) -> Result<ReadModel> {
        let size = feeding.input_size;
        if let Self::Catalog(entry) = self {
            return read_entry(entry, hub, size);
        }
        let ReadModel { mut file, sha256 } = self.read(hub, will_read)?;
        if let ModelFile::Onnx(onnx) = file {
            let fixed = if feeding.is_served { onnx.with_served_inputs(size) } else { onnx.with_input_size(size) };
            file = ModelFile::Onnx(fixed.map_err(|error| error.about(self))?);
        }
        Ok(ReadModel { file, sha256 })
    }

    /// As `load_noting`, with the inputs as the file has them.
    pub fn read(&self, hub: &Hub, will_read: &dyn Fn(&Path)) -> Result<ReadModel> {
        let format = self.format().unwrap_or(Format::Onnx);
        format.check_runnable(self)?;
        let bytes = match self {
            Self::Catalog(entry) => return read_entry(entry, hub, None),
            Self::File(path) => read_model_bytes(path)?,
            Self::CheckedFile { path, sha256 } => {
                let bytes = read_model_bytes(path)?;
                self.check_sum(&bytes, sha256, "Correct `sha256`, or copy the file again")?;
                bytes
            }
            Self::Hub(file) => self.read_from_hub(file, hub)?,
            Self::Web(file) => read_model_bytes(&hub.web_files.get(file)?)?,
        };
        // An address need not end in a file's name, and the user cannot rename what it leads to.
        let is_unnamed_engine = matches!(self, Self::Web(_)) && Plan::starts(&bytes);
        if format == Format::Engine || is_unnamed_engine {
            let sha256 = Some(Checksum::of(&bytes));
            return Ok(ReadModel { file: ModelFile::Plan(Plan::parse(bytes)), sha256 });
        }
        let weights = RefCell::new(BTreeMap::new());
        let read_beside = |name: &str| {
            let file = self.read_weights(name, hub, will_read)?;
            weights.borrow_mut().insert(name.to_string(), file.clone());
            Ok(file)
        };
        let onnx = Onnx::parse(bytes.clone(), read_beside).map_err(|error| error.about(self))?;
        let sha256 = Checksum::of_parts(std::iter::once(bytes).chain(weights.into_inner().into_values()));
        Ok(ReadModel { file: ModelFile::Onnx(onnx), sha256: Some(sha256) })
    }

    /// The ONNX model just as it is, with any weights that it keeps in other files.
    pub fn fetch(&self, hub: &Hub) -> Result<Onnx> {
        match self.read(hub, &|_| {})?.file {
            ModelFile::Onnx(onnx) => Ok(onnx),
            ModelFile::Plan(_) => refuse!("{self} is a ready engine, and an ONNX file is needed here"),
        }
    }

    fn format(&self) -> Option<Format> {
        match self {
            Self::File(path) | Self::CheckedFile { path, .. } => Format::of(path),
            Self::Hub(file) => Format::of(Path::new(&file.file)),
            Self::Web(file) => file.format(),
            Self::Catalog(_) => Some(Format::Onnx),
        }
    }

    fn check_sum(&self, bytes: &[u8], expected: &Checksum, remedy: &str) -> Result<()> {
        let sum = Checksum::of(bytes);
        if sum != *expected {
            refuse!("{self}: its SHA-256 is {sum}, not {expected}. {remedy}");
        }
        Ok(())
    }

    /// The download is checked against the hub's own checksum. The user's is checked afterwards, so that a wrong one
    /// does not have the file downloaded again at every start.
    fn read_from_hub(&self, file: &HubFile, hub: &Hub) -> Result<Bytes> {
        let path = hub.get(&HubFile { sha256: None, ..file.clone() })?;
        let bytes = read_model_bytes(&path)?;
        if let Some(sha256) = &file.sha256 {
            let remedy = format!(
                "Correct `sha256`, or run `tasuki models update` if it is a later commit's. If {} is damaged, remove it",
                path.display()
            );
            self.check_sum(&bytes, sha256, &remedy)?;
        }
        Ok(bytes)
    }

    /// Reads the file of weights that an ONNX file names.
    fn read_weights(&self, name: &str, hub: &Hub, will_read: &dyn Fn(&Path)) -> Result<Bytes> {
        match self {
            Self::File(path) | Self::CheckedFile { path, .. } => {
                let beside = path.with_file_name(name);
                will_read(&beside);
                read_model_bytes(&beside)
            }
            Self::Hub(file) => {
                let folder = file.file.rsplit_once('/').map_or(String::new(), |(folder, _)| format!("{folder}/"));
                // Weights fit only the graph of their own commit.
                let revision = hub.commit_of(file)?.unwrap_or_else(|| file.revision.clone());
                read_model_bytes(&hub.get(&HubFile { file: folder + name, revision, sha256: None, ..file.clone() })?)
            }
            Self::Web(_) | Self::Catalog(_) => refuse!(
                "it keeps its weights in {name:?}, which `sha256` does not cover. Save the model as one file, or copy \
                 both to this machine"
            ),
        }
    }
}

fn read_entry(entry: &Entry, hub: &Hub, input_size: Option<[usize; 2]>) -> Result<ReadModel> {
    Ok(ReadModel { file: ModelFile::Onnx(entry.build(hub, input_size)?), sha256: entry.sha256().cloned() })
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
