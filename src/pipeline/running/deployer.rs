//! Carries a `Spec` out. `prepare` works out how it differs from what is running, and does all that can fail.
//! `Change::commit` then puts that difference into effect.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::cameras::CameraThread;
use super::engines::take_turns;
use super::frame_input::finish_pushed_frames;
use super::interpreter_thread;
use super::shared::{ModelConfiguration, Roster, Shared};
use crate::camera::CameraState;
use crate::error::Result;
use crate::pipeline::dispatch::{CameraPlan, ModelPlan};
use crate::pipeline::interpreter::Setup;
use crate::pipeline::loading::{
    Costs, DeployedCamera, DeployedModel, Deployment, Draft, LoadedEngine, Running, TrialTurns,
};
use crate::pipeline::spec::Spec;
use crate::schedule::{CameraId, EngineId, Lane, ModelId, Task, Verdict, Workload};
use crate::util::supervisor::{ReservedThread, Thread};

/// A commit waits this long for the results that began before it.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Deployer {
    shared: Arc<Shared>,
    /// This is held from the start of a change to its end, so that there is one change at a time.
    changing: Mutex<()>,
    threads: Mutex<Threads>,
}

#[derive(Default)]
pub struct Threads {
    cameras: BTreeMap<CameraId, CameraThread>,
    pub stopped_cameras: Vec<Thread>,
    pub engines: Vec<Thread>,
    /// The key is the model's name.
    pub interpreters: BTreeMap<String, Thread>,
}

#[derive(Clone, Copy, PartialEq)]
enum ChangeKind {
    /// The user's specification counts, with its files as they are now.
    Apply,
    /// Only slices and lanes change. Rates and thresholds stay as commands have set them.
    Recut,
}

/// Everything that a change needs has been loaded, warmed up and given a thread. Dropping it leaves all as it was.
pub struct Change<'a> {
    deployer: &'a Deployer,
    kind: ChangeKind,
    deployment: Arc<Deployment>,
    configurations: Vec<Arc<ModelConfiguration>>,
    new_engines: Vec<NewEngine>,
    new_models: BTreeMap<ModelId, ReservedThread>,
    /// These cameras are new, or have other settings than before.
    cameras_to_open: BTreeMap<CameraId, ReservedThread>,
    pub verdict: Verdict,
    _one_at_a_time: MutexGuard<'a, ()>,
}

struct NewEngine {
    id: EngineId,
    loaded: LoadedEngine,
    thread: ReservedThread,
}

impl Deployer {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, changing: Mutex::default(), threads: Mutex::default() }
    }

    pub fn is_changing(&self) -> bool {
        self.changing.is_locked()
    }

    /// `first` gives the turns for measuring if nothing is running yet.
    pub fn prepare(&self, wanted: &Spec, first: &dyn TrialTurns) -> Result<Change<'_>> {
        let guard = self.changing.lock();
        // The other fields are fixed at the start.
        let mut spec = Spec {
            accepts_commands: wanted.accepts_commands,
            cameras: wanted.cameras.clone(),
            scenes: wanted.scenes.clone(),
            models: wanted.models.clone(),
            ..self.shared.deployment().spec.clone()
        };
        for camera in &mut spec.cameras {
            camera.state_folder = self.shared.state_folder.clone();
        }
        self.prepare_change(&spec, ChangeKind::Apply, first, guard)
    }

    /// Cuts the running models anew, if that is clearly better for their rates and costs as they are now.
    pub fn recut(&self) -> Result<()> {
        let guard = self.changing.lock();
        let running = self.shared.deployment();
        let mut spec = running.spec.clone();
        for (model, deployed) in spec.models.iter_mut().zip(&running.models) {
            model.fps = self.shared.submitter.model(deployed.id).and_then(|snapshot| snapshot.fps);
        }
        let change = self.prepare_change(&spec, ChangeKind::Recut, &self.shared.submitter, guard)?;
        if !change.new_engines.is_empty() {
            change.commit();
        }
        Ok(())
    }

    fn prepare_change<'a>(
        &'a self,
        spec: &Spec,
        kind: ChangeKind,
        first: &dyn TrialTurns,
        guard: MutexGuard<'a, ()>,
    ) -> Result<Change<'a>> {
        let Shared { submitter, supervisor, loader, .. } = &*self.shared;
        let before = self.shared.deployment();
        let workload = submitter.workload();
        let running = Running { deployment: &before, workload: &workload, is_reload: kind == ChangeKind::Apply };
        let mut draft = if before.models.is_empty() {
            Draft::measure(loader, spec, None, first, Costs::Cached)?
        } else {
            Draft::measure(loader, spec, Some(running), submitter, Costs::Cached)?
        };
        draft.arrange()?;
        if spec.models.iter().any(|model| model.tracking.as_ref().is_some_and(|tracking| !tracking.places.is_empty())) {
            self.shared.totals.reserve_room();
        }
        let verdict = draft.verdict_on(&draft.workload);
        let loaded = draft.load()?;

        let deployment = Arc::new(loaded.deployment);
        let mut change = Change {
            deployer: self,
            kind,
            deployment: deployment.clone(),
            configurations: Vec::new(),
            new_engines: Vec::new(),
            new_models: BTreeMap::new(),
            cameras_to_open: BTreeMap::new(),
            verdict,
            _one_at_a_time: guard,
        };
        for (id, engine) in loaded.new_engines {
            let thread = supervisor.reserve(&format!("model {}", engine.name))?;
            change.new_engines.push(NewEngine { id, loaded: engine, thread });
        }
        for model in &deployment.models {
            change.configurations.push(Arc::new(configuration_of(model, &deployment)?));
            if before.model(model.id).is_none() {
                change.new_models.insert(model.id, supervisor.reserve(&format!("results {}", model.spec.name))?);
            }
        }
        for camera in deployment.cameras.iter().filter(|camera| deployment.workload.cameras.contains_key(&camera.id)) {
            let was_open = before.workload.cameras.contains_key(&camera.id);
            if !was_open || before.camera(camera.id).is_none_or(|old| old.settings != camera.settings) {
                change
                    .cameras_to_open
                    .insert(camera.id, supervisor.reserve(&format!("camera {}", camera.settings.name))?);
            }
        }
        Ok(change)
    }

    /// The stop must have been requested, so that no commit starts another thread after this.
    pub fn stop_cameras_and_take_threads(&self) -> Threads {
        let mut threads = std::mem::take(&mut *self.threads.lock());
        let cameras = std::mem::take(&mut threads.cameras);
        threads.stopped_cameras.extend(cameras.into_values().map(CameraThread::stop));
        threads
    }
}

fn configuration_of(model: &Arc<DeployedModel>, deployment: &Arc<Deployment>) -> Result<ModelConfiguration> {
    let digest = model.fingerprint.as_ref().map(|fingerprint| fingerprint.digest.clone());
    let mut setup =
        Setup::new(&model.spec, model.interpretation.clone()).with_weights(digest).within(&deployment.spec)?;
    for camera in deployment.cameras_of(model) {
        model.spec.check_camera_fps(&camera.settings.name, camera.mode.fps)?;
        setup = setup.with_camera(&camera.settings.name, camera.settings.on_demand.then_some(camera.mode.fps))?;
    }
    Ok(ModelConfiguration { deployment: deployment.clone(), model: model.clone(), setup })
}

impl Change<'_> {
    /// Returns the running models whose files have another content now, under the same settings.
    pub fn replaced_files(&self) -> Vec<String> {
        let before = self.deployer.shared.deployment();
        let digest = |model: &DeployedModel| model.fingerprint.as_ref().map(|fingerprint| fingerprint.digest.clone());
        let replaced = self.deployment.models.iter().filter(|model| {
            before
                .model(model.id)
                .is_some_and(|old| old.spec.engine == model.spec.engine && digest(old) != digest(model))
        });
        replaced.map(|model| model.spec.name.clone()).collect()
    }

    /// Puts the change into effect, and returns once every result comes from it.
    pub fn commit(mut self) {
        let shared = &self.deployer.shared;
        let no_pushes = shared.accepts_frames.write();
        if let Err(error) = finish_pushed_frames(shared, |camera| self.closes_camera(camera)) {
            tracing::warn!("{error}");
        }
        let mut threads = self.deployer.threads.lock();
        if shared.supervisor.stop.is_requested() {
            return;
        }
        let before = shared.roster();
        let mut roster =
            Roster { deployment: self.deployment.clone(), cameras: BTreeMap::new(), models: BTreeMap::new() };
        for camera in &self.deployment.cameras {
            roster.cameras.insert(camera.id, before.cameras.get(&camera.id).cloned().unwrap_or_default());
        }
        for model in &self.deployment.models {
            roster.models.insert(model.id, before.models.get(&model.id).cloned().unwrap_or_default());
        }
        let roster = Arc::new(roster);
        let has_new_engines = !self.new_engines.is_empty();

        if before.models.is_empty() {
            interpreter_thread::end_stays_of_other_models(shared, &self.deployment.spec);
        }
        log_new_engines(&self.deployment, &self.new_engines);
        self.start_engines_and_interpreters(&roster, &mut threads);

        let outdated = threads.cameras.extract_if(.., |id, _| self.closes_camera(id));
        let stopped: BTreeMap<CameraId, Thread> = outdated.map(|(id, camera)| (id, camera.stop())).collect();
        self.switch_over(&roster, &stopped);
        self.open_cameras(&roster, stopped, &mut threads);
        shared.impairments.lock().clear_closed_cameras(&self.deployment, &shared.events);
        threads.stopped_cameras.retain(|thread| !thread.is_finished());
        threads.engines.retain(|thread| !thread.is_finished());
        threads.interpreters.retain(|_, thread| !thread.is_finished());
        drop(threads);
        drop(no_pushes);

        if self.kind == ChangeKind::Apply {
            for advice in &self.verdict.advice {
                tracing::warn!("the rates do not fit: {advice}");
            }
        }
        shared.plan.lock().verdict = self.verdict;
        if has_new_engines {
            crate::util::heap::give_back_free_memory();
        }
        shared.submitter.wait_until(SETTLING_TIMEOUT, |dispatcher| dispatcher.is_settled() || dispatcher.is_stopped());
    }

    /// Returns whether the camera is removed, or opened again with other settings.
    fn closes_camera(&self, id: &CameraId) -> bool {
        self.cameras_to_open.contains_key(id) || !self.deployment.workload.cameras.contains_key(id)
    }

    fn start_engines_and_interpreters(&mut self, roster: &Roster, threads: &mut Threads) {
        for NewEngine { id, loaded, thread } in self.new_engines.drain(..) {
            let shared = self.deployer.shared.clone();
            let grants = shared.submitter.add_engine(id);
            threads.engines.push(thread.run(move || {
                let _running = loaded.memory.is_on_gpu.then(|| shared.loader.note_running_engine());
                take_turns(loaded, &grants, &shared.submitter)
            }));
        }
        for configuration in &self.configurations {
            let model = &configuration.model;
            let Some(thread) = self.new_models.remove(&model.id) else { continue };
            let shared = self.deployer.shared.clone();
            let configuration = configuration.clone();
            let board = roster.models[&model.id].clone();
            let wakes = shared.submitter.add_interpreter(model.id);
            let predecessor = threads.interpreters.remove(&model.spec.name);
            let thread = thread.run(move || {
                // A model of this name that has just been removed may still be counting.
                if let Some(predecessor) = predecessor {
                    predecessor.join();
                }
                interpreter_thread::run(&shared, configuration, &board, &wakes);
                Ok(())
            });
            threads.interpreters.insert(model.spec.name.clone(), thread);
        }
    }

    /// This is the moment of the change, for the dispatcher and for whoever reads the roster.
    fn switch_over(&self, roster: &Arc<Roster>, stopped_cameras: &BTreeMap<CameraId, Thread>) {
        let shared = &self.deployer.shared;
        let mut switched_off = shared.switched_off.lock();
        if self.deployment.spec.accepts_commands {
            switched_off.reserve_room();
        } else {
            switched_off.clear();
        }
        let mut workload = self.deployment.workload.clone();
        let before = shared.deployment();
        let mut plans = Vec::new();
        for configuration in &self.configurations {
            let model = &configuration.model;
            let parent = model.spec.on.as_ref().and_then(|on| self.deployment.model_named(&on.parent));
            let mut plan = ModelPlan {
                id: model.id,
                parent: parent.map(|parent| parent.id),
                threshold: model.threshold(),
                cameras: self
                    .deployment
                    .cameras_of(model)
                    .map(|camera| (camera.id, camera_plan(model, camera, &self.deployment.spec)))
                    .collect(),
                has_same_decoder: before.model(model.id).is_some_and(|before| before.has_same_decoder_as(model)),
                is_enabled: !switched_off.contains(&model.spec.name),
                configuration: configuration.clone(),
            };
            match (self.kind, shared.submitter.model(model.id)) {
                (ChangeKind::Recut, Some(running)) => {
                    workload.set_fps(model.id, running.fps);
                    plan.threshold = running.threshold;
                }
                _ if !plan.is_enabled => tracing::info!(
                    "model {} stays switched off, as a command asked. {{\"enabled\":true}} switches it on",
                    model.spec.name
                ),
                _ => {}
            }
            plans.push(plan);
        }
        shared.submitter.apply(plans, &workload, stopped_cameras.keys().copied());
        *shared.roster.lock() = roster.clone();
    }

    fn open_cameras(&mut self, roster: &Roster, mut stopped: BTreeMap<CameraId, Thread>, threads: &mut Threads) {
        for camera in &self.deployment.cameras {
            let board = &roster.cameras[&camera.id];
            if let Some(thread) = self.cameras_to_open.remove(&camera.id) {
                let predecessor = stopped.remove(&camera.id);
                let opened = CameraThread::open(&self.deployer.shared, camera, board, predecessor, thread);
                threads.cameras.insert(camera.id, opened);
            } else if !self.deployment.workload.cameras.contains_key(&camera.id) {
                let state_before = board.status.lock().start_again(CameraState::Unused);
                if state_before != CameraState::Unused {
                    tracing::warn!("camera {} is not opened, since no model uses it", camera.settings.name);
                }
            }
        }
        threads.stopped_cameras.extend(stopped.into_values());
    }
}

fn camera_plan(model: &DeployedModel, camera: &DeployedCamera, spec: &Spec) -> CameraPlan {
    let name = &camera.settings.name;
    // What moves in a private area must not make the camera busy, which the status would show.
    let scene = spec.scene(name);
    let tiling = scene.without_private_areas(model.spec.tiling_on(name));
    CameraPlan {
        threshold: model.threshold().and(model.spec.own_threshold_on(name)),
        tiling,
        needs_all_tiles: scene.blur.contains(&model.spec.name),
        input_size: model.input_size(),
        looks_for_change: model.spec.max_fps_on(name).is_some() && !camera.settings.on_demand,
    }
}

/// Logs how each model with a new engine will run.
fn log_new_engines(deployment: &Deployment, new_engines: &[NewEngine]) {
    for (model, tasks) in deployment.models.iter().zip(deployment.workload.models()) {
        let task = &tasks[0];
        if !tasks.iter().any(|task| new_engines.iter().any(|engine| engine.id == task.engine)) {
            continue;
        }
        let mut uses = Vec::new();
        if !task.id.is_for_clients() {
            let unit = if task.id.input.is_queue() { "crops a second at most" } else { "FPS" };
            let on_cameras =
                tasks.iter().filter(|other| !other.id.is_for_clients() && other.id.device == task.id.device);
            let paces: Vec<String> = on_cameras.map(|task| pace_on_camera(task, &deployment.workload, unit)).collect();
            if paces.iter().any(|pace| *pace != paces[0]) {
                uses.extend(paces.iter().zip(&model.spec.cameras).map(|(pace, camera)| format!("{pace} on {camera}")));
            } else if paces.len() > 1 {
                uses.push(format!("{} on each of {} cameras", paces[0], paces.len()));
            } else {
                uses.extend(paces);
            }
        }
        uses.extend(
            model
                .spec
                .serve
                .as_ref()
                .map(|serve| format!("for clients {}", pace(serve.fps, "requests a second at most"))),
        );
        let slices = if task.slices.len() > 1 { format!(" in {} slices", task.slices.len()) } else { String::new() };
        let lane = if task.lane == Lane::Background { " in the background" } else { "" };
        tracing::info!(
            "model {}: {:.1} ms{slices}{lane}, {}",
            task.name,
            task.inference_time() * 1e3,
            uses.join(", and ")
        );
        if model.is_simulated() {
            tracing::info!("model {} is simulated: it takes its sim_ms and sees nothing", task.name);
        }
        if let Some(cause) = model.lack_of_decoder() {
            tracing::info!("model {} is served for tensors only. As for pictures, {cause}", task.name);
        }
    }
}

fn pace_on_camera(task: &Task, workload: &Workload, unit: &str) -> String {
    let mut words = pace(workload.fps_with_copies(task.id), unit);
    if let Some(max_fps) = task.max_fps {
        words += &format!(" (up to {max_fps} while something happens)");
    }
    if task.tiles > 0 {
        words += &format!(" with {} tiles", task.tiles);
    }
    words
}

fn pace(fps: Option<f64>, unit: &str) -> String {
    fps.map_or("in the time that the others leave".into(), |fps| format!("at {fps} {unit}"))
}
