//! The one loop of decoding that reads a whole output: 672,000 scores for a YOLOv8.

use super::scores::MIN_PROBABILITY;

/// For each of `rows` candidates, its highest score. `scores` has all candidates' first class, then
/// all their second, and so on. NaN and negative scores count as infinite, so that their rows are looked at.
pub fn highest_by_row(scores: &[f32], rows: usize) -> Vec<f32> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(scores: &[f32], rows: usize) -> Vec<f32> {
            scan(scores, rows)
        }
        // SAFETY: the CPU has the feature.
        return unsafe { with_avx2(scores, rows) };
    }
    scan(scores, rows)
}

/// Written so that the compiler vectorises it. Four classes at a time spare most of the stores.
#[inline(always)]
fn scan(scores: &[f32], rows: usize) -> Vec<f32> {
    let higher = |best: f32, score: f32| {
        let score = if score >= MIN_PROBABILITY { score } else { f32::INFINITY };
        if score > best { score } else { best }
    };
    let mut highest = vec![f32::NEG_INFINITY; rows];
    let mut classes = scores.chunks_exact(rows);
    while let Some(first) = classes.next() {
        let [second, third, fourth] = [(); 3].map(|()| classes.next().unwrap_or(first));
        for ((((best, a), b), c), d) in highest.iter_mut().zip(first).zip(second).zip(third).zip(fourth) {
            *best = higher(higher(higher(higher(*best, *a), *b), *c), *d);
        }
    }
    highest
}
