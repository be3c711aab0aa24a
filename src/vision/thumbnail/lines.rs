//! The two lines of a frame that give one row or column of its thumbnail, and the scalar way to average their runs.

use super::sampling::{MAX_RUN_BYTES, ThumbnailSampling};

/// The vector kernels read a run in windows of this many bytes.
pub const WINDOW: usize = 16;

/// What is the same for every line.
pub struct Runs {
    pub sampling: ThumbnailSampling,
    /// Where each run starts, counted from the first pixel of its line. They all rise, or all fall.
    pub offsets: Vec<i32>,
    /// The weight of each byte of a run. It is 0 for bytes that hold no luma, and past the run's end.
    weights: [u8; MAX_RUN_BYTES],
    /// The bytes from a run's start to its last one that has a weight.
    bytes: usize,
}

impl Runs {
    pub fn new(sampling: &ThumbnailSampling) -> Self {
        let mut weights = [0; MAX_RUN_BYTES];
        let mut bytes = 0;
        for pixel in 0..sampling.run_length {
            let start = (pixel * sampling.pixel_step.abs()) as usize;
            for (byte, weight) in sampling.weights.into_iter().enumerate().filter(|(_, weight)| *weight > 0) {
                weights[start + byte] = weight as u8;
                bytes = start + byte + 1;
            }
        }
        Self { sampling: *sampling, offsets: sampling.run_offsets(), weights, bytes }
    }

    /// Returns the weights for each window of a run.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub fn windows(&self) -> &[[u8; WINDOW]] {
        &self.weights.as_chunks().0[..self.bytes.div_ceil(WINDOW)]
    }
}

pub struct LinePair<'a> {
    pub runs: &'a Runs,
    pub pixels: &'a [u8],
    /// Where the first pixel of each line lies.
    pub starts: [i32; 2],
    /// The same for the pair that is read next.
    #[cfg(target_arch = "x86_64")]
    pub next_starts: [i32; 2],
}

impl<'a> LinePair<'a> {
    pub fn new(runs: &'a Runs, pixels: &'a [u8], index: usize) -> Self {
        Self {
            runs,
            pixels,
            starts: runs.sampling.line_offsets(index),
            #[cfg(target_arch = "x86_64")]
            next_starts: runs.sampling.line_offsets(index + 1),
        }
    }

    /// Returns whether all windows lie inside `pixels`. In a frame's last line they may reach past the end.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub fn has_room_for_windows(&self) -> bool {
        let offsets = &self.runs.offsets;
        let ends = [offsets[0], offsets[offsets.len() - 1]];
        let has_room = |at: i32| at >= 0 && at as usize + WINDOW * self.runs.windows().len() <= self.pixels.len();
        self.starts.iter().all(|start| ends.iter().all(|offset| has_room(start + offset)))
    }

    pub fn fill(&self, samples: &mut [u8]) {
        let Runs { sampling, offsets, weights, bytes } = self.runs;
        for (sample, offset) in samples.iter_mut().zip(offsets) {
            let mut sum = 0;
            for start in self.starts {
                let run = &self.pixels[(start + offset) as usize..][..*bytes];
                sum += run.iter().zip(weights).map(|(byte, weight)| i32::from(*byte) * i32::from(*weight)).sum::<i32>();
            }
            *sample = sampling.sample_from(sum);
        }
    }
}
