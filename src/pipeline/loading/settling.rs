//! Says when a GPU's clock has stopped rising. A Jetson's governor starts from a tenth of the full
//! clock, so the first runs of a small model take several times what it costs.

use crate::schedule::{Seconds, percentile};

/// Long enough for several of the governor's steps, which are 50 ms apart.
const WINDOW: Seconds = 0.25;
/// A cost that has fallen by less than this from one window to the next has settled.
const MIN_FALL: f64 = 0.03;
const MAX_WARM_UP: Seconds = 5.0;

#[derive(Default)]
pub struct Settling {
    window_start: Seconds,
    costs: Vec<Seconds>,
    last_median: Option<Seconds>,
}

impl Settling {
    /// Takes a run that ended so long after the first began, and says whether that is enough.
    pub fn is_over_after(&mut self, cost: Seconds, elapsed: Seconds) -> bool {
        self.costs.push(cost);
        if elapsed - self.window_start < WINDOW {
            return false;
        }
        let median = percentile(&mut std::mem::take(&mut self.costs), 0.5).unwrap_or(cost);
        self.window_start = elapsed;
        let last_median = self.last_median.replace(median);
        last_median.is_some_and(|last| median >= last * (1.0 - MIN_FALL)) || elapsed >= MAX_WARM_UP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time at which warming up ends, on a device whose runs take `cost_at` the time so far.
    fn end_of(cost_at: impl Fn(Seconds) -> Seconds) -> Seconds {
        let mut settling = Settling::default();
        let mut now = 0.0;
        loop {
            let cost = cost_at(now);
            now += cost;
            if settling.is_over_after(cost, now) {
                return now;
            }
        }
    }

    #[test]
    fn it_ends_at_the_full_clock_however_slowly_that_rises() {
        for cost in [0.0005, 0.003, 0.02, 0.2] {
            for rise_time in [0.15, 1.0, 3.0] {
                let clock_at = |now: Seconds| (0.09 + (now / 0.05).floor() * 0.05 / rise_time).min(1.0);
                let end = end_of(|now| cost / clock_at(now));
                assert!(clock_at(end) == 1.0 && end >= 2.0 * WINDOW, "{cost} s, rising for {rise_time} s: {end}");
            }
        }
    }

    #[test]
    fn a_steady_cost_takes_half_a_second_and_one_that_never_settles_five() {
        assert!((0.5..0.52).contains(&end_of(|_| 0.005)));
        assert!((5.0..5.3).contains(&end_of(|now| 0.01 * 0.5_f64.powf(now))));
    }
}
