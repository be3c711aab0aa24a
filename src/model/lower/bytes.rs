//! Bytes carried as floats, which hold every byte exactly, for a runtime that has no uint8.

use super::Replacement;
use crate::error::{Result, refuse};
use crate::model::Onnx;
use crate::model::inference::Inferred;
use crate::model::onnx::proto::{Attribute, FLOAT, Graph, Node, Tensor, UINT8, Value};

/// These give the same numbers whatever the type that carries them. Arithmetic on bytes wraps around.
const INDIFFERENT_TO_TYPE: &str = "Cast Concat Equal Expand Flatten Gather Greater Identity Less Max MaxPool Min Pad \
                                   Reshape Shape Size Slice Split Squeeze Tile Transpose Unsqueeze Where";

/// `None` if the runtime can have the graph as it is.
pub fn as_floats(onnx: &Onnx, takes_bytes: bool) -> Result<Option<Onnx>> {
    let source = &onnx.proto.graph;
    let inferred = Inferred::of(onnx);
    let is_bytes = |name: &String| inferred.element(name) == UINT8;
    let touches_bytes = |node: &&Node| node.inputs().chain(node.outputs()).any(is_bytes);
    // Whatever still quantises to bytes is left to a plugin.
    let is_quantised = source.node.iter().filter(touches_bytes).any(|node| node.op_type.ends_with("uantizeLinear"));
    let is_at_the_edge = |node: &Node| {
        let is_port = |name: &String| source.input.iter().chain(&source.output).any(|port| port.name == *name);
        node.op_type == "Cast" && node.inputs().chain(node.outputs()).filter(|name| is_bytes(name)).all(is_port)
    };
    if is_quantised || source.node.iter().filter(touches_bytes).all(|node| takes_bytes && is_at_the_edge(node)) {
        return Ok(None);
    }

    let mut graph = Graph { node: Vec::new(), value_info: Vec::new(), ..source.clone() };
    for weights in graph.initializer.iter_mut().filter(|weights| weights.data_type == UINT8) {
        *weights = widened(weights);
    }
    for port in graph.input.iter_mut().chain(&mut graph.output).filter(|port| is_bytes(&port.name)) {
        *port = Value::new(&port.name, FLOAT, inferred.extents(&port.name).as_deref());
    }
    let mut nodes = source.node.clone();
    for input in source.input.iter().filter(|input| is_bytes(&input.name)) {
        // Preprocessing holds a byte to 0..255 and drops its fraction, but does neither to a float.
        let whole = format!("{}/tasuki_whole", input.name);
        for name in nodes.iter_mut().flat_map(|node| &mut node.input).filter(|name| **name == input.name) {
            name.clone_from(&whole);
        }
        let stand_in = Node { output: vec![whole], ..Node::default() };
        let mut new = Replacement::of(&inferred.site(&stand_in, onnx.opset()), onnx.opset());
        let held = new.clamp(&input.name, 0.0, 255.0);
        new.node("Floor", &[&held]);
        let Replacement { nodes, constants, .. } = new.finish();
        graph.node.extend(nodes);
        graph.initializer.extend(constants);
    }
    for (mut node, original) in nodes.into_iter().zip(&source.node) {
        if !touches_bytes(&original) {
            graph.node.push(node);
        } else if let Some(constant) = node.constant() {
            graph.initializer.push(widened(&constant));
        } else if node.op_type == "Cast" && original.outputs().any(is_bytes) {
            let output = std::mem::take(&mut node.output);
            node.output = vec![format!("{}/tasuki_float", output.concat())];
            node.attribute = vec![Attribute::of_int("to", FLOAT.into())];
            let floor = Node { op_type: "Floor".into(), input: node.output.clone(), output, ..Node::default() };
            graph.node.extend([node, floor]);
        } else if INDIFFERENT_TO_TYPE.split(' ').any(|operator| operator == node.op_type) {
            graph.node.push(node);
        } else {
            refuse!("the node {:?} is a {} of uint8 values, which it cannot compute", node.title(), node.op_type);
        }
    }
    Ok(Some(onnx.derived(graph, "bytes as floats")))
}

fn widened(bytes: &Tensor) -> Tensor {
    Tensor::of_numbers(&bytes.name, FLOAT, &bytes.dims, &bytes.numbers().unwrap_or_default()).unwrap_or_default()
}
