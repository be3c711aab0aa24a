//! The running pipeline. It starts empty, and its first change brings the cameras and the models.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use super::clients::{ServedModels, Workers};
use super::control::Control;
use super::deployer::{Change, Deployer};
use super::events::EventQueue;
use super::frame_input::{FrameInput, finish_pushed_frames};
use super::impairments::Impairments;
use super::shared::{Roster, Shared};
use super::status_reader::StatusReader;
use super::submitter::Submitter;
use super::switched_off::SwitchedOff;
use super::totals::TotalsFile;
use super::{planner, watchdog};
use crate::error::{Error, Result};
use crate::pipeline::loading::{Deployment, Loader, TrialTurns};
use crate::pipeline::messages::{Event, Identity, Sink};
use crate::pipeline::spec::Spec;
use crate::util::state_folder::StateFolder;
use crate::util::stop::STOP_TIMEOUT;
use crate::util::supervisor::{Supervisor, Thread};

/// A camera or an engine may be stuck in a driver for good. They hold nothing that has been counted, so a stop
/// waits only this long for them.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Pipeline {
    shared: Arc<Shared>,
    deployer: Arc<Deployer>,
    /// These threads serve all models, and end by themselves on a stop.
    threads: Mutex<Vec<Thread>>,
}

/// The narrow ways into a running pipeline. Each can be cloned, and used from any thread.
#[derive(Clone)]
pub struct Handles {
    pub status: StatusReader,
    pub control: Control,
    pub frames: FrameInput,
    pub serving: ServedModels,
}

pub struct Ending {
    pub outcome: Result<()>,
    /// The names of the threads that are stuck, as in a driver or a camera's daemon.
    pub stuck: Vec<String>,
    /// The number of events that the stop could not hand to the sink.
    pub lost_events: u64,
}

impl Pipeline {
    /// It takes from `spec` only what is fixed at the start. Totals, stays, and the names of the models that have been
    /// switched off, are kept in `state_folder` if one is given.
    pub fn new(
        spec: &Spec,
        loader: Arc<Loader>,
        state_folder: Option<&StateFolder>,
        sink: Arc<dyn Sink>,
        supervisor: &Supervisor,
    ) -> Result<Self> {
        let deployment = Arc::new(Deployment::empty(spec));
        let shared = Arc::new(Shared {
            identity: Identity::new(&spec.name),
            supervisor: supervisor.clone(),
            loader,
            sink,
            submitter: Submitter::new(spec.policy),
            events: EventQueue::default(),
            state_folder: state_folder.cloned(),
            totals: Arc::new(TotalsFile::open(state_folder)?),
            impairments: Mutex::new(Impairments::open(state_folder)),
            workers: Arc::new(Workers::for_computing()?),
            pushers: Workers::for_waiting()?,
            switched_off: Mutex::new(SwitchedOff::open(state_folder, spec.accepts_commands)?),
            roster: Mutex::new(Arc::new(Roster { deployment, cameras: BTreeMap::new(), models: BTreeMap::new() })),
            numberings: Mutex::default(),
            accepts_frames: RwLock::new(true),
            machine: Mutex::default(),
            plan: Mutex::default(),
            reloads: Mutex::default(),
        });
        let pipeline = Self { deployer: Arc::new(Deployer::new(shared.clone())), shared, threads: Mutex::default() };
        pipeline.start_threads()?;
        Ok(pipeline)
    }

    fn start_threads(&self) -> Result<()> {
        self.spawn("submitter", |shared| shared.submitter.keep_time())?;
        self.spawn("events", |shared| {
            let mask_for = |camera: &str, frame| super::privacy_masks::mask_for_snapshot(shared, camera, frame);
            shared.events.send_all(&shared.identity, &*shared.sink, &shared.supervisor.stop, mask_for)
        })?;
        // The disk may be slow, so `finish` does not wait for these two threads.
        // They must therefore hold nothing that keeps the GPU's memory alive.
        let totals = self.shared.totals.clone();
        self.shared.supervisor.spawn("totals", move || {
            totals.keep_saving();
            Ok(())
        })?;
        if let Some(folder) = self.shared.state_folder.clone() {
            let stop = self.shared.supervisor.stop.clone();
            self.shared.supervisor.spawn("state folder", move || {
                folder.keep_repairing(&stop);
                Ok(())
            })?;
        }

        // The channel has no room, so a recut can be asked for only while none is under way.
        let (ask_for_recut, recuts) = sync_channel(0);
        let deployer = self.deployer.clone();
        self.spawn("recutter", move |_| {
            for () in recuts {
                if let Err(error) = deployer.recut() {
                    tracing::warn!("the models keep their slices, since others cannot be built: {error}");
                }
            }
        })?;
        let deployer = self.deployer.clone();
        self.spawn("planner", move |shared| {
            planner::run(shared, || !deployer.is_changing() && ask_for_recut.try_send(()).is_ok());
        })
    }

    fn spawn(&self, name: &str, work: impl FnOnce(&Shared) + Send + 'static) -> Result<()> {
        let shared = self.shared.clone();
        let thread = self.shared.supervisor.spawn(name, move || {
            work(&shared);
            Ok(())
        })?;
        self.threads.lock().push(thread);
        Ok(())
    }

    pub fn handles(&self) -> Handles {
        Handles {
            status: StatusReader::new(self.shared.clone()),
            control: Control::new(self.shared.clone()),
            frames: FrameInput::new(self.shared.clone()),
            serving: ServedModels::new(self.shared.clone()),
        }
    }

    /// Builds, measures and warms up whatever `spec` needs that is not running, beside what is. An error changes
    /// nothing. While nothing is running, the turns for that work come from `first`.
    pub fn prepare(&self, spec: &Spec, first: &dyn TrialTurns) -> Result<Change<'_>> {
        self.deployer.prepare(spec, first)
    }

    /// From now on a turn that never ends fails the pipeline. `heartbeat` is called a few times a second while
    /// turns are being given and finished.
    pub fn start_watchdog(&self, heartbeat: fn()) -> Result<()> {
        self.spawn("watchdog", move |shared| watchdog::run(shared, heartbeat))
    }

    /// Stops each stage in the order in which a frame passes them, and drains it before the next one closes.
    /// When this returns, the sink has had every result and event.
    pub fn finish(&self) -> Ending {
        let shared = &*self.shared;
        *shared.accepts_frames.write() = false;
        let pushed_frames = finish_pushed_frames(shared, |_| true);
        if let Some(failure) = shared.supervisor.failure() {
            shared.events.publish(Event::Failure { reason: failure.to_string() });
        }
        let dropped_before = shared.events.dropped();
        let deadline = shared.supervisor.stop.request();

        let release_deadline = Instant::now() + RELEASE_TIMEOUT;
        let threads = self.deployer.stop_cameras_and_take_threads();
        shared.submitter.stop();
        let mut stuck = unfinished_at(release_deadline, &threads.engines);

        // The outlets come after this, and must have half of the time whatever happens here.
        shared.submitter.retire_interpreters();
        let stuck_interpreters = unfinished_at(deadline - STOP_TIMEOUT / 2, threads.interpreters.values());
        let interpreted = match stuck_interpreters.first() {
            Some(name) => {
                Err(Error::failure(format!("the thread {name:?} is stuck, so its tracks could not be ended or saved")))
            }
            None => Ok(()),
        };
        stuck.extend(stuck_interpreters);

        shared.totals.close();
        let lost_events = shared.events.close(deadline) + shared.events.dropped() - dropped_before;

        stuck.extend(unfinished_at(release_deadline, &threads.stopped_cameras));
        stuck.extend(unfinished_at(Instant::now() + RELEASE_TIMEOUT, &std::mem::take(&mut *self.threads.lock())));
        let outcome = shared.supervisor.failure().map_or(Ok(()), Err);
        Ending { outcome: outcome.and(pushed_frames).and(interpreted), stuck, lost_events }
    }

    /// `finish` leaves the totals being written, so that the outlets can close meanwhile. This waits for that write.
    pub fn wait_for_totals(&self, deadline: Instant) -> Result<()> {
        self.shared.totals.wait_until_closed(deadline)
    }
}

/// A pipeline is dropped without `finish` when its first change fails. Its threads must end all the same.
impl Drop for Pipeline {
    fn drop(&mut self) {
        self.shared.supervisor.stop.request();
        self.shared.submitter.stop();
        self.shared.totals.close();
        let deadline = Instant::now() + RELEASE_TIMEOUT;
        self.shared.events.close(deadline);
        unfinished_at(deadline, &*self.threads.get_mut());
    }
}

/// Waits for the threads, and returns the names of those that have not ended by the deadline.
fn unfinished_at<'a>(deadline: Instant, threads: impl IntoIterator<Item = &'a Thread>) -> Vec<String> {
    threads.into_iter().filter(|thread| !thread.join_until(deadline)).map(|thread| thread.name().into()).collect()
}
