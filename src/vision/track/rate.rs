//! Notices when results come too seldom for the motion in the picture.

use std::collections::VecDeque;

use super::boxes::size_of;
use super::object::{Stage, Track};
use super::pace::ResultContext;

/// The verdict rests on this many of the latest samples.
const WINDOW: usize = 24;
/// At least this many of them must show trouble.
const MIN_TROUBLED: usize = 4;
/// The rate is too low once this share of the samples shows trouble.
const TOO_LOW_FROM: f32 = 0.6;
/// It is fine again once less than this share does.
const FINE_UNDER: f32 = 0.3;
/// A moving track is a sample once in this many sightings. An ambiguous one is more often, since it may not last.
const SIGHTINGS_PER_SAMPLE: u64 = 16;
const SIGHTINGS_PER_AMBIGUOUS_SAMPLE: u64 = 4;
/// What is seen only once needs about this many times the rate to be seen often enough.
const SPEEDUP_IF_SEEN_ONCE: f32 = 4.0;
/// A step of this share of the region may be the wrong one, in a row of like things that is too wide to be seen.
const MAX_STEP: f32 = 0.27;
/// The rate that is asked for makes it this share.
const GOOD_STEP: f32 = 0.125;
/// From this rate on, a box that does not last is the detector's mistake, and not something fast.
const FLICKER_FPS: f64 = 8.0;

#[derive(Default)]
pub struct RateCheck {
    /// Each is the rate that an object would have needed, or `None` if it was followed well.
    samples: VecDeque<Option<f64>>,
    needed_fps: Option<f64>,
}

impl RateCheck {
    /// Call this for each track that the latest result has.
    pub fn note_sighting(&mut self, track: &Track, context: ResultContext) {
        let [width, height] = size_of(context.region);
        let share_of_region = track.last_step / width.max(height);
        if share_of_region >= MAX_STEP && (track.counts() || track.is_confident) {
            return self.add(Some(share_of_region / GOOD_STEP), context.usual_step);
        }
        // Things that pass at even times can each be seen once in the same place, and so pass for one that flickers.
        if !track.has_lasted && track.is_confident {
            return self.note_unfollowed(track, context.usual_step);
        }
        let speedup = track.start.needed_speedup;
        let period = if speedup.is_some() { SIGHTINGS_PER_AMBIGUOUS_SAMPLE } else { SIGHTINGS_PER_SAMPLE };
        let is_due = track.sightings.is_multiple_of(period) && !track.is_at_rest();
        if is_due || track.stage == Stage::JustConfirmed {
            self.add(speedup, context.usual_step);
        }
    }

    /// Call this for a confident box that never became a track that counts.
    pub fn note_unfollowed(&mut self, track: &Track, usual_step: f64) {
        if track.start.was_alone && usual_step * FLICKER_FPS > 1.0 {
            self.add(Some(SPEEDUP_IF_SEEN_ONCE), usual_step);
        }
    }

    fn add(&mut self, speedup: Option<f32>, usual_step: f64) {
        if usual_step <= 0.0 {
            return;
        }
        self.samples.truncate(WINDOW - 1);
        self.samples.push_front(speedup.map(|speedup| f64::from(speedup) / usual_step));
        let troubled = self.samples.iter().flatten().count();
        let share = troubled as f32 / self.samples.len() as f32;
        if share < FINE_UNDER {
            self.needed_fps = None;
        } else if share >= TOO_LOW_FROM && troubled >= MIN_TROUBLED && speedup.is_some() {
            let needed = self.samples.iter().flatten().sum::<f64>() / troubled as f64;
            // The figure is kept while it is about right, so that it does not change with every object.
            if self.needed_fps.is_none_or(|known| needed > 1.25 * known) {
                self.needed_fps = Some(rounded_up(needed));
            }
        }
    }

    /// Returns the rate that would do, unless the present one is within a tenth of it.
    pub fn needed_fps(&self, usual_step: f64) -> Option<f64> {
        self.needed_fps.filter(|needed| needed * usual_step > 1.1)
    }
}

fn rounded_up(fps: f64) -> f64 {
    let unit = if fps < 1.0 { 10.0 } else { 1.0 };
    // A little jitter in the steps must not make 8 into 9.
    (fps * unit - 0.05).ceil().max(1.0) / unit
}
