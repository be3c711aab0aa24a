//! The rules for the values that a layout takes for boxes and points.

use std::collections::HashSet;

use super::{COLUMN_EVIDENCE, CONFIDENT, Evidence, SampledRow};
use crate::vision::decode::assessment::{Misfit, SET_ACTIVATION, SET_COLUMNS, SET_UNITS};
use crate::vision::decode::candidates::Candidate;
use crate::vision::decode::coverage::{self, GridSample};
use crate::vision::decode::description::{BoxForm, Units};
use crate::vision::decode::grid::Coding;
use crate::vision::decode::scores::is_probability;
use crate::vision::overlap;

/// Rows this far apart are in different cells of a grid, whether a cell has 1, 2, 3 or 6 of them.
const ROWS_APART: usize = 6;
/// In an input that is narrower than this, such rows are too often in different lines of the grid.
const NARROWEST_GRID: f32 = 160.0;
/// Fewer rows than this say nothing about a grid.
const GRID_EVIDENCE: usize = 400;

fn centre([left, top, right, bottom]: [f32; 4]) -> [f32; 2] {
    [left.midpoint(right), top.midpoint(bottom)]
}

fn size([left, top, right, bottom]: [f32; 4]) -> [f32; 2] {
    [right - left, bottom - top]
}

impl Evidence<'_> {
    /// Some exporters pad with copies of one row.
    fn distinct_boxes(&self) -> HashSet<[u32; 4]> {
        self.all().map(|sample| sample.raw.map(f32::to_bits)).collect()
    }

    fn is_in_cells(&self) -> bool {
        self.layout.parts.iter().any(|part| part.cells.is_some())
    }

    pub(super) fn units(&self) -> Option<Misfit> {
        let [width, _] = self.layout.input_size;
        let is_in_pixels = self.layout.conventions.units == Units::Pixels && !self.is_in_cells();
        let mut raw = self.all().flat_map(|sample| sample.raw).peekable();
        // YOLOX's offsets and logarithms reach a little further than fractions.
        let has_objectness = self.layout.parts.iter().any(|part| part.objectness.is_some());
        let reach = if has_objectness { (width / 50.0).max(2.0) } else { 2.0 };
        if is_in_pixels && raw.peek().is_some() && raw.all(|value| value <= reach) {
            let observation = format!("every box is within {reach:.0} pixels of the corner, as fractions would be");
            return Some(Misfit::impossible(observation, SET_UNITS));
        }
        self.far_outside()
    }

    pub(super) fn far_outside(&self) -> Option<Misfit> {
        let [width, height] = self.layout.input_size;
        let is_far_out = |sample: &SampledRow| {
            let [x, y] = centre(sample.corners);
            let [its_width, its_height] = size(sample.corners);
            let longest = its_width.max(its_height);
            let is_near = |at: f32, side: f32| (at - side / 2.0).abs() <= 0.75 * side + longest.abs() / 2.0;
            !(is_near(x, width) && is_near(y, height) && longest <= 8.0 * width.max(height))
        };
        self.is_common(is_far_out).then(|| Misfit::impossible("boxes lie far outside the picture", SET_UNITS))
    }

    /// Offsets from priors are small numbers, as are boxes in fractions. But those follow their cells across the input.
    pub(super) fn offsets(&self) -> Option<Misfit> {
        let has_priors = self.layout.parts.first()?.cells.as_ref()?.coding == Coding::Priors;
        let is_at_its_cell = |sample: &&SampledRow| {
            let Some(cell) = sample.rows.cell(sample.row) else { return false };
            (0..2).all(|axis| (sample.raw[axis] - cell.corner[axis] / self.layout.input_size[axis]).abs() < 0.2)
        };
        let is_telling = has_priors && self.spread.len() >= COLUMN_EVIDENCE;
        (is_telling && 4 * self.spread.iter().filter(is_at_its_cell).count() > 3 * self.spread.len()).then(|| {
            Misfit::impossible("what should be offsets from priors are already places in the picture", SET_COLUMNS)
        })
    }

    /// Where the graph has put a YOLO head's boxes through their sigmoid, those values are seldom as near 0 as scores are.
    pub(super) fn sigmoids(&self) -> Option<Misfit> {
        let cells = self.layout.parts.first()?.cells.as_ref()?;
        if cells.coding != Coding::Yolov5 || cells.needs_sigmoid || self.spread.len() < COLUMN_EVIDENCE {
            return None;
        }
        self.is_common(|sample| sample.raw.iter().any(|value| !(0.001..=1.0).contains(value)))
            .then(|| Misfit::unusual("the values of its boxes do not look like those of a sigmoid", SET_ACTIVATION))
    }

    /// A map of masks or of heat has probabilities where these codings have numbers of either sign.
    pub(super) fn unbounded_values(&self) -> Option<Misfit> {
        let coding = self.layout.parts.first()?.cells.as_ref()?.coding;
        let is_telling = matches!(coding, Coding::FastestDet | Coding::Yolov3) && self.spread.len() >= COLUMN_EVIDENCE;
        (is_telling && self.all().all(|sample| sample.raw.into_iter().all(is_probability)))
            .then(|| Misfit::impossible("what should be the numbers of its boxes are probabilities", "No decoder reads masks or heat maps by themselves. If it does give boxes, describe them with `columns` in the model's `output` table"))
    }

    /// The logits of a bin are never all within 0 to 1, as the scores beside them are.
    pub(super) fn distributions(&self) -> Option<Misfit> {
        let bins = self.layout.parts.first()?.bins?;
        let is_like_scores = |edge: usize, bin: usize| {
            let value = |sample: &SampledRow| sample.rows.part.geometry[edge].view(self.outputs).get(sample.row, bin);
            self.spread.iter().all(|sample| is_probability(value(sample)))
        };
        let has_scores_at_an_end =
            (0..bins).all(|bin| is_like_scores(0, bin)) || (0..bins).all(|bin| is_like_scores(3, bin));
        (self.spread.len() >= COLUMN_EVIDENCE && has_scores_at_an_end).then(|| {
            Misfit::impossible(
                "what should be the logits of a distribution are probabilities",
                "Set `bins` or `columns` in the model's `output` table",
            )
        })
    }

    pub(super) fn inside_out(&self) -> Option<Misfit> {
        self.is_common(|sample| size(sample.corners).iter().any(|side| *side < -1.0))
            .then(|| Misfit::impossible("boxes end before they begin", SET_COLUMNS))
    }

    pub(super) fn edges(&self) -> Option<Misfit> {
        self.inside_out().or_else(|| self.sizes_like_corners())
    }

    fn sizes_like_corners(&self) -> Option<Misfit> {
        if self.is_in_cells() || self.layout.parts.iter().any(|part| part.form == BoxForm::Corners) {
            return None;
        }
        // A size can exceed its position, but not in every one of many boxes.
        let distinct = self.distinct_boxes();
        let like_corners = distinct.iter().map(|raw| raw.map(f32::from_bits)).filter(|[x, y, w, h]| w > x && h > y);
        (distinct.len() >= 5 && 20 * like_corners.count() >= 19 * distinct.len()).then(|| {
            Misfit::unusual("what should be sizes are each beyond their position, as corners would be", SET_COLUMNS)
        })
    }

    pub(super) fn specks(&self) -> Option<Misfit> {
        let is_speck = |sample: &&SampledRow| size(sample.corners).iter().all(|side| side.abs() <= 1.0);
        (2 * self.confident.iter().filter(is_speck).count() > self.confident.len())
            .then(|| Misfit::unusual("what it finds is no larger than a pixel", SET_COLUMNS))
    }

    pub(super) fn keypoint_values(&self) -> Option<Misfit> {
        let points = |sample: &SampledRow| sample.rows.keypoints(sample.row);
        let notable = self.all().filter(|sample| sample.is_notable);
        if notable.flat_map(points).any(|point| point.at.iter().any(|at| !at.is_finite())) {
            return Some(Misfit::not_numbers());
        }
        let score =
            self.all().flat_map(points).filter_map(|point| point.score).find(|score| !is_probability(*score))?;
        Some(Misfit::impossible(
            format!("a point's score is {score}, outside 0 to 1"),
            "Set `keypoints` or `columns` in the model's `output` table",
        ))
    }

    pub(super) fn keypoints(&self) -> Option<Misfit> {
        self.keypoint_values().or_else(|| self.stray_keypoints())
    }

    fn stray_keypoints(&self) -> Option<Misfit> {
        let is_astray = |sample: &SampledRow| {
            let middle = centre(sample.corners);
            let sides = size(sample.corners);
            let points = sample.rows.keypoints(sample.row);
            let reach = 1.5 * sides[0].max(sides[1]);
            let is_far = |at: [f32; 2]| (at[0] - middle[0]).hypot(at[1] - middle[1]) > reach;
            !points.is_empty() && points.iter().all(|point| is_far(point.at))
        };
        self.is_common(is_astray).then(|| Misfit::unusual("points lie far from their boxes", SET_COLUMNS))
    }

    pub(super) fn grid(&self) -> Option<Misfit> {
        let is_dense =
            self.layout.conventions.nms && self.spread.len().min(self.distinct_boxes().len()) >= GRID_EVIDENCE;
        if !is_dense || self.is_in_cells() || self.layout.input_size[0] < NARROWEST_GRID {
            return None;
        }
        let in_fractions = |corners: [f32; 4]| -> [f32; 4] {
            let [x, y] = centre(corners);
            let [width, height] = size(corners);
            let [across, down] = self.layout.input_size;
            [x / across, y / down, width / across, height / down]
        };
        let has_neighbour = |sample: &&SampledRow| sample.row + ROWS_APART < sample.rows.range.end;
        let pair = |sample: &SampledRow| GridSample {
            this: in_fractions(sample.corners),
            further_on: in_fractions(sample.rows.corners(sample.row + ROWS_APART)),
        };
        coverage::misfit(&self.spread.iter().filter(has_neighbour).map(pair).collect::<Vec<_>>())
    }

    /// Padding may repeat one box, but a box that was found is not also that of many rows that found nothing.
    pub(super) fn one_box(&self) -> Option<Misfit> {
        if self.spread.len() < GRID_EVIDENCE || self.is_in_cells() {
            return None;
        }
        let found = self.confident.first()?;
        let is_empty_twin = |sample: &&SampledRow| {
            let scores_little = |slot| sample.rows.score(sample.row, slot) < CONFIDENT;
            sample.raw == found.raw && (0..sample.rows.part.score_count).all(scores_little)
        };
        (self.layout.conventions.nms && 4 * self.spread.iter().filter(is_empty_twin).count() > self.spread.len())
            .then(|| Misfit::unusual("many rows have the same box, whatever they score", SET_COLUMNS))
    }

    pub(super) fn duplicates(&self) -> Option<Misfit> {
        if self.layout.conventions.nms {
            return None;
        }
        let is_repeat = |(index, found): &(usize, &Candidate)| {
            self.candidates[..*index]
                .iter()
                .any(|better| better.class == found.class && overlap(better.corners, found.corners) > 0.85)
        };
        let repeats = self.sure().enumerate().filter(is_repeat).count();
        (repeats >= 3 && 2 * repeats >= self.sure().count())
            .then(|| Misfit::unusual("each object has several boxes", "Set nms = true in the model's `output` table"))
    }

    pub(super) fn outside(&self, [left, top, right, bottom]: [f32; 4]) -> Option<Misfit> {
        let is_outside = |[x, y]: [f32; 2]| x < left - 1.0 || x > right + 1.0 || y < top - 1.0 || y > bottom + 1.0;
        self.sure().any(|found| is_outside(centre(found.corners))).then(|| {
            Misfit::unusual(
                "a box with a high score lies outside the picture",
                "Check `resize`, and whether y comes before x in `columns` in the model's `output` table",
            )
        })
    }
}
