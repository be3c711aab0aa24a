//! The boxes that wait for a cascade. Only the newest frame's wait, and new tracks go first.

use std::collections::HashMap;
use std::sync::Arc;

use crate::camera::Captured;
use crate::schedule::Seconds;
use crate::vision::Detection;

const MAX_WAITING: usize = 1000;
/// A track that has not been offered for this long has ended.
const FORGET_AFTER: Seconds = 15.0;

#[derive(Clone)]
pub struct Crop {
    pub captured: Arc<Captured>,
    pub track_id: u64,
    /// What the parent found.
    pub detection: Detection,
}

struct Answered {
    /// Its place among all the crops that were taken.
    order: u64,
    last_offered: Seconds,
}

#[derive(Default)]
pub struct Crops {
    waiting: Vec<Crop>,
    /// By track.
    answered: HashMap<u64, Answered>,
    taken: u64,
    offered_at: Seconds,
    expires_at: Seconds,
}

impl Crops {
    /// Those of earlier frames go. A parent that is a cascade itself offers one frame's bit by bit.
    pub fn offer(&mut self, frame: u64, crops: Vec<Crop>, lifetime: Seconds, now: Seconds) {
        for crop in &crops {
            self.answered.entry(crop.track_id).and_modify(|answered| answered.last_offered = now);
        }
        self.answered.retain(|_, answered| now - answered.last_offered < FORGET_AFTER);
        (self.offered_at, self.expires_at) = (now, now + lifetime);
        self.waiting.retain(|crop| crop.captured.stamp.number == frame);
        self.waiting.extend(crops.into_iter().take(MAX_WAITING - self.waiting.len()));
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

    /// The oldest track that has had no answer, or else the one whose answer is oldest.
    pub fn take(&mut self) -> Option<Crop> {
        let rank = |track: u64| (self.answered.get(&track).map(|answered| answered.order), track);
        let best = (0..self.waiting.len()).min_by_key(|index| rank(self.waiting[*index].track_id))?;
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

    fn offer(crops: &mut Crops, number: u64, tracks: &[u64]) {
        crops.offer(
            number,
            tracks.iter().map(|track| crop(frame(number).into(), *track)).collect(),
            2.0,
            number as f64,
        );
    }

    #[test]
    fn new_tracks_go_first_then_the_longest_unanswered_and_old_ones_are_forgotten() {
        let mut crops = Crops::default();
        let take =
            |crops: &mut Crops, count| (0..count).filter_map(|_| Some(crops.take()?.track_id)).collect::<Vec<_>>();
        offer(&mut crops, 0, &[3, 2, 1]);
        assert_eq!(take(&mut crops, 2), [1, 2]);
        offer(&mut crops, 1, &[1, 2, 3, 4]);
        assert_eq!(take(&mut crops, 9), [3, 4, 1, 2]);
        offer(&mut crops, 20, &[]);
        assert!(crops.answered.is_empty());
    }
}
