//! A camera's thread, and its way into the dispatcher.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::boards::CameraBoard;
use super::shared::Shared;
use crate::camera::{
    self, CameraHealth, CameraSettings, CameraState, Captured, Consumer, HealthCheck, NvmmImporter, Source,
};
use crate::error::refuse;
use crate::pipeline::loading::DeployedCamera;
use crate::pipeline::messages::Event;
use crate::schedule::CameraId;
use crate::util::stop::Stop;
use crate::util::supervisor::{ReservedThread, Thread};
use crate::vision::{Frame, Impairment, Thumbnail};

/// Someone who watches gets a new picture this often, whatever the models take.
const PICTURE_INTERVAL: Duration = Duration::from_millis(200);

pub struct CameraThread {
    stop: Stop,
    thread: Thread,
}

impl CameraThread {
    /// The thread first waits for the one that it replaces, since a device can be opened only once.
    pub fn open(
        shared: &Arc<Shared>,
        camera: &DeployedCamera,
        board: &Arc<CameraBoard>,
        predecessor: Option<Thread>,
        thread: ReservedThread,
    ) -> Self {
        let settings = camera.settings.clone();
        let inlet = Arc::new(Inlet {
            shared: shared.clone(),
            camera: camera.id,
            name: settings.name.clone(),
            board: board.clone(),
            stop: Stop::default(),
            is_queued: AtomicBool::new(false),
        });
        let stop = inlet.stop.clone();
        let thread = thread.run(move || {
            if let Some(predecessor) = predecessor {
                predecessor.join();
            }
            let Inlet { board, stop, .. } = &*inlet;
            // A reload stops a camera before it marks it as unused, and that mark must stay.
            let mut status = board.status.lock();
            if stop.is_requested() {
                return Ok(());
            }
            status.start_again(CameraState::Starting);
            drop(status);
            inlet.resume_health_check(&settings);

            let consumer: Arc<dyn Consumer> = inlet.clone();
            if settings.source == Source::Pushed {
                board.pushed.relay(&settings, &board.status, &consumer, stop);
                return Ok(());
            }
            camera::supervise(&settings, &board.status, &consumer, stop)
        });
        Self { stop, thread }
    }

    /// Nothing that the camera still delivers or reports is heard after this, so nobody need wait for its thread.
    pub fn stop(self) -> Thread {
        self.stop.request();
        self.thread
    }
}

/// Where one camera's frames enter the pipeline.
struct Inlet {
    shared: Arc<Shared>,
    camera: CameraId,
    name: String,
    board: Arc<CameraBoard>,
    /// This stops the one camera, as when a reload replaces it.
    stop: Stop,
    is_queued: AtomicBool,
}

impl Inlet {
    /// Copies the frame to the GPU now, so that no turn has to. A model with several copies is left out,
    /// since it is not known yet which of them will take the frame.
    fn bring_to_devices(&self, frame: &Frame) {
        for model in self.shared.deployment().models_on(self.camera) {
            // After a failure the model's turn tries again, and the failure is then the model's.
            if let [engine] = &model.engines[..]
                && let Some(importer) = engine.backend.frame_importer()
                && let Err(error) = importer.upload(frame)
            {
                tracing::debug!("camera {}: {error}", self.name);
            }
        }
    }

    fn resume_health_check(&self, settings: &CameraSettings) {
        let reported = self.shared.impairments.lock().of(&self.name);
        let mut health = self.board.health.lock();
        // A camera that was closed for a while has been reported as clear, whatever its last check had found.
        let earlier = health.take().filter(|earlier| earlier.impairment() == reported);
        *health = HealthCheck::resume(earlier, settings, reported);
        let impairment = health.as_ref().and_then(HealthCheck::impairment);
        drop(health);
        self.report_impairment(impairment);
    }

    fn check_health(&self, captured: &mut Captured) {
        let mut health = self.board.health.lock();
        let Some(check) = &mut *health else { return };
        let before = check.impairment();
        check.check(captured, Instant::now());
        let impairment = check.impairment();
        drop(health);
        if impairment != before {
            self.report_impairment(impairment);
        }
    }

    fn report_impairment(&self, impairment: Option<Impairment>) {
        // A reload stops a camera before it clears it under this lock, so nothing is reported after that.
        let mut impairments = self.shared.impairments.lock();
        let mut status = self.board.status.lock();
        if self.stop.is_requested() {
            return;
        }
        status.impaired = impairment;
        drop(status);
        impairments.report(&self.name, impairment, &self.shared.events);
    }

    /// A file has ended only once everything that it has led to has been stored.
    fn finish_file(&self) {
        let Shared { submitter, events, sink, .. } = &*self.shared;
        self.stop.wait_for(|timeout| submitter.wait_until_drained(self.camera, timeout));
        if self.stop.is_requested() {
            return;
        }
        submitter.end_file(self.camera);
        self.stop.wait_for(|timeout| submitter.wait_until_drained(self.camera, timeout));
        // An event of another kind would end the wait of the recording's own events for room in the outlets.
        events.flush(&self.stop);
        if self.stop.is_requested() {
            return;
        }
        events.publish(Event::CameraEnded { camera: self.name.clone() });
        events.flush(&self.stop);
        self.stop.wait_for(|timeout| sink.wait_until_flushed(timeout));
    }
}

impl Consumer for Inlet {
    fn wants_frame(&self) -> bool {
        let max_age = self.board.is_watched().then_some(PICTURE_INTERVAL);
        let is_wanted = self.shared.submitter.offer_frame(self.camera, max_age);
        is_wanted || self.board.health.lock().as_mut().is_some_and(|check| check.claim_frame(Instant::now()))
    }

    fn wait_until_taken(&self) {
        let Shared { submitter, events, sink, .. } = &*self.shared;
        self.stop.wait_for(|timeout| {
            submitter.wait_until(timeout, |dispatcher| dispatcher.is_ready_for_next_frame(self.camera))
        });
        self.stop.wait_for(|timeout| events.wait_for_room(timeout));
        self.stop.wait_for(|timeout| sink.wait_for_room(timeout));
    }

    fn nvmm_importer(&self) -> Option<NvmmImporter> {
        let backend = self.shared.deployment().models_on(self.camera).next()?.engines.first()?.backend.clone();
        if !backend.frame_importer()?.takes_nvmm() {
            return None;
        }
        Some(Arc::new(move |sample| match backend.frame_importer() {
            Some(importer) => importer.import_nvmm(sample),
            None => refuse!("the {} back end cannot read NVMM memory", backend.name()),
        }))
    }

    fn deliver(&self, mut captured: Captured) {
        captured.thumbnail = Some(Arc::new(Thumbnail::of(&captured.frame)));
        self.check_health(&mut captured);
        self.bring_to_devices(&captured.frame);
        // A frame that waits in a queue must not hold one of the camera's few buffers.
        let captured = if self.is_queued.load(Ordering::Relaxed) { captured.detached() } else { captured };
        let is_queued = self.shared.submitter.deliver_frame(self.camera, captured, &self.stop);
        self.is_queued.store(is_queued, Ordering::Relaxed);
    }

    fn health(&self, change: CameraHealth) {
        if self.stop.is_requested() {
            return;
        }
        let camera = self.name.clone();
        match change {
            CameraHealth::Lost(reason) => {
                // A recording that breaks off still gets the results of the frames that it gave.
                if self.shared.deployment().camera(self.camera).is_some_and(|camera| camera.settings.on_demand) {
                    self.stop.wait_for(|timeout| self.shared.submitter.wait_until_drained(self.camera, timeout));
                    self.shared.events.flush(&self.stop);
                }
                if let Some(check) = &mut *self.board.health.lock() {
                    check.interrupt();
                }
                self.shared.events.publish(Event::CameraLost { camera, reason });
                self.shared.submitter.lose_camera(self.camera);
            }
            CameraHealth::Back => self.shared.events.publish(Event::CameraBack { camera }),
            CameraHealth::Ended => {
                self.report_impairment(None);
                self.finish_file();
            }
        }
    }
}
