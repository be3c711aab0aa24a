//! One loaded model: from a frame, through its slices, to findings.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::deadline::or_exit_after;
use super::memory::Holdings;
use super::settings::ModelSettings;
use crate::backend::{Engine, Ledger, Signature};
use crate::error::{Result, refuse};
use crate::model::Metadata;
use crate::schedule::{Seconds, percentile};
use crate::vision::{ClassChoice, Decoder, Findings, Frame, Hints, InputLayout, Place, Preprocess, Sampling, Tensor};

/// For a run on a GPU before the start: the first, in which libraries load, and any later one.
const PATIENCE: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(8)];
/// Runs that are measured before the start: at least, at most, and for how long in between.
const MEASURED_RUNS: (usize, usize, Seconds) = (3, 15, 1.5);

/// How pictures go into a network, and how its outputs are read.
pub struct Interpretation {
    pub decoder: Decoder,
    preprocess: Preprocess,
    /// These two have their labels turned into class ids.
    pub places: Vec<Place>,
    pub fed_classes: Vec<Option<Vec<usize>>>,
}

impl Interpretation {
    pub fn new(settings: &ModelSettings, metadata: Metadata, signature: &Signature) -> Result<Self> {
        let hints = Hints { labels: metadata.names.map(|names| names.iter().collect()), task: metadata.task };
        let decoder = Decoder::new(&settings.decode, &hints, InputLayout::of(&signature.input)?, &signature.outputs)?;
        if !decoder.finds_boxes() && (settings.tracking.is_some() || !settings.feeds.is_empty()) {
            refuse!(
                "the {} decoder gives no boxes, which `track`, zones, lines and another model's `on` need. Use a detector",
                decoder.kind.name()
            );
        }
        let ids = |classes: &Option<Vec<ClassChoice>>, user: &str| {
            classes.as_deref().map(|classes| decoder.class_ids(classes).map_err(|error| error.about(user))).transpose()
        };
        let places = settings.tracking.iter().flat_map(|tracking| &tracking.places).map(|place| {
            Ok(Place {
                name: place.name.clone(),
                shape: place.shape.clone(),
                class_ids: ids(&place.classes, &place.name)?,
            })
        });
        Ok(Self {
            places: places.collect::<Result<_>>()?,
            fed_classes: settings
                .feeds
                .iter()
                .map(|feed| ids(&feed.classes, "another model's `on_classes`"))
                .collect::<Result<_>>()?,
            preprocess: decoder.usual_preprocess().with(&settings.preprocess),
            decoder,
        })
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
    pub holdings: Holdings,
    name: String,
    pub is_on_gpu: bool,
    sampling: Option<Sampling>,
    device_time: Seconds,
}

impl Runner {
    pub fn new(
        engine: Box<dyn Engine>,
        slices: usize,
        settings: &ModelSettings,
        metadata: Metadata,
        ledger: Arc<Ledger>,
        is_on_gpu: bool,
    ) -> Result<Self> {
        let interpretation =
            engine.signature().map(|signature| Interpretation::new(settings, metadata, signature)).transpose()?;
        let holdings = Holdings {
            after_load: ledger.now(),
            after_first_inference: None,
            ledger,
            scratch: engine.scratch_bytes(),
            takes_turns: settings.engine.takes_turns,
        };
        let name = settings.task.name.clone();
        Ok(Self { engine, interpretation, slices, holdings, name, is_on_gpu, sampling: None, device_time: 0.0 })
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

    /// For before the start, when no watchdog runs yet.
    pub fn run_whole(&mut self, frame: &Frame) -> Result<Vec<Seconds>> {
        let patience = PATIENCE[usize::from(self.holdings.after_first_inference.is_some())];
        let _deadline = self.is_on_gpu.then(|| or_exit_after(patience, &self.name)).transpose()?;
        let costs = (0..self.slices).map(|slice| self.run(slice, (slice == 0).then_some(frame))).collect();
        self.holdings.after_first_inference.get_or_insert(self.holdings.ledger.now());
        costs
    }

    pub fn outputs_for(&mut self, frame: &Frame) -> Result<Vec<Tensor>> {
        self.run_whole(frame).map(|_| self.engine.outputs().to_vec())
    }

    /// A first run is slow, and is made here rather than in a turn. On the CPU, what the heap must
    /// grow by for it is the model's scratch memory.
    pub fn warm_up(&mut self, frame: &Frame) -> Result<()> {
        if self.interpretation.is_none() {
            return Ok(());
        }
        let (ran, growth) = super::memory::heap_growth(|| self.run_whole(frame));
        if !self.is_on_gpu {
            self.holdings.scratch = growth;
        }
        ran.map(drop)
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
