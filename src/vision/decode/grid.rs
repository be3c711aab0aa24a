//! The words for a layout whose rows belong to the cells of grids over the input, one grid for each stride.

use super::description::{OutputSettings, Units};

pub const USUAL_ANCHORS_PER_HEAD: usize = 3;

/// The keys of `[models.NAME.output]` that describe grids. What is left out is the family's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GridSettings {
    pub strides: Option<Vec<usize>>,
    pub rows_per_cell: Option<Vec<usize>>,
    pub anchor_order: Option<AnchorOrder>,
    pub cell_offset: Option<f32>,
    pub coding: Option<Coding>,
    pub keypoint_coding: Option<KeypointCoding>,
    pub variances: Option<[f32; 2]>,
    pub bins: Option<usize>,
    pub even_cells: Option<bool>,
    pub clip_anchors: Option<bool>,
}

/// A family's grids, or those that the user has described.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid<'a> {
    /// The shapes in which the outputs may come.
    pub axes: &'static [Axes],
    /// Finest first. If it is empty, the outputs' shapes show them.
    pub strides: &'a [usize],
    /// One number for all strides, or one for each. A coding with anchors has a box for each anchor instead.
    pub rows_per_cell: &'a [usize],
    /// For each stride, the widths and heights that are used unless `anchors` is set.
    pub anchors: &'static [&'static [[f32; 2]]],
    pub anchor_order: AnchorOrder,
    /// Where boxes are measured from, as a share of a cell. `None` is the coding's usual point.
    pub cell_offset: Option<f32>,
    pub coding: Coding,
    /// For the linear and the exponential coding.
    pub units: Units,
    pub keypoint_coding: KeypointCoding,
    /// What the priors coding multiplies offsets and logarithms of sizes by.
    pub variances: [f32; 2],
    /// The numbers of values that a distribution may have.
    pub bins: &'a [usize],
    /// The cells divide the input evenly, so they are smaller than the stride where that does not divide it.
    pub even_cells: bool,
    /// No anchor is wider or taller than the input.
    pub clip_anchors: bool,
}

impl Grid<'static> {
    /// What a user's description starts from.
    pub const PLAIN: Self = Self {
        axes: &[Axes::RowsOrColumns, Axes::ChannelsFirst, Axes::ChannelsLast, Axes::AnchorsApart],
        strides: &[],
        rows_per_cell: &[1],
        anchors: &[],
        anchor_order: AnchorOrder::Rows,
        cell_offset: None,
        coding: Coding::Linear,
        units: Units::Strides,
        keypoint_coding: KeypointCoding::Centre,
        variances: [0.1, 0.2],
        bins: &[],
        even_cells: false,
        clip_anchors: false,
    };

    pub fn with(self, output: &OutputSettings) -> Grid<'_> {
        let settings = &output.grid;
        Grid {
            strides: settings.strides.as_deref().unwrap_or(self.strides),
            rows_per_cell: settings.rows_per_cell.as_deref().unwrap_or(self.rows_per_cell),
            anchor_order: settings.anchor_order.unwrap_or(self.anchor_order),
            cell_offset: settings.cell_offset.or(self.cell_offset),
            coding: settings.coding.unwrap_or(self.coding),
            units: output.units.unwrap_or(self.units),
            keypoint_coding: settings.keypoint_coding.unwrap_or(self.keypoint_coding),
            variances: settings.variances.unwrap_or(self.variances),
            bins: if settings.bins.is_some() { settings.bins.as_slice() } else { self.bins },
            even_cells: settings.even_cells.unwrap_or(self.even_cells),
            clip_anchors: settings.clip_anchors.unwrap_or(self.clip_anchors),
            ..self
        }
    }
}

impl Grid<'_> {
    pub fn uses_anchors(&self) -> bool {
        matches!(self.coding, Coding::Priors | Coding::Yolov3 | Coding::Yolov5)
            || self.keypoint_coding == KeypointCoding::Anchors
    }

    /// Whether the user has to give them.
    pub fn needs_anchors(&self) -> bool {
        self.uses_anchors() && self.anchors.is_empty()
    }
}

/// The shape of an output that holds cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axes {
    /// `[1, rows, columns]`.
    Rows,
    /// That, or `[1, columns, rows]`.
    RowsOrColumns,
    /// `[1, columns, h, w]`.
    ChannelsFirst,
    /// `[1, h, w, columns]`.
    ChannelsLast,
    /// `[1, anchors, h, w, columns]`.
    AnchorsApart,
}

impl Axes {
    /// Whether the shape shows the width and the height of the grid.
    pub fn is_map(self) -> bool {
        !matches!(self, Self::Rows | Self::RowsOrColumns)
    }
}

/// Where the several boxes of one cell are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnchorOrder {
    /// In rows that follow each other.
    Rows,
    /// The whole grid comes once for each anchor.
    Grids,
    /// In one row, which has all the columns once for each anchor.
    Columns,
    /// In one row, which has all the boxes, then all the objectnesses and so on. They share one set of class scores.
    Fields,
}

impl AnchorOrder {
    pub const NAMES: [(&str, Self); 4] =
        [("rows", Self::Rows), ("grids", Self::Grids), ("columns", Self::Columns), ("fields", Self::Fields)];
}

/// How a box's numbers give its place and its size. `Cells` has the formulas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    Linear,
    Exponential,
    Priors,
    Yolov3,
    Yolov5,
    FastestDet,
}

impl Coding {
    pub const NAMES: [(&str, Self); 6] = [
        ("linear", Self::Linear),
        ("exponential", Self::Exponential),
        ("priors", Self::Priors),
        ("yolov3", Self::Yolov3),
        ("yolov5", Self::Yolov5),
        ("fastestdet", Self::FastestDet),
    ];

    pub fn usual_cell_offset(self) -> f32 {
        if self == Self::Priors { 0.5 } else { 0.0 }
    }
}

/// How a point's numbers give its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeypointCoding {
    /// As for the centre of a box.
    Centre,
    /// In anchors, from the cell's corner.
    Anchors,
    Yolov7,
    Yolov8,
}

impl KeypointCoding {
    pub const NAMES: [(&str, Self); 4] =
        [("centre", Self::Centre), ("anchors", Self::Anchors), ("yolov7", Self::Yolov7), ("yolov8", Self::Yolov8)];
}
