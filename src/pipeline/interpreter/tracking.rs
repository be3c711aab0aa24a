//! One model's tracks, zones and lines on one camera, and the events that they give.

use std::time::Instant;

use super::setup::CameraSetup;
use crate::camera::Stamp;
use crate::pipeline::interpretation::Interpretation;
use crate::pipeline::messages::{Event, PendingEvent, SnapshotRequest, TrackEvent};
use crate::pipeline::spec::ModelSpec;
use crate::schedule::Seconds;
use crate::vision::findings::Class;
use crate::vision::{Counter, Findings, Moment, Occurrence, Reason, Tally};

/// A camera's results count as unusable once every one has been dropped for this long. Tracks outlast a shorter gap.
const MIN_UNUSABLE_TIME: Seconds = 2.0;
/// For a slow model, it must also be this many results.
const MIN_UNUSABLE_RESULTS: u64 = 3;

pub struct CameraTracks {
    name: String,
    recording_fps: Option<f64>,
    counter: Counter,
    /// A live camera's time counts from here.
    first_capture: Option<Instant>,
    /// The frame of the last good result, unless the tracks have been ended since.
    last_frame: Option<Stamp>,
    /// The results that have been dropped since the last good one.
    dropped: Option<DroppedRun>,
}

struct DroppedRun {
    first_time: Seconds,
    last_time: Seconds,
    count: u64,
}

impl CameraTracks {
    pub fn new(camera: &CameraSetup) -> Self {
        Self {
            name: camera.name.clone(),
            recording_fps: camera.recording_fps,
            counter: Counter::new(Vec::new()),
            first_capture: None,
            last_frame: None,
            dropped: None,
        }
    }

    /// Returns the events of those who were in a zone that has gone, and the last tallies of the places that have gone.
    pub fn configure(&mut self, camera: &CameraSetup, model: &ModelSpec) -> (Vec<PendingEvent>, Vec<Tally>) {
        self.recording_fps = camera.recording_fps;
        let (occurrences, removed) = self.counter.set_places(camera.places.clone());
        (self.events_without_frame(occurrences, model), removed)
    }

    /// New weights may number their classes differently, so tracks go by their labels, and a track ends if the model
    /// no longer has its label. With the same weights a number still means the same thing, and only its name changes.
    pub fn follow_new_labels(
        &mut self,
        interpretation: &Interpretation,
        has_new_weights: bool,
        model: &ModelSpec,
    ) -> Vec<PendingEvent> {
        let (labels, _) = interpretation.decoder.labels();
        let occurrences = self.counter.replace_classes(|class: &Class| {
            let keeps_its_number = !has_new_weights || labels.name(class.class_id) == class.label;
            let class_id = if keeps_its_number {
                class.class_id
            } else {
                let label = class.label.to_lowercase();
                labels.names().position(|name| name.to_lowercase() == label)?
            };
            Some(Class { label: labels.name(class_id), class_id, score: class.score })
        });
        self.events_without_frame(occurrences, model)
    }

    fn time_of(&mut self, stamp: Stamp) -> Seconds {
        match (self.recording_fps, stamp.position) {
            (Some(_), Some(position)) => position.from_start.as_secs_f64(),
            (Some(fps), None) => stamp.number as f64 / fps,
            (None, _) => stamp.at.duration_since(*self.first_capture.get_or_insert(stamp.at)).as_secs_f64(),
        }
    }

    /// Takes a good result. If the model tracks, the boxes get their tracks, and those below the threshold are removed.
    pub fn update(
        &mut self,
        findings: &mut Findings,
        threshold: f32,
        stamp: Stamp,
        model: &ModelSpec,
        next_track_id: &mut u64,
    ) -> Vec<PendingEvent> {
        // What a file shows when it starts again is not what it showed at its end.
        let round = |stamp: Stamp| stamp.position.map(|position| position.round);
        let has_started_again = self.last_frame.is_some_and(|last| round(last) != round(stamp));
        let mut events = if has_started_again { self.end_all(model) } else { Vec::new() };
        self.last_frame = Some(stamp);
        self.dropped = None;

        if model.tracking.is_some()
            && let Findings::Detections(detections) = findings
        {
            let now = Moment { seconds: self.time_of(stamp), frame: stamp.number };
            *self.counter.next_track_id() = *next_track_id;
            let occurrences = self.counter.update(detections, threshold, stamp.size, now);
            *next_track_id = *self.counter.next_track_id();
            detections.retain(|detection| detection.class.score >= threshold);
            events.extend(occurrences.into_iter().map(|occurrence| self.event(occurrence, stamp, model)));
        }
        events
    }

    /// One dropped result leaves the tracks as they are. They end once the camera's results are unusable.
    pub fn note_dropped_result(&mut self, stamp: Stamp, model: &ModelSpec) -> Vec<PendingEvent> {
        let time = self.time_of(stamp);
        let run = self.dropped.get_or_insert(DroppedRun { first_time: time, last_time: time, count: 0 });
        // A file that starts again goes back in time, and the run goes on across that.
        run.first_time += (time - run.last_time).min(0.0);
        run.last_time = time;
        run.count += 1;
        if self.is_unusable() { self.end_all(model) } else { Vec::new() }
    }

    pub fn is_unusable(&self) -> bool {
        let has_lasted = |run: &DroppedRun| run.last_time - run.first_time >= MIN_UNUSABLE_TIME;
        self.dropped.as_ref().is_some_and(|run| run.count >= MIN_UNUSABLE_RESULTS && has_lasted(run))
    }

    pub fn stop_seeing(&mut self, model: &ModelSpec) -> Vec<PendingEvent> {
        self.dropped = None;
        self.end_all(model)
    }

    pub fn end_all(&mut self, model: &ModelSpec) -> Vec<PendingEvent> {
        let occurrences = self.counter.end_all(Reason::Ended);
        let events = self.events_without_frame(occurrences, model);
        self.last_frame = None;
        events
    }

    /// These events come from no new frame. They have the time of the last one, whose pixels are gone.
    fn events_without_frame(&self, occurrences: Vec<Occurrence>, model: &ModelSpec) -> Vec<PendingEvent> {
        let Some(stamp) = self.last_frame else { return Vec::new() };
        let mut events: Vec<_> =
            occurrences.into_iter().map(|occurrence| self.event(occurrence, stamp, model)).collect();
        for event in &mut events {
            event.give_up_snapshot("the model has stopped seeing");
        }
        events
    }

    fn event(&self, occurrence: Occurrence, stamp: Stamp, model: &ModelSpec) -> PendingEvent {
        let snapshot = match &model.tracking {
            Some(tracking) if tracking.snapshots.contains(&occurrence.happening.name()) => Some(SnapshotRequest {
                place: self.counter.shape_of(&occurrence.happening).cloned(),
                max_bytes: tracking.snapshot_limit,
            }),
            _ => None,
        };
        let event = Event::Track(TrackEvent::new(occurrence, &model.name, &self.name, stamp));
        PendingEvent { time: stamp.time, event, snapshot }
    }

    pub fn track_count(&self) -> usize {
        self.counter.live_tracks().count()
    }

    pub fn tallies(&self) -> &[Tally] {
        &self.counter.tallies
    }

    pub fn tallies_mut(&mut self) -> &mut [Tally] {
        &mut self.counter.tallies
    }

    pub fn into_tallies(self) -> Vec<Tally> {
        self.counter.tallies
    }
}
