//! Whether a classifier or a text recogniser gives logits or probabilities. That is decided once for the model.
//!
//! One result cannot show it, since 0.3 may be either. But a network that ends in a sigmoid or a softmax stays within
//! 0 to 1 for any input, however extreme, and one that gives logits does not. So where the file does not say, as in a
//! ready engine, the model is run on a few probe inputs.

use super::assessment::Misfit;
use super::description::Activation;
use super::first_values;
use super::scores::{is_distribution, is_probability, sigmoid, softmax};
use super::settings::{DecodeSettings, Hints};
use super::tables::is_named;
use crate::vision::{Tensor, TensorInfo};

/// This many logits are never all within 0 to 1 by chance.
const MANY_VALUES: usize = 10;
const SET_ACTIVATION: &str = "Set `activation` in the model's `output` table to \"none\", \"sigmoid\" or \"softmax\"";

/// What the model's file says about the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Declaration {
    Probabilities,
    Logits,
    LikelyProbabilities,
    LikelyLogits,
    Nothing,
}

impl Declaration {
    fn of(hints: &Hints, output: &TensorInfo) -> Self {
        match hints.last_operator.as_deref() {
            Some("Sigmoid" | "Softmax") => Self::Probabilities,
            Some("Gemm" | "MatMul" | "Conv" | "LogSoftmax") => Self::Logits,
            // This is a layer's bias, unless an ensemble averages its members.
            Some("Add") => Self::LikelyLogits,
            _ if is_named(output, &["logit"]) => Self::LikelyLogits,
            _ if is_named(output, &["prob", "sigmoid", "softmax"]) => Self::LikelyProbabilities,
            _ => Self::Nothing,
        }
    }
}

/// Turns an output's values into probabilities.
#[derive(Clone, Debug, PartialEq)]
pub struct Scorer {
    /// The number of values that compete: the classes, or the characters of one step.
    width: usize,
    declaration: Declaration,
    /// `None` until values have been seen.
    activation: Option<Activation>,
    /// Neither the file nor the values have shown which activation is right.
    is_assumed: bool,
}

impl Scorer {
    pub fn new(width: usize, output: &TensorInfo, settings: &DecodeSettings, hints: &Hints) -> Self {
        let declaration = Declaration::of(hints, output);
        let mut scorer = Self { width: width.max(1), declaration, activation: None, is_assumed: false };
        scorer.activation = settings.output.activation.or(match declaration {
            Declaration::Probabilities => Some(Activation::None),
            Declaration::Logits => Some(scorer.activation_for_logits()),
            _ => None,
        });
        scorer
    }

    fn activation_for_logits(&self) -> Activation {
        if self.width == 1 { Activation::Sigmoid } else { Activation::Softmax }
    }

    pub fn ends_in_activation(&self) -> bool {
        self.declaration == Declaration::Probabilities
    }

    fn are_distributions(&self, values: &[f32]) -> bool {
        self.width > 1 && values.chunks(self.width).all(is_distribution)
    }

    /// Whether this result alone shows the activation.
    fn is_decisive(&self, values: &[f32]) -> bool {
        has_logit(values) || values.len() >= MANY_VALUES && self.are_distributions(values)
    }

    /// It asks for probes even where `activation` is set, since a reload may take that setting away.
    pub fn needs_probe(&self, probe_outputs: &[Vec<Tensor>]) -> bool {
        let is_declared = matches!(self.declaration, Declaration::Probabilities | Declaration::Logits);
        !is_declared && !usable(probe_outputs).into_iter().any(|values| self.is_decisive(values))
    }

    /// Does nothing once the activation is known.
    pub fn choose(&mut self, results: &[impl AsRef<[Tensor]>]) {
        let results = usable(results);
        let Some(first) = results.first() else { return };
        if self.activation.is_some() {
            return;
        }
        let has_logits = results.iter().any(|values| has_logit(values));
        let are_distributions = results.iter().all(|values| self.are_distributions(values));
        let follows_the_input = results.iter().any(|values| values != first);
        let is_many = first.len() >= MANY_VALUES;
        let is_saturated = first.iter().all(|value| *value == 0.0 || *value == 1.0);
        let gives_probabilities = match self.declaration {
            _ if has_logits => false,
            Declaration::LikelyLogits => are_distributions && (follows_the_input || is_many),
            Declaration::LikelyProbabilities => true,
            _ => follows_the_input || are_distributions || is_many || is_saturated,
        };
        self.is_assumed =
            self.declaration == Declaration::Nothing && !has_logits && !follows_the_input && !are_distributions;
        self.activation = Some(if gives_probabilities { Activation::None } else { self.activation_for_logits() });
    }

    pub fn activation(&self) -> Activation {
        self.activation.unwrap_or(self.activation_for_logits())
    }

    pub fn check(&self, values: &[f32]) -> Result<(), Misfit> {
        if values.iter().any(|value| is_broken(*value)) {
            return Err(Misfit::not_numbers());
        }
        if self.activation() == Activation::None
            && let Some(score) = values.iter().find(|value| !is_probability(**value))
        {
            return Err(Misfit::impossible(format!("a score is {score}, outside 0 to 1"), SET_ACTIVATION));
        }
        Ok(())
    }

    pub fn doubt(&self) -> Option<Misfit> {
        let taken_as = if self.activation() == Activation::None { "probabilities" } else { "logits" };
        let observation = format!("the values could be logits or probabilities, and are taken as {taken_as}");
        self.is_assumed.then(|| Misfit::unusual(observation, SET_ACTIVATION))
    }

    /// `values` are those that compete with each other.
    pub fn probabilities(&self, values: &[f32]) -> Vec<f32> {
        match self.activation() {
            Activation::None => values.iter().map(|value| value.clamp(0.0, 1.0)).collect(),
            Activation::Sigmoid => values.iter().copied().map(sigmoid).collect(),
            Activation::Softmax => softmax(values),
        }
    }
}

/// Minus infinity is the logit of a class that has been masked out.
fn is_broken(value: f32) -> bool {
    value.is_nan() || value == f32::INFINITY
}

fn has_logit(values: &[f32]) -> bool {
    values.iter().any(|value| !is_probability(*value))
}

/// An extreme input can make a network overflow, which says nothing about its activation.
fn usable(results: &[impl AsRef<[Tensor]>]) -> Vec<&[f32]> {
    let all = results.iter().map(|outputs| first_values(outputs.as_ref()));
    all.filter(|values| !values.iter().any(|value| is_broken(*value))).collect()
}
