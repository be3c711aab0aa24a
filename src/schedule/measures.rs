//! FPS, worst second, jitter and latency, from the times of results.

use serde::{Deserialize, Serialize};

use super::workload::Seconds;

/// Every measure leaves out this much of the start.
pub const WARM_UP: Seconds = 2.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub at: Seconds,
    pub latency: Seconds,
}

#[derive(Clone, Debug, Default)]
pub struct Measures {
    pub fps: f64,
    /// Results in each whole second.
    pub per_second: Vec<u32>,
    pub jitter_p99_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
}

impl Measures {
    pub fn worst_second(&self) -> u32 {
        self.per_second.iter().copied().min().unwrap_or(0)
    }
}

/// Measures one or more separate stretches of a run, each its results in order with its start and
/// end. Without a `target_fps`, jitter is taken against the mean interval.
pub fn measure(stretches: &[(&[Sample], Seconds, Seconds)], target_fps: Option<f64>) -> Measures {
    let mut intervals = Vec::new();
    let mut latencies = Vec::new();
    let mut per_second = Vec::new();
    let mut counted = 0.0;
    let mut time = 0.0;
    for &(samples, from, to) in stretches {
        let inside = &samples[samples.partition_point(|sample| sample.at < from)..];
        let inside = &inside[..inside.partition_point(|sample| sample.at <= to)];
        intervals.extend(inside.windows(2).map(|pair| pair[1].at - pair[0].at));
        latencies.extend(inside.iter().map(|sample| sample.latency));
        let mut seconds = vec![0; (to - from + 1e-9) as usize];
        for sample in inside {
            if let Some(count) = seconds.get_mut((sample.at - from) as usize) {
                *count += 1;
            }
        }
        per_second.append(&mut seconds);
        // Whole intervals give a rate that does not jump with the edges of the stretch; silence at
        // either edge, beyond the longest interval, still counts against it.
        let (results, span) = match inside {
            [first, .., last] => {
                let usual = inside.windows(2).map(|pair| pair[1].at - pair[0].at).fold(0.0, f64::max);
                let silence = (first.at - from - usual).max(0.0) + (to - last.at - usual).max(0.0);
                (inside.len() - 1, last.at - first.at + silence)
            }
            _ => (inside.len(), (to - from).max(0.0)),
        };
        counted += results as f64;
        time += span;
    }
    let fps = if time > 0.0 { counted / time } else { 0.0 };
    let period = target_fps.unwrap_or(fps).recip();
    let mut jitters: Vec<f64> = intervals.iter().map(|interval| (interval - period).abs()).collect();
    let p99_ms = |values: &mut [f64]| percentile(values, 0.99).map(|seconds| seconds * 1e3);
    Measures { fps, per_second, jitter_p99_ms: p99_ms(&mut jitters), latency_p99_ms: p99_ms(&mut latencies) }
}

/// By nearest rank. Reorders `values`.
pub fn percentile(values: &mut [f64], share: f64) -> Option<f64> {
    let rank = ((values.len() as f64 * share).ceil() as usize).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_tenth(count: u32) -> Vec<Sample> {
        (0..count).map(|index| Sample { at: 0.05 + f64::from(index) / 10.0, latency: 0.02 }).collect()
    }

    #[test]
    fn a_gap_shows_in_rate_worst_second_and_jitter() {
        let mut samples = every_tenth(50);
        samples.drain(22..25);
        let measures = measure(&[(&samples, 0.0, 5.0)], Some(10.0));
        assert!((measures.fps - 46.0 / 4.9).abs() < 1e-9);
        assert_eq!(measures.per_second, [10, 10, 7, 10, 10]);
        assert!((measures.jitter_p99_ms.unwrap() - 300.0).abs() < 1e-6);
        assert_eq!(measures.latency_p99_ms, Some(20.0));
    }

    #[test]
    fn a_model_that_stopped_does_not_keep_its_rate() {
        let measures = measure(&[(&every_tenth(50), 0.0, 10.0)], Some(10.0));
        assert!((measures.fps - 5.0).abs() < 0.05, "{measures:?}");
        assert_eq!(measure(&[(&[], 0.0, 10.0)], None).jitter_p99_ms, None);
    }
}
