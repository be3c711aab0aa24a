//! One model on a recording's frames, one after another, with no scheduler and nothing stored.

use super::loading::{Alone, LoadedEngine};
use super::messages::{Event, EventMessage, Identity, Origin, ResultMessage, TrackEvent};
use super::spec::{ModelSpec, Tracking};
use crate::camera::{Captured, Stamp};
use crate::error::Result;
use crate::vision::{Counter, Findings, Frame, LOW_SCORE, Occurrence, Place, Shape};

pub struct Offline {
    engine: LoadedEngine,
    identity: Identity,
    camera: String,
    /// `None` for a model that does not track.
    following: Option<Following>,
    last: Option<Stamp>,
    events_so_far: u64,
}

struct Following {
    counter: Counter,
    tracking: Tracking,
    threshold: f32,
}

impl Offline {
    /// It counts at the zones and lines that the model has on `camera`.
    pub fn new(mut engine: LoadedEngine, model: &ModelSpec, camera: &str, identity: Identity) -> Result<Self> {
        let mut following = None;
        if let (Some(tracking), Some(interpretation)) = (&model.tracking, &mut engine.interpretation) {
            let mut places = Vec::new();
            for place in tracking.places.iter().filter(|place| place.camera == camera) {
                let class_ids = interpretation.class_ids(place.classes.as_ref())?;
                places.push(Place { name: place.name.clone(), shape: place.shape.clone(), class_ids });
            }
            // A tracker wants unsure boxes too.
            let threshold = interpretation.decoder.threshold;
            interpretation.decoder.threshold = threshold.min(LOW_SCORE);
            following = Some(Following { counter: Counter::new(places), tracking: tracking.clone(), threshold });
        }
        Ok(Self { engine, identity, camera: camera.into(), following, last: None, events_so_far: 0 })
    }

    pub fn shapes(&self) -> Vec<Shape> {
        let tallies = self.following.iter().flat_map(|following| &following.counter.tallies);
        tallies.map(|tally| tally.place.shape.clone()).collect()
    }

    pub fn process(&mut self, Captured { stamp, frame }: &Captured) -> Result<(ResultMessage, Vec<EventMessage>)> {
        let (mut inference, mut occurrences) = (self.engine.infer(frame, &Alone)?, Vec::new());
        if let (Some(following), Findings::Detections(detections)) = (&mut self.following, &mut inference.findings) {
            let now = stamp.position.map_or(0.0, |position| position.from_start.as_secs_f64());
            occurrences = following.counter.update(detections, following.threshold, stamp.size, now);
            detections.retain(|detection| detection.class.score >= following.threshold);
        }
        self.last = Some(*stamp);
        let origin = Origin { model: &self.engine.name, camera: Some(&self.camera), seq: stamp.number };
        let result = ResultMessage::new(&self.identity, origin, *stamp, inference);
        Ok((result, self.announce(occurrences, Some(frame))))
    }

    /// Ends the tracks that are still in sight.
    pub fn finish(mut self) -> Vec<EventMessage> {
        let occurrences = self.following.as_mut().map_or(Vec::new(), |following| following.counter.end_all());
        self.announce(occurrences, None)
    }

    fn announce(&mut self, occurrences: Vec<Occurrence>, frame: Option<&Frame>) -> Vec<EventMessage> {
        let (Some(Following { counter, tracking, .. }), Some(stamp)) = (&self.following, self.last) else {
            return Vec::new();
        };
        let mut messages = Vec::new();
        for occurrence in occurrences {
            let wants_picture = tracking.snapshots.contains(&occurrence.happening.name());
            let place = counter.shape_of(&occurrence.happening).cloned();
            let mut event = TrackEvent::new(occurrence, &self.engine.name, &self.camera, stamp);
            match frame {
                Some(frame) if wants_picture => event.attach_snapshot(frame, place, tracking.snapshot_limit),
                None if wants_picture => event.snapshot_error = Some("the recording has ended"),
                _ => {}
            }
            let header = self.identity.header("event", stamp.time);
            messages.push(EventMessage { header, seq: self.events_so_far, event: Event::Track(event) });
            self.events_so_far += 1;
        }
        messages
    }
}
