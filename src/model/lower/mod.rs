//! Rewrites a graph for a runtime that lacks some of what it uses, without changing its answer.

mod bodies;
mod booleans;
mod bytes;
mod check;
mod constants;
mod forms;
mod grid_sample;
mod half;
mod misreadings;
mod norms;
mod operators;
mod quantised;
mod replacement;
mod resize;
mod rewriter;
mod tail;
#[cfg(test)]
mod tests;
mod widen;

use std::collections::BTreeSet;

use super::Onnx;
use crate::error::Result;
pub use check::Comparison;
pub use half::{HalfPrecision, in_half_precision};
pub(super) use norms::squares_in;
pub use quantised::QuantisedGraph;
use replacement::Replacement;
use rewriter::Rewriter;
pub(super) use tail::tail_starts;
pub use tail::{
    LOWEST_TOP_K_LIMIT, Suppression, SuppressionKind, Tail, split_off_tail, split_off_tail_for, top_k_above,
};
pub use widen::in_single_precision;

/// Part of a rewritten graph's digest. Raise it when a rule changes, so that engines are built again.
/// A new rule needs only a name among the `Rewriter`'s workarounds, which spares the graphs that do not use it.
const RULES_VERSION: u32 = 1;

/// The part of ONNX that a runtime understands.
#[derive(Clone, Debug)]
pub struct Dialect {
    /// TensorRT's major and minor version, for the faults of its parser.
    pub release: (i32, i32),
    /// The newest opset whose forms it reads.
    pub opset: i64,
    pub lacking: Vec<&'static str>,
    /// It takes an input of bytes, as long as nothing is done with that but a `Cast`.
    pub takes_bytes: bool,
}

pub struct Lowered {
    pub onnx: Onnx,
    /// What had to be rewritten, such as `Mod`. If there is nothing, `onnx` is the original.
    pub changes: BTreeSet<String>,
    original: Onnx,
}

/// An operator that the runtime lacks stays in the graph if there is no exact way to do without it.
pub fn lower(original: &Onnx, dialect: &Dialect) -> Result<Lowered> {
    let mut lowered = Lowered { onnx: original.clone(), changes: BTreeSet::new(), original: original.clone() };
    lowered.replace(bytes::as_floats(&lowered.onnx, dialect.takes_bytes)?, "uint8");
    lowered.replace(norms::without_overflow(&lowered.onnx), "normalisations, against overflow in FP16");
    let mut rewriter = Rewriter::new(&lowered.onnx, dialect);
    rewriter.add_all()?;
    if !lowered.changes.is_empty() || !rewriter.changes.is_empty() {
        let changes = std::mem::take(&mut rewriter.changes);
        lowered.onnx = rewriter.finish();
        lowered.changes.extend(changes);
    }
    if dialect.release.0 == 7 {
        lowered.replace(booleans::as_comparisons(&lowered.onnx), "boolean constants");
    }
    Ok(lowered)
}

impl Lowered {
    /// Takes the graph that a pass has made, if it has made one.
    fn replace(&mut self, onnx: Option<Onnx>, change: &str) {
        if let Some(onnx) = onnx {
            self.onnx = onnx;
            self.changes.insert(change.into());
        }
    }
}
