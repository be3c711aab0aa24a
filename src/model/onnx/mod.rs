//! An ONNX model in memory.

mod about;
mod external;
mod input_steps;
mod numbers;
pub(super) mod proto;

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

pub use about::SIZE_INPUT;

use super::inference::Inferred;
use super::limits::{MAX_INPUT_ELEMENTS, MAX_INPUT_SIDE};
use super::metadata::Metadata;
use crate::error::{Result, refuse};

/// Cheap to clone.
#[derive(Clone)]
pub struct Onnx {
    pub(super) proto: Arc<proto::Model>,
    digest: String,
}

/// An input or an output, as the file states it.
#[derive(Clone, Debug)]
pub struct Declared {
    pub name: String,
    /// A value of `TensorProto.DataType`.
    pub element: i32,
    /// `None` for an axis that is dynamic.
    pub shape: Vec<Option<usize>>,
}

impl Declared {
    pub(super) fn of(value: &proto::Value) -> Self {
        let axes = value.tensor().and_then(|tensor| tensor.shape.as_ref()).map_or(&[][..], |shape| &shape.dim);
        let extent = |axis: &proto::Dimension| usize::try_from(axis.value?).ok().filter(|extent| *extent > 0);
        Self {
            name: value.name.clone(),
            element: value.tensor().map_or(0, |tensor| tensor.element),
            shape: axes.iter().map(extent).collect(),
        }
    }

    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().copied().collect::<Option<Vec<_>>>().filter(|shape| !shape.is_empty())
    }

    /// For an input that need not be a picture. A batch that is left open becomes 1.
    pub fn served_shape(&self, size: Option<[usize; 2]>) -> Result<Vec<usize>> {
        let batched = self.shape.iter().enumerate().map(|(axis, extent)| extent.or((axis == 0).then_some(1)));
        match (batched.collect::<Option<Vec<usize>>>(), self.shape.len()) {
            (Some(shape), rank) if rank != 4 || size.is_none() => Ok(shape),
            (_, 4) => self.shape_for(size),
            _ => refuse!(
                "the input {:?} has a dynamic axis besides its first. Export the model with fixed shapes",
                self.name
            ),
        }
    }

    /// The shape of one picture of `size`, which is needed where width or height is dynamic.
    pub fn shape_for(&self, size: Option<[usize; 2]>) -> Result<Vec<usize>> {
        let shown = self
            .shape
            .iter()
            .map(|axis| axis.map_or("?".into(), |extent| extent.to_string()))
            .collect::<Vec<_>>()
            .join(", ");
        let input = format!("the input {:?} [{shown}]", self.name);
        let (batch, channels, height, width, channels_last) = match self.shape[..] {
            [batch, channels @ Some(1 | 3), height, width] => (batch, channels, height, width, false),
            [batch, height, width, channels @ Some(1 | 3)] => (batch, channels, height, width, true),
            [batch, None, height, width] => (batch, None, height, width, false),
            _ => refuse!("{input} is not a picture. Export the model with an input of [1, 3, height, width]"),
        };
        if batch > Some(1) {
            refuse!(
                "{input} takes several pictures at once. Export the model with a batch of 1 (for Ultralytics, batch=1), or a dynamic one"
            );
        }
        let [width, height] = match (size, width, height) {
            (None, Some(width), Some(height)) => [width, height],
            (None, ..) => refuse!("{input} has a dynamic size. Say which to use, as in `input_size = [640, 640]`"),
            (Some(size), ..)
                if width.is_none_or(|width| width == size[0]) && height.is_none_or(|height| height == size[1]) =>
            {
                size
            }
            (Some(size), ..) => refuse!(
                "{input} has a fixed size, and `input_size = {size:?}` is another. Remove `input_size`, or export the model at that size"
            ),
        };
        let channels = channels.unwrap_or(3);
        Ok(if channels_last { vec![1, height, width, channels] } else { vec![1, channels, height, width] })
    }
}

impl Onnx {
    /// `read_beside` gets a file of weights that the model names.
    pub fn parse(bytes: Bytes, read_beside: impl Fn(&str) -> Result<Bytes>) -> Result<Self> {
        let mut model = match proto::Model::decode(bytes.clone()) {
            Ok(model) if !model.graph.output.is_empty() && !model.opset_import.is_empty() => model,
            _ if super::Plan::starts(&bytes) => {
                refuse!("it is a TensorRT engine. Rename it to end in .engine")
            }
            // Every ONNX file starts with its IR version, which is field 1.
            _ if bytes.first() == Some(&8) => {
                refuse!("the ONNX file is cut short or damaged ({} bytes). Download or copy it again", bytes.len())
            }
            _ => refuse!("it is not an ONNX file. Export the model to ONNX"),
        };
        let weight_files = external::inline(&mut model.graph, read_beside)?;
        let parts: Vec<&[u8]> = std::iter::once(&bytes).chain(&weight_files).map(|file| &file[..]).collect();
        Ok(Self::new(model, super::digest(&parts)))
    }

    pub(super) fn new(proto: proto::Model, digest: String) -> Self {
        Self { proto: Arc::new(proto), digest }
    }

    /// A model made from this one. `change` says how, for its digest.
    pub(super) fn derived(&self, graph: proto::Graph, change: &str) -> Self {
        let proto::Model { ir_version, producer_name, opset_import, metadata_props, functions, .. } = &*self.proto;
        let proto = proto::Model {
            // From version 4 on, weights need not be listed as inputs.
            ir_version: (*ir_version).max(4),
            producer_name: producer_name.clone(),
            graph,
            opset_import: opset_import.clone(),
            metadata_props: metadata_props.clone(),
            functions: functions.clone(),
        };
        Self::new(proto, super::digest(&[self.digest.as_bytes(), change.as_bytes()]))
    }

    /// The same graph, declared to be of that opset.
    pub(super) fn at_opset(mut self, opset: i64) -> Self {
        for set in &mut Arc::make_mut(&mut self.proto).opset_import {
            if ["", "ai.onnx"].contains(&&*set.domain) {
                set.version = opset;
            }
        }
        self
    }

    /// The size that the metadata gives for a picture whose size the graph leaves open.
    fn stated_size(&self, input: &Declared) -> Option<[usize; 2]> {
        let is_open = input.shape.len() == 4 && input.shape_for(None).is_err();
        let is_possible = |size: &[usize; 2]| size.iter().all(|side| (1..=MAX_INPUT_SIDE).contains(side));
        if is_open { self.metadata().input.size.filter(is_possible) } else { None }
    }

    /// Fixes the input's shape in the graph itself, so that no back end meets a dynamic one. Old
    /// exporters list the weights as inputs too, which keeps them from being folded; that goes.
    pub fn with_input_size(self, size: Option<[usize; 2]>) -> Result<Self> {
        let (sizes, inputs): (Vec<_>, Vec<_>) =
            self.inputs().into_iter().partition(|input| about::SIZE_INPUTS.contains(&&*input.name));
        let [input] = &inputs[..] else {
            let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();
            refuse!("the model has the inputs {names:?}, and only a picture can be supplied. Export it with one input");
        };
        let size =
            size.or_else(|| self.stated_size(input)).or_else(|| about::usual_line_size(&self.proto.graph, input));
        let shape = input.shape_for(size)?;
        let mut graph = self.proto.graph.clone();
        for size in &sizes {
            graph.initializer.push(about::size_constant(&size.name, size.element, &shape)?);
        }
        graph.input = vec![proto::Value::new(&input.name, input.element, Some(&shape))];
        Ok(self.derived(graph, &format!("{shape:?}")))
    }

    /// As `with_input_size`, for a model whose clients supply all its inputs, whatever they are.
    pub fn with_served_inputs(self, size: Option<[usize; 2]>) -> Result<Self> {
        let inputs = self.inputs();
        if inputs.is_empty() {
            refuse!("the model has no input. Export it again");
        }
        let shapes = inputs
            .iter()
            .map(|input| input.served_shape(size.or_else(|| self.stated_size(input))))
            .collect::<Result<Vec<_>>>()?;
        let mut graph = self.proto.graph.clone();
        graph.input.clear();
        for (input, shape) in inputs.iter().zip(&shapes) {
            let elements = shape.iter().fold(1_usize, |count, extent| count.saturating_mul(*extent));
            if elements > MAX_INPUT_ELEMENTS {
                refuse!("the input {:?} {shape:?} has more than the limit of 2²⁸ values", input.name);
            }
            graph.input.push(proto::Value::new(&input.name, input.element, Some(shape)));
        }
        // For one picture this is the digest that `with_input_size` gives, so its engines are not built again.
        let change: String = shapes.iter().map(|shape| format!("{shape:?}")).collect();
        Ok(self.derived(graph, &change))
    }

    /// For `rten`, which has no `Resize` of opset 10. That is `Upsample` by another name.
    pub fn with_old_resize_as_upsample(&self) -> Self {
        let mut graph = self.proto.graph.clone();
        for node in graph.node.iter_mut().filter(|node| self.opset() == 10 && node.op_type == "Resize") {
            node.op_type = "Upsample".into();
        }
        self.derived(graph, "old Resize as Upsample")
    }

    /// For rten, which counts a convolution's axes by its `kernel_shape` and has no default for a pool's `strides`.
    /// ONNX lets both be left out.
    pub fn with_windows_stated(&self) -> Self {
        let left_out = |node: &proto::Node| {
            let needed = match &*node.op_type {
                "Conv" | "ConvTranspose" => "kernel_shape",
                "MaxPool" | "AveragePool" => "strides",
                _ => return None,
            };
            node.attribute(needed).is_none().then_some(needed)
        };
        if !self.proto.graph.node.iter().any(|node| left_out(node).is_some()) {
            return self.clone();
        }
        let inferred = Inferred::of(self);
        let mut graph = self.proto.graph.clone();
        for node in &mut graph.node {
            let Some(name) = left_out(node) else { continue };
            let values = match node.attribute("kernel_shape") {
                Some(window) => Some(vec![1; window.ints.len()]),
                None => node.input.get(1).and_then(|weights| Some(inferred.shape(weights)?.get(2..)?.to_vec())),
            };
            node.attribute.extend(values.map(|values| proto::Attribute::of_ints(name, &values)));
        }
        self.derived(graph, "windows stated")
    }

    /// For TensorRT 6, whose parser looks for the weights among the inputs.
    pub fn with_weights_as_inputs(&self) -> Self {
        let mut graph = self.proto.graph.clone();
        for weights in &graph.initializer {
            let shape: Vec<usize> = weights.dims.iter().map(|extent| *extent as usize).collect();
            graph.input.push(proto::Value::new(&weights.name, weights.data_type, Some(&shape)));
        }
        self.derived(graph, "weights as inputs")
    }

    /// For TensorRT 8.0 and 8.2, whose parser demands an attribute that opset 14 made optional.
    pub fn with_allowzero_stated(&self) -> Self {
        let mut graph = self.proto.graph.clone();
        let is_unstated = |node: &&mut proto::Node| {
            self.opset() >= 14 && node.op_type == "Reshape" && node.attribute("allowzero").is_none()
        };
        for node in graph.node.iter_mut().filter(is_unstated) {
            node.attribute.push(proto::Attribute::of_int("allowzero", 0));
        }
        self.derived(graph, "allowzero stated")
    }

    /// The same model, whose metadata also has those keys and texts.
    pub fn with_properties(mut self, properties: Vec<(String, String)>) -> Self {
        let added = properties.into_iter().map(|(key, value)| proto::Property { key, value });
        Arc::make_mut(&mut self.proto).metadata_props.extend(added);
        self
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.proto.encode_to_vec()
    }

    /// The length of `to_bytes`, nearly all of it weights.
    pub fn size(&self) -> u64 {
        self.proto.encoded_len() as u64
    }

    pub fn inputs(&self) -> Vec<Declared> {
        let graph = &self.proto.graph;
        let weights: HashSet<&String> = graph.initializer.iter().map(|tensor| &tensor.name).collect();
        graph.input.iter().filter(|input| !weights.contains(&input.name)).map(Declared::of).collect()
    }

    pub fn outputs(&self) -> Vec<Declared> {
        self.proto.graph.output.iter().map(Declared::of).collect()
    }

    pub fn opset(&self) -> i64 {
        let standard = self.proto.opset_import.iter().find(|set| ["", "ai.onnx"].contains(&&*set.domain));
        standard.map_or(0, |set| set.version)
    }

    /// Each standard node's operator, and the name by which a viewer shows the node.
    pub fn operators(&self) -> impl Iterator<Item = (&str, &str)> {
        self.proto.graph.node.iter().filter(|node| node.is_standard()).map(|node| (&*node.op_type, node.title()))
    }

    pub fn is_quantised(&self) -> bool {
        self.proto.graph.node.iter().any(proto::Node::is_quantising)
    }

    pub fn metadata(&self) -> Metadata {
        let mut metadata = about::metadata(&self.proto);
        // An axis that the file leaves open may follow from the inputs, whose shapes are fixed by now.
        if metadata.open_axes.iter().any(|(_, axes)| !axes.is_empty()) {
            let inferred = Inferred::of(self);
            metadata.open_axes.retain(|(output, _)| inferred.shape(output).is_none());
        }
        metadata
    }
}
