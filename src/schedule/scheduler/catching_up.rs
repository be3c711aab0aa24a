//! A client's budget is an average, on which it may catch up in time that is free (rule 12).
//!
//! Only requests that are a period apart are promised a turn. A request that the budget has room for before that is
//! lent one, so it is held to the same test as a busy camera's, and costs no promise anything.

use super::Scheduler;
use crate::schedule::state::{Hold, TaskState};
use crate::schedule::workload::Seconds;

/// A budget that has not been used is kept for this long. Without a limit, a quiet night would lift it for a day.
const MAX_CREDIT: Seconds = 5.0;
/// The first request may itself be late, as when its client had to connect first.
const FIRST_CREDIT: Seconds = 0.5;

impl Scheduler {
    /// Returns when the budget has room for the request that waits, unless that has a tick already.
    pub(super) fn next_catch_up(&self, state: &TaskState) -> Option<Seconds> {
        let waits_for_tick = state.ticks.is_some() && state.due.is_none() && state.job.is_none();
        if waits_for_tick && state.hold == Hold::Nothing && self.has_input(state) {
            self.feeds[state.feed].budget_spent_until
        } else {
            None
        }
    }

    pub(super) fn is_behind_budget(&self, state: &TaskState) -> bool {
        self.next_catch_up(state).is_some_and(|start| start <= self.now)
    }

    /// Counts the job that the task is beginning, if that is a request within a budget. Returns whether it begins
    /// before its tick. The next tick is then a whole period away, so that the promised turns stay as they were planned.
    pub(super) fn spend_budget(&mut self, index: usize, now: Seconds) -> bool {
        let elapsed = self.since_origin(now);
        let state = &mut self.tasks[index];
        let Some(ticks) = &mut state.ticks else { return false };
        if !state.task.id.is_for_clients() {
            return false;
        }
        let feed = &mut self.feeds[state.feed];
        let spent_until = feed.budget_spent_until.unwrap_or(now - FIRST_CREDIT);
        let period = ticks.period() / state.copies as f64;
        // Promised turns are given whatever has been spent, so the debt must not outlast a change of the budget.
        feed.budget_spent_until = Some(spent_until.clamp(now - MAX_CREDIT, now) + period);
        let is_early = state.due.is_none();
        if is_early {
            ticks.tick_at(elapsed);
        }
        is_early
    }
}
