//! From numbers that are relative to a cell of a grid to the input's pixels.

use super::description::BoxForm;
use super::grid::{Coding, KeypointCoding};
use super::scores::sigmoid;

/// The grid whose cells a part's rows belong to, from left to right and then downwards. Lengths are in pixels.
#[derive(Clone, Debug, PartialEq)]
pub struct Cells {
    pub across: usize,
    pub stride: [f32; 2],
    /// The point that boxes are measured from, relative to a cell's top left corner.
    pub origin: [f32; 2],
    /// What a length of 1 is, in a coding with no anchors.
    pub unit: [f32; 2],
    /// One for each of a cell's rows.
    pub anchors: Vec<[f32; 2]>,
    pub coding: Coding,
    pub keypoint_coding: KeypointCoding,
    pub variances: [f32; 2],
    /// Darknet's `scale_x_y`.
    pub centre_scale: f32,
    /// The sigmoid of the YOLO codings is not in the network.
    pub needs_sigmoid: bool,
}

/// What one row is relative to.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    cells: &'a Cells,
    pub corner: [f32; 2],
    anchor: [f32; 2],
}

impl Cells {
    /// Square cells with one row each, whose numbers are plain lengths.
    pub fn linear(across: usize, stride: f32, origin: f32, unit: f32) -> Self {
        Self {
            across,
            stride: [stride; 2],
            origin: [origin; 2],
            unit: [unit; 2],
            anchors: vec![[unit; 2]],
            coding: Coding::Linear,
            keypoint_coding: KeypointCoding::Centre,
            variances: [1.0; 2],
            centre_scale: 1.0,
            needs_sigmoid: false,
        }
    }

    /// `row` counts from the grid's first.
    pub fn of_row(&self, row: usize) -> Cell<'_> {
        let cell = row / self.anchors.len();
        let corner = [(cell % self.across) as f32 * self.stride[0], (cell / self.across) as f32 * self.stride[1]];
        Cell { cells: self, corner, anchor: self.anchors[row % self.anchors.len()] }
    }

    fn activated(&self, value: f32) -> f32 {
        if self.needs_sigmoid { sigmoid(value) } else { value }
    }
}

impl Cell<'_> {
    fn origin(&self, axis: usize) -> f32 {
        self.corner[axis] + self.cells.origin[axis]
    }

    fn position(&self, axis: usize, value: f32) -> f32 {
        let cells = self.cells;
        let offset = match cells.coding {
            Coding::Linear | Coding::Exponential => value * cells.unit[axis],
            Coding::Priors => value * cells.variances[0] * self.anchor[axis],
            Coding::Yolov3 | Coding::Yolov5 => {
                (cells.centre_scale * (cells.activated(value) - 0.5) + 0.5) * cells.stride[axis]
            }
            Coding::FastestDet => value.tanh() * cells.stride[axis],
        };
        self.origin(axis) + offset
    }

    fn length(&self, axis: usize, value: f32) -> f32 {
        let cells = self.cells;
        match cells.coding {
            Coding::Linear => value * cells.unit[axis],
            Coding::Exponential => value.exp() * cells.unit[axis],
            Coding::Priors => (value * cells.variances[1]).exp() * self.anchor[axis],
            Coding::Yolov3 => value.exp() * self.anchor[axis],
            Coding::Yolov5 => (2.0 * cells.activated(value)).powi(2) * self.anchor[axis],
            Coding::FastestDet => sigmoid(value) * cells.unit[axis],
        }
    }

    /// The four numbers of a box of that form. Those of corners are distances from the cell's origin to each edge.
    pub fn box_in_pixels(&self, form: BoxForm, [a, b, c, d]: [f32; 4]) -> [f32; 4] {
        if form == BoxForm::Corners {
            let [x, y] = [self.origin(0), self.origin(1)];
            [x - self.length(0, a), y - self.length(1, b), x + self.length(0, c), y + self.length(1, d)]
        } else {
            [self.position(0, a), self.position(1, b), self.length(0, c), self.length(1, d)]
        }
    }

    pub fn keypoint_in_pixels(&self, values: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| {
            let value = values[axis];
            match self.cells.keypoint_coding {
                KeypointCoding::Centre => self.position(axis, value),
                KeypointCoding::Anchors => self.corner[axis] + value * self.anchor[axis],
                KeypointCoding::Yolov7 => self.corner[axis] + (2.0 * value - 0.5) * self.cells.stride[axis],
                KeypointCoding::Yolov8 => self.corner[axis] + 2.0 * value * self.cells.stride[axis],
            }
        })
    }
}
