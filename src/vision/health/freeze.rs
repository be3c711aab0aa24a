//! Tells when a picture last showed a sign of life.
//!
//! A quiet room has the sensor's noise, which changes the rounding of many samples of a thumbnail. An encoder may drop
//! that noise for seconds, but each key frame brings it back. An encoder that is given a frozen picture also changes
//! samples, as it refines the picture, but fewer and fewer.

use std::ops::Range;

use crate::vision::thumbnail::Thumbnail;

/// A clock may tick over a frozen picture in its top and bottom fifth. These are the samples between those.
pub const MIDDLE_SAMPLES: Range<usize> =
    Thumbnail::HEIGHT.div_ceil(5) * Thumbnail::WIDTH..Thumbnail::HEIGHT * 4 / 5 * Thumbnail::WIDTH;
/// Noise changes at least this many samples, which is one in a hundred.
const MIN_SAMPLES_CHANGED_BY_NOISE: usize = (MIDDLE_SAMPLES.end - MIDDLE_SAMPLES.start) / 100;
/// Something that moves changes a sample by at least this many levels.
const MIN_STEP_OF_MOTION: u8 = 8;
/// In those fifths, only motion that has passed through more columns than a clock has is a sign of life.
const MAX_COLUMNS_OF_CLOCK: usize = Thumbnail::WIDTH / 2;

/// Refining changes less than this share of the most samples that have lately changed at once.
const MAX_SHARE_CHANGED_BY_REFINING: f64 = 0.5;
/// That peak is halved after this many seconds, so that it follows a camera whose noise gets less.
const PEAK_HALF_LIFE_SECONDS: f64 = 30.0;
/// Refining is over this many seconds after the last sign of life, and after any pause of this many seconds.
/// So a camera that has only become less noisy shows life again before it would count as frozen.
const MAX_SECONDS_OF_REFINING: f64 = 20.0;
const MAX_PAUSE_IN_REFINING: f64 = 5.5;

pub struct FreezeWatch {
    /// The picture at the last change. Small changes add up against it.
    picture: Option<Thumbnail>,
    /// The one before it. An encoder can go back and forth between two versions of a frozen picture.
    picture_before: Option<Thumbnail>,
    changed_at: f64,
    alive_at: Option<f64>,
    /// The most samples that a recent sign of life has changed.
    peak_changed_samples: f64,
    /// The columns in which something has moved since the last change.
    has_moved_in: [bool; Thumbnail::WIDTH],
}

impl FreezeWatch {
    /// The first picture is a sign of life, unless the camera is known to be frozen.
    pub fn new(is_frozen: bool) -> Self {
        Self {
            picture: None,
            picture_before: None,
            changed_at: f64::NEG_INFINITY,
            alive_at: is_frozen.then_some(f64::NEG_INFINITY),
            peak_changed_samples: 0.0,
            has_moved_in: [false; Thumbnail::WIDTH],
        }
    }

    /// Returns for how many seconds there has been no sign of life.
    pub fn update(&mut self, picture: &Thumbnail, now: f64) -> f64 {
        let lifeless_for = now - *self.alive_at.get_or_insert(now);
        let earlier = self.picture.get_or_insert_with(|| picture.clone());
        for (earlier_row, row) in earlier.rows().zip(picture.rows()) {
            for ((has_moved, before), now) in self.has_moved_in.iter_mut().zip(earlier_row).zip(row) {
                *has_moved |= before.abs_diff(*now) >= MIN_STEP_OF_MOTION;
            }
        }
        let has_travelled = self.has_moved_in.iter().filter(|has_moved| **has_moved).count() > MAX_COLUMNS_OF_CLOCK;
        let has_motion = has_travelled || steps(earlier, picture).max() >= Some(MIN_STEP_OF_MOTION);
        let changed = changed_samples(earlier, picture);
        let is_like = |before: &Thumbnail| changed_samples(before, picture) < MIN_SAMPLES_CHANGED_BY_NOISE;
        if !has_motion && (changed < MIN_SAMPLES_CHANGED_BY_NOISE || self.picture_before.as_ref().is_some_and(is_like))
        {
            return lifeless_for;
        }

        self.picture_before = self.picture.replace(picture.clone());
        self.has_moved_in.fill(false);
        let pause = now - std::mem::replace(&mut self.changed_at, now);
        let is_refining = !has_motion
            && (changed as f64) < MAX_SHARE_CHANGED_BY_REFINING * self.peak_changed_samples
            && lifeless_for < MAX_SECONDS_OF_REFINING
            && pause < MAX_PAUSE_IN_REFINING;
        if is_refining {
            return lifeless_for;
        }
        let faded_peak = self.peak_changed_samples * (-lifeless_for / PEAK_HALF_LIFE_SECONDS).exp2();
        self.peak_changed_samples = faded_peak.max(changed as f64);
        self.alive_at = Some(now);
        0.0
    }

    /// Call this for a picture that could not show a sign of life, such as a black one.
    pub fn excuse(&mut self, now: f64) {
        self.alive_at = Some(now);
    }
}

/// Returns by how many levels each of the middle samples differs.
fn steps<'a>(earlier: &'a Thumbnail, picture: &'a Thumbnail) -> impl Iterator<Item = u8> + 'a {
    let pairs = earlier.samples()[MIDDLE_SAMPLES].iter().zip(&picture.samples()[MIDDLE_SAMPLES]);
    pairs.map(|(before, now)| before.abs_diff(*now))
}

fn changed_samples(earlier: &Thumbnail, picture: &Thumbnail) -> usize {
    steps(earlier, picture).filter(|step| *step > 0).count()
}
