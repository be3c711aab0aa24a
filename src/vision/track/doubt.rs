//! Tracking through frames that may not show the scene, because the camera seems frozen, covered or turned.
//!
//! What stands in such frames must not count, since a turn would move every parked car out of its zone. But the
//! doubt can be mistaken, as over a conveyor or a plain floor, so what is seen to move goes on being counted.

use super::counter::Counter;
use super::events::{Moment, Occurrence};
use crate::vision::Detection;

/// While a camera is being turned, everything seems to move. That is over after this many seconds.
const TURNING_SECONDS: f64 = 2.0;

pub struct Doubt {
    began_at: f64,
    /// This follows every box, to tell which ones move. Its ids let cascades go on, and its tracks have no events.
    watcher: Counter,
    has_seen_motion: bool,
}

impl Doubt {
    /// The tracks that `counter` has now are held, until they are seen again or `end` is called.
    pub fn begin(counter: &mut Counter, now: Moment) -> Self {
        counter.tracker.holds_seen_before = Some(now.seconds);
        Self { began_at: now.seconds, watcher: Counter::new(Vec::new()), has_seen_motion: false }
    }

    pub fn end(self, counter: &mut Counter) {
        counter.tracker.holds_seen_before = None;
    }

    /// As `Counter::update`, but boxes that have not moved stay tentative. Returns `None` until any has moved.
    pub fn update(
        &mut self,
        counter: &mut Counter,
        detections: &mut Vec<Detection>,
        threshold: f32,
        frame_size: [i32; 2],
        now: Moment,
    ) -> Option<Vec<Occurrence>> {
        self.watcher.skip_track_ids_under(counter.next_track_id());
        self.watcher.update(detections, threshold, frame_size, now);
        counter.skip_track_ids_under(self.watcher.next_track_id());
        let mut moving: Vec<Detection> = detections.extract_if(.., |found| self.has_moved(found)).collect();
        for found in detections.iter_mut() {
            found.tentative = found.track_id.is_some();
        }
        self.has_seen_motion |= !moving.is_empty();
        if !self.has_seen_motion {
            return None;
        }
        for found in &mut moving {
            found.track_id = None;
            found.tentative = false;
        }
        counter.set_view_is_clear(true);
        let occurrences = counter.update(&mut moving, threshold, frame_size, now);
        detections.extend(moving);
        detections.sort_by(|a, b| b.class.score.total_cmp(&a.class.score));
        Some(occurrences)
    }

    fn has_moved(&self, found: &Detection) -> bool {
        let track = self.watcher.tracker.tracks.iter().find(|track| Some(track.id) == found.track_id);
        track.is_some_and(|track| {
            track.counts() && track.rest.since > track.first.at.seconds.max(self.began_at + TURNING_SECONDS)
        })
    }
}
