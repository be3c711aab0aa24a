//! Turns what a camera's counter reports into events: with their tracks' details, their alerts, and the frames for
//! their snapshots.

use super::Pixels;
use super::alerts::{AlertEvent, Observation};
use super::tracking::CameraTracks;
use crate::pipeline::messages::{Event, EventTime, PendingEvent, SnapshotRequest, TrackEvent};
use crate::pipeline::spec::ModelSpec;
use crate::vision::{Detection, Happening, Moment, Occurrence, TrackState};

/// What has led a counter to report.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    Frame(Pixels<'a>),
    Reload,
    /// Results have stopped, for a while or for good.
    Interruption,
}

impl CameraTracks {
    /// Events that come from no new frame have the time of the last one.
    pub(super) fn events(
        &mut self,
        mut occurrences: Vec<Occurrence>,
        occasion: Occasion,
        model: &ModelSpec,
    ) -> Vec<PendingEvent> {
        let Some(noticed) = self.last_frame else { return Vec::new() };
        let pixels: Pixels = if let Occasion::Frame(pixels) = occasion { pixels } else { &|| None };
        for occurrence in &mut occurrences {
            self.details.add_to(&mut occurrence.detection);
        }
        let times: Vec<EventTime> = occurrences.iter().map(|occurrence| self.time_of(occurrence, noticed)).collect();
        let alerts = self.update_alerts(&occurrences, &times, noticed, occasion, pixels);
        self.details.forget_ended_tracks(&self.counter);

        let mut events = Vec::new();
        for (occurrence, when) in occurrences.into_iter().zip(times) {
            let wants_snapshot = model
                .tracking
                .as_ref()
                .is_some_and(|tracking| tracking.snapshots.contains(&occurrence.happening.name()));
            let snapshot = wants_snapshot.then(|| SnapshotRequest {
                frame: pixels(),
                ..self.snapshot_of(&occurrence.happening, vec![occurrence.detection.clone()], model)
            });
            events.push(self.event(occurrence, when, snapshot, model));
        }
        for AlertEvent { happening, object, when, picture } in alerts {
            let snapshot = picture.map(|picture| SnapshotRequest {
                frame: picture.frame,
                is_for_alert: true,
                ..self.snapshot_of(&happening, picture.objects, model)
            });
            events.push(self.event(
                Occurrence { happening, detection: object, at: Moment::default() },
                when,
                snapshot,
                model,
            ));
        }
        if !matches!(occasion, Occasion::Frame(_)) {
            for event in events.iter_mut().filter(|event| event.frame().is_none()) {
                event.give_up_snapshot("the model has stopped seeing");
            }
        }
        events
    }

    /// `noticed` is the frame in which it was noticed. A crossing or an entry has an earlier time of its own.
    fn time_of(&self, occurrence: &Occurrence, noticed: EventTime) -> EventTime {
        match occurrence.happening {
            Happening::LineCross { .. } | Happening::ZoneEnter { .. } => {
                self.clock.event_time(occurrence.at).unwrap_or(noticed)
            }
            _ => noticed,
        }
    }

    fn update_alerts(
        &mut self,
        occurrences: &[Occurrence],
        times: &[EventTime],
        when: EventTime,
        occasion: Occasion,
        pixels: Pixels,
    ) -> Vec<AlertEvent> {
        if self.alerts.is_empty() {
            return Vec::new();
        }
        let states = self.counter.track_states();
        let with_details = |state: &TrackState| {
            let mut detection = Detection { tentative: false, ..state.detection.clone() };
            self.details.add_to(&mut detection);
            detection
        };
        let boxes: Vec<Detection> = states.iter().map(with_details).collect();
        let tracks: Vec<TrackState> =
            states.into_iter().zip(&boxes).map(|(state, detection)| TrackState { detection, ..state }).collect();
        self.alerts.update(&Observation {
            tracks: &tracks,
            occurrences,
            times,
            when,
            seconds: self.clock.seconds(),
            has_new_frame: matches!(occasion, Occasion::Frame(_)),
            is_interruption: matches!(occasion, Occasion::Interruption),
            pixels,
        })
    }

    fn snapshot_of(&self, happening: &Happening, objects: Vec<Detection>, model: &ModelSpec) -> SnapshotRequest {
        SnapshotRequest {
            frame: None,
            objects,
            place: self.counter.shape_of(happening).cloned(),
            is_for_alert: false,
            max_bytes: model.tracking.as_ref().map_or(0, |tracking| tracking.snapshot_limit),
        }
    }

    fn event(
        &self,
        occurrence: Occurrence,
        when: EventTime,
        snapshot: Option<SnapshotRequest>,
        model: &ModelSpec,
    ) -> PendingEvent {
        let event = TrackEvent::new(occurrence, &model.name, &self.name, self.counter.frame_size(), when);
        PendingEvent { time: when.time, event: Event::Track(Box::new(event)), snapshot }
    }
}
