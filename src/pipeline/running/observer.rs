//! Reads a running appliance from any thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use parking_lot::Mutex;

use super::figures::{ModelBoard, Seen};
use super::interpreter::Surroundings;
use super::planner::PlanBoard;
use super::serving::Workers;
use super::statistics::live_measures;
use super::status::{
    BackendStatus, CameraFigures, FastPathStatus, GpuStatus, ModelStatus, PlanStatus, ReloadStatus, ServeStatus, Status,
};
use crate::pipeline::dispatch::ModelReading;
use crate::pipeline::loading::{DeployedModel, Deployment, Loader};
use crate::pipeline::memory::{MemoryReport, mebibytes};
use crate::pipeline::messages::{Identity, rounded};
use crate::schedule::{Account, CameraId, Seconds};
use crate::util::supervisor::Supervisor;
use crate::vision::Shape;

#[derive(Clone)]
pub struct StatusReader {
    pub(super) around: Surroundings,
    pub(super) loader: Arc<Loader>,
    pub(super) plan: Arc<Mutex<PlanBoard>>,
    pub(super) supervisor: Supervisor,
    pub(super) reloads: Arc<Mutex<ReloadStatus>>,
    pub(super) workers: Arc<Workers>,
}

/// What the figures of all models at one moment are drawn from.
struct Moment<'a> {
    deployment: &'a Deployment,
    accounts: Vec<Account>,
    plan: PlanBoard,
    first_turn: Seconds,
    now: Seconds,
}

impl StatusReader {
    pub fn identity(&self) -> &Identity {
        &self.around.identity
    }

    pub fn first_turn(&self) -> Option<Instant> {
        self.around.submitter.first_turn()
    }

    /// On the clock of `Sample` and `TurnSpan`.
    pub fn since_start(&self, moment: Instant) -> Seconds {
        self.around.submitter.since_start(moment)
    }

    pub fn model_names(&self) -> Vec<String> {
        self.around.roster.get().deployment.spec.models.iter().map(|model| model.name.clone()).collect()
    }

    /// Those in use, by index and bus id.
    pub fn discrete_gpus(&self) -> impl Iterator<Item = (usize, &str)> {
        let gpus = self.around.roster.get().deployment.gpus();
        gpus.into_iter().filter_map(|(gpu, _)| Some((gpu.index, gpu.bus_id.as_deref()?)))
    }

    pub fn memory(&self) -> MemoryReport {
        self.around.roster.get().deployment.memory(&self.loader.accounts)
    }

    /// Why it cannot do its job. A missing camera or a paused model is no such reason.
    pub fn health_error(&self) -> Option<String> {
        if let Some(failure) = self.supervisor.failure() {
            return Some(failure.to_string());
        }
        let roster = self.around.roster.get();
        let is_failing = |id| self.around.submitter.read(|it| it.model(id)).is_some_and(|model| model.is_failing);
        let is_all_failing = !roster.models.is_empty() && roster.models.keys().copied().all(is_failing);
        is_all_failing.then(|| "every model is failing".into())
    }

    pub fn status(&self) -> Status {
        let (Surroundings { submitter, roster, events, .. }, chosen) = (&self.around, self.loader.chosen());
        let (roster, now) = (roster.get(), submitter.now());
        let moment = Moment {
            deployment: &roster.deployment,
            accounts: submitter.read(|dispatcher| dispatcher.accounts()),
            plan: self.plan.lock().clone(),
            first_turn: self.first_turn().map_or(now, |at| self.since_start(at)),
            now,
        };
        let model_status = |model: &Arc<DeployedModel>| {
            let reading = submitter.read(|dispatcher| dispatcher.model(model.id))?;
            moment.model_status(model, reading, &roster.models[&model.id])
        };
        let gpus = roster.deployment.gpus().into_iter().map(|(gpu, _)| GpuStatus {
            index: gpu.index,
            name: gpu.name.clone(),
            integrated: gpu.integrated,
            bus_id: gpu.bus_id.clone(),
            memory_total_mb: gpu.total_memory as u64 >> 20,
            reading: None,
        });
        let cameras = roster.deployment.cameras.iter();
        Status {
            uptime_s: now as u64,
            backend: BackendStatus {
                name: chosen.backend.name(),
                description: chosen.backend.description(),
                fallback_reason: chosen.fallback_reason,
            },
            fast_paths: fast_paths(&roster.deployment),
            policy: roster.deployment.spec.policy.name(),
            plan: PlanStatus { fits: moment.plan.verdict.fits(), verdict: moment.plan.verdict.clone() },
            loading: self.loader.activity(),
            reloads: self.reloads.lock().clone(),
            models: roster.deployment.models.iter().filter_map(model_status).collect(),
            cameras: cameras
                .map(|it| (it.settings.name.clone(), roster.cameras[&it.id].status.lock().clone()))
                .collect(),
            gpus: gpus.collect(),
            events_dropped: events.dropped(),
        }
    }
}

impl Moment<'_> {
    /// `None` for a model that a reload is just taking away.
    fn model_status(&self, model: &DeployedModel, reading: ModelReading, board: &ModelBoard) -> Option<ModelStatus> {
        let mut seen = board.cameras.lock().clone();
        let (mut cameras, mut zones, mut lines) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let mut all_findings = Vec::new();
        for camera in self.deployment.cameras_of(model) {
            let Some(account) = self.accounts.iter().find(|it| it.model == model.id && it.camera == camera.id) else {
                continue;
            };
            let seen = seen.remove(&camera.id).unwrap_or_default();
            for (name, place) in seen.places.iter().cloned() {
                let of_its_kind = if matches!(place.shape, Shape::Zone { .. }) { &mut zones } else { &mut lines };
                of_its_kind.insert(name, place);
            }
            all_findings.extend(seen.latest.as_ref().map(|latest| latest.findings.clone()));
            cameras.insert(camera.settings.name.clone(), self.camera_figures(model, account, seen));
        }
        let serve = self.serve_status(model, &reading, board);
        let (camera, mut figures) = match CameraFigures::combine(&cameras) {
            Some((camera, figures)) => {
                (Some(camera), CameraFigures { results: board.numbering.results.load(Ordering::Relaxed), ..figures })
            }
            None => (None, CameraFigures::of_clients(serve.as_ref()?)),
        };
        if cameras.len() > 1 {
            figures.sees = super::status::summarise(&all_findings);
        }
        let state = match (reading.is_enabled, reading.is_failing) {
            (false, _) => "paused",
            (true, true) => "failing",
            (true, false) => "running",
        };
        Some(ModelStatus {
            name: model.spec.name.clone(),
            state,
            enabled: reading.is_enabled,
            error: reading.error,
            camera,
            on: model.spec.on.as_ref().map(|on| on.parent.clone()),
            figures,
            slices: model.engines[0].arrangement.slices,
            threshold: reading.threshold,
            memory_mb: Some(model.memory().bytes()).filter(|bytes| *bytes > 0).map(mebibytes),
            backend: model.engines[0].backend.name(),
            placement: model.placement.clone(),
            zones,
            lines,
            cameras,
            serve,
        })
    }

    fn serve_status(&self, model: &DeployedModel, reading: &ModelReading, board: &ModelBoard) -> Option<ServeStatus> {
        let account = self.accounts.iter().find(|it| it.model == model.id && it.camera == CameraId::CLIENTS)?;
        let figures = board.clients.figures();
        let (fps, wait_p99) = figures.rate_and_wait(self.now);
        Some(ServeStatus {
            fps: rounded(fps),
            target_fps: account.target_fps,
            granted_fps: granted_fps(account),
            waiting: reading.waiting_requests,
            wait_p99_ms: wait_p99.map(|wait| rounded(wait * 1e3)),
            answered: figures.answered,
            refused: figures.refused(),
            last_refusal: figures.last_refusal,
            short: self.plan.shorts.get(&(model.id, CameraId::CLIENTS)).cloned(),
            wait: figures.runs.latency,
        })
    }

    fn camera_figures(&self, model: &DeployedModel, account: &Account, seen: Seen) -> CameraFigures {
        let granted_fps = granted_fps(account);
        let measures =
            live_measures(&seen.recent.samples(), self.first_turn, self.now, granted_fps.filter(|fps| *fps > 0.0));
        let findings = seen.latest.map(|latest| latest.findings);
        let wanted_labels = model.interpretation.iter().flat_map(|it| it.decoder.wanted_labels());
        CameraFigures {
            fps: rounded(measures.fps),
            target_fps: account.target_fps,
            granted_fps,
            // Crops come when they are found, so they have no beat to keep.
            jitter_p99_ms: measures.jitter_p99_ms.map(rounded).filter(|_| model.spec.on.is_none()),
            latency_p99_ms: measures.latency_p99_ms.map(rounded),
            missed: account.counts.missed,
            results: seen.recent.latency.count,
            sees: findings.as_ref().map_or(String::new(), |findings| findings.summary()),
            counts: wanted_labels.map(|label| (label, 0)).chain(findings.iter().flat_map(|it| it.counts())).collect(),
            tracks: seen.tracks,
            short: self.plan.shorts.get(&(model.id, account.camera)).cloned(),
            latency: seen.recent.latency,
            inference: seen.recent.inference,
        }
    }
}

/// A target stays exactly as it was given.
fn granted_fps(account: &Account) -> Option<f64> {
    account.granted_fps().map(|fps| if Some(fps) == account.target_fps { fps } else { rounded(fps) })
}

fn fast_paths(deployment: &Deployment) -> Vec<FastPathStatus> {
    let backends = deployment.models.iter().flat_map(|model| &model.engines).map(|engine| &engine.backend);
    let by_gpu: BTreeMap<usize, _> = backends.filter_map(|backend| Some((backend.gpu()?.0.index, backend))).collect();
    let mut paths = Vec::new();
    for (gpu, backend) in by_gpu {
        for verdict in backend.fast_paths() {
            if verdict.model.as_ref().is_none_or(|model| deployment.model_named(model).is_some()) {
                let (used, reason) = (verdict.is_used(), verdict.explanation());
                paths.push(FastPathStatus { path: verdict.path, gpu, model: verdict.model, used, reason });
            }
        }
    }
    paths
}
