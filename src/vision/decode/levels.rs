//! The levels of a head: for each stride, its grid over one input, and the boxes of a cell.

use super::cells::Cells;
use super::description::{Activation, Units};
use super::grid::{Coding, Grid};
use super::layout::grid_at;
use super::settings::{Anchors, Head};
use crate::error::{Result, refuse};
use crate::vision::InputLayout;

pub const NEEDS_ANCHORS: &str = "a model with such raw heads needs `anchors`: the [width, height] pairs of each head, or the name of Darknet's .cfg file";

pub struct Level {
    pub stride: usize,
    /// The number of cells across and down.
    pub size: [usize; 2],
    /// An anchor for each box of a cell. In a coding that has none, each is as large as the stride.
    pub head: Head,
}

impl Level {
    /// Finest first.
    pub fn all(grid: &Grid, strides: &[usize], anchors: Option<&Anchors>, input: InputLayout) -> Result<Vec<Self>> {
        let heads =
            if grid.uses_anchors() { heads(grid, anchors, strides.len())? } else { without_anchors(grid, strides)? };
        let level = |(stride, head): (&usize, Head)| Self { stride: *stride, size: grid_at(input, *stride), head };
        Ok(strides.iter().zip(heads).map(level).collect())
    }

    pub fn cell_count(&self) -> usize {
        self.size[0] * self.size[1]
    }

    pub fn boxes_per_cell(&self) -> usize {
        self.head.anchors.len()
    }

    /// For rows that take turns among these anchors.
    pub fn cells(&self, anchors: &[[f32; 2]], grid: &Grid, activation: Activation, input: InputLayout) -> Cells {
        let input_size = [input.width as f32, input.height as f32];
        let stride = if grid.even_cells {
            [0, 1].map(|axis| input_size[axis] / self.size[axis] as f32)
        } else {
            [self.stride as f32; 2]
        };
        let cell_offset = grid.cell_offset.unwrap_or(grid.coding.usual_cell_offset());
        let largest = if grid.clip_anchors { input_size } else { [f32::INFINITY; 2] };
        Cells {
            across: self.size[0],
            stride,
            origin: stride.map(|side| cell_offset * side),
            unit: match (grid.coding, grid.units) {
                (Coding::FastestDet, _) | (_, Units::Fractions) => input_size,
                (_, Units::Pixels) => [1.0; 2],
                (_, Units::Strides) => stride,
            },
            anchors: anchors.iter().map(|anchor| [0, 1].map(|axis| anchor[axis].min(largest[axis]))).collect(),
            coding: grid.coding,
            keypoint_coding: grid.keypoint_coding,
            variances: grid.variances,
            centre_scale: self.head.centre_scale.unwrap_or(if grid.coding == Coding::Yolov5 { 2.0 } else { 1.0 }),
            needs_sigmoid: activation != Activation::None,
        }
    }
}

fn without_anchors(grid: &Grid, strides: &[usize]) -> Result<Vec<Head>> {
    let counts = grid.rows_per_cell;
    if counts.len() != 1 && counts.len() != strides.len() {
        refuse!(
            "`rows_per_cell` has {} numbers for the strides {strides:?}. Give one, or one for each stride",
            counts.len()
        );
    }
    let head = |(stride, count): (&usize, &usize)| Head::with_anchors(vec![[*stride as f32; 2]; *count]);
    Ok(strides.iter().zip(counts.iter().cycle()).map(head).collect())
}

/// The finest grid looks for the smallest objects.
fn heads(grid: &Grid, anchors: Option<&Anchors>, count: usize) -> Result<Vec<Head>> {
    Ok(match anchors {
        Some(Anchors::SmallestFirst(all)) if all.len().is_multiple_of(count) && !all.is_empty() => {
            all.chunks(all.len() / count).map(|anchors| Head::with_anchors(anchors.to_vec())).collect()
        }
        Some(Anchors::SmallestFirst(all)) => {
            refuse!("{} `anchors` cannot be shared among {count} heads. Give a list for each head", all.len())
        }
        Some(Anchors::ByHead(heads)) if heads.len() == count => {
            let area = |head: &Head| {
                head.anchors.iter().map(|[width, height]| width * height).sum::<f32>() / head.anchors.len() as f32
            };
            let mut heads = heads.clone();
            heads.sort_by(|a, b| area(a).total_cmp(&area(b)));
            heads
        }
        Some(Anchors::ByHead(heads)) => {
            refuse!("`anchors` is for {} heads, but the model has {count}. Give the model's own", heads.len())
        }
        None if grid.anchors.len() == count => {
            grid.anchors.iter().map(|anchors| Head::with_anchors(anchors.to_vec())).collect()
        }
        None => refuse!("{NEEDS_ANCHORS}"),
    })
}
