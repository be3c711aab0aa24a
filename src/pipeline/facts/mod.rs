//! What is known about a loaded model: what its file states, and what running it on test pictures has shown.

mod drawing;
mod hints;
mod input_search;

use std::sync::Arc;

pub use input_search::{Evidence, FoundInput};

use super::spec::ModelSpec;
use crate::backend::Signature;
use crate::camera::test_pattern;
use crate::error::Result;
use crate::model::Metadata;
use crate::vision::{
    CocoNumbering, CocoTest, Decoder, Detection, Frame, Hints, InputLayout, Preprocess, Sampling, Tensor,
};
use drawing::{Recognition, drawing};

/// The factors by which a probe's input is multiplied. No picture gives the large ones, and logits follow them.
const PROBE_GAINS: [f32; 3] = [1.0, 32.0, -32.0];
/// What a detector finds in test pictures is taken from this score on, whatever its own threshold is.
const TEST_THRESHOLD: f32 = 0.25;

/// Runs the model once, and gives all its outputs.
type Run<'a> = dyn FnMut(&Frame, &Sampling) -> Result<Vec<Tensor>> + 'a;

/// It is kept while the model runs, so that a reload can read the same engine anew.
#[derive(Clone, Default)]
pub struct ModelFacts {
    pub metadata: Metadata,
    pub signature: Signature,
    /// `None` unless it has been run to choose its decoder.
    pub sample_outputs: Option<SampleOutputs>,
    /// `None` unless inputs have been tried on it.
    pub found_input: Option<FoundInput>,
    coco_test: CocoTest,
}

#[derive(Clone, Default)]
pub struct SampleOutputs {
    /// These choose among the decoders that the shapes allow.
    test_picture: Option<Vec<Tensor>>,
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
        Self { metadata, signature, ..Self::default() }
    }

    /// A simulated model has neither inputs nor outputs.
    pub fn is_simulated(&self) -> bool {
        self.signature.inputs.is_empty() && self.signature.outputs.is_empty()
    }

    pub fn test_picture() -> Result<Frame> {
        test_pattern([640, 480])
    }

    /// The decoder as these facts leave it, which may still be open.
    pub fn decoder(&self, model: &ModelSpec) -> Result<Decoder> {
        if self.is_simulated() {
            return Ok(Decoder::null());
        }
        let input = InputLayout::of(self.signature.picture()?)?;
        let mut hints =
            Hints { coco_test: self.coco_test, is_on_boxes: model.on.is_some(), ..hints::of(&self.metadata) };
        if !model.preprocess.normalises() {
            hints.found_input = self.found_input.as_ref().and_then(|found| found.name.clone());
        }
        let mut decoder = Decoder::new(&model.decode, &hints, input, &self.signature.outputs)?;
        if let Some(samples) = &self.sample_outputs {
            decoder.choose_activation(&samples.probes);
            samples.test_picture.as_ref().map_or(Ok(()), |outputs| decoder.study(outputs))?;
        }
        Ok(decoder)
    }

    fn needs_input_search(&self, model: &ModelSpec, decoder: &Decoder) -> bool {
        self.found_input.is_none() && decoder.has_open_input(&model.preprocess)
    }

    fn needs_coco_test(&self, decoder: &Decoder) -> bool {
        self.coco_test == CocoTest::NotRun && decoder.hides_its_classes()
    }

    /// Whether the model has to be examined again, now that its settings go from `before` to `model`.
    pub fn are_outdated(&self, before: &ModelSpec, model: &ModelSpec) -> bool {
        if before.is_read_like(model) {
            return false;
        }
        let Ok(decoder) = self.decoder(model) else { return self.coco_test == CocoTest::Failed };
        let is_run_alike = before.preprocess == model.preprocess
            && before.decode.kind == model.decode.kind
            && before.decode.output == model.decode.output;
        self.needs_input_search(model, &decoder)
            || self.needs_coco_test(&decoder)
            || self.open_question().is_some()
            || self.coco_test == CocoTest::Failed && !is_run_alike
    }

    /// What the user is to be asked, if trying the usual inputs has shown nothing.
    pub fn open_question(&self) -> Option<&str> {
        match &self.found_input.as_ref()?.evidence {
            Evidence::Assumed { question } | Evidence::Lacking { question } => Some(question),
            Evidence::Drawing | Evidence::Frames => None,
        }
    }

    /// Adds the outputs for the test picture. They show whether the decoder can be right, and choose among several.
    pub fn run_test_picture(&mut self, model: &ModelSpec, run: &mut Run) -> Result<()> {
        let picture = Self::test_picture()?;
        let sampling = self.decoder(model)?.usual_preprocess().with(&model.preprocess).sampling(&picture);
        let outputs = run(&picture, &sampling)?;
        self.sample_outputs.get_or_insert_default().test_picture = Some(outputs);
        Ok(())
    }

    /// Runs the model as often as is needed to learn what its file leaves open. For most models that is never.
    /// `frames` gives pictures from its cameras.
    pub fn examine(&mut self, model: &ModelSpec, run: &mut Run, frames: &dyn Fn() -> Vec<Frame>) -> Result<()> {
        // What the model finds in a test picture counts, whether the user wants that class or not.
        let mut model = model.clone();
        model.decode.classes = None;
        let model = &model;
        let decoder = Self::new(self.metadata.clone(), self.signature.clone()).decoder(model)?;
        self.probe(&decoder, &decoder.usual_preprocess().with(&model.preprocess), run)?;
        let has_run_test_picture = self.sample_outputs.as_ref().is_some_and(|samples| samples.test_picture.is_some());
        if decoder.depends_on_values() && !has_run_test_picture {
            self.run_test_picture(model, run)?;
        }
        let decoder = self.decoder(model)?;
        if !self.needs_input_search(model, &decoder) && !self.needs_coco_test(&decoder) {
            return Ok(());
        }
        let drawing = drawing()?;
        if self.needs_input_search(model, &decoder) {
            self.found_input = Some(input_search::search(&decoder, &model.preprocess, run, &drawing, frames)?);
        }
        if self.needs_coco_test(&decoder) {
            let preprocess = self.decoder(model)?.usual_preprocess().with(&model.preprocess);
            let found = detections_in(&drawing, &decoder, &preprocess, run).unwrap_or_default();
            let fits = |numbering: &CocoNumbering| Recognition::of(&found, *numbering).is_of_coco();
            self.coco_test = CocoNumbering::ALL.into_iter().find(fits).map_or(CocoTest::Failed, CocoTest::Passed);
        }
        Ok(())
    }

    /// Runs the model on as many probe inputs as the decoder needs, to see whether it gives logits or probabilities.
    fn probe(&mut self, decoder: &Decoder, preprocess: &Preprocess, run: &mut Run) -> Result<()> {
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
}

/// `None` if the model fails or gives impossible values, as it may with an input that is not its own.
fn detections_in(frame: &Frame, decoder: &Decoder, preprocess: &Preprocess, run: &mut Run) -> Option<Vec<Detection>> {
    let sampling = preprocess.sampling(frame);
    let outputs = run(frame, &sampling).ok()?;
    let findings = decoder.with_threshold(TEST_THRESHOLD).decode(&outputs, &sampling).ok()?;
    Some(findings.detections().to_vec())
}
