//! When it is time to think again about the slices of a set that is running.

use super::ids::{EngineId, TaskId};
use super::workload::{Seconds, Task, Workload};

/// A cost or a camera's rate has changed when it is off by this factor.
const CHANGED: f64 = 1.15;
/// A rate is asked for on purpose, but a cost must stay changed for a while to count.
const RATE_SETTLES: Seconds = 1.0;
const COST_SETTLES: Seconds = 10.0;
/// After engines have been replaced, costs count again only after this long. It doubles each time,
/// so a chip that heats and cools cannot keep the builder busy.
const FIRST_PAUSE: Seconds = 30.0;
const MAX_PAUSE: Seconds = 3600.0;

#[derive(Debug, Default)]
pub struct RecutTimer {
    /// The workload for which the running slices were last found good enough.
    basis: Option<Workload>,
    changed_since: Option<Seconds>,
    /// Whether a review has been asked for since the engines last changed.
    has_asked: bool,
    pause: Seconds,
    paused_until: Seconds,
}

fn engines(workload: &Workload) -> Vec<(TaskId, EngineId)> {
    workload.tasks.iter().map(|task| (task.id, task.engine)).collect()
}

fn is_off(now: f64, then: f64) -> bool {
    now > then * CHANGED || then > now * CHANGED
}

impl RecutTimer {
    /// `planned` is the workload for which the running engines were built.
    pub fn is_due(&mut self, live: &Workload, planned: &Workload, now: Seconds) -> bool {
        if self.basis.as_ref().is_none_or(|basis| engines(basis) != engines(live)) {
            if std::mem::take(&mut self.has_asked) {
                self.pause = (2.0 * self.pause).clamp(FIRST_PAUSE, MAX_PAUSE);
                self.paused_until = now + self.pause;
            }
            self.basis = Some(planned.clone());
        }
        let Some(basis) = self.basis.as_ref().filter(|basis| engines(basis) == engines(live)) else { return false };

        let pairs = || live.tasks.iter().zip(&basis.tasks);
        let is_slower_or_faster = |(now, then): (&Task, &Task)| {
            let cameras = live.camera_of(now.id).zip(basis.camera_of(now.id));
            is_off(now.cost(), then.cost()) || cameras.is_some_and(|(now, then)| is_off(now.fps, then.fps))
        };
        let has_new_rates = pairs().any(|(now, then)| now.fps != then.fps);
        let has_new_costs = now >= self.paused_until && pairs().any(is_slower_or_faster);
        if !has_new_rates && !has_new_costs {
            self.changed_since = None;
            return false;
        }
        now - *self.changed_since.get_or_insert(now) >= if has_new_rates { RATE_SETTLES } else { COST_SETTLES }
    }

    /// The slices are being reviewed for that workload.
    pub fn note_review(&mut self, live: &Workload, now: Seconds) {
        if now > self.paused_until + MAX_PAUSE {
            self.pause = 0.0;
        }
        self.basis = Some(live.clone());
        self.changed_since = None;
        self.has_asked = true;
    }
}
