//! What a turn is expected to cost, learned from the turns before it (rule 6).

use super::workload::Seconds;

#[derive(Clone, Debug)]
pub struct CostEstimate {
    pub expected: Seconds,
    /// What was measured before the run.
    pub at_start: Seconds,
    last_two: [Seconds; 2],
}

impl CostEstimate {
    pub fn new(cost: Seconds) -> Self {
        Self { expected: cost, at_start: cost, last_two: [cost; 2] }
    }

    pub fn observe(&mut self, measured: Seconds) {
        // The lower bound keeps the estimate off zero, from which doubling could not lift it.
        let sample = measured.min(2.0 * self.expected).max(1e-6);
        let far_off = (sample - self.expected).abs() > 0.15 * self.expected;
        self.expected += if far_off { 0.5 } else { 0.1 } * (sample - self.expected);
        self.last_two = [self.last_two[1], sample];
    }

    /// As much of the estimate as both latest turns bear out: one slow turn is not an overload.
    pub fn confirmed(&self) -> Seconds {
        self.expected.min(self.last_two[0]).min(self.last_two[1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weighs_near_far_and_absurd_samples_differently() {
        for (sample, expected) in [(11.0, 10.1), (14.0, 12.0), (500.0, 15.0), (5.0, 7.5)] {
            let mut estimate = CostEstimate::new(10.0);
            estimate.observe(sample);
            assert!((estimate.expected - expected).abs() < 1e-9, "{sample}: {estimate:?}");
            assert!(estimate.confirmed() <= 10.0);
        }
    }
}
