//! Turns for an engine that is not running yet, to warm it up and measure it beside those that are.

use super::workload::{HAND_OVER, Lane, Seconds};

/// A trial that fits no gap waits this long for one. Then it takes the start of any gap, and after
/// twice as long any turn at all.
const GAP_TIMEOUT: Seconds = 0.5;
/// After a trial has made others miss their turns, the next waits this many times as long, so that
/// they lose about 1% of their results.
const BACKOFF_FACTOR: f64 = 100.0;
const MAX_BACKOFF: Seconds = 3.0;

#[derive(Clone, Copy, Debug)]
pub struct TrialTurn {
    pub device: usize,
    pub lane: Lane,
    /// What it is likely to cost.
    pub expected: Seconds,
}

/// The time that the tasks with a rate leave, from now.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    /// Until the next of them falls due. Negative if one is due already.
    pub free: Seconds,
    /// Until one of them would miss its turn.
    pub harmless: Seconds,
    /// One of them had the last turn, so the gap will get no wider.
    pub is_fresh: bool,
}

#[derive(Clone, Copy, Debug, Default)]
enum Stage {
    #[default]
    Idle,
    Waiting {
        turn: TrialTurn,
        since: Seconds,
    },
    Running {
        turn: TrialTurn,
        harmless: Seconds,
    },
}

#[derive(Debug, Default)]
pub struct Trials {
    stage: Stage,
    rest_until: Seconds,
}

impl Trials {
    pub fn ask(&mut self, turn: TrialTurn, now: Seconds) {
        self.stage = Stage::Waiting { turn, since: now.max(self.rest_until) };
    }

    pub fn waiting(&self) -> Option<TrialTurn> {
        if let Stage::Waiting { turn, .. } = self.stage { Some(turn) } else { None }
    }

    pub fn running(&self) -> Option<TrialTurn> {
        if let Stage::Running { turn, .. } = self.stage { Some(turn) } else { None }
    }

    /// For when its lane is idle. Returns whether the waiting trial starts.
    pub fn start_in(&mut self, gap: Gap, now: Seconds) -> bool {
        let Stage::Waiting { turn, since } = self.stage else { return false };
        let cost = turn.expected + HAND_OVER;
        let waited = now - since;
        let is_at_start_of_gap = gap.is_fresh && gap.free > 0.0;
        let starts = cost <= gap.free
            || waited >= 0.0 && is_at_start_of_gap && (cost <= gap.harmless || waited >= GAP_TIMEOUT)
            || waited >= 2.0 * GAP_TIMEOUT;
        if starts {
            self.stage = Stage::Running { turn, harmless: gap.harmless };
        }
        starts
    }

    pub fn end(&mut self, cost: Seconds, now: Seconds) {
        if let Stage::Running { harmless, .. } = std::mem::take(&mut self.stage) {
            self.rest_until = now + (BACKOFF_FACTOR * (cost - harmless)).clamp(0.0, MAX_BACKOFF);
        }
    }

    /// When the waiting trial runs out of timeout.
    pub fn deadline(&self) -> Option<Seconds> {
        // A hair later, so that a caller who wakes exactly then does not lose it to rounding.
        if let Stage::Waiting { since, .. } = self.stage { Some(since + 2.0 * GAP_TIMEOUT + 1e-6) } else { None }
    }
}
