//! One model while it runs, whichever of its copies does the work.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Shared;
use super::crops::Crop;
use super::events::Picture;
use super::statistics::Recent;
use super::submitter::MOST_WAITING;
use crate::backend::Placement;
use crate::camera::{Captured, Stamp};
use crate::pipeline::messages::{Event, Report, ResultMessage, Subject, TrackEvent};
use crate::pipeline::runner::{Inference, Runner};
use crate::pipeline::{Lineup, PlaceSettings, Tracking};
use crate::schedule::Sample;
use crate::vision::{Counter, Detection, Findings, LOW_SCORE, Occurrence, Place};

pub struct Model {
    pub name: Arc<str>,
    pub index: usize,
    pub camera: usize,
    pub tasks: Range<usize>,
    pub backend: &'static str,
    pub placement: Placement,
    pub on: Option<usize>,
    /// The labels that `classes` lets through, if it is set.
    pub labels: Vec<Arc<str>>,
    pub usual_threshold: Option<f32>,
    /// The models that run on its boxes, each with the classes that it takes.
    feeds: Vec<(usize, Option<Vec<usize>>)>,
    tracking: Tracking,
    /// Taken before the submitter's lock, never after it.
    pub controls: Mutex<Controls>,
    /// A model's is taken before that of a cascade on it.
    pub progress: Mutex<Progress>,
}

#[derive(Clone)]
pub struct Controls {
    pub fps: Option<f64>,
    /// `None` for a model that is only a cost.
    pub threshold: Option<f32>,
    pub enabled: bool,
    /// By task: why it is failing, and whether it is waiting to be tried again.
    pub faults: BTreeMap<usize, (String, bool)>,
}

/// A result that has not been published yet.
pub struct Finished {
    pub stamp: Stamp,
    /// Where anyone needs the pixels.
    pub kept: Option<Arc<Captured>>,
    pub subject: Option<Subject>,
    pub inference: Inference,
    pub threshold: f32,
}

pub struct Latest {
    pub stamp: Stamp,
    pub findings: Arc<Findings>,
    /// Only while the camera is watched.
    pub kept: Option<Arc<Captured>>,
}

#[derive(Default)]
pub struct Progress {
    pub recent: Recent,
    pub counter: Option<Counter>,
    pub latest: Option<Latest>,
    next_ticket: u64,
    /// `None` for one that failed.
    waiting: BTreeMap<u64, Option<Finished>>,
    has_warned_of_lateness: bool,
}

impl Model {
    pub fn new(index: usize, lineup: &Lineup, runners: &[Runner]) -> Self {
        let (settings, tasks) = (&lineup.settings.models[index], lineup.workload.models()[index].clone());
        let interpretation = runners[tasks.start].interpretation.as_ref();
        let unlabelled =
            |place: &PlaceSettings| Place { name: place.name.clone(), shape: place.shape.clone(), class_ids: None };
        let counter = settings.tracking.as_ref().map(|tracking| {
            Counter::new(
                interpretation.map_or_else(|| tracking.places.iter().map(unlabelled).collect(), |it| it.places.clone()),
            )
        });
        let fed_classes = interpretation.into_iter().flat_map(|it| it.fed_classes.clone());
        Self {
            name: settings.task.name.as_str().into(),
            index,
            camera: settings.task.camera,
            backend: lineup.networks[tasks.start].backend.name(),
            placement: lineup.placements[index].clone(),
            on: settings.on,
            labels: interpretation.map_or(Vec::new(), |it| it.decoder.wanted_labels()),
            usual_threshold: interpretation.map(|it| it.decoder.kind.usual_threshold()),
            feeds: settings.feeds.iter().map(|feed| feed.model).zip(fed_classes).collect(),
            tracking: settings.tracking.clone().unwrap_or_default(),
            controls: Mutex::new(Controls {
                fps: lineup.workload.fps_of(tasks.clone()),
                threshold: interpretation.map(|it| it.decoder.threshold),
                enabled: true,
                faults: BTreeMap::new(),
            }),
            progress: Mutex::new(Progress { counter, ..Progress::default() }),
            tasks,
        }
    }

    pub fn is_paused(&self) -> bool {
        !self.controls.lock().enabled
    }

    /// Every copy of it is.
    pub fn is_failing(&self) -> bool {
        let controls = self.controls.lock();
        controls.enabled && controls.faults.len() == self.tasks.len()
    }

    pub fn needs_pixels_afterwards(&self) -> bool {
        !self.feeds.is_empty() || !self.tracking.snapshots.is_empty()
    }

    /// Its threshold, and the score from which boxes are decoded: a tracker wants unsure ones too.
    pub fn thresholds(&self) -> (f32, f32) {
        let threshold = self.controls.lock().threshold.unwrap_or(0.0);
        (threshold, if self.progress.lock().counter.is_some() { threshold.min(LOW_SCORE) } else { threshold })
    }
}

impl Shared {
    /// Publishes results in the order in which they were started.
    pub(super) fn hand_in(&self, model: &Model, ticket: u64, finished: Option<Finished>) {
        let progress = &mut *model.progress.lock();
        if ticket >= progress.next_ticket {
            progress.waiting.insert(ticket, finished);
        } else if let Some(late) = finished
            && !std::mem::replace(&mut progress.has_warned_of_lateness, true)
        {
            tracing::warn!(
                "model {}: dropping the result for frame {}, and any more that {MOST_WAITING} later ones overtake. \
                 If one of its GPUs is much slower than the others, take that out of `device`",
                model.name,
                late.stamp.number
            );
        }
        while let Some(first) = progress.waiting.keys().next().copied()
            && (first == progress.next_ticket || progress.waiting.len() > MOST_WAITING)
        {
            progress.next_ticket = first + 1;
            if let Some(finished) = progress.waiting.remove(&first).flatten() {
                self.publish_result(model, progress, finished);
            }
        }
        if self.cameras[model.camera].settings.on_demand {
            self.submitter.settle_tickets_below(model.index, progress.next_ticket);
        }
    }

    fn publish_result(&self, model: &Model, progress: &mut Progress, finished: Finished) {
        let Finished { stamp, kept, subject, mut inference, threshold } = finished;
        let mut occurrences = Vec::new();
        if let Findings::Detections(detections) = &mut inference.findings {
            if let Some(counter) = &mut progress.counter {
                let own_time = self.cameras[model.camera].own_fps.map(|fps| stamp.number as f64 / fps);
                let now = own_time.unwrap_or_else(|| self.submitter.since_start(stamp.at));
                occurrences = counter.update(detections, threshold, stamp.size, now);
                detections.retain(|detection| detection.class.score >= threshold);
            }
            if let Some(subject) = &subject {
                detections.iter_mut().for_each(|detection| detection.track_id = Some(subject.track_id));
            }
        }
        let (camera, device_time) = (&self.cameras[model.camera], inference.device_time);
        let mut message = ResultMessage::new(
            &self.identity,
            [&model.name, &camera.settings.name],
            progress.recent.results,
            stamp,
            inference,
        );
        message.subject = subject;
        let (findings, sample) =
            (message.findings.clone(), Sample { at: self.submitter.now(), latency: message.latency_ms / 1e3 });
        progress.recent.record(sample, device_time);
        (self.sink)(Report::Result { model: model.index, sample, message });

        self.announce_tracks(model, occurrences, stamp, kept.as_ref());
        kept.iter().for_each(|captured| self.offer_crops(model, findings.detections(), captured));
        progress.latest = Some(Latest { stamp, findings, kept: kept.filter(|_| camera.is_watched()) });
    }

    fn offer_crops(&self, model: &Model, detections: &[Detection], captured: &Arc<Captured>) {
        for (fed, class_ids) in &model.feeds {
            let is_taken =
                |found: &&Detection| class_ids.as_ref().is_none_or(|ids| ids.contains(&found.class.class_id));
            let crop = |found: &Detection| {
                let subject = Subject { on: model.name.clone(), track_id: found.track_id?, corners: found.corners };
                Some(Crop { captured: captured.clone(), subject })
            };
            let crops: Vec<Crop> = detections.iter().filter(is_taken).filter_map(crop).collect();
            if crops.is_empty() && model.on.is_none() {
                self.end_tracks(&self.models[*fed]);
            }
            self.submitter.offer_crops(self.models[*fed].tasks.start, captured.stamp.number, crops);
        }
    }

    fn announce_tracks(&self, model: &Model, occurrences: Vec<Occurrence>, stamp: Stamp, kept: Option<&Arc<Captured>>) {
        for occurrence in occurrences {
            let is_wanted = model.tracking.snapshots.contains(&occurrence.happening.name());
            let captured = kept.filter(|_| is_wanted);
            let picture =
                captured.map(|captured| Picture { captured: captured.clone(), limit: model.tracking.snapshot_limit });
            let event = TrackEvent {
                occurrence,
                model: model.name.to_string(),
                camera: self.cameras[model.camera].settings.name.clone(),
                frame: stamp.number,
                snapshot: None,
                snapshot_error: (is_wanted && kept.is_none()).then_some("the model has stopped seeing"),
            };
            self.events.publish_at(stamp.time, Event::Track(event), picture);
        }
    }

    /// For when the model stops seeing, so that nobody stays in a zone for ever.
    pub(super) fn end_tracks(&self, model: &Model) {
        let progress = &mut *model.progress.lock();
        if let (Some(latest), Some(counter)) = (progress.latest.take(), &mut progress.counter) {
            self.announce_tracks(model, counter.end_all(), latest.stamp, None);
        }
        // What its cascades last said was of those tracks.
        model.feeds.iter().for_each(|(fed, _)| self.end_tracks(&self.models[*fed]));
    }
}
