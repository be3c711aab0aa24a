//! From a network's outputs to boxes, classes, text or an embedding.
//!
//! `families` describes each known layout as data. `variants` finds those that a model's shapes allow, and `selection`
//! chooses one of them, once, by the rules in `plausible`. One reader, `candidates`, then serves every detector.

mod activation;
mod assessment;
mod candidates;
mod cells;
mod coverage;
mod description;
mod detections;
mod detectnet;
mod families;
mod family;
mod grid;
mod grid_families;
mod grids;
mod layout;
mod levels;
mod mask;
mod naming;
mod outline;
mod plausible;
#[allow(unsafe_code)]
mod scan;
mod scores;
mod selection;
mod settings;
mod support;
mod suppress;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod usual_input;
mod variants;
mod vectors;

use std::sync::Arc;

pub use description::{Activation, Background, Field, OutputColumns, OutputSettings, Units};
pub(super) use detections::MAX_DETECTIONS;
pub use family::DecoderKind;
pub use grid::{AnchorOrder, Coding, GridSettings, KeypointCoding};
pub(super) use outline::Bitmap;
pub use settings::{Anchors, ClassChoice, CocoTest, DecodeSettings, Head, Hints};

use super::findings::{Findings, RawOutput};
use super::{InputLayout, Labels, Preprocess, PreprocessSettings, Sampling, ScoreTable, Tensor, TensorInfo};
use crate::error::{Error, Result, refuse};
use assessment::Misfit;
use naming::Naming;
use selection::{Doubt, Selection, Specimen};
use support::Support;
use variants::{Method, ModelDescription, Variant};

const DEFAULT_BOX_THRESHOLD: f32 = 0.25;
/// This many results are searched for unlikely values at the start, and as many of the first that find something.
const FIRST_REVIEWS: u64 = 8;
/// After those, one result in this many is searched.
const REVIEW_INTERVAL: u64 = 64;

/// Reads a model's outputs. It is open until values have chosen one way to read them, and never changes after that.
#[derive(Clone, Debug)]
pub struct Decoder {
    selection: Selection,
    pub threshold: f32,
    /// `None` is what the file states, or else the family's own.
    iou: Option<f32>,
    commitment: Option<Commitment>,
    results: u64,
    results_with_findings: u64,
}

/// What cameras, zones and cascades have been set up for, so that a later choice must not change it.
#[derive(Clone, Debug)]
struct Commitment {
    settings: PreprocessSettings,
    preprocess: Preprocess,
    naming: Naming,
    finds_boxes: bool,
}

impl Commitment {
    fn check(&self, variant: &Variant) -> Result<()> {
        let has_same_input = variant.usual_input.clone().with(&self.settings) == self.preprocess;
        let has_same_labels = variant.naming.as_ref().is_ok_and(|naming| *naming == self.naming);
        if !has_same_input || !has_same_labels || variant.layout().is_some() != self.finds_boxes {
            let name = variant.family.name;
            refuse!(
                "only now do the values show that this model is for the {name} decoder, whose input or labels differ from those in use. Set decoder = {name:?}"
            );
        }
        Ok(())
    }
}

impl Decoder {
    /// Goes by shapes, names and metadata. Where those leave it open, `study` or the first decisive result chooses.
    pub fn new(settings: &DecodeSettings, hints: &Hints, input: InputLayout, outputs: &[TensorInfo]) -> Result<Self> {
        let model =
            ModelDescription { settings: settings.clone(), hints: hints.clone(), input, outputs: outputs.to_vec() };
        Selection::new(model).map(Self::of)
    }

    /// The decoder of a simulated model, which has no outputs and finds nothing.
    pub fn null() -> Self {
        Self::of(Selection::null())
    }

    fn of(selection: Selection) -> Self {
        let iou = selection.model.settings.iou;
        let mut decoder =
            Self { selection, threshold: 0.0, iou, commitment: None, results: 0, results_with_findings: 0 };
        decoder.reset_threshold();
        decoder
    }

    fn reset_threshold(&mut self) {
        self.threshold = self.selection.model.settings.threshold.unwrap_or(self.usual_threshold());
    }

    fn variant(&self) -> &Variant {
        self.selection.current()
    }

    pub fn is_null(&self) -> bool {
        self.variant().method == Method::Null
    }

    /// Whether the model should run on one more probe input, to show whether it gives logits or probabilities.
    pub fn needs_probe(&self, probe_outputs: &[Vec<Tensor>]) -> bool {
        self.selection.needs_probe(probe_outputs)
    }

    /// Fixes the activation of a classifier or a text recogniser by its outputs for the probe inputs.
    pub fn choose_activation(&mut self, probe_outputs: &[Vec<Tensor>]) {
        self.selection.choose_activation(probe_outputs);
    }

    /// Weighs the outputs for a test picture, which can change the decoder, its labels and its usual input.
    pub fn study(&mut self, outputs: &[Tensor]) -> Result<()> {
        if !self.is_chosen() {
            self.selection = self.selection.after(Specimen { outputs, picture: None })?;
            self.reset_threshold();
        }
        Ok(())
    }

    /// Whether the way to read the outputs is final.
    pub fn is_chosen(&self) -> bool {
        self.selection.is_chosen
    }

    /// Takes over the choice that a clone of this decoder has made.
    pub fn adopt_choice_of(&mut self, clone: &Self) {
        self.selection = clone.selection.clone();
    }

    /// Whether only values can say which decoder fits, or whether one does.
    pub fn depends_on_values(&self) -> bool {
        self.selection.depends_on_values()
    }

    /// Each is a warning for the user, and is given once.
    pub fn take_doubts(&mut self) -> Vec<Doubt> {
        self.selection.take_doubts()
    }

    /// A value of `decoder`, or "custom".
    pub fn name(&self) -> &'static str {
        self.variant().family.name
    }

    /// The decoders among which values have yet to choose, the one in use first.
    pub fn open_names(&self) -> Vec<&'static str> {
        self.selection.open_names()
    }

    /// Why it is this decoder, in a few words.
    pub fn reason(&self) -> String {
        let hints = &self.selection.model.hints;
        let variant = self.variant();
        let has_metadata = hints.task.is_some() && variant.family.ultralytics.is_some() || hints.alphabet.is_some();
        let evidence = match variant.support {
            _ if self.selection.model.is_stated() => "the configuration",
            Support::Names if has_metadata => "the file's metadata and the outputs' shapes",
            Support::Names if self.finds_boxes() => "the outputs' names and shapes",
            _ => "the outputs' shapes",
        };
        if self.is_chosen() { format!("{evidence}, and their values agree") } else { evidence.into() }
    }

    /// The value of `columns` that describes the same layout.
    pub fn columns(&self) -> Option<&str> {
        self.variant().layout()?.description.as_deref()
    }

    pub fn usual_threshold(&self) -> f32 {
        self.selection.model.hints.threshold.unwrap_or(self.variant().family.threshold)
    }

    pub fn finds_boxes(&self) -> bool {
        self.variant().layout().is_some()
    }

    pub fn reads_text(&self) -> bool {
        matches!(self.variant().method, Method::Text(_))
    }

    pub fn is_classifier(&self) -> bool {
        matches!(self.variant().method, Method::Classes(_))
    }

    /// The number of points that each detection has.
    pub fn keypoint_count(&self) -> usize {
        let keypoints = self.variant().layout().and_then(|layout| layout.parts[0].keypoints);
        keypoints.map_or(0, |keypoints| keypoints.points)
    }

    pub fn with_threshold(&self, threshold: f32) -> Self {
        Self { threshold, ..self.clone() }
    }

    /// It keeps every candidate that reaches the threshold.
    pub fn without_nms(self) -> Self {
        Self { iou: Some(1.0), ..self }
    }

    /// The score of every class. `None` unless it is a classifier's.
    pub fn class_scores(&self, outputs: &[Tensor]) -> Option<Vec<f32>> {
        let Method::Classes(classifier) = &self.variant().method else { return None };
        Some(classifier.scores(first_values(outputs)))
    }

    fn naming(&self) -> &Naming {
        self.variant().naming.as_ref().expect("a variant whose labels do not fit is never put in use")
    }

    /// The labels, and where they come from in a few words.
    pub fn labels(&self) -> (&Labels, &'static str) {
        (&self.naming().labels, self.naming().origin)
    }

    /// The ids of those classes, in ascending order.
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
        self.variant().usual_input.clone()
    }

    /// The inputs that models with these outputs are trained on, the most common first. All but the family's own have
    /// the name of another.
    pub fn possible_inputs(&self) -> Vec<(Option<&'static str>, Preprocess)> {
        self.selection.model.possible_inputs(self.variant())
    }

    /// Whether only trying can show which of those inputs is the model's.
    pub fn has_open_input(&self, settings: &PreprocessSettings) -> bool {
        !settings.normalises() && self.possible_inputs().len() > 1
    }

    /// Whether neither its outputs nor its file show how many classes it has.
    pub fn hides_its_classes(&self) -> bool {
        self.selection.model.hints.labels.is_none()
            && self.variant().layout().is_some_and(|layout| layout.classes.is_none())
    }

    /// The preprocessing to use from now on. If later values show a family that needs another, that is an error.
    pub fn fix_preprocess(&mut self, settings: &PreprocessSettings) -> Preprocess {
        let preprocess = self.usual_preprocess().with(settings);
        self.commitment = Some(Commitment {
            settings: settings.clone(),
            preprocess: preprocess.clone(),
            naming: self.naming().clone(),
            finds_boxes: self.finds_boxes(),
        });
        preprocess
    }

    /// Whether no row that falls short of the threshold could still change how the outputs are read. An
    /// empty scene chooses nothing, but where shapes and names leave no choice, it need not.
    pub fn takes_thinned_tables(&self) -> bool {
        self.is_chosen() || self.selection.has_seen_values && !self.depends_on_values()
    }

    /// The outputs of which only the rows that reach `threshold` need to be handed to `decode`.
    pub fn score_tables(&self, threshold: f32) -> Vec<ScoreTable> {
        match self.variant().layout() {
            Some(layout) if self.takes_thinned_tables() => {
                let scores = layout.parts[0].scores;
                let rows = self.selection.model.outputs[scores.output].elements() / scores.width;
                candidates::score_table(layout, rows, threshold).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// Fails if the result has impossible values, and then changes nothing. An open decoder is chosen by the first
    /// result that is decisive.
    pub fn decode(&mut self, outputs: &[Tensor], sampling: &Sampling) -> Result<Findings> {
        let specimen = Specimen { outputs, picture: Some(sampling.content()) };
        if !self.is_chosen() {
            let selection = self.selection.after(specimen)?;
            if let Some(commitment) = &self.commitment {
                commitment.check(selection.current())?;
            }
            let findings = self.read_as(selection.current(), outputs, sampling)?;
            self.selection = selection;
            return Ok(findings);
        }
        let findings = self.read_as(self.variant(), outputs, sampling)?;
        let is_early =
            self.results < FIRST_REVIEWS || !findings.is_empty() && self.results_with_findings < FIRST_REVIEWS;
        if is_early || self.results.is_multiple_of(REVIEW_INTERVAL) {
            self.selection.review(specimen);
        }
        self.results += 1;
        self.results_with_findings += u64::from(!findings.is_empty());
        Ok(findings)
    }

    /// Does the work that every result needs, so that it can be timed. Impossible values give no detections.
    pub fn read(&self, outputs: &[Tensor], sampling: &Sampling) -> Findings {
        self.read_as(self.variant(), outputs, sampling).unwrap_or(Findings::Detections(Vec::new()))
    }

    fn read_as(&self, variant: &Variant, outputs: &[Tensor], sampling: &Sampling) -> Result<Findings> {
        let impossible = |misfit: Misfit| {
            let name = variant.family.name;
            Error::refusal(format!("as the {name} decoder reads it, {}. {}", misfit.observation, misfit.remedy))
        };
        let naming = variant.naming.as_ref().map_err(Error::clone)?;
        let first = first_values(outputs);
        Ok(match &variant.method {
            Method::Boxes(layout) => {
                let found = plausible::checked_candidates(layout, outputs, self.threshold).map_err(impossible)?;
                let iou = self.iou.or(self.selection.model.hints.iou).unwrap_or(variant.family.iou);
                Findings::Detections(detections::of(found, layout, naming, iou, outputs, sampling))
            }
            Method::Classes(classifier) => {
                classifier.check(first).map_err(impossible)?;
                Findings::Classes(classifier.best(first, naming, self.threshold))
            }
            Method::Embedding => Findings::Embedding(vectors::unit_vector(first).map_err(impossible)?),
            Method::Text(recogniser) => recogniser.read(outputs, self.threshold).map_err(impossible)?,
            Method::Raw => {
                let raw = |tensor: &Tensor| RawOutput {
                    name: tensor.info.name.clone(),
                    shape: tensor.info.shape.clone(),
                    values: tensor.values.clone(),
                };
                Findings::Outputs(outputs.iter().map(raw).collect())
            }
            Method::Null => Findings::Detections(Vec::new()),
        })
    }
}

fn first_values(outputs: &[Tensor]) -> &[f32] {
    outputs.first().map_or(&[], |output| &output.values)
}
