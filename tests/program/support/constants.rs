//! Models that give the same outputs for any picture, with the names and the types that some exporter gives them.

use rten_onnx::onnx::*;

use super::network::{floats, int, node, value};

pub struct ConstantModel {
    graph: GraphProto,
    metadata: Vec<StringStringEntryProto>,
}

impl ConstantModel {
    pub fn taking(shape: &[i64]) -> Self {
        let node = vec![
            node("ReduceMax", &["image"], "most", int("keepdims", 0)),
            node("Sub", &["most", "most"], "zero", Vec::new()),
        ];
        let input = vec![value("image", DataType::FLOAT, shape)];
        Self { graph: GraphProto { input, node, ..GraphProto::default() }, metadata: Vec::new() }
    }

    pub fn giving(self, name: &str, element: DataType, shape: &[i64], values: &[f32]) -> Self {
        self.ending_in(node("Cast", &[], name, int("to", element.0)), element, shape, values)
    }

    /// The output is what that operator makes of the values, and the graph ends with it.
    pub fn giving_through(self, operator: &str, shape: &[i64], values: &[f32]) -> Self {
        let name = format!("output{}", self.graph.output.len());
        self.ending_in(node(operator, &[], &name, Vec::new()), DataType::FLOAT, shape, values)
    }

    fn ending_in(mut self, last: NodeProto, element: DataType, shape: &[i64], values: &[f32]) -> Self {
        let name = last.output[0].clone();
        let [constant, sum] = ["constant", "sum"].map(|step| format!("{name} {step}"));
        self.graph.initializer.push(floats(&constant, shape, values));
        self.graph.node.push(node("Add", &[&constant, "zero"], &sum, Vec::new()));
        self.graph.node.push(NodeProto { input: vec![sum], ..last });
        self.graph.output.push(value(&name, element, shape));
        self
    }

    /// Adds the one output that does depend on the picture: the mean of each of the input's channels.
    pub fn giving_mean_color(mut self) -> Self {
        self.graph.node.push(node("GlobalAveragePool", &["image"], "color", Vec::new()));
        self.graph.output.push(value("color", DataType::FLOAT, &[1, 3, 1, 1]));
        self
    }

    pub fn stating(mut self, key: &str, text: &str) -> Self {
        self.metadata.push(StringStringEntryProto { key: Some(key.into()), value: Some(text.into()) });
        self
    }

    pub fn onnx(self) -> Vec<u8> {
        let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(13) }];
        let graph = Some(self.graph);
        let model = ModelProto {
            ir_version: Some(7),
            graph,
            opset_import,
            metadata_props: self.metadata,
            ..Default::default()
        };
        model.write_buf().unwrap()
    }
}
