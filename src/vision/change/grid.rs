//! Sets and rectangles of a thumbnail's samples.

use std::ops::Range;

use crate::vision::Thumbnail;

pub const WIDTH: usize = Thumbnail::WIDTH;
pub const HEIGHT: usize = Thumbnail::HEIGHT;
const WORD_BITS: usize = u32::BITS as usize;

/// Has one bit for each sample. A sample's index counts row by row, from the top left.
#[derive(Clone, PartialEq)]
pub struct SampleSet([u32; Thumbnail::SAMPLES / WORD_BITS]);

impl Default for SampleSet {
    fn default() -> Self {
        Self([0; _])
    }
}

impl SampleSet {
    pub fn words_mut(&mut self) -> &mut [u32] {
        &mut self.0
    }

    pub fn contains(&self, index: usize) -> bool {
        self.0[index / WORD_BITS] >> (index % WORD_BITS) & 1 == 1
    }

    pub fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(own, other)| own & other != 0)
    }

    /// Returns the first index of each group of four samples of which one is in both sets.
    pub fn shared_fours<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = usize> + 'a {
        let words = self.0.iter().zip(&other.0).map(|(own, other)| own & other).enumerate();
        words.filter(|(_, word)| *word != 0).flat_map(|(index, word)| {
            (0..WORD_BITS).step_by(4).filter(move |bit| word >> bit & 15 != 0).map(move |bit| index * WORD_BITS + bit)
        })
    }
}

impl Extend<usize> for SampleSet {
    fn extend<T: IntoIterator<Item = usize>>(&mut self, indices: T) {
        for index in indices {
            self.0[index / WORD_BITS] |= 1 << (index % WORD_BITS);
        }
    }
}

#[derive(Clone)]
pub struct Rectangle {
    pub columns: Range<usize>,
    pub rows: Range<usize>,
}

impl Rectangle {
    /// Adds that many samples on each side, as far as the thumbnail reaches.
    pub fn grown(&self, margin: usize) -> Self {
        let grown = |range: &Range<usize>, end: usize| range.start.saturating_sub(margin)..end.min(range.end + margin);
        Self { columns: grown(&self.columns, WIDTH), rows: grown(&self.rows, HEIGHT) }
    }

    /// Returns the indices of each row's samples.
    pub fn row_ranges(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let columns = self.columns.clone();
        self.rows.clone().map(move |y| y * WIDTH + columns.start..y * WIDTH + columns.end)
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> + use<> {
        self.row_ranges().flatten()
    }
}
