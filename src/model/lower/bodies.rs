//! The nodes inside branches, loops and a model's own functions. They are not rewritten, so one that
//! a parser would get wrong is refused.

use prost::Message;

use super::misreadings::Misreading;
use super::{Dialect, forms};
use crate::error::{Result, refuse};
use crate::model::Onnx;
use crate::model::inference::Inferred;
use crate::model::onnx::proto::{Function, Graph, Node};

/// `opset` is the one that the graph is rewritten for.
pub fn check(onnx: &Onnx, opset: i64, dialect: &Dialect) -> Result<()> {
    let functions = onnx.proto.functions.iter().filter_map(|bytes| Function::decode(bytes.clone()).ok());
    let mut waiting: Vec<Node> = functions.flat_map(|function| function.node).collect();
    waiting.extend(onnx.proto.graph.node.iter().flat_map(nodes_inside));
    if waiting.is_empty() {
        return Ok(());
    }
    let inferred = Inferred::of(onnx);
    while let Some(node) = waiting.pop() {
        waiting.extend(nodes_inside(&node));
        if !node.is_standard() {
            continue;
        }
        let site = inferred.site(&node, onnx.opset());
        forms::without_newer_attributes(&site, opset)?;
        let is_too_new = !matches!(forms::in_older_form(&site, opset, dialect.opset), Ok(None));
        if is_too_new || Misreading::of(&site, dialect.release).is_some() {
            refuse!(
                "the node {:?} is a {} in a form that it would get wrong, and inside a branch, a loop or a function, \
                 where nothing is rewritten",
                node.title(),
                node.op_type
            );
        }
    }
    Ok(())
}

fn nodes_inside(node: &Node) -> Vec<Node> {
    let bodies = node.attribute.iter().flat_map(|attribute| attribute.graph.iter().chain(&attribute.graphs));
    bodies.filter_map(|bytes| Graph::decode(bytes.clone()).ok()).flat_map(|body| body.node).collect()
}
