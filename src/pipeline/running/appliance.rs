//! The whole of it. It starts empty, and the first change brings its cameras and models.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::deployer::{Change, Deployer};
use super::events::Events;
use super::interpreter::Surroundings;
use super::observer::StatusReader;
use super::planner::{PlanBoard, Planner};
use super::roster::CurrentRoster;
use super::serving::Workers;
use super::submitter::Submitter;
use super::totals::Totals;
use crate::error::{Error, Result};
use crate::pipeline::loading::{Deployment, Loader, TrialTurns};
use crate::pipeline::messages::{Event, Identity, Sink};
use crate::pipeline::spec::Spec;
use crate::util::supervisor::{Supervisor, Thread};

/// At the end, cameras and engines get this long to let go, and interpreters then get theirs.
const THREAD_TIMEOUT: Duration = Duration::from_millis(1000);
const INTERPRETER_TIMEOUT: Duration = Duration::from_millis(300);

pub struct Pipeline {
    deployer: Arc<Deployer>,
    observer: StatusReader,
    /// Those that serve all models.
    threads: Mutex<Vec<Thread>>,
}

/// The narrow ways into a running pipeline. Each can be cloned, and used from any thread.
#[derive(Clone)]
pub struct Handles {
    pub status: StatusReader,
    pub control: super::commands::Control,
    pub frames: super::cameras::FrameInput,
    pub serving: super::serving::ServedModels,
}

/// How an appliance ended.
pub struct Ending {
    pub outcome: Result<()>,
    /// The names of the threads that are stuck, as in a driver or a camera's daemon.
    pub stuck: Vec<String>,
    /// How many events never reached the sink.
    pub lost_events: u64,
}

impl Pipeline {
    /// Takes from `spec` only what is fixed at the start. The totals of zones and lines are kept in
    /// `totals_folder`, if one is given.
    pub fn new(
        spec: &Spec,
        loader: Arc<Loader>,
        totals_folder: Option<&Path>,
        sink: Arc<dyn Sink>,
        supervisor: &Supervisor,
    ) -> Result<Self> {
        let identity = Identity::new(&spec.name);
        let around = Surroundings {
            events: Arc::new(Events::start(identity.clone(), sink.clone(), supervisor)?),
            submitter: Arc::new(Submitter::new(spec.policy)),
            totals: Arc::new(Totals::open(totals_folder)?),
            roster: Arc::new(CurrentRoster::new(Deployment::empty(spec))),
            machine: Arc::default(),
            identity,
            sink,
        };
        let plan = Arc::<Mutex<PlanBoard>>::default();
        let deployer = Arc::new(Deployer::new(loader.clone(), around.clone(), plan.clone(), supervisor.clone()));
        let (supervisor, workers) = (supervisor.clone(), Arc::new(Workers::new()?));
        let observer = StatusReader { around, loader, plan, supervisor, reloads: Arc::default(), workers };
        let appliance = Self { deployer, observer, threads: Mutex::default() };
        appliance.start_threads().map(|()| appliance)
    }

    fn start_threads(&self) -> Result<()> {
        let StatusReader { around, supervisor, plan, .. } = &self.observer;
        let mut threads = self.threads.lock();

        let submitter = around.submitter.clone();
        threads.push(supervisor.spawn("submitter", move || {
            submitter.keep_time();
            Ok(())
        })?);

        let (totals, stop) = (around.totals.clone(), supervisor.stop.clone());
        threads.push(supervisor.spawn("totals", move || {
            totals.keep_saving(&stop);
            Ok(())
        })?);

        // With no room in the channel, a recut can be asked for only while none is under way.
        let ((ask, asked), deployer) = (sync_channel(0), self.deployer.clone());
        threads.push(supervisor.spawn("recutter", move || {
            for () in asked {
                if let Err(error) = deployer.recut() {
                    tracing::warn!("the models keep their slices, since others cannot be built: {error}");
                }
            }
            Ok(())
        })?);

        let Surroundings { submitter, roster, events, machine, .. } = around.clone();
        let planner = Planner { submitter, roster, events, machine, board: plan.clone() };
        let (deployer, stop) = (self.deployer.clone(), supervisor.stop.clone());
        threads.push(supervisor.spawn("planner", move || {
            planner.run(&stop, || !deployer.is_changing() && ask.try_send(()).is_ok());
            Ok(())
        })?);
        Ok(())
    }

    pub fn handles(&self) -> Handles {
        Handles {
            status: self.observer.clone(),
            control: super::commands::Control(self.observer.clone()),
            frames: super::cameras::FrameInput(self.observer.clone()),
            serving: super::serving::ServedModels(self.observer.clone()),
        }
    }

    /// Builds, measures and warms up whatever `spec` needs that is not running, beside what is. An
    /// error changes nothing. While nothing is running, the turns for that come from `first`.
    pub fn prepare(&self, spec: &Spec, first: &dyn TrialTurns) -> Result<Change<'_>> {
        self.deployer.prepare(spec, first)
    }

    /// It stops, and `finish` gives this error.
    pub fn fail(&self, error: Error) {
        self.observer.supervisor.fail(error);
    }

    /// Lets the turns in progress end, ends every track, and releases the cameras and the engines.
    pub fn finish(&self) -> Ending {
        let StatusReader { around, supervisor, .. } = &self.observer;
        if let Some(failure) = supervisor.failure() {
            around.events.publish(Event::Failure { reason: failure.to_string() });
        }
        supervisor.stop.request();
        around.submitter.stop();
        let mut threads = std::mem::take(&mut *self.deployer.threads.lock());
        for camera in threads.cameras.into_values() {
            camera.stop.request();
            threads.others.push(camera.thread);
        }
        threads.others.append(&mut self.threads.lock());
        let mut stuck = join_within(threads.others, THREAD_TIMEOUT);
        around.submitter.tell(|dispatcher, _| dispatcher.handle_close());
        stuck.extend(join_within(threads.interpreters, INTERPRETER_TIMEOUT));
        around.totals.save();
        around.events.flush();
        Ending { outcome: supervisor.failure().map_or(Ok(()), Err), stuck, lost_events: around.events.dropped() }
    }
}

/// An appliance that is dropped without `finish`, as when its first change fails, still lets its threads go.
impl Drop for Pipeline {
    fn drop(&mut self) {
        self.observer.supervisor.stop.request();
        self.observer.around.submitter.stop();
        join_within(std::mem::take(self.threads.get_mut()), THREAD_TIMEOUT);
    }
}

/// Returns the names of the threads that did not end in time.
fn join_within(threads: Vec<Thread>, timeout: Duration) -> Vec<String> {
    let deadline = Instant::now() + timeout;
    threads.iter().filter(|thread| !thread.join_until(deadline)).map(|thread| thread.name().into()).collect()
}
