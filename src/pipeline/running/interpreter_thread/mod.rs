//! The thread around one model's interpreter. It feeds the interpreter the dispatcher's notices in order, and
//! passes what comes out on to the sink, the events' queue, the cascades and the status.

mod alert_status;
mod announcements;
mod gate_audit;
mod resuming;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::boards::{LatestResult, ModelBoard};
use super::events::EventBatch;
use super::shared::Shared;
use super::status::PlaceStatus;
use super::submitter::Configuration;
use crate::camera::Captured;
use crate::pipeline::dispatch::{
    Activity, CascadeBoxes, FinishedJob, MAX_WAITING, Notice, ResultId, ResultOutcome, ResultReview, Ticket, TrackedBox,
};
use crate::pipeline::interpreter::{Interpreter, JobOutputs, Pixels, Visibility};
use crate::pipeline::messages::{Event, PendingEvent, Report, TurnSpan};
use crate::schedule::{CameraId, Sample};
use crate::util::cpu_time;
use crate::vision::{Detection, Findings, Reason};
use gate_audit::GateAudit;
pub use resuming::end_stays_of_other_models;
use resuming::resume_interpreter;

/// Stays change with every result. Without an event, they are passed on for saving only this often.
const STAYS_INTERVAL: Duration = Duration::from_secs(1);

struct InterpreterThread<'a> {
    shared: &'a Shared,
    board: &'a ModelBoard,
    name: Arc<str>,
    configuration: Configuration,
    interpreter: Interpreter,
    /// Copies of frames that the engine has read, but whose results are still under way.
    frame_copies: BTreeMap<(Ticket, CameraId), Arc<Captured>>,
    /// There is one for each camera on which the model has a `max_fps`.
    gate_audits: BTreeMap<CameraId, GateAudit>,
    counts_stored_at: Instant,
    /// The log has been told of a dropped result on these cameras. Later ones are only counted.
    cameras_warned_of: BTreeSet<CameraId>,
}

/// Returns when the model has been removed, or the pipeline stops.
pub fn run(shared: &Shared, configuration: Configuration, board: &ModelBoard, wakes: &Receiver<()>) {
    let id = configuration.model.id;
    let name = configuration.model.spec.name.clone();
    let interpreter = resume_interpreter(shared, &name, configuration.setup.clone());
    board.results.store(interpreter.numbering().next_result, Relaxed);
    let mut thread = InterpreterThread {
        shared,
        board,
        name: name.as_str().into(),
        interpreter,
        configuration,
        frame_copies: BTreeMap::new(),
        gate_audits: BTreeMap::new(),
        counts_stored_at: Instant::now(),
        cameras_warned_of: BTreeSet::new(),
    };
    thread.show_all_counts();
    thread.show_alerts(&[]);
    while let Some(notice) = shared.submitter.next_notice(id, wakes) {
        thread.handle(notice);
    }
    for camera in thread.cameras() {
        if shared.totals.is_kept() {
            thread.stop_seeing(camera, Interpreter::end_tracks_outside_zones);
        } else {
            thread.end_tracks(camera, Reason::Ended);
        }
    }
    shared.numberings.lock().insert(name, thread.interpreter.numbering());
}

impl InterpreterThread<'_> {
    fn handle(&mut self, notice: Notice<Configuration>) {
        let model = self.configuration.model.id;
        match notice {
            Notice::Finished(job) => {
                let id = job.id;
                let items = job.outputs.len() as f64;
                let start = cpu_time::of_this_thread();
                let outcome = self.interpret(*job);
                let review =
                    ResultReview { id, cpu_time: (cpu_time::of_this_thread() - start).as_secs_f64() / items, outcome };
                self.shared.submitter.review_result(model, review);
            }
            Notice::FrameRead(id, captured) => self.keep_what_is_needed(id, &captured),
            Notice::Vote(camera, vote) => {
                if let Some(camera) = self.configuration.deployment.camera(camera) {
                    self.interpreter.add_vote(&camera.settings.name, vote);
                }
            }
            Notice::Interrupted(camera) => self.stop_seeing(camera, Interpreter::interrupt),
            Notice::FileEnded(camera) => self.end_tracks(camera, Reason::Ended),
            Notice::Removed => {
                for camera in self.cameras() {
                    self.end_tracks(camera, Reason::Removed);
                }
            }
            Notice::Reconfigure(configuration) => {
                self.configure(configuration);
                self.shared.submitter.confirm_configuration(model);
            }
            Notice::Turn { turn, start, end } => {
                let camera = turn.task.input.camera().and_then(|camera| self.camera_name(camera)).map(Arc::from);
                self.shared.sink.send(Report::Turn(TurnSpan { model: self.name.clone(), camera, turn, start, end }));
            }
            Notice::RateChanged { change, fps, target_fps } => self.announce_rate(&change, fps, target_fps),
            Notice::Failed(reason) => {
                tracing::warn!("model {}: {reason}. It will be tried again while the others go on", self.name);
                self.shared.events.publish(Event::ModelFailed { model: self.name.to_string(), reason });
            }
            Notice::WorksAgain => {
                tracing::info!("model {} works again", self.name);
                self.shared.events.publish(Event::ModelBack { model: self.name.to_string() });
            }
            Notice::Overtaken(id) => {
                let cause = format!(
                    "{MAX_WAITING} later ones overtake it. If one of its GPUs is much slower than the others, take \
                     that out of `device`"
                );
                self.count_dropped_result(id, &cause);
            }
            Notice::Retire => {}
        }
    }

    fn cameras(&self) -> Vec<CameraId> {
        self.configuration.deployment.cameras_of(&self.configuration.model).map(|camera| camera.id).collect()
    }

    fn camera_name(&self, id: CameraId) -> Option<&str> {
        self.configuration.deployment.camera(id).map(|camera| &*camera.settings.name)
    }

    fn is_watched(&self, camera: CameraId) -> bool {
        self.shared.roster().cameras.get(&camera).is_some_and(|board| board.is_watched())
    }

    fn is_blurred_on(&self, camera: CameraId) -> bool {
        let spec = &self.configuration.deployment.spec;
        self.camera_name(camera).is_some_and(|name| spec.scene(name).blur.iter().any(|model| **model == *self.name))
    }

    fn configure(&mut self, configuration: Configuration) {
        let events = self.interpreter.configure(configuration.setup.clone());
        self.configuration = configuration;
        self.cameras_warned_of.clear();
        self.gate_audits.clear();
        let cameras = self.cameras();
        self.board.cameras.lock().retain(|camera, _| cameras.contains(camera));
        self.store_counts();
        self.board.blur_histories.lock().retain(|camera, _| self.is_blurred_on(*camera));
        self.show_all_counts();
        self.show_alerts(&events);
        self.shared.events.publish_batch(EventBatch { events, is_from_recording: false });
    }

    fn keep_what_is_needed(&mut self, id: ResultId, captured: &Captured) {
        // A cascade's frame is a copy already, and comes with its job.
        let is_cascade = self.configuration.model.spec.on.is_some();
        if !is_cascade && (self.configuration.setup.may_need_pixels() || self.is_watched(id.camera)) {
            self.frame_copies.insert((id.ticket, id.camera), Arc::new(captured.detached()));
        }
        // Jobs that fail or are given up leave their copies behind.
        while self.frame_copies.len() > MAX_WAITING {
            self.frame_copies.pop_first();
        }
    }

    fn interpret(&mut self, job: FinishedJob) -> ResultOutcome {
        let FinishedJob { id, stamp, thumbnail, captured, subject, threshold, device_time, outputs } = job;
        self.frame_copies.retain(|(ticket, camera), _| *camera != id.camera || *ticket >= id.ticket);
        let earlier_copy = self.frame_copies.remove(&(id.ticket, id.camera));
        let earlier_copy = earlier_copy.or_else(|| Some(subject.as_ref()?.captured.clone()));
        // The frame is copied only once something has been found that needs it.
        let pixels = std::cell::LazyCell::new(|| earlier_copy.or_else(|| Some(Arc::new(captured?.detached()))));

        let configuration = self.configuration.clone();
        let Some(camera) =
            configuration.deployment.cameras_of(&configuration.model).find(|camera| camera.id == id.camera)
        else {
            return ResultOutcome::Dropped;
        };
        let needs_thumbnail = configuration.setup.needs_thumbnail(&camera.settings.name);
        let job_outputs = JobOutputs {
            camera: Some(&camera.settings.name),
            stamp,
            thumbnail: if needs_thumbnail { thumbnail } else { None },
            subject: subject.as_ref().map(|subject| &subject.detection),
            threshold,
            device_time,
            items: outputs,
        };
        let interpreted = self.interpreter.interpret(job_outputs, &|| pixels.clone(), Instant::now());
        let is_blurred = self.is_blurred_on(id.camera);
        if is_blurred {
            self.board.blur_histories.lock().entry(id.camera).or_default().add(stamp, interpreted.blur);
        }
        let message = match interpreted.result {
            Ok(message) => message,
            Err(dropped) => {
                self.count_dropped_result(id, &dropped.cause.to_string());
                self.publish_track_events(id.camera, interpreted.events);
                self.show_visibility(id.camera, self.interpreter.visibility(&camera.settings.name));
                return if dropped.fails_model {
                    ResultOutcome::ModelFailed(dropped.cause.to_string())
                } else {
                    ResultOutcome::Dropped
                };
            }
        };

        let findings = message.findings.clone();
        let sample = Sample { at: self.shared.submitter.now(), latency: message.latency_ms / 1e3 };
        let is_shown = (is_blurred || !findings.detections().is_empty()) && self.is_watched(id.camera);
        let latest =
            LatestResult { stamp, findings: findings.clone(), pixels: if is_shown { pixels.clone() } else { None } };
        self.board.results.store(self.interpreter.numbering().next_result, Relaxed);
        // A worse visibility is shown before the result and a better one after its counts, so no false 0 is in between.
        let visibility = self.interpreter.visibility(&camera.settings.name);
        if visibility != Visibility::Clear {
            self.show_visibility(id.camera, visibility);
        }
        let (activity, gate_misses) = self.review_for_lending(id, &camera.settings.name, &findings);
        let mut cameras = self.board.cameras.lock();
        let results = cameras.entry(id.camera).or_default();
        results.recent.record(sample, device_time, id.is_lent);
        results.gate_misses += gate_misses;
        results.frame_size = Some(stamp.size);
        results.latest = Some(latest);
        results.tracks = self.interpreter.track_count(&camera.settings.name);
        results.needed_fps = self.interpreter.needed_fps(&camera.settings.name);
        drop(cameras);
        self.shared.sink.send(Report::Result { sample, message });

        self.publish_track_events(id.camera, interpreted.events);
        self.show_visibility(id.camera, visibility);
        if self.counts_stored_at.elapsed() >= STAYS_INTERVAL {
            self.store_counts();
        }
        let subject = subject.as_ref().map(|subject| &subject.detection);
        let for_cascades = self.boxes_for_cascades(&findings, subject, &|| pixels.clone());
        ResultOutcome::Published { for_cascades, activity, vote: interpreted.vote }
    }

    /// Also returns how many of the result's objects the gate has missed.
    fn review_for_lending(&mut self, id: ResultId, camera: &str, findings: &Arc<Findings>) -> (Activity, u64) {
        let model = &self.configuration.model.spec;
        if model.max_fps_on(camera).is_none() {
            return (Activity::default(), 0);
        }
        let activity = Activity {
            moving: self.interpreter.moving_boxes(camera),
            has_untracked_objects: model.tracking.is_none() && !findings.detections().is_empty(),
        };
        (activity, self.gate_audits.entry(id.camera).or_default().count_misses(findings, id.was_quiet))
    }

    fn boxes_for_cascades(
        &self,
        findings: &Findings,
        subject: Option<&Detection>,
        pixels: Pixels,
    ) -> Vec<CascadeBoxes> {
        let mut offers = Vec::new();
        for (cascade, crops) in self.interpreter.crops_for_cascades(findings, subject) {
            let tracked = |detection: Detection| {
                let is_settled = cascade.is_settled_for(&detection);
                Some(TrackedBox { captured: pixels()?, track_id: detection.track_id?, is_settled, detection })
            };
            if let Some(model) = self.configuration.deployment.model_named(&cascade.name) {
                offers.push(CascadeBoxes { cascade: model.id, boxes: crops.into_iter().filter_map(tracked).collect() });
            }
        }
        offers
    }

    fn count_dropped_result(&mut self, id: ResultId, cause: &str) {
        self.board.cameras.lock().entry(id.camera).or_default().dropped += 1;
        let is_first = self.cameras_warned_of.insert(id.camera);
        if is_first {
            tracing::warn!(
                "model {} on {}: dropping the result for frame {}: {}. Any more are counted in `dropped_results`",
                self.name,
                self.camera_name(id.camera).unwrap_or_default(),
                id.frame,
                cause.trim_end_matches('.')
            );
        }
    }

    fn end_tracks(&mut self, camera: CameraId, reason: Reason) {
        self.stop_seeing(camera, |interpreter, name| interpreter.end_tracks(name, reason));
    }

    /// `settle_tracks` gets the camera's name, and holds or ends its tracks.
    fn stop_seeing(
        &mut self,
        camera: CameraId,
        settle_tracks: impl FnOnce(&mut Interpreter, &str) -> Vec<PendingEvent>,
    ) {
        let Some(name) = self.camera_name(camera).map(String::from) else { return };
        let events = settle_tracks(&mut self.interpreter, &name);
        self.store_counts();
        if let Some(results) = self.board.cameras.lock().get_mut(&camera) {
            results.latest = None;
            results.tracks = self.interpreter.track_count(&name);
        }
        self.publish_track_events(camera, events);
    }

    fn store_counts(&mut self) {
        self.shared.totals.update(&self.name, self.interpreter.totals(), self.interpreter.stays());
        self.counts_stored_at = Instant::now();
    }

    /// Totals change only together with an event, so this is also where they are passed on.
    fn publish_track_events(&mut self, camera: CameraId, events: Vec<PendingEvent>) {
        if events.is_empty() {
            return;
        }
        self.store_counts();
        self.show_counts(camera);
        self.show_alerts(&events);
        let is_from_recording =
            self.configuration.deployment.camera(camera).is_some_and(|camera| camera.settings.on_demand);
        self.shared.events.publish_batch(EventBatch { events, is_from_recording });
    }

    fn show_visibility(&self, camera: CameraId, visibility: Visibility) {
        self.board.cameras.lock().entry(camera).or_default().visibility = visibility;
    }

    fn show_all_counts(&self) {
        for camera in self.cameras() {
            self.show_counts(camera);
        }
    }

    fn show_counts(&self, camera: CameraId) {
        let Some(name) = self.camera_name(camera) else { return };
        let has_several_cameras = self.configuration.model.spec.cameras.len() > 1;
        let places = self.interpreter.tallies(name).iter().map(|tally| {
            self.shared.totals.begin_counting(&self.name, &tally.place.name, &tally.place.shape);
            (tally.place.name.clone(), PlaceStatus::new(tally, has_several_cameras.then(|| name.into())))
        });
        let places = Arc::new(places.collect());
        let mut cameras = self.board.cameras.lock();
        let results = cameras.entry(camera).or_default();
        results.places = places;
        results.tracks = self.interpreter.track_count(name);
        results.needed_fps = self.interpreter.needed_fps(name);
    }
}
