//! Resizing with Pillow's filters, one axis after the other.
//!
//! A line is a row of the picture as it lies in memory, which in a frame turned by a quarter is a column. The first
//! pass mixes the frame's lines into one for each line of the tensor. It treats them as plain bytes, whatever the pixel
//! format. The second pass goes along several mixed lines at once. So the inner loops of both are over arrays of a
//! fixed length, which the compiler turns into vector instructions.

use std::ops::Range;

use super::filter::Filter;
use crate::vision::Sampling;

/// The lines of the tensor that are made together.
const LINES: usize = 8;
/// The bytes of a line that the first pass keeps in registers.
const BYTES_AT_A_TIME: usize = 32;
/// Channels that start closer together than this are interleaved, as those of RGBx and YUYV are.
const MAX_PIXEL_BYTES: i32 = 4;

/// One value for each of the lines that are made together.
type Lanes = [f32; LINES];

/// One channel of the frame, in the terms of lines.
#[derive(Default)]
struct Source {
    /// Where the first sample of the first line is.
    offset: i32,
    /// In bytes, from one sample to the next in its line.
    sample_step: i32,
    /// In bytes, from one line to the next.
    line_step: i32,
    along: Filter,
    across: Filter,
    /// Its place in `Smoother::planes`.
    plane: usize,
}

/// The bytes that interleaved channels share, so that the first pass reads them once.
#[derive(Default)]
struct Plane {
    /// What is needed of the first line. It is empty if the channel belongs to an earlier one's plane.
    bytes: Range<i32>,
    /// The result of the first pass, for each of those bytes.
    mixed: Vec<Lanes>,
}

/// Keeps its tables and buffers, so that neither a steady camera nor a cascade's crops cost an allocation.
#[derive(Default)]
pub struct Smoother {
    prepared_for: Option<Sampling>,
    sources: [Source; 3],
    planes: [Plane; 3],
}

impl Smoother {
    pub fn fill(&mut self, sampling: &Sampling, pixels: &[u8], tensor: &mut [f32]) {
        if self.prepared_for != Some(*sampling) {
            self.prepare(sampling);
        }
        fill_padding(sampling, tensor);
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            #[allow(unsafe_code)]
            // SAFETY: the CPU has the feature.
            return unsafe { self.fill_content_with_avx2(sampling, pixels, tensor) };
        }
        self.fill_content(sampling, pixels, tensor);
    }

    fn prepare(&mut self, sampling: &Sampling) {
        let along = sampling.line_axis as usize;
        let across = 1 - along;
        for (index, channel) in sampling.channels.iter().enumerate() {
            let steps = [channel.x_step, channel.y_step];
            let shifts = [channel.x_shift, channel.y_shift];
            let shares_bytes = |&earlier: &usize| {
                let other = &sampling.channels[earlier];
                [other.x_step, other.y_step][across] == steps[across]
                    && [other.x_shift, other.y_shift][across] == shifts[across]
                    && (other.offset - channel.offset).abs() < MAX_PIXEL_BYTES
            };
            let source = &mut self.sources[index];
            source.offset = channel.offset;
            source.sample_step = steps[along];
            source.line_step = steps[across];
            source.along.rebuild(sampling, along, shifts[along]);
            source.across.rebuild(sampling, across, shifts[across]);
            source.plane = (0..index).find(shares_bytes).unwrap_or(index);
        }
        for (index, plane) in self.planes.iter_mut().enumerate() {
            let ends = (self.sources.iter().filter(|source| source.plane == index))
                .flat_map(|source| source.along.reach().map(|sample| source.offset + sample * source.sample_step));
            plane.bytes = ends.clone().min().unwrap_or(0)..ends.max().map_or(0, |last| last + 1);
            plane.mixed.resize(plane.bytes.len(), [0.0; LINES]);
        }
        self.prepared_for = Some(*sampling);
    }

    /// NEON needs no counterpart of this, because every 64-bit Arm has it.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn fill_content_with_avx2(&mut self, sampling: &Sampling, pixels: &[u8], tensor: &mut [f32]) {
        self.fill_content(sampling, pixels, tensor);
    }

    // This and what it calls are always inlined, so that they are compiled with their caller's CPU features.
    #[inline(always)]
    fn fill_content(&mut self, sampling: &Sampling, pixels: &[u8], tensor: &mut [f32]) {
        let along = sampling.line_axis as usize;
        let across = 1 - along;
        let strides = [1, sampling.tensor_size[0]].map(|pixels| (pixels * sampling.pixel_stride) as usize);
        let content_lines = sampling.content_range(across);
        for first_line in (0..content_lines.len()).step_by(LINES) {
            let lines = first_line..content_lines.len().min(first_line + LINES);
            for (plane, source) in self.planes.iter_mut().zip(&self.sources) {
                plane.mix(source, lines.clone(), pixels);
            }
            for (index, at) in sampling.content_range(along).enumerate() {
                let mut smoothed = [[0.0; LINES]; 3];
                for (values, source) in smoothed.iter_mut().zip(&self.sources) {
                    *values = self.planes[source.plane].sum_along(source, index);
                }
                let start = (content_lines.start + first_line) * strides[across] + at * strides[along];
                for channel in 0..sampling.tensor_channels as usize {
                    let values = tensor_values(sampling, channel, &smoothed);
                    let start = start + channel * sampling.channel_stride as usize;
                    for (lane, value) in values[..lines.len()].iter().enumerate() {
                        tensor[start + lane * strides[across]] = *value;
                    }
                }
            }
        }
    }
}

impl Plane {
    /// The first pass, for these lines of the tensor's content.
    #[inline(always)]
    fn mix(&mut self, source: &Source, lines: Range<usize>, pixels: &[u8]) {
        let (chunks, rest) = self.mixed.as_chunks_mut::<BYTES_AT_A_TIME>();
        let rest_offset = (chunks.len() * BYTES_AT_A_TIME) as i32;
        for (lane, line) in lines.enumerate() {
            let (first, weights) = source.across.window(line);
            let start = self.bytes.start + first * source.line_step;
            for (index, chunk) in chunks.iter_mut().enumerate() {
                let start = start + (index * BYTES_AT_A_TIME) as i32;
                let sums = sum_across::<BYTES_AT_A_TIME>(pixels, start, source.line_step, weights);
                for (mixed, sum) in chunk.iter_mut().zip(sums) {
                    mixed[lane] = sum;
                }
            }
            for (start, mixed) in (start + rest_offset..).zip(&mut *rest) {
                [mixed[lane]] = sum_across(pixels, start, source.line_step, weights);
            }
        }
    }

    /// The second pass, for one pixel of each mixed line.
    #[inline(always)]
    fn sum_along(&self, source: &Source, index: usize) -> Lanes {
        let (first, weights) = source.along.window(index);
        let mut at = source.offset + first * source.sample_step - self.bytes.start;
        let mut sums = [0.0; LINES];
        for weight in weights {
            for (sum, value) in sums.iter_mut().zip(&self.mixed[at as usize]) {
                *sum += weight * value;
            }
            at = at.wrapping_add(source.sample_step);
        }
        sums
    }
}

/// The weighted sums of `COUNT` neighbouring bytes from `start` on, over as many lines as there are weights.
#[inline(always)]
fn sum_across<const COUNT: usize>(pixels: &[u8], mut start: i32, line_step: i32, weights: &[f32]) -> [f32; COUNT] {
    let mut sums = [0.0; COUNT];
    for weight in weights {
        for (sum, byte) in sums.iter_mut().zip(&pixels[start as usize..][..COUNT]) {
            *sum += weight * f32::from(*byte);
        }
        start = start.wrapping_add(line_step);
    }
    sums
}

/// Converts the colour, rounds it to a whole grey level and normalises it.
#[inline(always)]
fn tensor_values(sampling: &Sampling, channel: usize, [first, second, third]: &[Lanes; 3]) -> Lanes {
    let [a, b, c, constant] = sampling.matrix[channel];
    let mut values = [0.0; LINES];
    for (lane, value) in values.iter_mut().enumerate() {
        let pixel = (a * first[lane] + b * second[lane] + c * third[lane] + constant).clamp(0.0, 255.0);
        *value = (pixel + sampling.rounding).floor() * sampling.scale[channel] + sampling.bias[channel];
    }
    values
}

fn fill_padding(sampling: &Sampling, tensor: &mut [f32]) {
    let [width, height] = sampling.tensor_size.map(|extent| extent as usize);
    let [columns, rows] = [0, 1].map(|axis| sampling.content_range(axis));
    for channel in 0..sampling.tensor_channels as usize {
        let pad = sampling.pad * sampling.scale[channel] + sampling.bias[channel];
        let values = &mut tensor[channel * sampling.channel_stride as usize..];
        for y in 0..height {
            let content = if rows.contains(&y) { columns.clone() } else { 0..0 };
            for x in (0..content.start).chain(content.end..width) {
                values[(y * width + x) * sampling.pixel_stride as usize] = pad;
            }
        }
    }
}
