//! How much detail a picture has, apart from noise and from the text that cameras write into it.

use std::ops::RangeInclusive;

use super::thumbnail::Thumbnail;

/// A cell is the mean of this many evenly spaced samples each way, which takes most of a sensor's noise out.
const CELL_SIDE: usize = 4;
const COLUMNS: usize = 16;
const ROWS: usize = 12;
/// Cameras write their clock and their name into the top and the bottom sixth. With their neighbours, that is this
/// many rows each, which are not judged.
const TEXT_ROWS: usize = 3;
/// A cell has detail if it differs from its neighbours' mean by this many levels, or by more in a noisy picture.
const MIN_CONTRAST: f32 = 4.0;
const MAX_CONTRAST: f32 = 16.0;
/// Noise alone seldom gives a cell more contrast than this share of the usual step between two samples.
const CONTRAST_PER_NOISE: f32 = 0.8;
/// Of the 84 cells that are judged, noise and a soft glow give up to this many detail. Most real scenes have over 40.
const MAX_CELLS_IF_FEATURELESS: usize = 10;
pub const MIN_CELLS_IF_DETAILED: usize = 17;
/// A camera's exposure can halve or double a plain backdrop's brightness. A cover must take it this many times
/// nearer to black or to white.
const MIN_BRIGHTNESS_FACTOR: f32 = 3.0;
/// A featureless picture of this brightness can be an empty floor. A darker or a brighter one shows nothing.
pub const FLOOR_BRIGHTNESS: RangeInclusive<f32> = 40.0..=215.0;

pub struct Detail {
    /// The cells that are judged. A smooth slope of light, as through a hand, gives none of them detail.
    pub cells: Vec<Cell>,
    /// The usual step between two samples, in levels.
    pub noise: f32,
}

pub struct Cell {
    pub brightness: f32,
    pub has_detail: bool,
    /// The cell and its four neighbours lie within these left, top, right and bottom, in fractions of the frame.
    pub reach: [f32; 4],
}

impl Detail {
    pub fn of(picture: &Thumbnail) -> Self {
        let mut means = [[0.0; COLUMNS]; ROWS];
        let mut steps = Vec::new();
        for (y, row) in picture.rows().step_by(Thumbnail::HEIGHT / (ROWS * CELL_SIDE)).enumerate() {
            let row: [u8; COLUMNS * CELL_SIDE] =
                std::array::from_fn(|x| row[x * Thumbnail::WIDTH / (COLUMNS * CELL_SIDE)]);
            for (x, sample) in row.iter().enumerate() {
                means[y / CELL_SIDE][x / CELL_SIDE] += f32::from(*sample) / (CELL_SIDE * CELL_SIDE) as f32;
            }
            steps.extend(row.chunks(2).map(|pair| f32::from(pair[0].abs_diff(pair[1]))));
        }
        let noise = median(steps);
        let min_contrast = (CONTRAST_PER_NOISE * noise).clamp(MIN_CONTRAST, MAX_CONTRAST);
        let across = |column: usize| column as f32 / COLUMNS as f32;
        let down = |row: usize| row as f32 / ROWS as f32;
        let mut cells = Vec::new();
        for y in TEXT_ROWS..ROWS - TEXT_ROWS {
            for x in 1..COLUMNS - 1 {
                let neighbours = (means[y - 1][x] + means[y + 1][x] + means[y][x - 1] + means[y][x + 1]) / 4.0;
                cells.push(Cell {
                    brightness: means[y][x],
                    has_detail: (means[y][x] - neighbours).abs() > min_contrast,
                    reach: [across(x - 1), down(y - 1), across(x + 2), down(y + 2)],
                });
            }
        }
        Self { cells, noise }
    }

    /// Returns the number of cells that have detail.
    pub fn count(&self) -> usize {
        self.cells.iter().filter(|cell| cell.has_detail).count()
    }

    pub fn is_featureless(&self) -> bool {
        self.count() <= MAX_CELLS_IF_FEATURELESS
    }

    /// Returns the median of the cells, of which there must be at least one.
    pub fn brightness(&self) -> f32 {
        median(self.cells.iter().map(|cell| cell.brightness).collect())
    }
}

/// Returns whether the brightness has changed by more than a camera's exposure would make it.
pub fn is_beyond_exposure(before: f32, now: f32) -> bool {
    // The constant keeps a picture that was nearly black or white already from counting.
    let is_much_less = |now: f32, before: f32| MIN_BRIGHTNESS_FACTOR * (now + MIN_CONTRAST) < before;
    is_much_less(now, before) || is_much_less(255.0 - now, 255.0 - before)
}

/// There must be at least one value.
pub fn median(mut values: Vec<f32>) -> f32 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f32::total_cmp).1
}
