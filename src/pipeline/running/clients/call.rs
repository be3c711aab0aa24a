//! One request of one client, from its arrival to its answer.

use std::time::{Duration, Instant};

use super::denial::{Denial, Reason};
use super::model::{Prepared, ServedModel};
use super::slots::QueueSlot;
use crate::backend::Outputs;
use crate::camera::Stamp;
use crate::pipeline::dispatch::{Host, Served};
use crate::pipeline::interpreter::JobOutputs;
use crate::pipeline::item::{EngineOutput, Item};
use crate::pipeline::messages::ResultMessage;
use crate::pipeline::running::submitter::Configuration;
use crate::util::wall_clock;
use crate::vision::{Frame, RawTensor};

/// How long a request may wait for its turn, unless it says. Triton's clients wait as long.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// A call that is dropped without `conclude` counts as a client that has gone.
pub struct ClientCall {
    pub model: ServedModel,
    pub slot: QueueSlot,
    host: Host,
    is_concluded: bool,
}

impl ClientCall {
    pub(super) fn new(model: ServedModel, host: Host) -> Self {
        let slot = QueueSlot::new(&model.board.slots, host, model.limits.clone(), model.shared.workers.clone());
        Self { model, host, slot, is_concluded: false }
    }

    /// As `QueueSlot::compute`, for work on the model.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ServedModel) -> Result<T, Denial> + Send + 'static,
    ) -> Result<T, Denial> {
        let model = self.model.clone();
        self.slot.compute(move || work(&model)).await
    }

    /// Returns the outputs, and how many requests ran before this one.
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
        let time = wall_clock::now();
        self.slot.reserve(self.model.input_bytes() + self.model.output_bytes())?;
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
                stamp: Stamp { number: 0, size, at, time, position: None, is_in_doubt: false },
                thumbnail: None,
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

    /// Counts how the call ended.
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

impl Drop for ClientCall {
    fn drop(&mut self) {
        if !self.is_concluded {
            self.count(&Reason::Gone.because("its client left before the answer"));
        }
    }
}
