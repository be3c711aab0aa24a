//! A camera whose frames the host program pushes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};

use super::captured::{Captured, Position, Stamp};
use super::consumer::{CameraHealth, Consumer};
use super::gate::Gate;
use super::reader::{DEFAULT_MAX_SILENCE, READ_TIMEOUT};
use super::source::CameraSettings;
use super::status::{CameraState, CameraStatus};
use crate::util::stop::Stop;
use crate::vision::Frame;

const MAX_WAITING: usize = 4;

struct Pushed {
    frame: Frame,
    time: SystemTime,
    at: Instant,
}

#[derive(Default)]
struct Waiting {
    frames: VecDeque<Pushed>,
    dropped: u64,
}

/// Between the program's thread and the camera's.
#[derive(Default)]
pub struct PushedFrames {
    waiting: Mutex<Waiting>,
    changed: Condvar,
}

impl PushedFrames {
    /// Where there is no room, the oldest frame is dropped and counted.
    pub fn push(&self, frame: Frame, time: SystemTime) {
        let mut waiting = self.waiting.lock();
        if waiting.frames.len() == MAX_WAITING {
            waiting.frames.pop_front();
            waiting.dropped += 1;
        }
        waiting.frames.push_back(Pushed { frame, time, at: Instant::now() });
        self.changed.notify_all();
    }

    /// Returns whether there is room now. It waits only a moment.
    pub fn wait_for_room(&self) -> bool {
        let mut waiting = self.waiting.lock();
        self.changed.wait_while_for(&mut waiting, |waiting| !waiting.frames.is_empty(), READ_TIMEOUT);
        waiting.frames.is_empty()
    }

    fn take(&self, gate: &Gate) -> Option<Pushed> {
        let mut waiting = self.waiting.lock();
        self.changed.wait_while_for(&mut waiting, |waiting| waiting.frames.is_empty(), READ_TIMEOUT);
        gate.count_dropped(std::mem::take(&mut waiting.dropped));
        self.changed.notify_all();
        waiting.frames.pop_front()
    }

    /// Hands the frames on until `stop`, as `supervise` does those of any other camera.
    pub fn relay(
        &self,
        settings: &CameraSettings,
        status: &Mutex<CameraStatus>,
        consumer: &Arc<dyn Consumer>,
        stop: &Stop,
    ) {
        let timeout = DEFAULT_MAX_SILENCE.max(Duration::from_secs_f64(3.0 / settings.asked_mode().fps));
        let (gate, mut heard, mut first_time) = (Gate::new(consumer), Instant::now(), None);
        while !stop.is_requested() {
            let Some(Pushed { frame, time, mut at }) = self.take(&gate) else {
                // A recording has no pace of its own, so it cannot fall silent.
                if !settings.on_demand && heard.elapsed() > timeout {
                    report_silence(settings, status, &**consumer, timeout);
                }
                continue;
            };
            heard = Instant::now();
            let mut position = None;
            if settings.on_demand {
                consumer.wait_until_taken();
                let from_start = time.duration_since(*first_time.get_or_insert(time)).unwrap_or_default();
                (at, position) = (Instant::now(), Some(Position { round: 0, from_start }));
            }
            let is_running = status.lock().state == CameraState::Running;
            let is_wanted = settings.on_demand || !is_running || gate.admits();
            status.lock().count_unseen(&gate.take_unseen());
            if is_wanted {
                let frame = frame.rotated(settings.rotation.unwrap_or_default());
                let (is_back, number) = status.lock().count_frame(frame.size());
                if is_back {
                    consumer.health(CameraHealth::Back);
                }
                gate.mark_proven();
                consumer.deliver(Captured { stamp: Stamp { number, size: frame.size(), at, time, position }, frame });
            }
        }
    }
}

fn report_silence(settings: &CameraSettings, status: &Mutex<CameraStatus>, consumer: &dyn Consumer, timeout: Duration) {
    let cause = format!("the program has pushed no frame for {} s", timeout.as_secs());
    let (was, _) = status.lock().lose(&cause);
    if was != CameraState::Lost {
        tracing::warn!("camera {}: {cause}", settings.name);
        consumer.health(CameraHealth::Lost(cause));
    }
}
