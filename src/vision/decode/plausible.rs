//! Whether a result's values can be what a layout takes them for.
//!
//! `assess` puts a sample of the rows through every rule, to tell a right layout from a wrong one. Every result goes
//! through `checked_candidates`, which has only the rules that a single value can break.

use std::collections::HashSet;

use super::assessment::{Assessment, Misfit, SET_ACTIVATION, SET_BACKGROUND, SET_COLUMNS, SET_UNITS};
use super::candidates::{self, Candidate, Rows};
use super::coverage::{self, GridSample};
use super::description::{Activation, Background, BoxForm, Units};
use super::grid::Coding;
use super::layout::{ClassSource, Column, Layout};
use super::scores::{is_distribution, is_probability};
use crate::vision::overlap;
use crate::vision::{Labels, Tensor};

/// About this many rows of a result are looked at, and those that score `CONFIDENT`.
const SAMPLED_ROWS: usize = 1000;
const CONFIDENT: f32 = 0.25;
const SURE: f32 = 0.5;
/// Rows this far apart are in different cells of a grid, whether a cell has 1, 2, 3 or 6 of them.
const ROWS_APART: usize = 6;
/// In an input that is narrower than this, such rows are too often in different lines of the grid.
const NARROWEST_GRID: f32 = 160.0;
/// Fewer rows than this say nothing about a grid.
const GRID_EVIDENCE: usize = 400;
/// Fewer rows than this say nothing about how a column is distributed.
const COLUMN_EVIDENCE: usize = 50;

/// One row that is not padding.
struct SampledRow<'a> {
    rows: &'a Rows<'a>,
    row: usize,
    raw: [f32; 4],
    corners: [f32; 4],
    /// Its scores make it worth reading, so its box must be numbers too.
    is_notable: bool,
}

impl SampledRow<'_> {
    fn raw_scores(&self) -> impl Iterator<Item = f32> {
        let objectness = self.rows.objectness.map(|column| column.at(self.row));
        (0..self.rows.part.score_count).map(|slot| self.rows.scores.get(self.row, slot)).chain(objectness)
    }
}

fn centre([left, top, right, bottom]: [f32; 4]) -> [f32; 2] {
    [left.midpoint(right), top.midpoint(bottom)]
}

fn size([left, top, right, bottom]: [f32; 4]) -> [f32; 2] {
    [right - left, bottom - top]
}

fn is_whole(value: f32) -> bool {
    (value - value.round()).abs() < 1e-4
}

struct Evidence<'a> {
    layout: &'a Layout,
    outputs: &'a [Tensor],
    /// Spread evenly over all rows. Empty for a thinned table, whose rows are not typical.
    spread: Vec<SampledRow<'a>>,
    confident: Vec<SampledRow<'a>>,
    /// Further rows whose values must be possible, but which say nothing about the layout.
    others: Vec<SampledRow<'a>>,
    candidates: Vec<Candidate>,
}

/// The candidates that score at least the threshold, unless the result has an impossible value.
pub fn checked_candidates(layout: &Layout, outputs: &[Tensor], threshold: f32) -> Result<Vec<Candidate>, Misfit> {
    let parts: Vec<Rows> = (0..layout.parts.len()).map(|part| Rows::new(layout, part, outputs)).collect();
    let mut candidates = Vec::new();
    let mut others = Vec::new();
    for rows in &parts {
        for row in rows.notable(threshold) {
            rows.read_into(&mut candidates, row, threshold);
            others.extend(sample(rows, row, true));
        }
    }
    let confident = candidates.iter().filter(|found| found.score >= CONFIDENT);
    let confident = confident.filter_map(|found| sample(&parts[found.part], found.row, true)).collect();
    let evidence = Evidence { layout, outputs, spread: Vec::new(), confident, others, candidates };
    let rules = [
        Evidence::numbers,
        Evidence::scores,
        Evidence::whole_numbers,
        Evidence::far_outside,
        Evidence::inside_out,
        Evidence::keypoint_values,
    ];
    match rules.iter().find_map(|rule| rule(&evidence)) {
        Some(misfit) => Err(misfit),
        None => Ok(evidence.candidates),
    }
}

/// `picture` is the part of the input that is not padding, where that is known.
pub fn assess(layout: &Layout, labels: &Labels, outputs: &[Tensor], picture: Option<[f32; 4]>) -> Assessment {
    let parts: Vec<Rows> = (0..layout.parts.len()).map(|part| Rows::new(layout, part, outputs)).collect();
    let step = (parts.iter().map(|rows| rows.range.len()).sum::<usize>() / SAMPLED_ROWS).max(1);
    let mut candidates = candidates::read(layout, outputs, CONFIDENT);
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    candidates.truncate(SAMPLED_ROWS / 4);
    // At even steps, the rows would keep to a few columns of a grid.
    let mut random = fastrand::Rng::with_seed(0);
    let mut spread = Vec::new();
    for rows in &parts {
        let chosen = rows.range.clone().step_by(step).map(|row| random.usize(row..rows.range.end.min(row + step)));
        spread.extend(chosen.filter_map(|row| sample(rows, row, false)));
    }
    let confident = candidates.iter().filter_map(|found| sample(&parts[found.part], found.row, true)).collect();
    let mut evidence = Evidence { layout, outputs, spread, confident, others: Vec::new(), candidates };
    if parts.iter().any(|rows| rows.kept_rows.is_some()) {
        let thinned = std::mem::take(&mut evidence.spread);
        evidence.confident.extend(thinned.into_iter().filter(|sample| sample.raw_scores().any(f32::is_nan)));
    }
    let rules = [
        Evidence::numbers,
        Evidence::scores,
        Evidence::whole_numbers,
        Evidence::units,
        Evidence::offsets,
        Evidence::sigmoids,
        Evidence::distributions,
        Evidence::edges,
        Evidence::specks,
        Evidence::keypoints,
        Evidence::grid,
        Evidence::one_box,
        Evidence::background,
        Evidence::objectness,
        Evidence::score_columns,
        Evidence::likely_classes,
        Evidence::duplicates,
    ];
    let mut misfits: Vec<Misfit> = rules.iter().filter_map(|rule| rule(&evidence)).collect();
    misfits.extend(picture.and_then(|picture| evidence.outside(picture)));
    let misfit = misfits.iter().find(|misfit| misfit.is_impossible).or(misfits.first()).cloned();
    Assessment {
        evidence: evidence.spread.len().max(evidence.confident.len()),
        misfit: misfit.or_else(|| evidence.unlabelled(labels)),
        rules_passed: rules.len().saturating_sub(misfits.len()),
    }
}

/// Exporters pad with rows of 0 or of −1, or mark a row by a class or a score of −1.
fn sample<'a>(rows: &'a Rows<'a>, row: usize, is_notable: bool) -> Option<SampledRow<'a>> {
    let raw = rows.raw_box(row);
    let is_marked = rows.class_column.is_some_and(|class| class.at(row) == -1.0 || rows.scores.at(row) == -1.0);
    let is_empty = (raw == [0.0; 4] || raw == [-1.0; 4]) && !(is_notable && rows.part.cells.is_some());
    (!is_marked && !is_empty).then(|| SampledRow { rows, row, raw, corners: rows.corners(row), is_notable })
}

impl Evidence<'_> {
    fn all(&self) -> impl Iterator<Item = &SampledRow<'_>> {
        self.spread.iter().chain(&self.confident).chain(&self.others)
    }

    /// A network is not trained on the boxes of rows that score nothing, so a few of those may be anything.
    fn is_common(&self, test: impl Fn(&SampledRow) -> bool) -> bool {
        let count = |samples: &[SampledRow]| samples.iter().filter(|sample| test(sample)).count();
        2 * count(&self.spread) > self.spread.len() || 4 * count(&self.confident) > self.confident.len()
    }

    /// Some exporters pad with copies of one row.
    fn distinct_boxes(&self) -> HashSet<[u32; 4]> {
        self.all().map(|sample| sample.raw.map(f32::to_bits)).collect()
    }

    fn is_in_cells(&self) -> bool {
        self.layout.parts.iter().any(|part| part.cells.is_some())
    }

    fn numbers(&self) -> Option<Misfit> {
        let is_broken = |sample: &SampledRow| {
            sample.raw_scores().any(|score| score.is_nan() || score == f32::INFINITY)
                || sample.is_notable && !self.has_finite_shape(sample)
        };
        let count = self.layout.count.and_then(|count| self.outputs.get(count)?.values.first());
        let masks = self.layout.masks.and_then(|masks| self.outputs.get(masks.output));
        // A loop that cannot end early is vectorised.
        let is_finite = |masks: &Tensor| masks.values.iter().fold(true, |finite, value| finite & value.is_finite());
        (self.all().any(is_broken)
            || self.is_common(|sample| sample.raw.iter().any(|raw| raw.is_nan()))
            || count.is_some_and(|count| !count.is_finite())
            || !self.candidates.is_empty() && !masks.is_none_or(is_finite))
        .then(Misfit::not_numbers)
    }

    /// Whether the row's box, its angle and its mask's coefficients are finite.
    fn has_finite_shape(&self, sample: &SampledRow) -> bool {
        let are_finite = |first: Column, count: usize| {
            let view = first.view(self.outputs);
            (0..count).all(|index| view.get(sample.row, index).is_finite())
        };
        sample.raw.iter().all(|raw| raw.is_finite())
            && sample.rows.part.angle.is_none_or(|angle| are_finite(angle, 1))
            && self
                .layout
                .masks
                .is_none_or(|masks| masks.coefficients.is_none_or(|first| are_finite(first, masks.maps)))
    }

    fn scores(&self) -> Option<Misfit> {
        let mut odd = self.all().flat_map(SampledRow::raw_scores).filter(|score| !is_probability(*score));
        if self.layout.conventions.activation == Activation::None {
            let score = odd.next()?;
            return Some(Misfit::impossible(format!("a score is {score}, outside 0 to 1"), SET_ACTIVATION));
        }
        (self.spread.len() >= COLUMN_EVIDENCE && odd.next().is_none())
            .then(|| Misfit::impossible("what should be logits are already probabilities", SET_ACTIVATION))
    }

    fn whole_numbers(&self) -> Option<Misfit> {
        let count = self.layout.count.and_then(|count| self.outputs.get(count)?.values.first());
        if let Some(count) = count.filter(|count| !is_whole(**count) || **count < 0.0) {
            return Some(Misfit::impossible(format!("the count of boxes is {count}"), SET_COLUMNS));
        }
        self.all().find_map(|sample| {
            let class = sample.rows.class_column.map(|column| column.at(sample.row));
            if let Some(class) = class.filter(|class| !is_whole(*class) || !(0.0..1e5).contains(class)) {
                return Some(Misfit::impossible(format!("a class is {class}, not a whole number from 0"), SET_COLUMNS));
            }
            let image = sample.rows.part.image?.view(self.outputs).at(sample.row);
            (image != 0.0 && image != -1.0)
                .then(|| Misfit::impossible(format!("a picture's index in the batch is {image}"), SET_COLUMNS))
        })
    }

    fn units(&self) -> Option<Misfit> {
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

    fn far_outside(&self) -> Option<Misfit> {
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
    fn offsets(&self) -> Option<Misfit> {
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
    fn sigmoids(&self) -> Option<Misfit> {
        let cells = self.layout.parts.first()?.cells.as_ref()?;
        if cells.coding != Coding::Yolov5 || cells.needs_sigmoid || self.spread.len() < COLUMN_EVIDENCE {
            return None;
        }
        self.is_common(|sample| sample.raw.iter().any(|value| !(0.001..=1.0).contains(value)))
            .then(|| Misfit::unusual("the values of its boxes do not look like those of a sigmoid", SET_ACTIVATION))
    }

    /// The logits of a bin are never all within 0 to 1, as the scores beside them are.
    fn distributions(&self) -> Option<Misfit> {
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

    fn inside_out(&self) -> Option<Misfit> {
        self.is_common(|sample| size(sample.corners).iter().any(|side| *side < -1.0))
            .then(|| Misfit::impossible("boxes end before they begin", SET_COLUMNS))
    }

    fn edges(&self) -> Option<Misfit> {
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

    fn specks(&self) -> Option<Misfit> {
        let is_speck = |sample: &&SampledRow| size(sample.corners).iter().all(|side| side.abs() <= 1.0);
        (2 * self.confident.iter().filter(is_speck).count() > self.confident.len())
            .then(|| Misfit::unusual("what it finds is no larger than a pixel", SET_COLUMNS))
    }

    fn keypoint_values(&self) -> Option<Misfit> {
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

    fn keypoints(&self) -> Option<Misfit> {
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

    fn grid(&self) -> Option<Misfit> {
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
    fn one_box(&self) -> Option<Misfit> {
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

    /// Most candidates of any picture are nothing.
    fn background(&self) -> Option<Misfit> {
        if self.spread.len() < COLUMN_EVIDENCE {
            return None;
        }
        let part = self.layout.parts.first()?;
        let rows_above = |slot: usize, score: f32| {
            self.spread.iter().filter(|sample| sample.rows.class_score(sample.row, slot) > score).count()
        };
        let (slot, which) = match self.layout.conventions.background {
            Background::First => (0, "first"),
            Background::Last => (part.score_count - 1, "last"),
            Background::None if part.objectness.is_some() || part.class != ClassSource::BestScore => return None,
            Background::None => {
                // Softmax is slow over many classes, and a model that has one also has a background.
                let ends = [0, part.score_count - 1];
                let slot = ends.into_iter().find(|slot| 2 * rows_above(*slot, CONFIDENT) > self.spread.len())?;
                let observation =
                    format!("class {slot} scores in most rows, as a background, an objectness or an angle would");
                return Some(Misfit::unusual(observation, SET_BACKGROUND));
            }
        };
        (20 * rows_above(slot, SURE) < self.spread.len()).then(|| {
            Misfit::unusual(
                format!("the {which} score, which should be the background's, is hardly ever high"),
                SET_BACKGROUND,
            )
        })
    }

    /// An objectness is next to nothing in most rows. Class scores are not, since they are trained only where
    /// there is an object. YOLOv6 has none, and fills its column with 1.
    fn objectness(&self) -> Option<Misfit> {
        if self.spread.len() < COLUMN_EVIDENCE || self.layout.conventions.activation == Activation::Softmax {
            return None;
        }
        let is_swapped = |sample: &&SampledRow| {
            let SampledRow { rows, row, .. } = **sample;
            let objectness = rows.objectness_of(row);
            let classes = rows.part.score_count;
            // After a softmax, most classes score next to nothing in every row.
            let is_softmax = || is_distribution(&sample.raw_scores().take(classes).collect::<Vec<_>>());
            classes > 1 && objectness < 0.98 && objectness > 10.0 * rows.class_score(row, classes - 1) && !is_softmax()
        };
        (3 * self.spread.iter().filter(is_swapped).count() > 2 * self.spread.len()).then(|| {
            Misfit::unusual(
                "the objectness looks like a class's score, and the last score like an objectness",
                SET_COLUMNS,
            )
        })
    }

    fn score_columns(&self) -> Option<Misfit> {
        let part = self.layout.parts.first()?;
        if let Some(angle) = part.angle
            && self.spread.len() >= COLUMN_EVIDENCE
        {
            let angles = angle.view(self.outputs);
            let like_scores = self.spread.iter().filter(|sample| (0.0..0.01).contains(&angles.at(sample.row))).count();
            return (10 * like_scores > 9 * self.spread.len())
                .then(|| Misfit::unusual("the angles look like a class's scores", SET_COLUMNS));
        }
        if part.score_count != 2 || part.objectness.is_some() || self.layout.conventions.activation != Activation::None
        {
            return None;
        }
        let second = || self.all().map(|sample| sample.rows.scores.get(sample.row, 1));
        (second().all(|score| score == 0.0 || score == 1.0) && second().any(|score| score == 1.0))
            .then(|| Misfit::unusual("the last scores are all 0 or 1, as classes would be", SET_COLUMNS))
    }

    /// Few of many classes are likely at once. Offsets of points lie around 0, so as logits they all score about a half.
    fn likely_classes(&self) -> Option<Misfit> {
        let part = self.layout.parts.first()?;
        let has_many_logits = part.score_count > 8 && self.layout.conventions.activation == Activation::Sigmoid;
        if !has_many_logits || part.cells.is_none() || self.spread.len() < COLUMN_EVIDENCE {
            return None;
        }
        let is_crowded = |sample: &&SampledRow| {
            let scores = (0..part.score_count).map(|slot| sample.rows.class_score(sample.row, slot));
            scores.sum::<f32>() > 0.35 * part.score_count as f32
        };
        (2 * self.spread.iter().filter(is_crowded).count() > self.spread.len())
            .then(|| Misfit::unusual("most classes score in most rows, as the offsets of points would", SET_COLUMNS))
    }

    fn sure(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates.iter().filter(|found| found.score >= SURE)
    }

    fn duplicates(&self) -> Option<Misfit> {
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

    fn outside(&self, [left, top, right, bottom]: [f32; 4]) -> Option<Misfit> {
        let is_outside = |[x, y]: [f32; 2]| x < left - 1.0 || x > right + 1.0 || y < top - 1.0 || y > bottom + 1.0;
        self.sure().any(|found| is_outside(centre(found.corners))).then(|| {
            Misfit::unusual(
                "a box with a high score lies outside the picture",
                "Check `resize`, and whether y comes before x in `columns` in the model's `output` table",
            )
        })
    }

    /// A model that counts its classes from 1 seldom finds the last of them, but names it in rows that score little.
    fn unlabelled(&self, labels: &Labels) -> Option<Misfit> {
        if self.layout.classes.is_some() || labels.count() == 0 {
            return None;
        }
        let is_scored = |sample: &&SampledRow| sample.rows.score(sample.row, 0) > 0.0;
        let mut of_any_row = self.all().filter(is_scored).filter_map(|sample| sample.rows.class(sample.row, 0));
        let found = self.sure().map(|found| found.class).find(|class| !labels.has(*class));
        let class = found.or_else(|| of_any_row.find(|class| *class >= labels.count()))?;
        Some(Misfit::unusual(
            format!("it finds class {class}, which the {} labels do not name", labels.count()),
            "Set `labels` to the model's own, or `class_offset` in its `output` table",
        ))
    }
}
