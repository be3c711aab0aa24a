//! Frames, crops, requests and ticks (rules 2, 4 and 10).

use super::Scheduler;
use crate::schedule::arrivals::Arrivals;
use crate::schedule::ids::{CameraId, ModelId, TaskInput};
use crate::schedule::state::{Feed, Hold, TaskState};
use crate::schedule::workload::{Camera, Seconds};

/// At first the ticks may jump to the camera's phase.
const LOCKING_TIME: Seconds = 1.5;
/// Later they only slide, by at most this share of a period: rates stay within it.
const MAX_SLIDE: f64 = 0.003;
/// A tick waits this share of its period for a frame. Later turns would be off the beat for good,
/// and in some other model's way.
const FRAME_WAIT: f64 = 0.25;
/// On the camera that the ticks follow, a late frame is worth a longer wait; and after one that was
/// on time, it is an exception that is waited for until the next tick.
const FOLLOWED_FRAME_WAIT: f64 = 0.5;

impl Scheduler {
    /// A frame is arriving. Returns whether any model would use it; if none would, the camera can
    /// save itself converting it, and `handle_frame` is not called.
    pub fn handle_offer(&mut self, camera: CameraId, now: Seconds) -> bool {
        let Some(camera) = self.camera_index(camera) else { return false };
        self.advance(now);
        self.hear(camera, now);
        let arrivals = &self.cameras[camera].1;
        let elapsed = self.since_origin(now);
        self.watchers(camera).any(|state| {
            state.ticks.is_none()
                || state.due.is_some()
                || self.feeds[state.feed].playout.is_uneven()
                || self.lent_interval(state).is_some()
                    && self.feeds[state.feed].lending.wants_look(arrivals.period(), now)
                || !arrivals.will_be_superseded(elapsed, state.next_unserved_tick())
        })
    }

    /// Frame numbers must rise.
    pub fn handle_frame(&mut self, camera: CameraId, frame: u64, now: Seconds) {
        let Some(index) = self.camera_index(camera) else { return };
        self.origin.get_or_insert(now + self.cameras[index].1.guard());
        self.advance(now);
        self.hear(index, now);
        self.note_frame_for_lending(index, now);
        let uneven = self.watchers(index).map(|state| &self.feeds[state.feed]).filter(|feed| feed.playout.is_uneven());
        let first_unused = uneven.map(|feed| feed.used_frame.map_or(0, |used| used + 1)).min();
        self.cameras[index].1.record(frame, now, first_unused.unwrap_or(u64::MAX));
    }

    /// Until its next frame, its tasks take none of the device's time.
    pub fn handle_camera_lost(&mut self, camera: CameraId, now: Seconds) {
        let Some(index) = self.camera_index(camera) else { return };
        self.advance(now);
        self.cameras[index].1.lose();
        for feed in self.feeds.iter_mut().filter(|feed| feed.input.camera() == Some(camera)) {
            feed.playout = Default::default();
            feed.lending = Default::default();
        }
        self.choose_lead();
    }

    /// A file has given its last frame. Unlike a camera that is lost, it makes nobody short of a rate.
    pub fn handle_file_ended(&mut self, camera: CameraId, now: Seconds) {
        self.handle_camera_lost(camera, now);
        if let Some(index) = self.camera_index(camera) {
            self.cameras[index].1.has_ended = true;
        }
    }

    /// The camera has been given other settings, and will start again.
    pub fn handle_camera_replaced(&mut self, camera: CameraId, stated: Camera) {
        let Some(index) = self.camera_index(camera) else { return };
        self.cameras[index].1 = Arrivals::new(stated);
        self.link_tasks();
        self.choose_lead();
    }

    /// Whether a crop from that camera, or a client's request, waits for the model. Starting on one uses this up.
    pub fn handle_queue(&mut self, model: ModelId, input: TaskInput, has_queued: bool, now: Seconds) {
        let is_news = |feed: &Feed| feed.model == model && feed.input == input && feed.has_queued != has_queued;
        if let Some(feed) = self.feeds.iter().position(is_news) {
            self.advance(now);
            self.feeds[feed].has_queued = has_queued;
            if has_queued && input == TaskInput::Clients {
                self.count_from_request(feed, now);
            }
        }
    }

    /// A tick that has waited for a request moves to its arrival. Otherwise two requests could
    /// follow each other within a period, and take time that was planned for a camera.
    fn count_from_request(&mut self, feed: usize, now: Seconds) {
        self.origin.get_or_insert(now);
        self.advance(now);
        let elapsed = self.since_origin(now);
        for state in self.tasks.iter_mut().filter(|state| state.feed == feed && !state.is_removed) {
            if state.job.is_none() {
                state.last_turn = elapsed;
            }
            if let (Some(ticks), Some(due)) = (&mut state.ticks, &mut state.due) {
                ticks.tick_at(elapsed);
                *due = elapsed;
            }
        }
    }

    /// Whether every model on the camera has taken its newest frame. While all are paused, none has.
    pub fn is_taken(&self, camera: CameraId) -> bool {
        let Some(camera) = self.camera_index(camera) else { return true };
        let mut watchers = self.watchers(camera).peekable();
        watchers.peek().is_some() && watchers.all(|state| !self.has_input(state))
    }

    /// Whether any model that runs could still start on one of its frames.
    pub fn has_frame_to_take(&self, camera: CameraId) -> bool {
        self.camera_index(camera).is_some_and(|camera| self.watchers(camera).any(|state| self.has_input(state)))
    }

    /// Whether its frames wait in a queue, because it is uneven for some model.
    pub fn is_queued(&self, camera: CameraId) -> bool {
        self.feeds.iter().any(|feed| feed.input.camera() == Some(camera) && feed.playout.is_uneven())
    }

    /// The oldest frame that may still be handed out.
    pub fn oldest_frame(&self, camera: CameraId) -> Option<u64> {
        self.cameras[self.camera_index(camera)?].1.frames().next()
    }

    fn watchers(&self, camera: usize) -> impl Iterator<Item = &TaskState> + Clone {
        self.tasks.iter().filter(move |state| state.takes_frames() && state.camera == Some(camera))
    }

    fn hear(&mut self, camera: usize, now: Seconds) {
        let arrivals = &mut self.cameras[camera].1;
        let was_lost = arrivals.is_lost;
        let gap = arrivals.hear(now);
        if !arrivals.stated.on_demand
            && let Some(gap) = gap
        {
            for state in self.tasks.iter().filter(|state| state.takes_frames() && state.camera == Some(camera)) {
                let playout = &mut self.feeds[state.feed].playout;
                match state.granted_fps() {
                    Some(fps) => {
                        let highest_fps = (fps * state.copies as f64).max(state.task.max_fps.unwrap_or(0.0));
                        playout.note_gap(gap, arrivals.period().max(highest_fps.recip()), now);
                    }
                    None => *playout = Default::default(),
                }
            }
        }
        if was_lost {
            self.choose_lead();
        }
    }

    /// Brings every task's ticks up to `now`.
    pub(super) fn advance(&mut self, now: Seconds) {
        self.now = now;
        for (_, camera) in &mut self.cameras {
            camera.expire(now);
        }
        let Some(origin) = self.origin else { return };
        let elapsed = now - origin;
        let followed_camera = self.lead.and_then(|lead| self.tasks[lead].camera);
        for (index, state) in self.tasks.iter_mut().enumerate() {
            if state.due.is_none() && state.next_tick() > elapsed + 1e-6 {
                continue;
            }
            let camera = state.camera.map(|index| &self.cameras[index].1);
            let feed = &mut self.feeds[state.feed];
            let has_input = state.has_input(camera, feed);
            let Some(ticks) = &mut state.ticks else { continue };
            let period = ticks.period();
            let passed = ticks.advance(elapsed);
            if let Some((passed, tick)) = passed {
                let served_early = u64::from(std::mem::take(&mut state.is_next_tick_served));
                let waiting = passed + u64::from(state.due.is_some()) - served_early;
                count_unserved(state, feed, waiting.saturating_sub(1), has_input, tick - period);
                state.due = if waiting > 0 { Some(tick) } else { None };
                state.had_frame_at_tick_before = std::mem::replace(&mut state.had_frame_at_last_tick, has_input);
                let is_followed = self.lead == Some(index) && !state.is_lowered() && !feed.playout.is_uneven();
                if is_followed && let Some(error) = camera.and_then(|camera| camera.phase_error(origin + tick, period))
                {
                    let limit = MAX_SLIDE * period;
                    let slide = if tick < LOCKING_TIME { 0.7 * error } else { (0.2 * error).clamp(-limit, limit) };
                    self.origin = Some(origin - slide);
                }
            }
            if has_input || state.task.id.input.is_queue() || followed_camera.is_none() {
                continue;
            }
            let wait = if followed_camera != state.camera || feed.playout.is_uneven() {
                FRAME_WAIT
            } else if state.had_frame_at_tick_before {
                1.0
            } else {
                FOLLOWED_FRAME_WAIT
            };
            if let Some(tick) = state.due.take_if(|tick| elapsed - *tick > wait * period) {
                count_unserved(state, feed, 1, false, tick);
            }
        }
    }
}

/// Ticks that will get no turn, of which `last` is the latest.
fn count_unserved(state: &TaskState, feed: &mut Feed, ticks: u64, had_input: bool, last: Seconds) {
    if state.is_on_recording {
        return;
    }
    if had_input {
        feed.counts.missed += ticks;
        feed.counts.held += if state.hold == Hold::AllResults { ticks } else { 0 };
    } else if ticks > 0 && state.takes_frames() {
        feed.counts.frameless += ticks;
        feed.playout.skip_tick(last);
    }
}
