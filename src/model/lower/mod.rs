//! Rewrites a graph for a runtime that lacks some of what it uses, without changing its answer.

mod bytes;
mod check;
mod constants;
mod forms;
mod grid_sample;
mod half;
mod operators;
mod quantised;
mod replacement;
mod tail;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use super::Onnx;
use super::inference::Inferred;
use super::onnx::proto::{Graph, Node};
use crate::error::Result;
pub use check::Comparison;
pub use half::{HalfPrecision, in_half_precision};
pub use quantised::QuantisedGraph;
use replacement::Replacement;
pub(super) use tail::starts_tail;
pub use tail::{Suppression, SuppressionKind, Tail, split_off_tail};

/// Part of a rewritten graph's digest. Raise it when a rule changes, so that engines are built again.
const RULES_VERSION: u32 = 1;

/// The part of ONNX that a runtime understands.
#[derive(Clone, Debug)]
pub struct Dialect {
    /// The newest opset whose forms it reads.
    pub opset: i64,
    pub lacking: Vec<&'static str>,
    /// It takes an input of bytes, as long as nothing is done with that but a `Cast`.
    pub takes_bytes: bool,
}

pub struct Lowered {
    pub onnx: Onnx,
    /// What had to be rewritten, such as `Mod`. If there is nothing, `onnx` is the original.
    pub changes: BTreeSet<String>,
    original: Onnx,
}

/// An operator that the runtime lacks stays in the graph if there is no exact way to do without it.
pub fn lower(original: &Onnx, dialect: &Dialect) -> Result<Lowered> {
    let mut changes = BTreeSet::new();
    let without_bytes = bytes::as_floats(original, dialect.takes_bytes)?;
    changes.extend(without_bytes.as_ref().map(|_| "uint8".to_string()));
    let onnx = without_bytes.as_ref().unwrap_or(original);

    let source = &onnx.proto.graph;
    // The bodies of branches and loops are not rewritten, so their opset must stay.
    let has_subgraphs = source.node.iter().any(Node::has_subgraph);
    let mut rewriter = Rewriter {
        dialect,
        opset: if has_subgraphs { onnx.opset() } else { onnx.opset().min(dialect.opset) },
        inferred: Inferred::before_nodes(onnx),
        outputs: source.output.iter().map(|output| &*output.name).collect(),
        worked_out: HashSet::new(),
        graph: Graph { node: Vec::new(), value_info: Vec::new(), ..source.clone() },
        changes,
    };
    for node in &source.node {
        rewriter.add(node.clone(), onnx.opset(), &node.op_type)?;
    }
    let Rewriter { mut graph, changes, opset, .. } = rewriter;
    if changes.is_empty() {
        return Ok(Lowered { onnx: original.clone(), changes, original: original.clone() });
    }
    graph.prune();
    let onnx = onnx.derived(graph, &format!("rules {RULES_VERSION} for {dialect:?}")).at_opset(opset);
    Ok(Lowered { onnx, changes, original: original.clone() })
}

struct Rewriter<'a> {
    dialect: &'a Dialect,
    /// Of the graph that is being written.
    opset: i64,
    inferred: Inferred,
    outputs: HashSet<&'a str>,
    /// Constants that the original computes.
    worked_out: HashSet<String>,
    graph: Graph,
    changes: BTreeSet<String>,
}

impl Rewriter<'_> {
    /// `node` has its operator's form in `opset`. It stands for a part of the file's operator `origin`.
    fn add(&mut self, node: Node, opset: i64, origin: &str) -> Result<()> {
        self.inferred.add_node(&node, opset);
        if !node.is_standard() {
            self.graph.node.push(node);
            return Ok(());
        }
        let is_lacking = self.dialect.lacking.contains(&&*node.op_type);
        let constant = match &node.output[..] {
            [name] if !self.outputs.contains(&**name) => node.constant().or_else(|| self.inferred.as_constant(name)),
            _ => None,
        };
        let site = self.inferred.site(&node, opset);
        if let Some(constant) = constant {
            let is_too_new = !matches!(forms::in_older_form(&site, self.opset, self.dialect.opset), Ok(None));
            if is_lacking || is_too_new || forms::must_be_folded(&node, self.dialect.opset) {
                self.changes.insert(origin.into());
            }
            self.worked_out.extend((node.op_type != "Constant").then(|| constant.name.clone()));
            self.graph.initializer.push(constant);
            return Ok(());
        }
        if forms::input_that_must_be_given(&node, self.dialect.opset).is_some_and(|name| self.worked_out.contains(name))
        {
            self.changes.insert(origin.into());
        }
        let replacement = if is_lacking {
            operators::without(&site, self.opset)
        } else {
            forms::in_older_form(&site, self.opset, self.dialect.opset)?
        };
        let Some(Replacement { nodes, constants, opset, .. }) = replacement else {
            let tidied = forms::without_newer_attributes(&site, self.opset)?;
            self.graph.node.push(tidied);
            return Ok(());
        };
        self.changes.insert(origin.into());
        for constant in constants {
            self.inferred.add_constant(&constant);
            self.graph.initializer.push(constant);
        }
        nodes.into_iter().try_for_each(|node| self.add(node, opset, origin))
    }
}
