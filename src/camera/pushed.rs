//! A camera whose frames the host program pushes.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};

use super::captured::{Position, Timing};
use super::consumer::Consumer;
use super::delivery::Delivery;
use super::gate::Gate;
use super::reader::{DEFAULT_MAX_SILENCE, READ_TIMEOUT};
use super::source::CameraSettings;
use super::status::{CameraState, CameraStatus};
use crate::util::heap::give_back_free_memory;
use crate::util::queue::BoundedQueue;
use crate::util::stop::Stop;
use crate::vision::Frame;

const MAX_QUEUED_FRAMES: usize = 4;

struct PushedFrame {
    frame: Frame,
    timing: Timing,
}

struct State {
    queue: BoundedQueue<PushedFrame>,
    /// How many callers of `wait_for_room` have been told that there is room, and have not pushed yet.
    reservations: usize,
    /// A frame has left the queue, and the consumer does not have it yet.
    is_delivering: bool,
}

/// The queue between the host program's threads and the camera's thread.
pub struct PushedFrames {
    state: Mutex<State>,
    changed: Condvar,
}

impl Default for PushedFrames {
    fn default() -> Self {
        let state = State { queue: BoundedQueue::new(MAX_QUEUED_FRAMES), reservations: 0, is_delivering: false };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }
}

impl PushedFrames {
    /// If the queue is full, its oldest frame is dropped and counted. That never happens to make room for a frame
    /// for which `wait_for_room` has returned true.
    pub fn push(&self, frame: Frame, time: SystemTime) {
        let mut state = self.state.lock();
        // A reserved frame does not count towards the maximum. There is at most one for each thread that pushes,
        // since a reservation needs an empty queue.
        let size = if state.reservations > 0 { 0 } else { 1 };
        state.reservations = state.reservations.saturating_sub(1);
        state.queue.push(PushedFrame { frame, timing: Timing { at: Instant::now(), time, position: None } }, size);
        self.changed.notify_all();
    }

    /// Waits a moment for the queue to be empty. If it returns true, it has reserved room for one `push`.
    pub fn wait_for_room(&self) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !state.queue.is_empty(), READ_TIMEOUT);
        let has_room = state.queue.is_empty();
        if has_room {
            state.reservations += 1;
        }
        has_room
    }

    /// Returns true once `Consumer::deliver` has returned for every frame that has been pushed, other than those
    /// that a real-time camera has skipped or dropped. Returns false at the timeout.
    pub fn wait_until_delivered(&self, timeout: Duration) -> bool {
        let is_pending = |state: &mut State| state.is_delivering || !state.queue.is_empty();
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, is_pending, timeout);
        !is_pending(&mut state)
    }

    /// Hands the frames on until `stop`, as `supervise` does for any other camera. Frames that are still queued
    /// then are left for the next call, as after a reload.
    pub fn relay(
        &self,
        settings: &CameraSettings,
        status: &Mutex<CameraStatus>,
        consumer: &Arc<dyn Consumer>,
        stop: &Stop,
    ) {
        let timeout = DEFAULT_MAX_SILENCE.max(settings.min_timeout());
        let gate = Gate::new(consumer);
        let mut delivery = Delivery::new(settings, status, &**consumer);
        let mut last_arrival = Instant::now();
        let mut earliest_time = None;
        while !stop.is_requested() {
            delivery.trim_if_due();
            if !self.wait_for_frame() {
                // A recording has no rate of its own, so it cannot fall silent.
                if !settings.on_demand && last_arrival.elapsed() > timeout {
                    delivery.report_loss(&format!("the program has pushed no frame for {} s", timeout.as_secs()), "");
                }
                continue;
            }
            last_arrival = Instant::now();
            delivery.wait_until_taken();
            if stop.is_requested() {
                break;
            }
            let Some(PushedFrame { frame, mut timing }) = self.start_delivery(&gate) else { continue };
            if settings.on_demand {
                // A program may go on with an earlier recording, whose frames must not all be at position 0.
                let start = earliest_time.map_or(timing.time, |earliest| timing.time.min(earliest));
                earliest_time = Some(start);
                let from_start = timing.time.duration_since(start).unwrap_or_default();
                timing.position = Some(Position { round: 0, from_start });
                timing.at = Instant::now();
            }
            let is_running = status.lock().state == CameraState::Running;
            let is_wanted = settings.on_demand || !is_running || gate.admits();
            delivery.count_undelivered(&gate);
            if is_wanted {
                delivery.deliver(frame, timing, &gate);
            }
            self.end_delivery();
        }
        give_back_free_memory();
    }

    /// Waits a moment, and returns whether a frame is queued.
    fn wait_for_frame(&self) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| state.queue.is_empty(), READ_TIMEOUT);
        !state.queue.is_empty()
    }

    fn start_delivery(&self, gate: &Gate) -> Option<PushedFrame> {
        let mut state = self.state.lock();
        gate.count_dropped(state.queue.take_dropped());
        let pushed = state.queue.pop();
        state.is_delivering = pushed.is_some();
        self.changed.notify_all();
        pushed
    }

    fn end_delivery(&self) {
        self.state.lock().is_delivering = false;
        self.changed.notify_all();
    }
}
