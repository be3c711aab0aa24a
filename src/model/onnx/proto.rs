//! ONNX's messages. What is only carried along is kept as opaque bytes, so that a model which is
//! written again loses nothing that a back end reads. Weights share the file's buffer.

use std::collections::HashSet;

use bytes::Bytes;
use prost::Message;

pub const FLOAT: i32 = 1;
pub const UINT8: i32 = 2;
pub const INT8: i32 = 3;
pub const UINT16: i32 = 4;
pub const INT16: i32 = 5;
pub const INT32: i32 = 6;
pub const INT64: i32 = 7;
pub const BOOL: i32 = 9;
pub const FLOAT16: i32 = 10;
pub const DOUBLE: i32 = 11;

#[derive(Clone, PartialEq, Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(message, required, tag = "7")]
    pub graph: Graph,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "14")]
    pub metadata_props: Vec<Property>,
    #[prost(bytes = "bytes", repeated, tag = "25")]
    pub functions: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct OperatorSet {
    #[prost(string, required, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Property {
    #[prost(string, required, tag = "1")]
    pub key: String,
    #[prost(string, required, tag = "2")]
    pub value: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<Value>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<Value>,
    #[prost(message, repeated, tag = "13")]
    pub value_info: Vec<Value>,
    #[prost(bytes = "bytes", repeated, tag = "15")]
    pub sparse_initializer: Vec<Bytes>,
}

/// Only read, and never written again.
#[derive(Clone, PartialEq, Message)]
pub struct Function {
    #[prost(message, repeated, tag = "7")]
    pub node: Vec<Node>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(string, tag = "8")]
    pub overload: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, optional, tag = "2")]
    pub float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub int: Option<i64>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub string: Option<Bytes>,
    #[prost(message, optional, boxed, tag = "5")]
    pub tensor: Option<Box<Tensor>>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    pub graph: Option<Bytes>,
    #[prost(float, repeated, packed = "false", tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, packed = "false", tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = "9")]
    pub strings: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "10")]
    pub tensors: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "11")]
    pub graphs: Vec<Bytes>,
    #[prost(int32, tag = "20")]
    pub kind: i32,
    #[prost(bytes = "bytes", optional, tag = "22")]
    pub sparse_tensor: Option<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Tensor {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub string_data: Vec<Bytes>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", optional, tag = "9")]
    pub raw_data: Option<Bytes>,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<Property>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Value {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub kind: Option<Type>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Type {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorType>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorType {
    #[prost(int32, tag = "1")]
    pub element: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<Dimension>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = "1")]
    pub value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub symbol: Option<String>,
}

impl Graph {
    /// Drops the nodes and weights that no output needs.
    pub fn prune(&mut self) {
        if self.node.iter().any(Node::has_subgraph) {
            return;
        }
        let mut needed: HashSet<String> = self.output.iter().map(|output| output.name.clone()).collect();
        for node in std::mem::take(&mut self.node).into_iter().rev() {
            if node.outputs().any(|name| needed.contains(name)) {
                needed.extend(node.inputs().cloned());
                self.node.push(node);
            }
        }
        self.node.reverse();
        self.initializer.retain(|weights| needed.contains(&weights.name));
    }
}

impl Attribute {
    pub fn of_int(name: &str, value: i64) -> Self {
        Self { name: name.into(), int: Some(value), kind: 2, ..Self::default() }
    }

    pub fn of_float(name: &str, value: f32) -> Self {
        Self { name: name.into(), float: Some(value), kind: 1, ..Self::default() }
    }

    pub fn of_text(name: &str, value: &str) -> Self {
        Self { name: name.into(), string: Some(Bytes::copy_from_slice(value.as_bytes())), kind: 3, ..Self::default() }
    }

    pub fn of_ints(name: &str, values: &[i64]) -> Self {
        Self { name: name.into(), ints: values.to_vec(), kind: 7, ..Self::default() }
    }
}

impl Node {
    /// A node with one input and one output.
    pub fn simple(operator: &str, input: &str, output: &str, attribute: Vec<Attribute>) -> Self {
        let [input, output] = [input, output].map(|name| vec![name.into()]);
        Self { op_type: operator.into(), input, output, attribute, ..Self::default() }
    }

    pub fn cast(input: &str, output: &str, element: i32) -> Self {
        Self::simple("Cast", input, output, vec![Attribute::of_int("to", element.into())])
    }

    pub fn is_standard(&self) -> bool {
        ["", "ai.onnx"].contains(&&*self.domain)
    }

    /// A `QuantizeLinear` or a `DequantizeLinear`. ONNX Runtime also has both in a domain of its own.
    pub fn is_quantising(&self) -> bool {
        ["QuantizeLinear", "DequantizeLinear"].contains(&&*self.op_type)
    }

    /// The name by which a viewer shows it.
    pub fn title(&self) -> &str {
        self.output.first().filter(|_| self.name.is_empty()).unwrap_or(&self.name)
    }

    /// It is a branch or a loop, whose body may read any tensor without listing it as an input.
    pub fn has_subgraph(&self) -> bool {
        self.attribute.iter().any(|attribute| attribute.graph.is_some() || !attribute.graphs.is_empty())
    }

    /// An empty name stands for an optional input that is left out.
    pub fn inputs(&self) -> impl Iterator<Item = &String> {
        self.input.iter().filter(|name| !name.is_empty())
    }

    pub fn outputs(&self) -> impl Iterator<Item = &String> {
        self.output.iter().filter(|name| !name.is_empty())
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }
}

impl Tensor {
    pub fn of_integers(name: String, dims: Vec<i64>, values: &[i64]) -> Self {
        let raw_data = Some(values.iter().flat_map(|value| value.to_le_bytes()).collect());
        Self { name, dims, data_type: INT64, raw_data, ..Self::default() }
    }
}

impl Value {
    pub fn new(name: &str, element: i32, shape: Option<&[usize]>) -> Self {
        let dimension = |extent: &usize| Dimension { value: Some(*extent as i64), symbol: None };
        let shape = shape.map(|shape| Shape { dim: shape.iter().map(dimension).collect() });
        Self { name: name.into(), kind: Some(Type { tensor: Some(TensorType { element, shape }) }) }
    }

    pub fn tensor(&self) -> Option<&TensorType> {
        self.kind.as_ref()?.tensor.as_ref()
    }
}
