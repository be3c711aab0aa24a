//! The more exact arithmetic that a model is built in, after an engine of it has been found wrong.

use serde::{Deserialize, Serialize};

use crate::backend::{EngineSettings, Precision};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fallback {
    pub arithmetic: Arithmetic,
    /// What was wrong with the engine before.
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arithmetic {
    /// This is a step back only for a quantised model.
    Fp16,
    /// The layers that read or make one of these tensors are in FP32.
    Mixed(Vec<String>),
    Fp32,
}

impl Arithmetic {
    pub fn apply_to(&self, settings: &mut EngineSettings) {
        settings.must_use_floats = true;
        match self {
            Self::Fp16 => {}
            Self::Mixed(tensors) => settings.overflowing_tensors = tensors.clone(),
            Self::Fp32 => settings.precision = Precision::Fp32,
        }
    }

    /// As the status has it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Fp16 => "fp16",
            Self::Mixed(_) => "mixed",
            Self::Fp32 => "fp32",
        }
    }

    /// As in "it runs in FP32".
    pub fn in_words(&self) -> &'static str {
        match self {
            Self::Fp16 => "in FP16",
            Self::Mixed(_) => "with the layers that overflow in FP32",
            Self::Fp32 => "in FP32",
        }
    }
}
