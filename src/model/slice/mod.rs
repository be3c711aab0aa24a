//! Cuts a model into consecutive parts, between which the turn can pass to another model.
//!
//! The input's size is fixed, so every `Shape` becomes a constant. Shape arithmetic and whatever
//! else depends on constants alone is copied into each part that needs it. Only floating-point
//! tensors of a known shape cross a cut, so none falls inside a Q/DQ pair.

mod analysis;
mod balance;
mod requantising;
mod work;

use std::collections::HashSet;

use super::inference::Inferred;
use super::onnx::proto::{Graph, Value};
use super::{Declared, Onnx};
use crate::error::{Result, refuse};
use analysis::Analysis;
use requantising::Requantising;

/// A model as the parts that run one after another. They are joined by their tensors' names.
#[derive(Clone)]
pub struct Sliced {
    pub parts: Vec<Onnx>,
    /// Both are the whole model's, in its order.
    pub inputs: Vec<Declared>,
    pub outputs: Vec<String>,
    /// Tensors that only go from one part to later ones.
    pub carried: HashSet<String>,
}

impl Sliced {
    pub fn whole(onnx: &Onnx) -> Self {
        let outputs = onnx.outputs().into_iter().map(|output| output.name).collect();
        Self { parts: vec![onnx.clone()], inputs: onnx.inputs(), outputs, carried: HashSet::new() }
    }
}

pub struct Slicer {
    onnx: Onnx,
    analysis: Analysis,
    /// Entry `n - 1` has the `n + 1` bounds of the best `n` parts, as positions in `analysis.steps`.
    bounds: Vec<Vec<usize>>,
}

impl Slicer {
    /// With `needs_batch_axis`, only tensors whose first axis is 1 cross a cut.
    pub fn new(onnx: &Onnx, at_most: usize, needs_batch_axis: bool) -> Result<Self> {
        let analysis = Analysis::new(&onnx.proto.graph, &Inferred::of(onnx))?;
        let bounds = balance::best_bounds(&analysis.work, &analysis.cut_penalties(needs_batch_axis), at_most);
        if bounds.len() < 2 {
            refuse!("its graph has no place where only floating-point tensors of a fixed shape are in use");
        }
        Ok(Self { onnx: onnx.clone(), analysis, bounds })
    }

    pub fn max_slices(&self) -> usize {
        self.bounds.len()
    }

    /// For 1, 2, 3 … slices, each one's share of the work.
    pub fn shares(&self) -> impl Iterator<Item = Vec<f64>> {
        let work = &self.analysis.work;
        let total: f64 = work.iter().sum();
        self.bounds.iter().map(move |bounds| {
            bounds.windows(2).map(|part| work[part[0]..part[1]].iter().sum::<f64>() / total).collect()
        })
    }

    pub fn cut(&self, count: usize) -> Result<Sliced> {
        let Some(bounds) = self.bounds.get(count.wrapping_sub(1)) else {
            refuse!(
                "its graph allows at most {0} slices, not {count}. Set slices = {0} or fewer, or \"auto\"",
                self.max_slices()
            );
        };
        let mut sliced = Sliced::whole(&self.onnx);
        if count > 1 {
            sliced.parts = bounds.windows(2).map(|part| self.part(part[0], part[1])).collect();
            let made = sliced.parts.iter().flat_map(Onnx::outputs).map(|output| output.name);
            sliced.carried = made.filter(|name| !sliced.outputs.contains(name)).collect();
        }
        Ok(sliced)
    }

    fn part(&self, start: usize, end: usize) -> Onnx {
        let Analysis { graph, steps, tensors, .. } = &self.analysis;
        let own = &steps[start..end];
        let requantised = Requantising::for_part(&self.analysis, start, end);
        // Backwards, so that each constant node is reached after those that need it.
        let mut needed: HashSet<&String> = own.iter().flat_map(|node| graph.node[*node].inputs()).collect();
        needed.extend(requantised.iter().flat_map(|pair| pair.quantiser.inputs()));
        let mut nodes = Vec::new();
        for (index, node) in graph.node.iter().enumerate().rev() {
            if own.binary_search(&index).is_ok()
                || node.outputs().any(|name| needed.contains(name) && !tensors.contains_key(name))
            {
                needed.extend(node.inputs());
                nodes.push(node.clone());
            }
        }
        nodes.reverse();
        for pair in &requantised {
            pair.insert_into(&mut nodes);
        }

        let mut input = Vec::new();
        let mut output = Vec::new();
        for (name, tensor) in tensors {
            let value = || Value::new(name, tensor.element, tensor.shape.as_deref());
            if tensor.ready_at <= start && needed.contains(name) {
                input.push(value());
            } else if (start + 1..=end).contains(&tensor.ready_at) {
                let of_model = graph.output.iter().find(|output| output.name == *name);
                output.extend(of_model.cloned().or_else(|| (tensor.needed_until > end).then(value)));
            }
        }
        let initializer = graph.initializer.iter().filter(|weights| needed.contains(&weights.name)).cloned().collect();
        let name = format!("steps {start} to {end}{}", if requantised.is_empty() { "" } else { ", requantised" });
        self.onnx
            .derived(Graph { node: nodes, name: name.clone(), initializer, input, output, ..Graph::default() }, &name)
    }
}
