//! Where in the frame one row of the tensor reads, and the scalar way to compute it.

use std::ops::Range;

use crate::vision::Sampling;

/// The vector kernels fetch each pair of neighbours with one read of this many bytes.
const WINDOW: usize = 8;

/// What is the same for every row.
pub struct Columns {
    pub sampling: Sampling,
    /// The tensor's columns that are not padding. The tables have an entry for each.
    pub content: Range<usize>,
    /// For each channel of the frame, byte offsets from the start of a row.
    pub left: [Vec<i32>; 3],
    pub right: [Vec<i32>; 3],
    pub right_weight: Vec<f32>,
    /// Offsets rise from 0, and each right neighbour lies in the window at its left one.
    /// A rotated frame's do not.
    in_windows: bool,
}

impl Columns {
    pub fn new(sampling: &Sampling) -> Self {
        let taps: Vec<_> = (0..sampling.tensor_size[0]).filter_map(|x| sampling.taps(0, x)).collect();
        Self {
            sampling: *sampling,
            content: sampling.content_range(0),
            left: sampling.channels.map(|channel| taps.iter().map(|tap| channel.column(tap.0)).collect()),
            right: sampling.channels.map(|channel| taps.iter().map(|tap| channel.column(tap.1)).collect()),
            right_weight: taps.iter().map(|tap| tap.2).collect(),
            in_windows: sampling.channels.iter().all(|channel| (0..WINDOW as i32).contains(&channel.x_step)),
        }
    }
}

pub struct Row<'a> {
    pub columns: &'a Columns,
    pub pixels: &'a [u8],
    /// For each channel, where its upper and its lower row start.
    pub starts: [[i32; 2]; 3],
    pub lower_weight: f32,
}

impl<'a> Row<'a> {
    /// `None` in the padding.
    pub fn new(columns: &'a Columns, pixels: &'a [u8], y: i32) -> Option<Self> {
        let (upper, lower, lower_weight) = columns.sampling.taps(1, y)?;
        let starts = columns.sampling.channels.map(|channel| [channel.row(upper), channel.row(lower)]);
        Some(Self { columns, pixels, starts, lower_weight })
    }

    /// How many of the row's first pixels have all their windows inside `pixels`.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub fn windowed(&self) -> usize {
        if !self.columns.in_windows || self.starts.as_flattened().iter().any(|start| *start < 0) {
            return 0;
        }
        let inside = |(starts, left): (&[i32; 2], &Vec<i32>)| {
            left.partition_point(|offset| {
                starts[0].max(starts[1]) as usize + *offset as usize + WINDOW <= self.pixels.len()
            })
        };
        self.starts.iter().zip(&self.columns.left).map(inside).min().unwrap_or(0)
    }

    pub fn fill_from(&self, first: usize, out: &mut [&mut [f32]; 3]) {
        let Columns { sampling, left, right, right_weight, .. } = self.columns;
        for x in first..right_weight.len() {
            let source = [0, 1, 2].map(|channel| {
                let [upper, lower] = self.starts[channel].map(|start| {
                    let [left, right] =
                        [left, right].map(|side| f32::from(self.pixels[(start + side[channel][x]) as usize]));
                    left + (right - left) * right_weight[x]
                });
                upper + (lower - upper) * self.lower_weight
            });
            for (channel, [a, b, c, constant]) in sampling.matrix.into_iter().enumerate() {
                let pixel = (a * source[0] + b * source[1] + c * source[2] + constant).clamp(0.0, 255.0);
                let rounded = (pixel + sampling.rounding) as i32 as f32;
                out[channel][x] = rounded * sampling.scale[channel] + sampling.bias[channel];
            }
        }
    }
}
