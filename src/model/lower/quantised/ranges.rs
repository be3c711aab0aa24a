//! The bounds that a graph's own nodes put on its tensors, so that no value is clipped twice.

use std::collections::HashMap;

use crate::model::inference::Site;

/// Each of their values is one of their first input's, or lies between two of those.
const KEEPING_THE_RANGE: &str = "DepthToSpace Expand Flatten Gather GlobalAveragePool GlobalMaxPool Identity MaxPool \
                                 ReduceMax ReduceMean Reshape Slice SpaceToDepth Split Squeeze Tile Transpose Unsqueeze";

#[derive(Clone, Copy)]
pub struct Range {
    pub low: f64,
    pub high: f64,
}

impl Range {
    const ANY: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    /// What is left of it after clipping to `bounds`.
    pub fn clipped(self, bounds: Self) -> Self {
        let clip = |value: f64| value.max(bounds.low).min(bounds.high);
        Self { low: clip(self.low), high: clip(self.high) }
    }

    fn joined(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }
}

#[derive(Default)]
pub struct Ranges(HashMap<String, Range>);

impl Ranges {
    pub fn get(&self, name: &str) -> Range {
        self.0.get(name).copied().unwrap_or(Range::ANY)
    }

    pub fn set(&mut self, name: &str, range: Range) {
        self.0.insert(name.into(), range);
    }

    pub fn add_node(&mut self, site: &Site) {
        if !site.node.is_standard() {
            return;
        }
        let Some(first) = site.node.input.first() else { return };
        let first = self.get(first);
        let range = match site.operator() {
            "Sigmoid" | "HardSigmoid" | "Softmax" => Range { low: 0.0, high: 1.0 },
            "Relu" => first.clipped(Range { low: 0.0, ..Range::ANY }),
            "Concat" => site.node.inputs().map(|name| self.get(name)).fold(first, Range::joined),
            "Resize" if site.text("mode", "nearest") == "nearest" => first,
            operator if KEEPING_THE_RANGE.split(' ').any(|keeping| keeping == operator) => first,
            _ => return,
        };
        for name in site.node.outputs() {
            self.set(name, range);
        }
    }
}
