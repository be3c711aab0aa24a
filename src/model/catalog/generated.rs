//! Networks that need no download, for checking a back end.

use super::graph::GraphBuilder;
use super::resnet::window;
use crate::model::Onnx;

/// Its output is its input, which shows what preprocessing made.
pub fn passing_through(size @ [width, height]: [usize; 2]) -> Onnx {
    let mut graph = GraphBuilder::default();
    let image = graph.image(size);
    graph.node("Relu", &[&image]);
    graph.output("pixels", &[1, 3, height, width]);
    graph.finish("passing-through", &[])
}

/// Residual blocks with seeded random weights, scaled so that values stay near 1.
pub fn residual_network(channels: usize) -> Onnx {
    let mut graph = GraphBuilder::default();
    let mut random = fastrand::Rng::with_seed(1);
    let mut convolution = |graph: &mut GraphBuilder, input: &str, inputs: usize, stride: i64| {
        let reach = (3.0 / (9 * inputs) as f32).sqrt();
        let values: Vec<f32> = (0..channels * inputs * 9).map(|_| reach * (2.0 * random.f32() - 1.0)).collect();
        let weights = graph.constant(&[channels, inputs, 3, 3], &values);
        let convolved = graph.node_with("Conv", &[input, &weights], window(3, stride));
        graph.node("Relu", &[&convolved])
    };
    let image = graph.image([64, 64]);
    let mut features = convolution(&mut graph, &image, 3, 2);
    for _ in 0..4 {
        let branch = convolution(&mut graph, &features, channels, 1);
        features = graph.node("Add", &[&features, &branch]);
    }
    let pooled = graph.node("GlobalAveragePool", &[&features]);
    graph.node("Flatten", &[&pooled]);
    graph.output("logits", &[1, channels]);
    graph.finish("residual-network", &[])
}
