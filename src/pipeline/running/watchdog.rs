//! Notices a turn that never ends, and a submitter that has stopped giving them.

use std::time::{Duration, Instant};

use super::shared::Shared;
use super::submitter::Progress;
use crate::error::{Error, Result};
use crate::pipeline::loading::hang;
use crate::schedule::{Lane, Policy, Seconds, Task, Workload};

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// With the time that stopping takes, a hang ends the process within 10 s.
const TIMEOUT: Seconds = 6.0;
/// A CPU can be starved for a long while and come back, and the background lane ten times as long.
const TIMEOUT_ON_CPU: Seconds = 30.0;
const TIMEOUT_IN_THE_BACKGROUND: Seconds = 300.0;
/// A longer pause between checks was a pause of the whole process, and is nobody's fault.
const MAX_STEP: Seconds = 0.5;

/// A turn in progress.
struct WatchedTurn {
    model: String,
    granted_at: Seconds,
    timeout: Seconds,
    seen_for: Seconds,
}

#[derive(Default)]
struct Watchdog {
    watches: Vec<WatchedTurn>,
    stalled_for: Seconds,
    last_check: Option<Instant>,
}

fn timeout_for(task: &Task, workload: &Workload) -> Seconds {
    let min_timeout = match task.lane {
        Lane::Background => TIMEOUT_IN_THE_BACKGROUND,
        _ if task.is_on_cpu => TIMEOUT_ON_CPU,
        _ => TIMEOUT,
    };
    let at_once = if workload.policy == Policy::Free { workload.models().count() } else { 1 };
    min_timeout.max(10.0 * task.longest_turn() * at_once as f64)
}

/// This is the whole work of the watchdog's thread.
pub fn run(shared: &Shared, heartbeat: fn()) {
    let mut watchdog = Watchdog::default();
    while shared.supervisor.stop.sleep(CHECK_INTERVAL) {
        match watchdog.judge(shared.submitter.progress(), &shared.deployment().workload, Instant::now()) {
            Ok(()) => heartbeat(),
            Err(error) => shared.supervisor.fail(error),
        }
    }
    // After a failure a turn may never end, and a host program may be waiting for its answer.
    shared.submitter.stop();
}

impl Watchdog {
    /// Gives an error if a turn, or the submitter itself, has taken too long.
    fn judge(&mut self, progress: Option<Progress>, workload: &Workload, now: Instant) -> Result<()> {
        let step = self.last_check.map_or(0.0, |last| (now - last).as_secs_f64().min(MAX_STEP));
        self.last_check = Some(now);
        let is_stalled = progress.as_ref().is_none_or(|progress| progress.lateness > MAX_STEP);
        self.stalled_for = if is_stalled { self.stalled_for + step } else { 0.0 };
        if self.stalled_for > TIMEOUT {
            return Err(Error::failure("the submitter has stalled. Only a restart mends that"));
        }
        let Some(Progress { turns, trial, .. }) = progress else { return Ok(()) };

        let mut watches = Vec::new();
        for (turn, granted_at) in turns {
            // An engine that has been replaced or removed may be of any length.
            let task = workload.task(turn.task).filter(|task| task.engine == turn.engine);
            let model = task.map_or("that was being replaced".into(), |task| task.name.clone());
            let timeout = task.map_or(TIMEOUT_IN_THE_BACKGROUND, |task| timeout_for(task, workload));
            watches.push(WatchedTurn { model, granted_at, timeout, seen_for: 0.0 });
        }
        if let Some(trial) = trial
            && let Some((granted_at, timeout)) = trial.granted_at.zip(trial.timeout)
        {
            watches.push(WatchedTurn { model: trial.model, granted_at, timeout: timeout.as_secs_f64(), seen_for: 0.0 });
        }
        for watch in &mut watches {
            let before = self.watches.iter().find(|before| before.granted_at == watch.granted_at);
            watch.seen_for = before.map_or(0.0, |before| before.seen_for + step);
            if watch.seen_for > watch.timeout {
                return Err(Error::failure(hang(&watch.model, watch.seen_for)));
            }
        }
        self.watches = watches;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::Turn;

    /// When it gives up, with checks that far apart.
    fn gives_up_at(step: Seconds, progress: impl Fn(Seconds) -> Option<Progress>) -> Option<Seconds> {
        let workload = Workload::empty(Policy::Paced).with_tasks(vec![Task { slices: vec![0.1], ..Task::default() }]);
        let mut watchdog = Watchdog::default();
        let start = Instant::now();
        (0..100).map(|check| f64::from(check) * step).find(|elapsed| {
            watchdog.judge(progress(*elapsed), &workload, start + Duration::from_secs_f64(*elapsed)).is_err()
        })
    }

    #[test]
    fn only_an_overdue_turn_or_a_stalled_submitter_counts() {
        let turn = Turn {
            task: Default::default(),
            engine: Default::default(),
            slice: 0,
            slices: 1,
            frame: 0,
            is_lent: false,
        };
        let progress = |granted_at: Option<Seconds>, lateness| {
            Some(Progress { turns: granted_at.map(|at| (turn, at)).into_iter().collect(), trial: None, lateness })
        };
        assert_eq!(gives_up_at(0.25, |_| progress(Some(0.0), 0.0)), Some(6.25));
        assert_eq!(gives_up_at(0.25, |_| progress(None, 1.0)), Some(6.25));
        assert_eq!(gives_up_at(0.25, |_| None), Some(6.25));
        assert_eq!(gives_up_at(0.25, |now| progress(Some(now), 0.0)), None, "always busy");
        assert_eq!(gives_up_at(0.25, |_| progress(None, f64::NEG_INFINITY)), None, "no camera");
        assert_eq!(gives_up_at(60.0, |_| progress(Some(0.0), 0.0)), Some(13.0 * 60.0), "the process was stopped");
    }
}
