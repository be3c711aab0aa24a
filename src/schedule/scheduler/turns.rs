//! Giving turns, and learning from their ends (rules 1, 3, 6 and 7).

use super::{Scheduler, Turn};
use crate::schedule::cost::CostEstimate;
use crate::schedule::governor::RateChange;
use crate::schedule::ids::{TaskId, TaskInput};
use crate::schedule::share::Demand;
use crate::schedule::state::{Hold, JobProgress, TaskState};
use crate::schedule::trial::TrialTurn;
use crate::schedule::urgency::most_urgent;
use crate::schedule::workload::{Lane, Policy, Seconds};

impl Scheduler {
    pub fn poll_turn(&mut self, now: Seconds) -> Option<Turn> {
        self.advance(now);
        let may_catch_up = |state: &TaskState| self.is_behind_budget(state) && self.has_slack_for(state, now);
        let may_start = |state: &TaskState| {
            !self.takes_turns(state)
                && (self.is_ready(state) || may_catch_up(state))
                && self.engine_holder(state.task.id).is_none()
        };
        let may_go_on = |state: &TaskState| !self.takes_turns(state) && state.holds_engine() && !state.is_running;
        if let Some(index) = self.longest_waiting(self.indices_where(|state| may_go_on(state) || may_start(state))) {
            return self.start(index, now);
        }
        let lanes = self.devices.keys().flat_map(|device| [(*device, Lane::Shared), (*device, Lane::Background)]);
        // Of copies that could take the same frame, the one that has rested longest gets it.
        let index = self.longest_waiting(lanes.filter_map(|(device, lane)| self.choose(device, lane, now)))?;
        self.rotate_past(index);
        self.start(index, now)
    }

    /// The device has finished the task's turn, which took `cost`. Returns that without the time for
    /// which other lanes interrupted it.
    pub fn handle_turn_end(&mut self, id: TaskId, cost: Seconds, now: Seconds) -> Seconds {
        let Some((index, job)) = self.task_index(id).and_then(|index| Some((index, self.tasks[index].job?))) else {
            return cost;
        };
        let cost = self.own_cost(id.device, job.lane, cost);
        let state = &mut self.tasks[index];
        if state.is_removed {
            self.handle_turn_failure(id);
            return cost;
        }
        state.is_running = false;
        if job.engine == state.task.engine {
            state.costs[job.slice].observe(cost);
        }
        state.job = if job.slice + 1 < job.slices {
            Some(JobProgress { slice: job.slice + 1, ..job })
        } else if job.items_left > 0 {
            Some(JobProgress { slice: 0, items_left: job.items_left - 1, ..job })
        } else {
            None
        };
        if state.job.is_none() {
            self.feeds[state.feed].counts.results += 1;
            if self.policy == Policy::Paced {
                self.govern(id.device, now);
            }
        }
        cost
    }

    /// The job that the task has just begun has that many items. Without this call, it has as many as were expected.
    pub fn handle_item_count(&mut self, id: TaskId, items: usize) {
        let Some(index) = self.task_index(id) else { return };
        let state = &mut self.tasks[index];
        let Some(job) = &mut state.job else { return };
        job.items_left = items.saturating_sub(1);
        // `tiles = "auto"` goes by the size of the frames, which only the frames themselves tell for certain.
        if matches!(id.input, TaskInput::Camera(_)) && !job.is_lent {
            state.task.tiles = job.items_left;
        }
    }

    /// The task's turn failed, and its result will not come.
    pub fn handle_turn_failure(&mut self, id: TaskId) {
        let Some(index) = self.task_index(id) else { return };
        self.tasks[index].job = None;
        self.tasks[index].is_running = false;
        if self.tasks[index].is_removed {
            self.tasks.remove(index);
        }
    }

    /// The task's job is given up between two turns. A promised one begins again, on a newer frame.
    pub fn handle_job_withdrawn(&mut self, id: TaskId) {
        let Some(index) = self.task_index(id) else { return };
        let state = &mut self.tasks[index];
        if state.job.take().is_some_and(|job| !job.is_lent) && state.ticks.is_some() {
            let was_early = std::mem::take(&mut state.is_next_tick_served);
            if !was_early {
                state.due = Some(state.next_tick() - state.granted_period());
            }
        }
    }

    /// One trial at a time may wait or run.
    pub fn handle_trial_request(&mut self, turn: TrialTurn, now: Seconds) {
        self.trials.ask(turn, now);
    }

    /// Whether the trial that waits may start now.
    pub fn poll_trial(&mut self, now: Seconds) -> bool {
        let Some(TrialTurn { device, lane, .. }) = self.trials.waiting() else { return false };
        self.advance(now);
        let starts = !self.is_busy(device, lane) && self.trials.start_in(self.gap(device, lane, now), now);
        if starts {
            self.note_start(device, lane, false);
        }
        starts
    }

    /// As `handle_turn_end`, for the trial.
    pub fn handle_trial_end(&mut self, cost: Seconds, now: Seconds) -> Seconds {
        let own = self.trials.running().map_or(cost, |turn| self.own_cost(turn.device, turn.lane, cost));
        self.trials.end(cost, now);
        own
    }

    pub fn poll_wake(&self) -> Option<Seconds> {
        let next_tick = self.tasks.iter().map(TaskState::next_tick).reduce(f64::min).filter(|tick| tick.is_finite());
        let next_tick = self.origin.zip(next_tick).map(|(origin, tick)| origin + tick);
        let lent_starts =
            self.tasks.iter().filter_map(|state| self.next_lent_start(state).or(self.next_catch_up(state)));
        let others = lent_starts.chain(self.trials.deadline()).filter(|moment| *moment > self.now);
        next_tick.into_iter().chain(others).reduce(f64::min)
    }

    pub fn poll_rate_change(&mut self) -> Option<RateChange> {
        self.devices.values_mut().find_map(|device| device.governor.changes.pop_front())
    }

    fn takes_turns(&self, state: &TaskState) -> bool {
        state.lane() != Lane::Express && self.policy != Policy::Free
    }

    pub(super) fn is_ready(&self, state: &TaskState) -> bool {
        // The other policies promise no rate, so they have no time to keep free.
        let catches_up_freely = self.policy != Policy::Paced && self.is_behind_budget(state);
        let is_due = state.ticks.is_none() || state.due.is_some() || catches_up_freely;
        !state.is_running && (state.job.is_some() || is_due && state.hold != Hold::AllResults && self.has_input(state))
    }

    fn indices_where(&self, is_it: impl Fn(&TaskState) -> bool) -> impl Iterator<Item = usize> {
        (0..self.tasks.len()).filter(move |index| is_it(&self.tasks[*index]))
    }

    pub(super) fn longest_waiting(&self, indices: impl Iterator<Item = usize>) -> Option<usize> {
        indices.min_by(|a, b| self.tasks[*a].last_turn.total_cmp(&self.tasks[*b].last_turn))
    }

    /// The task whose item is under way on this task's engine.
    pub(super) fn engine_holder(&self, id: TaskId) -> Option<usize> {
        self.tasks.iter().position(|state| state.holds_engine() && state.task.id.shares_engine_with(id))
    }

    pub(super) fn in_lane(&self, device: usize, lane: Lane) -> impl Iterator<Item = (usize, &TaskState)> + Clone {
        self.tasks.iter().enumerate().filter(move |(_, state)| state.task.id.device == device && state.lane() == lane)
    }

    fn is_busy(&self, device: usize, lane: Lane) -> bool {
        self.trials.running().is_some_and(|trial| trial.device == device && trial.lane == lane)
            || self.in_lane(device, lane).any(|(_, state)| state.is_running && self.takes_turns(state))
    }

    /// The lane's tasks that have a rate, and will have an input for their next tick.
    pub(super) fn expecting(
        &self,
        device: usize,
        lane: Lane,
        now: Seconds,
    ) -> impl Iterator<Item = &TaskState> + Clone {
        self.in_lane(device, lane).map(|(_, state)| state).filter(move |state| {
            let has_supply = || match state.task.id.input.is_queue() {
                true => self.feeds[state.feed].has_queued,
                false => self.camera_of(state).is_some_and(|camera| camera.is_delivering(now)) || self.has_input(state),
            };
            state.is_governed() && (state.job.is_some() || has_supply())
        })
    }

    fn choose(&self, device: usize, lane: Lane, now: Seconds) -> Option<usize> {
        if self.policy == Policy::Free || self.is_busy(device, lane) {
            return None;
        }
        let ready = self.in_lane(device, lane).filter(|(_, state)| self.is_ready(state));
        let chosen = if self.policy == Policy::RoundRobin {
            // Strict turns in the file's order, `weight` in a row.
            let first = self.devices[&device].next_in_rotation;
            let may_run =
                ready.filter(|(index, state)| self.engine_holder(state.task.id).is_none_or(|holder| holder == *index));
            may_run.map(|(index, _)| index).min_by_key(|index| (*index < first, *index))?
        } else {
            // A lent job becomes urgent when its own task falls due, since it must end first.
            let is_due =
                |state: &TaskState| state.has_promised_rate() && (!state.has_lent_job() || state.due.is_some());
            let due = ready.clone().filter(|(_, state)| is_due(state));
            let urgent = most_urgent(due, self.expecting(device, lane, now), self.since_origin(now));
            urgent.or_else(|| {
                let in_gap = self.fill_gap(ready.filter(|(_, state)| !state.has_promised_rate()), device, lane, now);
                self.longest_waiting(in_gap.into_iter().chain(self.choose_lent_turn(device, lane, now)))
            })?
        };
        // If another camera's item holds the engine, the way to serve this one is to finish that.
        let index = self.engine_holder(self.tasks[chosen].task.id).unwrap_or(chosen);
        (self.tasks[index].lane() == lane).then_some(index)
    }

    fn rotate_past(&mut self, index: usize) {
        let task = &self.tasks[index].task;
        let count = self.tasks.len();
        let Some(device) = self.devices.get_mut(&task.id.device) else { return };
        let had = if index == device.next_in_rotation { device.turns_in_a_row + 1.0 } else { 1.0 };
        (device.next_in_rotation, device.turns_in_a_row) =
            if had >= task.weight.unwrap_or(1.0) { ((index + 1) % count, 0.0) } else { (index, had) };
    }

    fn start(&mut self, index: usize, now: Seconds) -> Option<Turn> {
        let origin = self.origin?;
        let job = match self.tasks[index].job {
            Some(job) => job,
            None => self.begin_job(index, origin, now)?,
        };
        let state = &mut self.tasks[index];
        state.job = Some(job);
        state.is_running = true;
        state.last_turn = now - origin;
        let task = state.task.id;
        let has_rate = state.has_promised_rate() && !job.is_lent;
        self.note_start(task.device, job.lane, has_rate);
        Some(Turn {
            task,
            engine: job.engine,
            slice: job.slice,
            slices: job.slices,
            frame: job.frame,
            is_lent: job.is_lent,
        })
    }

    fn begin_job(&mut self, index: usize, origin: Seconds, now: Seconds) -> Option<JobProgress> {
        let is_catching_up = self.spend_budget(index, now);
        let is_lent_to = is_catching_up || self.lent_interval(&self.tasks[index]).is_some();
        let is_tick_near = self.is_tick_near(&self.tasks[index], now);
        let state = &mut self.tasks[index];
        let camera = state.camera.map(|index| &self.cameras[index].1);
        let feed = &mut self.feeds[state.feed];
        let is_between_ticks = is_lent_to && state.due.is_none();
        let is_lent = is_between_ticks && !is_tick_near;
        let deadline =
            if is_between_ticks { state.next_unserved_tick() + state.granted_period() } else { state.next_tick() };
        let tick = state.due.take().unwrap_or(now - origin);
        state.is_next_tick_served |= is_between_ticks && is_tick_near;
        let frame = if state.task.id.input.is_queue() {
            0
        } else if feed.playout.is_uneven() {
            feed.playout.choose(camera?, feed.used_frame, tick)?
        } else {
            camera?.choose(feed.used_frame, origin + tick, origin + deadline)?
        };
        feed.used_frame = Some(frame);
        feed.has_queued = false;
        let task = &state.task;
        let job = JobProgress {
            engine: task.engine,
            lane: task.lane,
            frame,
            slice: 0,
            slices: state.costs.len(),
            items_left: if is_lent { feed.lending.tiles } else { task.tiles },
            deadline,
            is_lent,
        };
        self.note_job_for_lending(index, job, now);
        Some(job)
    }

    fn note_start(&mut self, device: usize, lane: Lane, has_rate: bool) {
        let device = self.devices.entry(device).or_default();
        match lane {
            Lane::Express => {}
            Lane::Shared => device.shared_gap_is_fresh = has_rate,
            Lane::Background => (device.background_gap_is_fresh, device.interruptions) = (has_rate, 0.0),
        }
    }

    /// A background turn lasts through the turns of the other lanes, which are not its cost.
    fn own_cost(&mut self, device: usize, lane: Lane, lasted: Seconds) -> Seconds {
        let device = self.devices.entry(device).or_default();
        if lane == Lane::Background {
            // With cores to spare, the lanes run side by side, and take less than their time from each other.
            return (lasted - device.interruptions).max(0.1 * lasted);
        }
        device.interruptions += lasted;
        lasted
    }

    pub(super) fn load_of(&self, device: usize, of_slice: impl Fn(&CostEstimate) -> Seconds) -> f64 {
        let here = self.tasks.iter().filter(|state| state.task.id.device == device);
        here.map(|state| self.usable_fps(state) * state.cost(&of_slice)).sum()
    }

    fn govern(&mut self, device: usize, now: Seconds) {
        if !self.devices[&device].governor.needs_review(self.load_of(device, CostEstimate::confirmed)) {
            return;
        }
        let is_demanding = |state: &TaskState| state.task.id.device == device && self.usable_fps(state) > 0.0;
        let indices: Vec<usize> = self.indices_where(is_demanding).collect();
        let demand = |index: &usize| {
            let state = &self.tasks[*index];
            Demand::new(&state.task, self.usable_fps(state), state.cost(|cost| cost.expected))
        };
        let demands: Vec<Demand> = indices.iter().map(demand).collect();
        let rates = self.devices.entry(device).or_default().governor.review(&demands, now);
        let elapsed = self.since_origin(now);
        for ((index, demand), fps) in indices.into_iter().zip(demands).zip(rates) {
            let state = &mut self.tasks[index];
            if let (Some(ticks), Some(asked)) = (&mut state.ticks, state.task.fps) {
                ticks.set_fps(if fps == demand.fps { asked } else { fps }, elapsed);
            }
        }
    }
}
