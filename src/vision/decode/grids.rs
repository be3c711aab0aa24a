//! Layouts whose outputs are grids over the picture: raw YOLO heads, DetectNet_v2, SCRFD and YuNet.

use super::description::{Activation, BoxForm};
use super::family::{Conventions, HeadAxes};
use super::layout::{CellCoding, Cells, ClassSource, Column, Keypoints, Layout, Part, grid_at};
use super::settings::{Anchors, Head};
use super::tables::is_named;
use crate::error::{Result, refuse};
use crate::vision::{InputLayout, TensorInfo};

/// The anchors with which Keras YOLOv3 comes, by head, finest first. Its tiny model leaves the smallest one out.
const KERAS_ANCHORS: [[[f32; 2]; 3]; 3] = [
    [[10.0, 13.0], [16.0, 30.0], [33.0, 23.0]],
    [[30.0, 61.0], [62.0, 45.0], [59.0, 119.0]],
    [[116.0, 90.0], [156.0, 198.0], [373.0, 326.0]],
];
const KERAS_TINY_ANCHORS: [[[f32; 2]; 3]; 2] =
    [[[23.0, 27.0], [37.0, 58.0], [81.0, 82.0]], [[81.0, 82.0], [135.0, 169.0], [344.0, 319.0]]];
/// DetectNet_v2 is trained to give distances in this many pixels.
const DETECTNET_UNIT: f32 = 35.0;

/// One output of raw heads.
struct Grid {
    output: usize,
    size: [usize; 2],
    /// For all the anchors of a cell.
    channels: usize,
}

/// Finest first. `None` unless every output is a head.
fn grids(axes: HeadAxes, input: InputLayout, outputs: &[TensorInfo]) -> Option<Vec<Grid>> {
    let grid = |(output, info): (usize, &TensorInfo)| {
        let (channels, height, width) = match (axes, &info.shape[..]) {
            (HeadAxes::ChannelsFirst, &[1, channels, height, width]) => (channels, height, width),
            (HeadAxes::ChannelsLast, &[1, height, width, channels]) => (channels, height, width),
            (HeadAxes::AnchorsApart, &[1, anchors, height, width, fields]) => (anchors * fields, height, width),
            _ => return None,
        };
        let has_square_cells = (1..=7).any(|power| grid_at(input, 1 << power) == [width, height]);
        (has_square_cells && channels > 5).then_some(Grid { output, size: [width, height], channels })
    };
    let mut grids: Vec<Grid> = outputs.iter().enumerate().map(grid).collect::<Option<_>>()?;
    grids.sort_by_key(|grid| std::cmp::Reverse(grid.size));
    let are_distinct = grids.windows(2).all(|pair| pair[0].size != pair[1].size);
    (are_distinct && !grids.is_empty()).then_some(grids)
}

/// The heads' anchors, finest first: the finest grid looks for the smallest objects.
fn heads_for(grids: &[Grid], axes: HeadAxes, anchors: Option<&Anchors>) -> Result<Vec<Head>> {
    let each = |lists: &[[[f32; 2]; 3]]| lists.iter().map(|anchors| Head::with_anchors(anchors.to_vec())).collect();
    Ok(match (anchors, axes, grids.len()) {
        (Some(Anchors::SmallestFirst(all)), _, count) if all.len().is_multiple_of(count) && !all.is_empty() => {
            all.chunks(all.len() / count).map(|anchors| Head::with_anchors(anchors.to_vec())).collect()
        }
        (Some(Anchors::SmallestFirst(all)), _, count) => {
            refuse!("{} `anchors` cannot be shared among {count} heads. Give a list for each head", all.len())
        }
        (Some(Anchors::ByHead(heads)), _, count) if heads.len() == count => {
            let area = |head: &Head| {
                head.anchors.iter().map(|[width, height]| width * height).sum::<f32>() / head.anchors.len() as f32
            };
            let mut heads = heads.clone();
            heads.sort_by(|a, b| area(a).total_cmp(&area(b)));
            heads
        }
        (Some(Anchors::ByHead(heads)), _, count) => {
            refuse!("`anchors` is for {} heads, but the model has {count}. Give the model's own", heads.len())
        }
        (None, HeadAxes::ChannelsLast, 3) => each(&KERAS_ANCHORS),
        (None, HeadAxes::ChannelsLast, 2) => each(&KERAS_TINY_ANCHORS),
        (None, ..) => refuse!(
            "a model with raw YOLO heads needs `anchors`: the name of its .cfg file, or the [width, height] pairs of each head"
        ),
    })
}

/// `None` if the outputs are not such heads.
pub fn yolo_heads(
    axes: HeadAxes,
    anchors: Option<&Anchors>,
    mut conventions: Conventions,
    input: InputLayout,
    outputs: &[TensorInfo],
) -> Result<Option<Layout>> {
    let Some(grids) = grids(axes, input, outputs) else { return Ok(None) };
    let heads = heads_for(&grids, axes, anchors)?;
    // tensorrt_demos marks the outputs that are already through a sigmoid.
    let new_coords = heads[0].new_coords.unwrap_or(outputs[0].name.ends_with("_lgx"));
    if new_coords {
        conventions.activation = Activation::None;
    }
    let squares_sizes = new_coords || axes == HeadAxes::AnchorsApart;
    let fields = grids[0].channels / heads[0].anchors.len();
    let mut parts = Vec::new();
    for (grid, head) in grids.iter().zip(&heads) {
        let its_fields = head.classes.map_or(fields, |classes| classes.saturating_add(5));
        if fields <= 5 || its_fields != fields || grid.channels != head.anchors.len() * fields {
            refuse!(
                "the head {} does not hold {} anchors with 5 + {} values each. Give the model's own `anchors`",
                outputs[grid.output],
                head.anchors.len(),
                its_fields.saturating_sub(5)
            );
        }
        let [across, down] = grid.size;
        for (index, anchor) in head.anchors.iter().enumerate() {
            let (first, rows) = match axes {
                HeadAxes::AnchorsApart => (
                    Column { output: grid.output, index: 0, width: fields, transposed: false },
                    Some(index * across * down..(index + 1) * across * down),
                ),
                _ => {
                    let transposed = axes == HeadAxes::ChannelsFirst;
                    (Column { output: grid.output, index: index * fields, width: grid.channels, transposed }, None)
                }
            };
            let centre_scale = head.centre_scale.unwrap_or(if squares_sizes { 2.0 } else { 1.0 });
            let cells = Cells {
                across,
                stride: [input.width as f32 / across as f32, input.height as f32 / down as f32],
                rows_per_cell: 1,
                coding: CellCoding::Anchored { anchor: *anchor, centre_scale, squares_sizes },
            };
            parts.push(Part {
                rows,
                cells: Some(cells),
                objectness: Some(first.plus(4)),
                ..Part::new(BoxForm::CentreAndSize, first.and_next_three(), first.plus(5), fields - 5)
            });
        }
    }
    Ok(Some(Layout::new(parts, conventions, input, Some(fields - 5))))
}

pub fn detectnet(conventions: Conventions, input: InputLayout, outputs: &[TensorInfo]) -> Option<Layout> {
    let [first, second] = outputs else { return None };
    let (coverage, boxes) = if first.elements() < second.elements() { (0, 1) } else { (1, 0) };
    let [1, classes @ (1..), down, across] = outputs[coverage].shape[..] else { return None };
    let stride = [8, 16].into_iter().find(|stride| grid_at(input, *stride) == [across, down])?;
    if outputs[boxes].shape != [1, 4 * classes, down, across] {
        return None;
    }
    let coding = CellCoding::Distances { origin: 0.5, unit: DETECTNET_UNIT };
    let part = |class: usize| {
        let edges = Column { output: boxes, index: 4 * class, width: 4 * classes, transposed: true };
        let score = Column { output: coverage, index: class, width: classes, transposed: true };
        Part {
            cells: Some(Cells { across, stride: [stride as f32; 2], rows_per_cell: 1, coding }),
            class: ClassSource::Fixed(class),
            ..Part::new(BoxForm::Corners, edges.and_next_three(), score, 1)
        }
    };
    Some(Layout::new((0..classes).map(part).collect(), conventions, input, Some(classes)))
}

/// The first column of the output that is `[rows, width]` and has one of the names, if any are given.
fn find(outputs: &[TensorInfo], rows: usize, width: usize, names: &[&str]) -> Option<Column> {
    let output = outputs.iter().position(|output| {
        output.shape.ends_with(&[rows, width])
            && output.elements() == rows * width
            && (names.is_empty() || is_named(output, names))
    })?;
    Some(Column { output, index: 0, width, transposed: false })
}

fn five_points(first: Column) -> Keypoints {
    Keypoints { first, points: 5, values: 2 }
}

/// Its outputs' names vary, so it goes by shape.
pub fn scrfd(conventions: Conventions, input: InputLayout, outputs: &[TensorInfo]) -> Option<Layout> {
    let (strides, rows_per_cell): (&[usize], usize) = match outputs.len() {
        6 | 9 => (&[8, 16, 32], 2),
        10 | 15 => (&[8, 16, 32, 64, 128], 1),
        _ => return None,
    };
    let has_points = outputs.len() == 3 * strides.len();
    let part = |stride: &usize| {
        let [across, down] = grid_at(input, *stride);
        let with_width = |width| find(outputs, across * down * rows_per_cell, width, &[]);
        let coding = CellCoding::Distances { origin: 0.0, unit: *stride as f32 };
        Some(Part {
            cells: Some(Cells { across, stride: [*stride as f32; 2], rows_per_cell, coding }),
            keypoints: if has_points { Some(five_points(with_width(10)?)) } else { None },
            ..Part::new(BoxForm::Corners, with_width(4)?.and_next_three(), with_width(1)?, 1)
        })
    };
    Some(Layout::new(strides.iter().map(part).collect::<Option<_>>()?, conventions, input, Some(1)))
}

pub fn yunet(conventions: Conventions, input: InputLayout, outputs: &[TensorInfo]) -> Option<Layout> {
    let part = |stride: usize| {
        let [across, down] = grid_at(input, stride);
        let named = |name, width| find(outputs, across * down, width, &[name]);
        Some(Part {
            cells: Some(Cells { across, stride: [stride as f32; 2], rows_per_cell: 1, coding: CellCoding::Offsets }),
            objectness: Some(named("obj", 1)?),
            keypoints: Some(five_points(named("kps", 10)?)),
            ..Part::new(BoxForm::CentreAndSize, named("bbox", 4)?.and_next_three(), named("cls", 1)?, 1)
        })
    };
    let parts = [8, 16, 32].into_iter().map(part).collect::<Option<_>>()?;
    Some(Layout { takes_root: true, ..Layout::new(parts, conventions, input, Some(1)) })
}
