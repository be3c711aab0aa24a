//! Tracks, zones and lines: their events, their totals, and what the status shows of them.

use std::sync::Arc;

use super::Interpreter;
use crate::camera::{Captured, Stamp};
use crate::error::Result;
use crate::pipeline::messages::{Event, TrackEvent};
use crate::pipeline::running::events::Picture;
use crate::pipeline::running::status::PlaceStatus;
use crate::schedule::CameraId;
use crate::vision::{ClassChoice, Counter, Occurrence, Place};

impl Interpreter {
    /// A model that is only a cost has no labels, and finds nothing of any class.
    pub(super) fn class_ids(&self, classes: Option<&Vec<ClassChoice>>) -> Result<Option<Vec<usize>>> {
        self.interpretation.as_ref().map_or(Ok(None), |interpretation| interpretation.class_ids(classes))
    }

    /// Gives each camera's counter the places that the model has now.
    pub(super) fn set_places(&mut self) -> Result<()> {
        let (model, cameras): (_, Vec<CameraId>) = (self.model.clone(), self.cameras.keys().copied().collect());
        for camera in &cameras {
            let mut places = Vec::new();
            let all_places = model.spec.tracking.iter().flat_map(|tracking| &tracking.places);
            for place in all_places.filter(|place| *place.camera == *self.cameras[camera].name) {
                let class_ids = self.class_ids(place.classes.as_ref())?;
                places.push(Place { name: place.name.clone(), shape: place.shape.clone(), class_ids });
            }
            let Some(watch) = self.cameras.get_mut(camera) else { continue };
            if model.spec.tracking.is_none() {
                watch.counter = None;
                continue;
            }
            let counter = watch.counter.get_or_insert_with(|| Counter::new(Vec::new()));
            let (occurrences, removed) = counter.set_places(places);
            self.around.totals.record(&self.name, &removed);
            self.around.totals.record(&self.name, &counter.tallies);
            if let Some(stamp) = self.latest_stamp(*camera) {
                self.announce_tracks(*camera, occurrences, stamp, None);
            }
        }
        // Only now, since a place may have moved from one camera to another.
        for camera in cameras {
            let counter = self.cameras.get_mut(&camera).and_then(|watch| watch.counter.as_mut());
            for tally in counter.into_iter().flat_map(|counter| &mut counter.tallies) {
                tally.totals = self.around.totals.of(&self.name, &tally.place);
            }
            self.show_counts(camera);
        }
        Ok(())
    }

    fn latest_stamp(&self, camera: CameraId) -> Option<Stamp> {
        Some(self.board.cameras.lock().get(&camera)?.latest.as_ref()?.stamp)
    }

    /// What a file shows at its start is not what it showed at its end.
    pub(super) fn end_tracks_if_rewound(&mut self, camera: CameraId, stamp: Stamp) {
        let round = |stamp: Stamp| stamp.position.map(|position| position.round);
        if self.latest_stamp(camera).is_some_and(|latest| round(latest) != round(stamp)) {
            self.end_tracks(camera);
        }
    }

    /// For when the model stops seeing, so that nobody stays in a zone for ever.
    pub(super) fn end_tracks(&mut self, camera: CameraId) {
        let latest = self.board.cameras.lock().get_mut(&camera).and_then(|seen| seen.latest.take());
        let counter = self.cameras.get_mut(&camera).and_then(|watch| watch.counter.as_mut());
        if let Some((latest, counter)) = latest.zip(counter) {
            let occurrences = counter.end_all();
            self.show_counts(camera);
            self.announce_tracks(camera, occurrences, latest.stamp, None);
        }
    }

    pub(super) fn show_counts(&self, camera: CameraId) {
        let Some(watch) = self.cameras.get(&camera) else { return };
        let tallies = watch.counter.as_ref().map_or(&[][..], |counter| &counter.tallies);
        self.around.totals.record(&self.name, tallies);
        let named_camera = (self.cameras.len() > 1).then(|| watch.name.clone());
        let places = tallies.iter().map(|tally| {
            let since = self.around.totals.since(&self.name, &tally.place);
            (tally.place.name.clone(), PlaceStatus::new(tally, named_camera.clone(), since))
        });
        let places = Arc::new(places.collect());
        let mut cameras = self.board.cameras.lock();
        let seen = cameras.entry(camera).or_default();
        (seen.places, seen.tracks) = (places, watch.counter.as_ref().map(|counter| counter.live_tracks().count()));
    }

    pub(super) fn announce_tracks(
        &self,
        camera: CameraId,
        occurrences: Vec<Occurrence>,
        stamp: Stamp,
        pixels: Option<&Arc<Captured>>,
    ) {
        let (Some(watch), Some(tracking)) = (self.cameras.get(&camera), &self.model.spec.tracking) else { return };
        for occurrence in occurrences {
            let wants_picture = tracking.snapshots.contains(&occurrence.happening.name());
            let captured = pixels.filter(|_| wants_picture);
            let place = || watch.counter.as_ref()?.shape_of(&occurrence.happening).cloned();
            let picture = captured.map(|captured| Picture {
                captured: captured.clone(),
                place: place(),
                limit: tracking.snapshot_limit,
            });
            let mut event = TrackEvent::new(occurrence, &self.name, &watch.name, stamp);
            event.snapshot_error = (wants_picture && pixels.is_none()).then_some("the model has stopped seeing");
            self.around.events.publish_at(stamp.time, Event::Track(event), picture);
        }
    }
}
