//! From a network's outputs to boxes, classes, text or an embedding.
//!
//! `family` describes each known layout as data. `reading` finds those that a model's shapes allow, and `choice`
//! picks one by the values, with the rules in `plausible`. One reader, `candidates`, then serves every detector.

mod candidates;
mod choice;
mod coverage;
mod description;
mod detections;
mod family;
mod grids;
mod layout;
mod mask;
mod naming;
mod outline;
mod plausible;
mod reading;
#[allow(unsafe_code)]
mod scan;
mod scores;
mod settings;
mod suppress;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod vectors;
mod verdict;

use std::sync::Arc;

pub use description::{Activation, Background, Field, OutputColumns, OutputSettings, Units};
pub use family::DecoderKind;
pub use settings::{Anchors, ClassChoice, DecodeSettings, Head, Hints};

use super::findings::{Findings, RawOutput};
use super::{InputLayout, Labels, Preprocess, PreprocessSettings, Sampling, ScoreTable, Tensor, TensorInfo};
use crate::error::{Result, refuse};
use choice::{Choice, Sample};
use detections::Limits;
use naming::Naming;
use reading::{Method, Model, Support};

/// So many results are checked at the start, and so many of the first in which something is found.
const CHECKED_AT_FIRST: u64 = 8;
/// After those, one result in so many is checked.
const CHECKED_ONE_IN: u64 = 64;

#[derive(Clone, Debug)]
pub struct Decoder {
    choice: Choice,
    pub threshold: f32,
    iou: f32,
    /// What others have built on, and what a later choice of reading therefore must not change.
    promised: Option<Promise>,
    results: u64,
    results_with_findings: u64,
    last_failed: bool,
}

#[derive(Clone, Debug)]
struct Promise {
    settings: PreprocessSettings,
    preprocess: Preprocess,
    naming: Naming,
    finds_boxes: bool,
}

impl Decoder {
    /// Goes by shapes, names and metadata. `study` and `decode` go on by values.
    pub fn new(settings: &DecodeSettings, hints: &Hints, input: InputLayout, outputs: &[TensorInfo]) -> Result<Self> {
        let model = Model { settings: settings.clone(), hints: hints.clone(), input, outputs: outputs.to_vec() };
        let mut decoder = Self {
            choice: Choice::new(model)?,
            threshold: 0.0,
            iou: settings.iou.unwrap_or(0.45),
            promised: None,
            results: 0,
            results_with_findings: 0,
            last_failed: false,
        };
        decoder.threshold = settings.threshold.unwrap_or(decoder.usual_threshold());
        Ok(decoder)
    }

    /// Weighs the outputs for a test picture, which can change the decoder, its labels and its usual input.
    pub fn study(&mut self, outputs: &[Tensor]) -> Result<()> {
        self.choice.weigh(Sample { outputs, picture: None })?;
        self.threshold = self.choice.model.settings.threshold.unwrap_or(self.usual_threshold());
        Ok(())
    }

    /// The values have left one way to read the outputs.
    pub fn is_settled(&self) -> bool {
        self.choice.is_settled
    }

    /// Without values, it cannot be said which decoder fits, or whether one does.
    pub fn depends_on_values(&self) -> bool {
        self.choice.depends_on_values()
    }

    /// Each is a warning for the user, and is given once.
    pub fn take_doubts(&mut self) -> Vec<String> {
        self.choice.take_doubts()
    }

    /// A value of `decoder`, or "custom".
    pub fn name(&self) -> &'static str {
        self.choice.current().family.name
    }

    /// The decoders among which values have yet to choose, the one in use first.
    pub fn open_names(&self) -> Vec<&'static str> {
        self.choice.open_names()
    }

    /// Why it is this decoder, in a few words.
    pub fn reason(&self) -> String {
        let Model { hints, .. } = &self.choice.model;
        let reading = self.choice.current();
        let has_metadata = hints.task.is_some() && reading.family.ultralytics.is_some() || hints.alphabet.is_some();
        let evidence = match reading.support {
            _ if self.choice.model.is_stated() => "the configuration",
            Support::Names if has_metadata => "the file's metadata and the outputs' shapes",
            Support::Names if reading.layout().is_some() => "the outputs' names and shapes",
            _ => "the outputs' shapes",
        };
        if self.is_settled() { format!("{evidence}, and their values agree") } else { evidence.into() }
    }

    /// The value of `columns` that describes the same layout.
    pub fn columns(&self) -> Option<&str> {
        self.choice.current().layout()?.description.as_deref()
    }

    pub fn usual_threshold(&self) -> f32 {
        if matches!(self.choice.current().method, Method::Classes(_) | Method::Text(_)) { 0.0 } else { 0.25 }
    }

    pub fn finds_boxes(&self) -> bool {
        self.choice.current().layout().is_some()
    }

    /// The number of points that each detection has.
    pub fn keypoint_count(&self) -> usize {
        self.choice.current().layout().and_then(|layout| layout.parts[0].keypoints).map_or(0, |it| it.points)
    }

    /// The network sorts its boxes by score, so the least difference can reorder them all.
    pub fn ranks_its_outputs(&self) -> bool {
        self.choice.current().layout().is_some_and(|layout| !layout.conventions.nms && layout.classes.is_none())
    }

    fn naming(&self) -> &Naming {
        self.choice.current().naming.as_ref().expect("a reading whose labels do not fit is never put in use")
    }

    /// The labels, and where they come from in a few words.
    pub fn labels(&self) -> (&Labels, &'static str) {
        (&self.naming().labels, self.naming().origin)
    }

    /// Sorted.
    pub fn class_ids(&self, choices: &[ClassChoice]) -> Result<Vec<usize>> {
        let naming = self.naming();
        let ids = naming.class_ids(choices)?;
        match ids.iter().find(|id| !naming.is_wanted(**id)) {
            Some(id) => refuse!("the model's own `classes` leave out {:?}. Add it there", naming.labels.name(*id)),
            None => Ok(ids),
        }
    }

    /// The labels that `classes` lets through, if it is set.
    pub fn wanted_labels(&self) -> Vec<Arc<str>> {
        self.naming().wanted.iter().flatten().map(|id| self.naming().labels.name(*id)).collect()
    }

    /// What networks of this kind are usually trained on.
    pub fn usual_preprocess(&self) -> Preprocess {
        self.choice.current().usual_input.clone()
    }

    /// The preprocessing to use from now on. If later values show a family that needs another, that is an error.
    pub fn fix_preprocess(&mut self, settings: &PreprocessSettings) -> Preprocess {
        let preprocess = self.usual_preprocess().with(settings);
        self.promised = Some(Promise {
            settings: settings.clone(),
            preprocess: preprocess.clone(),
            naming: self.naming().clone(),
            finds_boxes: self.finds_boxes(),
        });
        preprocess
    }

    /// No row that falls short of the threshold could still change how the outputs are read. An
    /// empty scene settles nothing, but where shapes and names leave no choice, it need not.
    pub fn takes_thinned_tables(&self) -> bool {
        self.is_settled() || self.choice.has_seen_values && !self.depends_on_values()
    }

    /// The outputs of which only the rows that reach `threshold` need to be handed to `decode`.
    pub fn score_tables(&self, threshold: f32) -> Vec<ScoreTable> {
        let table = self.choice.current().layout().filter(|_| self.takes_thinned_tables()).and_then(|layout| {
            let scores = layout.parts[0].scores;
            let rows = self.choice.model.outputs[scores.output].elements() / scores.width;
            candidates::score_table(layout, rows, threshold)
        });
        table.into_iter().collect()
    }

    /// Fails if the values cannot be what this decoder takes them for.
    pub fn decode(&mut self, outputs: &[Tensor], sampling: &Sampling) -> Result<Findings> {
        let is_due = !self.is_settled()
            || self.last_failed
            || self.results < CHECKED_AT_FIRST
            || self.results.is_multiple_of(CHECKED_ONE_IN)
            || !self.finds_boxes();
        self.results += 1;
        if is_due {
            self.check(outputs, sampling)?;
        }
        let findings = self.read(outputs, sampling);
        if !findings.is_empty() {
            self.results_with_findings += 1;
            let is_odd = findings.detections().iter().any(|found| !scores::is_probability(found.class.score));
            if !is_due && (is_odd || self.results_with_findings <= CHECKED_AT_FIRST) {
                self.check(outputs, sampling)?;
            }
        }
        Ok(findings)
    }

    fn check(&mut self, outputs: &[Tensor], sampling: &Sampling) -> Result<()> {
        let sample = Sample { outputs, picture: Some(sampling.content()) };
        let outcome = self.choice.weigh(sample).and_then(|()| self.keeps_its_promise());
        self.last_failed = outcome.is_err();
        outcome
    }

    fn keeps_its_promise(&self) -> Result<()> {
        let Some(promise) = &self.promised else { return Ok(()) };
        let is_misfed = self.usual_preprocess().with(&promise.settings) != promise.preprocess;
        if is_misfed || promise.finds_boxes != self.finds_boxes() || promise.naming != *self.naming() {
            let name = self.name();
            refuse!(
                "only now do the values show that this model is for the {name} decoder, whose input or labels differ from those in use. Set decoder = {name:?}"
            );
        }
        Ok(())
    }

    /// Reads the outputs as they are, with no check.
    pub fn read(&self, outputs: &[Tensor], sampling: &Sampling) -> Findings {
        let first = outputs.first().map_or(&[][..], |output| &output.values);
        match &self.choice.current().method {
            Method::Boxes(layout) => {
                let limits = Limits { threshold: self.threshold, iou: self.iou };
                Findings::Detections(detections::read(layout, self.naming(), limits, outputs, sampling))
            }
            Method::Classes(classifier) => Findings::Classes(classifier.best(first, self.naming(), self.threshold)),
            Method::Embedding => Findings::Embedding(vectors::unit_vector(first)),
            Method::Text(recogniser) => recogniser.read(outputs, self.threshold),
            Method::Raw => {
                let raw = |tensor: &Tensor| RawOutput {
                    name: tensor.info.name.clone(),
                    shape: tensor.info.shape.clone(),
                    values: tensor.values.clone(),
                };
                Findings::Outputs(outputs.iter().map(raw).collect())
            }
        }
    }
}
