//! From a network's numbers to probabilities.

pub fn sigmoid(logit: f32) -> f32 {
    (1.0 + (-logit).exp()).recip()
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

/// With room for the rounding of FP16 and of quantised models.
pub fn is_probability(value: f32) -> bool {
    (-0.01..=1.01).contains(&value)
}

pub fn is_distribution(values: &[f32]) -> bool {
    values.iter().all(|value| (0.0..=1.0).contains(value)) && (values.iter().sum::<f32>() - 1.0).abs() < 0.02
}
