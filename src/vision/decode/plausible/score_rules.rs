//! The rules for the values that a layout takes for scores, classes and counts.

use super::{COLUMN_EVIDENCE, CONFIDENT, Evidence, SURE, SampledRow};
use crate::vision::Labels;
use crate::vision::decode::assessment::{Misfit, SET_ACTIVATION, SET_BACKGROUND, SET_COLUMNS};
use crate::vision::decode::description::{Activation, Background};
use crate::vision::decode::layout::ClassSource;
use crate::vision::decode::scores::{is_distribution, is_probability};

fn is_whole(value: f32) -> bool {
    (value - value.round()).abs() < 1e-4
}

impl Evidence<'_> {
    pub(super) fn scores(&self) -> Option<Misfit> {
        let mut odd = self.all().flat_map(SampledRow::raw_scores).filter(|score| !is_probability(*score));
        if self.layout.conventions.activation == Activation::None {
            let score = odd.next()?;
            return Some(Misfit::impossible(format!("a score is {score}, outside 0 to 1"), SET_ACTIVATION));
        }
        (self.spread.len() >= COLUMN_EVIDENCE && odd.next().is_none())
            .then(|| Misfit::impossible("what should be logits are already probabilities", SET_ACTIVATION))
    }

    pub(super) fn whole_numbers(&self) -> Option<Misfit> {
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

    /// Most candidates of any picture are nothing.
    pub(super) fn background(&self) -> Option<Misfit> {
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
    pub(super) fn objectness(&self) -> Option<Misfit> {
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

    pub(super) fn score_columns(&self) -> Option<Misfit> {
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
    pub(super) fn likely_classes(&self) -> Option<Misfit> {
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

    /// A model that counts its classes from 1 seldom finds the last of them, but names it in rows that score little.
    pub(super) fn unlabelled(&self, labels: &Labels) -> Option<Misfit> {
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
