//! Builds an ONNX graph, node by node, from a file of weights.

use safetensors::{Dtype, SafeTensors};

use crate::error::{Context, Result, fail};
use crate::model::onnx::proto::{Attribute, FLOAT, Graph, Model, Node, OperatorSet, Property, Tensor, Value};
use crate::model::{Onnx, digest};

/// The lowest that TensorRT 10 takes; 6 goes up to 10.
const OPSET: i64 = 9;

pub struct Weights {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// Tensors go by their names.
#[derive(Default)]
pub struct GraphBuilder<'a> {
    file: Option<SafeTensors<'a>>,
    graph: Graph,
}

impl<'a> GraphBuilder<'a> {
    pub fn new(file: SafeTensors<'a>) -> Self {
        Self { file: Some(file), graph: Graph::default() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.file.as_ref().is_some_and(|file| file.tensor(name).is_ok())
    }

    pub fn weights(&self, name: &str) -> Result<Weights> {
        let Some(file) = &self.file else { fail!("there is no file to take the weights {name} from") };
        let tensor = file.tensor(name).or_fail(name)?;
        if tensor.dtype() != Dtype::F32 {
            fail!("the weights {name} are not FP32");
        }
        let values = tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
        Ok(Weights { shape: tensor.shape().to_vec(), values })
    }

    pub fn image(&mut self, [width, height]: [usize; 2]) -> String {
        self.graph.input.push(Value::new("images", FLOAT, Some(&[1, 3, height, width])));
        "images".into()
    }

    fn next_constant(&self) -> String {
        format!("constant_{}", self.graph.initializer.len())
    }

    pub fn constant(&mut self, shape: &[usize], values: &[f32]) -> String {
        let name = self.next_constant();
        let raw_data = Some(values.iter().map(|value| value.to_le_bytes()).collect::<Vec<_>>().into_flattened().into());
        let dims = shape.iter().map(|extent| *extent as i64).collect();
        self.graph.initializer.push(Tensor {
            name: name.clone(),
            dims,
            data_type: FLOAT,
            raw_data,
            ..Tensor::default()
        });
        name
    }

    /// The file's weights, as they are.
    pub fn stored(&mut self, name: &str) -> Result<String> {
        let Weights { shape, values } = self.weights(name)?;
        Ok(self.constant(&shape, &values))
    }

    pub fn node_with(&mut self, operator: &str, inputs: &[&str], attribute: Vec<Attribute>) -> String {
        let name = format!("{}_{}", operator.to_lowercase(), self.graph.node.len());
        let input = inputs.iter().map(ToString::to_string).collect();
        self.graph.node.push(Node {
            input,
            output: vec![name.clone()],
            name: name.clone(),
            op_type: operator.into(),
            attribute,
            ..Node::default()
        });
        name
    }

    pub fn node(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.node_with(operator, inputs, Vec::new())
    }

    pub fn reshape(&mut self, input: &str, shape: &[i64]) -> String {
        let name = self.next_constant();
        self.graph.initializer.push(Tensor::of_integers(name.clone(), vec![shape.len() as i64], shape));
        self.node("Reshape", &[input, &name])
    }

    pub fn transpose(&mut self, input: &str, order: &[i64]) -> String {
        self.node_with("Transpose", &[input], vec![Attribute::of_ints("perm", order)])
    }

    /// Makes the last node's result an output of the model.
    pub fn output(&mut self, name: &str, shape: &[usize]) {
        if let Some(node) = self.graph.node.last_mut() {
            node.output = vec![name.into()];
        }
        self.graph.output.push(Value::new(name, FLOAT, Some(shape)));
    }

    pub fn finish(self, name: &str, labels: &[String]) -> Onnx {
        let model = Model {
            ir_version: 4,
            producer_name: "tasuki".into(),
            graph: Graph { name: name.into(), ..self.graph },
            opset_import: vec![OperatorSet { domain: String::new(), version: OPSET }],
            metadata_props: vec![Property { key: "names".into(), value: serde_json::json!(labels).to_string() }],
            functions: Vec::new(),
        };
        let digest = digest(&[&prost::Message::encode_to_vec(&model)]);
        Onnx::new(model, digest)
    }
}
