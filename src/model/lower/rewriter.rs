//! Goes through a graph node by node, and writes each in a form that the parser reads rightly.

use std::collections::{BTreeSet, HashSet};

use super::constants::{Constants, inputs_needed_as_weights};
use super::misreadings::Misreading;
use super::{Dialect, RULES_VERSION, Replacement, bodies, forms, operators};
use crate::error::{Result, refuse};
use crate::model::Onnx;
use crate::model::inference::Inferred;
use crate::model::onnx::proto::{Graph, Node, Tensor};

pub struct Rewriter<'a> {
    source: &'a Onnx,
    dialect: &'a Dialect,
    /// Of the graph that is being written.
    opset: i64,
    inferred: Inferred,
    constants: Constants<'a>,
    outputs: HashSet<&'a str>,
    /// Constants that the original computes.
    worked_out: HashSet<String>,
    /// The names of the new graph's initializers.
    weights: HashSet<String>,
    graph: Graph,
    /// What was done about a parser's faults. It is part of the digest.
    workarounds: BTreeSet<String>,
    /// For people to read. If there is nothing, the original will do.
    pub changes: BTreeSet<String>,
}

impl<'a> Rewriter<'a> {
    pub fn new(source: &'a Onnx, dialect: &'a Dialect) -> Self {
        let graph = &source.proto.graph;
        Self {
            source,
            dialect,
            opset: source.opset().min(dialect.opset),
            inferred: Inferred::before_nodes(source),
            constants: Constants::of(graph),
            outputs: graph.output.iter().map(|output| &*output.name).collect(),
            worked_out: HashSet::new(),
            weights: graph.initializer.iter().map(|weights| weights.name.clone()).collect(),
            graph: Graph { node: Vec::new(), value_info: Vec::new(), ..graph.clone() },
            workarounds: BTreeSet::new(),
            changes: BTreeSet::new(),
        }
    }

    pub fn add_all(&mut self) -> Result<()> {
        let source = self.source;
        bodies::check(source, self.opset, self.dialect)?;
        if self.opset < source.opset() && source.proto.graph.node.iter().any(Node::has_subgraph) {
            self.workarounds.insert("an older opset around bodies".into());
        }
        source.proto.graph.node.iter().try_for_each(|node| self.add(node.clone(), source.opset(), &node.op_type))
    }

    pub fn finish(mut self) -> Onnx {
        self.graph.prune();
        // Engines are cached under this text, so it has to stay the same for as long as the graph does.
        let Dialect { opset, lacking, takes_bytes, .. } = self.dialect;
        let mut change = format!(
            "rules {RULES_VERSION} for Dialect {{ opset: {opset}, lacking: {lacking:?}, takes_bytes: {takes_bytes} }}"
        );
        change.extend(self.workarounds.iter().map(|workaround| format!(", {workaround}")));
        self.source.derived(self.graph, &change).at_opset(self.opset)
    }

    /// `node` has its operator's form in `opset`. It stands for a part of the file's operator `origin`.
    fn add(&mut self, node: Node, opset: i64, origin: &str) -> Result<()> {
        self.inferred.add_node(&node, opset);
        if !node.is_standard() {
            self.graph.node.push(node);
            return Ok(());
        }
        if self.fold(&node, opset, origin) {
            return Ok(());
        }
        if forms::input_that_sets_size(&node, self.dialect.opset).is_some_and(|name| self.worked_out.contains(name)) {
            self.changes.insert(origin.into());
        }
        let site = self.inferred.site(&node, opset);
        let in_other_form = if self.dialect.lacking.contains(&&*node.op_type) {
            operators::without(&site, self.opset)
        } else {
            forms::in_older_form(&site, self.opset, self.dialect.opset)?
        };
        let replacement = match in_other_form {
            Some(replacement) => replacement,
            None => {
                let tidied = forms::without_newer_attributes(&site, self.opset)?;
                let Some(misreading) = Misreading::of(&site, self.dialect.release) else {
                    return self.keep(tidied, origin);
                };
                self.workarounds.insert(format!("{} {}", node.op_type, misreading.part));
                misreading.workaround(&site, self.opset)?
            }
        };
        self.changes.insert(origin.into());
        let Replacement { nodes, constants, opset, .. } = replacement;
        for constant in constants {
            self.inferred.add_constant(&constant);
            self.add_weights(constant);
        }
        nodes.into_iter().try_for_each(|node| self.add(node, opset, origin))
    }

    /// Puts weights in the node's place, if its value is known. Returns whether it did.
    fn fold(&mut self, node: &Node, opset: i64, origin: &str) -> bool {
        let [name] = &node.output[..] else { return false };
        if self.outputs.contains(&**name) {
            return false;
        }
        // PyTorch keeps equal weights once, and gives the others as an `Identity` of those.
        let passes_weights =
            node.op_type == "Identity" && node.input.first().is_some_and(|input| self.weights.contains(input));
        let constant = match node.constant().or_else(|| self.inferred.as_constant(name)) {
            Some(constant) => constant,
            None if passes_weights => {
                let Some(large) = self.constants.get(name, &self.inferred) else { return false };
                self.workarounds.insert("Identity of large weights".into());
                large
            }
            None => return false,
        };
        let is_lacking = self.dialect.lacking.contains(&&*node.op_type);
        let site = self.inferred.site(node, opset);
        let is_too_new = !matches!(forms::in_older_form(&site, self.opset, self.dialect.opset), Ok(None));
        let is_misread = Misreading::of(&site, self.dialect.release).is_some();
        if passes_weights || is_lacking || is_too_new || is_misread || forms::must_be_folded(node, self.dialect.opset) {
            self.changes.insert(origin.into());
        }
        if node.op_type != "Constant" && !passes_weights {
            self.worked_out.insert(name.clone());
        }
        self.add_weights(constant);
        true
    }

    /// Adds the node itself, with weights for the inputs that the parser takes only as weights.
    fn keep(&mut self, mut node: Node, origin: &str) -> Result<()> {
        for input in inputs_needed_as_weights(&node, self.dialect.release) {
            let name = &node.input[input];
            if self.worked_out.contains(name) {
                self.changes.insert(origin.into());
            }
            // In INT8 a kernel comes from this node, and the builder works it out.
            let is_dequantised = self.constants.maker(name).is_some_and(|maker| maker.op_type == "DequantizeLinear");
            if self.weights.contains(name) || is_dequantised {
                continue;
            }
            let Some(weights) = self.constants.get(name, &self.inferred) else {
                refuse!(
                    "the node {:?} is a {}, whose input {name:?} is computed where it takes only weights",
                    node.title(),
                    node.op_type
                );
            };
            let name = format!("{name}/tasuki_weights");
            if !self.weights.contains(&name) {
                self.add_weights(Tensor { name: name.clone(), ..weights });
            }
            node.input[input] = name;
            self.workarounds.insert("large weights worked out".into());
            self.changes.insert(origin.into());
        }
        self.graph.node.push(node);
        Ok(())
    }

    fn add_weights(&mut self, weights: Tensor) {
        self.weights.insert(weights.name.clone());
        self.graph.initializer.push(weights);
    }
}
