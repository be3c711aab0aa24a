//! Puts FP16 into the graph itself, for a runtime that computes each node in its inputs' type.
//!
//! Convolutions and matrix products go to FP16, and so do the plain steps between them. Whatever
//! sums many values or magnifies an error stays in FP32, as does all that comes after the last
//! product: that is where boxes are worked out, in more pixels than FP16 can tell apart.

use std::collections::{HashMap, HashSet};

use half::f16;

use crate::model::Onnx;
use crate::model::inference::Inferred;
use crate::model::onnx::proto::{FLOAT, FLOAT16, Graph, Node, Tensor, Value};

const PRODUCTS: [&str; 5] = ["Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum"];
/// These follow their inputs into FP16.
const PLAIN: &str = "Add AveragePool BatchNormalization Clip Concat DepthToSpace Elu Expand Flatten Gather \
                     GatherElements Gelu GlobalMaxPool HardSigmoid HardSwish Identity LeakyRelu Max MaxPool Min Mish Mul \
                     PRelu Pad Relu Reshape Resize Sigmoid Slice SpaceToDepth Split Squeeze Sum Tanh Tile Transpose \
                     Unsqueeze";

/// The exceptions to the rules of `in_half_precision`.
#[derive(Clone, Debug, Default)]
pub struct HalfPrecision {
    /// These inputs and outputs cross a cut, and become FP16. The others keep their types.
    pub carried: HashSet<String>,
    /// A node that reads or makes one of these tensors stays in FP32.
    pub overflowing: HashSet<String>,
}

pub fn in_half_precision(onnx: &Onnx, HalfPrecision { carried, overflowing }: &HalfPrecision) -> Onnx {
    let source = &onnx.proto.graph;
    let inferred = Inferred::of(onnx);
    let mut converter = Converter {
        inferred: &inferred,
        constants: source
            .initializer
            .iter()
            .cloned()
            .chain(source.node.iter().filter_map(Node::constant))
            .map(|tensor| (tensor.name.clone(), tensor))
            .collect(),
        names: HashMap::new(),
        made_in_half: HashSet::new(),
        graph: Graph { node: Vec::new(), value_info: Vec::new(), ..source.clone() },
    };
    let is_halved = |port: &Value| carried.contains(&port.name) && inferred.element(&port.name) == FLOAT;
    for input in source.input.iter().filter(|input| is_halved(input)) {
        converter.made_in_half.insert(input.name.clone());
        converter.names.insert((input.name.clone(), FLOAT16), input.name.clone());
    }
    let port_types: HashMap<&String, i32> =
        source.output.iter().map(|port| (&port.name, if is_halved(port) { FLOAT16 } else { FLOAT })).collect();
    // A body may read any tensor by its name, and then expects FP32.
    let leading =
        if source.node.iter().any(Node::has_subgraph) { HashSet::new() } else { leading_to_a_product(source, carried) };
    let dequantised: HashSet<&String> =
        source.node.iter().filter(|node| node.op_type == "DequantizeLinear").flat_map(Node::outputs).collect();
    for node in &source.node {
        let overflows = node.inputs().chain(node.outputs()).any(|name| overflowing.contains(name));
        let leads_to_a_product = node.outputs().any(|name| leading.contains(name));
        // What reads a `DequantizeLinear` is fused with it into INT8, unless a `Cast` comes between them.
        let is_int8 = node.inputs().any(|name| dequantised.contains(name));
        converter.add(node, leads_to_a_product && !overflows && !is_int8, &port_types);
    }
    let mut graph = converter.graph;
    for port in graph.input.iter_mut().chain(&mut graph.output).filter(|port| is_halved(port)) {
        *port = Value::new(&port.name, FLOAT16, inferred.extents(&port.name).as_deref());
    }
    graph.prune();
    let mut halved: Vec<&String> = carried.iter().collect();
    halved.sort();
    onnx.derived(graph, &format!("FP16 by rules {}, with {halved:?}", super::RULES_VERSION))
}

/// The products' own outputs, and every tensor that a product or a later slice depends on.
fn leading_to_a_product<'a>(graph: &'a Graph, carried: &'a HashSet<String>) -> HashSet<&'a String> {
    let mut leading: HashSet<&String> = carried.iter().collect();
    for node in graph.node.iter().rev() {
        if PRODUCTS.contains(&&*node.op_type) || node.outputs().any(|name| leading.contains(name)) {
            leading.extend(node.inputs().chain(node.outputs()));
        }
    }
    leading
}

struct Converter<'a> {
    inferred: &'a Inferred,
    constants: HashMap<String, Tensor>,
    /// What the new graph calls each FP32 tensor of the old one, in each type that it has it in.
    names: HashMap<(String, i32), String>,
    made_in_half: HashSet<String>,
    graph: Graph,
}

impl Converter<'_> {
    fn add(&mut self, original: &Node, may_be_half: bool, port_types: &HashMap<&String, i32>) {
        // A `Resize` takes its scales in FP32, whatever it resizes.
        let data_inputs = if original.op_type == "Resize" { 1 } else { original.input.len() };
        let inferred = self.inferred;
        let is_float = |name: &String| inferred.element(name) == FLOAT;
        let data: Vec<&String> = original.input.iter().take(data_inputs).filter(|name| !name.is_empty()).collect();
        let is_plain = PLAIN.split(' ').any(|operator| operator == original.op_type);
        let is_half = may_be_half
            && original.is_standard()
            && original.outputs().next().is_some_and(is_float)
            && data.iter().all(|name| self.inferred.element(name) != 0 && self.fits_in_half(name))
            && (PRODUCTS.contains(&&*original.op_type)
                || is_plain && data.iter().any(|name| self.made_in_half.contains(*name)));
        let element = if is_half { FLOAT16 } else { FLOAT };

        let mut node = original.clone();
        for (index, name) in node.input.iter_mut().enumerate().filter(|(_, name)| is_float(name)) {
            *name = self.in_type(name, if index < data_inputs { element } else { FLOAT });
        }
        let mut ports = Vec::new();
        for name in node.output.iter_mut().filter(|name| is_float(name)) {
            let old = name.clone();
            let port_type = port_types.get(&old).copied();
            if port_type.unwrap_or(FLOAT) != element {
                *name = typed_name(&old, element);
                ports.extend(port_type.map(|port_type| (old.clone(), name.clone(), port_type)));
            }
            if is_half {
                self.made_in_half.insert(old.clone());
            }
            self.names.insert((old, element), name.clone());
        }
        self.graph.node.push(node);
        for (port, made, element) in ports {
            self.cast(&made, &port, element);
            self.names.insert((port.clone(), element), port);
        }
    }

    fn fits_in_half(&self, name: &str) -> bool {
        let values = self.constants.get(name).filter(|tensor| tensor.data_type == FLOAT).and_then(Tensor::numbers);
        values.is_none_or(|values| values.iter().all(|value| value.is_infinite() || value.abs() <= f16::MAX.to_f64()))
    }

    /// The tensor in that type, converted now if it has not been yet.
    fn in_type(&mut self, name: &str, element: i32) -> String {
        if let Some(converted) = self.names.get(&(name.into(), element)) {
            return converted.clone();
        }
        let other = if element == FLOAT { FLOAT16 } else { FLOAT };
        let source = self.names.get(&(name.into(), other)).cloned();
        if element == FLOAT && !self.made_in_half.contains(name) {
            return name.into();
        }
        let converted = typed_name(name, element);
        let constant = self.constants.get(name);
        match constant.and_then(|weights| Tensor::of_numbers(&converted, element, &weights.dims, &weights.numbers()?)) {
            Some(weights) => self.graph.initializer.push(weights),
            None => self.cast(source.as_deref().unwrap_or(name), &converted, element),
        }
        self.names.insert((name.into(), element), converted.clone());
        converted
    }

    fn cast(&mut self, from: &str, to: &str, element: i32) {
        self.graph.node.push(Node::cast(from, to, element));
    }
}

fn typed_name(name: &str, element: i32) -> String {
    format!("{name}/tasuki_{}", if element == FLOAT16 { "fp16" } else { "fp32" })
}
