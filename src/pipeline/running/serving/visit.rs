//! One request of one client, from its arrival to its answer.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::board::{ClientBoard, ClientInterpreter};
use super::denial::{Denial, Reason};
use super::places::Place;
use crate::backend::{Outputs, Signature};
use crate::camera::Stamp;
use crate::error::Result;
use crate::pipeline::dispatch::{Host, Served};
use crate::pipeline::interpretation::{Interpretation, ModelFacts};
use crate::pipeline::interpreter::{Interpreter, JobOutputs, Numbering, PlaceTotals, Setup};
use crate::pipeline::item::{EngineOutput, FramePart, Framing, Item};
use crate::pipeline::loading::DeployedModel;
use crate::pipeline::messages::ResultMessage;
use crate::pipeline::running::shared::Shared;
use crate::pipeline::running::submitter::Configuration;
use crate::pipeline::spec::Serving;
use crate::util::spelling::nearest;
use crate::vision::{Frame, RawTensor, Resampler, Tensor, TensorInfo};

/// How long a request may wait for its turn, unless it says. Triton's clients wait as long.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// A model that has `serve`, as it was when it was looked up.
#[derive(Clone)]
pub struct ServedModel {
    shared: Arc<Shared>,
    model: Arc<DeployedModel>,
    limits: Serving,
    board: Arc<ClientBoard>,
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

    /// The error says why there is none.
    pub fn served_model(&self, name: &str) -> Result<ServedModel, String> {
        let models = self.served_models();
        if let Some(model) = models.iter().find(|model| model.name() == name) {
            return Ok(model.clone());
        }
        let is_unserved = self.shared.deployment().model_named(name).is_some();
        Err(match nearest(name, models.iter().map(ServedModel::name)) {
            _ if is_unserved => format!("the model {name:?} is not served. Give it a table [models.{name}.serve]"),
            Some(nearest) => format!("no model of that name is served. The nearest is {nearest:?}"),
            None => "no model is served. Give one a table [models.NAME.serve]".into(),
        })
    }
}

/// A picture as the model's inputs.
struct Prepared {
    tensors: Vec<RawTensor>,
    /// `None` for a model that is only a cost.
    framing: Option<Framing>,
    size: [i32; 2],
}

impl ServedModel {
    pub fn name(&self) -> &str {
        &self.model.spec.name
    }

    /// `None` for a model that is only a cost.
    pub fn facts(&self) -> Option<&ModelFacts> {
        self.model.facts.as_deref()
    }

    pub fn signature(&self) -> Option<&Signature> {
        self.facts().map(|facts| &facts.signature)
    }

    pub fn backend(&self) -> &'static str {
        self.model.engines[0].backend.name()
    }

    /// Why it would refuse any request now.
    pub fn hindrance(&self) -> Option<String> {
        match self.shared.submitter.model(self.model.id) {
            None => Some("it has been removed".into()),
            Some(snapshot) if !snapshot.is_enabled => Some("it has been paused by a command".into()),
            Some(snapshot) if snapshot.is_failing => snapshot.error,
            Some(_) => None,
        }
    }

    /// What its inputs take in their own types.
    pub fn input_bytes(&self) -> u64 {
        self.signature().iter().flat_map(|signature| &signature.inputs).map(|input| input.bytes() as u64).sum()
    }

    pub fn output_values(&self) -> u64 {
        self.signature().iter().flat_map(|signature| &signature.outputs).map(|output| output.elements() as u64).sum()
    }

    pub fn visit(self, host: Host) -> Visit {
        let place = Arc::new(Place::new(&self.board.places, host));
        Visit { model: self, host, place, is_concluded: false }
    }

    /// On the CPU, so that the picture itself never waits in the queue or reaches the device.
    fn prepare(&self, frame: &Frame) -> Result<Prepared> {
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

    fn interpret(&self, job: JobOutputs) -> Result<ResultMessage> {
        let mut cached = self.board.interpreter.lock();
        cached.take_if(|cached| !self.reads_pictures_with(cached.made_from.as_ref()));
        let cached = cached.get_or_insert_with(|| {
            let made_from = self.model.interpretation.clone();
            let own_copy = made_from.as_ref().map(|interpretation| Arc::new(interpretation.private_copy()));
            let setup = Setup::new(&self.model.spec, own_copy);
            let interpreter =
                Interpreter::new(self.shared.identity.clone(), setup, PlaceTotals::new(), Numbering::default());
            ClientInterpreter { interpreter, made_from }
        });
        cached.interpreter.interpret(job, Instant::now()).result.map_err(|dropped| dropped.cause)
    }

    fn reads_pictures_with(&self, interpretation: Option<&Arc<Interpretation>>) -> bool {
        self.model.interpretation.as_ref().map(Arc::as_ptr) == interpretation.map(Arc::as_ptr)
    }
}

/// One that is dropped without `conclude` counts as a client that has gone.
pub struct Visit {
    pub model: ServedModel,
    host: Host,
    place: Arc<Place>,
    is_concluded: bool,
}

impl Visit {
    /// To be called before that much more is held for this request.
    pub fn reserve(&self, bytes: u64) -> Result<(), Denial> {
        self.place.reserve(bytes, &self.model.limits)
    }

    /// For an answer that holds memory until it has left.
    pub fn place(&self) -> Arc<Place> {
        self.place.clone()
    }

    /// Does work that takes the CPU for more than a moment.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ServedModel) -> Result<T, Denial> + Send + 'static,
    ) -> Result<T, Denial> {
        let model = self.model.clone();
        let place = self.place();
        let turn = place.workers_turn.clone().lock_owned().await;
        let while_in_place = move || {
            let _held = (place, turn);
            work(&model)
        };
        self.model.shared.workers.run(while_in_place).await
    }

    /// Also returns how many requests ran before it.
    async fn run(&self, tensors: Vec<RawTensor>, deadline: Instant) -> Result<(Served<Configuration>, u64), Denial> {
        let submitter = &self.model.shared.submitter;
        let served =
            submitter.serve(self.model.model.id, self.host, vec![Item::Tensors(tensors.into())], deadline).await?;
        let number = self.model.board.count_run(submitter.now(), served.waited, served.device_time);
        Ok((served, number))
    }

    /// `tensors` are in the signature's order. `timeout` counts from `arrived`.
    pub async fn infer_tensors(
        &self,
        tensors: Vec<RawTensor>,
        arrived: Instant,
        timeout: Option<Duration>,
    ) -> Result<Outputs, Denial> {
        let (mut served, _) = self.run(tensors, arrived + timeout.unwrap_or(DEFAULT_TIMEOUT)).await?;
        Ok(served.outputs.pop().map_or_else(Outputs::none, |output| output.outputs))
    }

    /// `read` gives the picture. It is called again if a reload replaces the model meanwhile.
    pub async fn infer_picture(
        &mut self,
        read: impl Fn() -> Result<Frame, Denial> + Clone + Send + 'static,
    ) -> Result<ResultMessage, Denial> {
        let at = Instant::now();
        let time = SystemTime::now();
        self.reserve(self.model.input_bytes() + self.model.output_values() * size_of::<f32>() as u64)?;
        loop {
            if let Some(cause) = self.model.model.lack_of_decoder() {
                return Err(Reason::Invalid.because(format!("this model takes tensors only. As for pictures, {cause}")));
            }
            let read = read.clone();
            let Prepared { tensors, framing, size } = self.compute(move |model| Ok(model.prepare(&read()?)?)).await?;
            let (served, seq) = self.run(tensors, at + DEFAULT_TIMEOUT).await?;
            let model_that_ran = &served.configuration.model;
            if !self.model.reads_pictures_with(model_that_ran.interpretation.as_ref()) {
                self.model.model = model_that_ran.clone();
                continue;
            }
            let job = JobOutputs {
                camera: None,
                stamp: Stamp { number: 0, size, at, time, position: None },
                subject: None,
                threshold: served.threshold,
                device_time: served.device_time,
                items: served.outputs.into_iter().map(|output| EngineOutput { framing, ..output }).collect(),
            };
            let interpret =
                move |model: &ServedModel| model.interpret(job).map_err(|cause| Reason::Failed.because(cause));
            let mut result = self.compute(interpret).await?;
            result.seq = seq;
            return Ok(result);
        }
    }

    /// Counts how it ended.
    pub fn conclude<T>(mut self, outcome: Result<T, Denial>) -> Result<T, Denial> {
        self.is_concluded = true;
        match &outcome {
            Ok(_) => self.model.board.count_answer(),
            Err(denial) => self.count(denial),
        }
        outcome
    }

    fn count(&self, denial: &Denial) {
        // A flood must not reach the log, which is on flash.
        if self.model.board.count_denial(denial) {
            let name = self.model.name();
            let message = denial.message.trim_end_matches('.').replace(char::is_control, " ");
            tracing::warn!("model {name}: a request is refused: {message}. More of its kind are only counted");
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if !self.is_concluded {
            self.count(&Reason::Gone.because("its client left before the answer"));
        }
    }
}
