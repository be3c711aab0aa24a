//! Whether a lent turn can start at no cost to any promise (rule 15).

use super::Scheduler;
use crate::schedule::cost::CostEstimate;
use crate::schedule::state::TaskState;
use crate::schedule::workload::{HAND_OVER, Lane, Seconds};

/// A lent turn must be harmless even if it is the first on a chip that has become this many times slower.
const LENT_MARGIN: f64 = 1.5;
/// Promised turns are taken to cost this much more than they are expected to.
const PROMISED_MARGIN: f64 = 1.05;
/// A lent turn may delay a model that has no `max_fps` by this share of its period, which keeps its jitter within
/// what its slices were chosen for.
const MAX_DELAY: f64 = 0.2;
/// Once a model with no rate has waited this long, lent turns leave the gaps as long as they would be without them.
const MAX_WAIT_FOR_A_GAP: Seconds = 1.0;
/// Nothing is lent if more deadlines than this would have to be checked, which is only so on a full device.
const MAX_DEADLINES: f64 = 2000.0;

/// Work that must be done by a deadline.
struct Work {
    deadline: Seconds,
    cost: Seconds,
    lane: Lane,
}

/// What a lent job still has to do. Each part holds up some promised turns, and so must be done by their deadline.
struct LentWork {
    /// The rest of the current item keeps the engine from all of its tasks.
    item: Work,
    /// The further items hold up only the job's own task.
    further_items: Work,
}

impl Scheduler {
    /// Returns whether the task may take a lent turn now.
    pub(super) fn has_slack_for(&self, borrower: &TaskState, now: Seconds) -> bool {
        let device = borrower.task.id.device;
        let lanes = [Lane::Shared, Lane::Background];
        let mut owed: Vec<&TaskState> = lanes.iter().flat_map(|lane| self.expecting(device, *lane, now)).collect();
        let here = lanes.iter().flat_map(|lane| self.in_lane(device, *lane)).map(|(_, state)| state);
        owed.extend(here.filter(|state| self.is_likely_to_ask_again(state, now)));
        // Clients that have the device to themselves can make nobody late but themselves.
        if borrower.task.id.is_for_clients() && owed.iter().all(|state| state.task.id == borrower.task.id) {
            return true;
        }
        if borrower.job.is_none() && owed.iter().any(|state| state.is_lowered()) {
            return false;
        }
        self.keeps_others_steady(borrower, &owed, now) && self.keeps_all_deadlines(borrower, &owed, now)
    }

    /// A client that waits for each answer has nothing in its queue when its turn ends, but will by its next tick.
    fn is_likely_to_ask_again(&self, state: &TaskState, now: Seconds) -> bool {
        let is_idle = state.task.id.input.is_queue() && state.job.is_none() && !self.has_input(state);
        let has_just_run = state.due.is_none() && self.since_origin(now) - state.last_turn < state.granted_period();
        state.is_governed() && is_idle && has_just_run
    }

    fn keeps_others_steady(&self, borrower: &TaskState, owed: &[&TaskState], now: Seconds) -> bool {
        let id = borrower.task.id;
        let elapsed = self.since_origin(now);
        let mut max_delay = MAX_DELAY;
        for (_, other) in self.in_lane(id.device, borrower.lane()) {
            if !other.has_promised_rate() && self.is_ready(other) && elapsed - other.last_turn > MAX_WAIT_FOR_A_GAP {
                if borrower.job.is_none() && other.task.id.shares_engine_with(id) {
                    return false;
                }
                max_delay = 0.0;
            }
        }
        let turn = borrower.costs_left()[0].expected + HAND_OVER;
        let rest_of_item = borrower.cost_of_item_left(|cost| cost.expected);
        owed.iter().filter(|other| other.lane() == borrower.lane() && other.task.id != id).all(|other| {
            // A task that can be lent time has uneven results anyway.
            if self.lent_interval(other).is_some() && max_delay > 0.0 {
                return true;
            }
            let must_wait_for_item = other.task.id.shares_engine_with(id);
            // Such a task is served soonest by going on with an item that has begun.
            if must_wait_for_item && borrower.holds_engine() {
                return true;
            }
            let end = elapsed + if must_wait_for_item { rest_of_item } else { turn };
            end <= other.next_unserved_tick() + max_delay * other.granted_period() / other.copies as f64
        })
    }

    /// Promised turns go by their deadlines, so they keep them if, for each deadline, all the work that is due by
    /// then fits into the time until then, together with the lent work that is in its way.
    fn keeps_all_deadlines(&self, borrower: &TaskState, owed: &[&TaskState], now: Seconds) -> bool {
        let elapsed = self.since_origin(now);
        // A slow task learns of a hot chip only at its next turn, so it is taken to have slowed like the borrower.
        let slowdown = borrower.item_cost(|cost| cost.expected) / borrower.item_cost(|cost| cost.at_start);
        let likely = |cost: &CostEstimate| PROMISED_MARGIN * cost.expected.max(slowdown * cost.at_start);

        let turn = LENT_MARGIN * (borrower.costs_left()[0].expected + HAND_OVER);
        let own = self.lent_work(borrower, owed, |cost| LENT_MARGIN * cost.expected);
        let mut work = Vec::new();
        for state in owed.iter().filter(|state| state.task.id != borrower.task.id) {
            match state.job {
                Some(job) if job.is_lent => {
                    let LentWork { item, further_items } = self.lent_work(state, owed, likely);
                    work.extend([item, further_items]);
                }
                Some(job) => work.push(Work { deadline: job.deadline, cost: state.cost_left(likely), lane: job.lane }),
                None => {}
            }
        }

        // Beyond this horizon, the time that the promised turns leave has made up for all the work that waits.
        let load: f64 = owed.iter().map(|state| state.cost(likely) / state.granted_period()).sum();
        let waiting = work.iter().chain([&own.item, &own.further_items]).map(|work| work.cost).sum::<Seconds>()
            + owed.iter().map(|state| state.cost(likely)).sum::<Seconds>();
        let horizon = waiting / (1.0 - load);
        let ticks_per_second: f64 = owed.iter().map(|state| state.granted_period().recip()).sum();
        if load >= 1.0 || horizon * ticks_per_second > MAX_DEADLINES {
            return false;
        }
        for state in owed {
            let cost = state.cost(likely);
            // A request that begins early puts its task's next tick a period from now.
            let begins_early = state.task.id == borrower.task.id && self.is_behind_budget(state);
            let first_tick = if begins_early { elapsed + state.granted_period() } else { state.next_unserved_tick() };
            let deadlines = (1..).map(|count| first_tick + f64::from(count) * state.granted_period());
            let within = deadlines.take_while(|deadline| *deadline <= elapsed + horizon);
            work.extend(within.map(|deadline| Work { deadline, cost, lane: state.lane() }));
        }
        work.sort_by(|a, b| a.deadline.total_cmp(&b.deadline));

        // The shared lane interrupts the background, even for results that are due later.
        let shared = owed.iter().filter(|state| state.lane() == Lane::Shared);
        let interruptions: Seconds = shared.map(|state| state.cost(likely)).sum();
        let mut promised = 0.0;
        work.iter().all(|due| {
            promised += due.cost;
            let waits_for_item = due.deadline >= own.item.deadline;
            let waits_for_job = due.deadline >= own.further_items.deadline;
            // Work that must wait for what has begun gains nothing if that is put off.
            let is_unaffected = waits_for_item && borrower.holds_engine() || waits_for_job && borrower.job.is_some();
            if is_unaffected || due.lane < borrower.lane() {
                return true;
            }
            let lent = match (waits_for_item, waits_for_job) {
                (_, true) => own.item.cost + own.further_items.cost,
                (true, false) => own.item.cost,
                (false, false) => turn,
            };
            let interrupted = if due.lane == Lane::Background { interruptions } else { 0.0 };
            elapsed + lent + promised + interrupted <= due.deadline
        })
    }

    /// This is of the task's lent job, or of the one that it would begin now.
    fn lent_work(
        &self,
        state: &TaskState,
        owed: &[&TaskState],
        of_slice: impl Fn(&CostEstimate) -> Seconds,
    ) -> LentWork {
        let next_deadline = |state: &TaskState| match state.job {
            Some(job) => job.deadline,
            None => state.next_unserved_tick() + state.granted_period(),
        };
        let on_engine = owed.iter().filter(|other| other.task.id.shares_engine_with(state.task.id));
        let own_deadline = next_deadline(state);
        let engine_deadline = on_engine.map(|other| next_deadline(other)).fold(own_deadline, f64::min);
        let items = state.job.map_or(self.feeds[state.feed].lending.tiles, |job| job.items_left);
        let lane = state.lane();
        LentWork {
            item: Work { deadline: engine_deadline, cost: state.cost_of_item_left(&of_slice), lane },
            further_items: Work { deadline: own_deadline, cost: items as f64 * state.item_cost(&of_slice), lane },
        }
    }
}
