//! Takes FP16 out of a graph that was exported in it, so that an engine of it can compute in FP32.

use std::collections::HashSet;

use crate::model::Onnx;
use crate::model::onnx::proto::{Attribute, FLOAT, FLOAT16, Graph, Node, Tensor, Value};

/// Its inputs and outputs keep their types. `None` if it has nothing in FP16, or has a body, which would expect FP16.
pub fn in_single_precision(onnx: &Onnx) -> Option<Onnx> {
    let source = &onnx.proto.graph;
    let is_half = |port: &&Value| port.tensor().is_some_and(|tensor| tensor.element == FLOAT16);
    let weights: HashSet<&String> = source.initializer.iter().map(|tensor| &tensor.name).collect();
    let half_inputs: Vec<&Value> =
        source.input.iter().filter(is_half).filter(|input| !weights.contains(&input.name)).collect();
    let half_outputs: Vec<&Value> = source.output.iter().filter(is_half).collect();
    let is_half_port = |name: &String| half_inputs.iter().chain(&half_outputs).any(|port| port.name == *name);

    let mut graph = Graph { node: Vec::new(), value_info: Vec::new(), ..source.clone() };
    let mut has_half = !half_inputs.is_empty() || !half_outputs.is_empty();
    for tensor in &mut graph.initializer {
        has_half |= widen_tensor(tensor);
    }
    graph.input.retain(|input| !(is_half(&input) && weights.contains(&input.name)));
    graph.node.extend(half_inputs.iter().map(|input| Node::cast(&input.name, &widened(&input.name), FLOAT)));
    for mut node in source.node.iter().cloned() {
        for name in node.input.iter_mut().chain(&mut node.output).filter(|name| is_half_port(name)) {
            *name = widened(name);
        }
        for attribute in &mut node.attribute {
            has_half |= widen_attribute(attribute);
        }
        graph.node.push(node);
    }
    graph.node.extend(half_outputs.iter().map(|output| Node::cast(&widened(&output.name), &output.name, FLOAT16)));
    if !has_half || source.node.iter().any(Node::has_subgraph) {
        return None;
    }
    Some(onnx.derived(graph, "FP32"))
}

/// Returns whether it was FP16.
fn widen_tensor(tensor: &mut Tensor) -> bool {
    if tensor.data_type != FLOAT16 {
        return false;
    }
    if let Some(wide) =
        tensor.numbers().and_then(|values| Tensor::of_numbers(&tensor.name, FLOAT, &tensor.dims, &values))
    {
        *tensor = wide;
    }
    true
}

/// Returns whether it named FP16 as a type, or held such values.
fn widen_attribute(attribute: &mut Attribute) -> bool {
    if ["to", "dtype"].contains(&&*attribute.name) && attribute.int == Some(FLOAT16.into()) {
        attribute.int = Some(FLOAT.into());
        return true;
    }
    attribute.tensor.as_deref_mut().is_some_and(widen_tensor)
}

fn widened(name: &str) -> String {
    format!("{name}/tasuki_widened")
}
