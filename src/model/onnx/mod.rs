//! An ONNX model in memory.

mod external;
pub(super) mod proto;

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::metadata::{Metadata, names_from_text};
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
    fn of(value: &proto::Value) -> Self {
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
            refuse!("{input} takes several pictures at once. Export the model with a batch of 1, or a dynamic one");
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
            _ if bytes.starts_with(b"ptrt") || bytes.starts_with(b"ftrt") => {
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

    /// Fixes the input's shape in the graph itself, so that no back end meets a dynamic one. Old
    /// exporters list the weights as inputs too, which keeps them from being folded; that goes.
    pub fn with_input_size(self, size: Option<[usize; 2]>) -> Result<Self> {
        let inputs = self.inputs();
        let [input] = &inputs[..] else {
            let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();
            refuse!("the model has the inputs {names:?}, and only a picture can be supplied. Export it with one input");
        };
        let shape = input.shape_for(size)?;
        let mut graph = self.proto.graph.clone();
        graph.input = vec![proto::Value::new(&input.name, input.element, Some(&shape))];
        Ok(self.derived(graph, &format!("{shape:?}")))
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
        let standard = self.proto.graph.node.iter().filter(|node| ["", "ai.onnx"].contains(&&*node.domain));
        standard
            .map(|node| (&*node.op_type, &**node.output.first().filter(|_| node.name.is_empty()).unwrap_or(&node.name)))
    }

    pub fn metadata(&self) -> Metadata {
        let value = |key: &str| Some(&self.proto.metadata_props.iter().find(|property| property.key == key)?.value);
        Metadata { task: value("task").cloned(), names: value("names").and_then(|names| names_from_text(names)) }
    }
}
