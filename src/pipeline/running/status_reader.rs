//! The handle through which a running pipeline is read, from any thread.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::boards::{CameraResults, ModelBoard};
use super::planner::PlanBoard;
use super::shared::{Roster, Shared};
use super::statistics::live_measures;
use super::status::{
    BackendStatus, CameraFigures, FastPathStatus, GpuStatus, LendingFigures, ModelStatus, PlanStatus, ServeStatus,
    Status,
};
use super::totals;
use super::view::{self, View};
use crate::camera::CameraState;
use crate::error::{Error, Result};
use crate::pipeline::dispatch::ModelSnapshot;
use crate::pipeline::interpreter::Visibility;
use crate::pipeline::loading::{DeployedCamera, DeployedModel, Deployment};
use crate::pipeline::memory::{MemoryReport, mebibytes};
use crate::pipeline::messages::Identity;
use crate::pipeline::spec::{ModelSpec, SceneSettings};
use crate::schedule::{Account, CameraId, Seconds, TaskInput};
use crate::vision::{Shape, Tiles, Tiling, rounded};

/// A result says nothing of the present once it is older than this time and than this many of the model's periods.
const MIN_STALE_AGE: Seconds = 10.0;
const STALE_PERIODS: f64 = 3.0;

#[derive(Clone)]
pub struct StatusReader {
    shared: Arc<Shared>,
}

/// What the figures of all models at one moment are drawn from.
struct Moment<'a> {
    shared: &'a Shared,
    roster: &'a Roster,
    accounts: Vec<Account>,
    plan: PlanBoard,
    first_turn: Seconds,
    now: Seconds,
}

impl StatusReader {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    pub fn identity(&self) -> &Identity {
        &self.shared.identity
    }

    pub fn first_turn(&self) -> Option<Instant> {
        self.shared.submitter.first_turn()
    }

    /// Returns the moment on the clock of `Sample` and `TurnSpan`.
    pub fn since_start(&self, moment: Instant) -> Seconds {
        self.shared.submitter.since_start(moment)
    }

    pub fn model_names(&self) -> Vec<String> {
        self.shared.deployment().spec.models.iter().map(|model| model.name.clone()).collect()
    }

    /// Returns the local files that the running models were read from, with those that hold their weights.
    pub fn model_files(&self) -> Vec<PathBuf> {
        let deployment = self.shared.deployment();
        let fingerprints = deployment.models.iter().filter_map(|model| model.fingerprint.as_ref());
        fingerprints.flat_map(|fingerprint| fingerprint.paths()).collect()
    }

    pub fn model_spec(&self, name: &str) -> Option<ModelSpec> {
        self.shared.deployment().spec.model(name).cloned()
    }

    pub fn finds_boxes(&self, model: &str) -> bool {
        self.shared.deployment().model_named(model).is_some_and(|model| view::finds_boxes(model))
    }

    /// Returns the index and the bus id of each discrete GPU in use.
    pub fn discrete_gpus(&self) -> impl Iterator<Item = (usize, &str)> {
        let gpus = self.shared.deployment().gpus();
        gpus.into_iter().filter_map(|(gpu, _)| Some((gpu.index, gpu.bus_id.as_deref()?)))
    }

    pub fn memory(&self) -> MemoryReport {
        self.shared.deployment().memory(&self.shared.loader.accounts)
    }

    /// Returns why the pipeline cannot do its job.
    pub fn health_error(&self) -> Option<String> {
        self.shared.health_error()
    }

    pub fn camera_id(&self, name: &str) -> Option<CameraId> {
        self.shared.deployment().camera_named(name).map(|camera| camera.id)
    }

    pub fn scene(&self, camera: CameraId) -> Option<SceneSettings> {
        let deployment = self.shared.deployment();
        Some(deployment.spec.scene(&deployment.camera(camera)?.settings.name).clone())
    }

    pub fn is_camera_running(&self, camera: CameraId) -> bool {
        self.shared.roster().cameras.get(&camera).is_some_and(|board| board.status.lock().state == CameraState::Running)
    }

    /// Returns `None` unless the camera is giving frames now. It may wait a moment for one. With `model`, the view
    /// is of the last frame in which that model found boxes.
    pub fn view(&self, camera: CameraId, model: Option<&str>) -> Option<View> {
        View::of(&self.shared, camera, model)
    }

    /// Returns `None` until every camera in use is a file that has ended, and an error if one of them broke off.
    pub fn end_of_cameras(&self) -> Option<Result<()>> {
        let roster = self.shared.roster();
        let mut outcome = None;
        for camera in &roster.deployment.cameras {
            let status = roster.cameras[&camera.id].status.lock();
            match (status.state, &status.error) {
                (CameraState::Unused, _) => {}
                (CameraState::Ended, None) => outcome = outcome.or(Some(Ok(()))),
                (CameraState::Ended, Some(cause)) => {
                    // After a failure the service would start again, and count the file's first part once more.
                    outcome = Some(Err(Error::refusal(format!("camera {} broke off: {cause}", camera.settings.name))));
                }
                _ => return None,
            }
        }
        outcome
    }

    pub fn status(&self) -> Status {
        let Shared { submitter, events, loader, state_folder, totals, .. } = &*self.shared;
        let chosen = loader.chosen();
        let roster = self.shared.roster();
        let now = submitter.now();
        let moment = Moment {
            shared: &self.shared,
            roster: &roster,
            accounts: submitter.accounts(),
            plan: self.shared.plan.lock().clone(),
            first_turn: self.first_turn().map_or(now, |at| self.since_start(at)),
            now,
        };
        let model_status = |model: &Arc<DeployedModel>| {
            moment.model_status(model, submitter.model(model.id)?, &roster.models[&model.id])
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
        let step = loader.activity.current();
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
            loading_s: step.as_ref().map(|step| step.since.elapsed().as_secs()),
            loading: step.map(|step| step.doing),
            reloads: self.shared.reloads.lock().clone(),
            models: roster.deployment.models.iter().filter_map(model_status).collect(),
            cameras: cameras
                .map(|camera| (camera.settings.name.clone(), roster.cameras[&camera.id].status.lock().clone()))
                .collect(),
            alerts: roster.models.values().flat_map(|board| board.alerts.lock().clone()).collect(),
            gpus: gpus.collect(),
            events_dropped: events.dropped(),
            totals_file: totals.health(),
            state_files: state_folder
                .as_ref()
                .map(|folder| folder.health_without(totals::FILE_NAME))
                .unwrap_or_default(),
        }
    }
}

impl Moment<'_> {
    /// Returns `None` for a model that a reload is just taking away.
    fn model_status(&self, model: &DeployedModel, snapshot: ModelSnapshot, board: &ModelBoard) -> Option<ModelStatus> {
        let mut results = board.cameras.lock().clone();
        let mut cameras = BTreeMap::new();
        let mut zones = BTreeMap::new();
        let mut lines = BTreeMap::new();
        let mut all_findings = Vec::new();
        for camera in self.roster.deployment.cameras_of(model) {
            let Some(account) = self.account(model, camera) else { continue };
            let results = results.remove(&camera.id).unwrap_or_default();
            let is_seeing = self.is_seeing(model, camera, &results);
            let has_boxes = results.latest.as_ref().is_some_and(|latest| !latest.findings.detections().is_empty());
            let may_be_uncounted = has_boxes && results.visibility == Visibility::Settling;
            for (name, mut place) in results.places.iter().cloned() {
                place.since = self.shared.totals.since(&model.spec.name, &name, &place.shape);
                if let Some(occupancy) = place.all.occupancy {
                    let is_known = is_seeing && (occupancy > 0 || !may_be_uncounted);
                    place.current_occupancy = Some(is_known.then_some(occupancy));
                }
                let of_its_kind = if matches!(place.shape, Shape::Zone { .. }) { &mut zones } else { &mut lines };
                of_its_kind.insert(name, place);
            }
            all_findings.extend(results.latest.as_ref().map(|latest| latest.findings.clone()));
            cameras
                .insert(camera.settings.name.clone(), self.camera_figures(model, camera, account, results, is_seeing));
        }
        let serve = self.serve_status(model, &snapshot, board);
        let (camera, mut figures) = match CameraFigures::combine(&cameras) {
            Some((camera, figures)) => {
                (Some(camera), CameraFigures { results: board.results.load(Ordering::Relaxed), ..figures })
            }
            None => (None, CameraFigures::of_clients(serve.as_ref()?)),
        };
        if cameras.len() > 1 {
            figures.sees = super::status::summarise(&all_findings);
        }
        let state = match (snapshot.is_enabled, snapshot.is_failing) {
            (false, _) => "paused",
            (true, true) => "failing",
            (true, false) => "running",
        };
        Some(ModelStatus {
            name: model.spec.name.clone(),
            state,
            enabled: snapshot.is_enabled,
            error: snapshot.error,
            camera,
            on: model.spec.on.as_ref().map(|on| on.parent.clone()),
            figures,
            sha256: model.fingerprint.as_ref().and_then(|file| file.sha256.as_ref()).map(ToString::to_string),
            slices: model.engines[0].arrangement.slices,
            threshold: snapshot.threshold_in_use,
            memory_mb: Some(model.memory().bytes()).filter(|bytes| *bytes > 0).map(mebibytes),
            backend: model.engines[0].backend.name(),
            proof: model.proof().cloned(),
            placement: model.placement.clone(),
            zones,
            lines,
            cameras,
            serve,
        })
    }

    fn account(&self, model: &DeployedModel, camera: &DeployedCamera) -> Option<&Account> {
        self.accounts.iter().find(|account| account.model == model.id && account.input.camera() == Some(camera.id))
    }

    /// Returns whether the model's results tell what is in front of that camera now.
    fn is_seeing(&self, model: &DeployedModel, camera: &DeployedCamera, results: &CameraResults) -> bool {
        let works = self.shared.submitter.model(model.id).is_some_and(|model| model.is_enabled && !model.is_failing);
        let has_frames = self.roster.cameras[&camera.id].status.lock().shows_scene();
        if !works || !has_frames || results.visibility == Visibility::Blocked {
            return false;
        }
        // A cascade has no result while its parent finds nothing, and that is a true 0.
        if let Some(parent) = model.spec.on.as_ref().and_then(|on| self.roster.deployment.model_named(&on.parent)) {
            let parents_results = self.roster.models[&parent.id].cameras.lock().get(&camera.id).cloned();
            return self.is_seeing(parent, camera, &parents_results.unwrap_or_default());
        }
        let granted_fps = self.account(model, camera).and_then(Account::granted_fps).filter(|fps| *fps > 0.0);
        let fps = granted_fps.into_iter().chain(camera.settings.fps).fold(f64::INFINITY, f64::min);
        let max_age = MIN_STALE_AGE.max(STALE_PERIODS / fps);
        results.latest.is_some() && results.recent.latest_time().is_some_and(|time| self.now - time <= max_age)
    }

    fn serve_status(&self, model: &DeployedModel, snapshot: &ModelSnapshot, board: &ModelBoard) -> Option<ServeStatus> {
        let account =
            self.accounts.iter().find(|account| account.model == model.id && account.input == TaskInput::Clients)?;
        let figures = board.clients.figures();
        let (fps, wait_p99) = figures.rate_and_wait(self.now);
        Some(ServeStatus {
            fps: rounded(fps),
            target_fps: account.target_fps,
            granted_fps: granted_fps(account),
            waiting: snapshot.waiting_requests,
            wait_p99_ms: wait_p99.map(|wait| rounded(wait * 1e3)),
            answered: figures.answered,
            refused: figures.refused(),
            last_refusal: figures.last_refusal,
            short: self.plan.shorts.get(&(model.id, TaskInput::Clients)).cloned(),
            frigate: None,
            wait: figures.runs.latency,
        })
    }

    fn camera_figures(
        &self,
        model: &DeployedModel,
        camera: &DeployedCamera,
        account: &Account,
        results: CameraResults,
        is_seeing: bool,
    ) -> CameraFigures {
        let granted_fps = granted_fps(account);
        let measures =
            live_measures(&results.recent.samples(), self.first_turn, self.now, granted_fps.filter(|fps| *fps > 0.0));
        let findings = results.latest.map(|latest| latest.findings);
        let wanted_labels =
            model.interpretation.iter().flat_map(|interpretation| interpretation.decoder.wanted_labels());
        let lent_share = results.recent.lent_share(self.now);
        let lending = account.max_fps.map(|max_fps| LendingFigures {
            max_fps,
            busy: account.busy,
            lent_fps: rounded(lent_share * measures.fps),
            lent_results: results.recent.lent,
            gate_misses: results.gate_misses,
        });
        // Crops come when they are found, and lent results when something happens, so they have no beat to keep.
        let has_beat = !account.input.is_queue() && lent_share == 0.0;
        CameraFigures {
            lending,
            tiling: tiling_in_use(model, camera, results.frame_size),
            threshold: model.threshold().and(model.spec.own_threshold_on(&camera.settings.name)),
            fps: rounded(measures.fps),
            target_fps: account.target_fps,
            granted_fps,
            jitter_p99_ms: if has_beat { measures.jitter_p99_ms.map(rounded) } else { None },
            latency_p99_ms: measures.latency_p99_ms.map(rounded),
            missed: account.counts.missed,
            results: results.recent.latency.count,
            dropped_results: results.dropped,
            sees: findings.as_ref().map_or(String::new(), |findings| findings.summary()),
            counts: wanted_labels
                .map(|label| (label, 0))
                .chain(findings.iter().flat_map(|findings| findings.counts()))
                .collect(),
            current_counts: is_seeing.then(|| findings.iter().flat_map(|findings| findings.counts()).collect()),
            tracks: results.tracks,
            needed_fps: results.needed_fps,
            short: self.plan.shorts.get(&(model.id, account.input)).cloned(),
            latency: results.recent.latency,
            inference: results.recent.inference,
        }
    }
}

/// Before the first result, `"auto"` is worked out for the size that the camera is expected to have.
fn tiling_in_use(model: &DeployedModel, camera: &DeployedCamera, frame_size: Option<[i32; 2]>) -> Tiling {
    let tiling = model.spec.tiling_on(&camera.settings.name);
    let grid = tiling.grid(frame_size.unwrap_or(camera.frame_size()), model.input_size());
    Tiling { tiles: tiling.tiles.map(|_| Tiles::Grid(grid)), ..tiling }
}

/// The rate is rounded, unless it is the target, which is shown exactly as it was given.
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
                let used = verdict.is_used();
                let reason = verdict.explanation();
                paths.push(FastPathStatus { path: verdict.path, gpu, model: verdict.model, used, reason });
            }
        }
    }
    paths
}
