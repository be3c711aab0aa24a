//! The running threads: one for each camera, one for each model, and the submitter's clock.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::lineup::Lineup;
use super::messages::{Event, EventMessage, Identity, Rate, Report, ResultMessage, Sink, TurnSpan, rounded};
use super::runner::Runner;
use super::statistics::{BackendStatus, GpuStatus, ModelStatus, Recent, Status, live_measures};
use super::submitter::{Grant, Submitter};
use crate::backend::{Gpu, Ledger};
use crate::camera::{self, CameraHealth, CameraSettings, CameraStatus, Captured, Consumer, Stamp};
use crate::error::{Context, Error, Result};
use crate::schedule::{RateChange, Sample, Seconds, Task, Workload};
use crate::stop::Stop;

const THREAD_PATIENCE: Duration = Duration::from_millis(1200);

struct Model {
    backend: &'static str,
    ledger: Arc<Ledger>,
    recent: Mutex<Recent>,
}

struct Shared {
    identity: Identity,
    backend: BackendStatus,
    workload: Workload,
    submitter: Submitter,
    models: Vec<Model>,
    cameras: Vec<(CameraSettings, Mutex<CameraStatus>)>,
    sink: Sink,
    /// Held while an event is sent, so that they leave in the order of their `seq`.
    next_event: Mutex<u64>,
    stop: Stop,
    failure: Mutex<Option<Error>>,
}

/// Loaded and warmed up. Cameras open at `start`.
pub struct Appliance {
    shared: Arc<Shared>,
    runners: Vec<Runner>,
    threads: Vec<JoinHandle<()>>,
}

/// Reads a running appliance from any thread.
#[derive(Clone)]
pub struct Observer(Arc<Shared>);

impl Appliance {
    /// A thread that fails requests `stop`, and `finish` then gives its error.
    pub fn new(mut lineup: Lineup, sink: Sink, stop: Stop) -> Result<Self> {
        let runners = lineup.take_runners()?;
        let model = |network: &super::Network| Model {
            backend: network.backend.name(),
            ledger: network.ledger(),
            recent: Mutex::default(),
        };
        let backend = &lineup.chosen.backend;
        let shared = Shared {
            identity: Identity::new(&lineup.device_name),
            backend: BackendStatus {
                name: backend.name(),
                description: backend.description(),
                fallback_reason: lineup.chosen.fallback_reason.clone(),
            },
            submitter: Submitter::new(&lineup.workload),
            models: lineup.networks.iter().map(model).collect(),
            cameras: lineup.cameras.into_iter().map(|settings| (settings, Mutex::default())).collect(),
            workload: lineup.workload,
            sink,
            next_event: Mutex::new(0),
            stop,
            failure: Mutex::new(None),
        };
        Ok(Self { shared: Arc::new(shared), runners, threads: Vec::new() })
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
            if self.shared.workload.tasks.iter().all(|task| task.camera != camera) {
                tracing::warn!("camera {} is not opened, since no model uses it", self.shared.cameras[camera].0.name);
                continue;
            }
            self.spawn(format!("camera {}", self.shared.cameras[camera].0.name), move |shared| {
                let (settings, status) = &shared.cameras[camera];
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
                shared.failure.lock().get_or_insert(Error::failure(error).about(name));
                shared.stop.request();
            }
        });
        self.threads.push(thread.or_fail("cannot start a thread")?);
        Ok(())
    }

    /// Lets the turn in progress end, and releases the cameras and the engines. Returns the names
    /// of any threads that are stuck, as in a driver or a camera's daemon.
    pub fn finish(self) -> (Result<()>, Vec<String>) {
        self.shared.stop.request();
        self.shared.submitter.stop();
        let deadline = Instant::now() + THREAD_PATIENCE;
        while Instant::now() < deadline && !self.threads.iter().all(JoinHandle::is_finished) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let (ended, stuck): (Vec<_>, Vec<_>) = self.threads.into_iter().partition(JoinHandle::is_finished);
        ended.into_iter().for_each(|thread| drop(thread.join()));
        let names = stuck.iter().filter_map(|thread| thread.thread().name().map(String::from)).collect();
        (self.shared.failure.lock().take().map_or(Ok(()), Err), names)
    }
}

impl Shared {
    fn take_turns(&self, task: usize, mut runner: Runner) -> Result<()> {
        let mut stamp = None;
        while let Some(Grant { turn, captured }) = self.submitter.wait_for_turn(task) {
            let start = self.submitter.now();
            let cost = runner.run(turn.slice, captured.as_ref().map(|captured| &captured.frame))?;
            let end = self.submitter.now();
            let changes = self.submitter.end_turn(task, cost);

            // All that follows overlaps the next model's turn.
            stamp = captured.map(|captured| captured.stamp).or(stamp);
            (self.sink)(Report::Turn(TurnSpan { task, slice: turn.slice, frame: turn.frame, start, end }));
            if let Some(stamp) = stamp.take_if(|_| turn.slice + 1 == runner.slices) {
                self.publish_result(task, stamp, &mut runner);
            }
            changes.iter().for_each(|change| self.announce(change));
        }
        Ok(())
    }

    fn publish_result(&self, task: usize, stamp: Stamp, runner: &mut Runner) {
        let Task { name, camera, .. } = &self.workload.tasks[task];
        let recent = &self.models[task].recent;
        let seq = recent.lock().results;
        let message =
            ResultMessage::new(&self.identity, [name, &self.cameras[*camera].0.name], seq, stamp, runner.finish());
        let sample = Sample { at: self.submitter.now(), latency: message.latency_ms / 1e3 };
        recent.lock().record(sample, message.findings.summary());
        (self.sink)(Report::Result { task, sample, message });
    }

    fn announce(&self, change: &RateChange) {
        let task = &self.workload.tasks[change.task];
        let is_restored = change.fps >= change.asked_fps;
        let target_fps = task.fps.unwrap_or(change.asked_fps);
        let fps = if is_restored { target_fps } else { rounded(change.fps) };
        let rate = Rate { model: task.name.clone(), fps, target_fps, utilization: rounded(change.load) };
        let load = format!("the target rates need {:.0}% of the device", change.load * 100.0);
        self.publish_event(if is_restored {
            tracing::info!("model {}: back at {fps} FPS", task.name);
            Event::RateRestored(rate)
        } else if change.fps > change.previous_fps {
            tracing::info!("model {}: raised to {fps} of {target_fps} FPS; {load}", task.name);
            Event::RateRaised(rate)
        } else {
            tracing::warn!("model {}: lowered to {fps} of {target_fps} FPS; {load}", task.name);
            Event::RateLowered(rate)
        });
    }

    fn publish_event(&self, event: Event) {
        let mut seq = self.next_event.lock();
        (self.sink)(Report::Event(EventMessage {
            header: self.identity.header("event", SystemTime::now()),
            seq: *seq,
            event,
        }));
        *seq += 1;
    }
}

struct CameraInlet {
    shared: Arc<Shared>,
    camera: usize,
}

impl Consumer for CameraInlet {
    fn wants_frame(&self) -> bool {
        self.shared.submitter.wants_frame(self.camera)
    }

    fn wait_until_taken(&self) {
        self.shared.submitter.wait_until_taken(self.camera);
    }

    fn deliver(&self, captured: Captured) {
        self.shared.submitter.deliver(self.camera, captured);
    }

    fn health(&self, change: CameraHealth) {
        let camera = self.shared.cameras[self.camera].0.name.clone();
        self.shared.publish_event(match change {
            CameraHealth::Lost(reason) => Event::CameraLost { camera, reason },
            CameraHealth::Back => Event::CameraBack { camera },
        });
    }
}

impl Observer {
    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub fn first_turn(&self) -> Option<Instant> {
        self.0.submitter.first_turn()
    }

    /// On the clock of `Sample` and `TurnSpan`.
    pub fn since_start(&self, moment: Instant) -> Seconds {
        self.0.submitter.since_start(moment)
    }

    pub fn status(&self) -> Status {
        let Shared { backend, workload, submitter, models, cameras, .. } = &*self.0;
        let now = submitter.now();
        let first_turn = self.first_turn().map_or(now, |at| self.since_start(at));
        let model_status = |(index, (model, task)): (usize, (&Model, &Task))| {
            let (missed, granted_fps) =
                submitter.inspect(|scheduler| (scheduler.missed(index), scheduler.granted_fps(index)));
            let recent = model.recent.lock();
            let (samples, results, sees) = (recent.samples(), recent.results, recent.sees.clone());
            drop(recent);
            let status = ModelStatus {
                name: task.name.clone(),
                fps: 0.0,
                target_fps: task.fps,
                granted_fps: granted_fps.map(|fps| if Some(fps) == task.fps { fps } else { rounded(fps) }),
                jitter_p99_ms: None,
                latency_p99_ms: None,
                missed,
                results,
                slices: task.slices.len(),
                memory_mb: Some(model.ledger.total())
                    .filter(|bytes| *bytes > 0)
                    .map(|bytes| rounded(bytes as f64 / f64::from(1 << 20))),
                backend: model.backend,
                sees,
            };
            status.with(&live_measures(&samples, first_turn, now, granted_fps))
        };
        let gpu_status = |gpu: &Gpu| GpuStatus {
            index: gpu.index,
            name: gpu.name.clone(),
            integrated: gpu.integrated,
            bus_id: gpu.bus_id.clone(),
            memory_total_mb: gpu.total_memory as u64 >> 20,
        };
        Status {
            backend: backend.clone(),
            policy: workload.policy.name(),
            models: models.iter().zip(&workload.tasks).enumerate().map(model_status).collect(),
            cameras: cameras.iter().map(|(settings, status)| (settings.name.clone(), status.lock().clone())).collect(),
            gpus: Gpu::in_use().into_iter().map(gpu_status).collect(),
        }
    }
}
