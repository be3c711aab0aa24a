//! What one result's values say about one variant, which is one way to read them.

use std::fmt;

pub const SET_COLUMNS: &str = "Say which column is which with `columns` in the model's `output` table";
pub const SET_UNITS: &str = "Set `units` or `columns` in the model's `output` table";
pub const SET_ACTIVATION: &str = "Set `activation` or `columns` in the model's `output` table";
pub const SET_BACKGROUND: &str = "Set `background` or `columns` in the model's `output` table";

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// The number of rows that are not padding.
    pub evidence: usize,
    pub misfit: Option<Misfit>,
    /// Of several impossible variants, the one that passed the most rules is the nearest to the truth.
    pub rules_passed: usize,
}

#[derive(Clone, Debug)]
pub struct Misfit {
    /// No model of this kind gives such values. Otherwise they are only unlikely.
    pub is_impossible: bool,
    pub observation: String,
    pub remedy: &'static str,
}

impl Misfit {
    pub fn impossible(observation: impl fmt::Display, remedy: &'static str) -> Self {
        Self { is_impossible: true, observation: observation.to_string(), remedy }
    }

    pub fn unusual(observation: impl fmt::Display, remedy: &'static str) -> Self {
        Self { is_impossible: false, ..Self::impossible(observation, remedy) }
    }

    pub fn not_numbers() -> Self {
        Self::impossible(
            "the output has NaN or infinite values",
            "The network has overflowed: try precision = \"fp32\", and check `mean` and `std`",
        )
    }
}

impl Assessment {
    pub fn of_one(misfit: Option<Misfit>) -> Self {
        Self { evidence: 1, misfit, rules_passed: 0 }
    }

    pub fn is_good_fit(&self) -> bool {
        self.misfit.is_none() && self.evidence > 0
    }

    pub fn is_impossible(&self) -> bool {
        self.misfit.as_ref().is_some_and(|misfit| misfit.is_impossible)
    }
}
