//! Graphs with `QuantizeLinear` and `DequantizeLinear` nodes, known as Q/DQ: either put into the one
//! form that every TensorRT from 8 on runs in INT8, or folded to floats.
//!
//! A pair of the two rounds a tensor and clips it. Folding drops the rounding and keeps the clipping,
//! because quantisers delete a `Relu` or a `Clip` whose work the pair does, and a network that was
//! trained with its pairs relies on them.

mod ranges;
mod scale;

use std::collections::HashMap;

use super::Replacement;
use super::constants::{Constants, numbers_of};
use crate::error::{Error, Result};
use crate::model::Onnx;
use crate::model::inference::{Inferred, Site};
use crate::model::onnx::proto::{Attribute, FLOAT, Graph, INT8, Node, Tensor, UINT8};
use ranges::{Range, Ranges};
use scale::Scale;

const PRODUCTS: [&str; 4] = ["Conv", "ConvTranspose", "Gemm", "MatMul"];

/// What one `DequantizeLinear` gives.
enum Dequantised<'a> {
    Weights(Box<Tensor>),
    /// This tensor, after a `QuantizeLinear` with the same scale.
    Pair(&'a str),
    /// Integers that came some other way, such as an input of bytes.
    Integers,
}

pub struct QuantisedGraph<'a> {
    onnx: &'a Onnx,
    inferred: Inferred,
    constants: Constants<'a>,
    readers: HashMap<&'a str, Vec<&'a Node>>,
    /// By the output of each Q/DQ node.
    scales: HashMap<&'a str, Scale>,
}

impl<'a> QuantisedGraph<'a> {
    pub fn of(onnx: &'a Onnx) -> Result<Self> {
        let graph = &onnx.proto.graph;
        let inferred = Inferred::of(onnx);
        let constants = Constants::of(graph);
        let mut readers: HashMap<&str, Vec<&Node>> = HashMap::new();
        let mut scales = HashMap::new();
        for node in &graph.node {
            for name in node.inputs() {
                readers.entry(name).or_default().push(node);
            }
            if !node.is_quantising() {
                continue;
            }
            let scale = Scale::of(&inferred.site(node, onnx.opset()), &constants, &inferred);
            let (Some(scale), [output]) = (scale, &node.output[..]) else {
                let cause = format!(
                    "the node {:?} is a {} that does not use 8 or 16-bit integers with a constant scale for the tensor \
                     or for each channel",
                    node.title(),
                    node.op_type
                );
                return Err(Error::refusal(cause)
                    .with_remedy("Quantise it to INT8, or use the model from before it was quantised"));
            };
            scales.insert(&**output, scale);
        }
        Ok(Self { onnx, inferred, constants, readers, scales })
    }

    /// Why TensorRT cannot run it in INT8. `None` if it can. `takes_fp16` says whether its Q/DQ works in FP16.
    pub fn obstacle_to_int8(&self, takes_fp16: bool) -> Option<&'static str> {
        let mut has_pairs = false;
        for node in self.onnx.proto.graph.node.iter().filter(|node| node.op_type == "DequantizeLinear") {
            let scale = &self.scales[&*node.output[0]];
            if self.is_kernel(node) && self.is_constant(node) {
                if !self.is_by_output_channel(node, scale) {
                    return Some("its weights are quantised along their input channels");
                }
            } else if self.pair_of(node).is_some() && !self.is_constant(node) {
                has_pairs = true;
                if scale.axis.is_some() {
                    return Some("its activations are quantised by channel");
                }
            } else {
                continue;
            }
            if !scale.is_symmetric_int8() {
                return Some("its quantisation is not symmetric in 8 bits");
            }
            let is_cast = self.readers_of(&node.output[0]).iter().any(|reader| reader.op_type == "Cast");
            if (scale.float_type != FLOAT || is_cast && self.is_kernel(node)) && !takes_fp16 {
                return Some("it is quantised from FP16, which needs TensorRT 10");
            }
        }
        if has_pairs { None } else { Some("only its weights are quantised") }
    }

    /// For a graph with no `obstacle_to_int8`. Each activation and each kernel goes from floats through a
    /// pair of its own, with a zero point and an axis stated. Biases and other constants are plain floats.
    pub fn in_int8(&self) -> Onnx {
        let graph = self.rewritten(|new, site, scale, dequantised| match dequantised {
            Dequantised::Weights(weights) if self.is_kernel(site.node) => {
                let floats = new.weights(*weights);
                signed_pair(new, &floats, scale);
            }
            Dequantised::Pair(input) => signed_pair(new, input, scale),
            Dequantised::Weights(weights) => new.constants.push(*weights),
            Dequantised::Integers => dequantise_by_arithmetic(new, site, scale),
        });
        self.onnx.derived(graph, "Q/DQ for INT8")
    }

    /// The graph that TensorRT gets in floats, and that its engine is compared with.
    pub fn folded(&self) -> Onnx {
        // Clipping by less than a step changes no more than the rounding that is dropped.
        self.in_floats(1.0)
    }

    /// A clip is left out where it could move no value by more than `negligible_steps`.
    pub fn in_floats(&self, negligible_steps: f64) -> Onnx {
        let bounds = self.bounds_that_matter(negligible_steps);
        let graph = self.rewritten(|new, site, scale, dequantised| match dequantised {
            Dequantised::Weights(weights) => new.constants.push(*weights),
            Dequantised::Pair(input) if scale.axis.is_some() => clip_by_channel(new, input, scale),
            Dequantised::Pair(input) => match bounds.get(&*site.node.output[0]) {
                Some(bounds) => self.clip(new, input, *bounds, scale.float_type),
                None => drop(new.node("Identity", &[input])),
            },
            Dequantised::Integers => dequantise_by_arithmetic(new, site, scale),
        });
        self.onnx.derived(graph, "Q/DQ in floats")
    }

    /// `replace` writes what takes the place of a `DequantizeLinear`. Each `QuantizeLinear` becomes
    /// arithmetic, which is then dropped unless something still reads the integers.
    fn rewritten(&self, replace: impl Fn(&mut Replacement, &Site, &Scale, Dequantised)) -> Graph {
        let source = &self.onnx.proto.graph;
        let mut graph = Graph { node: Vec::new(), value_info: Vec::new(), ..source.clone() };
        for node in &source.node {
            if !node.is_quantising() {
                graph.node.push(node.clone());
                continue;
            }
            let site = self.inferred.site(node, self.onnx.opset());
            let scale = &self.scales[&*node.output[0]];
            let mut new = Replacement::in_forms_of(&site, self.onnx.opset());
            if node.op_type == "QuantizeLinear" {
                let is_output = source.output.iter().any(|output| output.name == node.output[0]);
                quantise_by_arithmetic(&mut new, &site, scale, is_output);
            } else {
                replace(&mut new, &site, scale, self.dequantised(node, scale));
            }
            let Replacement { nodes, constants, .. } = new.finish();
            graph.node.extend(nodes);
            graph.initializer.extend(constants);
        }
        graph.prune();
        graph
    }

    /// The `QuantizeLinear` whose integers a `DequantizeLinear` reads. PyTorch puts a `Cast` between them.
    fn quantiser_of(&self, dequantiser: &Node) -> Option<&'a Node> {
        let maker = self.constants.maker(&dequantiser.input[0])?;
        let maker = match (&*maker.op_type, maker.input.first()) {
            ("Cast" | "Identity", Some(input)) => self.constants.maker(input)?,
            _ => maker,
        };
        Some(maker).filter(|maker| maker.op_type == "QuantizeLinear")
    }

    /// The tensor that goes into the pair which ends with this node.
    fn pair_of(&self, dequantiser: &Node) -> Option<&'a str> {
        let quantiser = self.quantiser_of(dequantiser)?;
        (self.scales[&*quantiser.output[0]] == self.scales[&*dequantiser.output[0]]).then_some(&quantiser.input[0])
    }

    /// The weights that a `DequantizeLinear` starts from, which are floats if it has a quantiser.
    fn stored_weights(&self, dequantiser: &Node) -> Option<Tensor> {
        let first = self.quantiser_of(dequantiser).unwrap_or(dequantiser);
        self.constants.get(&first.input[0], &self.inferred)
    }

    fn is_constant(&self, dequantiser: &Node) -> bool {
        self.stored_weights(dequantiser).is_some()
    }

    fn dequantised(&self, node: &Node, scale: &Scale) -> Dequantised<'a> {
        let weights = self.stored_weights(node).and_then(|stored| {
            let mut numbers = numbers_of(&stored)?;
            if let Some(quantiser) = self.quantiser_of(node) {
                self.scales[&*quantiser.output[0]].quantise(&mut numbers, &stored.dims);
            }
            scale.dequantise(&mut numbers, &stored.dims);
            Tensor::of_numbers(&node.output[0], scale.float_type, &stored.dims, &numbers)
        });
        match (weights, self.pair_of(node)) {
            (Some(weights), _) => Dequantised::Weights(Box::new(weights)),
            (None, Some(input)) => Dequantised::Pair(input),
            (None, None) => Dequantised::Integers,
        }
    }

    fn readers_of(&self, name: &str) -> &[&'a Node] {
        self.readers.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether a product multiplies by what the node gives. On the way, PyTorch transposes a matrix,
    /// and a model in FP16 may have a `Cast`.
    fn is_kernel(&self, dequantiser: &Node) -> bool {
        let is_factor_of = |products: &[&str], name: &String| {
            let multiplies = |reader: &&Node| reader.input.iter().take(2).any(|factor| factor == name);
            self.readers_of(name).iter().filter(|reader| products.contains(&&*reader.op_type)).any(multiplies)
        };
        let output = &dequantiser.output[0];
        let leads_to_a_product = |reader: &&Node| match &*reader.op_type {
            "Transpose" => reader.outputs().any(|name| is_factor_of(&["Gemm", "MatMul"], name)),
            "Cast" => reader.outputs().any(|name| is_factor_of(&PRODUCTS, name)),
            _ => false,
        };
        is_factor_of(&PRODUCTS, output) || self.readers_of(output).iter().any(leads_to_a_product)
    }

    /// A sum of integer products can be scaled afterwards only if all its terms have the same scale.
    fn is_by_output_channel(&self, dequantiser: &Node, scale: &Scale) -> bool {
        let Some(axis) = scale.axis else { return true };
        self.readers_of(&dequantiser.output[0]).iter().all(|reader| match &*reader.op_type {
            "Conv" => axis == 0,
            "ConvTranspose" => axis == 1,
            _ => true,
        })
    }

    /// By the output of each pair whose clipping can change a value.
    fn bounds_that_matter(&self, negligible_steps: f64) -> HashMap<&'a str, Range> {
        let mut ranges = Ranges::default();
        let mut all_bounds = HashMap::new();
        for node in &self.onnx.proto.graph.node {
            ranges.add_node(&self.inferred.site(node, self.onnx.opset()));
            if node.op_type != "DequantizeLinear" {
                continue;
            }
            let output = &*node.output[0];
            let scale = &self.scales[output];
            let (Some(input), [step]) = (self.pair_of(node), &scale.steps[..]) else { continue };
            let (lowest, highest) = scale.integer_range();
            let bounds = Range { low: scale.meanings_of(lowest)[0], high: scale.meanings_of(highest)[0] };
            let range = ranges.get(input);
            let margin = negligible_steps * step;
            if range.low < bounds.low - margin || range.high > bounds.high + margin {
                all_bounds.insert(output, bounds);
                ranges.set(output, range.clipped(bounds));
            } else {
                ranges.set(output, range);
            }
        }
        all_bounds
    }

    fn clip(&self, new: &mut Replacement, input: &str, bounds: Range, element: i32) {
        // A convolution takes one activation into its kernel, so the clip does the work of a `Relu` before it.
        let is_only_reader = self.readers_of(input).len() == 1;
        let relu = self.constants.maker(input).filter(|maker| maker.op_type == "Relu" && is_only_reader);
        let (input, low) = match relu.and_then(|relu| relu.input.first()) {
            Some(before_relu) => (&**before_relu, bounds.low.max(0.0)),
            None => (input, bounds.low),
        };
        if new.opset < 11 {
            let attributes =
                vec![Attribute::of_float("min", low as f32), Attribute::of_float("max", bounds.high as f32)];
            new.node_with("Clip", &[input], attributes);
        } else {
            let [low, high] = [low, bounds.high].map(|bound| new.constant(element, &[], &[bound]));
            new.node("Clip", &[input, &low, &high]);
        }
    }
}

fn signed_pair(new: &mut Replacement, input: &str, scale: &Scale) {
    let shape: &[i64] = if scale.axis.is_some() { &[scale.steps.len() as i64] } else { &[] };
    let steps = new.constant(scale.float_type, shape, &scale.steps);
    let zero_points = new.constant(INT8, shape, &vec![0.0; scale.steps.len()]);
    // Where the axis is left out, ONNX means 1 and TensorRT takes 0.
    let axis: Vec<Attribute> = scale.axis.iter().map(|axis| Attribute::of_int("axis", *axis as i64)).collect();
    let integers = new.node_with("QuantizeLinear", &[input, &steps, &zero_points], axis.clone());
    new.node_with("DequantizeLinear", &[&integers, &steps, &zero_points], axis);
}

fn by_channel(new: &mut Replacement, operator: &str, input: &str, numbers: &[f64], scale: &Scale) -> String {
    let operand = new.constant(scale.float_type, &scale.broadcast_shape, numbers);
    new.node(operator, &[input, &operand])
}

fn clip_by_channel(new: &mut Replacement, input: &str, scale: &Scale) {
    let (lowest, highest) = scale.integer_range();
    let raised = by_channel(new, "Max", input, &scale.meanings_of(lowest), scale);
    by_channel(new, "Min", &raised, &scale.meanings_of(highest), scale);
}

/// TensorRT has no plain tensors of signed bytes, so inside a graph they stay floats.
fn quantise_by_arithmetic(new: &mut Replacement, site: &Site, scale: &Scale, is_output: bool) {
    let in_steps = by_channel(new, "Div", &site.node.input[0], &scale.steps, scale);
    let rounded = new.node("Round", &[&in_steps]);
    let shifted = by_channel(new, "Add", &rounded, &scale.zero_points, scale);
    let (lowest, highest) = scale.integer_range();
    let integers = new.clamp(&shifted, lowest, highest);
    if is_output || scale.integer_type == UINT8 {
        new.cast(&integers, scale.integer_type);
    }
}

fn dequantise_by_arithmetic(new: &mut Replacement, site: &Site, scale: &Scale) {
    let floats = new.cast(&site.node.input[0], scale.float_type);
    let centred = by_channel(new, "Sub", &floats, &scale.zero_points, scale);
    by_channel(new, "Mul", &centred, &scale.steps, scale);
}
