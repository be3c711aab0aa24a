//! A served model as its clients see it: what it takes, and how a picture goes in and comes out.

use std::sync::Arc;
use std::time::Instant;

use super::board::{ClientBoard, ClientInterpreter};
use super::call::ClientCall;
use crate::backend::Signature;
use crate::error::Result;
use crate::pipeline::dispatch::Host;
use crate::pipeline::facts::ModelFacts;
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::interpreter::{Interpreter, JobOutputs, Numbering, PlaceTotals, Setup};
use crate::pipeline::item::{FramePart, Framing};
use crate::pipeline::loading::DeployedModel;
use crate::pipeline::messages::ResultMessage;
use crate::pipeline::running::shared::Shared;
use crate::pipeline::spec::Serving;
use crate::util::spelling::hint;
use crate::vision::{CocoNumbering, Frame, RawTensor, Resampler, Tensor, TensorInfo};

/// A model that has `serve`, as it was when it was looked up.
#[derive(Clone)]
pub struct ServedModel {
    pub(super) shared: Arc<Shared>,
    pub(super) model: Arc<DeployedModel>,
    pub(super) limits: Serving,
    pub(super) board: Arc<ClientBoard>,
}

/// The handle through which other programs ask for an inference.
#[derive(Clone)]
pub struct ServedModels {
    shared: Arc<Shared>,
}

impl ServedModels {
    pub(in crate::pipeline::running) fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    /// Returns why the pipeline cannot do its job.
    pub fn health_error(&self) -> Option<String> {
        self.shared.health_error()
    }

    pub fn served_models(&self) -> Vec<ServedModel> {
        let roster = self.shared.roster();
        let served = |model: &Arc<DeployedModel>| {
            let limits = model.spec.serve.clone()?;
            let board = roster.models[&model.id].clients.clone();
            Some(ServedModel { shared: self.shared.clone(), model: model.clone(), limits, board })
        };
        roster.deployment.models.iter().filter_map(served).collect()
    }

    /// The error says why no model of that name is served.
    pub fn served_model(&self, name: &str) -> Result<ServedModel, String> {
        let models = self.served_models();
        if let Some(model) = models.iter().find(|model| model.name() == name) {
            return Ok(model.clone());
        }
        let is_unserved = self.shared.deployment().model_named(name).is_some();
        Err(if is_unserved {
            format!("the model {name:?} is not served. Give it a table [models.{name}.serve]")
        } else if models.is_empty() {
            "no model is served. Give one a table [models.NAME.serve]".into()
        } else {
            format!("no model of that name is served. {}", hint(name, models.iter().map(ServedModel::name)))
        })
    }
}

/// A picture as the model's inputs.
pub(super) struct Prepared {
    pub tensors: Vec<RawTensor>,
    /// A simulated model has no input to frame.
    pub framing: Option<Framing>,
    pub size: [i32; 2],
}

impl ServedModel {
    pub fn name(&self) -> &str {
        &self.model.spec.name
    }

    /// A simulated model has none, and takes any input.
    pub fn facts(&self) -> Option<&ModelFacts> {
        if self.model.is_simulated() { None } else { Some(&self.model.facts) }
    }

    /// How it numbers its classes, if they are COCO's.
    pub fn coco_numbering(&self) -> Option<CocoNumbering> {
        let (labels, _) = self.model.interpretation.as_ref()?.decoder.labels();
        labels.coco_numbering()
    }

    pub fn signature(&self) -> Option<&Signature> {
        self.facts().map(|facts| &facts.signature)
    }

    pub fn backend(&self) -> &'static str {
        self.model.engines[0].backend.name()
    }

    /// Returns why the model would refuse any request now.
    pub fn unavailable_reason(&self) -> Option<String> {
        match self.shared.submitter.model(self.model.id) {
            None => Some("it has been removed".into()),
            Some(snapshot) if !snapshot.is_enabled => Some("it has been paused by a command".into()),
            Some(snapshot) if snapshot.is_failing => snapshot.error,
            Some(_) => None,
        }
    }

    /// Returns the size of the model's inputs, in their own types.
    pub fn input_bytes(&self) -> u64 {
        self.signature().iter().flat_map(|signature| &signature.inputs).map(|input| input.bytes() as u64).sum()
    }

    pub fn output_values(&self) -> u64 {
        self.signature().iter().flat_map(|signature| &signature.outputs).map(|output| output.elements() as u64).sum()
    }

    pub fn output_bytes(&self) -> u64 {
        self.output_values() * size_of::<f32>() as u64
    }

    /// Returns how many bytes the requests that are under way may hold together.
    pub fn queue_limit(&self) -> u64 {
        self.limits.queue_limit
    }

    pub fn begin_call(self, host: Host) -> ClientCall {
        ClientCall::new(self, host)
    }

    /// This is done on the CPU, so that the picture itself never waits in the queue or reaches the device.
    pub(super) fn prepare(&self, frame: &Frame) -> Result<Prepared> {
        let (Some(interpretation), Some(signature)) = (&self.model.interpretation, self.signature()) else {
            return Ok(Prepared { tensors: Vec::new(), framing: None, size: frame.size() });
        };
        let (_, framing) = FramePart::Whole.cut_from(frame, &interpretation.preprocess);
        let sampling = framing.sampling;
        let picture = signature.picture()?;
        let filled = |input: &TensorInfo| {
            if input != picture {
                return Tensor::of_integers(input.clone(), sampling.tensor_size.map(i64::from).into()).into_raw();
            }
            let mut tensor = Tensor::empty(input.clone());
            Resampler::default().fill(&sampling, frame.bytes(), &mut tensor.values);
            tensor.into_raw()
        };
        let tensors = signature.inputs.iter().map(filled).collect::<Result<_>>()?;
        Ok(Prepared { tensors, framing: Some(framing), size: frame.size() })
    }

    pub(super) fn interpret(&self, job: JobOutputs) -> Result<ResultMessage> {
        let mut cached = self.board.interpreter.lock();
        cached.take_if(|cached| !self.reads_pictures_with(cached.made_from.as_ref()));
        let cached = cached.get_or_insert_with(|| {
            let made_from = self.model.interpretation.clone();

            let setup = Setup::new(&self.model.spec, made_from.clone());
            let interpreter =
                Interpreter::new(self.shared.identity.clone(), setup, PlaceTotals::new(), Numbering::default());
            ClientInterpreter { interpreter, made_from }
        });
        cached.interpreter.interpret(job, &|| None, Instant::now()).result.map_err(|dropped| dropped.cause)
    }

    pub(super) fn reads_pictures_with(&self, interpretation: Option<&Arc<Interpretation>>) -> bool {
        self.model.interpretation.as_ref().map(Arc::as_ptr) == interpretation.map(Arc::as_ptr)
    }
}
