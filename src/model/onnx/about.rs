//! What a graph tells about how it is to be fed and read.

use super::Declared;
use super::proto::{FLOAT, Graph, INT32, INT64, Model, Node, Tensor};
use crate::error::{Result, refuse};
use crate::model::metadata::Metadata;

/// RT-DETR and D-FINE multiply their boxes by this second input, a width and a height.
pub const SIZE_INPUT: &str = "orig_target_sizes";
const ONLY_RESHAPE: [&str; 7] = ["Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"];

pub fn metadata(model: &Model) -> Metadata {
    let property = |key: &str| Some(model.metadata_props.iter().find(|property| property.key == key)?.value.clone());
    Metadata {
        last_operator: last_operator(&model.graph),
        normalises_its_input: normalises_its_input(&model.graph),
        properties: model
            .metadata_props
            .iter()
            .map(|property| (property.key.clone(), property.value.clone()))
            .collect(),
        open_axes: model.graph.output.iter().map(Declared::of).map(open_axes).collect(),
        ..Metadata::from_properties(property)
    }
}

fn open_axes(output: Declared) -> (String, Vec<usize>) {
    let axes = (0..output.shape.len()).filter(|axis| output.shape[*axis].is_none()).collect();
    (output.name, axes)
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

fn normalises_its_input(graph: &Graph) -> bool {
    let is_arithmetic = |node: &&Node| node.op_type != "Constant" && !ONLY_RESHAPE.contains(&&*node.op_type);
    let first: Vec<&str> = graph.node.iter().filter(is_arithmetic).take(2).map(|node| &*node.op_type).collect();
    matches!(first[..], ["Sub", "Mul" | "Div"])
}

/// The constant that stands for the size input, so that boxes come in the pixels of the picture input.
pub fn size_constant(name: &str, element: i32, picture_shape: &[usize]) -> Result<Tensor> {
    let ([_, 1 | 3, height, width] | [_, height, width, _]) = *picture_shape else {
        refuse!("the input {name:?} goes with a picture, and the model takes none")
    };
    let size = [width as i64, height as i64];
    let constant = Tensor::of_integers(name.into(), vec![1, 2], &size);
    let bytes = match element {
        INT64 => return Ok(constant),
        INT32 => size.map(|side| (side as i32).to_le_bytes()),
        FLOAT => size.map(|side| (side as f32).to_le_bytes()),
        _ => refuse!("the input {name:?} has ONNX type {element}. Export the model with int64 there"),
    };
    Ok(Tensor { data_type: element, raw_data: Some(bytes.concat().into()), ..constant })
}
