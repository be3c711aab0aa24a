//! The running threads: one for each camera, one for each copy of a model, the submitter's clock,
//! and one for events.

mod control;
mod crops;
mod events;
mod model;
mod observer;
mod statistics;
mod status;
mod submitter;
mod totals;
mod turns;
mod view;
mod watchdog;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::lineup::Lineup;
use super::memory::Census;
use super::messages::{Event, Identity, Sink};
use super::runner::Runner;
use crate::camera::{self, CameraHealth, CameraSettings, CameraState, CameraStatus, Captured, Consumer, Mode};
use crate::error::{Context, Error, Result};
use crate::schedule::Workload;
use crate::stop::Stop;
pub use control::Change;
use events::Events;
use model::Model;
pub use observer::Observer;
pub use statistics::Histogram;
use status::BackendStatus;
pub use status::{ModelStatus, Status};
use submitter::Submitter;
use totals::Totals;
pub use view::View;
use watchdog::Watchdog;

const THREAD_PATIENCE: Duration = Duration::from_millis(1000);

struct Camera {
    settings: CameraSettings,
    /// A file that is read as fast as it can be has a time of its own.
    own_fps: Option<f64>,
    status: Mutex<CameraStatus>,
    /// Until then, somebody wants its pictures.
    watched_until: Mutex<Option<Instant>>,
}

/// What telemetry last said of the machine.
#[derive(Default)]
struct Conditions {
    is_throttled: bool,
    cause_of_slowness: Option<String>,
}

struct Shared {
    identity: Identity,
    backend: BackendStatus,
    /// As it was at the start.
    workload: Workload,
    submitter: Submitter,
    models: Vec<Model>,
    cameras: Vec<Camera>,
    census: Census,
    sink: Sink,
    events: Events,
    conditions: Mutex<Conditions>,
    stop: Stop,
    failure: Mutex<Option<Error>>,
}

/// Loaded and warmed up. Cameras open at `start`.
pub struct Appliance {
    shared: Arc<Shared>,
    runners: Vec<Runner>,
    threads: Vec<JoinHandle<()>>,
    watchdog: Watchdog,
    totals: Option<Totals>,
}

impl Appliance {
    /// A thread that fails requests `stop`, and `finish` then gives its error.
    pub fn new(mut lineup: Lineup, sink: Sink, stop: Stop) -> Result<Self> {
        let runners = lineup.take_runners()?;
        let identity = Identity::new(&lineup.settings.name);
        let backend = &lineup.chosen.backend;
        let camera = |(settings, mode): (&CameraSettings, &Mode)| Camera {
            own_fps: settings.on_demand.then_some(mode.fps),
            settings: settings.clone(),
            status: Mutex::default(),
            watched_until: Mutex::default(),
        };
        let shared = Shared {
            backend: BackendStatus {
                name: backend.name(),
                description: backend.description(),
                fallback_reason: lineup.chosen.fallback_reason.clone(),
            },
            submitter: Submitter::new(&lineup.workload),
            models: (0..lineup.placements.len()).map(|model| Model::new(model, &lineup, &runners)).collect(),
            cameras: lineup.settings.cameras.iter().zip(&lineup.modes).map(camera).collect(),
            census: lineup.census(&runners),
            events: Events::start(identity.clone(), sink.clone())?,
            workload: lineup.workload,
            identity,
            sink,
            conditions: Mutex::default(),
            stop,
            failure: Mutex::new(None),
        };
        let watchdog = Watchdog::new(&shared.workload);
        Ok(Self { shared: Arc::new(shared), runners, threads: Vec::new(), watchdog, totals: None })
    }

    /// Goes on from the totals of zones and lines in that folder, and keeps them there.
    pub fn keep_totals_in(&mut self, state_dir: &std::path::Path) -> Result<()> {
        self.totals = Some(Totals::restore(state_dir, &self.shared.models)?);
        Ok(())
    }

    pub fn observer(&self) -> Observer {
        Observer(self.shared.clone())
    }

    pub fn start(&mut self) -> Result<()> {
        crate::heap::give_back_free_memory();
        self.spawn("submitter".into(), |shared| {
            shared.submitter.keep_time();
            Ok(())
        })?;
        for (task, runner) in std::mem::take(&mut self.runners).into_iter().enumerate() {
            self.spawn(format!("model {}", self.shared.workload.tasks[task].name), move |shared| {
                shared.take_turns(task, runner)
            })?;
        }
        for camera in 0..self.shared.cameras.len() {
            let name = self.shared.cameras[camera].settings.name.clone();
            if self.shared.workload.tasks.iter().all(|task| task.camera != camera) {
                tracing::warn!("camera {name} is not opened, since no model uses it");
                self.shared.cameras[camera].status.lock().state = CameraState::Unused;
                continue;
            }
            self.spawn(format!("camera {name}"), move |shared| {
                let Camera { settings, status, .. } = &shared.cameras[camera];
                let inlet: Arc<dyn Consumer> = Arc::new(CameraInlet { shared: shared.clone(), camera });
                camera::supervise(settings, status, &inlet, &shared.stop);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn spawn(&mut self, name: String, work: impl FnOnce(&Arc<Shared>) -> Result<()> + Send + 'static) -> Result<()> {
        let shared = self.shared.clone();
        let thread = std::thread::Builder::new().name(name.clone()).spawn(move || {
            // A model that died in its turn would hold up all the others for ever.
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&shared)))
                .unwrap_or_else(|_| Err(Error::failure("its thread panicked")));
            if let Err(error) = outcome {
                shared.fail(error.about(name));
            }
        });
        self.threads.push(thread.or_fail("cannot start a thread")?);
        Ok(())
    }

    /// To be called a few times a second. Returns whether turns are being given and finished; if
    /// they have not been for too long, the appliance fails.
    pub fn tend(&mut self) -> bool {
        let verdict = self.watchdog.check(self.shared.submitter.pulse(), Instant::now());
        if let Err(error) = &verdict {
            self.shared.fail(error.clone());
        }
        self.totals.iter_mut().for_each(|totals| totals.save_if_due(&self.shared.models));
        verdict.is_ok()
    }

    /// Lets the turn in progress end, and releases the cameras and the engines. Returns the names
    /// of any threads that are stuck, as in a driver or a camera's daemon.
    pub fn finish(mut self) -> (Result<()>, Vec<String>) {
        self.shared.stop.request();
        self.shared.submitter.stop();
        let deadline = Instant::now() + THREAD_PATIENCE;
        while Instant::now() < deadline && !self.threads.iter().all(JoinHandle::is_finished) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let (ended, stuck): (Vec<_>, Vec<_>) = self.threads.into_iter().partition(JoinHandle::is_finished);
        ended.into_iter().for_each(|thread| drop(thread.join()));
        self.shared.models.iter().for_each(|model| self.shared.end_tracks(model));
        self.totals.iter_mut().for_each(|totals| totals.save(&self.shared.models));
        self.shared.events.flush();
        let names = stuck.iter().filter_map(|thread| thread.thread().name().map(String::from)).collect();
        (self.shared.failure.lock().take().map_or(Ok(()), Err), names)
    }
}

impl Shared {
    /// Only the first cause is kept: the later ones follow from it.
    fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert_with(|| {
            self.events.publish(Event::Failure { reason: error.to_string() });
            Error::failure(error)
        });
        self.stop.request();
    }
}

struct CameraInlet {
    shared: Arc<Shared>,
    camera: usize,
}

impl Consumer for CameraInlet {
    fn wants_frame(&self) -> bool {
        let Shared { cameras, submitter, models, .. } = &*self.shared;
        // While its models rest, a viewer would see the last frame that they took for ever.
        let is_idle =
            || models.iter().all(|model| model.camera != self.camera || model.on.is_some() || model.is_paused());
        cameras[self.camera].is_watched() && is_idle() || submitter.wants_frame(self.camera)
    }

    fn wait_until_taken(&self) {
        self.shared.submitter.wait_until_taken(self.camera);
    }

    fn deliver(&self, captured: Captured) {
        self.shared.submitter.deliver(self.camera, captured);
    }

    fn health(&self, change: CameraHealth) {
        let camera = self.shared.cameras[self.camera].settings.name.clone();
        match change {
            CameraHealth::Lost(reason) => {
                self.shared.events.publish(Event::CameraLost { camera, reason });
                let blinded = self.shared.models.iter().filter(|model| model.camera == self.camera);
                blinded.for_each(|model| self.shared.end_tracks(model));
            }
            CameraHealth::Back => self.shared.events.publish(Event::CameraBack { camera }),
        }
    }
}
