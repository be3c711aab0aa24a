//! From a network's numbers to probabilities.

pub fn sigmoid(logit: f32) -> f32 {
    (1.0 + (-logit).exp()).recip()
}

pub fn logit(probability: f32) -> f32 {
    (probability / (1.0 - probability)).ln()
}

/// The highest logit, and the sum of the exponentials of all after it is taken off.
pub fn softmax_divisor(logits: impl Iterator<Item = f32> + Clone) -> (f32, f32) {
    let highest = logits.clone().fold(f32::NEG_INFINITY, f32::max);
    (highest, logits.map(|logit| (logit - highest).exp()).sum())
}

pub fn softmax(logits: &[f32]) -> Vec<f32> {
    let (highest, divisor) = softmax_divisor(logits.iter().copied());
    logits.iter().map(|logit| (logit - highest).exp() / divisor).collect()
}

/// The index and the value of the first of the highest. NaN is passed over.
pub fn best(scores: impl Iterator<Item = f32>) -> (usize, f32) {
    scores.enumerate().fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best })
}

/// The rounding of FP16 and of quantised models takes a probability at most this far beyond 0 or 1.
const ROUNDING: f32 = 0.01;
pub const MIN_PROBABILITY: f32 = -ROUNDING;

pub fn is_probability(value: f32) -> bool {
    (MIN_PROBABILITY..=1.0 + ROUNDING).contains(&value)
}

pub fn is_distribution(values: &[f32]) -> bool {
    values.iter().all(|value| is_probability(*value)) && (values.iter().sum::<f32>() - 1.0).abs() < 2.0 * ROUNDING
}
