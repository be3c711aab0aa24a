//! A small picture of a frame's brightness, for questions about the picture as a whole.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;
mod lines;
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code)]
mod neon;
mod sampling;
#[cfg(test)]
mod tests;

use super::frame::Frame;
use lines::{LinePair, Runs};
pub use sampling::ThumbnailSampling;

/// A frame's luma, from 0 for black to 255 for white, on a grid of one size whatever the frame's shape.
///
/// Each sample is the mean of two short runs of pixels in its cell of the grid. That takes out most of a sensor's
/// noise, and leaves four fifths of a 1080p frame unread.
#[derive(Clone, PartialEq, Eq)]
pub struct Thumbnail {
    /// These go row by row, from the top left.
    samples: Vec<u8>,
}

impl Thumbnail {
    pub const WIDTH: usize = 160;
    pub const HEIGHT: usize = 96;
    pub const SAMPLES: usize = Self::WIDTH * Self::HEIGHT;

    /// A frame that is only in a device's memory gets its thumbnail there. It is fetched only if that fails.
    pub fn of(frame: &Frame) -> Self {
        let sampling = ThumbnailSampling::of(frame);
        let from_device = frame.only_on_device().and_then(|pixels| pixels.thumbnail(&sampling));
        from_device.unwrap_or_else(|| Self::sampled_with(fill_fastest, &sampling, frame.bytes()))
    }

    /// Takes the samples row by row. There must be `SAMPLES` of them.
    pub fn from_samples(samples: &[u8]) -> Self {
        Self { samples: samples[..Self::SAMPLES].to_vec() }
    }

    /// Makes one from the luma at each column and row.
    #[cfg(test)]
    pub fn from_fn(mut luma: impl FnMut(usize, usize) -> u8) -> Self {
        Self { samples: (0..Self::SAMPLES).map(|index| luma(index % Self::WIDTH, index / Self::WIDTH)).collect() }
    }

    fn sampled_with(fill: impl Fn(&LinePair, &mut [u8]), sampling: &ThumbnailSampling, pixels: &[u8]) -> Self {
        let runs = Runs::new(sampling);
        let mut samples = vec![0; Self::SAMPLES];
        if sampling.line_axis == 0 {
            for (y, row) in samples.chunks_exact_mut(Self::WIDTH).enumerate() {
                fill(&LinePair::new(&runs, pixels, y), row);
            }
        } else {
            let mut column = [0; Self::HEIGHT];
            for x in 0..Self::WIDTH {
                fill(&LinePair::new(&runs, pixels, x), &mut column);
                for (row, sample) in samples.chunks_exact_mut(Self::WIDTH).zip(column) {
                    row[x] = sample;
                }
            }
        }
        Self { samples }
    }

    /// Returns all samples, row by row.
    pub fn samples(&self) -> &[u8] {
        &self.samples
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.samples.chunks(Self::WIDTH)
    }
}

fn fill_fastest(lines: &LinePair, samples: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    let is_filled = avx2::fill(lines, samples);
    #[cfg(target_arch = "aarch64")]
    let is_filled = neon::fill(lines, samples);
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let is_filled = false;
    if !is_filled {
        lines.fill(samples);
    }
}
