//! Whether a result's values can be what a layout takes them for.
//!
//! `assess` puts a sample of the rows through every rule, to tell a right layout from a wrong one. Every result goes
//! through `checked_candidates`, which has only the rules that a single value can break.

mod box_rules;
mod score_rules;

use super::assessment::{Assessment, Misfit};
use super::candidates::{self, Candidate, Rows};
use super::layout::{Column, Layout};
use crate::vision::{Labels, Tensor};

/// About this many rows of a result are looked at, and those that score `CONFIDENT`.
const SAMPLED_ROWS: usize = 1000;
const CONFIDENT: f32 = 0.25;
const SURE: f32 = 0.5;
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
        Evidence::unbounded_values,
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

    fn sure(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates.iter().filter(|found| found.score >= SURE)
    }
}
