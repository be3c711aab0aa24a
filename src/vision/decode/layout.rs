//! Where each decoder finds its numbers in a model's outputs, checked once when the model loads.

use super::DecoderKind;
use crate::error::{Result, refuse};
use crate::vision::{InputLayout, TensorInfo};

/// `raw` results are JSON, at about 12 bytes a value.
const MAX_RAW_VALUES: usize = 65_536;

/// One output, read as candidates with `fields` numbers each.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub rows: usize,
    pub fields: usize,
    /// Each field of all candidates lies together: [1, fields, rows].
    pub fields_first: bool,
}

#[derive(Clone, Debug)]
pub struct Head {
    pub output: usize,
    pub grid: [usize; 2],
    pub anchors: Vec<[f32; 2]>,
}

/// Fields named after a tensor hold its index among the outputs.
#[derive(Clone, Debug)]
pub enum Layout {
    Heads { heads: Vec<Head>, classes: usize },
    Yolov5(Table),
    Yolov8(Table),
    Yolox { table: Table, strides: &'static [usize] },
    Corners,
    Ssd { scores: usize, boxes: usize, classes: usize },
    Detr { logits: usize, boxes: usize, classes: usize },
    Nms { count: usize, boxes: usize, scores: usize, classes: usize },
    Classify { classes: usize },
    Raw,
}

impl Layout {
    pub fn new(
        kind: DecoderKind,
        input: InputLayout,
        outputs: &[TensorInfo],
        anchors: &[[f32; 2]],
        labels: Option<usize>,
    ) -> Result<Self> {
        use DecoderKind::*;
        let table = |box_fields: usize| {
            table(input, outputs, labels.map(|classes| classes + box_fields)).filter(|table| table.fields > box_fields)
        };
        let (layout, needs) = match kind {
            Yolov3 if anchors.is_empty() => refuse!(
                "the yolov3 decoder needs `anchors`: the [width, height] pairs of the network's .cfg file, smallest first"
            ),
            Yolov3 => (
                heads(outputs, anchors),
                "two or three outputs [1, anchors × (5 + classes), h, w], with as many `anchors` for each",
            ),
            Yolov5 => (table(5).map(Self::Yolov5), "one output [1, N, 5 + classes]"),
            Yolov8 => (table(4).map(Self::Yolov8), "one output [1, 4 + classes, N]"),
            Yolox => (
                table(5).and_then(|table| Some(Self::Yolox { table, strides: strides_with(input, table.rows)? })),
                "one output [1, N, 5 + classes], with N the number of cells at strides 8, 16 and 32",
            ),
            Yolov10 => (
                matches!(outputs, [only] if matches!(matrix(only), Some((_, 6)))).then_some(Self::Corners),
                "one output [1, N, 6]",
            ),
            Ssd => (
                scores_and_boxes(outputs).map(|(scores, boxes, classes)| Self::Ssd { scores, boxes, classes }),
                "scores [1, N, classes] and boxes [1, N, 4]",
            ),
            Detr => (
                scores_and_boxes(outputs).map(|(logits, boxes, fields)| Self::Detr {
                    logits,
                    boxes,
                    classes: fields - 1,
                }),
                "logits [1, N, classes + 1] and boxes [1, N, 4]",
            ),
            Nms => (nms(outputs), "a count [1], boxes [1, N, 4], scores [1, N] and classes [1, N]"),
            Classify => (class_scores(outputs).map(|classes| Self::Classify { classes }), "one output [1, classes]"),
            Raw => {
                let values = outputs.iter().map(TensorInfo::elements).fold(0, usize::saturating_add);
                if values > MAX_RAW_VALUES {
                    refuse!(
                        "the raw decoder publishes at most {MAX_RAW_VALUES} values, and this model gives {values}. Choose another decoder"
                    );
                }
                (Some(Self::Raw), "")
            }
        };
        match layout {
            Some(layout) => Ok(layout),
            None => refuse!(
                "the {} decoder needs {needs}, but the model gives {}. Set `decoder` to the model's own kind, or to \"auto\"",
                kind.name(),
                describe(outputs)
            ),
        }
    }

    /// `None` where the outputs do not show it.
    pub fn classes(&self) -> Option<usize> {
        match *self {
            Self::Yolov5(table) | Self::Yolox { table, .. } => Some(table.fields - 5),
            Self::Yolov8(table) => Some(table.fields - 4),
            Self::Heads { classes, .. }
            | Self::Ssd { classes, .. }
            | Self::Detr { classes, .. }
            | Self::Classify { classes } => Some(classes),
            Self::Corners | Self::Nms { .. } | Self::Raw => None,
        }
    }
}

pub fn describe(outputs: &[TensorInfo]) -> String {
    outputs.iter().map(TensorInfo::to_string).collect::<Vec<_>>().join(", ")
}

pub fn matrix(output: &TensorInfo) -> Option<(usize, usize)> {
    match output.shape[..] {
        [1, rows, columns] | [1, rows, 1, columns] => Some((rows, columns)),
        _ => None,
    }
}

/// The strides whose grids have `cells` cells in all.
pub fn strides_with(input: InputLayout, cells: usize) -> Option<&'static [usize]> {
    let usual: [&[usize]; 4] = [&[8, 16, 32], &[8, 16, 32, 64], &[4, 8, 16, 32], &[16, 32]];
    usual.into_iter().find(|strides| {
        strides.iter().map(|stride| input.width.div_ceil(*stride) * input.height.div_ceil(*stride)).sum::<usize>()
            == cells
    })
}

/// Takes the output either way round.
pub fn table(input: InputLayout, outputs: &[TensorInfo], expected_fields: Option<usize>) -> Option<Table> {
    let [only] = outputs else { return None };
    let (first, second) = matrix(only).filter(|_| only.elements() > 0)?;
    let like_rows = |count: usize| {
        let fills_grid =
            strides_with(input, count).is_some() || count.is_multiple_of(3) && strides_with(input, count / 3).is_some();
        (Some(count) != expected_fields, fills_grid, count)
    };
    let fields_first = like_rows(second) > like_rows(first);
    let (rows, fields) = if fields_first { (second, first) } else { (first, second) };
    Some(Table { rows, fields, fields_first })
}

pub fn named(output: &TensorInfo, words: &[&str]) -> bool {
    words.iter().any(|word| output.name.to_lowercase().contains(word))
}

/// The indices of both, and the number of scores for each box.
pub fn scores_and_boxes(outputs: &[TensorInfo]) -> Option<(usize, usize, usize)> {
    let [first, second] = outputs else { return None };
    let like_boxes = |output: &TensorInfo| (output.shape.last() == Some(&4), named(output, &["box", "loc"]));
    let boxes = usize::from(like_boxes(second) >= like_boxes(first));
    let (rows, fields) = matrix(&outputs[1 - boxes])?;
    (matrix(&outputs[boxes])? == (rows, 4) && fields >= 2).then_some((1 - boxes, boxes, fields))
}

pub fn nms(outputs: &[TensorInfo]) -> Option<Layout> {
    let boxes = outputs.iter().position(|output| matches!(matrix(output), Some((_, 4))))?;
    let count = outputs.iter().position(|output| output.elements() == 1)?;
    let rest: Vec<usize> = (0..outputs.len()).filter(|index| ![boxes, count].contains(index)).collect();
    let [first, second] = rest[..] else { return None };
    let swapped = named(&outputs[first], &["class", "label"]) || named(&outputs[second], &["score", "conf"]);
    let (scores, classes) = if swapped { (second, first) } else { (first, second) };
    rest.iter().all(|index| 4 * outputs[*index].elements() == outputs[boxes].elements()).then_some(Layout::Nms {
        count,
        boxes,
        scores,
        classes,
    })
}

pub fn class_scores(outputs: &[TensorInfo]) -> Option<usize> {
    let [only] = outputs else { return None };
    Some(only.elements()).filter(|classes| *classes >= 2 && only.shape.contains(classes))
}

fn heads(outputs: &[TensorInfo], anchors: &[[f32; 2]]) -> Option<Layout> {
    if !(2..=3).contains(&outputs.len()) || !anchors.len().is_multiple_of(outputs.len()) {
        return None;
    }
    let per_head = anchors.len() / outputs.len();
    let channels = *outputs[0].shape.get(1)?;
    let head = |(output, info): (usize, &TensorInfo)| match info.shape[..] {
        [1, its_channels, height, width] if its_channels == channels && info.elements() > 0 => {
            Some(Head { output, grid: [width, height], anchors: Vec::new() })
        }
        _ => None,
    };
    let mut heads: Vec<Head> = outputs.iter().enumerate().map(head).collect::<Option<_>>()?;
    // The finest grid looks for the smallest objects.
    heads.sort_by_key(|head| std::cmp::Reverse(head.grid));
    for (head, anchors) in heads.iter_mut().zip(anchors.chunks(per_head)) {
        head.anchors = anchors.to_vec();
    }
    (channels.is_multiple_of(per_head) && channels / per_head > 5)
        .then(|| Layout::Heads { heads, classes: channels / per_head - 5 })
}
