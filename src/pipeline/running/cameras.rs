//! A camera's thread, and its way into the dispatcher.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use super::events::Events;
use super::observer::StatusReader;
use super::roster::{CameraBoard, CurrentRoster};
use super::submitter::Submitter;
use crate::camera::{self, CameraHealth, CameraSettings, CameraState, Captured, Consumer, NvmmImporter, Source};
use crate::error::{Result, refuse};
use crate::pipeline::loading::DeployedCamera;
use crate::pipeline::messages::Event;
use crate::schedule::CameraId;
use crate::util::stop::Stop;
use crate::util::supervisor::{Supervisor, Thread};
use crate::vision::Frame;

/// Someone who watches gets a new picture this often, whatever the models take.
const PICTURE_INTERVAL: Duration = Duration::from_millis(200);

pub struct CameraThread {
    pub settings: CameraSettings,
    pub stop: Stop,
    pub thread: Thread,
}

/// Takes the frames that a host program pushes.
#[derive(Clone)]
pub struct FrameInput(pub(super) StatusReader);

impl FrameInput {
    /// For a camera that is not real time, it waits until the frame before has been taken, or for a stop.
    pub fn push(&self, name: &str, frame: Frame, time: SystemTime) -> Result<()> {
        while !self.0.supervisor.stop.is_requested() {
            let roster = self.0.around.roster.get();
            let Some(camera) = roster.deployment.camera_named(name).filter(|it| it.settings.source == Source::Pushed)
            else {
                refuse!("there is no camera {name:?} whose `source` is \"push://\"");
            };
            if !roster.deployment.workload.cameras.contains_key(&camera.id) {
                refuse!("no model uses the camera {name:?}. Name it in a model's `camera`");
            }
            let pushed = &roster.cameras[&camera.id].pushed;
            if !camera.settings.on_demand || pushed.wait_for_room() {
                pushed.push(frame, time);
                break;
            }
        }
        Ok(())
    }
}

pub struct Inlet {
    camera: CameraId,
    name: String,
    board: Arc<CameraBoard>,
    submitter: Arc<Submitter>,
    events: Arc<Events>,
    roster: Arc<CurrentRoster>,
    /// Once it is stopped, nothing that it still says is heard.
    stop: Stop,
    is_queued: AtomicBool,
}

impl Inlet {
    pub fn new(
        camera: &DeployedCamera,
        board: Arc<CameraBoard>,
        submitter: Arc<Submitter>,
        events: Arc<Events>,
        roster: Arc<CurrentRoster>,
    ) -> Self {
        let name = camera.settings.name.clone();
        Self {
            camera: camera.id,
            name,
            board,
            submitter,
            events,
            roster,
            stop: Stop::default(),
            is_queued: false.into(),
        }
    }

    /// So that no turn has to. Which of a model's copies takes a frame is not known yet, so there
    /// the one that does brings it.
    fn bring_to_devices(&self, frame: &Frame) {
        for model in self.roster.get().deployment.models_on(self.camera) {
            // After a failure the model's turn tries again, and the failure is then the model's.
            if let [engine] = &model.engines[..]
                && let Err(error) = engine.backend.prepare(frame)
            {
                tracing::debug!("camera {}: {error}", self.name);
            }
        }
    }

    /// It first waits for the thread that it replaces, since a device can be opened only once.
    pub fn open(
        self,
        settings: &CameraSettings,
        replaced: Option<Thread>,
        supervisor: &Supervisor,
    ) -> Result<CameraThread> {
        let (stop, board, own_settings) = (self.stop.clone(), self.board.clone(), settings.clone());
        let own_stop = stop.clone();
        let thread = supervisor.spawn(&format!("camera {}", self.name), move || {
            if let Some(replaced) = replaced {
                replaced.join();
            }
            {
                // A reload stops a camera before it marks it as unused, and that mark must stay.
                let mut status = board.status.lock();
                if own_stop.is_requested() {
                    return Ok(());
                }
                status.start_again(CameraState::Starting);
            }
            let inlet: Arc<dyn Consumer> = Arc::new(self);
            if own_settings.source == Source::Pushed {
                board.pushed.relay(&own_settings, &board.status, &inlet, &own_stop);
                return Ok(());
            }
            camera::supervise(&own_settings, &board.status, &inlet, &own_stop)
        })?;
        Ok(CameraThread { settings: settings.clone(), stop, thread })
    }

    fn wait_until_drained(&self) {
        // Telling it the time makes it let go of frames and crops that have expired.
        let is_drained = || self.submitter.tell(|dispatcher, _| dispatcher.is_drained(self.camera));
        while !is_drained() && self.stop.sleep(Duration::from_millis(5)) {}
    }
}

impl Consumer for Inlet {
    fn wants_frame(&self) -> bool {
        let is_watched = self.board.is_watched();
        self.submitter.tell(|dispatcher, now| {
            let is_wanted = dispatcher.handle_offer(self.camera, now);
            let is_recent = |newest: &Arc<Captured>| newest.stamp.at.elapsed() < PICTURE_INTERVAL;
            is_wanted || is_watched && !dispatcher.newest_frame(self.camera).is_some_and(is_recent)
        })
    }

    fn wait_until_taken(&self) {
        let is_taken = || self.submitter.wait_until(PICTURE_INTERVAL, |dispatcher| dispatcher.is_taken(self.camera));
        while !self.stop.is_requested() && !is_taken() {}
    }

    fn nvmm_importer(&self) -> Option<NvmmImporter> {
        let roster = self.roster.get();
        let backend = roster.deployment.models_on(self.camera).next()?.engines.first()?.backend.clone();
        backend.takes_nvmm().then(|| Arc::new(move |sample: &_| backend.import_nvmm(sample)) as NvmmImporter)
    }

    fn deliver(&self, captured: Captured) {
        self.bring_to_devices(&captured.frame);
        let captured = if self.is_queued.load(Ordering::Relaxed) { captured.detached() } else { captured };
        self.submitter.tell(|dispatcher, now| {
            if !self.stop.is_requested() {
                dispatcher.handle_frame(self.camera, captured, now);
                self.is_queued.store(dispatcher.is_queued(self.camera), Ordering::Relaxed);
            }
        });
    }

    fn health(&self, change: CameraHealth) {
        if self.stop.is_requested() {
            return;
        }
        let camera = self.name.clone();
        match change {
            CameraHealth::Lost(reason) => {
                self.events.publish(Event::CameraLost { camera, reason });
                self.submitter.tell(|dispatcher, now| dispatcher.handle_camera_lost(self.camera, now));
            }
            CameraHealth::Ended => {
                self.wait_until_drained();
                self.submitter.tell(|dispatcher, now| dispatcher.handle_camera_lost(self.camera, now));
                self.wait_until_drained();
                if !self.stop.is_requested() {
                    self.events.publish(Event::CameraEnded { camera });
                }
            }
            CameraHealth::Back => self.events.publish(Event::CameraBack { camera }),
        }
    }
}
