//! Questions about a graph that come up when an engine is compared with it.

use std::collections::{BTreeSet, HashMap};

use half::f16;

use super::Onnx;
use super::inference::Inferred;
use super::onnx::proto::{Attribute, FLOAT, Graph, Node, Value};

const RANKING_OPERATORS: [&str; 4] = ["EfficientNMS_TRT", "NonMaxSuppression", "NonZero", "TopK"];
const PICKING_OPERATORS: [&str; 2] = ["ArgMax", "ArgMin"];
/// A value this large stands for infinity, as in an attention mask, and is meant to be lost.
pub const MASK_VALUE: f32 = 1e30;
/// Other pictures give somewhat larger values than the one that was tried.
const HEADROOM: f32 = 2.0;

/// How much two right answers can differ in an output. Among values that all but tie, the last bit of rounding decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OutputKind {
    /// They differ only by rounding.
    Computed,
    /// It depends on an `ArgMax`, so single places can differ altogether.
    Picked,
    /// It depends on a `TopK` or an NMS, so every place can differ.
    Ranked,
}

/// A graph whose outputs are the largest magnitudes in another graph's tensors.
pub struct RangeProbe {
    pub onnx: Onnx,
    /// One for each output.
    tensors: Vec<String>,
}

impl RangeProbe {
    pub fn of(onnx: &Onnx) -> Self {
        let source = &onnx.proto.graph;
        let inferred = Inferred::of(onnx);
        let mut graph = Graph { node: Vec::new(), output: Vec::new(), value_info: Vec::new(), ..source.clone() };
        let mut tensors = Vec::new();
        for node in &source.node {
            graph.node.push(node.clone());
            for name in node.outputs().filter(|name| inferred.element(name) == FLOAT) {
                let magnitudes = format!("{name}/tasuki_magnitudes");
                let largest = format!("{name}/tasuki_largest");
                graph.node.push(Node::simple("Abs", name, &magnitudes, Vec::new()));
                graph.node.push(Node::simple(
                    "ReduceMax",
                    &magnitudes,
                    &largest,
                    vec![Attribute::of_int("keepdims", 1)],
                ));
                graph.output.push(Value::new(&largest, FLOAT, None));
                tensors.push(name.clone());
            }
        }
        Self { onnx: onnx.derived(graph, "ranges"), tensors }
    }

    /// The tensors that FP16 cannot hold, by the values that a run has given.
    pub fn overflowing(&self, largest: impl Iterator<Item = f32>) -> Vec<String> {
        let too_large = f16::MAX.to_f32() / HEADROOM..MASK_VALUE;
        let tensors = self.tensors.iter().zip(largest);
        tensors.filter(|(_, largest)| too_large.contains(largest)).map(|(name, _)| name.clone()).collect()
    }
}

impl Onnx {
    pub fn output_kinds(&self) -> HashMap<String, OutputKind> {
        let mut kinds: HashMap<&String, OutputKind> = HashMap::new();
        for node in &self.proto.graph.node {
            let own = match &*node.op_type {
                operator if RANKING_OPERATORS.contains(&operator) || node.has_subgraph() => OutputKind::Ranked,
                operator if PICKING_OPERATORS.contains(&operator) => OutputKind::Picked,
                _ => OutputKind::Computed,
            };
            let kind = node.inputs().filter_map(|name| kinds.get(name).copied()).fold(own, Ord::max);
            kinds.extend(node.outputs().map(|name| (name, kind)));
        }
        let kind_of = |name: &String| kinds.get(name).copied().unwrap_or(OutputKind::Computed);
        self.outputs().into_iter().map(|output| (output.name.clone(), kind_of(&output.name))).collect()
    }

    /// Every tensor that a node reads or makes, once and in the order of their names.
    pub fn tensor_names(&self) -> BTreeSet<&String> {
        self.proto.graph.node.iter().flat_map(|node| node.inputs().chain(node.outputs())).collect()
    }

    /// The number of elements in the largest tensor that a node with one of those operators takes first.
    pub fn largest_input_of(&self, operators: &[&str]) -> usize {
        let nodes = self.proto.graph.node.iter().filter(|node| operators.contains(&&*node.op_type));
        let inputs: Vec<&String> = nodes.filter_map(|node| node.input.first()).collect();
        if inputs.is_empty() {
            return 0;
        }
        let inferred = Inferred::of(self);
        let elements = |shape: Vec<usize>| shape.into_iter().fold(1, usize::saturating_mul);
        inputs.into_iter().filter_map(|name| inferred.extents(name)).map(elements).max().unwrap_or(0)
    }
}
