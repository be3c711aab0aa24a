//! One loaded model: from a frame, through its slices, to findings.

use std::time::Instant;

use super::settings::ModelSettings;
use crate::backend::{Engine, Signature};
use crate::error::Result;
use crate::model::Metadata;
use crate::schedule::{Seconds, percentile};
use crate::vision::{Decoder, Findings, Frame, Hints, InputLayout, Preprocess, Sampling};

/// Runs that are measured before the start: at least, at most, and for how long in between.
const MEASURED_RUNS: (usize, usize, Seconds) = (3, 15, 1.5);

/// How pictures go into a network, and how its outputs are read.
pub struct Interpretation {
    pub decoder: Decoder,
    preprocess: Preprocess,
}

impl Interpretation {
    pub fn new(settings: &ModelSettings, metadata: Metadata, signature: &Signature) -> Result<Self> {
        let hints = Hints { labels: metadata.names.map(|names| names.iter().collect()), task: metadata.task };
        let decoder = Decoder::new(&settings.decode, &hints, InputLayout::of(&signature.input)?, &signature.outputs)?;
        Ok(Self { preprocess: decoder.usual_preprocess().with(&settings.preprocess), decoder })
    }
}

pub struct Inference {
    pub findings: Findings,
    /// The sum of its turns.
    pub device_time: Seconds,
}

pub struct Runner {
    engine: Box<dyn Engine>,
    /// `None` for a model that is only a cost.
    pub interpretation: Option<Interpretation>,
    pub slices: usize,
    sampling: Option<Sampling>,
    device_time: Seconds,
}

impl Runner {
    pub fn new(engine: Box<dyn Engine>, slices: usize, settings: &ModelSettings, metadata: Metadata) -> Result<Self> {
        let interpretation =
            engine.signature().map(|signature| Interpretation::new(settings, metadata, signature)).transpose()?;
        Ok(Self { engine, interpretation, slices, sampling: None, device_time: 0.0 })
    }

    /// One turn; the first slice's comes with the frame. Returns what it cost.
    pub fn run(&mut self, slice: usize, frame: Option<&Frame>) -> Result<Seconds> {
        let start = Instant::now();
        if let Some(frame) = frame {
            self.device_time = 0.0;
            self.sampling =
                self.interpretation.as_ref().map(|interpretation| interpretation.preprocess.sampling(frame));
            self.sampling.as_ref().map_or(Ok(()), |sampling| self.engine.stage(frame, sampling))?;
        }
        self.engine.run(slice)?;
        let cost = start.elapsed().as_secs_f64();
        self.device_time += cost;
        Ok(cost)
    }

    /// After the last slice. Needs no turn.
    pub fn finish(&mut self) -> Inference {
        let findings = match (&self.interpretation, &self.sampling) {
            (Some(interpretation), Some(sampling)) => interpretation.decoder.decode(self.engine.outputs(), sampling),
            _ => Findings::Detections(Vec::new()),
        };
        Inference { findings, device_time: self.device_time }
    }

    pub fn run_whole(&mut self, frame: &Frame) -> Result<Vec<Seconds>> {
        (0..self.slices).map(|slice| self.run(slice, (slice == 0).then_some(frame))).collect()
    }

    /// Each slice's median cost, with the device to itself.
    pub fn measure(&mut self, frame: &Frame) -> Result<Vec<Seconds>> {
        let (fewest, most, budget) = MEASURED_RUNS;
        self.run_whole(frame)?;
        let (mut runs, start) = (Vec::new(), Instant::now());
        while runs.len() < fewest || runs.len() < most && start.elapsed().as_secs_f64() < budget {
            runs.push(self.run_whole(frame)?);
        }
        let median = |slice: usize| percentile(&mut runs.iter().map(|run| run[slice]).collect::<Vec<_>>(), 0.5);
        Ok((0..self.slices).filter_map(median).collect())
    }
}
