//! How the appliance stands, in the form in which it is published.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::statistics::Histogram;
use crate::backend::Placement;
use crate::camera::CameraStatus;
use crate::telemetry::GpuReading;
use crate::vision::{Counts, Shape};

#[derive(Clone, Debug, Serialize)]
pub struct ModelStatus {
    #[serde(skip)]
    pub name: String,
    /// `running`, `paused` or `failing`.
    pub state: &'static str,
    pub enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub camera: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<Arc<str>>,
    pub fps: f64,
    pub target_fps: Option<f64>,
    /// Lower than the target while the device is overloaded.
    pub granted_fps: Option<f64>,
    pub jitter_p99_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
    pub missed: u64,
    pub results: u64,
    pub slices: usize,
    pub threshold: Option<f32>,
    /// `None` for a simulated model.
    pub memory_mb: Option<f64>,
    pub backend: &'static str,
    pub placement: Placement,
    /// What it saw last, in a few words and by label.
    pub sees: String,
    pub counts: BTreeMap<Arc<str>, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tracks: Option<usize>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub zones: BTreeMap<String, PlaceStatus>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lines: BTreeMap<String, PlaceStatus>,
    #[serde(skip)]
    pub latency: Histogram,
    #[serde(skip)]
    pub inference: Histogram,
}

#[derive(Clone, Debug, Serialize)]
pub struct PlaceStatus {
    #[serde(flatten)]
    pub shape: Shape,
    #[serde(flatten)]
    pub all: Tally,
    pub labels: BTreeMap<Arc<str>, Tally>,
}

/// A line has no `occupancy` and no `seconds`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Tally {
    #[serde(rename = "in")]
    pub inward: u64,
    #[serde(rename = "out")]
    pub outward: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occupancy: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
}

impl PlaceStatus {
    pub fn new(shape: &Shape, totals: &BTreeMap<Arc<str>, Counts>, occupancy: &BTreeMap<Arc<str>, usize>) -> Self {
        let is_zone = matches!(shape, Shape::Zone { .. });
        let of = |is_counted: &dyn Fn(&str) -> bool| {
            let totals = || totals.iter().filter(|(label, _)| is_counted(label)).map(|(_, counts)| counts);
            let inside = occupancy.iter().filter(|(label, _)| is_counted(label)).map(|(_, count)| count).sum();
            Tally {
                inward: totals().map(|counts| counts.inward).sum(),
                outward: totals().map(|counts| counts.outward).sum(),
                occupancy: is_zone.then_some(inside),
                seconds: is_zone
                    .then(|| crate::pipeline::rounded(totals().fold(0.0, |sum, counts| sum + counts.seconds))),
            }
        };
        let labels = totals.keys().map(|label| (label.clone(), of(&|other| other == &**label))).collect();
        Self { shape: shape.clone(), all: of(&|_| true), labels }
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
    /// Of a discrete one, where telemetry has filled it in.
    #[serde(flatten)]
    pub reading: Option<GpuReading>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub uptime_s: u64,
    pub backend: BackendStatus,
    pub policy: &'static str,
    /// In the file's order.
    #[serde(serialize_with = "by_name")]
    pub models: Vec<ModelStatus>,
    pub cameras: BTreeMap<String, CameraStatus>,
    pub gpus: Vec<GpuStatus>,
    pub events_dropped: u64,
}

fn by_name<S: serde::Serializer>(models: &[ModelStatus], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(models.iter().map(|model| (&model.name, model)))
}
