//! How pictures go into a network, and how its outputs are read.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::spec::{ModelSpec, Spec};
use crate::backend::Signature;
use crate::error::{Result, refuse};
use crate::model::{Metadata, ModelFile};
use crate::vision::{
    ClassChoice, Crop, Decoder, Findings, Hints, InputLayout, Preprocess, Sampling, ScoreTable, Tensor,
};

/// What a loaded model says of itself. It is kept, so that a reload can read the same engine anew.
#[derive(Clone)]
pub struct ModelFacts {
    pub metadata: Metadata,
    pub signature: Signature,
    /// Its outputs for a test picture, if its decoder had to be chosen by them.
    pub sample_outputs: Option<Vec<Tensor>>,
}

#[derive(Clone)]
pub struct Interpretation {
    pub decoder: Decoder,
    pub preprocess: Preprocess,
    /// The decoder, from when it takes thinned tables in this or any clone. Engines go by it.
    settled: Arc<OnceLock<Decoder>>,
    has_warned_of_alignment: bool,
}

pub fn hints(metadata: Metadata) -> Hints {
    Hints {
        labels: metadata.names.map(|names| names.iter().collect()),
        labels_fault: metadata.names_fault,
        task: metadata.task,
        head: metadata.head,
        alphabet: metadata.alphabet.map(|letters| letters.iter().collect()),
        keypoint_shape: metadata.keypoint_shape,
        last_operator: metadata.last_operator,
        normalises_its_input: metadata.normalises_its_input,
    }
}

impl Interpretation {
    pub fn new(model: &ModelSpec, facts: &ModelFacts) -> Result<Self> {
        let ModelFacts { metadata, signature, sample_outputs } = facts;
        let input = InputLayout::of(signature.picture()?)?;
        let mut decoder = Decoder::new(&model.decode, &hints(metadata.clone()), input, &signature.outputs)?;
        if let Some(outputs) = sample_outputs {
            decoder.study(outputs)?;
        }
        let preprocess = decoder.fix_preprocess(&model.preprocess);
        if preprocess.align && decoder.finds_boxes() {
            refuse!(
                "`align` is for a model that describes a face, and the {} decoder finds boxes. Remove it",
                decoder.name()
            );
        }
        let this = Self { preprocess, decoder, settled: Arc::default(), has_warned_of_alignment: false };
        this.share_if_settled();
        Ok(this)
    }

    /// `None` for a model that needs no decoder, and that none fits.
    pub fn if_any(model: &ModelSpec, facts: &ModelFacts) -> Result<Option<Self>> {
        match Self::new(model, facts) {
            Err(_) if !model.needs_decoder() => Ok(None),
            made => made.map(Some),
        }
    }

    /// Unlike a clone, it tells no engine what it learns.
    pub fn private_copy(&self) -> Self {
        Self { settled: Arc::default(), ..self.clone() }
    }

    fn share_if_settled(&self) {
        if self.decoder.takes_thinned_tables() {
            self.settled.get_or_init(|| self.decoder.clone());
        }
    }

    /// What an engine may thin, for a result that will be decoded with that threshold.
    pub fn score_tables(&self, threshold: f32) -> Vec<ScoreTable> {
        self.settled.get().map_or(Vec::new(), |decoder| decoder.score_tables(threshold))
    }

    /// The tables that will be thinned once results like this one have been decoded.
    pub fn score_tables_after(&self, outputs: &[Tensor]) -> Vec<ScoreTable> {
        let mut decoder = self.decoder.clone();
        decoder.study(outputs).map_or(Vec::new(), |()| decoder.score_tables(decoder.threshold))
    }

    /// Says how the model is fed and read, since a mistake in either looks like a poor model.
    pub fn announce(&self, model: &str) {
        tracing::info!("model {model}: {self}");
    }

    /// Logs the decoder's doubts about what it has read.
    pub fn decode(&mut self, model: &str, outputs: &[Tensor], sampling: &Sampling) -> Result<Findings> {
        let was_open = self.decoder.open_names().len() > 1;
        let findings = self.decoder.decode(outputs, sampling);
        self.share_if_settled();
        if was_open && findings.is_ok() && self.decoder.open_names().len() == 1 {
            self.announce(model);
        }
        for doubt in self.decoder.take_doubts() {
            tracing::warn!("model {model}: {doubt}");
        }
        let is_unaligned = sampling.is_warped == 0 && sampling.frame_size != sampling.tensor_size;
        if self.preprocess.align && is_unaligned && !self.has_warned_of_alignment {
            self.has_warned_of_alignment = true;
            tracing::warn!(
                "model {model}: it takes aligned faces, and got a picture with no five points to align it by. Run it `on` a YuNet or an SCRFD, or set align = false"
            );
        }
        findings
    }

    /// Turns labels into class ids. `None` is every class.
    pub fn class_ids(&self, classes: Option<&Vec<ClassChoice>>) -> Result<Option<Vec<usize>>> {
        classes.map(|classes| self.decoder.class_ids(classes)).transpose()
    }

    /// Refuses zones, lines and cascades that this decoder could never serve.
    pub fn check_users(&self, model: &ModelSpec, spec: &Spec) -> Result<()> {
        if !self.decoder.finds_boxes() && (model.tracking.is_some() || spec.cascades_on(&model.name).next().is_some()) {
            refuse!(
                "the {} decoder gives no boxes, which `track`, zones, lines and another model's `on` need. Use a detector",
                self.decoder.name()
            );
        }
        if !self.decoder.finds_boxes() && model.serve.as_ref().is_some_and(|serve| serve.needs_boxes) {
            refuse!("the {} decoder gives no boxes, which `frigate` needs. Use a detector", self.decoder.name());
        }
        for place in model.tracking.iter().flat_map(|tracking| &tracking.places) {
            self.class_ids(place.classes.as_ref()).map_err(|error| error.about(&place.name))?;
        }
        for (other, cascade) in spec.cascades_on(&model.name) {
            if other.preprocess.align == Some(true) && self.decoder.keypoint_count() != Crop::FACE_POINTS {
                refuse!(
                    "its boxes lack the five points of a face, which `align` in model {} needs. Use a YuNet or an SCRFD",
                    other.name
                );
            }
            self.class_ids(cascade.classes.as_ref()).map_err(|error| error.about("another model's `on_classes`"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Interpretation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} decoder", self.decoder.name())?;
        if let [_, others @ ..] = &self.decoder.open_names()[..]
            && !others.is_empty()
        {
            write!(f, " (or {}, as its first boxes will show)", others.join(" or "))?;
        }
        write!(f, "; input {}", self.preprocess)
    }
}

/// Checks a model's decoder without loading it. `None` where the file does not state its shapes, or it needs none.
pub fn check_file(file: &ModelFile, model: &ModelSpec, spec: &Spec) -> Result<Option<Interpretation>> {
    let Some(signature) = Signature::declared(file)? else { return Ok(None) };
    let facts = ModelFacts { metadata: file.metadata(), signature, sample_outputs: None };
    let Some(interpretation) = Interpretation::if_any(model, &facts)? else { return Ok(None) };
    interpretation.check_users(model, spec)?;
    Ok(Some(interpretation))
}
