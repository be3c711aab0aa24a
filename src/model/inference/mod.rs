//! What can be known of a graph's tensors without running it: their element types, their shapes,
//! and the values of small constants, shape arithmetic included.
//!
//! A graph may be malformed or have operators of its own. What does not follow from it is left
//! unknown, and so is all that depends on that.

mod elements;
mod shapes;
mod site;
mod values;

use std::collections::HashMap;

use super::Onnx;
use super::onnx::proto::{Node, Tensor, Value};
pub(super) use shapes::of_outputs as output_shapes;
pub(super) use site::Site;

/// Shapes past these are taken for unknown, which keeps all arithmetic on them within an `i64`.
const MAX_RANK: usize = 8;
const MAX_ELEMENTS: i64 = 1 << 31;
/// The values of larger constants are not worked out, and neither are any past the graph's budget.
const MAX_VALUES: i64 = 1 << 16;
const VALUES_IN_A_GRAPH: i64 = 1 << 21;

#[derive(Clone, Debug, Default)]
pub(super) struct Known {
    /// A value of `TensorProto.DataType`, or 0.
    pub element: i32,
    pub shape: Option<Vec<i64>>,
    /// In row-major order, as many as the shape says.
    pub values: Option<Vec<f64>>,
}

pub(super) struct Inferred {
    opset: i64,
    tensors: HashMap<String, Known>,
    /// What the file says of its own tensors. Believed only for operators that have no rule here.
    stated: HashMap<String, Known>,
    values_left: i64,
}

/// `None` if that is no shape, or past the limits.
pub(super) fn element_count(shape: &[i64]) -> Option<i64> {
    let are_extents = shape.len() <= MAX_RANK && shape.iter().all(|extent| (0..=MAX_ELEMENTS).contains(extent));
    let nonzero = shape.iter().try_fold(1_i64, |count, extent| count.checked_mul(*extent.max(&1)))?;
    (are_extents && nonzero <= MAX_ELEMENTS).then(|| shape.iter().product())
}

impl Known {
    fn stated_by(value: &Value) -> Self {
        let extents = |shape: &super::onnx::proto::Shape| -> Option<Vec<i64>> {
            shape.dim.iter().map(|axis| axis.value.filter(|extent| *extent > 0)).collect()
        };
        let shape = value.tensor().and_then(|tensor| extents(tensor.shape.as_ref()?));
        Self {
            element: value.tensor().map_or(0, |tensor| tensor.element),
            shape: shape.filter(|shape| element_count(shape).is_some()),
            values: None,
        }
    }

    fn of_constant(tensor: &Tensor) -> Self {
        let count = element_count(&tensor.dims);
        // Only a network's weights are both large and floating-point, and no shape depends on them.
        let most = if elements::is_float(tensor.data_type) { 256 } else { MAX_VALUES };
        let values = count.filter(|count| *count <= most).and_then(|_| tensor.numbers());
        Self { element: tensor.data_type, shape: count.map(|_| tensor.dims.clone()), values }
    }
}

impl Inferred {
    pub fn of(onnx: &Onnx) -> Self {
        let mut inferred = Self::before_nodes(onnx);
        for node in &onnx.proto.graph.node {
            inferred.add_node(node, inferred.opset);
        }
        inferred
    }

    /// Knows the inputs and the weights.
    pub fn before_nodes(onnx: &Onnx) -> Self {
        let graph = &onnx.proto.graph;
        let named = |value: &Value| (value.name.clone(), Known::stated_by(value));
        let mut inferred = Self {
            opset: onnx.opset(),
            tensors: graph.input.iter().map(named).collect(),
            stated: graph.value_info.iter().chain(&graph.output).map(named).collect(),
            values_left: VALUES_IN_A_GRAPH,
        };
        for weights in &graph.initializer {
            inferred.add_constant(weights);
        }
        inferred
    }

    pub fn add_constant(&mut self, tensor: &Tensor) {
        self.add(&tensor.name, Known::of_constant(tensor));
    }

    /// The node has the form that its operator has in `opset`.
    pub fn add_node(&mut self, node: &Node, opset: i64) {
        let site = self.site(node, opset);
        let outputs: Vec<Known> = if node.is_standard() && node.op_type == "Constant" {
            vec![node.constant().map(|tensor| Known::of_constant(&tensor)).unwrap_or_default()]
        } else if let Some(shapes) = shapes::of_outputs(&site) {
            let known = |output: usize| {
                let element = elements::of_output(&site, output);
                let shape = shapes.get(output).filter(|shape| element_count(shape).is_some()).cloned();
                let small = shape.as_ref().filter(|shape| output == 0 && element_count(shape) <= Some(MAX_VALUES));
                let values = small.filter(|_| self.values_left > 0).and_then(|shape| values::of(&site, shape, element));
                Known { element, shape, values }
            };
            (0..node.output.len()).map(known).collect()
        } else {
            node.output.iter().map(|name| self.stated.get(name).cloned().unwrap_or_default()).collect()
        };
        for (name, known) in node.output.iter().zip(outputs).filter(|(name, _)| !name.is_empty()) {
            self.add(name, known);
        }
    }

    fn add(&mut self, name: &str, mut known: Known) {
        let count = known.shape.as_deref().and_then(element_count);
        known.values = known.values.filter(|values| Some(values.len() as i64) == count);
        // The few numbers of shape arithmetic are always worth keeping.
        if let Some(count) = count.filter(|count| *count > 16 && known.values.is_some()) {
            self.values_left -= count;
            known.values = known.values.filter(|_| self.values_left > 0);
        }
        self.tensors.insert(name.into(), known);
    }

    pub fn site<'a>(&'a self, node: &'a Node, opset: i64) -> Site<'a> {
        Site { node, opset, inputs: node.input.iter().map(|name| self.get(name)).collect() }
    }

    pub fn opset(&self) -> i64 {
        self.opset
    }

    pub fn get(&self, name: &str) -> Option<&Known> {
        self.tensors.get(name).filter(|_| !name.is_empty())
    }

    /// 0 where it is not known.
    pub fn element(&self, name: &str) -> i32 {
        self.get(name).map_or(0, |known| known.element)
    }

    pub fn shape(&self, name: &str) -> Option<&[i64]> {
        self.get(name)?.shape.as_deref()
    }

    pub fn extents(&self, name: &str) -> Option<Vec<usize>> {
        Some(self.shape(name)?.iter().map(|extent| *extent as usize).collect())
    }

    /// The tensor as weights, if its values are known.
    pub fn as_constant(&self, name: &str) -> Option<Tensor> {
        let Known { element, shape, values } = self.get(name)?;
        Tensor::of_numbers(name, *element, shape.as_ref()?, values.as_ref()?)
    }
}
