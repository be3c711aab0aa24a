//! A tiny generated network whose right answer is known: the picture's mean colour.

use rten_onnx::onnx::*;

/// It has four convolutions, a skip connection and shape arithmetic. Its outputs are `mean`
/// [1, 3], and `strongest` [1, 1], the index of the largest as an integer.
#[derive(Clone, Copy, Default)]
pub struct MeanColor {
    pub fp16: bool,
    pub dynamic: bool,
    /// Takes bytes, with the channels last.
    pub bytes: bool,
    /// Its weights are in `mean.onnx.data`, from byte 8 on.
    pub external: bool,
    /// A domain and an operator for one more node, in place of an `Identity`.
    pub extra: Option<(&'static str, &'static str)>,
}

pub fn node(operator: &str, inputs: &[&str], output: &str, attribute: Vec<AttributeProto>) -> NodeProto {
    let input = inputs.iter().map(ToString::to_string).collect();
    NodeProto {
        op_type: Some(operator.into()),
        name: Some(format!("make_{output}")),
        input,
        output: vec![output.into()],
        attribute,
        domain: None,
    }
}

pub fn int(name: &str, value: impl Into<i64>) -> Vec<AttributeProto> {
    vec![AttributeProto {
        name: Some(name.into()),
        i: Some(value.into()),
        r#type: Some(AttributeType::INT),
        ..Default::default()
    }]
}

pub fn ints(name: &str, values: &[i64]) -> Vec<AttributeProto> {
    vec![AttributeProto {
        name: Some(name.into()),
        ints: values.to_vec(),
        r#type: Some(AttributeType::INTS),
        ..Default::default()
    }]
}

pub fn floats(name: &str, shape: &[i64], values: &[f32]) -> TensorProto {
    TensorProto { float_data: values.into(), ..integers(name, DataType::FLOAT, shape, &[]) }
}

/// Of any type that a file keeps among its 32-bit integers.
pub fn integers(name: &str, element: DataType, shape: &[i64], values: &[i32]) -> TensorProto {
    let name = Some(name.into());
    TensorProto { name, dims: shape.into(), data_type: Some(element), int32_data: values.into(), ..Default::default() }
}

/// An extent of 0 is dynamic.
pub fn value(name: &str, element: DataType, shape: &[i64]) -> ValueInfoProto {
    let axis = |extent: &i64| Dimension {
        dim_value: Some(*extent).filter(|extent| *extent > 0),
        dim_param: (*extent == 0).then(|| "any".into()),
    };
    let tensor = TypeProtoTensor {
        elem_type: Some(element),
        shape: Some(TensorShapeProto { dim: shape.iter().map(axis).collect() }),
    };
    ValueInfoProto { name: Some(name.into()), r#type: Some(TypeProto { tensor_type: Some(tensor), sequence: None }) }
}

impl MeanColor {
    /// The model's lines in a configuration, with the pixels as they are.
    pub const TABLE: &str = "[models.m]\nfile = 'mean.onnx'\ndecoder = 'raw'\nstd = 1\n";

    pub fn onnx(self) -> Vec<u8> {
        let float = if self.fp16 { DataType::FLOAT16 } else { DataType::FLOAT };
        let (batch, side) = if self.dynamic { (0, 0) } else { (1, 16) };
        let input = if self.bytes {
            value("image", DataType::UINT8, &[batch, side, side, 3])
        } else {
            value("image", float, &[batch, 3, side, side])
        };
        let (domain, extra) = self.extra.unwrap_or(("", "Identity"));
        let convolution = |input, output| node("Conv", &[input, "unit"], output, ints("kernel_shape", &[1, 1]));
        let nodes = vec![
            node("Cast", &["image"], "floats", int("to", DataType::FLOAT.0)),
            node(
                "Transpose",
                &["floats"],
                "planes",
                ints("perm", if self.bytes { &[0, 3, 1, 2] } else { &[0, 1, 2, 3] }),
            ),
            convolution("planes", "first"),
            convolution("first", "second"),
            convolution("second", "third"),
            convolution("third", "fourth"),
            node("Max", &["first", "fourth"], "joined", Vec::new()),
            NodeProto { domain: Some(domain.into()), ..node(extra, &["joined"], "same", Vec::new()) },
            node("GlobalAveragePool", &["same"], "pooled", Vec::new()),
            node("Shape", &["second"], "shape", Vec::new()),
            node("Gather", &["shape", "first_two"], "flat_shape", Vec::new()),
            node("Reshape", &["pooled", "flat_shape"], "flat", Vec::new()),
            node("Cast", &["flat"], "mean", int("to", float.0)),
            node("ArgMax", &["flat"], "strongest", int("axis", 1)),
        ];
        let unit = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];
        let mut initializer = vec![
            TensorProto {
                name: Some("unit".into()),
                dims: vec![3, 3, 1, 1],
                data_type: Some(DataType::FLOAT),
                float_data: unit.into(),
                ..Default::default()
            },
            TensorProto {
                name: Some("first_two".into()),
                dims: vec![2],
                data_type: Some(DataType::INT64),
                int64_data: vec![0, 1],
                ..Default::default()
            },
        ];
        if self.external {
            let entry = |(key, value): (&str, &str)| StringStringEntryProto {
                key: Some(key.into()),
                value: Some(value.into()),
            };
            initializer[0].external_data =
                [("location", "mean.onnx.data"), ("offset", "8"), ("length", "36")].map(entry).into();
            (initializer[0].data_location, initializer[0].float_data) = (Some(DataLocation::EXTERNAL), Vec::new());
        }
        let output = vec![value("mean", float, &[batch, 3]), value("strongest", DataType::INT64, &[batch, 1])];
        let graph = GraphProto { node: nodes, initializer, input: vec![input], output, value_info: Vec::new() };
        let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(14) }];
        ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() }.write_buf().unwrap()
    }

    #[track_caller]
    pub fn assert_sees(result: &serde_json::Value, color: [u8; 3], tolerance: f64) {
        let output = |name: &str| {
            super::numbers(
                &result["outputs"].as_array().unwrap().iter().find(|output| output["name"] == name).unwrap()["values"],
            )
        };
        super::assert_close(&output("mean"), &color.map(f64::from), tolerance);
        assert_eq!(Some(color[output("strongest")[0] as usize]), color.into_iter().max());
    }
}
