//! Reads a running appliance from any thread.

use std::sync::Arc;
use std::time::Instant;

use super::model::Model;
use super::statistics::live_measures;
use super::status::{GpuStatus, ModelStatus, PlaceStatus, Status};
use super::{Conditions, Shared};
use crate::pipeline::messages::{Event, Identity, rounded};
use crate::pipeline::{MemoryReport, mebibytes};
use crate::schedule::Seconds;
use crate::telemetry::Reading;
use crate::vision::Shape;

#[derive(Clone)]
pub struct Observer(pub(super) Arc<Shared>);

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

    pub fn model_names(&self) -> impl Iterator<Item = &str> {
        self.0.models.iter().map(|model| &*model.name)
    }

    /// Those in use, by index and bus id.
    pub fn discrete_gpus(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0.census.gpus.iter().filter_map(|(gpu, _)| Some((gpu.index, gpu.bus_id.as_deref()?)))
    }

    pub fn memory(&self) -> MemoryReport {
        self.0.census.report()
    }

    /// Why it cannot do its job. A missing camera or a paused model is no such reason.
    pub fn illness(&self) -> Option<String> {
        let failure = self.0.failure.lock().as_ref().map(ToString::to_string);
        failure.or_else(|| self.0.models.iter().all(Model::is_failing).then(|| "every model is failing".into()))
    }

    /// Takes in what telemetry says of the machine, and announces throttling.
    pub fn note(&self, reading: &Reading) {
        let now =
            Conditions { is_throttled: reading.throttled.is_some(), cause_of_slowness: reading.cause_of_slowness() };
        let before = std::mem::replace(&mut *self.0.conditions.lock(), now);
        match (before.is_throttled, reading.throttled.clone()) {
            (false, Some(reason)) => {
                tracing::warn!("{reason}. Check the fan and the airflow");
                self.0.events.publish(Event::Throttled { reason });
            }
            (true, None) => self.0.events.publish(Event::ThrottleEnded),
            _ => {}
        }
    }

    pub fn status(&self) -> Status {
        let Shared { backend, workload, submitter, models, cameras, census, events, .. } = &*self.0;
        let gpus = census.gpus.iter().map(|(gpu, _)| GpuStatus {
            index: gpu.index,
            name: gpu.name.clone(),
            integrated: gpu.integrated,
            bus_id: gpu.bus_id.clone(),
            memory_total_mb: gpu.total_memory as u64 >> 20,
            reading: None,
        });
        Status {
            uptime_s: submitter.now() as u64,
            backend: backend.clone(),
            policy: workload.policy.name(),
            models: models.iter().map(|model| self.model_status(model)).collect(),
            cameras: cameras
                .iter()
                .map(|camera| (camera.settings.name.clone(), camera.status.lock().clone()))
                .collect(),
            gpus: gpus.collect(),
            events_dropped: events.dropped(),
        }
    }

    fn model_status(&self, model: &Model) -> ModelStatus {
        let Shared { workload, submitter, models, cameras, census, .. } = &*self.0;
        let controls = model.controls.lock().clone();
        let (missed, granted_fps) = submitter.inspect(|scheduler| {
            let copies = || model.tasks.clone();
            (
                copies().map(|task| scheduler.missed(task)).sum(),
                copies().map(|task| scheduler.granted_fps(task)).sum::<Option<f64>>(),
            )
        });
        let granted_fps = granted_fps
            .zip(controls.fps)
            .map(|(fps, asked)| if fps >= asked * (1.0 - 1e-9) { asked } else { rounded(fps) });
        let error = controls.faults.into_values().next().map(|(error, _)| error);

        let progress = model.progress.lock();
        let places = |zones: bool| {
            let tallies = progress.counter.iter().flat_map(|counter| &counter.tallies);
            let of_kind = tallies.filter(|tally| matches!(tally.place.shape, Shape::Zone { .. }) == zones);
            of_kind
                .map(|it| (it.place.name.clone(), PlaceStatus::new(&it.place.shape, &it.totals, &it.occupancy)))
                .collect()
        };
        let (zones, lines, samples) = (places(true), places(false), progress.recent.samples());
        let (results, latency, inference) =
            (progress.recent.results, progress.recent.latency.clone(), progress.recent.inference.clone());
        let tracks = progress.counter.as_ref().map(|counter| counter.live_tracks().count());
        let findings = progress.latest.as_ref().map(|latest| latest.findings.clone());
        drop(progress);

        let now = submitter.now();
        let measures =
            live_measures(&samples, self.first_turn().map_or(now, |at| self.since_start(at)), now, granted_fps);
        let none_seen = model.labels.iter().map(|label| (label.clone(), 0));
        ModelStatus {
            name: model.name.to_string(),
            state: match (controls.enabled, model.is_failing()) {
                (false, _) => "paused",
                (true, true) => "failing",
                (true, false) => "running",
            },
            enabled: controls.enabled,
            error,
            camera: cameras[model.camera].settings.name.clone(),
            on: model.on.map(|parent| models[parent].name.clone()),
            fps: rounded(measures.fps),
            target_fps: controls.fps,
            granted_fps,
            // Crops come when they are found, so they have no beat to keep.
            jitter_p99_ms: measures.jitter_p99_ms.map(rounded).filter(|_| model.on.is_none()),
            latency_p99_ms: measures.latency_p99_ms.map(rounded),
            missed,
            results,
            slices: workload.tasks[model.tasks.start].slices.len(),
            threshold: controls.threshold,
            memory_mb: Some(census.bytes_of(model.index)).filter(|bytes| *bytes > 0).map(mebibytes),
            backend: model.backend,
            placement: model.placement.clone(),
            sees: findings.as_ref().map_or(String::new(), |findings| findings.summary()),
            counts: none_seen.chain(findings.iter().flat_map(|findings| findings.counts())).collect(),
            tracks,
            zones,
            lines,
            latency,
            inference,
        }
    }
}
