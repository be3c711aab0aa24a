//! Sixteen samples at a time on x86-64.

use std::arch::x86_64::*;

use super::lines::{LinePair, WINDOW};

/// Returns whether it has filled the samples, whose count must be a multiple of 16.
pub fn fill(lines: &LinePair, samples: &mut [u8]) -> bool {
    if !is_x86_feature_detected!("avx2") || !lines.has_room_for_windows() {
        return false;
    }
    // SAFETY: the CPU has AVX2, and every window lies inside the pixels.
    unsafe { fill_sixteens(lines, samples) };
    true
}

#[target_feature(enable = "avx2")]
unsafe fn fill_sixteens(lines: &LinePair, samples: &mut [u8]) {
    let sampling = &lines.runs.sampling;
    let rounding = _mm256_set1_epi16(sampling.rounding as i16);
    let black = _mm256_set1_epi16(sampling.black as i16);
    let scale = _mm256_set1_epi16(sampling.scale as i16);
    let windows = lines.runs.windows();
    let [upper, lower] = lines.starts.map(|start| lines.pixels.as_ptr().wrapping_offset(start as isize));
    for (samples, offsets) in samples.as_chunks_mut::<16>().0.iter_mut().zip(lines.runs.offsets.as_chunks::<16>().0) {
        // The lines lie too far apart for the CPU to guess the next ones. A prefetch may have any address.
        for start in lines.next_starts {
            for offset in offsets.iter().step_by(4) {
                _mm_prefetch::<_MM_HINT_T0>(
                    lines.pixels.as_ptr().wrapping_offset(start as isize + *offset as isize).cast(),
                );
            }
        }
        let mut sums = _mm256_setzero_si256();
        for (index, weights) in windows.iter().enumerate() {
            // SAFETY: the weights are 16 bytes.
            let weights = _mm256_broadcastsi128_si256(unsafe { _mm_loadu_si128(weights.as_ptr().cast()) });
            // The low half of a register is for one of the first eight samples, and the high half for one of the last.
            let products = |sample: usize| {
                let low = offsets[sample] as isize + (index * WINDOW) as isize;
                let high = offsets[sample + 8] as isize + (index * WINDOW) as isize;
                // SAFETY: the caller vouches that each window lies inside the pixels.
                let (upper, lower) = unsafe {
                    (
                        _mm256_loadu2_m128i(upper.offset(high).cast(), upper.offset(low).cast()),
                        _mm256_loadu2_m128i(lower.offset(high).cast(), lower.offset(low).cast()),
                    )
                };
                _mm256_add_epi16(_mm256_maddubs_epi16(upper, weights), _mm256_maddubs_epi16(lower, weights))
            };
            let two = |first: usize| _mm256_hadd_epi16(products(first), products(first + 1));
            let eight = _mm256_hadd_epi16(_mm256_hadd_epi16(two(0), two(2)), _mm256_hadd_epi16(two(4), two(6)));
            sums = _mm256_add_epi16(sums, eight);
        }
        let levels = _mm256_mulhi_epu16(_mm256_subs_epu16(_mm256_add_epi16(sums, rounding), black), scale);
        let bytes = _mm_packus_epi16(_mm256_castsi256_si128(levels), _mm256_extracti128_si256::<1>(levels));
        // SAFETY: the samples are 16 bytes.
        unsafe { _mm_storeu_si128(samples.as_mut_ptr().cast(), bytes) };
    }
}
