//! DETR (Carion et al., 2020), under the names that `transformers` gives its weights.

use super::graph::GraphBuilder;
use super::resnet;
use crate::error::Result;
use crate::model::onnx::proto::Attribute;

const WIDTH: usize = 256;
const HEADS: i64 = 8;
const HEAD_WIDTH: i64 = WIDTH as i64 / HEADS;
const LAYERS: usize = 6;
const QUERIES: usize = 100;

pub fn detector(graph: &mut GraphBuilder, image: &str, size: [usize; 2]) -> Result<()> {
    let features = resnet::backbone(graph, image, "model.backbone.conv_encoder.model.")?;
    let weight = graph.stored("model.input_projection.weight")?;
    let bias = graph.stored("model.input_projection.bias")?;
    let projected = graph.node_with("Conv", &[&features, &weight, &bias], resnet::window(1, 1));
    let by_channel = graph.reshape(&projected, &[1, WIDTH as i64, -1]);
    let mut tokens = graph.transpose(&by_channel, &[0, 2, 1]);

    let [columns, rows] = size.map(|extent| extent.div_ceil(32));
    let positions = graph.constant(&[1, rows * columns, WIDTH], &position_codes(columns, rows));
    for layer in 0..LAYERS {
        let name = format!("model.encoder.layers.{layer}");
        let placed = graph.node("Add", &[&tokens, &positions]);
        tokens = attention(graph, &format!("{name}.self_attn"), &tokens, [&placed, &placed, &tokens])?;
        tokens = feed_forward(graph, &name, &tokens)?;
    }

    let keys = graph.node("Add", &[&tokens, &positions]);
    let queries = graph.weights("model.query_position_embeddings.weight")?.values;
    let queries = graph.constant(&[1, QUERIES, WIDTH], &queries);
    let mut objects = graph.constant(&[1, QUERIES, WIDTH], &vec![0.0; QUERIES * WIDTH]);
    for layer in 0..LAYERS {
        let name = format!("model.decoder.layers.{layer}");
        let placed = graph.node("Add", &[&objects, &queries]);
        objects = attention(graph, &format!("{name}.self_attn"), &objects, [&placed, &placed, &objects])?;
        let placed = graph.node("Add", &[&objects, &queries]);
        objects = attention(graph, &format!("{name}.encoder_attn"), &objects, [&placed, &keys, &tokens])?;
        objects = feed_forward(graph, &name, &objects)?;
    }
    let objects = layer_norm(graph, "model.decoder.layernorm", &objects)?;

    let classes = graph.weights("class_labels_classifier.bias")?.values.len();
    linear(graph, "class_labels_classifier", &objects, 1.0)?;
    graph.output("logits", &[1, QUERIES, classes]);
    let mut boxes = objects;
    for (layer, activation) in ["Relu", "Relu", "Sigmoid"].into_iter().enumerate() {
        let sums = linear(graph, &format!("bbox_predictor.layers.{layer}"), &boxes, 1.0)?;
        boxes = graph.node(activation, &[&sums]);
    }
    graph.output("boxes", &[1, QUERIES, 4]);
    Ok(())
}

/// For each cell: sines and cosines of its row at falling frequencies, then of its column.
fn position_codes(columns: usize, rows: usize) -> Vec<f32> {
    let pairs = WIDTH / 4;
    let code = move |index: usize, count: usize| {
        let turn = (index + 1) as f64 / (count as f64 + 1e-6) * std::f64::consts::TAU;
        (0..pairs)
            .flat_map(move |pair| <[f64; 2]>::from((turn / 10_000_f64.powf(pair as f64 / pairs as f64)).sin_cos()))
    };
    (0..rows * columns)
        .flat_map(|cell| code(cell / columns, rows).chain(code(cell % columns, columns)))
        .map(|value| value as f32)
        .collect()
}

fn linear(graph: &mut GraphBuilder, name: &str, input: &str, scale: f32) -> Result<String> {
    let weight = graph.weights(&format!("{name}.weight"))?;
    let outputs = weight.shape[0];
    let inputs = weight.shape[1];
    let transposed: Vec<f32> =
        (0..inputs * outputs).map(|at| weight.values[at % outputs * inputs + at / outputs] * scale).collect();
    let bias: Vec<f32> = graph.weights(&format!("{name}.bias"))?.values.iter().map(|bias| bias * scale).collect();
    let weight = graph.constant(&[inputs, outputs], &transposed);
    let bias = graph.constant(&[outputs], &bias);
    let product = graph.node("MatMul", &[input, &weight]);
    Ok(graph.node("Add", &[&product, &bias]))
}

/// Spelt out: TensorRT before 8.6 has no such operator.
fn layer_norm(graph: &mut GraphBuilder, name: &str, input: &str) -> Result<String> {
    let mean_of = |graph: &mut GraphBuilder, values: &str| {
        graph.node_with("ReduceMean", &[values], vec![Attribute::of_ints("axes", &[2])])
    };
    let two = graph.constant(&[], &[2.0]);
    let epsilon = graph.constant(&[], &[1e-5]);
    let gain = graph.stored(&format!("{name}.weight"))?;
    let bias = graph.stored(&format!("{name}.bias"))?;
    let mean = mean_of(graph, input);
    let centred = graph.node("Sub", &[input, &mean]);
    let squares = graph.node("Pow", &[&centred, &two]);
    let variance = mean_of(graph, &squares);
    let variance = graph.node("Add", &[&variance, &epsilon]);
    let deviation = graph.node("Sqrt", &[&variance]);
    let normal = graph.node("Div", &[&centred, &deviation]);
    let scaled = graph.node("Mul", &[&normal, &gain]);
    Ok(graph.node("Add", &[&scaled, &bias]))
}

fn attention(
    graph: &mut GraphBuilder,
    name: &str,
    residual: &str,
    [queries, keys, values]: [&str; 3],
) -> Result<String> {
    let mut by_head = |input: &str, projection: &str, scale: f32, order: [i64; 4]| -> Result<String> {
        let projected = linear(graph, &format!("{name}.{projection}"), input, scale)?;
        let split = graph.reshape(&projected, &[1, -1, HEADS, HEAD_WIDTH]);
        Ok(graph.transpose(&split, &order))
    };
    let queries = by_head(queries, "q_proj", (HEAD_WIDTH as f32).sqrt().recip(), [0, 2, 1, 3])?;
    let keys = by_head(keys, "k_proj", 1.0, [0, 2, 3, 1])?;
    let values = by_head(values, "v_proj", 1.0, [0, 2, 1, 3])?;
    let scores = graph.node("MatMul", &[&queries, &keys]);
    let shares = graph.node_with("Softmax", &[&scores], vec![Attribute::of_int("axis", 3)]);
    let mixed = graph.node("MatMul", &[&shares, &values]);
    let by_token = graph.transpose(&mixed, &[0, 2, 1, 3]);
    let joined = graph.reshape(&by_token, &[1, -1, WIDTH as i64]);
    let update = linear(graph, &format!("{name}.out_proj"), &joined, 1.0)?;
    let sum = graph.node("Add", &[residual, &update]);
    layer_norm(graph, &format!("{name}_layer_norm"), &sum)
}

fn feed_forward(graph: &mut GraphBuilder, name: &str, input: &str) -> Result<String> {
    let hidden = linear(graph, &format!("{name}.fc1"), input, 1.0)?;
    let hidden = graph.node("Relu", &[&hidden]);
    let update = linear(graph, &format!("{name}.fc2"), &hidden, 1.0)?;
    let sum = graph.node("Add", &[input, &update]);
    layer_norm(graph, &format!("{name}.final_layer_norm"), &sum)
}
