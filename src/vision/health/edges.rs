//! Where a picture's edges lie and which way they run. That stays the same when the light changes, and when infrared
//! turns a dark surface bright, so it tells one view from another.

use std::ops::Range;

use crate::vision::detail::median;
use crate::vision::thumbnail::Thumbnail;

/// Cameras write their clock and their name into the top and the bottom sixth. That text does not move with the view.
const JUDGED_ROWS: Range<usize> = Thumbnail::HEIGHT / 6..Thumbnail::HEIGHT * 5 / 6;
pub const BLOCK_COLUMNS: usize = 8;
const BLOCK_ROWS: usize = 4;
pub const BLOCKS: usize = BLOCK_COLUMNS * BLOCK_ROWS;
/// A step of this many levels, or of this many times the picture's usual step, counts as half an edge. Much stronger
/// ones all count the same, so that a few lamps do not outweigh the scene.
const MIN_HALF_EDGE: f32 = 1.5;
const HALF_EDGE_PER_USUAL_STEP: f32 = 2.0;
/// The length of the vector of a full edge.
const FULL_EDGE: f32 = 100.0;
/// A block with less than this mean square of its vectors' lengths has no edge to compare.
const MIN_MEAN_SQUARE: f32 = 60.0;

/// How far to the right and down something has gone, in the points of one `Edges`.
pub type Shift = [i32; 2];

/// The picture is divided into blocks, which are compared one by one.
#[derive(Clone)]
pub struct Edges {
    width: usize,
    height: usize,
    /// Each point has a vector of two values, at twice its gradient's angle. Opposite gradients thus give the same.
    vectors: Vec<i16>,
    /// The sum of the squares in each block.
    energies: [f32; BLOCKS],
    /// The largest step in each block, in levels.
    steps: [f32; BLOCKS],
}

/// How well one picture's edges agree with another's, at one shift.
pub struct Comparison {
    pub shift: Shift,
    /// This is 1 for the same edges, and about 0 for unrelated ones.
    pub correlation: f32,
    /// The same for each block. A block that had no edges, or that the shift takes out of the picture, has `None`.
    pub blocks: [Option<f32>; BLOCKS],
}

impl Edges {
    /// Each point is the mean of `scale` samples each way, which must be 2 or 4.
    pub fn of(picture: &Thumbnail, scale: usize) -> Self {
        let width = Thumbnail::WIDTH / scale;
        let height = JUDGED_ROWS.len() / scale;
        let gradients = gradients(picture, scale);
        let steps: Vec<f32> = gradients.iter().map(|[x, y]| (x * x + y * y).sqrt()).collect();
        let half_edge = (HALF_EDGE_PER_USUAL_STEP * median(steps.clone())).max(MIN_HALF_EDGE);
        let mut doubled = Vec::with_capacity(2 * gradients.len());
        for [x, y] in gradients {
            let weight = FULL_EDGE / (x * x + y * y + half_edge * half_edge);
            doubled.extend([weight * (x * x - y * y), weight * 2.0 * x * y]);
        }
        let vectors = without_local_mean(&doubled, width, height);
        let mut edges = Self { width, height, vectors, energies: [0.0; BLOCKS], steps: [0.0; BLOCKS] };
        edges.energies = std::array::from_fn(|block| edges.block_product(&edges, block, [0, 0]));
        edges.steps = std::array::from_fn(|block| {
            let [columns, rows] = edges.block(block);
            rows.flat_map(|y| &steps[y * width..][columns.clone()]).copied().fold(0.0, f32::max)
        });
        edges
    }

    /// Returns the largest step of the third sharpest block. One bright spot does not make a picture sharp.
    pub fn sharpness(&self) -> f32 {
        let mut steps = self.steps;
        *steps.select_nth_unstable_by(BLOCKS - 3, f32::total_cmp).1
    }

    fn points_in_block(&self) -> f32 {
        (self.width * self.height / BLOCKS) as f32
    }

    /// Returns the block's columns and rows.
    fn block(&self, index: usize) -> [Range<usize>; 2] {
        let part = |index: usize, length: usize| index * length..(index + 1) * length;
        [part(index % BLOCK_COLUMNS, self.width / BLOCK_COLUMNS), part(index / BLOCK_COLUMNS, self.height / BLOCK_ROWS)]
    }

    /// Returns those of the columns and rows that are still in the picture after the shift.
    fn clip(&self, [columns, rows]: [Range<usize>; 2], [right, down]: Shift) -> [Range<usize>; 2] {
        let clip = |range: Range<usize>, shift: i32, length: usize| {
            range.start.max((-shift).max(0) as usize)..range.end.min((length as i32 - shift).max(0) as usize)
        };
        [clip(columns, right, self.width), clip(rows, down, self.height)]
    }

    /// Returns where the vectors of a part of one row are, after the shift.
    fn run(&self, columns: &Range<usize>, y: usize, [right, down]: Shift) -> Range<usize> {
        let start = (y as i32 + down) * self.width as i32 + columns.start as i32 + right;
        2 * start as usize..2 * (start as usize + columns.len())
    }

    /// Returns the sum of the products of this one's vectors in that area, and the other's in the shifted area.
    fn product(&self, other: &Self, area: [Range<usize>; 2], shift: Shift) -> f32 {
        let [columns, rows] = self.clip(area, shift);
        if columns.is_empty() {
            return 0.0;
        }
        let mut sum = 0;
        for y in rows {
            let own = &self.vectors[self.run(&columns, y, [0, 0])];
            let others = &other.vectors[self.run(&columns, y, shift)];
            sum += own.iter().zip(others).map(|(a, b)| i32::from(*a) * i32::from(*b)).sum::<i32>();
        }
        sum as f32
    }

    fn block_product(&self, other: &Self, block: usize, shift: Shift) -> f32 {
        self.product(other, self.block(block), shift)
    }

    /// Returns the correlation with the other picture, in the blocks where this one has not been erased.
    pub fn correlation(&self, other: &Self, shift: Shift) -> f32 {
        let kept = || self.energies.iter().zip(&other.energies).filter(|(own, _)| **own > 0.0);
        let own: f32 = kept().map(|(own, _)| own).sum();
        let others: f32 = kept().map(|(_, others)| others).sum();
        self.product(other, [0..self.width, 0..self.height], shift) / (own * others).sqrt().max(1.0)
    }

    /// Returns that one of the shifts at which the pictures agree best.
    pub fn best_shift(&self, other: &Self, shifts: impl Iterator<Item = Shift>) -> Shift {
        let products = shifts.map(|shift| (self.product(other, [0..self.width, 0..self.height], shift), shift));
        products.max_by(|a, b| a.0.total_cmp(&b.0)).map_or([0, 0], |(_, shift)| shift)
    }

    pub fn compare(&self, other: &Self, shift: Shift) -> Comparison {
        let min_energy = MIN_MEAN_SQUARE * self.points_in_block();
        let blocks = std::array::from_fn(|block| {
            let [columns, rows] = self.clip(self.block(block), shift);
            let is_in_picture = 2.0 * (columns.len() * rows.len()) as f32 >= self.points_in_block();
            if !is_in_picture || self.energies[block] < min_energy {
                return None;
            }
            let moved =
                |range: Range<usize>, by: i32| (range.start as i32 + by) as usize..(range.end as i32 + by) as usize;
            let others = other.product(other, [moved(columns, shift[0]), moved(rows, shift[1])], [0, 0]);
            Some(self.block_product(other, block, shift) / (self.energies[block] * others).sqrt().max(1.0))
        });
        Comparison { shift, correlation: self.correlation(other, shift), blocks }
    }

    /// Returns the edges as they were before that shift, and only in the blocks that are to be kept.
    pub fn extract(&self, shift: Shift, is_kept: [bool; BLOCKS]) -> Self {
        let mut extract = Self { vectors: vec![0; self.vectors.len()], ..*self };
        for block in (0..BLOCKS).filter(|block| is_kept[*block]) {
            let [columns, rows] = self.clip(self.block(block), shift);
            for y in rows.filter(|_| !columns.is_empty()) {
                extract.vectors[self.run(&columns, y, [0, 0])]
                    .copy_from_slice(&self.vectors[self.run(&columns, y, shift)]);
            }
        }
        extract.energies = std::array::from_fn(|block| extract.block_product(&extract, block, [0, 0]));
        extract
    }
}

impl Comparison {
    /// Returns for each block whether its correlation is at least that.
    pub fn agreeing(&self, min_correlation: f32) -> [bool; BLOCKS] {
        self.blocks.map(|block| block.is_some_and(|correlation| correlation >= min_correlation))
    }
}

/// Returns the steps to the right and down at each point of the judged rows, between its two neighbours.
fn gradients(picture: &Thumbnail, scale: usize) -> Vec<[f32; 2]> {
    let width = Thumbnail::WIDTH / scale;
    let height = JUDGED_ROWS.len() / scale;
    let mut sums = vec![0_u16; width * height];
    for (y, row) in picture.rows().skip(JUDGED_ROWS.start).take(JUDGED_ROWS.len()).enumerate() {
        for (sum, samples) in sums[y / scale * width..].iter_mut().zip(row.chunks_exact(scale)) {
            *sum += samples.iter().map(|sample| u16::from(*sample)).sum::<u16>();
        }
    }
    let mean = |x: usize, y: usize| f32::from(sums[y * width + x]) / (scale * scale) as f32;
    let mut gradients = Vec::with_capacity(sums.len());
    for y in 0..height {
        for x in 0..width {
            let right = mean((x + 1).min(width - 1), y) - mean(x.saturating_sub(1), y);
            let down = mean(x, (y + 1).min(height - 1)) - mean(x, y.saturating_sub(1));
            gradients.push([right, down]);
        }
    }
    gradients
}

/// Takes from each vector the mean of four around it. Otherwise any two scenes with many upright edges would agree, and
/// so would a slope of light with itself at any shift.
fn without_local_mean(vectors: &[f32], width: usize, height: usize) -> Vec<i16> {
    const DISTANCE: usize = 2;
    let mut differences = Vec::with_capacity(vectors.len());
    for y in 0..height {
        let above = y.saturating_sub(DISTANCE);
        let below = (y + DISTANCE).min(height - 1);
        for x in 0..width {
            let left = x.saturating_sub(DISTANCE);
            let right = (x + DISTANCE).min(width - 1);
            for part in 0..2 {
                let at = |x: usize, y: usize| vectors[2 * (y * width + x) + part];
                let around = at(left, above) + at(right, above) + at(left, below) + at(right, below);
                differences.push((at(x, y) - around / 4.0) as i16);
            }
        }
    }
    differences
}
