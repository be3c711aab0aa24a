//! What each version's ONNX parser has against operators that it does know, by its importers'
//! source. Where a real parser ignores an input or attribute and so builds another network, the
//! stand-in refuses. Versions are numbers such as 802.

use std::collections::HashMap;

use rten_onnx::onnx::{DataType, GraphProto, ModelProto, NodeProto, TensorProto};

pub fn first(model: &ModelProto, version: i32) -> Option<String> {
    let (graph, opset) = (model.graph.as_ref()?, model.opset_import.first()?.version?);
    let elements = element_types(graph);
    graph.node.iter().find_map(|node| {
        let objection = to_form(node, graph, opset, version)
            .or_else(|| to_computed_input(node, graph, version))
            .or_else(|| to_booleans(node, graph, version))
            .or_else(|| to_quantisation(node, graph, &elements, version))
            .or_else(|| to_types(node, &elements, version))?;
        Some(format!("{}: {objection}", node.op_type.as_deref()?))
    })
}

fn int(node: &NodeProto, name: &str) -> Option<i64> {
    node.attribute.iter().find(|attribute| attribute.name.as_deref() == Some(name)).map(|found| found.i.unwrap_or(0))
}

fn text<'a>(node: &'a NodeProto, name: &str) -> Option<&'a str> {
    node.attribute.iter().find(|attribute| attribute.name.as_deref() == Some(name))?.s.as_deref()
}

fn to_form(node: &NodeProto, graph: &GraphProto, opset: i64, version: i32) -> Option<&'static str> {
    let (operator, inputs) = (node.op_type.as_deref()?, node.input.len());
    let element = |input: usize| weights(graph, node, input)?.data_type;
    let has_no_axes = inputs == 1 && node.attribute.iter().all(|attribute| attribute.name.as_deref() != Some("axes"));
    Some(match operator {
        "Resize" if version < 700 && inputs != 2 => "Assertion failed: inputs.size() == 2",
        "Clip" | "Pad" if version < 700 && inputs > 1 => "its settings must be attributes",
        "Squeeze" | "Unsqueeze" | "Split" | "ReduceSum" if version < 800 && inputs > 1 => {
            "its list must be an attribute"
        }
        "Softmax" if version < 800 && opset >= 13 && int(node, "axis").is_none() => "its axis would be taken for 1",
        "Reshape" if (800..805).contains(&version) && opset >= 14 && int(node, "allowzero").is_none() => {
            "Attribute not found: allowzero"
        }
        "TopK" if version <= 804 && int(node, "largest") == Some(0) => "`largest` would be ignored",
        "TopK" if integers(graph, node, 1).iter().any(|count| *count > if version < 804 { 1024 } else { 3840 }) => {
            "K exceeds the maximum value allowed"
        }
        "Shape" if version <= 806 && !node.attribute.is_empty() => "`start` and `end` would be ignored",
        "GridSample" if !["bilinear", "bicubic", "nearest"].contains(&text(node, "mode").unwrap_or("bilinear")) => {
            "its mode would be taken for nearest"
        }
        "Resize" | "Upsample" => return to_sampling(node, opset, version),
        "Gather" | "GatherElements" if version <= 800 && integers(graph, node, 1).iter().any(|index| *index < 0) => {
            "a negative index would read outside the tensor"
        }
        "Clip" if version <= 804 && [element(1), element(2)].contains(&Some(DataType::FLOAT16)) => {
            "its bounds would be read as FP32"
        }
        "Pad" if version <= 802 && element(2).is_some_and(|element| element != DataType::FLOAT) => {
            "its value would be read as FP32"
        }
        "Gemm" if (800..=802).contains(&version) && weights(graph, node, 1).is_some() => match int(node, "transA") {
            Some(1) => "`transA` would be ignored",
            _ if inputs < 3 => "a fully connected layer would have no outputs",
            _ => return None,
        },
        "RoiAlign" if int(node, "sampling_ratio").is_none() => "`sampling_ratio` would be taken for 1",
        "ScatterND" | "ScatterElements"
            if version <= 806 && text(node, "reduction").is_some_and(|kind| kind != "none") =>
        {
            "`reduction` would be ignored"
        }
        "LSTM" | "GRU" | "RNN" if int(node, "layout") == Some(1) => "`layout` would be ignored",
        "AveragePool" if version < 700 && int(node, "count_include_pad") == Some(1) && is_padded(node) => {
            "`count_include_pad` would be ignored"
        }
        "ReduceSum" if version <= 806 && has_no_axes && int(node, "noop_with_empty_axes") == Some(1) => {
            "it would sum over every axis"
        }
        "ReduceSum" => return None,
        _ if version <= 806 && operator.starts_with("Reduce") && inputs > 1 => "its axes would be ignored",
        _ => return None,
    })
}

fn is_padded(node: &NodeProto) -> bool {
    node.attribute.iter().any(|pads| pads.name.as_deref() == Some("pads") && pads.ints.iter().any(|pad| *pad != 0))
}

fn to_sampling(node: &NodeProto, opset: i64, version: i32) -> Option<&'static str> {
    let mode = text(node, "mode").unwrap_or("nearest");
    let transformation = text(node, "coordinate_transformation_mode").unwrap_or("half_pixel");
    let is_upsample = node.op_type.as_deref() == Some("Upsample");
    Some(match (version, mode, transformation) {
        (..805, "cubic", _) => "This version of TensorRT does not support cubic interpolation",
        (_, _, "half_pixel_symmetric" | "tf_crop_and_resize") => "Unsupported coordinate transformation mode",
        (701, "linear", _) if is_upsample => "it would sample at the pixels' centres",
        (701, ..) if is_upsample => return None,
        (701, ..) if opset < 11 => "it would align the corners",
        (701, "linear", "asymmetric") => "it would align the corners",
        (701, "nearest", _) if text(node, "nearest_mode") != Some("floor") => "Assertion failed: nearest_mode == floor",
        _ => return None,
    })
}

/// Every importer makes a tensor of an `Identity`, so one that passes weights on counts as computed.
fn to_computed_input(node: &NodeProto, graph: &GraphProto, version: i32) -> Option<&'static str> {
    let is_computed = |input: usize| {
        node.input.get(input).is_some_and(|name| !name.is_empty()) && weights(graph, node, input).is_none()
    };
    let is_dequantised = |input: usize| {
        let maker = node.input.get(input).and_then(|name| maker(graph, name));
        maker.is_some_and(|maker| maker.op_type.as_deref() == Some("DequantizeLinear"))
    };
    let wanted: &[usize] = match (node.op_type.as_deref()?, version) {
        ("Conv" | "ConvTranspose" | "Clip", ..800) | ("Pad", ..802) | ("InstanceNormalization", ..1000) => &[1, 2],
        // By `NvInfer.h`, the one kernel that may be a tensor is a dequantised one.
        ("Conv" | "ConvTranspose", ..805) if is_dequantised(1) => &[2],
        ("Conv" | "ConvTranspose", ..805) => &[1, 2],
        ("BatchNormalization" | "Reshape" | "Slice", ..700) => &[1, 2, 3, 4],
        ("Resize", ..804) if node.input.len() == 3 => &[2],
        ("Split", ..802) | ("Upsample", ..804) | ("TopK", ..806) => &[1],
        ("CumSum" | "Squeeze" | "Unsqueeze" | "ReduceSum", _) => &[1],
        _ => &[],
    };
    wanted.iter().any(|input| is_computed(*input)).then_some("one of its inputs is required to be an initializer")
}

fn to_booleans(node: &NodeProto, graph: &GraphProto, version: i32) -> Option<&'static str> {
    let filling = node.attribute.first().filter(|_| node.op_type.as_deref() == Some("ConstantOfShape"));
    let inputs = (0..node.input.len()).filter_map(|input| weights(graph, node, input));
    let mut constants = inputs.chain(filling.and_then(|value| value.t.as_ref()));
    let is_misread = version == 701 && constants.any(|constant| constant.data_type == Some(DataType::BOOL));
    is_misread.then_some("four bytes would be read for each boolean of its constant")
}

/// An input's values, if it is weights of 64-bit integers.
fn integers(graph: &GraphProto, node: &NodeProto, input: usize) -> Vec<i64> {
    let Some(weights) = weights(graph, node, input).filter(|weights| weights.data_type == Some(DataType::INT64)) else {
        return Vec::new();
    };
    match &weights.raw_data {
        Some(bytes) => bytes.borrow().as_chunks().0.iter().map(|bytes| i64::from_le_bytes(*bytes)).collect(),
        None => weights.int64_data.clone(),
    }
}

fn maker<'a>(graph: &'a GraphProto, name: &String) -> Option<&'a NodeProto> {
    graph.node.iter().find(|maker| maker.output.contains(name))
}

/// An input that the parser holds as weights: an initializer, or what a `Constant` gives.
fn weights<'a>(graph: &'a GraphProto, node: &NodeProto, input: usize) -> Option<&'a TensorProto> {
    let name = node.input.get(input)?;
    match maker(graph, name) {
        Some(maker) if maker.op_type.as_deref() == Some("Constant") => maker.attribute.first()?.t.as_ref(),
        Some(_) => None,
        None => graph.initializer.iter().find(|weights| weights.name.as_ref() == Some(name)),
    }
}

fn is_all_zeros(weights: &TensorProto) -> bool {
    let has_zero_bytes = weights.raw_data.as_ref().is_none_or(|bytes| bytes.borrow().iter().all(|byte| *byte == 0));
    has_zero_bytes && weights.int32_data.iter().all(|number| *number == 0)
}

/// By the importers, and by what `NvInfer.h` says of `IQuantizeLayer` and `IDequantizeLayer`.
fn to_quantisation(
    node: &NodeProto,
    graph: &GraphProto,
    elements: &HashMap<&String, DataType>,
    version: i32,
) -> Option<&'static str> {
    let operator = node.op_type.as_deref()?;
    let element = |input: usize| elements.get(node.input.get(input)?).copied();
    let is_by_channel = weights(graph, node, 1).is_some_and(|scale| scale.dims.iter().product::<i64>() > 1);
    Some(match operator {
        _ if !["QuantizeLinear", "DequantizeLinear"].contains(&operator) => return None,
        _ if version < 800 => "it would be taken for a plain scaling, with no rounding or clipping",
        _ if version < 1000 && node.input.len() != 3 => "Assertion failed: inputs.size() == 3",
        _ if weights(graph, node, 2).is_some_and(|zero_point| !is_all_zeros(zero_point)) => {
            "TensorRT only supports symmetric quantization"
        }
        _ if element(2).is_some_and(|element| element != DataType::INT8) => "only INT8 is supported",
        _ if version < 1000 && element(1) != Some(DataType::FLOAT) => "its scale would be read as FP32",
        _ if is_by_channel && int(node, "axis").is_none() => "its axis would be taken for 0",
        "QuantizeLinear" if is_by_channel && weights(graph, node, 0).is_none() => {
            "activations cannot be quantized per channel"
        }
        _ => return None,
    })
}

fn to_types(node: &NodeProto, elements: &HashMap<&String, DataType>, version: i32) -> Option<&'static str> {
    let operator = node.op_type.as_deref()?;
    let data = &node.input[..if operator == "Resize" { 1 } else { node.input.len() }];
    let has = |names: &[String], element| names.iter().any(|name| elements.get(name) == Some(&element));
    let has_bytes = has(data, DataType::UINT8) || has(&node.output, DataType::UINT8);
    let has_integers = has(data, DataType::INT32) || has(data, DataType::INT64);
    Some(match operator {
        _ if has_bytes && (version < 805 || operator != "Cast") => "Unsupported ONNX data type: UINT8",
        "Cast" if version < 700 && !(has(data, DataType::FLOAT16) && has(&node.output, DataType::FLOAT)) => {
            "the only conversion is from FP16 to FP32"
        }
        "Floor" | "Ceil" | "Sqrt" | "Pow" if version < 805 && has_integers => "INT32 is not supported",
        // From 11 on, every network is strongly typed.
        _ if version >= 1100 && has(data, DataType::FLOAT) && has(data, DataType::FLOAT16) => {
            "inputs must be of the same type, and are Float and Half"
        }
        _ => return None,
    })
}

/// An output has its first input's type, unless its operator says otherwise.
fn element_types(graph: &GraphProto) -> HashMap<&String, DataType> {
    let weights = graph.initializer.iter().filter_map(|weights| Some((weights.name.as_ref()?, weights.data_type?)));
    let inputs = graph
        .input
        .iter()
        .filter_map(|input| Some((input.name.as_ref()?, input.r#type.as_ref()?.tensor_type.as_ref()?.elem_type?)));
    let mut elements: HashMap<_, _> = weights.chain(inputs).collect();
    for node in &graph.node {
        for (output, name) in node.output.iter().enumerate() {
            let of_input = |input: usize| elements.get(node.input.get(input)?).copied();
            let element = match (node.op_type.as_deref().unwrap_or(""), output) {
                ("Cast", _) => int(node, "to").map(|to| DataType(to as i32)),
                ("Constant" | "ConstantOfShape", _) => {
                    node.attribute.first().and_then(|value| value.t.as_ref()?.data_type)
                }
                ("Shape" | "Size" | "ArgMax" | "ArgMin", _) | ("TopK", 1) => Some(DataType::INT64),
                ("Equal" | "Less" | "Greater" | "LessOrEqual" | "GreaterOrEqual" | "IsNaN", _) => Some(DataType::BOOL),
                ("Where" | "DequantizeLinear", _) => of_input(1),
                ("QuantizeLinear", _) => of_input(2).or(Some(DataType::UINT8)),
                _ => of_input(0),
            };
            elements.extend(element.map(|element| (name, element)));
        }
    }
    elements
}
