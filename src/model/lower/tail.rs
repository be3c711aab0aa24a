//! Takes an embedded NMS off a graph. What is left has fixed shapes throughout, as an engine needs,
//! and the part that was taken off runs on the CPU, so the model's outputs stay what they were.
//! A `TopK` that keeps more values than an engine can is taken off in the same way.

use std::collections::HashSet;

use crate::model::inference::{Inferred, Site};
use crate::model::onnx::proto::{BOOL, FLOAT, Graph, INT32, INT64, Node, Value};
use crate::model::{Declared, Onnx};

/// The end of a graph, from the first node on whose output has a size that depends on the picture.
#[derive(Clone)]
pub struct Tail {
    /// All its nodes but the suppressions, whose inputs are outputs here, and the other way round.
    pub onnx: Onnx,
    /// In the order in which they run.
    pub suppressions: Vec<Suppression>,
    /// The outputs of the rest of the graph that it reads.
    pub inputs: Vec<Declared>,
    /// Those of the model's outputs that it computes.
    pub outputs: Vec<Declared>,
}

impl Tail {
    /// What it is there for, for people to read.
    pub fn title(&self) -> &'static str {
        let selects = !self.suppressions.is_empty() || self.onnx.operators().any(|(operator, _)| operator == "NonZero");
        if selects { "NMS" } else { "TopK" }
    }
}

/// One NMS node. Tensors go by their names in `Tail::onnx`.
#[derive(Clone, Debug)]
pub struct Suppression {
    pub kind: SuppressionKind,
    pub boxes: String,
    pub scores: String,
    pub outputs: Vec<String>,
    /// Boxes are a centre and a size. Otherwise they are two corners.
    pub centred: bool,
    pub score_threshold: f32,
    pub iou_threshold: f32,
    pub most: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum SuppressionKind {
    /// ONNX's `NonMaxSuppression`, which gives indices, and keeps `most` of each class.
    Standard,
    /// TensorRT's `EfficientNMS_TRT`, which gives a count and `most` boxes, scores and classes.
    Efficient { background: Option<usize>, needs_sigmoid: bool, across_classes: bool },
}

/// More than any exporter asks for, and little enough to allocate without a thought.
const MAX_EFFICIENT_BOXES: i64 = 100_000;

/// The most values that a `TopK` may keep on every TensorRT.
pub const LOWEST_TOP_K_LIMIT: i64 = 1024;

fn is_suppression(node: &Node) -> bool {
    ["NonMaxSuppression", "EfficientNMS_TRT"].contains(&&*node.op_type)
}

/// How many values the node keeps, if it is a `TopK` that keeps more than `limit`.
fn kept_above(node: &Node, inferred: &Inferred, limit: i64) -> Option<i64> {
    if node.op_type != "TopK" {
        return None;
    }
    let values = node.output.first()?;
    let axis = inferred.site(node, inferred.opset()).axis(-1)?;
    inferred.shape(values)?.get(axis).copied().filter(|count| *count > limit)
}

/// The name of the first `TopK` that keeps more than `limit` values, and how many it keeps.
pub fn top_k_above(onnx: &Onnx, limit: i64) -> Option<(&str, i64)> {
    let inferred = Inferred::of(onnx);
    onnx.proto.graph.node.iter().find_map(|node| Some((node.title(), kept_above(node, &inferred, limit)?)))
}

/// The outputs of the nodes from which on a graph runs on the CPU. A `TopK` that keeps more than
/// `top_k_limit` values is one of them, unless layers that are too slow for the CPU come after it.
pub fn tail_starts(graph: &Graph, inferred: &Inferred, top_k_limit: i64) -> HashSet<String> {
    let mut starts = HashSet::new();
    let mut before_a_layer: HashSet<&String> = HashSet::new();
    for node in graph.node.iter().rev() {
        let is_layer = ["Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum"].contains(&&*node.op_type);
        let leads_to_a_layer = is_layer || node.outputs().any(|name| before_a_layer.contains(name));
        if leads_to_a_layer {
            before_a_layer.extend(node.inputs());
        }
        let keeps_too_many = !leads_to_a_layer && kept_above(node, inferred, top_k_limit).is_some();
        if node.op_type == "NonZero" || is_suppression(node) || keeps_too_many {
            starts.extend(node.outputs().cloned());
        }
    }
    starts
}

impl Suppression {
    fn of(site: &Site) -> Option<Self> {
        let name = site.node.output.first()?;
        let given = |input: usize, default: f64| {
            if site.has_input(input) { site.values(input)?.first().copied() } else { Some(default) }
        };
        let standard = Self {
            kind: SuppressionKind::Standard,
            boxes: format!("{name}/tasuki_boxes"),
            scores: format!("{name}/tasuki_scores"),
            outputs: site.node.output.iter().map(|name| format!("{name}/tasuki_kept")).collect(),
            centred: site.int("center_point_box", 0) != 0,
            most: given(2, 0.0)? as usize,
            iou_threshold: given(3, 0.0)? as f32,
            score_threshold: given(4, f64::NEG_INFINITY)? as f32,
        };
        match (site.operator(), site.node.input.len(), site.node.output.len()) {
            ("NonMaxSuppression", 2.., 1) => Some(standard),
            ("EfficientNMS_TRT", 2, 4) => Some(Self {
                kind: SuppressionKind::Efficient {
                    background: usize::try_from(site.int("background_class", -1)).ok(),
                    needs_sigmoid: site.int("score_activation", 0) != 0,
                    across_classes: site.int("class_agnostic", 0) != 0,
                },
                centred: site.int("box_coding", 0) == 1,
                most: Some(site.int("max_output_boxes", 100)).filter(|most| (1..=MAX_EFFICIENT_BOXES).contains(most))?
                    as usize,
                iou_threshold: site.float("iou_threshold", 0.5),
                score_threshold: site.float("score_threshold", 0.5),
                ..standard
            }),
            _ => None,
        }
    }

    fn output_elements(&self) -> &'static [i32] {
        match self.kind {
            SuppressionKind::Standard => &[INT64],
            SuppressionKind::Efficient { .. } => &[INT32, FLOAT, FLOAT, INT32],
        }
    }
}

/// The graph up to its tail, and the tail. `None` if it has none that can be taken off.
pub fn split_off_tail(onnx: &Onnx) -> Option<(Onnx, Tail)> {
    split_off_tail_for(onnx, i64::MAX)
}

/// The same, for a runtime whose `TopK` keeps at most `top_k_limit` values.
pub fn split_off_tail_for(onnx: &Onnx, top_k_limit: i64) -> Option<(Onnx, Tail)> {
    let source = &onnx.proto.graph;
    let inferred = Inferred::of(onnx);
    let starts = tail_starts(source, &inferred, top_k_limit);
    if starts.is_empty() || source.node.iter().any(Node::has_subgraph) {
        return None;
    }
    let mut whole = Graph { node: Vec::new(), value_info: Vec::new(), ..source.clone() };
    let mut flowing: HashSet<&String> = source.input.iter().map(|input| &input.name).collect();
    for node in &source.node {
        if let Some(constant) = node.output.as_array().and_then(|[name]| inferred.as_constant(name)) {
            whole.initializer.push(constant);
            continue;
        }
        if node.inputs().any(|name| flowing.contains(name)) {
            flowing.extend(node.outputs());
        }
        whole.node.push(node.clone());
    }
    let made_in_tail = made_in_tail(&whole, &starts, &flowing, &inferred);
    let is_in_tail = |node: &Node| node.outputs().any(|name| made_in_tail.contains(name));

    // Both start from the whole, so that each has the constants that it needs.
    let mut head = whole.clone();
    let mut tail = whole.clone();
    head.output.retain(|output| !made_in_tail.contains(&output.name));
    tail.output.retain(|output| made_in_tail.contains(&output.name));
    let outputs: Vec<Declared> = tail.output.iter().map(Declared::of).collect();
    tail.node.retain(|node| !node.outputs().any(|name| flowing.contains(name)) && !is_in_tail(node));
    tail.input.clear();
    let mut inputs = Vec::new();
    let mut suppressions = Vec::new();
    let mut crossed = HashSet::new();
    for node in whole.node.iter().filter(|node| is_in_tail(node)) {
        for name in node.inputs().filter(|name| flowing.contains(name) && !made_in_tail.contains(*name)) {
            if crossed.insert(name) {
                // Under a name of its own, since the tensor may be an input or an output already.
                let port = Value::new(
                    &format!("{name}/tasuki_to_cpu"),
                    inferred.element(name),
                    Some(&inferred.extents(name)?),
                );
                head.node.push(identity(name, &port.name));
                tail.node.push(identity(&port.name, name));
                inputs.push(Declared::of(&port));
                head.output.push(port.clone());
                tail.input.push(port);
            }
        }
        if !is_suppression(node) {
            tail.node.push(node.clone());
            continue;
        }
        let suppression = Suppression::of(&inferred.site(node, onnx.opset()))?;
        for (name, port) in node.input.iter().zip([&suppression.boxes, &suppression.scores]) {
            tail.node.push(identity(name, port));
            tail.output.push(Value::new(port, FLOAT, None));
        }
        for ((name, port), element) in node.output.iter().zip(&suppression.outputs).zip(suppression.output_elements()) {
            tail.input.push(Value::new(port, *element, None));
            tail.node.push(identity(port, name));
        }
        suppressions.push(suppression);
    }
    head.prune();
    tail.prune();
    let tail = Tail { onnx: onnx.derived(tail, "tail"), suppressions, inputs, outputs };
    let has_taken_top_k = starts != tail_starts(source, &inferred, i64::MAX);
    let change = if has_taken_top_k { "without its tail, from a TopK on" } else { "without its tail" };
    (!tail.inputs.is_empty() && !tail.outputs.is_empty()).then(|| (onnx.derived(head, change), tail))
}

fn made_in_tail(
    graph: &Graph,
    starts: &HashSet<String>,
    flowing: &HashSet<&String>,
    inferred: &Inferred,
) -> HashSet<String> {
    let mut made = HashSet::new();
    loop {
        // An engine hands out neither truth values nor single numbers, so the tail makes those too.
        let read_by_tail: HashSet<&String> = graph
            .node
            .iter()
            .filter(|node| node.outputs().any(|name| made.contains(name)))
            .flat_map(Node::inputs)
            .collect();
        let cannot_cross = |name: &String| {
            read_by_tail.contains(name) && (inferred.element(name) == BOOL || inferred.shape(name) == Some(&[]))
        };
        let before = made.len();
        for node in graph.node.iter().filter(|node| node.outputs().any(|name| flowing.contains(name))) {
            let is_start = node.outputs().any(|name| starts.contains(name));
            if is_start || node.inputs().any(|name| made.contains(name)) || node.outputs().any(cannot_cross) {
                made.extend(node.outputs().cloned());
            }
        }
        if made.len() == before {
            return made;
        }
    }
}

fn identity(from: &str, to: &str) -> Node {
    Node { op_type: "Identity".into(), input: vec![from.into()], output: vec![to.into()], ..Node::default() }
}
