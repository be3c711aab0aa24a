//! Keeps one camera delivering: whatever ends or stalls is opened again.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::{CameraSettings, Captured, Read};
use crate::backoff::Backoff;
use crate::error::{Result, fail};
use crate::stop::Stop;

/// Healthy IP cameras pause for half a second now and then.
const STALL: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CameraState {
    #[default]
    Starting,
    Running,
    Lost,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct CameraStatus {
    pub state: CameraState,
    pub fps: f64,
    pub width: Option<i32>,
    pub height: Option<i32>,
    pub frames: u64,
    /// Frames that were damaged, or lost before they reached us.
    pub dropped: u64,
    pub reconnections: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

pub enum CameraHealth {
    Lost(String),
    Back,
}

pub trait Consumer {
    fn deliver(&self, captured: Captured);
    fn health(&self, change: CameraHealth);
}

/// Runs until `stop`.
pub fn supervise(settings: &CameraSettings, status: &Mutex<CameraStatus>, consumer: &dyn Consumer, stop: &Stop) {
    let mut backoff = Backoff::up_to(LONGEST_PAUSE);
    loop {
        let opened = Instant::now();
        let Err(error) = deliver_frames(settings, status, consumer, stop) else { return };
        let cause = error.to_string();
        let before = {
            let mut status = status.lock();
            let lost = CameraStatus { state: CameraState::Lost, fps: 0.0, error: Some(cause.clone()), ..*status };
            std::mem::replace(&mut *status, lost)
        };
        // A camera can be away for weeks, and the log is on flash.
        if before.error.as_ref() != Some(&cause) {
            tracing::warn!("camera {}: {cause}. It will be tried again until it works", settings.name);
        }
        if before.state != CameraState::Lost {
            consumer.health(CameraHealth::Lost(cause));
        }
        if !stop.sleep(backoff.after_attempt_of(opened.elapsed())) {
            return;
        }
    }
}

fn deliver_frames(
    settings: &CameraSettings,
    status: &Mutex<CameraStatus>,
    consumer: &dyn Consumer,
    stop: &Stop,
) -> Result<()> {
    let mut reader = settings.open()?;
    let mut heard = Instant::now();
    let mut rate = RateMeter::default();
    let mut complained = false;
    while !stop.is_requested() {
        match reader.read(stop)? {
            Read::Frame(frame, at) => {
                heard = Instant::now();
                let frame = frame.rotated(settings.rotation);
                let [width, height] = frame.size();
                let before = {
                    let mut status = status.lock();
                    let running = CameraStatus {
                        state: CameraState::Running,
                        fps: rate.count(heard),
                        width: Some(width),
                        height: Some(height),
                        frames: status.frames + 1,
                        reconnections: status.reconnections + u64::from(status.state == CameraState::Lost),
                        error: None,
                        ..*status
                    };
                    std::mem::replace(&mut *status, running)
                };
                if before.state != CameraState::Running {
                    tracing::info!("camera {}: {width} × {height} from {}", settings.name, settings.source);
                }
                if before.state == CameraState::Lost {
                    consumer.health(CameraHealth::Back);
                }
                consumer.deliver(Captured::new(before.frames, frame, at));
            }
            Read::Damaged(cause) => {
                status.lock().dropped += 1;
                if !std::mem::replace(&mut complained, true) {
                    tracing::warn!(
                        "camera {}: skipping a damaged frame, and counting any more in telemetry: {cause}",
                        settings.name
                    );
                }
            }
            Read::Early => heard = Instant::now(),
            Read::Nothing => {}
        }
        if heard.elapsed() > STALL {
            fail!("{} has sent no picture for {} s", settings.source, STALL.as_secs());
        }
    }
    Ok(())
}

/// Frames a second, over the last whole second or more.
#[derive(Default)]
struct RateMeter {
    since: Option<Instant>,
    frames: u32,
    fps: f64,
}

impl RateMeter {
    fn count(&mut self, now: Instant) -> f64 {
        let elapsed = now.duration_since(*self.since.get_or_insert(now)).as_secs_f64();
        if elapsed >= 1.0 {
            *self =
                Self { since: Some(now), frames: 0, fps: (f64::from(self.frames) / elapsed * 100.0).round() / 100.0 };
        }
        self.frames += 1;
        self.fps
    }
}
