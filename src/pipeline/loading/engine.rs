//! An engine that has been loaded, and has no thread of its own yet.

use std::sync::Arc;
use std::time::Instant;

use super::proof::Proof;
use super::settling::Settling;
use super::turns::{Trial, TrialTurns};
use crate::backend::{Engine, Input, MemoryKind, Outputs};
use crate::error::Result;
use crate::pipeline::facts::ModelFacts;
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::memory::{EngineMemory, heap_growth};
use crate::pipeline::spec::ModelSpec;
use crate::schedule::{Lane, Seconds, TrialTurn, percentile};
use crate::util::cpu_time;
use crate::vision::{Frame, RawTensor, Sampling, ScoreTable, Tensor};

/// An engine is measured over at least this many runs, and over more while there is time.
const MIN_RUNS: usize = 3;
const MAX_RUNS: usize = 15;
const TIME_FOR_RUNS: Seconds = 1.5;
/// What a slice is taken to cost until it has run.
pub const UNKNOWN_COST: Seconds = 0.5;

/// How a model is run. An engine is loaded for one of these, and cannot change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrangement {
    pub slices: usize,
    pub lane: Lane,
}

pub struct LoadedEngine {
    pub engine: Box<dyn Engine>,
    pub name: String,
    pub device: usize,
    pub arrangement: Arrangement,
    pub facts: ModelFacts,
    /// `None` for a model that takes only clients' tensors.
    pub interpretation: Option<Interpretation>,
    pub memory: EngineMemory,
    /// `None` unless it is on TensorRT.
    pub proof: Option<Proof>,
    /// What each slice cost when it last ran.
    pub expected: Vec<Seconds>,
}

impl LoadedEngine {
    /// Runs every slice as a camera's frame would have it run, with the tables thinned at the model's threshold.
    fn run_as_configured(&mut self, frame: &Frame, turns: &dyn TrialTurns) -> Result<Outputs> {
        let tables = |interpretation: &Interpretation| interpretation.score_tables(interpretation.decoder.threshold);
        self.run_with(frame, &self.interpretation.as_ref().map_or(Vec::new(), tables), turns)
    }

    /// Runs every slice on a frame, and leaves their costs in `expected`.
    pub fn run_with(&mut self, frame: &Frame, score_tables: &[ScoreTable], turns: &dyn TrialTurns) -> Result<Outputs> {
        match self.interpretation.as_ref().map(|interpretation| interpretation.preprocess.sampling(frame)) {
            Some(sampling) => self.run_on(Input::Picture { frame, sampling: &sampling, score_tables }, turns),
            None => self.run_on_zeros(turns),
        }
    }

    fn run_on_zeros(&mut self, turns: &dyn TrialTurns) -> Result<Outputs> {
        let zeros: Vec<RawTensor> = self.facts.signature.inputs.iter().map(RawTensor::zeros).collect();
        self.run_on(Input::Tensors(&zeros), turns)
    }

    pub(super) fn run_on(&mut self, input: Input, turns: &dyn TrialTurns) -> Result<Outputs> {
        let mut input = Some(input);
        let mut outputs = Outputs::none();
        for slice in 0..self.arrangement.slices {
            let trial = Trial {
                model: &self.name,
                turn: TrialTurn { device: self.device, lane: self.arrangement.lane, expected: self.expected[slice] },
                is_on_gpu: self.memory.is_on_gpu,
                is_first_run: self.memory.after_first_inference.is_none(),
            };
            self.expected[slice] = turns.take(&trial, &mut || {
                outputs = self.engine.submit(slice, input.take())?.wait()?;
                Ok(())
            })?;
        }
        self.memory.after_first_inference.get_or_insert(self.memory.ledger.now());
        Ok(outputs)
    }

    /// The outputs for a frame, with no row left out.
    pub fn outputs_for(&mut self, frame: &Frame, turns: &dyn TrialTurns) -> Result<Vec<Tensor>> {
        self.run_with(frame, &[], turns)?.read()
    }

    /// Does all that a camera's frame would cause, and drops the result.
    pub fn run_and_decode(&mut self, frame: &Frame, turns: &dyn TrialTurns) -> Result<()> {
        let outputs = self.run_as_configured(frame, turns)?.read()?;
        if let Some(interpretation) = &mut self.interpretation {
            interpretation.decode(&self.name, &outputs, &interpretation.preprocess.sampling(frame))?;
        }
        Ok(())
    }

    /// Learns by running the model what its file leaves open. `frames` gives pictures from its cameras.
    pub fn examine(
        &mut self,
        model: &ModelSpec,
        turns: &dyn TrialTurns,
        frames: &dyn Fn() -> Vec<Frame>,
    ) -> Result<()> {
        if self.interpretation.is_none() {
            return Ok(());
        }
        let mut facts = self.facts.clone();
        let mut run = |frame: &Frame, sampling: &Sampling| {
            self.run_on(Input::Picture { frame, sampling, score_tables: &[] }, turns)?.read()
        };
        match facts.examine(model, &mut run, frames) {
            // A model that only serves tensors can do without a decoder.
            Err(error) if error.is_refusal() && !model.needs_decoder() => {}
            examined => examined?,
        }
        if let Some(samples) = &facts.sample_outputs {
            let charge = self.memory.ledger.charge(MemoryKind::HostBuffers, samples.bytes());
            self.memory.kept_outputs = Some(Arc::new(charge));
        }
        self.interpretation = Interpretation::if_any(model, &facts)?;
        self.facts = facts;
        Ok(())
    }

    /// A first run is slow, so it is made here rather than for a camera. On the CPU, what the heap
    /// must grow by for it is the model's scratch memory.
    pub fn warm_up(&mut self, frame: &Frame, is_served: bool, turns: &dyn TrialTurns) -> Result<()> {
        if self.facts.is_simulated() {
            return Ok(());
        }
        let (outputs, growth) = heap_growth(|| self.run_as_configured(frame, turns));
        if !self.memory.is_on_gpu {
            self.memory.scratch = self.memory.scratch.max(growth);
        }
        drop(outputs?);
        // A GPU's graphs are captured in a second run, and the buffers for clients' tensors come with the first of those.
        match (self.memory.is_on_gpu, is_served) {
            (true, true) => drop(self.run_on_zeros(turns)?),
            (true, false) => drop(self.run_as_configured(frame, turns)?),
            (false, _) => {}
        }
        Ok(())
    }

    fn time_decoding(&self, outputs: Outputs, frame: &Frame) -> Result<Seconds> {
        let start = Instant::now();
        if let Some(Interpretation { decoder, preprocess, .. }) = &self.interpretation {
            decoder.read(&outputs.read()?, &preprocess.sampling(frame));
        }
        Ok(start.elapsed().as_secs_f64())
    }

    fn run_until_settled(&mut self, frame: &Frame, tables: &[ScoreTable], turns: &dyn TrialTurns) -> Result<()> {
        let mut settling = Settling::default();
        let start = Instant::now();
        loop {
            self.run_with(frame, tables, turns)?;
            if settling.is_over_after(self.expected.iter().sum(), start.elapsed().as_secs_f64()) {
                return Ok(());
            }
        }
    }

    /// The median cost of each slice, and of decoding a result.
    pub fn measure(&mut self, frame: &Frame, turns: &dyn TrialTurns) -> Result<Measured> {
        let first_outputs = self.outputs_for(frame, turns)?;
        let tables = self
            .interpretation
            .as_ref()
            .map_or(Vec::new(), |interpretation| interpretation.score_tables_after(&first_outputs));
        if self.memory.is_on_gpu {
            self.run_until_settled(frame, &tables, turns)?;
        }
        let mut runs = Vec::new();
        let mut decodings = Vec::new();
        let start = Instant::now();
        let cpu_time_at_start = cpu_time::of_this_process();
        while runs.len() < MIN_RUNS || runs.len() < MAX_RUNS && start.elapsed().as_secs_f64() < TIME_FOR_RUNS {
            let outputs = self.run_with(frame, &tables, turns)?;
            decodings.push(self.time_decoding(outputs, frame)?);
            runs.push(self.expected.clone());
        }
        let median = |slice: usize| percentile(&mut runs.iter().map(|run| run[slice]).collect::<Vec<_>>(), 0.5);
        Ok(Measured {
            slices: (0..self.arrangement.slices).filter_map(median).collect(),
            interpretation: percentile(&mut decodings, 0.5).unwrap_or(0.0),
            cpu_time: (cpu_time::of_this_process() - cpu_time_at_start).as_secs_f64() / runs.len() as f64,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Measured {
    pub slices: Vec<Seconds>,
    /// The time to decode a result, or 0 where that has not been measured.
    pub interpretation: Seconds,
    /// The CPU time of the whole process for one run and its decoding, or 0 where that has not been measured.
    pub cpu_time: Seconds,
}
