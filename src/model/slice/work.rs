//! A node's cost in multiply-adds. Only the ratios matter: the sum is scaled to a measured time.

use crate::model::inference::Inferred;
use crate::model::onnx::proto::Node;

/// Writing an element and reading it back takes about as long as this many multiply-adds.
pub const WORK_PER_ELEMENT: f64 = 20.0;

pub fn work(node: &Node, tensors: &Inferred) -> f64 {
    let elements = |name: &str| tensors.shape(name).map_or(0.0, |shape| shape.iter().product::<i64>() as f64);
    let written: f64 = node.outputs().map(|name| elements(name)).sum();
    let input = |index: usize| node.input.get(index).map_or("", String::as_str);
    let shape = |index: usize| tensors.shape(input(index)).unwrap_or_default();
    // All of the weights' axes but the first: what goes into one output of a convolution.
    let kernel = || shape(1).iter().skip(1).map(|extent| *extent as f64).product::<f64>();
    let arithmetic = match &*node.op_type {
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Identity" => return 1.0,
        "Conv" => written * kernel(),
        "ConvTranspose" => elements(input(0)) * kernel(),
        "MatMul" | "Gemm" => written * shape(0).last().map_or(1.0, |inner| *inner as f64),
        "MaxPool" | "AveragePool" => {
            written
                * node
                    .attribute("kernel_shape")
                    .map_or(1.0, |window| window.ints.iter().map(|side| side.unsigned_abs() as f64).product())
        }
        // These two go across memory, not along it.
        "Softmax" => 8.0 * WORK_PER_ELEMENT * written,
        "Transpose" => 4.0 * WORK_PER_ELEMENT * written,
        _ => 0.0,
    };
    1.0 + arithmetic + WORK_PER_ELEMENT * written
}

/// Whether the node starts a kernel of its own. Back ends fuse the others into the node before.
pub fn starts_kernel(node: &Node) -> bool {
    [
        "Conv",
        "ConvTranspose",
        "MatMul",
        "Gemm",
        "MaxPool",
        "AveragePool",
        "GlobalAveragePool",
        "Resize",
        "Upsample",
        "Split",
    ]
    .contains(&&*node.op_type)
}
