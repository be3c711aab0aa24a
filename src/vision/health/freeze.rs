//! Tells when a picture last showed a sign of life.
//!
//! A quiet room has the sensor's noise, which changes the rounding of many samples of a thumbnail. An encoder may drop
//! that noise for seconds, but each key frame brings it back. A frozen picture that is encoded anew changes far fewer.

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

pub struct FreezeWatch {
    /// The picture at the last sign of life. Small changes add up against it.
    picture: Option<Thumbnail>,
    alive_at: Option<f64>,
    /// The columns in which something has moved since then.
    has_moved_in: [bool; Thumbnail::WIDTH],
}

impl FreezeWatch {
    /// The first picture is a sign of life, unless the camera is known to be frozen.
    pub fn new(is_frozen: bool) -> Self {
        Self {
            picture: None,
            alive_at: is_frozen.then_some(f64::NEG_INFINITY),
            has_moved_in: [false; Thumbnail::WIDTH],
        }
    }

    /// Returns for how many seconds there has been no sign of life.
    pub fn update(&mut self, picture: &Thumbnail, now: f64) -> f64 {
        let earlier = self.picture.get_or_insert_with(|| picture.clone());
        for (earlier_row, row) in earlier.rows().zip(picture.rows()) {
            for ((has_moved, before), now) in self.has_moved_in.iter_mut().zip(earlier_row).zip(row) {
                *has_moved |= before.abs_diff(*now) >= MIN_STEP_OF_MOTION;
            }
        }
        let has_travelled = self.has_moved_in.iter().filter(|has_moved| **has_moved).count() > MAX_COLUMNS_OF_CLOCK;
        if has_travelled || differ(earlier, picture) {
            self.has_moved_in.fill(false);
            earlier.clone_from(picture);
            self.alive_at = Some(now);
        }
        now - *self.alive_at.get_or_insert(now)
    }

    /// Call this for a picture that could not show a sign of life, such as a black one.
    pub fn excuse(&mut self, now: f64) {
        self.alive_at = Some(now);
    }
}

fn differ(earlier: &Thumbnail, picture: &Thumbnail) -> bool {
    let pairs = earlier.samples()[MIDDLE_SAMPLES].iter().zip(&picture.samples()[MIDDLE_SAMPLES]);
    let mut changed = 0;
    let mut largest_step = 0;
    for (before, now) in pairs {
        changed += usize::from(before != now);
        largest_step = largest_step.max(before.abs_diff(*now));
    }
    changed >= MIN_SAMPLES_CHANGED_BY_NOISE || largest_step >= MIN_STEP_OF_MOTION
}
