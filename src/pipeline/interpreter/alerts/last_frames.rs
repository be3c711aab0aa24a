//! The frames in which tracks that have just vanished were last seen. A car's crossing near the picture's edge is only
//! counted once the car has gone, and its alert must still show it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::camera::Captured;
use crate::pipeline::interpreter::Pixels;
use crate::vision::TrackState;

/// Frames are large, so no more than this many are kept for one camera.
const MAX_FRAMES: usize = 4;

#[derive(Default)]
pub struct LastFrames {
    /// This is the latest frame, with the ids of the tracks that were seen in it.
    latest: Option<(Arc<Captured>, Vec<u64>)>,
    of_vanished: BTreeMap<u64, Arc<Captured>>,
}

impl LastFrames {
    /// Call this last for each result.
    pub fn update(&mut self, tracks: &[TrackState], pixels: Pixels) {
        let vanished = tracks.iter().filter(|track| !track.is_seen && track.may_yet_cross);
        let frames = vanished.filter_map(|track| Some((track.id, self.of(track.id)?)));
        self.of_vanished = frames.take(MAX_FRAMES - 1).collect();
        let seen: Vec<u64> = tracks.iter().filter(|track| track.is_seen).map(|track| track.id).collect();
        self.latest = if seen.is_empty() { None } else { pixels().map(|frame| (frame, seen)) };
    }

    pub fn of(&self, track_id: u64) -> Option<Arc<Captured>> {
        match &self.latest {
            Some((frame, ids)) if ids.contains(&track_id) => Some(frame.clone()),
            _ => self.of_vanished.get(&track_id).cloned(),
        }
    }
}
