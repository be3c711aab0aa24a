//! Evens out a camera that sends its frames in bursts, for one model (rule 10).
//!
//! The model steps through the frames by their numbers, instead of taking the newest. A tick that
//! finds no frame leaves it a step further behind the camera, so it comes to lag by just as much as
//! the gaps need. Lag that has not been needed for a while is given up.

use std::collections::VecDeque;

use super::arrivals::Arrivals;
use super::workload::Seconds;

/// A gap is long from this many of the model's periods, or of the camera's if those are longer.
const LONG_GAP: f64 = 1.25;
/// This many long gaps within `MEMORY` make a camera uneven, and none for that long makes it even.
const LONG_GAPS: usize = 4;
const MEMORY: Seconds = 10.0;
/// Lag is given up after this long without having been needed.
const UNNEEDED_FOR: Seconds = 8.0;
/// A step that is this near to a whole number of frames is that number: the rate is only counted.
const WHOLE_STEP: f64 = 0.04;

#[derive(Clone, Copy, Debug)]
struct Position {
    /// Has a fraction where a step is not a whole number of frames.
    frame: f64,
    tick: Seconds,
    /// The fewest frames that were left waiting at any turn since `watched_since`.
    min_spare: f64,
    watched_since: Seconds,
}

#[derive(Clone, Debug, Default)]
pub struct Playout {
    long_gaps: VecDeque<Seconds>,
    is_uneven: bool,
    position: Option<Position>,
}

impl Playout {
    pub fn is_uneven(&self) -> bool {
        self.is_uneven
    }

    /// A frame has come `gap` after the last. `period` is the longer of the model's and the camera's.
    pub fn note_gap(&mut self, gap: Seconds, period: Seconds, now: Seconds) {
        if gap > LONG_GAP * period {
            self.long_gaps.truncate(LONG_GAPS - 1);
            self.long_gaps.push_front(now);
            self.is_uneven |= self.long_gaps.get(LONG_GAPS - 1).is_some_and(|first| now - first <= MEMORY);
        } else if self.long_gaps.front().is_some_and(|last| now - last > MEMORY) {
            *self = Self::default();
        }
    }

    /// That tick had no frame, so the next steps on from the same place.
    pub fn skip_tick(&mut self, tick: Seconds) {
        if let Some(position) = &mut self.position {
            position.tick = tick;
            position.min_spare = 0.0;
        }
    }

    pub fn choose(&mut self, camera: &Arrivals, used: Option<u64>, tick: Seconds) -> Option<u64> {
        let unused = || camera.frames().filter(|frame| Some(*frame) > used);
        let oldest = unused().next()? as f64;
        let newest = unused().next_back()? as f64;
        let start = Position { frame: newest, tick, min_spare: f64::INFINITY, watched_since: tick };
        let position = self.position.get_or_insert(start);

        let step = (tick - position.tick) / camera.period();
        let step = if (step - step.round()).abs() < WHOLE_STEP * step { step.round() } else { step };
        position.frame = (position.frame + step).clamp(oldest, newest);
        position.tick = tick;
        position.min_spare = position.min_spare.min(newest - position.frame);
        if tick - position.watched_since >= UNNEEDED_FOR {
            *position = Position { frame: position.frame + position.min_spare.floor(), ..start };
        }
        unused().rfind(|frame| *frame as f64 <= position.frame)
    }
}
