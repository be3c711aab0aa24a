//! Four pixels at a time on 64-bit Arm.

use std::arch::aarch64::*;

use super::row::Row;

/// Fills the first pixels of the row, and returns how many.
pub fn fill(row: &Row, out: &mut [&mut [f32]; 3]) -> usize {
    let count = out.iter().map(|values| values.len()).fold(row.windowed(), usize::min) / 4 * 4;
    // SAFETY: NEON is part of aarch64, and `count` is within every table, `out` and `windowed`.
    unsafe { fill_fours(row, out, count) };
    count
}

#[target_feature(enable = "neon")]
unsafe fn fill_fours(row: &Row, out: &mut [&mut [f32]; 3], count: usize) {
    let sampling = &row.columns.sampling;
    for x in (0..count).step_by(4) {
        let mut source = [vdupq_n_f32(0.0); 3];
        for (channel, value) in source.iter_mut().enumerate() {
            // SAFETY: the caller vouches for four entries from `x` on, and for their windows.
            let [upper, lower] = unsafe { blend_across(row, channel, x) };
            *value = vfmaq_n_f32(upper, vsubq_f32(lower, upper), row.lower_weight);
        }
        for (channel, values) in out.iter_mut().enumerate() {
            let [a, b, c, constant] = sampling.matrix[channel];
            let pixel =
                vfmaq_n_f32(vfmaq_n_f32(vfmaq_n_f32(vdupq_n_f32(constant), source[0], a), source[1], b), source[2], c);
            let pixel = vminq_f32(vmaxq_f32(pixel, vdupq_n_f32(0.0)), vdupq_n_f32(255.0));
            let rounded = vrndmq_f32(vaddq_f32(pixel, vdupq_n_f32(sampling.rounding)));
            let value = vfmaq_n_f32(vdupq_n_f32(sampling.bias[channel]), rounded, sampling.scale[channel]);
            // SAFETY: the caller vouches for four values from `x` on.
            unsafe { vst1q_f32(values.as_mut_ptr().add(x), value) };
        }
    }
}

/// Four pixels of one channel, in the upper row and in the lower.
#[inline]
#[target_feature(enable = "neon")]
unsafe fn blend_across(row: &Row, channel: usize, x: usize) -> [float32x4_t; 2] {
    // Table indices that widen the first byte of each window into a lane; 0x80 gives a zero.
    const FIRST_BYTES: [u32; 4] = [0x8080_8000, 0x8080_8008, 0x8080_8010, 0x8080_8018];
    // SAFETY: the caller vouches for four entries from `x` on.
    let (offsets, distance, right_weight, pick_left) = unsafe {
        let left = row.columns.left[channel].as_ptr().add(x);
        let right = row.columns.right[channel].as_ptr().add(x);
        let distance = vreinterpretq_u32_s32(vsubq_s32(vld1q_s32(right), vld1q_s32(left)));
        (
            &*left.cast::<[i32; 4]>(),
            distance,
            vld1q_f32(row.columns.right_weight.as_ptr().add(x)),
            vld1q_u32(FIRST_BYTES.as_ptr()),
        )
    };
    let pick_right = vaddq_u32(pick_left, distance);
    let blend = |start: i32| {
        // SAFETY: the caller vouches that each window lies inside the pixels.
        let window = |lane: usize| unsafe { vld1_u8(row.pixels.as_ptr().add(start as usize + offsets[lane] as usize)) };
        let windows = uint8x16x2_t(vcombine_u8(window(0), window(1)), vcombine_u8(window(2), window(3)));
        let pick = |indices| vcvtq_f32_u32(vreinterpretq_u32_u8(vqtbl2q_u8(windows, vreinterpretq_u8_u32(indices))));
        let left = pick(pick_left);
        vfmaq_f32(left, vsubq_f32(pick(pick_right), left), right_weight)
    };
    let [upper_start, lower_start] = row.starts[channel];
    let upper = blend(upper_start);
    // Subsampled colour often has both taps in one row, and whole ratios give the lower no weight.
    [upper, if upper_start == lower_start || row.lower_weight == 0.0 { upper } else { blend(lower_start) }]
}
