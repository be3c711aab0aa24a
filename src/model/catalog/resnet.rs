//! ResNets of any depth, under torchvision's names for the weights.

use super::graph::GraphBuilder;
use crate::error::Result;
use crate::model::onnx::proto::Attribute;

pub fn classifier(graph: &mut GraphBuilder, image: &str) -> Result<()> {
    let features = backbone(graph, image, "")?;
    let pooled = graph.node("GlobalAveragePool", &[&features]);
    let flat = graph.node("Flatten", &[&pooled]);
    let classes = graph.weights("fc.bias")?.values.len();
    let weight = graph.stored("fc.weight")?;
    let bias = graph.stored("fc.bias")?;
    graph.node_with("Gemm", &[&flat, &weight, &bias], vec![Attribute::of_int("transB", 1)]);
    graph.output("logits", &[1, classes]);
    Ok(())
}

/// Features at a stride of 32.
pub fn backbone(graph: &mut GraphBuilder, image: &str, prefix: &str) -> Result<String> {
    let stem = convolution(graph, image, &format!("{prefix}conv1"), &format!("{prefix}bn1"), 2)?;
    let stem = graph.node("Relu", &[&stem]);
    let mut features = graph.node_with("MaxPool", &[&stem], window(3, 2));
    for stage in 1..=4 {
        for index in 0.. {
            let name = format!("{prefix}layer{stage}.{index}");
            if !graph.has(&format!("{name}.conv1.weight")) {
                break;
            }
            features = block(graph, &features, &name, if stage > 1 && index == 0 { 2 } else { 1 })?;
        }
    }
    Ok(features)
}

fn block(graph: &mut GraphBuilder, input: &str, name: &str, stride: i64) -> Result<String> {
    // The first 3 × 3 convolution takes the stride, and in a bottleneck that is the second of three.
    let layers = if graph.has(&format!("{name}.conv3.weight")) { 3 } else { 2 };
    let mut branch = input.to_string();
    for layer in 1..=layers {
        if layer > 1 {
            branch = graph.node("Relu", &[&branch]);
        }
        let stride = if layer == layers - 1 { stride } else { 1 };
        branch = convolution(graph, &branch, &format!("{name}.conv{layer}"), &format!("{name}.bn{layer}"), stride)?;
    }
    let shortcut = if graph.has(&format!("{name}.downsample.0.weight")) {
        convolution(graph, input, &format!("{name}.downsample.0"), &format!("{name}.downsample.1"), stride)?
    } else {
        input.to_string()
    };
    let sum = graph.node("Add", &[&branch, &shortcut]);
    Ok(graph.node("Relu", &[&sum]))
}

/// With the batch normalisation that follows it folded into its weights.
fn convolution(graph: &mut GraphBuilder, input: &str, name: &str, norm: &str, stride: i64) -> Result<String> {
    let mut kernel = graph.weights(&format!("{name}.weight"))?;
    let of_norm = |part: &str| graph.weights(&format!("{norm}.{part}")).map(|weights| weights.values);
    let gain = of_norm("weight")?;
    let mut bias = of_norm("bias")?;
    let mean = of_norm("running_mean")?;
    let variance = of_norm("running_var")?;
    let filter_size = kernel.values.len() / bias.len();
    for (channel, filter) in kernel.values.chunks_mut(filter_size).enumerate() {
        let scale = gain[channel] / (variance[channel] + 1e-5).sqrt();
        filter.iter_mut().for_each(|weight| *weight *= scale);
        bias[channel] -= mean[channel] * scale;
    }
    let weights = graph.constant(&kernel.shape, &kernel.values);
    let bias = graph.constant(&[bias.len()], &bias);
    Ok(graph.node_with("Conv", &[input, &weights, &bias], window(kernel.shape[3] as i64, stride)))
}

pub fn window(side: i64, stride: i64) -> Vec<Attribute> {
    vec![
        Attribute::of_ints("kernel_shape", &[side; 2]),
        Attribute::of_ints("strides", &[stride; 2]),
        Attribute::of_ints("pads", &[side / 2; 4]),
    ]
}
