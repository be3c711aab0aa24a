//! Which nodes depend on the picture, and when each of their tensors is in use.

use std::collections::{BTreeMap, HashSet};

use super::work::{WORK_PER_ELEMENT, starts_kernel, work};
use crate::error::{Result, refuse};
use crate::model::inference::Inferred;
use crate::model::lower::{LOWEST_TOP_K_LIMIT, squares_in, tail_starts};
use crate::model::onnx::proto::{FLOAT, FLOAT16, Graph, Node};

/// A tensor that depends on the picture.
pub struct Flowing {
    pub element: i32,
    /// `None` if it depends on the picture too or on an operator that is not known, or must not cross a cut.
    pub shape: Option<Vec<usize>>,
    /// Both count the steps that have run: after so many it exists, and is no longer read.
    pub ready_at: usize,
    pub needed_until: usize,
}

pub struct Analysis {
    /// With constants in place of `Shape` and `Size`, and without the nodes that nothing needs.
    pub graph: Graph,
    /// The indices of the nodes that depend on the picture, in order.
    pub steps: Vec<usize>,
    /// By step.
    pub work: Vec<f64>,
    pub tensors: BTreeMap<String, Flowing>,
}

impl Analysis {
    pub fn new(original: &Graph, inferred: &Inferred) -> Result<Self> {
        if !original.sparse_initializer.is_empty() {
            refuse!("it has sparse weights");
        }
        if original.node.iter().any(Node::has_subgraph) {
            refuse!("its graph has a branch or a loop");
        }
        let graph = with_shapes_folded(original, inferred);
        let weights = graph.initializer.iter().map(|weights| &weights.name);
        let mut made: HashSet<&String> = weights.chain(graph.input.iter().map(|input| &input.name)).collect();
        let flowing = |name: &String, ready_at| {
            let element = inferred.element(name);
            let shape = inferred.extents(name);
            (name.clone(), Flowing { element, shape, ready_at, needed_until: 0 })
        };
        let mut tensors: BTreeMap<_, _> = graph.input.iter().map(|input| flowing(&input.name, 0)).collect();
        let mut steps = Vec::new();
        let mut in_tail = tail_starts(&graph, inferred, LOWEST_TOP_K_LIMIT);
        for (index, node) in graph.node.iter().enumerate() {
            if let Some(early) = node.inputs().find(|name| !made.contains(name)) {
                refuse!("its nodes are not in order: {early:?} is read before it is made");
            }
            let is_step = node.inputs().any(|name| tensors.contains_key(name));
            if is_step {
                steps.push(index);
            }
            for name in node.inputs() {
                tensors.entry(name.clone()).and_modify(|tensor| tensor.needed_until = steps.len());
            }
            let is_in_tail = node.inputs().any(|name| in_tail.contains(name));
            for name in node.outputs() {
                made.insert(name);
                in_tail.extend(is_in_tail.then(|| name.clone()));
                tensors.extend(is_step.then(|| flowing(name, steps.len())));
            }
        }
        // An embedded NMS runs after the last slice, so nothing that comes of it can cross a cut.
        // Neither can the squares inside a normalisation.
        let squares = squares_in(&graph, inferred);
        for (_, tensor) in tensors.iter_mut().filter(|(name, _)| in_tail.contains(*name) || squares.contains(*name)) {
            tensor.shape = None;
        }
        if let Some(output) =
            graph.output.iter().find(|output| tensors.get(&output.name).is_none_or(|tensor| tensor.ready_at == 0))
        {
            refuse!("its output {:?} is not computed from the picture", output.name);
        }
        let work = steps.iter().map(|node| work(&graph.node[*node], inferred)).collect();
        Ok(Self { graph, steps, work, tensors })
    }

    /// For each step, the extra work of a cut just before it; `None` where there can be none.
    pub fn cut_penalties(&self, needs_batch_axis: bool) -> Vec<Option<f64>> {
        let total: f64 = self.work.iter().sum();
        let lost_fusion = |node: &usize| Some(if starts_kernel(&self.graph.node[*node]) { 0.0 } else { 0.02 * total });
        let mut penalties: Vec<Option<f64>> = self.steps.iter().map(lost_fusion).collect();
        for tensor in self.tensors.values().filter(|tensor| tensor.ready_at > 0) {
            let can_cross = |shape: &&Vec<usize>| {
                [FLOAT, FLOAT16].contains(&tensor.element)
                    && !shape.contains(&0)
                    && shape.len() >= 2
                    && (shape[0] == 1 || !needs_batch_axis)
            };
            let elements = tensor
                .shape
                .as_ref()
                .filter(can_cross)
                .map(|shape| shape.iter().map(|extent| *extent as f64).product::<f64>());
            for penalty in penalties.iter_mut().take(tensor.needed_until).skip(tensor.ready_at) {
                *penalty = penalty
                    .zip(elements)
                    .map(|(penalty, elements)| penalty + WORK_PER_ELEMENT * elements + 0.0005 * total);
            }
        }
        penalties
    }
}

fn with_shapes_folded(original: &Graph, inferred: &Inferred) -> Graph {
    let mut graph = original.clone();
    for node in std::mem::take(&mut graph.node) {
        let asks_for_shape = ["Shape", "Size"].contains(&&*node.op_type);
        match node.output.first().filter(|_| asks_for_shape).and_then(|name| inferred.as_constant(name)) {
            Some(constant) => graph.initializer.push(constant),
            None => graph.node.push(node),
        }
    }
    graph.prune();
    graph
}
