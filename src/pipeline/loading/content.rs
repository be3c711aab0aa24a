//! What a model is made of: its file, and the ways in which that can be cut.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::backend::Program;
use crate::error::{Error, Result, refuse};
use crate::model::{Checksum, Hub, ModelFile, ModelSource, ReadModel, Sliced, Slicer};
use crate::pipeline::spec::ModelSpec;
use crate::schedule::{Cuts, MAX_SLICES, Seconds};
use crate::util::file_stamp::FileStamp;

/// What is kept of a model's file while it runs. The file itself would double its memory.
#[derive(Clone, Debug)]
pub struct Fingerprint {
    pub digest: String,
    pub sha256: Option<Checksum>,
    /// There is one for each of its local files. A download never changes under its name.
    stamps: Vec<(PathBuf, Option<FileStamp>)>,
}

impl Fingerprint {
    /// False if only reading the model can tell whether it has changed.
    pub fn is_surely_current(&self) -> bool {
        self.stamps.iter().all(|(path, stamp)| FileStamp::of(path) == *stamp)
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.stamps.iter().map(|(path, _)| path.clone())
    }
}

/// For 1, 2, 3 … slices, each slice's share of the cost. Empty for a model that cannot be cut.
pub type Shares = Arc<Vec<Vec<f64>>>;

pub enum Content {
    File(Box<FileContent>),
    Cost(Seconds),
}

pub struct FileContent {
    model: ModelSpec,
    pub fingerprint: Fingerprint,
    /// For a model that is running, it is read only if it has to be loaded again.
    file: OnceLock<Result<ModelFile>>,
    slicer: OnceLock<Result<Slicer>>,
    pub shares: OnceLock<Shares>,
}

impl FileContent {
    pub fn read(model: &ModelSpec, source: &ModelSource, hub: &Hub) -> Result<Self> {
        let stamps = RefCell::new(Vec::new());
        let note = |path: &Path| stamps.borrow_mut().push((path.into(), FileStamp::of(path)));
        if let Some(path) = source.path() {
            note(path);
        }
        let ReadModel { file, sha256 } = source.load_noting(hub, model.engine.feeding(), &note)?;
        let fingerprint = Fingerprint { digest: file.digest().into(), sha256, stamps: stamps.into_inner() };
        Ok(Self { file: Ok(file).into(), ..Self::unread(model, fingerprint, None) })
    }

    pub fn unread(model: &ModelSpec, fingerprint: Fingerprint, shares: Option<Shares>) -> Self {
        let shares = shares.map_or_else(OnceLock::new, OnceLock::from);
        Self { model: model.clone(), fingerprint, file: OnceLock::new(), slicer: OnceLock::new(), shares }
    }

    pub fn file(&self, hub: &Hub) -> Result<&ModelFile> {
        let read_again = || {
            let Some(source) = &self.model.engine.source else { refuse!("it has no file") };
            let file = source.load(hub, self.model.engine.feeding())?;
            if file.digest() != self.fingerprint.digest {
                refuse!("{source} has changed since it was loaded. Send SIGHUP to use the new one");
            }
            Ok(file)
        };
        self.file.get_or_init(read_again).as_ref().map_err(Error::clone)
    }

    /// `None` if it cannot be cut, which is logged once.
    fn slicer(&self, tools: CuttingTools) -> Option<&Slicer> {
        let make = || {
            let ModelFile::Onnx(onnx) = self.file(tools.hub)? else {
                refuse!(
                    "it is a ready engine. Name its .onnx file instead, or put a short model beside it on lane = \"express\""
                )
            };
            Slicer::new(onnx, MAX_SLICES, tools.needs_batch_axis)
        };
        let warn = |error: &Error| tracing::warn!("model {} cannot be cut, and runs whole: {error}", self.model.name);
        self.slicer.get_or_init(|| make().inspect_err(warn)).as_ref().ok()
    }
}

#[derive(Clone, Copy)]
pub struct CuttingTools<'a> {
    pub hub: &'a Hub,
    pub needs_batch_axis: bool,
}

impl Content {
    pub fn as_file(&self) -> Option<&FileContent> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    /// `None` for a simulated model, which can be cut anywhere.
    pub fn shares(&self, tools: CuttingTools) -> Option<Shares> {
        let content = self.as_file()?;
        let find = || Arc::new(content.slicer(tools).map_or(Vec::new(), |slicer| slicer.shares().collect()));
        Some(content.shares.get_or_init(find).clone())
    }

    pub fn can_be_cut(&self, tools: CuttingTools) -> bool {
        self.shares(tools).is_none_or(|shares| !shares.is_empty())
    }

    pub fn program(&self, slices: usize, tools: CuttingTools) -> Result<Program> {
        let content = match self {
            Self::Cost(cost) => return Ok(Program::Costs(simulated_costs(*cost, slices))),
            Self::File(content) => content,
        };
        Ok(match content.file(tools.hub)? {
            ModelFile::Plan(plan) => Program::Plan(plan.clone()),
            ModelFile::Onnx(onnx) if slices == 1 => Program::Onnx(Sliced::whole(onnx)),
            ModelFile::Onnx(_) => match content.slicer(tools) {
                Some(slicer) => Program::Onnx(slicer.cut(slices)?),
                None => refuse!("it cannot be cut into {slices} slices. Set slices = 1"),
            },
        })
    }
}

pub fn simulated_costs(uncut: Seconds, slices: usize) -> Vec<Seconds> {
    Cuts::even(uncut).costs(slices).unwrap_or(&[uncut]).to_vec()
}

/// The ways to cut a model that costs `uncut` whole and now runs as `measured`. Without `shares`,
/// it is taken that it can be cut anywhere.
pub fn cuts_of(model: &ModelSpec, shares: Option<&Shares>, uncut: Seconds, measured: &[Seconds]) -> Cuts {
    let mut cuts = shares.map_or_else(|| Cuts::even(uncut), |shares| Cuts::from_shares(uncut, shares.iter().cloned()));
    cuts.correct(measured);
    cuts.is_fixed = model.engine.slices.is_some() || model.engine.express;
    cuts
}
