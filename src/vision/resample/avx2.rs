//! Eight pixels at a time on x86-64.

use std::arch::x86_64::*;

use super::row::Row;

/// Fills the first pixels of the row, and returns how many.
pub fn fill(row: &Row, out: &mut [&mut [f32]; 3]) -> usize {
    if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")) {
        return 0;
    }
    let count = out.iter().map(|values| values.len()).fold(row.windowed(), usize::min) / 8 * 8;
    // SAFETY: the CPU has both features, and `count` is within every table, `out` and `windowed`.
    unsafe { fill_eights(row, out, count) };
    count
}

#[target_feature(enable = "avx2,fma")]
unsafe fn fill_eights(row: &Row, out: &mut [&mut [f32]; 3], count: usize) {
    let sampling = &row.columns.sampling;
    let lower_weight = _mm256_set1_ps(row.lower_weight);
    for x in (0..count).step_by(8) {
        // SAFETY: the caller vouches for eight entries from `x` on.
        let right_weight = unsafe { _mm256_loadu_ps(row.columns.right_weight.as_ptr().add(x)) };
        let mut source = [_mm256_setzero_ps(); 3];
        for (channel, value) in source.iter_mut().enumerate() {
            // SAFETY: as above, and for the windows at those entries.
            let [upper, lower] = unsafe { blend_across(row, channel, x, right_weight) };
            *value = _mm256_fmadd_ps(_mm256_sub_ps(lower, upper), lower_weight, upper);
        }
        for (channel, values) in out.iter_mut().enumerate() {
            let factors = &sampling.matrix[channel];
            let mut pixel = _mm256_set1_ps(factors[3]);
            for (value, factor) in source.iter().zip(factors) {
                pixel = _mm256_fmadd_ps(*value, _mm256_set1_ps(*factor), pixel);
            }
            let pixel = _mm256_min_ps(_mm256_max_ps(pixel, _mm256_setzero_ps()), _mm256_set1_ps(255.0));
            let rounded = _mm256_floor_ps(_mm256_add_ps(pixel, _mm256_set1_ps(sampling.rounding)));
            let value = _mm256_fmadd_ps(
                rounded,
                _mm256_set1_ps(sampling.scale[channel]),
                _mm256_set1_ps(sampling.bias[channel]),
            );
            // SAFETY: the caller vouches for eight values from `x` on.
            unsafe { _mm256_storeu_ps(values.as_mut_ptr().add(x), value) };
        }
    }
}

/// Eight pixels of one channel, in the upper row and in the lower.
#[inline]
#[target_feature(enable = "avx2,fma")]
unsafe fn blend_across(row: &Row, channel: usize, x: usize, right_weight: __m256) -> [__m256; 2] {
    // SAFETY: the caller vouches for eight entries from `x` on.
    let (offsets, distance) = unsafe {
        let left = row.columns.left[channel].as_ptr().add(x);
        let right = row.columns.right[channel].as_ptr().add(x);
        (&*left.cast::<[i32; 8]>(), _mm256_sub_epi32(_mm256_loadu_si256(right.cast()), _mm256_loadu_si256(left.cast())))
    };
    // Shuffle masks that widen one byte of a window into a lane. The first two lanes of each half
    // come from one register of windows and the last two from another; 0x80 gives a zero.
    let pick_left =
        _mm256_or_si256(_mm256_setr_epi32(0, 8, 0, 8, 0, 8, 0, 8), _mm256_set1_epi32(0x8080_8000_u32 as i32));
    let pick_right = _mm256_add_epi32(pick_left, distance);
    let blend = |start: i32| {
        // Plain loads: the gather instruction is slower than these on many CPUs.
        // SAFETY: the caller vouches that each window lies inside the pixels.
        let window = |lane: usize| unsafe {
            row.pixels.as_ptr().add(start as usize + offsets[lane] as usize).cast::<i64>().read_unaligned()
        };
        let first = _mm256_setr_epi64x(window(0), window(1), window(4), window(5));
        let last = _mm256_setr_epi64x(window(2), window(3), window(6), window(7));
        let pick = |mask| {
            _mm256_cvtepi32_ps(_mm256_blend_epi32::<0b1100_1100>(
                _mm256_shuffle_epi8(first, mask),
                _mm256_shuffle_epi8(last, mask),
            ))
        };
        let left = pick(pick_left);
        _mm256_fmadd_ps(_mm256_sub_ps(pick(pick_right), left), right_weight, left)
    };
    let [upper_start, lower_start] = row.starts[channel];
    let upper = blend(upper_start);
    // Subsampled colour often has both taps in one row, and whole ratios give the lower no weight.
    [upper, if upper_start == lower_start || row.lower_weight == 0.0 { upper } else { blend(lower_start) }]
}
