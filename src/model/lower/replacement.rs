//! The nodes and constants that take one node's place.

use crate::model::inference::Site;
use crate::model::onnx::proto::{Attribute, FLOAT, Node, Tensor};

/// Rules write operators in the forms of this opset, unless the graph's own is newer.
const USUAL_OPSET: i64 = 13;

/// Tensors go by their names.
pub struct Replacement {
    pub nodes: Vec<Node>,
    pub constants: Vec<Tensor>,
    /// The opset whose forms the nodes have.
    pub opset: i64,
    /// The type of the replaced node's first input, which `number` gives too.
    element: i32,
    replaced_output: String,
    /// New names start with it.
    prefix: String,
}

impl Replacement {
    /// For a rule that writes other operators, in a graph of `opset`.
    pub fn of(site: &Site, opset: i64) -> Self {
        Self::in_forms_of(site, opset.max(USUAL_OPSET))
    }

    pub fn in_forms_of(site: &Site, opset: i64) -> Self {
        let replaced_output = site.node.output.first().cloned().unwrap_or_default();
        // The last node of a replacement may be replaced in turn. It has the same output, and reads
        // tensors whose names the new ones must not repeat.
        let mut prefix = format!("{replaced_output}/tasuki_");
        while site.node.inputs().any(|name| name.starts_with(&prefix)) {
            prefix.push_str("again_");
        }
        Self {
            nodes: Vec::new(),
            constants: Vec::new(),
            opset,
            element: if site.element(0) == 0 { FLOAT } else { site.element(0) },
            replaced_output,
            prefix,
        }
    }

    fn next_name(&self, kind: &str) -> String {
        format!("{}{kind}_{}", self.prefix, self.nodes.len() + self.constants.len())
    }

    pub fn constant(&mut self, element: i32, shape: &[i64], values: &[f64]) -> String {
        let name = self.next_name("constant");
        self.constants.extend(Tensor::of_numbers(&name, element, shape, values));
        name
    }

    pub fn weights(&mut self, weights: Tensor) -> String {
        let name = self.next_name("constant");
        self.constants.push(Tensor { name: name.clone(), ..weights });
        name
    }

    pub fn number(&mut self, value: f64) -> String {
        self.constant(self.element, &[], &[value])
    }

    pub fn list(&mut self, values: &[i64]) -> String {
        let name = self.next_name("constant");
        self.constants.push(Tensor::of_integers(name.clone(), vec![values.len() as i64], values));
        name
    }

    pub fn node_with(&mut self, operator: &str, inputs: &[&str], attribute: Vec<Attribute>) -> String {
        let name = self.next_name(operator);
        let input = inputs.iter().map(ToString::to_string).collect();
        let output = vec![name.clone()];
        let op_type = operator.into();
        self.nodes.push(Node { input, output, name: name.clone(), op_type, attribute, ..Node::default() });
        name
    }

    pub fn node(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.node_with(operator, inputs, Vec::new())
    }

    /// A binary operator whose second input is a plain number.
    pub fn with_number(&mut self, operator: &str, input: &str, value: f64) -> String {
        let number = self.number(value);
        self.node(operator, &[input, &number])
    }

    /// Not a `Clip`, whose FP16 bounds TensorRT 8 reads as FP32.
    pub fn clamp(&mut self, input: &str, low: f64, high: f64) -> String {
        let raised = self.with_number("Max", input, low);
        self.with_number("Min", &raised, high)
    }

    pub fn cast(&mut self, input: &str, element: i32) -> String {
        self.node_with("Cast", &[input], vec![Attribute::of_int("to", element.into())])
    }

    pub fn reshape(&mut self, input: &str, shape: &[i64]) -> String {
        let shape = self.list(shape);
        self.node("Reshape", &[input, &shape])
    }

    pub fn transpose(&mut self, input: &str, order: &[i64]) -> String {
        self.node_with("Transpose", &[input], vec![Attribute::of_ints("perm", order)])
    }

    pub fn gather(&mut self, input: &str, indices: &str, axis: usize) -> String {
        self.node_with("Gather", &[input, indices], vec![Attribute::of_int("axis", axis as i64)])
    }

    /// A reduction that keeps the axes.
    pub fn reduce(&mut self, operator: &str, input: &str, axes: &[i64]) -> String {
        if self.opset < if operator == "ReduceSum" { 13 } else { 18 } {
            return self.node_with(operator, &[input], vec![Attribute::of_ints("axes", axes)]);
        }
        let axes = self.list(axes);
        self.node(operator, &[input, &axes])
    }

    /// The last node's result takes the place of the replaced node's first output.
    pub fn finish(mut self) -> Self {
        if let Some(last) = self.nodes.last_mut() {
            last.output[0] = self.replaced_output.clone();
        }
        self
    }
}
