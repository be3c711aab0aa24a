//! What a model answers on the CPU, and whether an engine answers the same.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::boxes::BoxOrder;
use super::findings::Decoding;
use super::pictures::{CameraFrames, MAX_CAMERAS, text_picture};
use super::{Agreement, Tolerance, tensors};
use crate::backend::{Backend, Cpu, Engine, EngineSettings, Input, Program, StagedOutputs};
use crate::error::Result;
use crate::model::{Onnx, OutputKind, RangeProbe, Sliced, split_off_tail_for};
use crate::pipeline::facts::ModelFacts;
use crate::pipeline::loading::engine::LoadedEngine;
use crate::pipeline::loading::turns::{Alone, TrialTurns};
use crate::vision::{Decoder, Findings, Frame, RawTensor, Sampling, Tensor};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProofOutcome {
    /// With the name of the picture that showed it.
    Proved(String),
    /// With the reason.
    Unchecked(String),
    /// With the picture and the difference.
    Wrong(String),
}

enum CaseInput {
    Picture { frame: Frame, sampling: Box<Sampling> },
    Tensors(Vec<RawTensor>),
}

impl CaseInput {
    fn for_engine(&self) -> Input<'_> {
        match self {
            Self::Picture { frame, sampling } => Input::Picture { frame, sampling, score_tables: &[] },
            Self::Tensors(tensors) => Input::Tensors(tensors),
        }
    }
}

struct Case {
    /// As in "on the test pattern".
    name: String,
    input: CaseInput,
    expected: StagedOutputs,
}

pub struct Reference {
    /// The model without the tail that runs on the CPU, such as an embedded NMS. That is all that an engine computes.
    network: Onnx,
    cases: Vec<Case>,
    decoder: Option<Decoder>,
    order: BoxOrder,
    output_kinds: HashMap<String, OutputKind>,
    tolerance: Tolerance,
    /// A detector has found nothing, and a camera that it might have found something on gave no frame.
    camera_error: Option<String>,
}

fn on_cpu(onnx: &Onnx) -> Result<Box<dyn Engine>> {
    Cpu::new(2).load(&Program::Onnx(Sliced::whole(onnx)), &EngineSettings::default())
}

fn run(engine: &mut dyn Engine, input: &CaseInput) -> Result<Vec<Tensor>> {
    engine.submit(0, Some(input.for_engine()))?.wait()?.read()
}

impl Reference {
    /// `cpu` is `onnx`, uncut, on the CPU. The cameras are asked for frames only until the model finds something.
    pub fn new(
        onnx: &Onnx,
        top_k_limit: i64,
        mut cpu: LoadedEngine,
        cameras: &[String],
        frames: &CameraFrames,
    ) -> Result<Self> {
        let (head, tail) = split_off_tail_for(onnx, top_k_limit).unzip();
        let network = head.unwrap_or_else(|| onnx.clone());
        let mut reference = Self {
            order: match &tail {
                Some(tail) if !tail.suppressions.is_empty() => BoxOrder::Suppressed,
                _ if onnx.output_kinds().values().all(|kind| *kind == OutputKind::Computed) => BoxOrder::Fixed,
                _ => BoxOrder::Ranked,
            },
            tolerance: if onnx.is_quantised() { Tolerance::QUANTISED } else { Tolerance::FLOATS },
            decoder: cpu.interpretation.as_ref().map(|interpretation| interpretation.decoder.clone()),
            cases: Vec::new(),
            camera_error: None,
            output_kinds: network.output_kinds(),
            network,
        };
        reference.add_cases(&mut cpu, cameras, frames)?;
        drop(cpu);
        if tail.is_some() {
            let mut network = on_cpu(&reference.network)?;
            for case in &mut reference.cases {
                case.expected.fetched = run(&mut *network, &case.input)?;
            }
        }
        Ok(reference)
    }

    fn add_cases(&mut self, cpu: &mut LoadedEngine, cameras: &[String], frames: &CameraFrames) -> Result<()> {
        let Some(preprocess) = cpu.interpretation.as_ref().map(|interpretation| interpretation.preprocess.clone())
        else {
            let noise = cpu.facts.signature.inputs.iter().map(RawTensor::noise).collect::<Result<_>>()?;
            return self.add_case(cpu, "random inputs".into(), CaseInput::Tensors(noise));
        };
        let picture = |frame: Frame| CaseInput::Picture { sampling: Box::new(preprocess.sampling(&frame)), frame };
        self.add_case(cpu, "the test pattern".into(), picture(ModelFacts::test_picture()?))?;
        if self.reads_text() {
            self.add_case(cpu, "a picture of text".into(), picture(text_picture()?))?;
        }
        for camera in cameras.iter().take(MAX_CAMERAS) {
            if self.finds_something() {
                break;
            }
            match frames.of(camera) {
                Some(Ok(frame)) => self.add_case(cpu, format!("a frame of the camera {camera}"), picture(frame))?,
                Some(Err(error)) => self.camera_error = Some(format!("the camera {camera} gave no frame: {error}")),
                None => {}
            }
        }
        if self.is_decisive() {
            self.camera_error = None;
        }
        Ok(())
    }

    fn add_case(&mut self, cpu: &mut LoadedEngine, name: String, input: CaseInput) -> Result<()> {
        let expected = cpu.run_on(input.for_engine(), &Alone)?.read_staged()?;
        if let (Some(decoder), CaseInput::Picture { sampling, .. }) = (&mut self.decoder, &input) {
            // This lets a decoder that is still open choose. A result that it refuses then has no findings to compare.
            decoder.decode(&expected.finished, sampling).ok();
        }
        self.cases.push(Case { name, input, expected });
        Ok(())
    }

    fn decoding<'a>(&'a self, case: &'a Case) -> Option<Decoding<'a>> {
        let CaseInput::Picture { sampling, .. } = &case.input else { return None };
        Some(Decoding { decoder: self.decoder.as_ref()?, sampling, order: self.order, tolerance: &self.tolerance })
    }

    fn reads_text(&self) -> bool {
        let gives_text = |decoding: Decoding, case: &Case| {
            !decoding.decoder.finds_boxes()
                && matches!(decoding.everything_in(&case.expected.finished), Findings::Text { .. })
        };
        self.cases.iter().any(|case| self.decoding(case).is_some_and(|decoding| gives_text(decoding, case)))
    }

    fn finds_something(&self) -> bool {
        self.cases
            .iter()
            .any(|case| self.decoding(case).is_some_and(|decoding| decoding.finds_something(&case.expected.finished)))
    }

    /// A detector that finds nothing in any picture shows only a part of what could be wrong with it. Any other model's
    /// answer can be compared however weak it is.
    pub fn is_decisive(&self) -> bool {
        self.finds_something() || !self.decoder.as_ref().is_some_and(Decoder::finds_boxes)
    }

    pub fn compare(&self, engine: &mut LoadedEngine, turns: &dyn TrialTurns) -> Result<ProofOutcome> {
        self.compare_with(|input| engine.run_on(input, turns)?.read_staged())
    }

    pub(super) fn compare_with(&self, mut run: impl FnMut(Input) -> Result<StagedOutputs>) -> Result<ProofOutcome> {
        let mut proved_on = None;
        for case in &self.cases {
            match self.agreement(case, &run(case.input.for_engine())?) {
                Agreement::Different(difference) => {
                    return Ok(ProofOutcome::Wrong(format!("on {}, {difference}", case.name)));
                }
                Agreement::Same => proved_on = Some(&case.name),
                Agreement::Unknown => {}
            }
        }
        Ok(match (&self.camera_error, proved_on) {
            (Some(error), _) => {
                ProofOutcome::Unchecked(format!("the model finds nothing in the test pattern, and {error}"))
            }
            (None, Some(name)) => ProofOutcome::Proved(name.clone()),
            (None, None) => {
                let names: Vec<&str> = self.cases.iter().map(|case| &*case.name).collect();
                ProofOutcome::Unchecked(format!("the model gives nothing to compare on {}", names.join(" or on ")))
            }
        })
    }

    /// Where a model has findings, only they can prove it. Its tensors can still show it to be wrong.
    fn agreement(&self, case: &Case, actual: &StagedOutputs) -> Agreement {
        let decoding = self.decoding(case);
        let of_findings = decoding.and_then(|decoding| decoding.compare(&actual.finished, &case.expected.finished));
        // What a model faintly sees in a picture that means nothing to it is the first thing that rounding changes.
        let has_better_picture = self.finds_something()
            && decoding.is_some_and(|decoding| !decoding.finds_something(&case.expected.finished));
        let of_findings = if has_better_picture { Some(Agreement::Unknown) } else { of_findings };
        if let Some(different @ Agreement::Different(_)) = of_findings {
            return different;
        }
        let share_of_spread = match of_findings {
            _ if has_better_picture => None,
            Some(_) => self.tolerance.share_of_spread_behind_findings,
            None => self.tolerance.share_of_spread,
        };
        let tolerance = Tolerance { share_of_spread, ..self.tolerance };
        let of_tensors = Agreement::of_all(case.expected.fetched.iter().filter_map(|expected| {
            let name = &expected.info.name;
            let actual = actual.fetched.iter().find(|actual| actual.info.name == *name)?;
            Some(tensors::compare(actual, expected, *self.output_kinds.get(name)?, &tolerance))
        }));
        match of_tensors {
            Agreement::Different(_) => of_tensors,
            _ => of_findings.unwrap_or(of_tensors),
        }
    }

    /// The tensors whose values, on the CPU, are too large for FP16 on any of the pictures.
    pub fn overflowing_tensors(&self) -> Result<Vec<String>> {
        let probe = RangeProbe::of(&self.network);
        let mut engine = on_cpu(&probe.onnx)?;
        let mut tensors = BTreeSet::new();
        for case in &self.cases {
            let outputs = run(&mut *engine, &case.input)?;
            tensors
                .extend(probe.overflowing(outputs.iter().map(|output| output.values.first().copied().unwrap_or(0.0))));
        }
        Ok(tensors.into_iter().collect())
    }
}
