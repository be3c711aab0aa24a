//! Where the numbers of a detector's candidates lie in its outputs, and what they mean.

use std::ops::Range;

use super::cells::Cells;
use super::description::{Background, BoxForm, Field, Widths};
use super::family::Conventions;
use crate::vision::{InputLayout, Tensor};

pub const USUAL_STRIDES: [&[usize]; 4] = [&[8, 16, 32], &[8, 16, 32, 64], &[4, 8, 16, 32], &[16, 32]];

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub parts: Vec<Part>,
    pub conventions: Conventions,
    pub input_size: [f32; 2],
    /// `None` where the outputs do not show it.
    pub classes: Option<usize>,
    /// The output that says how many rows are in use.
    pub count: Option<usize>,
    pub masks: Option<MaskSource>,
    /// The same as the value of `columns`, for a layout that has one.
    pub description: Option<String>,
    /// The model gives its outputs in the order of that description.
    pub is_in_order: bool,
}

/// Candidates that are all read alike: a whole table, one stride, or one anchor of one stride.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// `None` is all that the output has, which may differ from picture to picture.
    pub rows: Option<Range<usize>>,
    pub cells: Option<Cells>,
    pub form: BoxForm,
    /// The four numbers of the box, in the order in which `form` names them.
    pub geometry: [Column; 4],
    /// Set if each of those is the first of this many logits, for the values 0, 1, 2 and so on.
    pub bins: Option<usize>,
    pub objectness: Option<Column>,
    /// The first of `score_count`.
    pub scores: Column,
    pub score_count: usize,
    pub class: ClassSource,
    pub angle: Option<Column>,
    pub image: Option<Column>,
    pub keypoints: Option<Keypoints>,
}

impl Part {
    pub fn new(form: BoxForm, geometry: [Column; 4], scores: Column, score_count: usize) -> Self {
        Self {
            rows: None,
            cells: None,
            form,
            geometry,
            bins: None,
            objectness: None,
            scores,
            score_count,
            class: ClassSource::BestScore,
            angle: None,
            image: None,
            keypoints: None,
        }
    }

    /// `columns` has the first column of each field.
    pub fn of_columns(columns: &[(Field, Column)], score_count: usize, widths: Widths) -> Option<Self> {
        let column = |wanted: Field| columns.iter().find(|(field, _)| *field == wanted).map(|(_, column)| *column);
        let distributions = column(Field::Distributions);
        let (form, geometry) = match distributions {
            Some(first) => (BoxForm::Corners, [0, 1, 2, 3].map(|edge| first.plus(edge * widths.bins))),
            None => BoxForm::FIELDS.into_iter().find_map(|(form, fields)| {
                let [a, b, c, d] = fields.map(column);
                Some((form, [a?, b?, c?, d?]))
            })?,
        };
        let [points, values] = widths.keypoint_shape;
        Some(Self {
            bins: distributions.map(|_| widths.bins),
            objectness: column(Field::Objectness),
            class: column(Field::Class).map_or(ClassSource::BestScore, ClassSource::Column),
            angle: column(Field::Angle),
            image: column(Field::Image),
            keypoints: column(Field::Keypoints).map(|first| Keypoints { first, points, values }),
            ..Self::new(form, geometry, column(Field::Scores).or(column(Field::Score))?, score_count)
        })
    }

    /// `None` where the outputs do not show how many there are.
    pub fn classes(&self, background: Background) -> Option<usize> {
        match (self.class, background) {
            (ClassSource::Column(_), _) => None,
            (_, Background::Last) => Some(self.score_count - 1),
            _ => Some(self.score_count),
        }
    }

    /// The indices among its scores that stand for classes.
    pub fn class_scores(&self, background: Background) -> Range<usize> {
        match background {
            Background::None => 0..self.score_count,
            Background::First => 1..self.score_count,
            Background::Last => 0..self.score_count - 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClassSource {
    BestScore,
    Column(Column),
    Fixed(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keypoints {
    pub first: Column,
    pub points: usize,
    /// x and y, and with 3 a score.
    pub values: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MaskSource {
    /// Prototypes, or with no `coefficients` a map for each row.
    pub output: usize,
    pub size: [usize; 2],
    pub maps: usize,
    pub coefficients: Option<Column>,
}

/// One column of an output that is seen as a table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Column {
    pub output: usize,
    pub index: usize,
    /// The number of columns in the table.
    pub width: usize,
    /// The table is `[columns, rows]`.
    pub transposed: bool,
}

impl Column {
    pub fn plus(self, columns: usize) -> Self {
        Self { index: self.index + columns, ..self }
    }

    pub fn view(self, outputs: &[Tensor]) -> ColumnView<'_> {
        let tensor = outputs.get(self.output);
        let values = tensor.map_or(&[][..], |tensor| &tensor.values);
        let rows = values.len() / self.width;
        let is_thinned = tensor.is_some_and(|tensor| tensor.kept_rows.is_some());
        let (row_step, column_step) = if self.transposed && !is_thinned { (1, rows) } else { (self.width, 1) };
        ColumnView { values: values.get(self.index * column_step..).unwrap_or_default(), rows, row_step, column_step }
    }
}

/// A column's values in one result, and those of the columns after it.
#[derive(Clone, Copy)]
pub struct ColumnView<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub row_step: usize,
    pub column_step: usize,
}

impl ColumnView<'_> {
    pub fn at(&self, row: usize) -> f32 {
        self.get(row, 0)
    }

    /// NaN outside the output.
    pub fn get(&self, row: usize, further_columns: usize) -> f32 {
        self.values.get(row * self.row_step + further_columns * self.column_step).copied().unwrap_or(f32::NAN)
    }
}

impl Layout {
    pub fn new(parts: Vec<Part>, conventions: Conventions, input: InputLayout, classes: Option<usize>) -> Self {
        Self {
            parts,
            conventions,
            input_size: [input.width as f32, input.height as f32],
            classes,
            count: None,
            masks: None,
            description: None,
            is_in_order: true,
        }
    }
}

/// The number of cells across and down.
pub fn grid_at(input: InputLayout, stride: usize) -> [usize; 2] {
    [input.width.div_ceil(stride), input.height.div_ceil(stride)]
}

/// The strides whose grids have `cells` cells in all.
pub fn strides_with(input: InputLayout, cells: usize) -> Option<&'static [usize]> {
    let cells_at = |stride: &usize| grid_at(input, *stride).iter().product::<usize>();
    USUAL_STRIDES.into_iter().find(|strides| strides.iter().map(cells_at).sum::<usize>() == cells)
}

pub fn fills_anchored_cells(input: InputLayout, rows: usize) -> bool {
    rows.is_multiple_of(3) && strides_with(input, rows / 3).is_some()
}
