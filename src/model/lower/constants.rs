//! Weights of any size, including those that an exporter passes through nodes before it uses them.

use std::collections::HashMap;

use super::misreadings::{EVERY_RELEASE, Release};
use crate::model::inference::{Inferred, element_count};
use crate::model::onnx::proto::{BOOL, Graph, Node, Tensor};

/// These only change the type, the shape or the order of their first input.
const PASSING: [&str; 7] = ["Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"];
/// Far more such nodes in a row than any exporter writes. A malformed graph may have a circle of them.
const MAX_CHAIN: usize = 256;

/// Operators, those of their inputs that a parser takes only as weights, and the last version of which that is true.
const ONLY_AS_WEIGHTS: [(&str, &[usize], Release); 11] = [
    ("BatchNormalization Reshape Slice", &[1, 2, 3, 4], (6, 0)),
    ("Clip", &[1, 2], (7, 2)),
    ("Pad Split", &[1, 2], (8, 0)),
    ("Resize", &[2], (8, 2)),
    ("Upsample", &[1], (8, 2)),
    ("Conv ConvTranspose", &[1, 2], (8, 4)),
    ("TopK", &[1], (8, 5)),
    ("InstanceNormalization", &[1, 2], (8, 6)),
    ("CumSum Squeeze Unsqueeze", &[1], EVERY_RELEASE),
    ("ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare", &[1], EVERY_RELEASE),
    ("Pad", &[3], EVERY_RELEASE),
];

/// The positions of the node's inputs that the parser takes only as weights, and not as another node's result.
pub fn inputs_needed_as_weights(node: &Node, release: Release) -> Vec<usize> {
    // A `Resize` that is given sizes does not read its scales.
    if node.op_type == "Resize" && node.input.len() > 3 {
        return Vec::new();
    }
    let rows = ONLY_AS_WEIGHTS
        .iter()
        .filter(|(operators, _, last)| release <= *last && operators.split(' ').any(|known| known == node.op_type));
    let is_given = |input: &usize| node.input.get(*input).is_some_and(|name| !name.is_empty());
    rows.flat_map(|(_, inputs, _)| inputs.iter().copied()).filter(is_given).collect()
}

pub struct Constants<'a> {
    initializers: HashMap<&'a str, &'a Tensor>,
    makers: HashMap<&'a str, &'a Node>,
}

impl<'a> Constants<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        Self {
            initializers: graph.initializer.iter().map(|weights| (&*weights.name, weights)).collect(),
            makers: graph.node.iter().flat_map(|node| node.outputs().map(move |name| (&**name, node))).collect(),
        }
    }

    /// The node that makes a tensor.
    pub fn maker(&self, name: &str) -> Option<&'a Node> {
        self.makers.get(name).copied()
    }

    /// The tensor as weights. `None` if it depends on an input, or cannot be worked out.
    pub fn get(&self, name: &str, inferred: &Inferred) -> Option<Tensor> {
        let mut chain = Vec::new();
        let mut source = name;
        while let Some(node) = self.maker(source).filter(|node| PASSING.contains(&&*node.op_type)) {
            if chain.len() == MAX_CHAIN || !node.is_standard() {
                return None;
            }
            chain.push(node);
            source = node.input.first()?;
        }
        let first = match self.initializers.get(source) {
            Some(weights) => (*weights).clone(),
            None => self.maker(source)?.constant().or_else(|| inferred.as_constant(source))?,
        };
        let last = chain.into_iter().rev().try_fold(first, |weights, node| passed_through(node, weights, inferred))?;
        Some(Tensor { name: name.into(), ..last })
    }
}

/// A tensor's numbers, if it has as many as its shape says.
pub fn numbers_of(tensor: &Tensor) -> Option<Vec<f64>> {
    tensor.numbers().filter(|numbers| Some(numbers.len() as i64) == element_count(&tensor.dims))
}

fn passed_through(node: &Node, weights: Tensor, inferred: &Inferred) -> Option<Tensor> {
    if node.op_type == "Identity" {
        return Some(weights);
    }
    let output = node.output.first()?;
    let shape = inferred.shape(output)?;
    let element = inferred.element(output);
    let mut numbers = numbers_of(&weights)?;
    if node.op_type == "Transpose" {
        let order =
            inferred.site(node, inferred.opset()).permutation().filter(|order| order.len() == weights.dims.len())?;
        numbers = transposed(&numbers, &weights.dims, &order);
    } else if element == BOOL {
        numbers = numbers.into_iter().map(|number| f64::from(number != 0.0)).collect();
    }
    Tensor::of_numbers(output, element, shape, &numbers)
}

fn transposed(numbers: &[f64], shape: &[i64], order: &[usize]) -> Vec<f64> {
    let strides: Vec<i64> = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
    let number_at = |mut position: i64| {
        let mut source = 0;
        for axis in order.iter().rev() {
            source += position % shape[*axis] * strides[*axis];
            position /= shape[*axis];
        }
        numbers[source as usize]
    };
    (0..numbers.len() as i64).map(number_at).collect()
}
