//! Which busy camera gets the time that the promised turns leave (rules 14 to 17).

use super::Scheduler;
use crate::schedule::ids::{CameraId, ModelId, TaskInput};
use crate::schedule::lending::{Busy, LentTime};
use crate::schedule::state::{Hold, JobProgress, TaskState};
use crate::schedule::workload::{Lane, Policy, Seconds};

/// A camera's rate is only counted, so it must seem this much higher than the promised one to have frames to spare.
const MIN_GAIN: f64 = 1.03;

/// Lent turns are given in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Waking,
    UnderWay,
    Busy(Busy),
    CatchingUp,
}

struct Candidate {
    index: usize,
    rank: Rank,
    lent_time: Seconds,
    last_turn: Seconds,
}

impl Scheduler {
    /// Says whether something happens on the camera, as far as that model is concerned, and how many tiles a lent
    /// result would look at. This holds until the next call.
    pub fn handle_busy(&mut self, model: ModelId, camera: CameraId, busy: Option<Busy>, tiles: usize, now: Seconds) {
        let input = TaskInput::Camera(camera);
        let Some(feed) = self.feeds.iter().position(|feed| feed.model == model && feed.input == input) else { return };
        self.advance(now);
        self.feeds[feed].lending.set_busy(busy, tiles, now);
        if busy.is_none() {
            // No lent result follows, so skipping the tick would leave the camera unseen for more than a period.
            for state in self.tasks.iter_mut().filter(|state| state.feed == feed && state.job.is_none()) {
                state.is_next_tick_served = false;
            }
        }
    }

    /// Returns the shortest time between two of the task's results, or `None` if it is lent no time.
    pub(super) fn lent_interval(&self, state: &TaskState) -> Option<Seconds> {
        let max_fps = state.task.max_fps?;
        let is_lent_to = self.policy == Policy::Paced && state.is_governed() && state.takes_frames();
        let interval = max_fps.recip().max(self.camera_of(state)?.period());
        let promised_fps = state.task.fps? * state.copies as f64;
        (is_lent_to && interval * promised_fps * MIN_GAIN < 1.0).then_some(interval)
    }

    /// Returns when a lent result may begin, if the camera is busy and has a frame for one.
    pub(super) fn next_lent_start(&self, state: &TaskState) -> Option<Seconds> {
        self.lent_interval(state)?;
        let lending = &self.feeds[state.feed].lending;
        let is_wanted = lending.busy.is_some() && state.hold == Hold::Nothing && state.job.is_none();
        (is_wanted && self.has_input(state)).then_some(lending.next_start)
    }

    /// For when the lane is idle, and no promised turn is due.
    pub(super) fn choose_lent_turn(&self, device: usize, lane: Lane, now: Seconds) -> Option<usize> {
        let mut candidates = Vec::new();
        for (index, state) in self.in_lane(device, lane) {
            let Some(rank) = self.rank(state, now) else { continue };
            if self.engine_holder(state.task.id).is_none_or(|holder| holder == index) {
                candidates.push(Candidate {
                    index,
                    rank,
                    lent_time: self.lent_time(state, now),
                    last_turn: state.last_turn,
                });
            }
        }
        candidates.sort_by(|a, b| {
            a.rank.cmp(&b.rank).then(a.lent_time.total_cmp(&b.lent_time)).then(a.last_turn.total_cmp(&b.last_turn))
        });
        candidates
            .into_iter()
            .map(|candidate| candidate.index)
            .find(|index| self.has_slack_for(&self.tasks[*index], now))
    }

    /// Returns `None` for a task that has no use for a lent turn now.
    fn rank(&self, state: &TaskState, now: Seconds) -> Option<Rank> {
        if state.has_lent_job() {
            return Some(Rank::UnderWay);
        }
        if self.is_behind_budget(state) {
            return Some(Rank::CatchingUp);
        }
        if now < self.next_lent_start(state)? {
            return None;
        }
        // The frame is left to a copy whose tick is nearer, since that tick might otherwise find none.
        let needs_frame_first = |copy: &TaskState| {
            copy.next_unserved_tick() < state.next_unserved_tick()
                && (copy.due.is_some() || self.is_tick_near(copy, now))
        };
        if self.tasks.iter().any(|other| other.feed == state.feed && !other.is_paused && needs_frame_first(other)) {
            return None;
        }
        let lending = &self.feeds[state.feed].lending;
        if lending.is_waking { Some(Rank::Waking) } else { lending.busy.map(Rank::Busy) }
    }

    fn lent_time(&self, state: &TaskState, now: Seconds) -> Seconds {
        let promised_load = state.cost(|cost| cost.expected) / state.granted_period();
        state.lent_time.at(promised_load, self.devices[&state.task.id.device].lent_level, now)
    }

    /// The task has begun that job, which may be a promised one.
    pub(super) fn note_job_for_lending(&mut self, index: usize, job: JobProgress, now: Seconds) {
        let state = &self.tasks[index];
        let Some(interval) = self.lent_interval(state) else { return };
        let before = self.lent_time(state, now);
        let cost = state.item_cost(|cost| cost.expected) * (1 + job.items_left) as f64;
        self.feeds[state.feed].lending.note_start(interval, now);
        if job.is_lent {
            let device = self.devices.entry(state.task.id.device).or_default();
            device.lent_level = device.lent_level.max(before);
        }
        self.tasks[index].lent_time = LentTime::new(before + cost, now);
    }

    /// Returns whether the task's next tick falls before its next lent result would. A result that begins now then
    /// serves that tick, so that the two do not come close together.
    pub(super) fn is_tick_near(&self, state: &TaskState, now: Seconds) -> bool {
        let Some(shortest) = self.lent_interval(state) else { return false };
        let lending = &self.feeds[state.feed].lending;
        let latest = (now - lending.last_start).min(state.granted_period() / 2.0);
        let interval = if lending.is_waking { shortest } else { shortest.max(latest) };
        let half_a_frame = self.camera_of(state).map_or(0.0, |camera| camera.period() / 2.0);
        !state.is_next_tick_served && state.next_tick() - self.since_origin(now) <= interval + half_a_frame
    }

    /// Has to be called before the camera's new frame is recorded.
    pub(super) fn note_frame_for_lending(&mut self, camera: usize, now: Seconds) {
        let camera_period = self.cameras[camera].1.period();
        let elapsed = self.since_origin(now);
        let mut previous_feed = None;
        for index in 0..self.tasks.len() {
            let state = &self.tasks[index];
            if state.camera != Some(camera) || previous_feed == Some(state.feed) {
                continue;
            }
            let Some(interval) = self.lent_interval(state) else { continue };
            previous_feed = Some(state.feed);
            let has_input = self.has_input(state);
            let feed = &mut self.feeds[state.feed];
            feed.lending.note_frame(interval, camera_period, now);
            // A lent result has had to wait for this frame, so the following ones lag far enough to bridge such a gap.
            if feed.lending.busy.is_some() && !has_input && now > feed.lending.next_start + interval {
                feed.playout.skip_tick(elapsed - interval);
            }
        }
    }
}
