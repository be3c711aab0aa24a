//! How the appliance stands, in the form in which it is published.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::statistics::Histogram;
use crate::backend::Placement;
use crate::camera::CameraStatus;
use crate::pipeline::loading::Proof;
use crate::schedule::{Busy, Cause, Verdict};
use crate::telemetry::GpuReading;
use crate::util::state_folder::FileHealth;
use crate::vision::{Findings, Shape, Tally, Tiling, rounded};

#[derive(Clone, Debug, Serialize)]
pub struct ModelStatus {
    #[serde(skip)]
    pub name: String,
    /// `running`, `paused` or `failing`.
    pub state: &'static str,
    pub enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Of several, the one with the lowest rate. A model that only serves has none, and the figures of its clients.
    pub camera: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<String>,
    /// Of several cameras: the worst rate, jitter and latency, and the sum of the counts.
    #[serde(flatten)]
    pub figures: CameraFigures,
    /// This is of its file, followed by any files of weights. A simulated model has none.
    pub sha256: Option<String>,
    pub slices: usize,
    pub threshold: Option<f32>,
    /// `None` for a simulated model.
    pub memory_mb: Option<f64>,
    pub backend: &'static str,
    /// `None` unless it is on TensorRT.
    #[serde(flatten)]
    pub proof: Option<Proof>,
    pub placement: Placement,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub zones: BTreeMap<String, PlaceStatus>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lines: BTreeMap<String, PlaceStatus>,
    #[serde(skip_serializing_if = "is_not_several")]
    pub cameras: BTreeMap<String, CameraFigures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serve: Option<ServeStatus>,
}

/// How a model does for its clients.
#[derive(Clone, Debug, Serialize)]
pub struct ServeStatus {
    pub fps: f64,
    pub target_fps: Option<f64>,
    pub granted_fps: Option<f64>,
    pub waiting: usize,
    /// From a request's place in the queue to its first turn.
    pub wait_p99_ms: Option<f64>,
    pub answered: u64,
    /// The keys are the names of `Reason`.
    pub refused: BTreeMap<&'static str, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_refusal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short: Option<Short>,
    /// The model's endpoint for Frigate fills this in, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frigate: Option<FrigateStatus>,
    #[serde(skip)]
    pub wait: Histogram,
}

#[derive(Clone, Debug, Serialize)]
pub struct FrigateStatus {
    /// The time since Frigate last sent a picture. It is `None` if Frigate has sent none since the start.
    pub last_asked_s: Option<u64>,
}

fn is_not_several(cameras: &BTreeMap<String, CameraFigures>) -> bool {
    cameras.len() <= 1
}

/// How a model does on one camera.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CameraFigures {
    pub fps: f64,
    pub target_fps: Option<f64>,
    /// Lower than the target while the device is overloaded, or the camera gives less.
    pub granted_fps: Option<f64>,
    /// This is `None` without a `max_fps`.
    #[serde(flatten)]
    pub lending: Option<LendingFigures>,
    /// `tiles` is the columns and rows that are in use, also where the configuration says `"auto"`.
    #[serde(flatten)]
    pub tiling: Tiling,
    /// This is given only for one of several cameras, if it has a threshold of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f32>,
    pub jitter_p99_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
    pub missed: u64,
    pub results: u64,
    /// These results had impossible values or came too late, and were not published.
    pub dropped_results: u64,
    /// What it saw last, in a few words and by label.
    pub sees: String,
    pub counts: BTreeMap<Arc<str>, usize>,
    /// The labels that are in view now, or `None` while the model cannot see. One value says both, so that they
    /// agree even when telemetry comes in parts.
    pub current_counts: Option<BTreeMap<Arc<str>, usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tracks: Option<usize>,
    /// While the rate is too low to follow what moves, this is the rate that would do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed_fps: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short: Option<Short>,
    #[serde(skip)]
    pub latency: Histogram,
    #[serde(skip)]
    pub inference: Histogram,
}

/// What a model is lent on one camera, and why.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LendingFigures {
    pub max_fps: f64,
    /// This is `None` while the camera is quiet.
    pub busy: Option<Busy>,
    /// The part of `fps` that is lent.
    pub lent_fps: f64,
    pub lent_results: u64,
    /// The new objects that promised turns have found in pictures that were judged quiet.
    pub gate_misses: u64,
}

impl LendingFigures {
    /// Two cameras together have the higher rates, the stronger reason, and the sums of the counts.
    fn combine(self, other: Self) -> Self {
        Self {
            max_fps: self.max_fps.max(other.max_fps),
            busy: self.busy.into_iter().chain(other.busy).min(),
            lent_fps: self.lent_fps.max(other.lent_fps),
            lent_results: self.lent_results + other.lent_results,
            gate_misses: self.gate_misses + other.gate_misses,
        }
    }
}

impl CameraFigures {
    /// What stands for them where a model has no camera.
    pub fn of_clients(serve: &ServeStatus) -> Self {
        let ServeStatus { fps, target_fps, granted_fps, answered, .. } = *serve;
        Self { fps, target_fps, granted_fps, results: answered, ..Self::default() }
    }

    /// The camera with the lowest rate, and the figures of them all. `None` if there are none.
    pub fn combine(cameras: &BTreeMap<String, Self>) -> Option<(String, Self)> {
        let (name, worst) = cameras.iter().min_by(|(_, a), (_, b)| a.fps.total_cmp(&b.fps))?;
        let all = || cameras.values();
        let current_counts: Option<Vec<_>> = all().map(|camera| camera.current_counts.as_ref()).collect();
        let combined = Self {
            granted_fps: all().filter_map(|camera| camera.granted_fps).reduce(f64::min),
            lending: all().filter_map(|camera| camera.lending).reduce(LendingFigures::combine),
            tiling: if all().all(|camera| camera.tiling == worst.tiling) {
                worst.tiling.clone()
            } else {
                Tiling::default()
            },
            threshold: None,
            jitter_p99_ms: all().filter_map(|camera| camera.jitter_p99_ms).reduce(f64::max),
            latency_p99_ms: all().filter_map(|camera| camera.latency_p99_ms).reduce(f64::max),
            missed: all().map(|camera| camera.missed).sum(),
            results: all().map(|camera| camera.results).sum(),
            dropped_results: all().map(|camera| camera.dropped_results).sum(),
            counts: sum_by_label(all().map(|camera| &camera.counts)),
            current_counts: current_counts.map(sum_by_label),
            tracks: all().map(|camera| camera.tracks).sum(),
            needed_fps: all().filter_map(|camera| camera.needed_fps).reduce(f64::max),
            short: worst.short.clone().or_else(|| all().find_map(|camera| camera.short.clone())),
            ..worst.clone()
        };
        Some((name.clone(), combined))
    }
}

fn sum_by_label<'a>(all: impl IntoIterator<Item = &'a BTreeMap<Arc<str>, usize>>) -> BTreeMap<Arc<str>, usize> {
    let mut sums = BTreeMap::new();
    for (label, count) in all.into_iter().flatten() {
        *sums.entry(label.clone()).or_default() += count;
    }
    sums
}

/// What several cameras show together, in a few words.
pub fn summarise(findings: &[Arc<Findings>]) -> String {
    if findings.iter().all(|findings| matches!(**findings, Findings::Detections(_))) && !findings.is_empty() {
        return Findings::Detections(findings.iter().flat_map(|findings| findings.detections().to_vec()).collect())
            .summary();
    }
    findings.iter().take(3).map(|findings| findings.summary()).collect::<Vec<_>>().join(", ")
}

/// Why a model is short of its rate, and what to change.
#[derive(Clone, Debug, Serialize)]
pub struct Short {
    pub cause: Cause,
    pub advice: String,
    pub fps: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct PlaceStatus {
    /// This is given only for a model that has several cameras.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub camera: Option<Arc<str>>,
    #[serde(flatten)]
    pub shape: Shape,
    #[serde(flatten)]
    pub all: PlaceCounts,
    /// A line has none. For a zone it is the occupancy, or `Some(None)` while the model cannot see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_occupancy: Option<Option<usize>>,
    pub labels: BTreeMap<Arc<str>, PlaceCounts>,
    /// When the totals began, if that is known.
    pub since: Option<String>,
    /// The history fills this in, once it has been read.
    pub today: Option<DayCounts>,
}

/// What has been counted at a zone or a line today, in the machine's time zone.
#[derive(Clone, Debug, Serialize)]
pub struct DayCounts {
    #[serde(rename = "in")]
    pub inward: u64,
    #[serde(rename = "out")]
    pub outward: u64,
    /// These two are of the stays that have ended, if there are any.
    pub mean_stay_s: Option<f64>,
    pub longest_stay_s: Option<f64>,
    /// This is midnight, unless nothing is known of the day's first part.
    pub since: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct AlertStatus {
    pub model: String,
    pub trigger: &'static str,
    /// How many have been raised and have not ended. This is `None` for an alert that has no end.
    pub active: Option<usize>,
    /// How often it has been raised since the start, and when it last was.
    pub count: u64,
    pub last: Option<String>,
}

/// A line has no `occupancy` and no `seconds`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PlaceCounts {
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
    pub fn new(Tally { place, totals, occupancy }: &Tally, camera: Option<Arc<str>>) -> Self {
        let is_zone = matches!(place.shape, Shape::Zone { .. });
        let of = |is_counted: &dyn Fn(&str) -> bool| {
            let totals = || totals.iter().filter(|(label, _)| is_counted(label)).map(|(_, counts)| counts);
            let inside = occupancy.iter().filter(|(label, _)| is_counted(label)).map(|(_, count)| count).sum();
            PlaceCounts {
                inward: totals().map(|counts| counts.inward).sum(),
                outward: totals().map(|counts| counts.outward).sum(),
                occupancy: is_zone.then_some(inside),
                seconds: is_zone.then(|| rounded(totals().fold(0.0, |sum, counts| sum + counts.seconds))),
            }
        };
        let labels = totals.keys().map(|label| (label.clone(), of(&|other| other == &**label))).collect();
        let current_occupancy = is_zone.then_some(None);
        Self {
            camera,
            shape: place.shape.clone(),
            all: of(&|_| true),
            current_occupancy,
            labels,
            since: None,
            today: None,
        }
    }
}

/// Whether the rates that are asked for now fit, at the costs that were last seen.
#[derive(Clone, Debug, Serialize)]
pub struct PlanStatus {
    pub fits: bool,
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// The SHA-256 of the configuration that is in effect. The demo has none.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ConfigDigests {
    /// This is of all its files, one after another in the order in which they are merged.
    pub config_sha256: Option<String>,
    /// Each file's own, by its path and in that order.
    pub config_files: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ReloadStatus {
    #[serde(flatten)]
    pub digests: ConfigDigests,
    /// The value of `uptime_s` when that configuration took effect.
    pub applied_at_s: u64,
    /// The number of reloads that have ended, well or not.
    pub reloads: u64,
    /// This says what a reload waits for, from when a change is noticed until it has been applied or refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_reload: Option<String>,
    /// Why the last one failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reload_error: Option<String>,
    /// The keys of the file that are not in effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs_restart: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct BackendStatus {
    pub name: &'static str,
    pub description: String,
    pub fallback_reason: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FastPathStatus {
    pub path: crate::backend::FastPath,
    pub gpu: usize,
    /// `None` for a path that serves every model.
    pub model: Option<String>,
    pub used: bool,
    pub reason: String,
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
    pub fast_paths: Vec<FastPathStatus>,
    pub policy: &'static str,
    pub plan: PlanStatus,
    /// What is being read, built or measured for a change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loading: Option<String>,
    /// How long that has gone on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loading_s: Option<u64>,
    #[serde(flatten)]
    pub reloads: ReloadStatus,
    /// The models are in the order of the configuration file.
    #[serde(serialize_with = "by_name")]
    pub models: Vec<ModelStatus>,
    pub cameras: BTreeMap<String, CameraStatus>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub alerts: BTreeMap<String, AlertStatus>,
    pub gpus: Vec<GpuStatus>,
    pub events_dropped: u64,
    #[serde(rename = "totals_error", serialize_with = "as_error")]
    pub totals_file: FileHealth,
    /// The state folder's other small files.
    #[serde(rename = "state_error", serialize_with = "as_error")]
    pub state_files: FileHealth,
}

fn as_error<S: serde::Serializer>(health: &FileHealth, serializer: S) -> Result<S::Ok, S::Error> {
    health.error.serialize(serializer)
}

fn by_name<S: serde::Serializer>(models: &[ModelStatus], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(models.iter().map(|model| (&model.name, model)))
}
