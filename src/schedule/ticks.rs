//! One model's even ticks (rule 2). They are counted, not summed, so that months add no error.
//! Times here are relative to the origin that all models share.

use super::workload::Seconds;

#[derive(Clone, Debug)]
pub struct Ticks {
    asked_fps: f64,
    offset: Seconds,
    fps: f64,
    base: Seconds,
    count: f64,
}

impl Ticks {
    pub fn new(fps: f64, offset: Seconds) -> Self {
        Self { asked_fps: fps, offset, fps, base: offset, count: 0.0 }
    }

    pub fn fps(&self) -> f64 {
        self.fps
    }

    pub fn period(&self) -> Seconds {
        self.fps.recip()
    }

    pub fn next(&self) -> Seconds {
        self.base + self.count / self.fps
    }

    /// Moves past `now`. Returns how many ticks that took, and the last of them.
    pub fn advance(&mut self, now: Seconds) -> Option<(u64, Seconds)> {
        // A caller that wakes exactly on the tick must not lose it to rounding.
        let late = now - self.next() + 1e-7;
        (late >= 0.0).then(|| {
            let passed = (late * self.fps).floor() + 1.0;
            self.count += passed;
            (passed as u64, self.next() - self.period())
        })
    }

    /// The last tick was at that moment, whatever the grid says.
    pub fn tick_at(&mut self, moment: Seconds) {
        self.base = moment;
        self.count = 1.0;
    }

    /// Keeps the share of the current period that has gone by, so that a change makes no burst.
    pub fn set_fps(&mut self, fps: f64, now: Seconds) {
        if fps == self.fps {
            return;
        }
        let next = now + (self.next() - now).max(0.0) * self.fps / fps;
        self.fps = fps;
        (self.base, self.count) = if fps == self.asked_fps {
            // Back onto the grid on which it was planned beside the others.
            (self.offset, ((next - self.offset) * fps).round())
        } else {
            (next, 0.0)
        };
    }
}
