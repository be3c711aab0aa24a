//! How pictures go into a network, and how its outputs are read.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::spec::{ModelSpec, Spec};
use crate::backend::Signature;
use crate::camera::test_pattern;
use crate::error::{Result, refuse};
use crate::model::{Metadata, ModelFile};
use crate::vision::{
    ClassChoice, Crop, Decoder, Findings, Frame, Hints, InputLayout, Preprocess, Sampling, ScoreTable, Tensor,
};

/// The factors by which a probe's input is multiplied. No picture gives the large ones, and logits follow them.
const PROBE_GAINS: [f32; 3] = [1.0, 32.0, -32.0];

/// What a loaded model says of itself. It is kept, so that a reload can read the same engine anew.
#[derive(Clone, Default)]
pub struct ModelFacts {
    pub metadata: Metadata,
    pub signature: Signature,
    /// `None` unless it has been run to choose its decoder.
    pub sample_outputs: Option<SampleOutputs>,
}

#[derive(Clone, Default)]
pub struct SampleOutputs {
    /// These choose among the decoders that the shapes allow.
    pub test_picture: Option<Vec<Tensor>>,
    /// The outputs for each probe input choose the activation.
    probes: Vec<Vec<Tensor>>,
}

impl SampleOutputs {
    pub fn bytes(&self) -> usize {
        let outputs = self.test_picture.iter().chain(&self.probes).flatten();
        outputs.map(|output| output.values.capacity() * size_of::<f32>()).sum()
    }
}

impl ModelFacts {
    pub fn new(metadata: Metadata, signature: Signature) -> Self {
        Self { metadata, signature, sample_outputs: None }
    }

    /// A simulated model has neither inputs nor outputs.
    pub fn is_simulated(&self) -> bool {
        self.signature.inputs.is_empty() && self.signature.outputs.is_empty()
    }

    /// Runs the model on as many probe inputs as the decoder needs, to see whether it gives logits or probabilities.
    /// For most models that is none.
    pub fn probe(
        &mut self,
        decoder: &Decoder,
        preprocess: &Preprocess,
        mut run: impl FnMut(&Frame, &Sampling) -> Result<Vec<Tensor>>,
    ) -> Result<()> {
        let white = || Frame::from_rgb([64, 48], Arc::new(vec![u8::MAX; 64 * 48 * 3]));
        for make_picture in [Self::test_picture, white] {
            for gain in PROBE_GAINS {
                let so_far = self.sample_outputs.as_ref().map_or(&[][..], |samples| &samples.probes);
                if !decoder.needs_probe(so_far) {
                    return Ok(());
                }
                let picture = make_picture()?;
                let amplified = Preprocess { std: preprocess.std.map(|std| std / gain), ..*preprocess };
                let outputs = run(&picture, &amplified.sampling(&picture))?;
                self.sample_outputs.get_or_insert_default().probes.push(outputs);
            }
        }
        Ok(())
    }

    pub fn test_picture() -> Result<Frame> {
        test_pattern([640, 480])
    }

    /// The decoder as these facts leave it, which may still be open.
    fn decoder(&self, model: &ModelSpec) -> Result<Decoder> {
        if self.is_simulated() {
            return Ok(Decoder::null());
        }
        let input = InputLayout::of(self.signature.picture()?)?;
        let mut decoder = Decoder::new(&model.decode, &hints(self.metadata.clone()), input, &self.signature.outputs)?;
        self.apply_to(&mut decoder)?;
        Ok(decoder)
    }

    /// Lets the decoder choose by the outputs that have been kept.
    pub fn apply_to(&self, decoder: &mut Decoder) -> Result<()> {
        let Some(samples) = &self.sample_outputs else { return Ok(()) };
        decoder.choose_activation(&samples.probes);
        samples.test_picture.as_ref().map_or(Ok(()), |outputs| decoder.study(outputs))
    }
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

/// One model's preprocessing and decoder. All its clones read results in the same way: the first of them to choose
/// a decoder chooses it for all.
#[derive(Clone)]
pub struct Interpretation {
    pub decoder: Decoder,
    pub preprocess: Preprocess,
    shared: Arc<SharedByClones>,
}

#[derive(Default)]
struct SharedByClones {
    chosen: OnceLock<Decoder>,
    /// The first decoder that could take thinned tables, which may be before one is chosen.
    thinning: OnceLock<Decoder>,
    /// The remedies of the warnings that have been logged, so that each kind is logged once for the model.
    warned: Mutex<BTreeSet<&'static str>>,
}

impl Interpretation {
    pub fn new(model: &ModelSpec, facts: &ModelFacts) -> Result<Self> {
        let mut decoder = facts.decoder(model)?;
        let preprocess =
            if decoder.is_null() { decoder.usual_preprocess() } else { decoder.fix_preprocess(&model.preprocess) };
        if preprocess.align && decoder.finds_boxes() {
            refuse!(
                "`align` is for a model that describes a face, and the {} decoder finds boxes. Remove it",
                decoder.name()
            );
        }
        let interpretation = Self { preprocess, decoder, shared: Arc::default() };
        interpretation.share_decoder();
        Ok(interpretation)
    }

    /// `None` for a model that is served for tensors only, and that no decoder fits.
    pub fn if_any(model: &ModelSpec, facts: &ModelFacts) -> Result<Option<Self>> {
        match Self::new(model, facts) {
            Err(_) if !model.needs_decoder() => Ok(None),
            made => made.map(Some),
        }
    }

    /// Returns false if another clone has chosen a decoder first.
    fn share_decoder(&self) -> bool {
        if self.decoder.takes_thinned_tables() {
            self.shared.thinning.get_or_init(|| self.decoder.clone());
        }
        !self.decoder.is_chosen() || self.shared.chosen.set(self.decoder.clone()).is_ok()
    }

    /// What an engine may thin, for a result that will be decoded with that threshold.
    pub fn score_tables(&self, threshold: f32) -> Vec<ScoreTable> {
        let decoder = self.shared.chosen.get().or(self.shared.thinning.get());
        decoder.map_or(Vec::new(), |decoder| decoder.score_tables(threshold))
    }

    /// The tables that will be thinned once results like this one have been decoded.
    pub fn score_tables_after(&self, outputs: &[Tensor]) -> Vec<ScoreTable> {
        let mut decoder = self.decoder.clone();
        decoder.study(outputs).map_or(Vec::new(), |()| decoder.score_tables(decoder.threshold))
    }

    /// Logs how the model is fed and read, since a mistake in either looks like a poor model.
    pub fn announce(&self, model: &str) {
        if !self.decoder.is_null() {
            tracing::info!("model {model}: {self}");
        }
    }

    /// Fails for a result with impossible values, which has no effect on any other result. The decoder's doubts are
    /// logged.
    pub fn decode(&mut self, model: &str, outputs: &[Tensor], sampling: &Sampling) -> Result<Findings> {
        let findings = match self.shared.chosen.get() {
            Some(chosen) => {
                if !self.decoder.is_chosen() {
                    self.decoder.adopt_choice_of(chosen);
                }
                self.decoder.decode(outputs, sampling)?
            }
            None => self.decode_while_open(model, outputs, sampling)?,
        };
        for doubt in self.decoder.take_doubts() {
            self.warn_once(model, doubt.remedy, &doubt);
        }
        let is_unaligned = sampling.is_warped == 0 && sampling.frame_size != sampling.tensor_size;
        if self.preprocess.align && is_unaligned {
            const REMEDY: &str = "Run it `on` a YuNet or an SCRFD, or set align = false";
            let cause = "it takes aligned faces, and got a picture with no five points to align it by";
            self.warn_once(model, REMEDY, &format_args!("{cause}. {REMEDY}"));
        }
        Ok(findings)
    }

    fn decode_while_open(&mut self, model: &str, outputs: &[Tensor], sampling: &Sampling) -> Result<Findings> {
        let had_several = self.decoder.open_names().len() > 1;
        let findings = self.decoder.decode(outputs, sampling)?;
        let is_first = self.share_decoder();
        if !is_first && let Some(chosen) = self.shared.chosen.get() {
            self.decoder.adopt_choice_of(chosen);
            return self.decoder.decode(outputs, sampling);
        }
        if had_several && self.decoder.open_names().len() == 1 {
            self.announce(model);
        }
        Ok(findings)
    }

    fn warn_once(&self, model: &str, remedy: &'static str, warning: &dyn fmt::Display) {
        let is_new = self.shared.warned.lock().insert(remedy);
        if is_new {
            tracing::warn!("model {model}: {warning}");
        }
    }

    /// Turns labels into class ids. `None` is every class. A simulated model has no labels, and accepts any.
    pub fn class_ids(&self, classes: Option<&Vec<ClassChoice>>) -> Result<Option<Vec<usize>>> {
        match classes {
            Some(classes) if !self.decoder.is_null() => self.decoder.class_ids(classes).map(Some),
            _ => Ok(None),
        }
    }

    /// Refuses zones, lines and cascades that this decoder could never serve.
    pub fn check_users(&self, model: &ModelSpec, spec: &Spec) -> Result<()> {
        // A simulated model stands for a model of any kind.
        if self.decoder.is_null() {
            return Ok(());
        }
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
    let facts = ModelFacts::new(file.metadata(), signature);
    let Some(interpretation) = Interpretation::if_any(model, &facts)? else { return Ok(None) };
    interpretation.check_users(model, spec)?;
    Ok(Some(interpretation))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vision::{Element, TensorInfo};

    fn info(name: &str, shape: &[usize]) -> TensorInfo {
        TensorInfo { name: name.into(), shape: shape.to_vec(), element: Element::F32 }
    }

    /// One row of seven values, which is YOLOv7's if the class comes before the score, and otherwise YOLO-NAS's.
    fn decode(interpretation: &mut Interpretation, last_two: [f32; 2]) -> Result<String> {
        let row = [&[0.0, 10.0, 20.0, 40.0, 50.0][..], &last_two].concat();
        let sampling = interpretation.preprocess.sampling(&test_pattern([64, 64])?);
        let findings = interpretation.decode("m", &[Tensor::new(info("result", &[1, 7]), row)], &sampling)?;
        Ok(findings.detections().iter().map(|found| format!("{} {}", found.class.label, found.class.score)).collect())
    }

    #[test]
    fn the_first_decisive_result_chooses_the_decoder_for_every_clone() {
        let signature =
            Signature { inputs: vec![info("image", &[1, 3, 64, 64])], outputs: vec![info("result", &[0, 7])] };
        let facts = ModelFacts::new(Metadata::default(), signature);
        let original = Interpretation::new(&ModelSpec::default(), &facts).unwrap();
        let mut camera = original.clone();
        let mut client = original.clone();
        assert!(decode(&mut camera, [1.02, 2.0]).is_err(), "an impossible result chooses nothing");
        assert_eq!(decode(&mut client, [0.75, 2.0]).unwrap(), "car 0.75");
        for mut clone in [camera, original] {
            assert!(decode(&mut clone, [2.0, 0.75]).is_err());
            assert_eq!(decode(&mut clone, [0.75, 2.0]).unwrap(), "car 0.75");
            assert_eq!(clone.decoder.name(), "yolo-nas");
        }
    }
}
