//! What is known of one camera: its two newest frames and its rhythm.

use super::workload::Seconds;

/// After this many intervals, the rhythm is taken as known.
const SETTLED: u32 = 50;

#[derive(Clone, Copy, Debug)]
struct Arrival {
    frame: u64,
    at: Seconds,
}

#[derive(Clone, Debug)]
pub struct Arrivals {
    newest: Option<Arrival>,
    older: Option<Arrival>,
    /// Of any frame, a skipped one too.
    last_heard: Seconds,
    period: Seconds,
    /// The mean distance of an interval from `period`.
    unevenness: Seconds,
    intervals_seen: u32,
}

impl Arrivals {
    pub fn new(nominal_fps: f64) -> Self {
        Self {
            newest: None,
            older: None,
            last_heard: f64::NEG_INFINITY,
            period: nominal_fps.recip(),
            unevenness: 0.0,
            intervals_seen: 0,
        }
    }

    pub fn record(&mut self, frame: u64, at: Seconds) {
        if let Some(previous) = self.newest {
            // The nominal rate may be a guess, so the first intervals count for more.
            self.intervals_seen = (self.intervals_seen + 1).min(SETTLED);
            let weight = f64::from(self.intervals_seen + 1).recip();
            let frames = frame.saturating_sub(previous.frame).max(1) as f64;
            let error = (at - previous.at - frames * self.period).clamp(-0.9 * self.period, self.period);
            self.unevenness += weight * (error.abs() - self.unevenness);
            self.period = (self.period + weight * error / frames).max(1e-4);
        }
        self.older = self.newest.replace(Arrival { frame, at });
        self.last_heard = at;
    }

    pub fn record_skipped(&mut self, at: Seconds) {
        self.last_heard = at;
    }

    /// Whether another frame can be counted on to follow one that arrives now, before `tick`.
    pub fn will_be_superseded(&self, now: Seconds, tick: Seconds) -> bool {
        self.intervals_seen == SETTLED && tick - now > self.period + 2.0 * self.unevenness
    }

    /// The rate at which frames really come, with a margin for the estimate's noise.
    pub fn highest_fps(&self) -> f64 {
        1.02 / self.period
    }

    pub fn has_frame_after(&self, used: Option<u64>) -> bool {
        self.newest.map(|arrival| arrival.frame) > used
    }

    /// The newest frame, unless a late turn would thereby leave the next tick without one (rule 4).
    pub fn choose(&self, used: Option<u64>, tick: Seconds, next_tick: Seconds) -> Option<u64> {
        let newest = self.newest?;
        let meant_for_next_tick = newest.at > tick && newest.at + self.period > next_tick;
        let older = self.older.filter(|older| meant_for_next_tick && Some(older.frame) > used);
        Some(older.unwrap_or(newest).frame)
    }

    pub fn is_delivering(&self, now: Seconds) -> bool {
        now - self.last_heard < 3.0 * self.period
    }

    /// How much later than just after a frame this tick fell. `None` where ticks of this period
    /// keep no fixed phase to the camera, so that there is nothing to lock to.
    pub fn phase_error(&self, tick: Seconds, tick_period: Seconds) -> Option<Seconds> {
        let newest = self.newest.filter(|_| self.is_delivering(tick))?;
        // 12 FPS from 30 repeats every second tick, so its ticks lie on a grid of half frames.
        let repeat = (1..=4).map(f64::from).find(|ticks| {
            let frames = ticks * tick_period / self.period;
            (frames - frames.round()).abs() < 0.01 * frames
        })?;
        let grid = self.period / repeat;
        let error = tick - newest.at - self.guard();
        Some(error - grid * (error / grid).round())
    }

    /// How long after a frame is expected a tick should fall, for the frame to be there.
    pub fn guard(&self) -> Seconds {
        (0.000_5 + 3.0 * self.unevenness).min(self.period / 3.0)
    }
}
