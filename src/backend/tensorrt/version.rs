//! TensorRT's version numbers.

use std::fmt;

use crate::model::LOWEST_TOP_K_LIMIT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: i32,
    pub minor: i32,
    pub patch: i32,
}

impl Version {
    /// From `getInferLibVersion()`: 8201 is 8.2.1, and 100300 is 10.3.0.
    pub fn from_number(number: i32) -> Self {
        let major_unit = if number >= 100_000 { 10_000 } else { 1_000 };
        Self { major: number / major_unit, minor: number % major_unit / 100, patch: number % 100 }
    }

    pub fn at_least(self, (major, minor): (i32, i32)) -> bool {
        (self.major, self.minor) >= (major, minor)
    }

    /// The most values that a `TopK` may keep, by what `NvInfer.h` says of `addTopK`.
    pub fn top_k_limit(self) -> i64 {
        if self.at_least((8, 4)) { 3840 } else { LOWEST_TOP_K_LIMIT }
    }

    pub fn highest_opset(self) -> i64 {
        [((10, 0), 20), ((8, 4), 17), ((8, 0), 13), ((7, 0), 11)]
            .into_iter()
            .find(|(since, _)| self.at_least(*since))
            .map_or(10, |(_, opset)| opset)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
