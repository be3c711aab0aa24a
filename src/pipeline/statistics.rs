//! How each model is doing, in bounded memory.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::messages::rounded;
use crate::camera::CameraStatus;
use crate::schedule::{Measures, Sample, Seconds, WARM_UP, measure};

/// Live figures are over this much time, or over the last few results of a slower model.
const WINDOW: Seconds = 10.0;
const FEWEST_KEPT: usize = 3;

#[derive(Default)]
pub struct Recent {
    samples: VecDeque<Sample>,
    pub results: u64,
    /// What it saw last, in a few words.
    pub sees: String,
}

impl Recent {
    pub fn record(&mut self, sample: Sample, sees: String) {
        self.samples.push_back(sample);
        while self.samples.len() > FEWEST_KEPT && self.samples[0].at < sample.at - WINDOW {
            self.samples.pop_front();
        }
        self.results += 1;
        self.sees = sees;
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
        samples.len() <= FEWEST_KEPT && target_fps.is_none_or(|fps| (now - oldest) * fps <= (FEWEST_KEPT + 1) as f64);
    measure(&[(samples, start.max(if is_slow { oldest.min(now - WINDOW) } else { now - WINDOW }), now)], target_fps)
}

#[derive(Clone, Debug, Serialize)]
pub struct ModelStatus {
    #[serde(skip)]
    pub name: String,
    pub fps: f64,
    pub target_fps: Option<f64>,
    /// Lower than the target while the device is overloaded.
    pub granted_fps: Option<f64>,
    pub jitter_p99_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
    pub missed: u64,
    pub results: u64,
    pub slices: usize,
    /// What it has allocated through CUDA.
    pub memory_mb: Option<f64>,
    pub backend: &'static str,
    #[serde(skip)]
    pub sees: String,
}

impl ModelStatus {
    pub fn with(self, measures: &Measures) -> Self {
        Self {
            fps: rounded(measures.fps),
            jitter_p99_ms: measures.jitter_p99_ms.map(rounded),
            latency_p99_ms: measures.latency_p99_ms.map(rounded),
            ..self
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct BackendStatus {
    pub name: &'static str,
    pub description: String,
    pub fallback_reason: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct GpuStatus {
    pub index: usize,
    pub name: String,
    pub integrated: bool,
    pub bus_id: Option<String>,
    pub memory_total_mb: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub backend: BackendStatus,
    pub policy: &'static str,
    /// In the file's order.
    #[serde(serialize_with = "by_name")]
    pub models: Vec<ModelStatus>,
    pub cameras: BTreeMap<String, CameraStatus>,
    pub gpus: Vec<GpuStatus>,
}

fn by_name<S: serde::Serializer>(models: &[ModelStatus], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(models.iter().map(|model| (&model.name, model)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fps_at(now: Seconds, fps: f64, until: Seconds) -> f64 {
        let mut recent = Recent::default();
        for at in (0..).map(|index| f64::from(index) / fps).take_while(|at| *at <= until) {
            recent.record(Sample { at, latency: 0.0 }, String::new());
        }
        assert!(recent.samples.len() as f64 <= WINDOW * fps + FEWEST_KEPT as f64);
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
