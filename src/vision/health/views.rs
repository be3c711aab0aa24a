//! Learns what a camera's view looks like, and finds it again in a picture.
//!
//! One view has several looks: by day, under infrared, with the lights on, with a lorry parked in it. A look is
//! learnt from a picture that shows the view in place, but fits none of the known looks well.

use super::edges::{BLOCK_COLUMNS, BLOCKS, Comparison, Edges, Shift};
use crate::vision::thumbnail::Thumbnail;

/// Fine edges have 80 × 48 points in a whole frame, and coarse ones half as many each way.
const FINE_SCALE: usize = 2;
const COARSE_SCALE: usize = 4;
/// A view is in place up to this many fine points from where it was, which is a sixteenth of the frame.
const MAX_SHAKE: Shift = [5, 3];
/// A look is learnt only well inside that, so that a slow turn is never taken over step by step.
const MAX_SHIFT_TO_LEARN: Shift = [3, 1];
/// A view that has moved is looked for up to this many coarse points away.
const MAX_SEARCH: Shift = [20, 8];
/// Unrelated scenes stay below this correlation.
const MIN_CORRELATION: f32 = 0.18;
/// A view that is found only elsewhere has moved if it has this correlation there, even with few blocks to show for it.
const MIN_CORRELATION_ELSEWHERE: f32 = 0.28;
/// Below this correlation, a look fits only faintly.
const PARTIAL_CORRELATION: f32 = 0.4;
/// From this correlation on, a look fits well.
const GOOD_CORRELATION: f32 = 0.6;
/// From this one on, no other shift needs to be tried.
const CERTAIN_CORRELATION: f32 = 0.9;
const MIN_BLOCK_CORRELATION: f32 = 0.5;
/// A line of text or one object can fill this many blocks. It takes more to make a view.
const MAX_BLOCKS_OF_ONE_THING: usize = 4;
const MIN_BLOCKS_IN_LOOK: usize = 10;
/// A car on a plain floor is no view, or the camera would seem to turn when it drives off. So a look must span this
/// many columns of blocks.
const MIN_COLUMNS_IN_LOOK: usize = 7;
/// What is the same in two pictures that are this many seconds apart stands still.
const STANDING_SECONDS: f64 = 2.0;
const MIN_STEADY_CORRELATION: f32 = 0.4;
/// Edges that still agree this many fine points along are long lines.
const ALONG_LINES: [Shift; 2] = [[8, 0], [0, 6]];
const MIN_BLURRED_STEP_RATIO: f32 = 1.6;
const MAX_LOOKS: usize = 6;
/// A look that has been in use for this long is given up only after those that have been in use for less.
const ESTABLISHED_SECONDS: f64 = 600.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recognition {
    InPlace {
        fit: Fit,
    },
    /// The view is in the picture, but somewhere else.
    Shifted,
    NotFound,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    Faint,
    Partial,
    Good,
}

/// A picture's edges at both scales.
#[derive(Clone)]
pub struct Outlines {
    pub fine: Edges,
    coarse: Edges,
}

struct Look {
    /// These are only of the blocks that stood still.
    outlines: Outlines,
    seconds_in_use: f64,
}

struct Match {
    recognition: Recognition,
    correlation: f32,
    shift: Shift,
}

#[derive(Default)]
pub struct Views {
    /// The one that was last in use comes first.
    looks: Vec<Look>,
    /// Where the first look was last found.
    shift: Shift,
    recognised_at: f64,
    /// An earlier picture and its time, to tell what stands still.
    earlier: Option<(Edges, f64)>,
    /// If the picture stood still in the last comparison, this is the time of the earlier one.
    steady_from: Option<f64>,
}

impl Match {
    /// A look that is plainly in place comes before one that has shifted, which may be of a lorry that is leaving.
    fn rank(&self) -> (bool, f32) {
        (matches!(self.recognition, Recognition::InPlace { fit: Fit::Partial | Fit::Good }), self.correlation)
    }
}

impl Outlines {
    pub fn fine_edges(picture: &Thumbnail) -> Edges {
        Edges::of(picture, FINE_SCALE)
    }

    /// Returns whether steps grow with the distance over which they are taken, as they do only on soft slopes.
    pub fn is_blurred(&self) -> bool {
        self.coarse.sharpness() > MIN_BLURRED_STEP_RATIO * self.fine.sharpness()
    }

    pub fn new(picture: &Thumbnail, fine: Edges) -> Self {
        Self { fine, coarse: Edges::of(picture, COARSE_SCALE) }
    }
}

impl Views {
    pub fn is_empty(&self) -> bool {
        self.looks.is_empty()
    }

    /// Returns whether the picture has stood still after that time, which a crowd or a passing train does not.
    pub fn is_steady_after(&self, time: f64) -> bool {
        self.steady_from.is_some_and(|from| from > time)
    }

    /// Returns the correlation with the look that was last in use, at its last place. This needs no search.
    pub fn quick_correlation(&self, fine: &Edges) -> f32 {
        self.looks.first().map_or(0.0, |look| look.outlines.fine.correlation(fine, self.shift))
    }

    /// In a featureless picture, what a camera writes over it must not be taken for the view.
    pub fn recognise(&mut self, picture: &Outlines, is_featureless: bool, now: f64) -> Recognition {
        let mut best: Option<(usize, Match)> = None;
        for (index, look) in self.looks.iter().enumerate() {
            let found = find(&look.outlines, picture, is_featureless);
            let fits_well = found.recognition == Recognition::InPlace { fit: Fit::Good };
            let is_better = best.as_ref().is_none_or(|(_, best)| found.rank() > best.rank());
            if found.recognition != Recognition::NotFound && is_better {
                best = Some((index, found));
            }
            if fits_well {
                break;
            }
        }
        let elapsed = now - std::mem::replace(&mut self.recognised_at, now);
        let Some((index, found)) = best else { return Recognition::NotFound };
        if found.recognition != Recognition::Shifted {
            self.looks[..=index].rotate_right(1);
            self.looks[0].seconds_in_use = (self.looks[0].seconds_in_use + elapsed).min(ESTABLISHED_SECONDS);
            self.shift = found.shift;
        }
        found.recognition
    }

    /// Call this for every picture that is judged. Every few seconds, it returns which blocks have stood still.
    pub fn find_standing_blocks(&mut self, picture: &Outlines, now: f64) -> Option<[bool; BLOCKS]> {
        if self.earlier.as_ref().is_some_and(|(_, time)| now - time < STANDING_SECONDS) {
            return None;
        }
        let (earlier, time) = self.earlier.replace((picture.fine.clone(), now))?;
        let comparison = compare_in_place(&picture.fine, &earlier);
        let standing = comparison.agreeing(MIN_BLOCK_CORRELATION);
        let agrees = comparison.correlation >= MIN_STEADY_CORRELATION || count(standing) >= MIN_BLOCKS_IN_LOOK;
        let is_steady = agrees && !agrees_only_in_lines(&picture.fine, &earlier, &comparison);
        self.steady_from = is_steady.then_some(time);
        Some(standing)
    }

    /// Adds the picture as a look of the view that has just been recognised in place, if enough of it stands still.
    pub fn learn_look(&mut self, picture: &Outlines, standing: [bool; BLOCKS]) {
        if is_within(self.shift, MAX_SHIFT_TO_LEARN) {
            self.learn(picture, standing, self.shift);
        }
    }

    /// Adds the picture as a view that has nothing to do with the others, if enough of it stands still.
    pub fn learn_view(&mut self, picture: &Outlines, standing: [bool; BLOCKS]) {
        self.learn(picture, standing, [0, 0]);
    }

    fn learn(&mut self, picture: &Outlines, standing: [bool; BLOCKS], shift: Shift) {
        let columns = || (0..BLOCKS).filter(|block| standing[*block]).map(|block| block % BLOCK_COLUMNS);
        let span = columns().max().zip(columns().min()).map_or(0, |(last, first)| last - first + 1);
        if count(standing) < MIN_BLOCKS_IN_LOOK || span < MIN_COLUMNS_IN_LOOK {
            return;
        }
        if self.looks.len() == MAX_LOOKS {
            // Of those that have been in use equally long, this takes the one that was last used longest ago.
            let looks = self.looks.iter().enumerate().rev();
            let least_used = looks.min_by(|(_, a), (_, b)| a.seconds_in_use.total_cmp(&b.seconds_in_use));
            self.looks.remove(least_used.map_or(0, |(index, _)| index));
        }
        let fine = picture.fine.extract(shift, standing);
        let coarse = picture.coarse.extract(shift.map(|points| points / 2), standing);
        self.looks.insert(0, Look { outlines: Outlines { fine, coarse }, seconds_in_use: 0.0 });
        self.shift = shift;
    }
}

fn find(look: &Outlines, picture: &Outlines, is_featureless: bool) -> Match {
    let near = compare_in_place(&look.fine, &picture.fine);
    if near.correlation < CERTAIN_CORRELATION {
        let far = compare_elsewhere(look, picture);
        if has_shifted(&near, &far) {
            return Match { recognition: Recognition::Shifted, correlation: far.correlation, shift: far.shift };
        }
    }
    let is_spread = |min_correlation: f32| count(near.agreeing(min_correlation)) > MAX_BLOCKS_OF_ONE_THING;
    let agrees = near.correlation >= MIN_CORRELATION || is_spread(MIN_BLOCK_CORRELATION);
    let recognition = if !agrees || is_featureless && !is_spread(MIN_CORRELATION) {
        Recognition::NotFound
    } else if near.correlation >= GOOD_CORRELATION {
        Recognition::InPlace { fit: Fit::Good }
    } else if agrees_only_in_lines(&look.fine, &picture.fine, &near) {
        Recognition::NotFound
    } else {
        Recognition::InPlace { fit: if near.correlation >= PARTIAL_CORRELATION { Fit::Partial } else { Fit::Faint } }
    };
    Match { recognition, correlation: near.correlation, shift: near.shift }
}

/// A horizon or a wall's foot stays in place however far the camera turns along it. That says nothing, unless the view
/// itself has little else.
fn agrees_only_in_lines(look: &Edges, picture: &Edges, near: &Comparison) -> bool {
    ALONG_LINES.into_iter().any(|[right, down]| {
        let along = |other: &Edges, [x, y]: Shift| {
            (look.correlation(other, [x + right, y + down]) + look.correlation(other, [x - right, y - down])) / 2.0
        };
        let expected_share = 1.0 - along(look, [0, 0]);
        let share = 1.0 - along(picture, near.shift) / near.correlation;
        expected_share > 0.4 && share < 0.5 * expected_share
    })
}

fn compare_in_place(look: &Edges, picture: &Edges) -> Comparison {
    let is_certain = look.correlation(picture, [0, 0]) >= CERTAIN_CORRELATION;
    let shift = if is_certain { [0, 0] } else { look.best_shift(picture, shifts_around([0, 0], MAX_SHAKE)) };
    look.compare(picture, shift)
}

fn compare_elsewhere(look: &Outlines, picture: &Outlines) -> Comparison {
    let to_fine = |coarse: Shift| coarse.map(|points| 2 * points);
    let coarse_shifts = shifts_around([0, 0], MAX_SEARCH).filter(|shift| !is_within(to_fine(*shift), MAX_SHAKE));
    let roughly = to_fine(look.coarse.best_shift(&picture.coarse, coarse_shifts));
    let fine_shifts = shifts_around(roughly, [1, 1]).filter(|shift| !is_within(*shift, MAX_SHAKE));
    look.fine.compare(&picture.fine, look.fine.best_shift(&picture.fine, fine_shifts))
}

/// A line along the turn, or a pattern that repeats, agrees at both shifts and says nothing. Blocks that agree only in
/// place show that it is not the camera that has moved, but something large in front of it.
fn has_shifted(near: &Comparison, far: &Comparison) -> bool {
    let mut only_near = 0;
    let mut only_far = 0;
    for (near, far) in near.blocks.iter().zip(&far.blocks) {
        if let (Some(near), Some(far)) = (near, far) {
            let is_clearly_better = |one: f32, other: f32| one >= MIN_BLOCK_CORRELATION && other < 0.7 * one;
            only_near += usize::from(is_clearly_better(*near, *far));
            only_far += usize::from(is_clearly_better(*far, *near));
        }
    }
    let has_blocks_for_it = far.correlation >= MIN_CORRELATION && only_far > MAX_BLOCKS_OF_ONE_THING;
    let is_only_match = far.correlation >= MIN_CORRELATION_ELSEWHERE && near.correlation < MIN_CORRELATION;
    far.correlation > near.correlation && (has_blocks_for_it || is_only_match) && only_far >= 3 * only_near
}

fn shifts_around([x, y]: Shift, [max_x, max_y]: Shift) -> impl Iterator<Item = Shift> {
    (y - max_y..=y + max_y).flat_map(move |y| (x - max_x..=x + max_x).map(move |x| [x, y]))
}

fn is_within([x, y]: Shift, [max_x, max_y]: Shift) -> bool {
    x.abs() <= max_x && y.abs() <= max_y
}

fn count(blocks: [bool; BLOCKS]) -> usize {
    blocks.into_iter().filter(|is_set| *is_set).count()
}
