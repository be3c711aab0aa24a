//! The element type of each operator's outputs.

use super::Site;
use crate::model::onnx::proto::{BOOL, DOUBLE, FLOAT, FLOAT16, INT32, INT64, UINT8};

pub fn is_float(element: i32) -> bool {
    [FLOAT, FLOAT16, DOUBLE].contains(&element)
}

pub fn of_output(site: &Site, output: usize) -> i32 {
    match (site.operator(), output) {
        ("Cast", _) => site.int("to", 0) as i32,
        ("ConstantOfShape", _) => {
            site.node.attribute("value").and_then(|value| value.tensor.as_ref()).map_or(FLOAT, |value| value.data_type)
        }
        ("Shape" | "Size" | "ArgMax" | "ArgMin" | "NonZero" | "NonMaxSuppression", _)
        | ("TopK" | "MaxPool" | "Unique", 1..) => INT64,
        ("Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" | "IsNaN" | "IsInf", _) | ("Dropout", 1) => {
            BOOL
        }
        ("QuantizeLinear", _) if site.has_input(2) => site.element(2),
        ("QuantizeLinear", _) if site.int("output_dtype", 0) != 0 => site.int("output_dtype", 0) as i32,
        ("QuantizeLinear", _) | ("DynamicQuantizeLinear", 0 | 2) => UINT8,
        ("DynamicQuantizeLinear", _) => FLOAT,
        ("ConvInteger" | "MatMulInteger", _) => INT32,
        ("Where" | "CastLike" | "DequantizeLinear", _) => site.element(1),
        ("OneHot", _) => site.element(2),
        _ => site.element(0),
    }
}
