//! Normalisations that an exporter has spelt out, as it must below opset 17. Each takes the root of a
//! mean or a sum of squares. An engine may compute that in FP16, where the square of 256 overflows, and
//! the network then finds nothing. So the values are divided by the largest of them first, if that is
//! above 1, and the root is multiplied by it afterwards.

use std::collections::HashSet;

use super::Replacement;
use super::constants::Constants;
use super::operators::{scale_for_squaring, scaled_term};
use crate::model::Onnx;
use crate::model::inference::{Inferred, Site};
use crate::model::onnx::proto::{FLOAT, FLOAT16, Graph, Node};

/// Exporters put at most three nodes between the sum and its root.
const MAX_STEPS: usize = 4;

/// The root of a sum or a mean of squares.
struct Norm<'a> {
    values: &'a str,
    axes: Vec<i64>,
    /// `ReduceMean` or `ReduceSum`.
    reduction: &'static str,
    /// What is done before the root is taken, each an operator and its constant, such as adding epsilon.
    steps: Vec<(&'static str, f64)>,
    result: Outcome,
    /// The tensors on the way, which hold squares.
    squares: Vec<&'a String>,
}

/// What the last node of a norm gives.
#[derive(Clone, Copy)]
enum Outcome {
    Root,
    Reciprocal,
    /// The values, divided by the root.
    Normalised,
}

/// `None` if the graph has no such normalisation.
pub fn without_overflow(onnx: &Onnx) -> Option<Onnx> {
    let source = &onnx.proto.graph;
    let inferred = Inferred::of(onnx);
    let finder = Finder { inferred: &inferred, constants: Constants::of(source), opset: onnx.opset() };
    let mut graph = Graph { node: Vec::new(), ..source.clone() };
    let mut has_changed = false;
    for node in &source.node {
        match finder.norm_ending_at(node).and_then(|norm| norm.scaled(&finder.site(node), &inferred)) {
            Some(Replacement { nodes, constants, .. }) => {
                graph.node.extend(nodes);
                graph.initializer.extend(constants);
                has_changed = true;
            }
            None => graph.node.push(node.clone()),
        }
    }
    graph.prune();
    has_changed.then(|| onnx.derived(graph, "norms without overflow"))
}

/// The tensors that hold a normalisation's squares. A cut would carry them in FP16, and hide the pattern.
pub fn squares_in(graph: &Graph, inferred: &Inferred) -> HashSet<String> {
    let finder = Finder { inferred, constants: Constants::of(graph), opset: inferred.opset() };
    graph.node.iter().filter_map(|node| finder.norm_ending_at(node)).flat_map(|norm| norm.squares).cloned().collect()
}

struct Finder<'a> {
    inferred: &'a Inferred,
    constants: Constants<'a>,
    opset: i64,
}

impl<'a> Finder<'a> {
    fn site(&self, node: &'a Node) -> Site<'a> {
        self.inferred.site(node, self.opset)
    }

    fn maker(&self, name: &str) -> Option<Site<'a>> {
        Some(self.site(self.constants.maker(name).filter(|node| node.is_standard())?))
    }

    fn norm_ending_at(&self, node: &'a Node) -> Option<Norm<'a>> {
        let last = self.site(node);
        if !node.is_standard() || node.output.len() != 1 {
            return None;
        }
        let mut tensor = node.input.first()?;
        if ![FLOAT, FLOAT16].contains(&last.element(0)) {
            return None;
        }
        let single = |axes, result| Norm {
            values: tensor,
            axes,
            reduction: "ReduceSum",
            steps: Vec::new(),
            result,
            squares: Vec::new(),
        };
        // The parser spells the first two out itself.
        let result = match (last.operator(), number(&last, 1)) {
            ("ReduceL2", _) => return Some(single(reduced_axes(&last)?, Outcome::Root)),
            ("LpNormalization", _) if last.int("p", 2) == 2 => {
                return Some(single(vec![last.axis(-1)? as i64], Outcome::Normalised));
            }
            ("Sqrt", _) | ("Pow", Some(0.5)) => Outcome::Root,
            ("Pow", Some(-0.5)) => Outcome::Reciprocal,
            _ => return None,
        };
        let mut squares = vec![tensor];
        let mut steps = Vec::new();
        let mut sum = self.maker(tensor)?;
        while squares.len() <= MAX_STEPS
            && let Some((input, step)) = step_with_constant(&sum)
        {
            tensor = input;
            squares.push(tensor);
            steps.splice(0..0, step);
            sum = self.maker(tensor)?;
        }
        let summed = sum.node.input.first()?;
        let (reduction, axes) = match sum.operator() {
            "ReduceMean" => ("ReduceMean", reduced_axes(&sum)?),
            "ReduceSum" | "ReduceSumSquare" => ("ReduceSum", reduced_axes(&sum)?),
            "GlobalAveragePool" => ("ReduceMean", (2..sum.shape(0)?.len() as i64).collect()),
            _ => return None,
        };
        if sum.operator() == "ReduceSumSquare" {
            return Some(Norm { values: summed, axes, reduction, steps, result, squares });
        }
        squares.push(summed);
        let square = self.maker(summed)?;
        let values = match (square.operator(), &square.node.input[..]) {
            ("Pow", [values, _]) if number(&square, 1) == Some(2.0) && square.shape(0) == sum.shape(0) => values,
            ("Mul", [values, again]) if values == again => values,
            _ => return None,
        };
        Some(Norm { values, axes, reduction, steps, result, squares })
    }
}

/// An input that is one known number.
fn number(site: &Site, input: usize) -> Option<f64> {
    site.values(input)?.as_array().map(|[number]| *number)
}

fn reduced_axes(site: &Site) -> Option<Vec<i64>> {
    let rank = site.shape(0)?.len();
    let axes = if site.int("noop_with_empty_axes", 0) == 0 { site.axes_or_all(1, rank) } else { site.axes(1, rank) };
    Some(axes.filter(|axes| !axes.is_empty())?.into_iter().map(|axis| axis as i64).collect())
}

/// For a node that combines one tensor with constants: that tensor, and what is done to it.
fn step_with_constant<'a>(site: &Site<'a>) -> Option<(&'a String, Vec<(&'static str, f64)>)> {
    let inputs = &site.node.input;
    let mut steps = Vec::new();
    let mut tensor = inputs.first()?;
    match site.operator() {
        "Identity" | "Reshape" | "Squeeze" | "Unsqueeze" => {}
        "Clip" => {
            for (input, attribute, operator) in [(1, "min", "Max"), (2, "max", "Min")] {
                if site.has_input(input) {
                    steps.push((operator, number(site, input)?));
                } else if site.node.attribute(attribute).is_some() {
                    steps.push((operator, site.float(attribute, 0.0).into()));
                }
            }
        }
        "Div" => steps.push(("Div", number(site, 1)?)),
        other => {
            let operator = ["Add", "Max", "Mul"].into_iter().find(|known| *known == other && inputs.len() == 2)?;
            if number(site, 1).is_none() {
                tensor = &inputs[1];
            }
            steps.push((operator, number(site, 1).or_else(|| number(site, 0))?));
        }
    }
    steps.iter().all(|(_, constant)| *constant >= 0.0).then_some((tensor, steps))
}

impl Norm<'_> {
    /// What takes the place of its last node.
    fn scaled(&self, last: &Site, inferred: &Inferred) -> Option<Replacement> {
        let mut new = Replacement::in_forms_of(last, last.opset);
        let shape = inferred.shape(self.values)?;
        let wanted_shape = inferred.shape(last.node.output.first()?)?;
        let unit = scale_for_squaring(&mut new, self.values, &self.axes);
        let scaled = new.node("Div", &[self.values, &unit]);
        let squares = new.node("Mul", &[&scaled, &scaled]);
        let mut sum = new.reduce(self.reduction, &squares, &self.axes);
        for (operator, constant) in &self.steps {
            let is_factor = ["Mul", "Div"].contains(operator);
            let operand = if is_factor { new.number(*constant) } else { scaled_term(&mut new, *constant, &unit) };
            sum = new.node(operator, &[&sum, &operand]);
        }
        let scaled_root = new.node("Sqrt", &[&sum]);
        let result = match self.result {
            Outcome::Normalised => {
                // Values that are all 0 stay 0. The floor is the least number that FP16 has.
                let divisor = new.with_number("Max", &scaled_root, 6e-8);
                new.node("Div", &[&scaled, &divisor]);
                return Some(new.finish());
            }
            Outcome::Root => new.node("Mul", &[&scaled_root, &unit]),
            Outcome::Reciprocal => {
                let root = new.node("Mul", &[&scaled_root, &unit]);
                new.node("Reciprocal", &[&root])
            }
        };
        let kept = |(axis, extent): (usize, &i64)| if self.axes.contains(&(axis as i64)) { 1 } else { *extent };
        if !shape.iter().enumerate().map(kept).eq(wanted_shape.iter().copied()) {
            new.reshape(&result, wanted_shape);
        }
        Some(new.finish())
    }
}
