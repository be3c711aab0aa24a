//! Notices when results come too seldom for the motion in the picture.

use std::collections::VecDeque;

/// The verdict rests on this many of the latest objects, and on no fewer than the second number.
const WINDOW: usize = 24;
const MIN_OBJECTS: usize = 5;
/// The rate is too low from the first share of objects with trouble on, and until it is under the second.
const TOO_LOW_FROM: f32 = 0.6;
const FINE_UNDER: f32 = 0.3;
/// What is seen once at most needs about this many times the rate to be seen often enough.
pub const SPEEDUP_FOR_SINGLE_SIGHTINGS: f32 = 4.0;

#[derive(Default)]
pub struct RateCheck {
    /// For each of the latest objects, the rate that it would have needed, unless it was followed well.
    objects: VecDeque<Option<f64>>,
    needed_fps: Option<f64>,
}

impl RateCheck {
    /// Notes one object. `speedup` is by how much the rate should have been higher for it.
    pub fn add(&mut self, speedup: Option<f32>, usual_step: f64) {
        if self.objects.len() == WINDOW {
            self.objects.pop_front();
        }
        self.objects.push_back(speedup.map(|speedup| f64::from(speedup) / usual_step));
        let troubled = self.objects.iter().flatten().count();
        let share = troubled as f32 / self.objects.len() as f32;
        if share < FINE_UNDER {
            self.needed_fps = None;
        } else if share >= TOO_LOW_FROM && troubled >= MIN_OBJECTS && speedup.is_some() {
            let needed = self.objects.iter().flatten().sum::<f64>() / troubled as f64;
            // The figure is kept while it is about right, so that it does not change with every object.
            if self.needed_fps.is_none_or(|known| needed > 1.25 * known) {
                self.needed_fps = Some(rounded_up(needed));
            }
        }
    }

    /// Returns the rate that would do, while the present one is too low.
    pub fn needed_fps(&self, usual_step: f64) -> Option<f64> {
        self.needed_fps.filter(|needed| needed * usual_step > 1.1)
    }
}

fn rounded_up(fps: f64) -> f64 {
    if fps < 1.0 { (fps * 10.0).ceil() / 10.0 } else { (fps - 0.01).ceil() }
}
