//! The shape of every tensor in a graph, found by running it once rather than by reimplementing
//! each operator's rule.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Result, refuse};
use crate::model::Onnx;
use crate::model::onnx::proto::{INT64, Node, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shapes(pub(super) BTreeMap<String, Vec<usize>>);

impl Shapes {
    /// `run` runs a model on any input and returns its outputs.
    pub fn probe(onnx: &Onnx, run: impl FnOnce(&Onnx) -> Result<Vec<Vec<f32>>>) -> Result<Self> {
        let mut graph = onnx.proto.graph.clone();
        if graph
            .node
            .iter()
            .flat_map(|node| &node.attribute)
            .any(|attribute| attribute.graph.is_some() || !attribute.graphs.is_empty())
        {
            refuse!("its graph has a branch or a loop");
        }
        // With stated shapes, a runtime might answer from the statement.
        graph.value_info.clear();
        graph.output.clear();
        let mut names = Vec::new();
        for node in std::mem::take(&mut graph.node) {
            // Other operators' further outputs are for training, and runtimes leave them out.
            let wanted = if ["Dropout", "MaxPool", "BatchNormalization", "LayerNormalization"].contains(&&*node.op_type)
            {
                1
            } else {
                usize::MAX
            };
            let outputs: Vec<String> = node.outputs().take(wanted).cloned().collect();
            graph.node.push(node);
            for name in outputs {
                let shape = format!("tasuki shape of {name}");
                graph.output.push(Value::new(&shape, INT64, None));
                graph.node.push(Node {
                    op_type: "Shape".into(),
                    input: vec![name.clone()],
                    output: vec![shape],
                    ..Node::default()
                });
                names.push(name);
            }
        }
        let shapes = run(&onnx.derived(graph, "shapes"))
            .map_err(|error| error.about("its shapes could not be found on the CPU"))?;
        let shapes = shapes.into_iter().map(|shape| shape.into_iter().map(|extent| extent as usize).collect());
        let mut all: BTreeMap<_, _> = names.into_iter().zip(shapes).collect();
        all.extend(onnx.inputs().into_iter().filter_map(|input| Some((input.name.clone(), input.fixed_shape()?))));
        let weights = onnx.proto.graph.initializer.iter();
        all.extend(
            weights.map(|weights| (weights.name.clone(), weights.dims.iter().map(|extent| *extent as usize).collect())),
        );
        Ok(Self(all))
    }

    pub(super) fn elements(&self, name: &str) -> f64 {
        self.0.get(name).map_or(0.0, |shape| shape.iter().map(|extent| *extent as f64).product())
    }
}
