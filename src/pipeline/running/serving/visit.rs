//! One request of one client, from its arrival to its answer.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::board::ClientBoard;
use super::denial::{Denial, Reason};
use super::places::Place;
use crate::backend::{Outputs, Signature};
use crate::camera::Stamp;
use crate::error::Result;
use crate::pipeline::dispatch::{Host, Served};
use crate::pipeline::interpretation::ModelFacts;
use crate::pipeline::loading::DeployedModel;
use crate::pipeline::messages::{Inference, Origin, ResultMessage};
use crate::pipeline::running::observer::StatusReader;
use crate::pipeline::running::submitter::Configuration;
use crate::pipeline::spec::Serving;
use crate::util::spelling::nearest;
use crate::vision::{Findings, Frame, RawTensor, Resampler, Sampling, Tensor, TensorInfo};

/// How long a request may wait for its turn, unless it says. Triton's clients wait as long.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// A model that has `serve`, as it was when it was looked up.
#[derive(Clone)]
pub struct ServedModel {
    observer: StatusReader,
    model: Arc<DeployedModel>,
    limits: Serving,
    board: Arc<ClientBoard>,
}

#[derive(Clone)]
pub struct ServedModels(pub(in crate::pipeline::running) StatusReader);

impl ServedModels {
    pub fn health_error(&self) -> Option<String> {
        self.0.health_error()
    }

    pub fn served_models(&self) -> Vec<ServedModel> {
        let roster = self.0.around.roster.get();
        let served = |model: &Arc<DeployedModel>| {
            let (limits, board) = (model.spec.serve.clone()?, roster.models[&model.id].clients.clone());
            Some(ServedModel { observer: self.0.clone(), model: model.clone(), limits, board })
        };
        roster.deployment.models.iter().filter_map(served).collect()
    }

    /// The error says why there is none.
    pub fn served_model(&self, name: &str) -> Result<ServedModel, String> {
        let models = self.served_models();
        if let Some(model) = models.iter().find(|model| model.name() == name) {
            return Ok(model.clone());
        }
        let is_unserved = self.0.model_names().iter().any(|known| known == name);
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
    sampling: Option<Sampling>,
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
        match self.observer.around.submitter.read(|dispatcher| dispatcher.model(self.model.id)) {
            None => Some("it has been removed".into()),
            Some(reading) if !reading.is_enabled => Some("it has been paused by a command".into()),
            Some(reading) => reading.error.filter(|_| reading.is_failing),
        }
    }

    /// What its inputs take in their own types.
    pub fn input_bytes(&self) -> u64 {
        self.signature().iter().flat_map(|it| &it.inputs).map(|input| input.bytes() as u64).sum()
    }

    pub fn output_values(&self) -> u64 {
        self.signature().iter().flat_map(|it| &it.outputs).map(|output| output.elements() as u64).sum()
    }

    pub fn visit(self, host: Host) -> Visit {
        let place = Arc::new(Place::new(&self.board.places, host));
        Visit { model: self, host, place, is_concluded: false }
    }

    /// On the CPU, so that the picture itself never waits in the queue or reaches the device.
    fn prepare(&self, frame: &Frame) -> Result<Prepared> {
        let (Some(interpretation), Some(signature)) = (&self.model.interpretation, self.signature()) else {
            return Ok(Prepared { tensors: Vec::new(), sampling: None, size: frame.size() });
        };
        let (sampling, picture) = (interpretation.preprocess.sampling(frame), signature.picture()?);
        let filled = |input: &TensorInfo| {
            if input != picture {
                return Tensor::of_integers(input.clone(), sampling.tensor_size.map(i64::from).into()).into_raw();
            }
            let mut tensor = Tensor::empty(input.clone());
            Resampler::default().fill(&sampling, frame.bytes(), &mut tensor.values);
            tensor.into_raw()
        };
        let tensors = signature.inputs.iter().map(filled).collect::<Result<_>>()?;
        Ok(Prepared { tensors, sampling: Some(sampling), size: frame.size() })
    }

    fn decode(&self, outputs: Outputs, sampling: Option<Sampling>) -> Result<Findings> {
        let (Some(original), Some(sampling)) = (&self.model.interpretation, sampling) else {
            return Ok(Findings::Detections(Vec::new()));
        };
        let outputs = outputs.read()?;
        let reading = self.observer.around.submitter.read(|dispatcher| dispatcher.model(self.model.id));
        let mut decoding = self.board.decoding.lock();
        decoding.take_if(|(copied, _)| !Arc::ptr_eq(copied, original));
        let (_, own) = decoding.get_or_insert_with(|| (original.clone(), original.private_copy()));
        own.decoder.threshold = reading.and_then(|reading| reading.threshold).unwrap_or(own.decoder.threshold);
        own.decode(self.name(), &outputs, &sampling)
    }

    fn reads_pictures_as(&self, other: &DeployedModel) -> bool {
        self.model.interpretation.as_ref().map(Arc::as_ptr) == other.interpretation.as_ref().map(Arc::as_ptr)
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
        let (model, place) = (self.model.clone(), self.place());
        let turn = place.workers_turn.clone().lock_owned().await;
        let while_in_place = move || {
            let _held = (place, turn);
            work(&model)
        };
        self.model.observer.workers.run(while_in_place).await
    }

    /// Also returns how many requests ran before it.
    async fn run(&self, tensors: Vec<RawTensor>, deadline: Instant) -> Result<(Served<Configuration>, u64), Denial> {
        let submitter = &self.model.observer.around.submitter;
        let served = submitter.serve(self.model.model.id, self.host, tensors, deadline).await?;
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
        let (served, _) = self.run(tensors, arrived + timeout.unwrap_or(DEFAULT_TIMEOUT)).await?;
        served.outputs.map_err(|cause| Reason::Failed.because(cause))
    }

    /// `read` gives the picture. It is called again if a reload replaces the model meanwhile.
    pub async fn infer_picture(
        &mut self,
        read: impl Fn() -> Result<Frame, Denial> + Clone + Send + 'static,
    ) -> Result<ResultMessage, Denial> {
        let (at, time) = (Instant::now(), SystemTime::now());
        self.reserve(self.model.input_bytes() + self.model.output_values() * size_of::<f32>() as u64)?;
        loop {
            if let Some(cause) = self.model.model.lack_of_decoder() {
                return Err(Reason::Invalid.because(format!("this model takes tensors only. As for pictures, {cause}")));
            }
            let read = read.clone();
            let Prepared { tensors, sampling, size } = self.compute(move |model| Ok(model.prepare(&read()?)?)).await?;
            let (Served { outputs, configuration, device_time, .. }, seq) =
                self.run(tensors, at + DEFAULT_TIMEOUT).await?;
            match configuration.model(self.model.model.id) {
                Some(ran) if !self.model.reads_pictures_as(ran) => self.model.model = ran.clone(),
                _ => {
                    let outputs = outputs.map_err(|cause| Reason::Failed.because(cause))?;
                    let decode = move |model: &ServedModel| {
                        model.decode(outputs, sampling).map_err(|cause| Reason::Failed.because(cause))
                    };
                    let inference = Inference { findings: self.compute(decode).await?, device_time };
                    let origin = Origin { model: self.model.name(), camera: None, seq };
                    let stamp = Stamp { number: 0, size, at, time, position: None };
                    return Ok(ResultMessage::new(self.model.observer.identity(), origin, stamp, inference));
                }
            }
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
            let (name, message) = (self.model.name(), denial.message.trim_end_matches('.'));
            let message = message.replace(char::is_control, " ");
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
