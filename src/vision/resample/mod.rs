//! Preprocessing on the CPU: from the camera's format to the tensor. Without smoothing that is one pass, a row at a time.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;
mod filter;
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code)]
mod neon;
mod row;
mod smooth;
#[cfg(test)]
mod tests;
mod warp;

use super::preprocess::{Sampling, Smoothing};
use row::{Columns, Row};
use smooth::Smoother;

/// Keeps its tables from frame to frame, so that a steady camera costs no allocation.
#[derive(Default)]
pub struct Resampler {
    columns: Option<Columns>,
    /// One row of each channel, for a tensor whose channels are interleaved.
    interleaving: Vec<f32>,
    smoother: Smoother,
}

impl Resampler {
    pub fn fill(&mut self, sampling: &Sampling, pixels: &[u8], tensor: &mut Vec<f32>) {
        tensor.resize(sampling.tensor_elements(), 0.0);
        if sampling.is_warped != 0 {
            warp::fill(sampling, pixels, tensor);
        } else if sampling.smoothing == Smoothing::None {
            self.fill_with(fastest_row, sampling, pixels, tensor);
        } else {
            self.smoother.fill(sampling, pixels, tensor);
        }
    }

    fn fill_with(
        &mut self,
        fill_row: impl Fn(&Row, [&mut [f32]; 3]),
        sampling: &Sampling,
        pixels: &[u8],
        tensor: &mut [f32],
    ) {
        self.columns.take_if(|columns| columns.sampling != *sampling);
        let columns = self.columns.get_or_insert_with(|| Columns::new(sampling));
        let [width, height] = sampling.tensor_size.map(|extent| extent as usize);
        let channels = sampling.tensor_channels as usize;

        let fill = |y: usize, mut rows: [&mut [f32]; 3]| {
            let row = Row::new(columns, pixels, y as i32);
            let content = if row.is_some() { columns.content.clone() } else { 0..0 };
            for (channel, values) in rows.iter_mut().enumerate() {
                let pad = sampling.pad * sampling.scale[channel] + sampling.bias[channel];
                values[..content.start].fill(pad);
                values[content.end..].fill(pad);
            }
            if let Some(row) = row {
                fill_row(&row, rows.map(|values| &mut values[content.clone()]));
            }
        };
        if channels == 3 && sampling.pixel_stride == 1 {
            let [first, second, third] = thirds(tensor).map(|plane| plane.chunks_exact_mut(width));
            for (y, ((first, second), third)) in first.zip(second).zip(third).enumerate() {
                fill(y, [first, second, third]);
            }
        } else {
            self.interleaving.resize(3 * width, 0.0);
            for y in 0..height {
                fill(y, thirds(&mut self.interleaving));
                for (index, value) in tensor[y * width * channels..][..width * channels].iter_mut().enumerate() {
                    *value = self.interleaving[index % channels * width + index / channels];
                }
            }
        }
    }
}

fn thirds(values: &mut [f32]) -> [&mut [f32]; 3] {
    let (first, rest) = values.split_at_mut(values.len() / 3);
    let (second, third) = rest.split_at_mut(first.len());
    [first, second, third]
}

/// The vector kernel does as many pixels as it can, and the scalar one the rest.
fn fastest_row(row: &Row, mut out: [&mut [f32]; 3]) {
    #[cfg(target_arch = "x86_64")]
    let done = avx2::fill(row, &mut out);
    #[cfg(target_arch = "aarch64")]
    let done = neon::fill(row, &mut out);
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let done = 0;
    row.fill_from(done, &mut out);
}
