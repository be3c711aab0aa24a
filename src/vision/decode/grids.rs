//! Fits a description of columns and grids to a model's outputs, in every way that their shapes allow.
//!
//! Each output of the description comes either once, with the rows of all strides, or once for each stride.

use std::collections::BTreeSet;

use super::description::{Activation, Background, Field, Widths};
use super::grid::{AnchorOrder, Axes, Coding, Grid};
use super::layout::{Column, Layout, Part, USUAL_STRIDES, grid_at};
use super::levels::Level;
use super::tables::{self, Fit, TableContext, Wanted};
use crate::error::{Error, Result, refuse};
use crate::vision::TensorInfo;

/// The strides that a map's size is compared with.
const POWERS_OF_TWO: [usize; 7] = [2, 4, 8, 16, 32, 64, 128];
/// A YOLO head has more values than a box and an objectness.
const BOX_AND_OBJECTNESS: usize = 5;
/// With this, tensorrt_demos marks the outputs that are already through a sigmoid.
pub const ACTIVATED_SUFFIX: &str = "_lgx";

/// An output, seen as a table.
#[derive(Clone, Copy)]
struct Table {
    output: usize,
    width: usize,
    transposed: bool,
}

/// Levels whose rows lie in the same outputs.
struct Group<'a> {
    levels: &'a [Level],
    /// In an order that is the same for every group.
    tables: Vec<Table>,
}

/// One choice of axes for a description.
struct Search<'a> {
    wanted: &'a [Wanted<'a>],
    grid: Grid<'a>,
    context: TableContext<'a>,
    /// Indices of the outputs that the description is about.
    outputs: &'a [usize],
    axes: Axes,
}

/// An error says why nothing fits, where the outputs are plainly such heads or the user has said that they are.
pub fn fits(wanted: &[Wanted], grid: Grid, context: TableContext) -> Result<Vec<Fit>> {
    if let Some(field) = wanted.iter().flat_map(|slot| &slot.fields).find(|field| field.is_whole_output()) {
        refuse!("`columns` cannot have {field} in a layout with grids. Leave that output out, and name the others");
    }
    if grid.bins.is_empty() && wanted.iter().any(|slot| slot.has(Field::Distributions)) {
        refuse!("`columns` has distributions, so `bins` must say how many values each of the four has: reg_max + 1");
    }
    let named = |slot: &Wanted| context.outputs.iter().position(|output| Some(&*output.name) == slot.exact_name);
    let outputs: Vec<usize> =
        wanted.iter().map(named).collect::<Option<_>>().unwrap_or_else(|| (0..context.outputs.len()).collect());
    let mut found = Vec::new();
    let mut fault = None;
    for axes in grid.axes {
        let search = Search { wanted, grid, context, outputs: &outputs, axes: *axes };
        for strides in search.strides() {
            match search.at(&strides) {
                Ok(fits) => found.extend(fits),
                Err(error) => fault = fault.or(Some(error)),
            }
        }
    }
    if found.iter().any(|fit| fit.by_name) {
        found.retain(|fit| fit.by_name);
    }
    if found.is_empty() && context.is_described {
        return Err(fault.unwrap_or_else(|| no_grid_fits(&grid, context)));
    }
    match fault {
        Some(fault) if found.is_empty() => Err(fault),
        _ => Ok(found),
    }
}

fn no_grid_fits(grid: &Grid, context: TableContext) -> Error {
    let outputs = context.outputs.iter().map(TensorInfo::to_string).collect::<Vec<_>>().join(", ");
    let cells: Vec<usize> =
        grid.strides.iter().map(|stride| grid_at(context.input, *stride).iter().product()).collect();
    let expected = if cells.is_empty() {
        "the usual strides do not fit".to_string()
    } else {
        format!("`strides` gives grids of {cells:?} cells, {} in all, which does not fit", cells.iter().sum::<usize>())
    };
    Error::refusal(format!("{expected} the outputs {outputs}")).with_remedy(
        "Set `strides` to the model's own, and `rows_per_cell` or `anchors` if a cell has several boxes. \
         `columns` must describe all outputs of one stride, with | between them",
    )
}

impl Search<'_> {
    fn info(&self, output: usize) -> &TensorInfo {
        &self.context.outputs[output]
    }

    /// The cells across and down, the number of anchors on an axis of their own, and the number of columns.
    fn map_shape(&self, output: usize) -> Option<([usize; 2], usize, usize)> {
        match (self.axes, &self.info(output).shape[..]) {
            (Axes::ChannelsFirst, &[1, width, down, across]) | (Axes::ChannelsLast, &[1, down, across, width]) => {
                Some(([across, down], 1, width))
            }
            (Axes::AnchorsApart, &[1, anchors, down, across, width]) => Some(([across, down], anchors, width)),
            _ => None,
        }
    }

    /// The lists of strides that are worth trying.
    fn strides(&self) -> Vec<Vec<usize>> {
        let stated = self.grid.strides;
        if !self.axes.is_map() {
            return if stated.is_empty() { USUAL_STRIDES.map(<[usize]>::to_vec).into() } else { vec![stated.to_vec()] };
        }
        let possible = if stated.is_empty() { &POWERS_OF_TWO } else { stated };
        let stride_of = |output: &usize| {
            let (size, ..) = self.map_shape(*output)?;
            possible.iter().copied().find(|stride| grid_at(self.context.input, *stride) == size)
        };
        let mut shown: Vec<usize> = self.outputs.iter().map(stride_of).collect::<Option<_>>().unwrap_or_default();
        shown.sort_unstable();
        shown.dedup();
        if shown.is_empty() || !stated.is_empty() && shown != stated { Vec::new() } else { vec![shown] }
    }

    fn anchor_order(&self) -> AnchorOrder {
        match (self.axes, self.grid.anchor_order) {
            (Axes::AnchorsApart, _) => AnchorOrder::Grids,
            (Axes::ChannelsFirst | Axes::ChannelsLast, AnchorOrder::Rows | AnchorOrder::Grids) => AnchorOrder::Columns,
            (_, order) => order,
        }
    }

    fn rows_of(&self, level: &Level) -> usize {
        match self.anchor_order() {
            AnchorOrder::Rows | AnchorOrder::Grids => level.cell_count() * level.boxes_per_cell(),
            AnchorOrder::Columns | AnchorOrder::Fields => level.cell_count(),
        }
    }

    fn at(&self, strides: &[usize]) -> Result<Vec<Fit>> {
        let levels_in_a_group = if self.outputs.len() == self.wanted.len() * strides.len() {
            1
        } else if self.outputs.len() == self.wanted.len() && !self.axes.is_map() {
            strides.len()
        } else {
            return Ok(Vec::new());
        };
        let is_wide = |output: &usize| self.map_shape(*output).is_some_and(|(.., width)| width > BOX_AND_OBJECTNESS);
        let are_yolo_heads = self.grid.uses_anchors() && self.outputs.iter().any(is_wide);
        let levels = match Level::all(&self.grid, strides, self.context.anchors, self.context.input) {
            Ok(levels) => levels,
            Err(error) if self.context.is_stated => return Err(error),
            Err(error) if are_yolo_heads && self.context.anchors.is_none() && self.axes == Axes::ChannelsFirst => {
                return Err(
                    error.with_remedy("A YOLOv8 or a YOLOX has none: for those, set decoder = \"yolov8\" or \"yolox\"")
                );
            }
            Err(error) if are_yolo_heads => return Err(error),
            Err(_) => return Ok(Vec::new()),
        };
        let groups = self.groups(&levels, levels_in_a_group);
        let found = groups.as_deref().map_or(Vec::new(), |groups| self.in_any_order(groups));
        let outputs =
            || self.outputs.iter().map(|output| self.info(*output).to_string()).collect::<Vec<_>>().join(", ");
        if found.is_empty() && self.context.is_described && groups.is_some() {
            refuse!(
                "the outputs {} have the rows of the grids, but not the columns that `columns` describes. \
                 Give each column a field, with skip for those that are not needed, and check `bins`, `keypoints` and `anchor_order`",
                outputs()
            );
        }
        if found.is_empty() && are_yolo_heads {
            let counts: Vec<usize> = levels.iter().map(Level::boxes_per_cell).collect();
            let classes = levels[0].head.classes.map_or(String::new(), |classes| format!(" for {classes} classes"));
            refuse!("the heads {} do not hold {counts:?} anchors{classes}. Give the model's own `anchors`", outputs());
        }
        Ok(found)
    }

    /// `None` unless the output has exactly the rows of these levels.
    fn table(&self, output: usize, levels: &[Level]) -> Option<Table> {
        let rows: usize = levels.iter().map(|level| self.rows_of(level)).sum();
        let mut shapes = Vec::new();
        if self.axes.is_map() {
            let (size, anchors, width) = self.map_shape(output).filter(|(size, ..)| *size == levels[0].size)?;
            shapes.push((anchors * size[0] * size[1], width, self.axes == Axes::ChannelsFirst));
        } else {
            let [first, second] = tables::matrix(&self.info(output).shape)?;
            shapes.push((first, second, false));
            if self.axes == Axes::RowsOrColumns || self.context.transposed == Some(true) {
                shapes.push((second, first, true));
            }
        }
        let is_as_set = |width, transposed| width == 1 || self.context.transposed.is_none_or(|set| set == transposed);
        let (_, width, transposed) = shapes
            .into_iter()
            .find(|(its_rows, width, transposed)| *its_rows == rows && is_as_set(*width, *transposed))?;
        Some(Table { output, width, transposed })
    }

    /// Shares the outputs out among the levels.
    fn groups<'a>(&self, levels: &'a [Level], levels_in_a_group: usize) -> Option<Vec<Group<'a>>> {
        let mut unused = self.outputs.to_vec();
        let mut groups = Vec::new();
        for levels in levels.chunks(levels_in_a_group) {
            let mut tables: Vec<Table> =
                unused.iter().filter_map(|output| self.table(*output, levels)).take(self.wanted.len()).collect();
            if tables.len() < self.wanted.len() {
                return None;
            }
            unused.retain(|output| tables.iter().all(|table| table.output != *output));
            tables.sort_by_key(|table| table.width);
            groups.push(Group { levels, tables });
        }
        // Tables of one width are paired by the model's order, unless their names differ only in their numbers from
        // stride to stride, as cls_8 and cls_16 do.
        let kind = |table: &Table| self.info(table.output).name.replace(|letter: char| letter.is_numeric(), "");
        let kinds = |group: &Group| group.tables.iter().map(kind).collect::<BTreeSet<_>>();
        if groups.iter().all(|group| kinds(group) == kinds(&groups[0])) {
            for group in &mut groups {
                group.tables.sort_by_key(|table| (table.width, kind(table)));
            }
        }
        Some(groups)
    }

    /// Tries each table for each output of the description.
    fn in_any_order(&self, groups: &[Group]) -> Vec<Fit> {
        let tables = &groups[0].tables;
        let accepts = |slot: &Wanted, table: usize| {
            slot.exact_name.is_none_or(|name| name == self.info(tables[table].output).name)
        };
        let all_bins = if self.grid.bins.is_empty() { &[1] } else { self.grid.bins };
        let mut found = Vec::new();
        for order in tables::assignments(self.wanted, tables.len(), accepts) {
            let fits: Vec<Fit> = all_bins.iter().filter_map(|bins| self.fit(groups, &order, *bins)).collect();
            // Where shapes cannot tell outputs apart, a user's description has them in the model's order.
            if self.context.is_described && !fits.is_empty() && order.is_sorted_by_key(|table| tables[*table].output) {
                return fits;
            }
            found.extend(fits);
        }
        found
    }

    /// `order` has the index of a table for each output of the description.
    fn fit(&self, groups: &[Group], order: &[usize], bins: usize) -> Option<Fit> {
        let TableContext { input, outputs, mut conventions, .. } = self.context;
        let mut grid = self.grid;
        conventions.units = grid.units;
        let new_coords = groups[0].levels[0].head.new_coords.unwrap_or(outputs[0].name.ends_with(ACTIVATED_SUFFIX));
        if new_coords && matches!(grid.coding, Coding::Yolov3 | Coding::Yolov5) {
            if !self.context.is_activation_set {
                conventions.activation = Activation::None;
            }
            grid.coding = Coding::Yolov5;
        }
        let widths = Widths { keypoint_shape: conventions.keypoint_shape, coefficients: 0, bins };
        let mut parts = Vec::new();
        for group in groups {
            let tables: Vec<Table> = order.iter().map(|table| group.tables[*table]).collect();
            let mut start = 0;
            for level in group.levels {
                let anchors = &level.head.anchors;
                let anchors_in_a_part = if self.anchor_order() == AnchorOrder::Rows { anchors.len() } else { 1 };
                let rows = level.cell_count() * anchors_in_a_part;
                for (index, its_anchors) in anchors.chunks(anchors_in_a_part).enumerate() {
                    let first = if self.anchor_order() == AnchorOrder::Grids { start + index * rows } else { start };
                    let part = self.part(&tables, widths, index, anchors.len())?;
                    if level.head.classes.is_some_and(|classes| classes != part.score_count) {
                        return None;
                    }
                    let cells = level.cells(its_anchors, &grid, conventions.activation, input);
                    parts.push(Part { rows: Some(first..first + rows), cells: Some(cells), ..part });
                }
                start += self.rows_of(level);
            }
        }
        let score_count = parts.first()?.score_count;
        let lacks_background = conventions.background != Background::None && score_count < 2;
        if lacks_background || parts.iter().any(|part| part.score_count != score_count) {
            return None;
        }
        let classes = parts[0].classes(conventions.background);
        let chosen: Vec<usize> = order.iter().map(|table| groups[0].tables[*table].output).collect();
        let words: Vec<String> = self.wanted.iter().map(Wanted::words).collect();
        Some(Fit {
            layout: Layout {
                description: Some(format!("{:?}", words.join(" | "))),
                is_in_order: chosen.is_sorted(),
                ..Layout::new(parts, conventions, input, classes)
            },
            rows: groups.iter().flat_map(|group| group.levels).map(|level| self.rows_of(level)).sum(),
            by_name: tables::usual_names_in(self.wanted, &chosen, outputs) > 0,
        })
    }

    /// The columns of one of a cell's `count` boxes. `None` unless the fields fill the tables exactly.
    fn part(&self, tables: &[Table], widths: Widths, anchor: usize, count: usize) -> Option<Part> {
        let mut columns = Vec::new();
        let mut score_count = 1;
        for (slot, table) in self.wanted.iter().zip(tables) {
            let fixed_width = widths.of_all(&slot.fields);
            let its_scores = match self.anchor_order() {
                AnchorOrder::Rows | AnchorOrder::Grids => table.width.checked_sub(fixed_width)?,
                AnchorOrder::Columns if !table.width.is_multiple_of(count) => return None,
                AnchorOrder::Columns => (table.width / count).checked_sub(fixed_width)?,
                AnchorOrder::Fields => table.width.checked_sub(fixed_width.checked_mul(count)?)?,
            };
            if slot.has(Field::Scores) != (its_scores > 0) {
                return None;
            }
            score_count = score_count.max(its_scores);
            let width_of = |field: &Field| if *field == Field::Scores { its_scores } else { widths.of(*field) };
            // A run of columns comes once for each anchor, or just once.
            let is_one_run =
                |a: &Field, b: &Field| self.anchor_order() != AnchorOrder::Fields || a.is_of_a_box() && b.is_of_a_box();
            let mut start = 0;
            for run in slot.fields.chunk_by(is_one_run) {
                let is_repeated = match self.anchor_order() {
                    AnchorOrder::Rows | AnchorOrder::Grids => false,
                    AnchorOrder::Columns => true,
                    AnchorOrder::Fields => run != [Field::Scores],
                };
                let run_width: usize = run.iter().map(width_of).sum();
                let mut index = if is_repeated { start + anchor * run_width } else { start };
                for field in run {
                    let Table { output, width, transposed } = *table;
                    columns.push((*field, Column { output, index, width, transposed }));
                    index += width_of(field);
                }
                start += if is_repeated { count * run_width } else { run_width };
            }
        }
        Part::of_columns(&columns, score_count, widths)
    }
}
