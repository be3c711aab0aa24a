//! Reads the candidates of any layout out of one result, in the input's pixels.

use std::ops::Range;

use super::cells::Cell;
use super::description::{Activation, BoxForm, Units};
use super::layout::{ClassSource, ColumnView, Layout, Part};
use super::scan::highest_by_row;
use super::scores::{MIN_PROBABILITY, best, logit, sigmoid, softmax_divisor};
use crate::vision::findings::Keypoint;
use crate::vision::{ScoreTable, Tensor};

/// A logit this far below the threshold's cannot reach the threshold through rounding.
const LOGIT_ROUNDING: f32 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// Of an oriented box: as it would be at an angle of 0.
    pub corners: [f32; 4],
    pub angle: Option<f32>,
    pub class: usize,
    pub score: f32,
    /// Where the rest of it is: an index into the layout's parts, and a row of that part.
    pub part: usize,
    pub row: usize,
}

impl Candidate {
    pub fn is_finite(&self) -> bool {
        self.corners.iter().chain(&self.angle).chain([&self.score]).all(|value| value.is_finite())
    }
}

/// Those that score at least the threshold.
pub fn read(layout: &Layout, outputs: &[Tensor], threshold: f32) -> Vec<Candidate> {
    let mut found = Vec::new();
    for part in 0..layout.parts.len() {
        let rows = Rows::new(layout, part, outputs);
        for row in rows.notable(threshold) {
            rows.read_into(&mut found, row, threshold);
        }
    }
    found
}

/// The table in which only the rows that score at least the threshold matter, if the layout is one such.
pub fn score_table(layout: &Layout, rows: usize, threshold: f32) -> Option<ScoreTable> {
    let part = layout.parts.first()?;
    let is_one_table =
        layout.parts.iter().all(|other| other.scores == part.scores && other.objectness == part.objectness)
            && part.geometry.iter().all(|column| column.output == part.scores.output);
    let has_map_for_each_row = layout.masks.is_some_and(|masks| masks.coefficients.is_none());
    let others = [part.objectness, part.angle, part.image, part.keypoints.map(|points| points.first)];
    let class = if let ClassSource::Column(column) = part.class { Some(column) } else { None };
    let mut others = others.into_iter().chain([class, layout.masks.and_then(|masks| masks.coefficients)]).flatten();
    if !is_one_table
        || others.any(|column| column.output != part.scores.output)
        || has_map_for_each_row
        || layout.count.is_some()
        || !layout.conventions.nms
        || layout.conventions.activation != Activation::None
    {
        return None;
    }
    let classes = part.class_scores(layout.conventions.background);
    let (score_columns, floor) = match part.objectness {
        Some(objectness) => (objectness.index..objectness.index + 1, least_objectness(layout, threshold)),
        None => (part.scores.index + classes.start..part.scores.index + classes.end, threshold),
    };
    let (row_step, column_step) = if part.scores.transposed { (1, rows) } else { (part.scores.width, 1) };
    Some(ScoreTable { output: part.scores.output, rows, row_step, column_step, score_columns, floor })
}

/// With a lower objectness, not even a class's score of 1 reaches the threshold.
fn least_objectness(layout: &Layout, threshold: f32) -> f32 {
    layout.conventions.objectness_weight.map_or(threshold, |weight| threshold.powf(weight.recip()))
}

/// One part of a layout in one result.
pub struct Rows<'a> {
    layout: &'a Layout,
    pub part: &'a Part,
    part_index: usize,
    outputs: &'a [Tensor],
    pub range: Range<usize>,
    /// Where each row was before its table was thinned.
    pub kept_rows: Option<&'a [u32]>,
    geometry: [ColumnView<'a>; 4],
    pub objectness: Option<ColumnView<'a>>,
    pub scores: ColumnView<'a>,
    pub class_column: Option<ColumnView<'a>>,
}

impl<'a> Rows<'a> {
    pub fn new(layout: &'a Layout, part_index: usize, outputs: &'a [Tensor]) -> Self {
        let part = &layout.parts[part_index];
        let scores = part.scores.view(outputs);
        let kept_rows = outputs.get(part.scores.output).and_then(|tensor| tensor.kept_rows.as_deref());
        let mut range = match (part.rows.clone(), kept_rows) {
            (Some(rows), Some(kept)) => {
                let [start, end] =
                    [rows.start, rows.end].map(|row| kept.partition_point(|kept| (*kept as usize) < row));
                start..end
            }
            (rows, _) => rows.unwrap_or(0..scores.rows),
        };
        range.end = range.end.min(scores.rows);
        if let Some(count) = layout.count {
            let count = outputs.get(count).and_then(|count| count.values.first());
            range.end = range.end.min(count.map_or(0, |count| *count as usize));
        }
        Self {
            layout,
            part,
            part_index,
            outputs,
            range,
            kept_rows,
            geometry: part.geometry.map(|column| column.view(outputs)),
            objectness: part.objectness.map(|column| column.view(outputs)),
            scores,
            class_column: if let ClassSource::Column(column) = part.class { Some(column.view(outputs)) } else { None },
        }
    }

    /// The rows that may reach the threshold, and those whose score is impossible. Nearly every row scores next to
    /// nothing, so this is the only test that all of them get, and it is a cheap one.
    pub fn notable(&self, threshold: f32) -> Vec<usize> {
        let conventions = &self.layout.conventions;
        let classes = self.part.class_scores(conventions.background);
        let all = self.range.clone();
        let is_notable = |score: f32, floor: f32| !(MIN_PROBABILITY..floor).contains(&score);
        if let Some(objectness) = self.objectness {
            let floor = least_objectness(self.layout, threshold);
            all.filter(|row| is_notable(self.activated(objectness.at(*row)), floor)).collect()
        } else if conventions.activation == Activation::Sigmoid && self.part.cells.is_some() {
            let too_low = f32::NEG_INFINITY..logit(threshold) - LOGIT_ROUNDING;
            all.filter(|row| classes.clone().any(|slot| !too_low.contains(&self.scores.get(*row, slot)))).collect()
        } else if conventions.activation != Activation::None || all.is_empty() {
            all.collect()
        } else if self.scores.row_step == 1 {
            let rows = self.scores.rows;
            let scores = self.scores.values.get(classes.start * rows..classes.end * rows).unwrap_or_default();
            let highest = highest_by_row(scores, rows);
            all.filter(|row| highest[*row] >= threshold).collect()
        } else {
            all.filter(|row| classes.clone().any(|slot| is_notable(self.scores.get(*row, slot), threshold))).collect()
        }
    }

    /// Adds the row's candidates that score at least the threshold.
    pub fn read_into(&self, found: &mut Vec<Candidate>, row: usize, threshold: f32) {
        let conventions = &self.layout.conventions;
        if conventions.every_class {
            let classes = self.part.class_scores(conventions.background);
            found.extend(classes.filter_map(|slot| self.candidate(row, slot, threshold)));
        } else {
            found.extend(self.candidate(row, self.best_slot(row), threshold));
        }
    }

    /// The index of the row's best score, apart from the background's.
    fn best_slot(&self, row: usize) -> usize {
        let classes = self.part.class_scores(self.layout.conventions.background);
        classes.start + best(classes.map(|slot| self.scores.get(row, slot))).0
    }

    /// A raw head whose classes get a softmax gives logits for its other scores too.
    fn activated(&self, value: f32) -> f32 {
        match self.layout.conventions.activation {
            Activation::Sigmoid => sigmoid(value),
            Activation::Softmax if self.part.cells.is_some() => sigmoid(value),
            _ => value,
        }
    }

    /// One of the row's scores, before its objectness.
    pub fn class_score(&self, row: usize, slot: usize) -> f32 {
        let value = self.scores.get(row, slot);
        if self.layout.conventions.activation != Activation::Softmax {
            return self.activated(value);
        }
        let (highest, divisor) = softmax_divisor((0..self.part.score_count).map(|slot| self.scores.get(row, slot)));
        (value - highest).exp() / divisor
    }

    /// It is 1 in a layout that has no objectness.
    pub fn objectness_of(&self, row: usize) -> f32 {
        self.objectness.map_or(1.0, |objectness| self.activated(objectness.at(row)))
    }

    pub fn score(&self, row: usize, slot: usize) -> f32 {
        let objectness = self.objectness_of(row);
        let class_score = self.class_score(row, slot);
        match self.layout.conventions.objectness_weight {
            Some(weight) if self.objectness.is_some() => {
                objectness.clamp(0.0, 1.0).powf(weight) * class_score.clamp(0.0, 1.0).powf(1.0 - weight)
            }
            _ => objectness * class_score,
        }
    }

    /// `None` for a row that is padding, whose class is below the first.
    pub fn class(&self, row: usize, slot: usize) -> Option<usize> {
        match (self.part.class, self.class_column) {
            (_, Some(column)) => {
                let class = column.at(row).round() - self.layout.conventions.class_offset as f32;
                (class >= 0.0).then_some(class as usize)
            }
            (ClassSource::Fixed(class), _) => Some(class),
            _ => Some(slot),
        }
    }

    fn candidate(&self, row: usize, slot: usize, threshold: f32) -> Option<Candidate> {
        let score = Some(self.score(row, slot)).filter(|score| *score >= threshold)?;
        Some(Candidate {
            class: self.class(row, slot)?,
            corners: self.corners(row),
            angle: self.part.angle.map(|column| column.view(self.outputs).at(row)),
            score,
            part: self.part_index,
            row,
        })
    }

    /// The box's four numbers as the model gives them. A distribution counts as its mean.
    pub fn raw_box(&self, row: usize) -> [f32; 4] {
        let Some(bins) = self.part.bins else { return self.geometry.map(|column| column.at(row)) };
        self.geometry.map(|first| {
            let logits = (0..bins).map(|bin| first.get(row, bin));
            let (highest, divisor) = softmax_divisor(logits.clone());
            logits.enumerate().map(|(bin, logit)| bin as f32 * (logit - highest).exp()).sum::<f32>() / divisor
        })
    }

    /// `None` in a layout with no grid.
    pub fn cell(&self, row: usize) -> Option<Cell<'a>> {
        let cells = self.part.cells.as_ref()?;
        let place = self.kept_rows.and_then(|kept| kept.get(row)).map_or(row, |place| *place as usize);
        Some(cells.of_row(place.saturating_sub(self.part.rows.as_ref().map_or(0, |rows| rows.start))))
    }

    /// For a layout with no grid, whose numbers go x, y, x, y.
    fn in_pixels<const N: usize>(&self, raw: [f32; N]) -> [f32; N] {
        match self.layout.conventions.units {
            Units::Fractions => std::array::from_fn(|index| raw[index] * self.layout.input_size[index % 2]),
            Units::Pixels | Units::Strides => raw,
        }
    }

    pub fn corners(&self, row: usize) -> [f32; 4] {
        let raw = self.raw_box(row);
        let [x, y, third, fourth] = match self.cell(row) {
            Some(cell) => cell.box_in_pixels(self.part.form, raw),
            None => self.in_pixels(raw),
        };
        match self.part.form {
            BoxForm::Corners => [x, y, third, fourth],
            BoxForm::CentreAndSize => [x - third / 2.0, y - fourth / 2.0, x + third / 2.0, y + fourth / 2.0],
            BoxForm::CornerAndSize => [x, y, x + third, y + fourth],
        }
    }

    pub fn keypoints(&self, row: usize) -> Vec<Keypoint> {
        let Some(keypoints) = self.part.keypoints else { return Vec::new() };
        let view = keypoints.first.view(self.outputs);
        let keypoint = |point: usize| {
            let value = |index: usize| view.get(row, point * keypoints.values + index);
            let raw = [value(0), value(1)];
            let score = (keypoints.values > 2).then(|| value(2));
            match self.cell(row) {
                Some(cell) => {
                    Keypoint { at: cell.keypoint_in_pixels(raw), score: score.map(|raw| self.activated(raw)) }
                }
                None => Keypoint { at: self.in_pixels(raw), score },
            }
        };
        (0..keypoints.points).map(keypoint).collect()
    }
}
