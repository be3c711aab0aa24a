//! Names an operator that this TensorRT lacks before a build of several minutes, not after.

use super::version::Version;
use crate::error::{Result, refuse};
use crate::model::Onnx;
use crate::vision::Element;

/// The last version known to lack each, of those that JetPack has shipped. Where a version is
/// not known to lack an operator, the parser itself gets to say.
const LACKING: [((i32, i32), &str); 5] = [
    (
        (6, 0),
        "And ConstantOfShape DequantizeLinear Equal Erf Expand Greater If Less Loop Not Or QuantizeLinear Range Tile Where",
    ),
    ((7, 1), "Celu CumSum GatherElements GreaterOrEqual LessOrEqual LpNormalization NonMaxSuppression"),
    ((8, 0), "Einsum GatherND IsNaN Round ScatterElements ScatterND Sign"),
    ((8, 2), "GridSample HardSwish Mod NonZero OneHot RoiAlign Trilu Xor"),
    ((8, 5), "CastLike Gelu GroupNormalization LayerNormalization Mish"),
];
const NEVER: [&str; 5] = ["ConvInteger", "DynamicQuantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul"];

pub fn check(onnx: &Onnx, version: Version) -> Result<()> {
    let takes_bytes = onnx.inputs().iter().any(|input| Element::from_onnx(input.element) == Some(Element::U8));
    if takes_bytes && !version.at_least((8, 5)) {
        refuse!("its input is uint8, which TensorRT {version} does not have. Export the model with a float input");
    }
    let is_lacking = |operator: &str| {
        LACKING.iter().any(|(until, operators)| {
            (version.major, version.minor) <= *until && operators.split(' ').any(|lacking| lacking == operator)
        })
    };
    for (operator, node) in onnx.operators() {
        if NEVER.contains(&operator) {
            refuse!(
                "the node {node:?} is a {operator}, which TensorRT does not have. Use the model from before it was quantised: it will run in FP16"
            );
        }
        if is_lacking(operator) {
            refuse!(
                "the node {node:?} is a {operator}, which TensorRT {version} does not have. {}",
                export_remedy(onnx, version)
            );
        }
    }
    Ok(())
}

pub fn export_remedy(onnx: &Onnx, version: Version) -> String {
    let opset = version.highest_opset();
    let lower = if onnx.opset() > opset {
        format!(" at opset {opset} or lower (it is at {})", onnx.opset())
    } else {
        String::new()
    };
    format!(
        "Export the model again{lower} without NMS, and simplify it with `onnxsim`; or name a library that has the operator in `plugins`"
    )
}
