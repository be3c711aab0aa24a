//! Which nodes depend on the picture, and when each of their tensors is in use.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Shapes;
use super::work::{WORK_PER_ELEMENT, starts_kernel, work};
use crate::error::{Result, refuse};
use crate::model::onnx::proto::{BOOL, FLOAT, FLOAT16, Graph, INT32, INT64, Node, Tensor, UINT8};

/// A tensor that depends on the picture.
pub struct Flowing {
    pub element: i32,
    /// `None` if it depends on the picture too.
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
    pub fn new(original: &Graph, shapes: &Shapes) -> Result<Self> {
        if !original.sparse_initializer.is_empty() {
            refuse!("it has sparse weights");
        }
        let (graph, unknown_shapes) = fold_shapes(original, shapes);
        let mut elements: HashMap<&String, i32> =
            graph.initializer.iter().map(|weights| (&weights.name, weights.data_type)).collect();
        elements
            .extend(graph.input.iter().map(|input| (&input.name, input.tensor().map_or(0, |tensor| tensor.element))));
        let flowing = |name: &String, element, ready_at| {
            let shape = shapes.0.get(name).filter(|_| !unknown_shapes.contains(name)).cloned();
            (name.clone(), Flowing { element, shape, ready_at, needed_until: 0 })
        };
        let mut tensors: BTreeMap<_, _> =
            graph.input.iter().map(|input| flowing(&input.name, elements[&input.name], 0)).collect();
        let mut steps = Vec::new();
        for (index, node) in graph.node.iter().enumerate() {
            if let Some(early) = node.inputs().find(|name| !elements.contains_key(name)) {
                refuse!("its nodes are not in order: {early:?} is read before it is made");
            }
            let is_step = node.inputs().any(|name| tensors.contains_key(name));
            if is_step {
                steps.push(index);
            }
            for name in node.inputs() {
                tensors.entry(name.clone()).and_modify(|tensor| tensor.needed_until = steps.len());
            }
            for (output, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                let element =
                    output_element(node, output, |input| elements.get(node.input.get(input)?).copied()).unwrap_or(0);
                elements.insert(name, element);
                tensors.extend(is_step.then(|| flowing(name, element, steps.len())));
            }
        }
        if let Some(output) =
            graph.output.iter().find(|output| tensors.get(&output.name).is_none_or(|tensor| tensor.ready_at == 0))
        {
            refuse!("its output {:?} is not computed from the picture", output.name);
        }
        let work = steps.iter().map(|node| work(&graph.node[*node], shapes)).collect();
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

/// Also returns the tensors whose shape depends on the picture.
fn fold_shapes(original: &Graph, shapes: &Shapes) -> (Graph, HashSet<String>) {
    let mut graph = original.clone();
    let mut flowing: HashSet<String> = graph.input.iter().map(|input| input.name.clone()).collect();
    let mut unknown_shapes = HashSet::new();
    for node in std::mem::take(&mut graph.node) {
        let reads_unknown_shape = node.inputs().any(|name| unknown_shapes.contains(name));
        if let Some(constant) = folded(&node, shapes).filter(|_| !reads_unknown_shape) {
            graph.initializer.push(constant);
            continue;
        }
        if reads_unknown_shape
            || node.input.iter().skip(first_input_that_shapes(&node)).any(|name| flowing.contains(name))
        {
            unknown_shapes.extend(node.outputs().cloned());
        }
        if node.inputs().any(|name| flowing.contains(name)) {
            flowing.extend(node.outputs().cloned());
        }
        graph.node.push(node);
    }
    let mut needed: HashSet<String> = graph.output.iter().map(|output| output.name.clone()).collect();
    graph.node.reverse();
    graph.node.retain(|node| {
        let is_needed = node.outputs().any(|name| needed.contains(name));
        needed.extend(node.inputs().filter(|_| is_needed).cloned());
        is_needed
    });
    graph.node.reverse();
    (graph, unknown_shapes)
}

fn folded(node: &Node, shapes: &Shapes) -> Option<Tensor> {
    let (input, name) = (node.input.first()?, node.output.first()?.clone());
    let shape = shapes.0.get(input)?;
    match &*node.op_type {
        "Size" => Some(Tensor::of_integers(name, Vec::new(), &[shapes.elements(input) as i64])),
        "Shape" => {
            let rank = shape.len() as i64;
            let bound = |key| {
                Some(node.attribute(key)?.int?.clamp(-rank, rank))
                    .map(|axis| if axis < 0 { axis + rank } else { axis } as usize)
            };
            let axes = shape.iter().take(bound("end").unwrap_or(shape.len())).skip(bound("start").unwrap_or(0));
            let values: Vec<i64> = axes.map(|extent| *extent as i64).collect();
            Some(Tensor::of_integers(name, vec![values.len() as i64], &values))
        }
        _ => None,
    }
}

/// The values of this input and of the later ones decide the output's shape.
fn first_input_that_shapes(node: &Node) -> usize {
    match &*node.op_type {
        "NonZero" | "NonMaxSuppression" | "Unique" | "Range" | "ConstantOfShape" => 0,
        "Reshape" | "Expand" | "Tile" | "Slice" | "Resize" | "Upsample" | "TopK" | "Pad" | "Split" | "Compress"
        | "OneHot" => 1,
        _ => usize::MAX,
    }
}

fn output_element(node: &Node, output: usize, of_input: impl Fn(usize) -> Option<i32>) -> Option<i32> {
    let of_value = || Some(node.attribute("value")?.tensor.as_ref()?.data_type);
    match (&*node.op_type, output) {
        ("Cast", _) => Some(node.attribute("to")?.int? as i32),
        ("Constant", _) => {
            of_value().or(Some(if node.attribute.first()?.name.contains("float") { FLOAT } else { INT64 }))
        }
        ("ConstantOfShape", _) => of_value().or(Some(FLOAT)),
        ("Shape" | "Size" | "ArgMax" | "ArgMin" | "NonZero" | "NonMaxSuppression", _)
        | ("TopK" | "MaxPool" | "Unique", 1..) => Some(INT64),
        ("Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" | "IsNaN" | "IsInf", _) | ("Dropout", 1) => {
            Some(BOOL)
        }
        ("QuantizeLinear", _) | ("DynamicQuantizeLinear", 0 | 2) => Some(UINT8),
        ("ConvInteger" | "MatMulInteger", _) => Some(INT32),
        ("Where" | "CastLike" | "DequantizeLinear", _) => of_input(1),
        ("OneHot", _) => of_input(2),
        _ => of_input(0),
    }
}
