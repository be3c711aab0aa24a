//! `decoder = "auto"`. A wrong guess gives plausible nonsense, so where in doubt it asks.

use super::DecoderKind::{self, *};
use super::layout::{self, describe, named, strides_with};
use crate::error::{Result, refuse};
use crate::vision::{InputLayout, TensorInfo};

pub fn guess(
    input: InputLayout,
    outputs: &[TensorInfo],
    labels: Option<usize>,
    task: Option<&str>,
) -> Result<DecoderKind> {
    if let Some(task @ ("segment" | "pose" | "obb")) = task {
        refuse!("this is a {task:?} model, for which there is no decoder. Export a \"detect\" or \"classify\" model");
    }
    match possible(input, outputs, labels, task.is_some())[..] {
        [kind] => Ok(kind),
        [] => refuse!(
            "no decoder is known for the outputs {}. Set `decoder` to one of {}",
            describe(outputs),
            DecoderKind::NAMES.map(|(name, _)| name).join(", ")
        ),
        ref kinds => refuse!(
            "the outputs {} could be {}. Say which with `decoder`",
            describe(outputs),
            kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(" or ")
        ),
    }
}

fn possible(
    input: InputLayout,
    outputs: &[TensorInfo],
    labels: Option<usize>,
    from_ultralytics: bool,
) -> Vec<DecoderKind> {
    if layout::class_scores(outputs).is_some() {
        return vec![Classify];
    }
    if layout::nms(outputs).is_some() {
        return vec![Nms];
    }
    if let Some((scores, ..)) = layout::scores_and_boxes(outputs) {
        let scores = &outputs[scores];
        // DETR has a few hundred queries; an SSD has thousands of priors.
        return match scores.shape[1] {
            1001.. => vec![Ssd],
            _ if named(scores, &["logit"]) => vec![Detr],
            _ => vec![Ssd, Detr],
        };
    }
    if (2..=3).contains(&outputs.len()) && outputs.iter().all(|output| output.shape.len() == 4) {
        return vec![Yolov3];
    }
    let Some(table) = layout::table(input, outputs, None) else { return Vec::new() };
    if table.rows.is_multiple_of(3) && strides_with(input, table.rows / 3).is_some() {
        return vec![Yolov5];
    }
    if strides_with(input, table.rows).is_none() {
        return if table.fields == 6 && !table.fields_first { vec![Yolov10] } else { Vec::new() };
    }
    // One candidate a cell: YOLOX's has an objectness, YOLOv8's has none.
    match table.fields.checked_sub(labels.unwrap_or(80)) {
        Some(4) => vec![Yolov8],
        _ if table.fields_first || from_ultralytics || table.fields == 5 => vec![Yolov8],
        Some(5) => vec![Yolox],
        _ => vec![Yolox, Yolov8],
    }
}
