//! Thirty-two samples at a time on 64-bit Arm. Each function returns true, since every such CPU can run it.

use std::arch::aarch64::*;

use super::{Chunk, Tolerance};

pub fn mix([first, second, third]: [&[Chunk]; 3], mixed: &mut [Chunk]) -> bool {
    for (mixed, ((first, second), third)) in mixed.iter_mut().zip(first.iter().zip(second).zip(third)) {
        for half in [0, 16] {
            // SAFETY: NEON is part of aarch64, and each half of a chunk is 16 bytes.
            unsafe {
                let outer = vrhaddq_u8(vld1q_u8(first.as_ptr().add(half)), vld1q_u8(third.as_ptr().add(half)));
                vst1q_u8(mixed.as_mut_ptr().add(half), vrhaddq_u8(outer, vld1q_u8(second.as_ptr().add(half))));
            }
        }
    }
    true
}

pub fn compare([before, now]: [&[Chunk]; 2], tolerance: &Tolerance, words: &mut [u32]) -> bool {
    const BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128];
    // SAFETY: NEON is part of aarch64, and each table and each half of a chunk is 16 bytes.
    unsafe {
        let max_rise = vld1q_u8(tolerance.rise.as_ptr());
        let max_fall = vld1q_u8(tolerance.fall.as_ptr());
        let bits = vld1q_u8(BITS.as_ptr());
        for (word, (before, now)) in words.iter_mut().zip(before.iter().zip(now)) {
            let bits_of = |half: usize| {
                let before = vld1q_u8(before.as_ptr().add(half));
                let now = vld1q_u8(now.as_ptr().add(half));
                let band = vshrq_n_u8::<4>(before);
                let has_risen = vcgtq_u8(vqsubq_u8(now, before), vqtbl1q_u8(max_rise, band));
                let has_fallen = vcgtq_u8(vqsubq_u8(before, now), vqtbl1q_u8(max_fall, band));
                vandq_u8(vorrq_u8(has_risen, has_fallen), bits)
            };
            // Three rounds of adding neighbours gather each eight samples' bits in one byte.
            let twos = vpaddq_u8(bits_of(0), bits_of(16));
            let fours = vpaddq_u8(twos, twos);
            *word = vgetq_lane_u32::<0>(vreinterpretq_u32_u8(vpaddq_u8(fours, fours)));
        }
    }
    true
}
