//! The more exact arithmetic that a model is built in, after an engine of it has been found wrong.

use serde::{Deserialize, Serialize};

use crate::backend::{EngineSettings, Precision};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fallback {
    /// With `None`, everything is in FP32. Otherwise it is only the layers that read or make one of these tensors,
    /// and with none at all, a quantised model is merely run in floats.
    pub overflowing_tensors: Option<Vec<String>>,
    /// What was wrong with the engine before.
    pub cause: String,
}

impl Fallback {
    pub fn apply_to(&self, settings: &mut EngineSettings) {
        settings.must_use_floats = true;
        match &self.overflowing_tensors {
            Some(tensors) => settings.overflowing_tensors = tensors.clone(),
            None => settings.precision = Precision::Fp32,
        }
    }

    pub fn has_fp32_layers(&self) -> bool {
        self.overflowing_tensors.as_ref().is_none_or(|tensors| !tensors.is_empty())
    }

    /// As the status has it.
    pub fn precision_name(&self) -> &'static str {
        match &self.overflowing_tensors {
            None => "fp32",
            Some(_) if self.has_fp32_layers() => "mixed",
            Some(_) => "fp16",
        }
    }

    /// As in "it runs in FP32".
    pub fn in_words(&self) -> &'static str {
        match &self.overflowing_tensors {
            None => "in FP32",
            Some(_) if self.has_fp32_layers() => "with the layers that overflow in FP32",
            Some(_) => "in FP16",
        }
    }
}
