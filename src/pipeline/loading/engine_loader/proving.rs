//! No engine is handed over until it has been compared with the CPU. One that is wrong is built again more exactly.

use std::sync::Arc;

use super::EngineLoader;
use crate::backend::{EngineBuild, Precision, Program, TensorRtDevice};
use crate::camera::CameraSettings;
use crate::error::{Error, Result, refuse};
use crate::model::{ModelFile, QuantisedGraph, Sliced, digest};
use crate::pipeline::loading::engine::{Arrangement, LoadedEngine};
use crate::pipeline::loading::proof::{Arithmetic, CameraFrames, Fallback, Proof, ProofOutcome, ProofState, Reference};

impl EngineLoader<'_> {
    /// Takes the frame for a proof from that source, in place of the model's cameras.
    pub fn prove_on(&mut self, source: &CameraSettings) {
        self.model.cameras = vec![source.name.clone()];
        self.camera_frames = Arc::new(CameraFrames::new(vec![source.clone()], None, self.turns, &self.loader.cache));
    }

    pub(super) fn load_proved(&mut self, arrangement: Arrangement) -> Result<LoadedEngine> {
        loop {
            let mut loaded = match self.load(arrangement) {
                Err(error) if error.is_refusal() && self.is_mixed() && !self.must_not_build => {
                    let cause = format!("its FP16 engine was wrong, and a mixed one cannot be built: {error}");
                    self.fall_back_to(Arithmetic::Fp32, cause);
                    continue;
                }
                loaded => loaded?,
            };
            if self.tensorrt().is_none() {
                return Ok(loaded);
            }
            let Some(build) = loaded.engine.build().cloned() else {
                let state = ProofState::Unchecked("it is a ready engine, with no ONNX file to compare it with".into());
                loaded.proof = Some(Proof { precision: None, precision_reason: None, state });
                return Ok(loaded);
            };
            let state = match self.prove(&mut loaded, &build)? {
                ProofOutcome::Proved(_) => ProofState::Proved,
                ProofOutcome::Unchecked(reason) => ProofState::Unchecked(reason),
                ProofOutcome::Wrong(difference) => {
                    // The next build needs its memory.
                    drop(loaded);
                    self.fall_back(&build, &difference)?;
                    continue;
                }
            };
            loaded.proof = Some(self.proof_of(&build, state));
            return Ok(loaded);
        }
    }

    fn prove(&self, engine: &mut LoadedEngine, build: &EngineBuild) -> Result<ProofOutcome> {
        let name = &self.model.name;
        let cache = &self.loader.cache;
        // Whether FP16 overflows depends on how the input is scaled.
        let interpretation = engine.interpretation.as_ref().map_or(String::new(), ToString::to_string);
        let entry = format!("proofs-v1/{}.json", digest(&[build.digest.as_bytes(), interpretation.as_bytes()]));
        let earlier = cache.get_json(&entry);
        if let Some(proved @ ProofOutcome::Proved(_)) = earlier {
            return Ok(proved);
        }
        let compare = || match self.reference_for(build) {
            Ok(reference) => Ok((reference.compare(engine, self.turns)?, reference.is_decisive())),
            Err(error) => Ok::<_, Error>((ProofOutcome::Unchecked(error.to_string()), false)),
        };
        let activity = format!("comparing model {name} with the CPU");
        let (outcome, is_decisive) = self.loader.activity.while_doing(activity, compare)?;
        // An empty scene neither settles the question for good, nor clears an engine that a full one has shown wrong.
        let settles_it = is_decisive && !matches!(outcome, ProofOutcome::Unchecked(_));
        let outcome = if settles_it {
            cache.keep_json(&entry, &outcome);
            outcome
        } else {
            earlier.unwrap_or(outcome)
        };
        match &outcome {
            ProofOutcome::Proved(picture) => {
                tracing::info!("model {name}: the engine agrees with the CPU on {picture}")
            }
            ProofOutcome::Unchecked(reason) => tracing::warn!("model {name}: the engine is unchecked: {reason}"),
            ProofOutcome::Wrong(_) => {}
        }
        Ok(outcome)
    }

    fn reference_for(&self, build: &EngineBuild) -> Result<&Reference, &Error> {
        let work_out = || {
            let Some(ModelFile::Onnx(onnx)) = self.file()? else { refuse!("it has no ONNX file") };
            // Folding takes out the noise of quantising, which is large, and no fault of the engine's.
            let is_folded = onnx.is_quantised() && !build.is_int8;
            let onnx = &if is_folded { QuantisedGraph::of(onnx)?.folded() } else { onnx.clone() };
            let cpu = self.load_on_cpu(&Program::Onnx(Sliced::whole(onnx)))?;
            let top_k_limit = self.tensorrt().map_or(i64::MAX, TensorRtDevice::top_k_limit);
            Reference::new(onnx, top_k_limit, cpu, &self.model.cameras, &self.camera_frames)
        };
        let reference = if build.is_int8 { &self.reference_in_int8 } else { &self.reference_in_floats };
        reference.get_or_init(|| self.in_background(work_out)).as_ref()
    }

    fn is_mixed(&self) -> bool {
        matches!(self.fallback, Some(Fallback { arithmetic: Arithmetic::Mixed(_), .. }))
    }

    /// Takes the next step from INT8 through FP16 to FP32, or fails where there is none.
    fn fall_back(&mut self, build: &EngineBuild, difference: &str) -> Result<()> {
        if self.precision_name(build) == Arithmetic::Fp32.name() {
            // Since FP32 is no better, FP16 was not to blame, and it gets another chance once the cause is mended.
            self.loader.cache.remove(&self.fallback_entry());
            refuse!(
                "its engine is wrong even in FP32: {difference}. Export the model again at opset 17, or \
                 simplify it with `onnxsim`, and check the GPU with `tasuki selftest`"
            );
        }
        let (wrong, next) = if build.is_int8 {
            ("INT8", Arithmetic::Fp16)
        } else if self.is_mixed() {
            ("mixed", Arithmetic::Fp32)
        } else {
            let tensors = self.overflowing_tensors(build);
            ("FP16", if tensors.is_empty() { Arithmetic::Fp32 } else { Arithmetic::Mixed(tensors) })
        };
        self.fall_back_to(next, format!("its {wrong} engine was wrong: {difference}"));
        Ok(())
    }

    fn fall_back_to(&mut self, arithmetic: Arithmetic, cause: String) {
        let name = &self.model.name;
        tracing::warn!("model {name}: {cause}. It is built again {}, and that is remembered", arithmetic.in_words());
        let fallback = Fallback { arithmetic, cause };
        self.loader.cache.keep_json(&self.fallback_entry(), &fallback);
        self.fallback = Some(fallback);
    }

    /// Empty where the CPU shows none, as when the overflow is inside a layer.
    fn overflowing_tensors(&self, build: &EngineBuild) -> Vec<String> {
        let Ok(reference) = self.reference_for(build) else { return Vec::new() };
        self.in_background(|| reference.overflowing_tensors()).unwrap_or_else(|error| {
            tracing::info!("model {}: it cannot be found out which of its layers overflow: {error}", self.model.name);
            Vec::new()
        })
    }

    /// A fallback holds for the model in any number of slices.
    fn fallback_entry(&self) -> String {
        let engine = &self.model.engine;
        let conditions = format!("{} {:?} {:?}", self.backend.description(), engine.plugins, self.model.preprocess);
        format!("fallbacks-v1/{}.json", digest(&[self.file_digest().as_bytes(), conditions.as_bytes()]))
    }

    pub(super) fn remembered_fallback(&self) -> Option<Fallback> {
        if self.tensorrt().is_none() || self.model.engine.precision == Precision::Fp32 {
            return None;
        }
        self.loader.cache.get_json(&self.fallback_entry())
    }

    fn precision_name(&self, build: &EngineBuild) -> &'static str {
        match (&self.fallback, self.model.engine.precision) {
            _ if build.is_int8 => "int8",
            (Some(fallback), _) => fallback.arithmetic.name(),
            (None, Precision::Fp16) => Arithmetic::Fp16.name(),
            (None, Precision::Fp32) => Arithmetic::Fp32.name(),
        }
    }

    fn proof_of(&self, build: &EngineBuild, state: ProofState) -> Proof {
        if let Some(Fallback { arithmetic, cause }) = &self.fallback {
            tracing::info!("model {} runs {}, since {cause}", self.model.name, arithmetic.in_words());
        }
        let precision_reason = self.fallback.as_ref().map(|fallback| fallback.cause.clone());
        Proof { precision: Some(self.precision_name(build)), precision_reason, state }
    }
}
