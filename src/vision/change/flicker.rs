//! Tells the small spots that change without anything moving there: a camera's clock, or a blinking lamp.
//!
//! A step is the difference between two frames in a row. Something that moves takes step after step the same way,
//! and comes to new places. A clock stays where it is, and each of its steps partly takes back the one before. Only
//! single steps are excused, and no place is ever masked, so an object that crosses a clock is noticed there too.

use super::grid::{HEIGHT, Rectangle, SampleSet, WIDTH};

/// Steps are followed in square cells of this many samples a side, which is what `SampleSet::shared_fours` gives.
const CELL_SIDE: usize = 4;
const COLUMNS: usize = WIDTH / CELL_SIDE;
const ROWS: usize = HEIGHT / CELL_SIDE;
/// The middle of a camera's clock lies within this many rows of samples from the top or the bottom.
const TEXT_ROWS: usize = HEIGHT / 4;
/// Blurred text has edges between neighbouring samples of at least this many levels, and its steps are no more than
/// this many times as high as its edges.
const MIN_EDGE_IN_TEXT: u8 = 10;
const MAX_HEIGHT_PER_EDGE_IN_TEXT: u8 = 3;

/// In samples. A larger spot is never excused.
const MAX_SPOT_SIZE: [usize; 2] = [16 * CELL_SIDE, 8 * CELL_SIDE];
/// Nothing is excused in a frame in which more of the watched cells have stepped than one in this many.
const MIN_CELLS_PER_STEPPED_CELL: usize = 10;
/// A step is isolated if its surroundings were still for this many seconds. A clock's colon blinks every half second.
const MIN_SECONDS_STILL: f64 = 0.35;
/// A cell that has been still for this many seconds is forgotten.
const SECONDS_TO_FORGET: f64 = 2.5;
/// A cell is known to flicker after this many steps, over this many seconds.
const MIN_STEPS_TO_KNOW: u32 = 3;
const MIN_SECONDS_TO_KNOW: f64 = 0.9;
/// A clock that never stands still has a last digit, which steps in at least this share of the frames. The cells
/// under something that moves to and fro rest in between.
const MIN_SHARE_OF_FRAMES_IN_RUNNING_CLOCK: f64 = 0.85;
/// The correlation between one step and the next is about -0.5 for digits, -1 for a lamp, and near 1 for slow motion.
const MAX_CORRELATION_OF_FLICKER: f32 = -0.2;
const MAX_CORRELATION_OF_TICK: f32 = 0.3;
/// Each step leaves this share of its weight to those before it.
const WEIGHT_OF_EARLIER_STEPS: f32 = 0.8;
/// A step that is this many times as high as any before it has another cause.
const MAX_HEIGHT_FACTOR: u16 = 2;

/// The steps that one cell has taken since it was last forgotten.
#[derive(Clone, Copy, Default)]
struct History {
    all: Series,
    /// The latest steps, between which the cell was never still.
    unbroken: Series,
    last_at: f64,
    last_step: [i16; CELL_SIDE * CELL_SIDE],
    max_height: u16,
    /// Between each step and the one before it.
    correlation: WeightedMean,
}

impl History {
    fn of_one_step(step: &Step) -> Self {
        let series = Series { steps: 1, first_at: step.at, first_frame: step.frame };
        Self { all: series, unbroken: series, last_at: step.at, ..Self::default() }
    }

    fn was_still_before(&self, step: &Step) -> bool {
        self.last_at < step.before_at && step.at - self.last_at >= MIN_SECONDS_STILL
    }
}

#[derive(Clone, Copy, Default)]
struct Series {
    steps: u32,
    first_at: f64,
    first_frame: u64,
}

impl Series {
    fn is_known(self, now: f64) -> bool {
        self.steps >= MIN_STEPS_TO_KNOW && now - self.first_at >= MIN_SECONDS_TO_KNOW
    }

    fn is_in_nearly_every_frame(self, frame: u64) -> bool {
        f64::from(self.steps) >= MIN_SHARE_OF_FRAMES_IN_RUNNING_CLOCK * (frame - self.first_frame) as f64
    }
}

#[derive(Clone, Copy, Default)]
struct WeightedMean {
    sum: f32,
    weight: f32,
}

/// Two blurred thumbnails in a row, with their times in seconds.
pub struct Step<'a> {
    pub before: &'a [u8],
    pub before_at: f64,
    pub now: &'a [u8],
    pub at: f64,
    /// This counts the steps.
    pub frame: u64,
}

pub struct FlickerWatch {
    watched: SampleSet,
    max_stepped_cells: usize,
    cells: Vec<History>,
}

impl FlickerWatch {
    pub fn new(watched: SampleSet) -> Self {
        let max_stepped_cells = cells_in(&watched, &watched).len() / MIN_CELLS_PER_STEPPED_CELL;
        Self { watched, max_stepped_cells, cells: vec![History::default(); COLUMNS * ROWS] }
    }

    /// Takes a step, and the samples that it has changed. Returns the places in which that is only flicker.
    pub fn update(&mut self, step: &Step, changed: &SampleSet) -> Vec<Rectangle> {
        let stepped = cells_in(changed, &self.watched);
        if stepped.len() > self.max_stepped_cells {
            for cell in stepped {
                self.cells[cell] = History::of_one_step(step);
            }
            return Vec::new();
        }
        let spots = spots_of(&stepped);
        let flickering = spots.iter().filter(|spot| self.is_flicker(spot, step)).map(|spot| bounds_of(spot)).collect();
        for cell in stepped {
            self.cells[cell] = self.after_step(cell, step);
        }
        flickering
    }

    fn history(&self, cell: usize, now: f64) -> Option<&History> {
        let history = &self.cells[cell];
        (history.all.steps > 0 && now - history.last_at <= SECONDS_TO_FORGET).then_some(history)
    }

    fn after_step(&self, cell: usize, step: &Step) -> History {
        let earlier = self.history(cell, step.at);
        let mut history = earlier.copied().unwrap_or(History::of_one_step(step));
        let mut products = 0.0;
        let mut squares = 0.0;
        for (index, last) in bounds_of(&[cell]).indices().zip(&mut history.last_step) {
            let change = i16::from(step.now[index]) - i16::from(step.before[index]);
            history.max_height = history.max_height.max(change.unsigned_abs());
            products += f32::from(change) * f32::from(*last);
            squares += (f32::from(change).powi(2) + f32::from(*last).powi(2)) / 2.0;
            *last = change;
        }
        let Some(earlier) = earlier else { return history };

        history.all.steps = history.all.steps.saturating_add(1);
        if earlier.was_still_before(step) {
            history.unbroken = Series { steps: 0, first_at: step.at, first_frame: step.frame };
        }
        history.unbroken.steps = history.unbroken.steps.saturating_add(1);
        history.last_at = step.at;
        history.correlation = WeightedMean {
            sum: WEIGHT_OF_EARLIER_STEPS * earlier.correlation.sum + products / squares.max(1.0),
            weight: WEIGHT_OF_EARLIER_STEPS * earlier.correlation.weight + 1.0,
        };
        history
    }

    /// Returns how like its earlier steps the spot's steps have been of late, this one included, from -1 to 1.
    fn correlation(&self, spot: &[usize], step: &Step) -> f32 {
        let mut total = WeightedMean::default();
        for cell in spot {
            let WeightedMean { sum, weight } = self.after_step(*cell, step).correlation;
            total.sum += sum;
            total.weight += weight;
        }
        total.sum / total.weight.max(1.0)
    }

    fn is_flicker(&self, spot: &[usize], step: &Step) -> bool {
        let bounds = bounds_of(spot);
        if bounds.columns.len() > MAX_SPOT_SIZE[0] || bounds.rows.len() > MAX_SPOT_SIZE[1] {
            return false;
        }
        let histories_around = |cell: &usize| around(*cell).filter_map(|near| self.history(near, step.at));
        let is_isolated = spot.iter().flat_map(histories_around).all(|near| near.was_still_before(step));
        let is_in_text_rows = !(TEXT_ROWS..=HEIGHT - TEXT_ROWS).contains(&bounds.rows.start.midpoint(bounds.rows.end));
        if !is_isolated && !is_in_text_rows {
            return false;
        }
        let correlation = self.correlation(spot, step);
        let height = bounds.indices().map(|index| step.now[index].abs_diff(step.before[index])).max().unwrap_or(0);

        // A clock's tick is excused the first time too, since most of its digits change too seldom to become known.
        let min_edge = MIN_EDGE_IN_TEXT.max(height / MAX_HEIGHT_PER_EDGE_IN_TEXT);
        let has_text = || [step.before, step.now].iter().all(|picture| highest_edge(&bounds, picture) >= min_edge);
        if is_isolated && is_in_text_rows && correlation < MAX_CORRELATION_OF_TICK && has_text() {
            return true;
        }

        // A place that is known for a step each second is not known for steps in every frame.
        let is_known = |cell: &usize| {
            let was_still = self.history(*cell, step.at).is_none_or(|own| own.was_still_before(step));
            histories_around(cell).any(|near| if was_still { near.all } else { near.unbroken }.is_known(step.at))
        };
        let known_height = spot.iter().flat_map(histories_around).map(|near| near.max_height).max().unwrap_or(0);
        let is_running =
            |near: &History| near.unbroken.is_known(step.at) && near.unbroken.is_in_nearly_every_frame(step.frame);
        (is_isolated || spot.iter().flat_map(histories_around).any(is_running))
            && spot.iter().all(is_known)
            && correlation < MAX_CORRELATION_OF_FLICKER
            && u16::from(height) <= MAX_HEIGHT_FACTOR * known_height
    }
}

/// Returns the cells that have a sample which is in both sets.
fn cells_in(first: &SampleSet, second: &SampleSet) -> Vec<usize> {
    let mut is_listed = [false; COLUMNS * ROWS];
    let mut cells = Vec::new();
    for index in first.shared_fours(second) {
        let cell = index / WIDTH / CELL_SIDE * COLUMNS + index % WIDTH / CELL_SIDE;
        if !is_listed[cell] {
            is_listed[cell] = true;
            cells.push(cell);
        }
    }
    cells
}

/// Returns the cell and its neighbours.
fn around(cell: usize) -> impl Iterator<Item = usize> {
    let near = |at: usize, count: usize| at.saturating_sub(1)..count.min(at + 2);
    near(cell / COLUMNS, ROWS).flat_map(move |y| near(cell % COLUMNS, COLUMNS).map(move |x| y * COLUMNS + x))
}

/// Groups the cells that touch each other.
fn spots_of(cells: &[usize]) -> Vec<Vec<usize>> {
    let mut is_left = [false; COLUMNS * ROWS];
    for cell in cells {
        is_left[*cell] = true;
    }
    let mut spots = Vec::new();
    for first in cells {
        let mut spot = Vec::new();
        let mut candidates = vec![*first];
        while let Some(cell) = candidates.pop() {
            if is_left[cell] {
                is_left[cell] = false;
                spot.push(cell);
                candidates.extend(around(cell));
            }
        }
        if !spot.is_empty() {
            spots.push(spot);
        }
    }
    spots
}

/// Returns the samples of the smallest rectangle around the cells.
fn bounds_of(cells: &[usize]) -> Rectangle {
    let span = |position: fn(&usize) -> usize| {
        let first = cells.iter().map(position).min().unwrap_or(0);
        let last = cells.iter().map(position).max().unwrap_or(0);
        first * CELL_SIDE..(last + 1) * CELL_SIDE
    };
    Rectangle { columns: span(|cell| cell % COLUMNS), rows: span(|cell| cell / COLUMNS) }
}

/// Returns the greatest difference between a sample and the one to its right or below it.
fn highest_edge(bounds: &Rectangle, picture: &[u8]) -> u8 {
    let Rectangle { columns, rows } = bounds.grown(1);
    let with_neighbours = Rectangle { columns: columns.start..columns.end - 1, rows: rows.start..rows.end - 1 };
    let edge = |at: usize| picture[at].abs_diff(picture[at + 1]).max(picture[at].abs_diff(picture[at + WIDTH]));
    with_neighbours.indices().map(edge).max().unwrap_or(0)
}
