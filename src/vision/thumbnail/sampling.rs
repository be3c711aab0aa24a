//! Which bytes of a frame each sample of its thumbnail averages. It is all in integers, so that every kernel gives
//! the same samples.

use super::Thumbnail;
use crate::vision::Frame;

/// A run is cut short at this many bytes, which keeps the sum of two runs within 16 bits.
pub(super) const MAX_RUN_BYTES: usize = 32;
/// Red, green and blue in eighths. These lie between the weights of BT.601 and BT.709.
const RGB_WEIGHTS: [i32; 3] = [2, 5, 1];
const COUNTS: [i32; 2] = [Thumbnail::WIDTH as i32, Thumbnail::HEIGHT as i32];

/// A line is a row of the picture as it lies in memory, which is a column of a frame that was turned on its side.
/// A sample averages one run of pixels from each of two lines. kernels.cu has the same struct.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ThumbnailSampling {
    /// This is 0 if the lines go across the frame, and 1 if they go down it.
    pub(super) line_axis: i32,
    /// The first byte of the frame's top left pixel.
    offset: i32,
    /// The bytes from a pixel to the next in its line, and from a line to the next. Either can be negative.
    pub(super) pixel_step: i32,
    line_step: i32,
    line_length: i32,
    line_count: i32,
    /// The pixels in a run.
    pub(super) run_length: i32,
    /// The weights of a pixel's first three bytes. A byte whose weight is 0 may lie outside the frame.
    pub(super) weights: [i32; 3],
    /// A sample is `(sum + rounding - black) * scale / 65536`, kept within 0 and 255.
    pub(super) rounding: i32,
    pub(super) black: i32,
    pub(super) scale: i32,
}

impl ThumbnailSampling {
    pub fn of(frame: &Frame) -> Self {
        let channels = frame.channels();
        let [first, second, _] = channels;
        let mut offset = first.offset;
        let mut weights = [1, 0, 0];
        let mut pixel_bytes = 1;
        if frame.yuv().is_none() && first != second {
            offset = channels.iter().fold(offset, |lowest, channel| lowest.min(channel.offset));
            for (channel, weight) in channels.iter().zip(RGB_WEIGHTS) {
                weights[(channel.offset - offset) as usize] = weight;
            }
            pixel_bytes = 3;
        }

        let steps = [first.x_step, first.y_step];
        let line_axis = usize::from(first.y_step.abs() < first.x_step.abs());
        let pixel_step = steps[line_axis];
        let line_length = frame.size()[line_axis];
        // Pixels overlap only in a frame whose stride is less than one pixel.
        let max_run_length = if pixel_step.abs() < pixel_bytes {
            1
        } else {
            (MAX_RUN_BYTES as i32 - pixel_bytes) / pixel_step.abs() + 1
        };
        let run_length = (line_length / COUNTS[line_axis]).clamp(1, max_run_length);

        let total_weight = 2 * run_length * weights.iter().sum::<i32>();
        let (black, white) = if frame.yuv().is_some_and(|yuv| !yuv.full_range) { (16, 235) } else { (0, 255) };
        let sum_of_white = (white - black) * total_weight;
        Self {
            line_axis: line_axis as i32,
            offset,
            pixel_step,
            line_step: steps[1 - line_axis],
            line_length,
            line_count: frame.size()[1 - line_axis],
            run_length,
            weights,
            rounding: total_weight / 2,
            black: black * total_weight,
            scale: (255 * 65536 + sum_of_white / 2) / sum_of_white,
        }
    }

    /// Returns whether the frame that this is for lies within that many bytes.
    pub fn fits_in(&self, bytes: usize) -> bool {
        let along = (self.line_length - 1) * self.pixel_step;
        let between = (self.line_count - 1) * self.line_step;
        let last_byte = if self.weights[2] == 0 { 0 } else { 2 };
        ((self.offset + along.max(0) + between.max(0) + last_byte) as usize) < bytes
    }

    /// Returns where each run's lowest byte lies, counted from the first pixel of its line.
    pub(super) fn run_offsets(&self) -> Vec<i32> {
        let count = COUNTS[self.line_axis as usize];
        let offset_of = |index: i32| {
            let first = ((2 * index + 1) * self.line_length - (self.run_length - 1) * count) / (2 * count);
            let last = first + self.run_length - 1;
            (first * self.pixel_step).min(last * self.pixel_step)
        };
        (0..count).map(offset_of).collect()
    }

    /// Returns where the two lines for that row or column of the thumbnail start. They lie a quarter and three
    /// quarters of the way through its cells.
    pub(super) fn line_offsets(&self, index: usize) -> [i32; 2] {
        let count = COUNTS[1 - self.line_axis as usize];
        let line_at = |quarter: i32| (4 * index as i32 + quarter) * self.line_count / (4 * count);
        [1, 3].map(|quarter| self.offset + line_at(quarter) * self.line_step)
    }

    pub(super) fn sample_from(&self, sum: i32) -> u8 {
        (((sum + self.rounding - self.black) * self.scale) >> 16).clamp(0, 255) as u8
    }
}
