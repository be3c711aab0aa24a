//! One model on one device. It does device work and nothing else.

use std::sync::Arc;

use crate::error::{Result, refuse};
use crate::model::SIZE_INPUT;
use crate::vision::{Frame, RawTensor, Sampling, ScoreTable, Tensor, TensorInfo};

#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
}

impl Signature {
    /// A simulated model has this signature. It ignores whatever input it is given.
    pub const EMPTY: &Self = &Self { inputs: Vec::new(), outputs: Vec::new() };

    /// The input that a frame goes into. The engine fills an input for the picture's size by itself.
    pub fn picture(&self) -> Result<&TensorInfo> {
        let others: Vec<&TensorInfo> = self.inputs.iter().filter(|input| input.name != SIZE_INPUT).collect();
        let [picture] = others[..] else {
            let names: Vec<_> = others.iter().map(|input| &input.name).collect();
            refuse!("the model has the inputs {names:?}, and only a picture can be supplied. Export it with one input");
        };
        Ok(picture)
    }

    /// Refuses tensors that are not exactly its inputs, in their order.
    pub fn check(&self, tensors: &[RawTensor]) -> Result<()> {
        let fits =
            |(tensor, input): (&RawTensor, &TensorInfo)| tensor.info == *input && tensor.bytes.len() == input.bytes();
        if tensors.len() != self.inputs.len() || !tensors.iter().zip(&self.inputs).all(fits) {
            refuse!("the tensors are not the inputs that the model has now. Ask for its metadata again");
        }
        Ok(())
    }
}

/// What a result starts from.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Picture {
        frame: &'a Frame,
        sampling: &'a Sampling,
        /// The outputs of which the engine may leave out the rows that do not matter.
        score_tables: &'a [ScoreTable],
    },
    /// One for each input, in the signature's order.
    Tensors(&'a [RawTensor]),
}

/// What came of building a model.
#[derive(Clone, Debug, Default)]
pub struct EngineBuild {
    /// It changes with the content of any of the plans.
    pub digest: String,
    pub is_int8: bool,
}

pub trait Engine: Send {
    fn signature(&self) -> &Signature;

    /// What it needs of a GPU's scratch block, which is allocated at its first run.
    fn scratch_bytes(&self) -> u64 {
        0
    }

    /// `None` unless tasuki has built it from an ONNX file.
    fn build(&self) -> Option<&EngineBuild> {
        None
    }

    /// Starts one slice. A result takes every slice in order, and the first comes with the input.
    /// A result may be given up after any slice.
    fn submit<'a>(&'a mut self, slice: usize, input: Option<Input<'a>>) -> Result<InFlight<'a>>;
}

type Finish<'a> = Box<dyn FnOnce() -> Result<Outputs> + 'a>;

/// Work that the device may still be doing. It borrows the engine and the input, so nothing can
/// touch their buffers until it has ended. Dropping it waits too.
#[must_use]
pub struct InFlight<'a>(Option<Finish<'a>>);

impl<'a> InFlight<'a> {
    /// `finish` must not return before the device has finished, even if it fails.
    pub fn new(finish: impl FnOnce() -> Result<Outputs> + 'a) -> Self {
        Self(Some(Box::new(finish)))
    }

    /// Returns when the device has finished the slice. Only the last slice has any outputs.
    pub fn wait(mut self) -> Result<Outputs> {
        self.0.take().map_or(Ok(Outputs::none()), |finish| finish())
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if let Some(finish) = self.0.take() {
            finish().ok();
        }
    }
}

/// A result's outputs, which no longer need the engine or a turn. Reading them may take CPU time,
/// so that is left to the thread that wants them.
pub struct Outputs {
    fetch: Box<dyn FnOnce() -> Result<Vec<Tensor>> + Send>,
    finisher: Option<Arc<dyn Finisher>>,
}

/// Makes a model's outputs of the tensors that come off the device, as by running an embedded NMS.
pub trait Finisher: Send + Sync {
    fn finish(&self, fetched: Vec<Tensor>) -> Result<Vec<Tensor>>;
}

/// A result at both of its stages.
pub struct StagedOutputs {
    /// What the device computed.
    pub fetched: Vec<Tensor>,
    pub finished: Vec<Tensor>,
}

impl Outputs {
    pub fn none() -> Self {
        Self::ready(Vec::new())
    }

    pub fn ready(tensors: Vec<Tensor>) -> Self {
        Self::deferred(|| Ok(tensors))
    }

    pub fn deferred(fetch: impl FnOnce() -> Result<Vec<Tensor>> + Send + 'static) -> Self {
        Self { fetch: Box::new(fetch), finisher: None }
    }

    pub fn finished_by(self, finisher: Arc<dyn Finisher>) -> Self {
        Self { finisher: Some(finisher), ..self }
    }

    pub fn read(self) -> Result<Vec<Tensor>> {
        let fetched = (self.fetch)()?;
        match self.finisher {
            Some(finisher) => finisher.finish(fetched),
            None => Ok(fetched),
        }
    }

    pub fn read_staged(self) -> Result<StagedOutputs> {
        let fetched = (self.fetch)()?;
        let finished = Self { finisher: self.finisher, ..Self::ready(fetched.clone()) }.read()?;
        Ok(StagedOutputs { fetched, finished })
    }
}
