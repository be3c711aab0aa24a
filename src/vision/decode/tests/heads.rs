//! Made-up raw heads, in each of the shapes that exporters give them.

use std::ops::Range;

use fastrand::Rng;

use super::{INPUT, tensor};
use crate::vision::{InputLayout, Tensor};

pub const WIDE: InputLayout = InputLayout { width: 288, height: 160, ..INPUT };

/// A number of columns, and the range of their values in rows that find nothing.
pub type Noise = (usize, Range<f32>);
pub const LOW: Range<f32> = 0.0..0.02;
pub const HIGH: Range<f32> = 0.98..1.0;
pub const LOW_LOGITS: Range<f32> = -9.0..-4.0;
pub const OFFSETS: Range<f32> = -1.0..1.0;

/// The grid of one stride, with the boxes of a cell in rows that follow each other.
pub struct Level {
    pub size: [usize; 2],
    pub rows: Vec<Vec<f32>>,
}

pub struct Heads(pub Vec<Level>);

impl Heads {
    /// Each level is a stride and the number of boxes in a cell.
    pub fn of_nothing(levels: &[(usize, usize)], noise: &[Noise]) -> Self {
        let mut random = Rng::with_seed(1);
        let ranges: Vec<_> = noise.iter().flat_map(|(count, range)| vec![range; *count]).collect();
        let mut row = |_| ranges.iter().map(|range| range.start + random.f32() * (range.end - range.start)).collect();
        let level = |(stride, boxes): &(usize, usize)| {
            let size = [WIDE.width.div_ceil(*stride), WIDE.height.div_ceil(*stride)];
            Level { size, rows: (0..size[0] * size[1] * boxes).map(&mut row).collect() }
        };
        Self(levels.iter().map(level).collect())
    }

    /// Sets the last box of that cell.
    pub fn with_at(mut self, level: usize, [column, line]: [usize; 2], values: &[&[f32]]) -> Self {
        let level = &mut self.0[level];
        let row = (line * level.size[0] + column + 1) * level.boxes() - 1;
        assert_eq!(level.rows[row].len(), values.concat().len());
        level.rows[row] = values.concat();
        self
    }

    /// At the stride 16, the corner of this cell is at (80, 48).
    pub fn with(self, values: &[&[f32]]) -> Self {
        let level = 1.min(self.0.len() - 1);
        self.with_at(level, [5, 3], values)
    }

    /// The rows of all strides in one output.
    pub fn joined(&self, columns: Range<usize>) -> Tensor {
        let rows = self.0.iter().flat_map(|level| &level.rows);
        let values: Vec<f32> = rows.flat_map(|row| row[columns.clone()].to_vec()).collect();
        tensor("out", &[1, values.len() / columns.len(), columns.len()], &values)
    }

    /// For each range of columns, an output for each stride.
    pub fn each(&self, ranges: &[Range<usize>], output: fn(&Level, Range<usize>) -> Tensor) -> Vec<Tensor> {
        ranges.iter().flat_map(|columns| self.0.iter().map(move |level| output(level, columns.clone()))).collect()
    }

    pub fn whole(&self, output: fn(&Level, Range<usize>) -> Tensor) -> Vec<Tensor> {
        self.0.iter().map(|level| output(level, 0..level.rows[0].len())).collect()
    }
}

impl Level {
    pub fn boxes(&self) -> usize {
        self.rows.len() / (self.size[0] * self.size[1])
    }

    fn of_anchor(&self, anchor: usize) -> impl Iterator<Item = &Vec<f32>> {
        self.rows.iter().skip(anchor).step_by(self.boxes())
    }

    pub fn table(&self, columns: Range<usize>) -> Tensor {
        let values: Vec<f32> = self.rows.iter().flat_map(|row| row[columns.clone()].to_vec()).collect();
        tensor("out", &[1, self.rows.len(), columns.len()], &values)
    }

    pub fn channels_first(&self, columns: Range<usize>) -> Tensor {
        let channels = (0..self.boxes()).flat_map(|anchor| columns.clone().map(move |column| (anchor, column)));
        let values: Vec<f32> =
            channels.flat_map(|(anchor, column)| self.of_anchor(anchor).map(move |row| row[column])).collect();
        tensor("out", &[1, self.boxes() * columns.len(), self.size[1], self.size[0]], &values)
    }

    pub fn anchors_apart(&self, columns: Range<usize>) -> Tensor {
        let rows = (0..self.boxes()).flat_map(|anchor| self.of_anchor(anchor));
        let values: Vec<f32> = rows.flat_map(|row| row[columns.clone()].to_vec()).collect();
        tensor("out", &[1, self.boxes(), self.size[1], self.size[0], columns.len()], &values)
    }
}
