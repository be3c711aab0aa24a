//! Which samples of the frame each pixel of the tensor averages along one axis, and with what weights.
//! `backend/cuda/kernels.cu` has the same filters.

use std::ops::Range;

use crate::vision::{Sampling, Smoothing};

/// The filter's weight at a distance from its centre. Both are Pillow's: a triangle, and Keys' cubic with a = −0.5.
fn weight(smoothing: Smoothing, distance: f32) -> f32 {
    match smoothing {
        Smoothing::Bicubic if distance < 1.0 => (1.5 * distance - 2.5) * distance * distance + 1.0,
        Smoothing::Bicubic if distance < 2.0 => ((2.5 - 0.5 * distance) * distance - 4.0) * distance + 2.0,
        _ => (1.0 - distance).max(0.0),
    }
}

struct Window {
    first_sample: i32,
    /// Where its weights are in `Filter::weights`.
    weights: Range<usize>,
}

/// One window for each pixel of the tensor that is not padding.
#[derive(Default)]
pub struct Filter {
    windows: Vec<Window>,
    weights: Vec<f32>,
}

impl Filter {
    /// `shift` is 1 for colour that has one sample for two pixels. That sample gets the weights of both.
    pub fn rebuild(&mut self, sampling: &Sampling, axis: usize, shift: i32) {
        self.windows.clear();
        self.weights.clear();
        let step = sampling.step[axis];
        let widening = step.max(1.0);
        let radius = if sampling.smoothing == Smoothing::Bicubic { 2.0 * widening } else { widening };
        for at in sampling.content_range(axis) {
            let centre = ((at as i32 - sampling.content_origin[axis]) as f32 + 0.5) * step;
            let start = ((centre - radius + 0.5) as i32).max(0);
            let end = ((centre + radius + 0.5) as i32).min(sampling.frame_size[axis]);
            let first_sample = start >> shift;
            let samples = ((end - 1) >> shift) - first_sample + 1;
            let range = self.weights.len()..self.weights.len() + samples as usize;
            self.weights.resize(range.end, 0.0);
            let weights = &mut self.weights[range.clone()];
            for pixel in start..end {
                let distance = (pixel as f32 + 0.5 - centre).abs() / widening;
                weights[((pixel >> shift) - first_sample) as usize] += weight(sampling.smoothing, distance);
            }
            // At the frame's edge a part of the window is missing, and the rest makes up for it.
            let total: f32 = weights.iter().sum();
            for weight in weights {
                *weight /= total;
            }
            self.windows.push(Window { first_sample, weights: range });
        }
    }

    /// The first sample of a window, and the weights from there on.
    #[inline(always)]
    pub fn window(&self, index: usize) -> (i32, &[f32]) {
        let window = &self.windows[index];
        (window.first_sample, &self.weights[window.weights.clone()])
    }

    /// The first and the last sample that any window reads.
    pub fn reach(&self) -> [i32; 2] {
        let (last_start, last_weights) = self.window(self.windows.len() - 1);
        [self.windows[0].first_sample, last_start + last_weights.len() as i32 - 1]
    }
}
