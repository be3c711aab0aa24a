//! A node together with what is known of its inputs.

use super::{Known, MAX_ELEMENTS};
use crate::model::onnx::proto::Node;

pub struct Site<'a> {
    pub node: &'a Node,
    pub opset: i64,
    pub(super) inputs: Vec<Option<&'a Known>>,
}

/// Exporters write the extremes of an `i64` for "to the end". Held to this, sums cannot overflow.
fn bounded(number: i64) -> i64 {
    number.clamp(-MAX_ELEMENTS, MAX_ELEMENTS)
}

/// An axis counted from the front. It may be given from the back, as a negative number.
pub fn axis_of(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|axis| *axis < rank)
}

/// The elements that a `Slice` takes along one axis.
#[derive(Clone, Copy)]
pub struct Run {
    pub start: i64,
    pub step: i64,
    pub count: i64,
}

impl<'a> Site<'a> {
    pub fn operator(&self) -> &'a str {
        &self.node.op_type
    }

    pub fn has_input(&self, input: usize) -> bool {
        self.node.input.get(input).is_some_and(|name| !name.is_empty())
    }

    fn input(&self, input: usize) -> Option<&'a Known> {
        *self.inputs.get(input)?
    }

    pub fn element(&self, input: usize) -> i32 {
        self.input(input).map_or(0, |known| known.element)
    }

    pub fn shape(&self, input: usize) -> Option<&'a [i64]> {
        self.input(input)?.shape.as_deref()
    }

    pub fn values(&self, input: usize) -> Option<&'a [f64]> {
        self.input(input)?.values.as_deref()
    }

    pub fn integers(&self, input: usize) -> Option<Vec<i64>> {
        Some(self.values(input)?.iter().map(|value| bounded(*value as i64)).collect())
    }

    pub fn int(&self, attribute: &str, default: i64) -> i64 {
        self.node.attribute(attribute).map_or(default, |attribute| bounded(attribute.int.unwrap_or(0)))
    }

    pub fn float(&self, attribute: &str, default: f32) -> f32 {
        self.node.attribute(attribute).map_or(default, |attribute| attribute.float.unwrap_or(0.0))
    }

    pub fn text(&self, attribute: &str, default: &'a str) -> &'a str {
        let bytes = self.node.attribute(attribute).and_then(|attribute| attribute.string.as_ref());
        bytes.and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or(default)
    }

    pub fn ints(&self, attribute: &str) -> Option<Vec<i64>> {
        Some(self.node.attribute(attribute)?.ints.iter().copied().map(bounded).collect())
    }

    /// A list that older opsets give as an attribute and newer ones as an input. It is empty if it
    /// is left out, and `None` if it is not a constant.
    pub fn list(&self, attribute: &str, input: usize) -> Option<Vec<i64>> {
        if self.has_input(input) { self.integers(input) } else { Some(self.ints(attribute).unwrap_or_default()) }
    }

    /// The attribute `axis`, as an axis of the first input.
    pub fn axis(&self, default: i64) -> Option<usize> {
        axis_of(self.int("axis", default), self.shape(0)?.len())
    }

    /// The list `axes`, for a tensor of that rank.
    pub fn axes(&self, input: usize, rank: usize) -> Option<Vec<usize>> {
        self.list("axes", input)?.into_iter().map(|axis| axis_of(axis, rank)).collect()
    }

    /// The same, where leaving it out means every axis.
    pub fn axes_or_all(&self, input: usize, rank: usize) -> Option<Vec<usize>> {
        self.axes(input, rank).map(|axes| if axes.is_empty() { (0..rank).collect() } else { axes })
    }

    pub fn permutation(&self) -> Option<Vec<usize>> {
        let rank = self.shape(0)?.len();
        let order = self.ints("perm").unwrap_or_else(|| (0..rank as i64).rev().collect());
        let is_permutation = order.len() == rank && (0..rank as i64).all(|axis| order.contains(&axis));
        is_permutation.then(|| order.into_iter().map(|axis| axis as usize).collect())
    }

    /// For a `Slice`, by axis.
    pub fn runs(&self) -> Option<Vec<Run>> {
        let shape = self.shape(0)?;
        let mut runs: Vec<Run> = shape.iter().map(|extent| Run { start: 0, step: 1, count: *extent }).collect();
        let starts = self.list("starts", 1)?;
        let ends = self.list("ends", 2)?;
        let steps = self.list("steps", 4)?;
        for (index, axis) in self.axes_or_all(3, shape.len())?.into_iter().take(starts.len()).enumerate() {
            let extent = shape[axis];
            let step = steps.get(index).copied().unwrap_or(1);
            let from_front = |position: i64| if position < 0 { position + extent } else { position };
            let start = from_front(starts[index]);
            let end = from_front(*ends.get(index)?);
            let (start, length) = match step {
                0 => return None,
                1.. => (start.clamp(0, extent), end.clamp(0, extent) - start.clamp(0, extent)),
                _ => {
                    let start = start.max(0).min(extent - 1);
                    (start, start - end.clamp(-1, extent - 1))
                }
            };
            runs[axis] = Run { start, step, count: (length.max(0) + step.abs() - 1) / step.abs() };
        }
        Some(runs)
    }
}
