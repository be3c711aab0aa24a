//! How far one back end's outputs are from another's.

use crate::vision::Tensor;

/// A value has drifted if it is off by this much, plus this share of what it should be.
const TOLERANCE: f32 = 0.05;
const MAX_DRIFTED: f64 = 0.01;

#[derive(Debug, Default)]
pub struct Drift {
    pub values: usize,
    /// NaN, infinite or missing, where the reference has a number.
    broken: usize,
    drifted: usize,
    pub largest: f32,
}

pub fn between(actual: &[Tensor], expected: &[Tensor]) -> Drift {
    let mut drift = Drift::default();
    for expected in expected {
        let actual = actual.iter().find(|actual| actual.info.name == expected.info.name);
        let actual = actual.iter().flat_map(|actual| actual.values.iter().copied()).chain(std::iter::repeat(f32::NAN));
        for (expected, actual) in expected.values.iter().zip(actual).filter(|(expected, _)| expected.is_finite()) {
            let difference = (actual - expected).abs();
            drift.values += 1;
            drift.broken += usize::from(!actual.is_finite());
            drift.drifted += usize::from(difference > TOLERANCE * (1.0 + expected.abs()));
            drift.largest = drift.largest.max(difference);
        }
    }
    drift
}

impl Drift {
    /// Unless the values come in a fixed order, only broken ones tell anything.
    pub fn fault(&self, is_ordered: bool) -> Option<String> {
        if self.broken > 0 {
            return Some(format!("{} of {} output values are NaN or infinite", self.broken, self.values));
        }
        (is_ordered && self.drifted as f64 > MAX_DRIFTED * self.values as f64).then(|| {
            format!(
                "{} of {} output values drift from the CPU's, by up to {:.3}",
                self.drifted, self.values, self.largest
            )
        })
    }
}
