//! The time that the tasks with a rate leave, and who gets it (rules 3 and 12).

use super::Scheduler;
use crate::schedule::state::TaskState;
use crate::schedule::trial::Gap;
use crate::schedule::urgency::work_due_by;
use crate::schedule::workload::{HAND_OVER, Lane, Seconds};

/// A model with no rate that has waited this many of the shortest period may make others late.
const OVERDUE: f64 = 1.5;
/// One that has fitted no gap for this long is tried at the cost that it started with.
const GAP_RETRY: Seconds = 2.0;
/// A recording must come to its end, so after this long it gets a turn even if that fits no gap.
const MAX_RECORDING_WAIT: Seconds = 2.0;

impl Scheduler {
    pub(super) fn gap(&self, device: usize, lane: Lane, now: Seconds) -> Gap {
        let mut free = f64::INFINITY;
        let mut harmless = f64::INFINITY;
        let mut needed = 0.0;
        let elapsed = self.since_origin(now);
        let mut expecting: Vec<&TaskState> = self.expecting(device, lane, now).collect();
        let next_need = |state: &TaskState| match state.job {
            Some(job) if !job.is_lent => elapsed,
            _ => state.next_unserved_tick(),
        };
        let deadline = |state: &TaskState| match state.job.is_some() || state.due.is_some() {
            true => state.deadline(),
            false => state.next_unserved_tick() + state.granted_period(),
        };
        expecting.sort_by(|a, b| deadline(a).total_cmp(&deadline(b)));
        for state in expecting {
            needed += state.cost(|cost| cost.expected);
            if state.has_lent_job() {
                needed += state.cost_left(|cost| cost.expected);
            }
            free = free.min(next_need(state) - elapsed);
            harmless = harmless.min(deadline(state) - needed - elapsed);
        }
        let is_fresh = self.devices.get(&device).is_some_and(|device| match lane {
            Lane::Background => device.background_gap_is_fresh,
            _ => device.shared_gap_is_fresh,
        });
        Gap { free, harmless, is_fresh }
    }

    /// Chooses among models with no rate.
    pub(super) fn fill_gap<'a>(
        &self,
        ready: impl Iterator<Item = (usize, &'a TaskState)>,
        device: usize,
        lane: Lane,
        now: Seconds,
    ) -> Option<usize> {
        let mut ready = ready.peekable();
        ready.peek()?;
        let gap = self.gap(device, lane, now);
        let elapsed = self.since_origin(now);
        let highest_fps = self.expecting(device, lane, now).filter_map(TaskState::granted_fps).fold(0.0, f64::max);
        let fits = |index: usize, state: &TaskState| {
            if self.engine_holder(state.task.id).is_some_and(|holder| holder != index) {
                return false;
            }
            if state.is_on_recording && elapsed - state.last_turn > MAX_RECORDING_WAIT {
                return true;
            }
            if !state.holds_engine() && !self.can_spare_engine(state, now) {
                return false;
            }
            let cost = &state.costs_left()[0];
            let waited = elapsed - state.last_turn;
            // An estimate that a bad moment pushed past every gap would never be corrected.
            let lowest = if waited > GAP_RETRY { cost.confirmed().min(cost.at_start) } else { cost.confirmed() };
            let widest = if waited * highest_fps > OVERDUE { gap.harmless.max(gap.free) } else { gap.free };
            HAND_OVER + cost.expected <= gap.free || gap.is_fresh && HAND_OVER + lowest <= widest
        };
        // The longest wait goes first: a short model that came round again would spoil the gap
        // that a longer one needs.
        self.longest_waiting(ready.filter(|(index, state)| fits(*index, state)).map(|(index, _)| index))
    }

    /// An item keeps its engine through all its slices. So one with no rate must be able to end before
    /// the engine's tasks with a rate fall due, or, once it has waited long, in time for them to end too.
    fn can_spare_engine(&self, borrower: &TaskState, now: Seconds) -> bool {
        let id = borrower.task.id;
        let elapsed = self.since_origin(now);
        let expecting = self.expecting(id.device, borrower.lane(), now);
        let waited = elapsed - borrower.last_turn;
        let cost = borrower
            .item_cost(|cost| if waited > GAP_RETRY { cost.expected.min(cost.at_start) } else { cost.expected });
        expecting.clone().filter(|owner| owner.task.id.shares_engine_with(id)).all(|owner| {
            let period = owner.granted_fps().map_or(0.0, f64::recip);
            let limit = owner.next_tick() + if waited > OVERDUE * period { period } else { 0.0 };
            let taken: Seconds = expecting.clone().map(|task| work_due_by(task, limit)).sum();
            elapsed + taken + cost <= limit
        })
    }
}
