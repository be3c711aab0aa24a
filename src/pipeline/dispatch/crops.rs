//! The boxes that wait for a cascade. Only the newest frame's wait, new tracks go first, and those
//! with a settled answer last.

use std::collections::HashMap;
use std::sync::Arc;

use crate::camera::Captured;
use crate::schedule::Seconds;
use crate::vision::Detection;

/// This holds only for a live camera. A recording has one frame's boxes waiting at most, and loses none.
const MAX_WAITING: usize = 1000;
/// A track that has not been offered for this long has ended.
const FORGET_AFTER: Seconds = 15.0;
/// One crop in this many takes no notice of settled answers. Otherwise a plate that cannot be read would take every
/// turn, and a change in any other track would never be seen.
const CROPS_PER_RECHECK: u64 = 4;

/// A box that a cascade's parent has found, with the frame to cut it from.
#[derive(Clone)]
pub struct TrackedBox {
    pub captured: Arc<Captured>,
    pub track_id: u64,
    /// The cascade's answer for this track is unlikely to change.
    pub is_settled: bool,
    pub detection: Detection,
}

struct Answered {
    /// Its place among all the crops that were taken.
    order: u64,
    last_offered: Seconds,
}

#[derive(Default)]
pub struct CropQueue {
    waiting: Vec<TrackedBox>,
    /// The key is the track's id.
    answered: HashMap<u64, Answered>,
    taken: u64,
    offered_at: Seconds,
    expires_at: Seconds,
}

impl CropQueue {
    /// The boxes of earlier frames are dropped. A parent that is itself a cascade offers one frame's boxes in
    /// several calls. On a recording, `lifetime` is infinite.
    pub fn offer(&mut self, frame: u64, crops: Vec<TrackedBox>, lifetime: Seconds, now: Seconds) {
        for crop in &crops {
            self.answered.entry(crop.track_id).and_modify(|answered| answered.last_offered = now);
        }
        self.answered.retain(|_, answered| now - answered.last_offered < FORGET_AFTER);
        self.offered_at = now;
        self.expires_at = now + lifetime;
        self.waiting.retain(|crop| crop.captured.stamp.number == frame);
        let room = if lifetime.is_finite() { MAX_WAITING.saturating_sub(self.waiting.len()) } else { usize::MAX };
        self.waiting.extend(crops.into_iter().take(room));
    }

    pub fn clear(&mut self) {
        self.waiting.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn has_expired(&self, now: Seconds) -> bool {
        !self.is_empty() && now > self.expires_at
    }

    /// Takes the box of the oldest track that has had no answer, or else of the one whose answer is oldest. Settled
    /// answers come after the others.
    pub fn take(&mut self) -> Option<TrackedBox> {
        let is_recheck = (self.taken + 1).is_multiple_of(CROPS_PER_RECHECK);
        let rank = |crop: &TrackedBox| {
            let order = self.answered.get(&crop.track_id).map(|answered| answered.order);
            (crop.is_settled && !is_recheck, order, crop.track_id)
        };
        let best = (0..self.waiting.len()).min_by_key(|index| rank(&self.waiting[*index]))?;
        let crop = self.waiting.swap_remove(best);
        self.taken += 1;
        self.answered.insert(crop.track_id, Answered { order: self.taken, last_offered: self.offered_at });
        Some(crop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::dispatch::tests::{crop, frame};

    fn offer(crops: &mut CropQueue, number: u64, tracks: &[u64]) {
        crops.offer(
            number,
            tracks.iter().map(|track| crop(frame(number).into(), *track)).collect(),
            2.0,
            number as f64,
        );
    }

    #[test]
    fn new_tracks_go_first_then_the_longest_unanswered_and_old_ones_are_forgotten() {
        let mut crops = CropQueue::default();
        let take =
            |crops: &mut CropQueue, count| (0..count).filter_map(|_| Some(crops.take()?.track_id)).collect::<Vec<_>>();
        offer(&mut crops, 0, &[3, 2, 1]);
        assert_eq!(take(&mut crops, 2), [1, 2]);
        offer(&mut crops, 1, &[1, 2, 3, 4]);
        assert_eq!(take(&mut crops, 9), [3, 4, 1, 2]);
        offer(&mut crops, 20, &[]);
        assert!(crops.answered.is_empty());
    }

    #[test]
    fn settled_tracks_go_last_but_are_not_starved() {
        let mut crops = CropQueue::default();
        let mut take_one = |number: u64| {
            let boxes = (1..=4).map(|id| TrackedBox { is_settled: id < 4, ..crop(frame(number).into(), id) });
            crops.offer(number, boxes.collect(), 2.0, number as f64);
            crops.take().unwrap().track_id
        };
        assert_eq!((0..12).map(&mut take_one).collect::<Vec<_>>(), [4, 4, 4, 1, 4, 4, 4, 2, 4, 4, 4, 3]);
    }
}
