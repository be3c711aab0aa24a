//! Notices a turn that never ends, and a submitter that has stopped giving them.

use std::time::Instant;

use super::submitter::Pulse;
use crate::error::{Error, Result};
use crate::pipeline::deadline::hang;
use crate::schedule::{Policy, Seconds, Task, Workload};

/// With the time that stopping takes, a hang ends the process within 10 s.
const PATIENCE: Seconds = 6.0;
/// A CPU can be starved for a long while and come back.
const PATIENCE_ON_CPU: Seconds = 30.0;
/// A longer pause between checks was a pause of the whole process, and is nobody's fault.
const LONGEST_STEP: Seconds = 0.5;

struct Watch {
    model: String,
    patience: Seconds,
    /// When the turn in progress was granted, and how long it has been seen to run.
    turn: Option<(Instant, Seconds)>,
}

pub struct Watchdog {
    watches: Vec<Watch>,
    stalled_for: Seconds,
    last_check: Option<Instant>,
}

impl Watchdog {
    pub fn new(workload: &Workload) -> Self {
        let at_once = if workload.policy == Policy::Free { workload.tasks.len() } else { 1 };
        let watch = |task: &Task| {
            let least = if task.variation > 0.0 { PATIENCE_ON_CPU } else { PATIENCE };
            Watch {
                model: task.name.clone(),
                patience: least.max(10.0 * task.longest_turn() * at_once as f64),
                turn: None,
            }
        };
        Self { watches: workload.tasks.iter().map(watch).collect(), stalled_for: 0.0, last_check: None }
    }

    pub fn check(&mut self, pulse: Option<Pulse>, now: Instant) -> Result<()> {
        let step = self.last_check.replace(now).map_or(0.0, |last| (now - last).as_secs_f64().min(LONGEST_STEP));
        let is_stalled = pulse.as_ref().is_none_or(|pulse| pulse.lateness > LONGEST_STEP);
        self.stalled_for = if is_stalled { self.stalled_for + step } else { 0.0 };
        if self.stalled_for > PATIENCE {
            return Err(Error::failure("the submitter has stalled. Only a restart mends that"));
        }
        for (watch, granted_at) in self.watches.iter_mut().zip(pulse.map_or(Vec::new(), |pulse| pulse.granted_at)) {
            let seen = watch.turn.filter(|(turn, _)| Some(*turn) == granted_at).map_or(0.0, |(_, seen)| seen + step);
            watch.turn = granted_at.map(|turn| (turn, seen));
            if seen > watch.patience {
                return Err(Error::failure(hang(&watch.model, seen)));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// When it gives up, with checks that far apart.
    fn gives_up_at(step: Seconds, pulse: impl Fn(Instant, Instant) -> Option<Pulse>) -> Option<Seconds> {
        let tasks = vec![Task { slices: vec![0.1], ..Task::default() }];
        let (mut watchdog, start) =
            (Watchdog::new(&Workload { policy: Policy::Paced, tasks, camera_fps: vec![] }), Instant::now());
        (0..100).map(|check| f64::from(check) * step).find(|elapsed| {
            let now = start + Duration::from_secs_f64(*elapsed);
            watchdog.check(pulse(start, now), now).is_err()
        })
    }

    #[test]
    fn only_an_overdue_turn_or_a_stalled_submitter_counts() {
        let pulse = |granted_at, lateness| Some(Pulse { granted_at: vec![granted_at], lateness });
        assert_eq!(gives_up_at(0.25, |start, _| pulse(Some(start), 0.0)), Some(6.25));
        assert_eq!(gives_up_at(0.25, |_, _| pulse(None, 1.0)), Some(6.25));
        assert_eq!(gives_up_at(0.25, |_, _| None), Some(6.25));
        assert_eq!(gives_up_at(0.25, |_, now| pulse(Some(now), 0.0)), None, "always busy");
        assert_eq!(gives_up_at(0.25, |_, _| pulse(None, f64::NEG_INFINITY)), None, "no camera");
        assert_eq!(gives_up_at(60.0, |start, _| pulse(Some(start), 0.0)), Some(13.0 * 60.0), "the process was stopped");
    }
}
