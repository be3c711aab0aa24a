//! Thirty-two samples at a time on x86-64. Each function returns whether the CPU could run it.

use std::arch::x86_64::*;

use super::{Chunk, Tolerance};

pub fn mix(sources: [&[Chunk]; 3], mixed: &mut [Chunk]) -> bool {
    let has_avx2 = is_x86_feature_detected!("avx2");
    if has_avx2 {
        // SAFETY: the CPU has AVX2.
        unsafe { mix_chunks(sources, mixed) };
    }
    has_avx2
}

pub fn compare(pictures: [&[Chunk]; 2], tolerance: &Tolerance, words: &mut [u32]) -> bool {
    let has_avx2 = is_x86_feature_detected!("avx2");
    if has_avx2 {
        // SAFETY: the CPU has AVX2.
        unsafe { compare_chunks(pictures, tolerance, words) };
    }
    has_avx2
}

#[target_feature(enable = "avx2")]
fn load(chunk: &Chunk) -> __m256i {
    // SAFETY: a chunk is 32 bytes.
    unsafe { _mm256_loadu_si256(chunk.as_ptr().cast()) }
}

#[target_feature(enable = "avx2")]
fn mix_chunks([first, second, third]: [&[Chunk]; 3], mixed: &mut [Chunk]) {
    for (mixed, ((first, second), third)) in mixed.iter_mut().zip(first.iter().zip(second).zip(third)) {
        let levels = _mm256_avg_epu8(_mm256_avg_epu8(load(first), load(third)), load(second));
        // SAFETY: a chunk is 32 bytes.
        unsafe { _mm256_storeu_si256(mixed.as_mut_ptr().cast(), levels) };
    }
}

#[target_feature(enable = "avx2")]
fn compare_chunks([before, now]: [&[Chunk]; 2], tolerance: &Tolerance, words: &mut [u32]) {
    // SAFETY: a table is 16 bytes.
    let table = |levels: &[u8; 16]| _mm256_broadcastsi128_si256(unsafe { _mm_loadu_si128(levels.as_ptr().cast()) });
    let max_rise = table(&tolerance.rise);
    let max_fall = table(&tolerance.fall);
    let low_four_bits = _mm256_set1_epi8(15);
    let zero = _mm256_setzero_si256();
    for (word, (before, now)) in words.iter_mut().zip(before.iter().zip(now)) {
        let before = load(before);
        let now = load(now);
        let band = _mm256_and_si256(_mm256_srli_epi16::<4>(before), low_four_bits);
        let excess_rise = _mm256_subs_epu8(_mm256_subs_epu8(now, before), _mm256_shuffle_epi8(max_rise, band));
        let excess_fall = _mm256_subs_epu8(_mm256_subs_epu8(before, now), _mm256_shuffle_epi8(max_fall, band));
        *word = !_mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_or_si256(excess_rise, excess_fall), zero)) as u32;
    }
}
