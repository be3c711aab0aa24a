//! What a graph tells about how it is to be fed and read.

use std::collections::HashMap;

use super::Declared;
use super::proto::{FLOAT, Graph, INT32, INT64, Model, Tensor};
use crate::error::{Result, refuse};
use crate::model::metadata::Metadata;

/// RT-DETR and D-FINE multiply their boxes by this second input, a width and a height.
pub const SIZE_INPUT: &str = "orig_target_sizes";
/// PaddleDetection's exports take the input's height and width, and the factors by which the picture was scaled to it.
const PADDLE_SHAPE: &str = "im_shape";
const PADDLE_SCALE: &str = "scale_factor";
/// The inputs that a constant stands for.
pub const SIZE_INPUTS: [&str; 3] = [SIZE_INPUT, PADDLE_SHAPE, PADDLE_SCALE];
const ONLY_RESHAPE: [&str; 7] = ["Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"];

pub fn metadata(model: &Model) -> Metadata {
    let properties = model.metadata_props.iter().map(|property| (property.key.clone(), property.value.clone()));
    let mut stated = Metadata::from_properties(properties.collect());
    // RapidAI's classifiers and detectors have their classes under the key of an alphabet.
    let gives_classes = match &model.graph.output[..] {
        [only] => matches!(Declared::of(only).shape[..], [None | Some(1), _]),
        several => several.len() > 2,
    };
    if gives_classes && stated.names.is_none() {
        stated.names = stated.alphabet.take();
    }
    Metadata {
        last_operator: last_operator(&model.graph),
        has_silu: has_silu(&model.graph),
        open_axes: model.graph.output.iter().map(Declared::of).map(open_axes).collect(),
        input: stated.input.or(super::input_steps::stated_input(&model.graph)),
        ..stated
    }
}

fn open_axes(output: Declared) -> (String, Vec<usize>) {
    let axes = (0..output.shape.len()).filter(|axis| output.shape[*axis].is_none()).collect();
    (output.name, axes)
}

/// Exporters write SiLU as a tensor times its own sigmoid.
fn has_silu(graph: &Graph) -> bool {
    let sigmoids = graph.node.iter().filter(|node| ["Sigmoid", "HardSigmoid"].contains(&&*node.op_type));
    let inputs_by_output: HashMap<_, _> =
        sigmoids.filter_map(|node| Some((node.output.first()?, node.input.first()?))).collect();
    graph.node.iter().any(|node| match (&*node.op_type, &node.input[..]) {
        ("Mul", [a, b]) => inputs_by_output.get(a) == Some(&b) || inputs_by_output.get(b) == Some(&a),
        (operator, _) => operator == "HardSwish",
    })
}

/// Nodes are in the order in which they run, so one pass backwards follows the output to its source.
fn last_operator(graph: &Graph) -> Option<String> {
    let mut tensor = &graph.output.first()?.name;
    for node in graph.node.iter().rev() {
        if node.output.contains(tensor) {
            if !ONLY_RESHAPE.contains(&&*node.op_type) {
                return Some(node.op_type.clone());
            }
            tensor = node.input.first()?;
        }
    }
    None
}

/// PP-OCR's recognisers leave the width of their input open, and some its height too. Their own code uses these.
pub fn usual_line_size(graph: &Graph, input: &Declared) -> Option<[usize; 2]> {
    let [_, Some(1 | 3), height, None] = input.shape[..] else { return None };
    let [only] = &graph.output[..] else { return None };
    let gives_steps = Declared::of(only).shape.len() == 3 && last_operator(graph).as_deref() == Some("Softmax");
    gives_steps.then_some([320, height.unwrap_or(48)])
}

/// The constant that stands for a size input, so that boxes come in the pixels of the picture input.
pub fn size_constant(name: &str, element: i32, picture_shape: &[usize]) -> Result<Tensor> {
    let ([_, 1 | 3, height, width] | [_, height, width, _]) = *picture_shape else {
        refuse!("the input {name:?} goes with a picture, and the model takes none")
    };
    let size = match name {
        PADDLE_SHAPE => [height as i64, width as i64],
        PADDLE_SCALE => [1, 1],
        _ => [width as i64, height as i64],
    };
    let constant = Tensor::of_integers(name.into(), vec![1, 2], &size);
    let bytes = match element {
        INT64 => return Ok(constant),
        INT32 => size.map(|side| (side as i32).to_le_bytes()),
        FLOAT => size.map(|side| (side as f32).to_le_bytes()),
        _ => refuse!("the input {name:?} has ONNX type {element}. Export the model with int64 there"),
    };
    Ok(Tensor { data_type: element, raw_data: Some(bytes.concat().into()), ..constant })
}
