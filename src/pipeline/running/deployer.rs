//! Carries a `Spec` out: it does the difference between that and what is running.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::cameras::{CameraThread, Inlet};
use super::engines::take_turns;
use super::figures::{ModelBoard, Numbering};
use super::interpreter::{Interpreter, Surroundings};
use super::planner::PlanBoard;
use super::roster::Roster;
use crate::camera::CameraState;
use crate::error::Result;
use crate::pipeline::dispatch::ModelPlan;
use crate::pipeline::loading::{
    Costs, DeployedModel, Deployment, Draft, Loaded, LoadedEngine, Loader, Running, TrialTurns,
};
use crate::pipeline::spec::Spec;
use crate::schedule::{CameraId, EngineId, Lane, ModelId, Verdict};
use crate::util::supervisor::{Supervisor, Thread};

/// How long a change waits for the results that were begun before it.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Deployer {
    loader: Arc<Loader>,
    around: Surroundings,
    plan: Arc<Mutex<PlanBoard>>,
    supervisor: Supervisor,
    /// Held from the start of a change to its end, so that there is one at a time.
    changing: Mutex<()>,
    pub threads: Mutex<Threads>,
    numberings: Mutex<BTreeMap<String, Arc<Numbering>>>,
}

#[derive(Default)]
pub struct Threads {
    pub cameras: BTreeMap<CameraId, CameraThread>,
    /// Of cameras that have been told to stop, and of engines.
    pub others: Vec<Thread>,
    pub interpreters: Vec<Thread>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The user's specification counts, with its files as they are now.
    Apply,
    /// Only slices and lanes change. Rates and thresholds stay as commands have set them.
    Recut,
}

/// Everything for a change has been loaded and warmed up. Dropping it leaves all as it was.
pub struct Change<'a> {
    deployer: &'a Deployer,
    loaded: Loaded,
    purpose: Purpose,
    pub verdict: Verdict,
    _one_at_a_time: MutexGuard<'a, ()>,
}

impl Deployer {
    pub fn new(loader: Arc<Loader>, around: Surroundings, plan: Arc<Mutex<PlanBoard>>, supervisor: Supervisor) -> Self {
        Self {
            loader,
            around,
            plan,
            supervisor,
            changing: Mutex::default(),
            threads: Mutex::default(),
            numberings: Mutex::default(),
        }
    }

    pub fn is_changing(&self) -> bool {
        self.changing.is_locked()
    }

    /// `first` gives the turns if nothing is running yet.
    pub fn prepare(&self, spec: &Spec, first: &dyn TrialTurns) -> Result<Change<'_>> {
        let guard = self.changing.lock();
        // What is fixed at the start stays as it is.
        let running = self.around.roster.get().deployment.clone();
        let mut spec = Spec { cameras: spec.cameras.clone(), models: spec.models.clone(), ..running.spec.clone() };
        for camera in &mut spec.cameras {
            camera.state_dir = Some(spec.state_dir.clone());
        }
        self.draft(&spec, Purpose::Apply, first, guard)
    }

    /// Cuts the running models anew, if that is clearly better for their rates and costs as they are now.
    pub fn recut(&self) -> Result<()> {
        let guard = self.changing.lock();
        let running = self.around.roster.get().deployment.clone();
        let mut spec = running.spec.clone();
        for (model, deployed) in spec.models.iter_mut().zip(&running.models) {
            model.fps = self.around.submitter.read(|dispatcher| dispatcher.model(deployed.id)).and_then(|it| it.fps);
        }
        let change = self.draft(&spec, Purpose::Recut, &*self.around.submitter, guard)?;
        if change.loaded.new_engines.is_empty() { Ok(()) } else { change.commit() }
    }

    fn draft<'a>(
        &'a self,
        spec: &Spec,
        purpose: Purpose,
        first: &dyn TrialTurns,
        guard: MutexGuard<'a, ()>,
    ) -> Result<Change<'a>> {
        let deployment = self.around.roster.get().deployment.clone();
        let workload = self.around.submitter.read(|dispatcher| dispatcher.workload());
        let running =
            Running { deployment: &deployment, workload: &workload, reads_files_again: purpose == Purpose::Apply };
        let running = Some(running).filter(|_| !deployment.models.is_empty());
        let turns = if running.is_some() { &*self.around.submitter } else { first };
        let mut draft = Draft::measure(&self.loader, spec, running, turns, Costs::Cached)?;
        draft.arrange()?;
        let verdict = draft.verdict_on(&draft.workload);
        Ok(Change { deployer: self, loaded: draft.load()?, purpose, verdict, _one_at_a_time: guard })
    }

    fn start_engines(&self, engines: Vec<(EngineId, LoadedEngine)>) -> Result<()> {
        for (id, engine) in engines {
            let (submitter, name) = (self.around.submitter.clone(), format!("model {}", engine.name));
            let grants = submitter.add_engine(id);
            let thread = self.supervisor.spawn(&name, move || take_turns(engine, &grants, &submitter))?;
            self.threads.lock().others.push(thread);
        }
        Ok(())
    }

    /// Starts an interpreter for each model that has none. Returns every model's board.
    fn start_interpreters(
        &self,
        deployment: &Deployment,
        before: &Roster,
    ) -> Result<BTreeMap<ModelId, Arc<ModelBoard>>> {
        let mut boards = BTreeMap::new();
        for model in &deployment.models {
            if let Some(board) = before.models.get(&model.id) {
                boards.insert(model.id, board.clone());
                continue;
            }
            let numbering = self.numberings.lock().entry(model.spec.name.clone()).or_default().clone();
            let board = Arc::new(ModelBoard { numbering, cameras: Mutex::default(), clients: Arc::default() });
            let interpreter = Interpreter::new(model, deployment, board.clone(), self.around.clone())?;
            let notices = self.around.submitter.add_model(model.id);
            let thread =
                self.supervisor.spawn(&format!("results {}", model.spec.name), move || interpreter.run(notices))?;
            self.threads.lock().interpreters.push(thread);
            boards.insert(model.id, board);
        }
        Ok(boards)
    }

    /// Stops the cameras that are not wanted as they are, and returns their threads.
    fn stop_cameras(&self, deployment: &Deployment) -> BTreeMap<CameraId, Thread> {
        let is_wanted = |id: &CameraId, running: &CameraThread| {
            deployment.workload.cameras.contains_key(id)
                && deployment.camera(*id).is_some_and(|it| it.settings == running.settings)
        };
        let mut threads = self.threads.lock();
        let mut stopped = BTreeMap::new();
        for (id, camera) in threads.cameras.extract_if(.., |id, running| !is_wanted(id, running)) {
            camera.stop.request();
            stopped.insert(id, camera.thread);
        }
        stopped
    }

    fn start_cameras(&self, roster: &Roster, mut stopped: BTreeMap<CameraId, Thread>) -> Result<()> {
        let (Surroundings { submitter, events, .. }, mut threads) = (&self.around, self.threads.lock());
        for camera in &roster.deployment.cameras {
            let board = &roster.cameras[&camera.id];
            if !roster.deployment.workload.cameras.contains_key(&camera.id) {
                if board.status.lock().start_again(CameraState::Unused) != CameraState::Unused {
                    tracing::warn!("camera {} is not opened, since no model uses it", camera.settings.name);
                }
            } else if let Entry::Vacant(place) = threads.cameras.entry(camera.id) {
                let inlet =
                    Inlet::new(camera, board.clone(), submitter.clone(), events.clone(), self.around.roster.clone());
                place.insert(inlet.open(&camera.settings, stopped.remove(&camera.id), &self.supervisor)?);
            }
        }
        threads.others.extend(stopped.into_values());
        threads.others.retain(|thread| !thread.is_finished());
        threads.interpreters.retain(|thread| !thread.is_finished());
        Ok(())
    }
}

impl Change<'_> {
    pub fn deployment(&self) -> &Deployment {
        &self.loaded.deployment
    }

    /// The running models whose files have another content now, under the same settings.
    pub fn replaced_files(&self) -> Vec<String> {
        let before = self.deployer.around.roster.get();
        let digest = |model: &DeployedModel| model.fingerprint.as_ref().map(|it| it.digest.clone());
        let models = self.deployment().models.iter().filter(|model| {
            let before = before.deployment.model(model.id);
            before.is_some_and(|before| before.spec.engine == model.spec.engine && digest(before) != digest(model))
        });
        models.map(|model| model.spec.name.clone()).collect()
    }

    /// Puts the change into effect, and returns once every result comes from it. All that can still
    /// go wrong is that a thread cannot be started, which fails the appliance.
    pub fn commit(self) -> Result<()> {
        let supervisor = self.deployer.supervisor.clone();
        self.take_over().inspect_err(|error| supervisor.fail(error.clone()))
    }

    fn take_over(self) -> Result<()> {
        let (deployer, Loaded { deployment, new_engines }) = (self.deployer, self.loaded);
        let (Surroundings { submitter, roster, .. }, deployment) = (&deployer.around, Arc::new(deployment));
        let before = roster.get();
        if deployer.supervisor.stop.is_requested() {
            return Ok(());
        }
        introduce(&deployment, &new_engines);
        let has_loaded = !new_engines.is_empty();
        deployer.start_engines(new_engines)?;
        let models = deployer.start_interpreters(&deployment, &before)?;
        let stopped = deployer.stop_cameras(&deployment);

        submitter.tell(|dispatcher, now| {
            let (mut workload, mut plans) = (deployment.workload.clone(), Vec::new());
            for model in &deployment.models {
                let commanded = dispatcher.model(model.id).filter(|_| self.purpose == Purpose::Recut);
                if let Some(commanded) = &commanded {
                    workload.set_fps(model.id, commanded.fps);
                }
                plans.push(ModelPlan {
                    id: model.id,
                    parent: model.spec.on.as_ref().and_then(|on| deployment.model_named(&on.parent)).map(|it| it.id),
                    threshold: commanded.map_or(model.threshold(), |commanded| commanded.threshold),
                    configuration: deployment.clone(),
                });
            }
            dispatcher.apply(plans, &workload, now);
            for (id, stated) in workload.cameras.iter().filter(|(id, _)| stopped.contains_key(id)) {
                dispatcher.handle_camera_replaced(*id, stated.clone(), now);
            }
        });

        let board_of = |id: CameraId| (id, before.cameras.get(&id).cloned().unwrap_or_default());
        let cameras = deployment.cameras.iter().map(|camera| board_of(camera.id)).collect();
        roster.set(Roster { deployment, cameras, models });
        for advice in self.verdict.advice.iter().filter(|_| self.purpose == Purpose::Apply) {
            tracing::warn!("the rates do not fit: {advice}");
        }
        deployer.plan.lock().verdict = self.verdict;
        if has_loaded {
            crate::util::heap::give_back_free_memory();
        }
        deployer.start_cameras(&roster.get(), stopped)?;
        submitter.wait_until(SETTLING_TIMEOUT, |dispatcher| dispatcher.is_settled() || dispatcher.is_stopped());
        Ok(())
    }
}

/// Logs how each model with a new engine will run.
fn introduce(deployment: &Deployment, new_engines: &[(EngineId, LoadedEngine)]) {
    for (model, tasks) in deployment.models.iter().zip(deployment.workload.models()) {
        let task = &tasks[0];
        if !tasks.iter().any(|task| new_engines.iter().any(|(id, _)| *id == task.engine)) {
            continue;
        }
        let mut uses = Vec::new();
        if !task.id.is_for_clients() {
            let unit = if task.on_queue { "crops a second at most" } else { "FPS" };
            let cameras = match model.spec.cameras.len() {
                1 => String::new(),
                count => format!(" on each of {count} cameras"),
            };
            uses.push(pace(model.spec.fps, unit) + &cameras);
        }
        uses.extend(
            model.spec.serve.as_ref().map(|it| format!("for clients {}", pace(it.fps, "requests a second at most"))),
        );
        let slices = if task.slices.len() > 1 { format!(" in {} slices", task.slices.len()) } else { String::new() };
        let lane = if task.lane == Lane::Background { " in the background" } else { "" };
        tracing::info!(
            "model {}: {:.1} ms{slices}{lane}, {}",
            task.name,
            task.inference_time() * 1e3,
            uses.join(", and ")
        );
        if model.fingerprint.is_none() {
            tracing::info!("model {} is simulated: it takes its sim_ms and sees nothing", task.name);
        }
        if let Some(cause) = model.lack_of_decoder() {
            tracing::info!("model {} is served for tensors only. As for pictures, {cause}", task.name);
        }
    }
}

fn pace(fps: Option<f64>, unit: &str) -> String {
    fps.map_or("in the time that the others leave".into(), |fps| format!("at {fps} {unit}"))
}
