//! No engine is handed over until it has been compared with the CPU. One that is wrong is built again more exactly.

use serde::{Deserialize, Serialize};

use super::EngineLoader;
use crate::backend::{EngineBuild, Precision, TensorRtDevice};
use crate::error::{Error, Result, refuse};
use crate::model::{ModelFile, digest};
use crate::pipeline::loading::engine::{Arrangement, LoadedEngine};
use crate::pipeline::loading::proof::{Fallback, Outcome, Proof, ProofState, Reference};

/// What the cache keeps of an engine's last comparison. One that was unchecked has no record, and is tried again.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Record {
    Proved,
    Wrong(String),
}

impl EngineLoader<'_> {
    pub(super) fn load_proved(&mut self, arrangement: Arrangement) -> Result<LoadedEngine> {
        loop {
            let mut loaded = self.load(arrangement)?;
            if self.tensorrt().is_none() {
                return Ok(loaded);
            }
            let Some(build) = loaded.engine.build().cloned() else {
                let state = ProofState::Unchecked("it is a ready engine, with no ONNX file to compare it with".into());
                loaded.proof = Some(Proof { precision: None, precision_reason: None, state });
                return Ok(loaded);
            };
            match self.prove(&mut loaded, &build)? {
                Ok(state) => {
                    loaded.proof = Some(self.proof_of(&build, state));
                    return Ok(loaded);
                }
                Err(difference) => {
                    // The next build needs its memory.
                    drop(loaded);
                    self.fall_back(&build, difference)?;
                }
            }
        }
    }

    /// The inner error is the way in which the engine is wrong.
    fn prove(&self, engine: &mut LoadedEngine, build: &EngineBuild) -> Result<Result<ProofState, String>> {
        let name = &self.model.name;
        let cache = &self.loader.cache;
        // Whether FP16 overflows depends on how the input is scaled.
        let reading = engine.interpretation.as_ref().map_or(String::new(), ToString::to_string);
        let entry = format!("proofs-v1/{}.json", digest(&[build.digest.as_bytes(), reading.as_bytes()]));
        let record = cache.get_json(&entry);
        if matches!(record, Some(Record::Proved)) {
            return Ok(Ok(ProofState::Proved));
        }
        let outcome =
            self.loader.activity.while_doing(format!("comparing model {name} with the CPU"), || {
                match self.reference_answers() {
                    Ok(reference) => reference.compare(engine, self.turns),
                    Err(error) => Ok(Outcome::Unchecked(error.to_string())),
                }
            })?;
        Ok(match (outcome, record) {
            (Outcome::Proved(picture), _) => {
                tracing::info!("model {name}: the engine agrees with the CPU on {picture}");
                cache.keep_json(&entry, &Record::Proved);
                Ok(ProofState::Proved)
            }
            (Outcome::Unchecked(_), Some(Record::Wrong(difference))) => Err(difference),
            (Outcome::Unchecked(reason), _) => {
                tracing::warn!(
                    "model {name}: the engine is unchecked, since it cannot be compared with the CPU: {reason}"
                );
                Ok(ProofState::Unchecked(reason))
            }
            (Outcome::Wrong(difference), _) => {
                cache.keep_json(&entry, &Record::Wrong(difference.clone()));
                Err(difference)
            }
        })
    }

    /// They are worked out once, for all the engines that this model is tried as.
    fn reference_answers(&self) -> Result<&Reference, &Error> {
        let work_out = || {
            let Some(ModelFile::Onnx(onnx)) = self.file()? else { refuse!("it has no ONNX file") };
            let top_k_limit = self.tensorrt().map_or(i64::MAX, TensorRtDevice::top_k_limit);
            Reference::new(onnx, top_k_limit, self.on_cpu()?, &self.model.cameras, &self.camera_frames)
        };
        self.reference.get_or_init(|| self.in_background(work_out)).as_ref()
    }

    /// Takes the next step from INT8 through FP16 to FP32, or fails where there is none.
    fn fall_back(&mut self, build: &EngineBuild, difference: String) -> Result<()> {
        let name = &self.model.name;
        let precision = self.precision_name(build).to_uppercase().replace("MIXED", "partly FP32");
        if self.precision_name(build) == "fp32" {
            // Since FP32 is no better, FP16 was not to blame, and it gets another chance once the cause is mended.
            self.loader.cache.remove(&self.fallback_entry());
            refuse!(
                "its engine is wrong even in FP32: {difference}. Export the model again at another opset, or \
                 simplify it with `onnxsim`, and check the GPU with `tasuki selftest`"
            );
        }
        let overflowing_tensors = if build.is_int8 {
            Some(Vec::new())
        } else if self.fallback.as_ref().is_some_and(Fallback::has_fp32_layers) {
            None
        } else {
            Some(self.overflowing_tensors()).filter(|tensors| !tensors.is_empty())
        };
        let fallback =
            Fallback { overflowing_tensors, cause: format!("its {precision} engine was wrong: {difference}") };
        tracing::warn!(
            "model {name}: {}. It is built again {}, and that is remembered",
            fallback.cause,
            fallback.in_words()
        );
        self.loader.cache.keep_json(&self.fallback_entry(), &fallback);
        self.fallback = Some(fallback);
        Ok(())
    }

    /// Empty where the CPU shows none, as when the overflow is inside a layer.
    fn overflowing_tensors(&self) -> Vec<String> {
        let Ok(reference) = self.reference_answers() else { return Vec::new() };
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
            (Some(fallback), _) => fallback.precision_name(),
            (None, Precision::Fp16) => "fp16",
            (None, Precision::Fp32) => "fp32",
        }
    }

    fn proof_of(&self, build: &EngineBuild, state: ProofState) -> Proof {
        if let Some(fallback) = &self.fallback {
            tracing::info!("model {} runs {}, since {}", self.model.name, fallback.in_words(), fallback.cause);
        }
        let precision_reason = self.fallback.as_ref().map(|fallback| fallback.cause.clone());
        Proof { precision: Some(self.precision_name(build)), precision_reason, state }
    }
}
