//! Eight samples at a time on 64-bit Arm.

use std::arch::aarch64::*;

use super::lines::{LinePair, WINDOW};

/// Returns whether it has filled the samples, whose count must be a multiple of 8.
pub fn fill(lines: &LinePair, samples: &mut [u8]) -> bool {
    if !lines.has_room_for_windows() {
        return false;
    }
    // SAFETY: NEON is part of aarch64, and every window lies inside the pixels.
    unsafe { fill_eights(lines, samples) };
    true
}

#[target_feature(enable = "neon")]
unsafe fn fill_eights(lines: &LinePair, samples: &mut [u8]) {
    let sampling = &lines.runs.sampling;
    let rounding = vdupq_n_u16(sampling.rounding as u16);
    let black = vdupq_n_u16(sampling.black as u16);
    let scale = sampling.scale as u16;
    let windows = lines.runs.windows();
    let [upper, lower] = lines.starts.map(|start| lines.pixels.as_ptr().wrapping_offset(start as isize));
    for (samples, offsets) in samples.as_chunks_mut::<8>().0.iter_mut().zip(lines.runs.offsets.as_chunks::<8>().0) {
        let mut sums = vdupq_n_u16(0);
        for (index, weights) in windows.iter().enumerate() {
            // SAFETY: the weights are 16 bytes.
            let weights = unsafe { vld1q_u8(weights.as_ptr()) };
            let products = |sample: usize| {
                let at = offsets[sample] as isize + (index * WINDOW) as isize;
                // SAFETY: the caller vouches that each window lies inside the pixels.
                let (upper, lower) = unsafe { (vld1q_u8(upper.offset(at)), vld1q_u8(lower.offset(at))) };
                let low = vmull_u8(vget_low_u8(upper), vget_low_u8(weights));
                let low = vmlal_u8(low, vget_low_u8(lower), vget_low_u8(weights));
                vmlal_high_u8(vmlal_high_u8(low, upper, weights), lower, weights)
            };
            let two = |first: usize| vpaddq_u16(products(first), products(first + 1));
            sums = vaddq_u16(sums, vpaddq_u16(vpaddq_u16(two(0), two(2)), vpaddq_u16(two(4), two(6))));
        }
        let above_black = vqsubq_u16(vaddq_u16(sums, rounding), black);
        let low = vshrn_n_u32::<16>(vmull_n_u16(vget_low_u16(above_black), scale));
        let levels = vshrn_high_n_u32::<16>(low, vmull_high_n_u16(above_black, scale));
        // SAFETY: the samples are 8 bytes.
        unsafe { vst1_u8(samples.as_mut_ptr(), vqmovn_u16(levels)) };
    }
}
