//! Constants of truth values as comparisons of numbers. The parser of TensorRT 7 copies four bytes for
//! each value of such a constant, which has one, and so reads other values and beyond their end.

use super::Replacement;
use crate::model::Onnx;
use crate::model::inference::Inferred;
use crate::model::onnx::proto::{BOOL, FLOAT, Graph, Node, Tensor};

/// `None` if the graph has no such constant.
pub fn as_comparisons(onnx: &Onnx) -> Option<Onnx> {
    let source = &onnx.proto.graph;
    let inferred = Inferred::before_nodes(onnx);
    let mut graph = Graph { node: Vec::new(), initializer: Vec::new(), ..source.clone() };
    // Adds the node that makes `name` true wherever the tensor `numbers_for(name)` is 1.
    let compare = |graph: &mut Graph, name: &str| {
        let replaced = Node { output: vec![name.into()], ..Node::default() };
        let mut new = Replacement::of(&inferred.site(&replaced, onnx.opset()), onnx.opset());
        new.with_number("Greater", &numbers_for(name), 0.5);
        let Replacement { nodes, constants, .. } = new.finish();
        graph.node.extend(nodes);
        graph.initializer.extend(constants);
    };
    // The parser reads the condition of a branch by itself, and wants it as weights.
    let is_condition = |name: &String| source.node.iter().any(|node| node.op_type == "If" && node.input.contains(name));
    let mut has_changed = false;
    for weights in &source.initializer {
        let numbers = if is_condition(&weights.name) { None } else { as_numbers(weights, &weights.name) };
        match numbers {
            Some(numbers) => {
                graph.initializer.push(numbers);
                compare(&mut graph, &weights.name);
                has_changed = true;
            }
            None => graph.initializer.push(weights.clone()),
        }
    }
    for original in &source.node {
        let mut node = original.clone();
        let output = original.output.first().filter(|name| !is_condition(name));
        let value = node.attribute.iter_mut().find_map(|attribute| attribute.tensor.as_deref_mut());
        let (Some(output), Some(value), "Constant" | "ConstantOfShape") = (output, value, &*original.op_type) else {
            graph.node.push(node);
            continue;
        };
        let Some(numbers) = as_numbers(value, output) else {
            graph.node.push(node);
            continue;
        };
        *value = numbers;
        node.output = vec![numbers_for(output)];
        graph.node.push(node);
        compare(&mut graph, output);
        has_changed = true;
    }
    has_changed.then(|| onnx.derived(graph, "booleans as comparisons"))
}

fn numbers_for(name: &str) -> String {
    format!("{name}/tasuki_numbers")
}

/// `None` if the tensor is not of truth values.
fn as_numbers(tensor: &Tensor, name: &str) -> Option<Tensor> {
    if tensor.data_type != BOOL {
        return None;
    }
    Tensor::of_numbers(&numbers_for(name), FLOAT, &tensor.dims, &tensor.numbers()?)
}
