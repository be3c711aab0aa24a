//! How each model is doing, in bounded memory.

use std::collections::VecDeque;

use crate::schedule::{Measures, Sample, Seconds, WARM_UP, measure};

/// Live figures are over this much time, or over the last few results of a slower model.
pub const WINDOW: Seconds = 10.0;
const MIN_KEPT: usize = 3;

#[derive(Clone, Default)]
pub struct Recent {
    samples: VecDeque<Sample>,
    /// For each of the samples, whether its result was lent.
    are_lent: VecDeque<bool>,
    /// The number of lent results since the start.
    pub lent: u64,
    pub latency: Histogram,
    pub inference: Histogram,
}

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// How many were no longer than each of `BOUNDS`.
    pub within: [u64; Self::BOUNDS.len()],
    pub count: u64,
    pub sum: Seconds,
}

impl Histogram {
    pub const BOUNDS: [Seconds; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

    fn observe(&mut self, time: Seconds) {
        for (count, _) in self.within.iter_mut().zip(Self::BOUNDS).filter(|(_, bound)| time <= *bound) {
            *count += 1;
        }
        self.count += 1;
        self.sum += time;
    }
}

impl Recent {
    pub fn record(&mut self, sample: Sample, device_time: Seconds, is_lent: bool) {
        self.samples.push_back(sample);
        self.are_lent.push_back(is_lent);
        self.lent += u64::from(is_lent);
        while self.samples.len() > MIN_KEPT && self.samples[0].at < sample.at - WINDOW {
            self.samples.pop_front();
            self.are_lent.pop_front();
        }
        self.latency.observe(sample.latency);
        self.inference.observe(device_time);
    }

    pub fn latest_time(&self) -> Option<Seconds> {
        self.samples.back().map(|sample| sample.at)
    }

    /// Returns the share of the results of the last `WINDOW` that were lent.
    pub fn lent_share(&self, now: Seconds) -> f64 {
        let first = self.samples.partition_point(|sample| sample.at < now - WINDOW);
        let lent = self.are_lent.range(first..).filter(|is_lent| **is_lent).count();
        lent as f64 / (self.samples.len() - first).max(1) as f64
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.samples.iter().copied().collect()
    }
}

/// Leaves out the warm-up as soon as there is something after it to go by.
pub fn live_measures(samples: &[Sample], first_turn: Seconds, now: Seconds, target_fps: Option<f64>) -> Measures {
    let warm = first_turn + WARM_UP;
    let start = if samples.iter().filter(|sample| sample.at >= warm).count() >= 2 { warm } else { first_turn };
    let oldest = samples.first().map_or(now, |sample| sample.at);
    let is_slow =
        samples.len() <= MIN_KEPT && target_fps.is_none_or(|fps| (now - oldest) * fps <= (MIN_KEPT + 1) as f64);
    measure(&[(samples, start.max(if is_slow { oldest.min(now - WINDOW) } else { now - WINDOW }), now)], target_fps)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vision::rounded;

    fn fps_at(now: Seconds, fps: f64, until: Seconds) -> f64 {
        let mut recent = Recent::default();
        for at in (0..).map(|index| f64::from(index) / fps).take_while(|at| *at <= until) {
            recent.record(Sample { at, latency: 0.0 }, 0.0, false);
        }
        assert!(recent.samples.len() as f64 <= WINDOW * fps + MIN_KEPT as f64);
        rounded(live_measures(&recent.samples(), 0.0, now, Some(fps)).fps)
    }

    #[test]
    fn the_live_rate_is_right_early_late_for_slow_models_and_after_a_stop() {
        assert_eq!(fps_at(1.05, 10.0, 1.05), 10.0);
        assert_eq!(fps_at(500.05, 10.0, 500.05), 10.0);
        assert_eq!(fps_at(515.0, 0.05, 515.0), 0.05);
        assert_eq!(fps_at(515.0, 10.0, 500.0), 0.0);
    }
}
